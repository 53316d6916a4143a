"""Write a V2 checkpoint, and put it in place so that its prefix always opens as the whole old or the whole new one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from tfproto._io._files import Draft
from tfproto._io._location import Location
from tfproto.errors import UnsupportedError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import Partitions
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats._protocol._tensor_sets import is_partial
from tfproto.formats._recordio._crc import crc, mask
from tfproto.formats._saving import _commit
from tfproto.formats.checkpoints._storage import (
    _entries,
    _ordered_code,
    _slices,
    _strings_and_variants,
    _table,
)
from tfproto.formats.checkpoints._storage._v2_reader import index_path, shard_path, shards_at
from tfproto.formats.tensors import from_numpy
from tfproto.pb.tensorflow import BundleEntryProto, BundleHeaderProto, VersionDef

_RUN = 1 << 22  # Bytes that are written at a time. They are copied only if the array is not contiguous.
_WORTH_A_THREAD = 1 << 19


def write(
    prefix: Location,
    tensors: Iterable[tuple[str, Array, DType]],
    max_shard_size: int | None,
    partitions: Partitions,
) -> None:
    prefix = prefix.absolute()  # The caller's iterator may change the working directory.
    entries: dict[bytes, bytes] = {}
    old = shards_at(prefix) or [index_path(prefix)]
    with _commit.saving(prefix) as save, ThreadPoolExecutor(1) as helper:
        shards, offset = [save.draft(prefix, like=old[0])], 0
        for name, key, array, dtype in _pieces(tensors, partitions, entries):
            parts: Iterable[tuple[Any, int]] = _payload(name, array, dtype, helper)
            if max_shard_size is not None:
                parts = parts if dtype.is_numeric else list(parts)
                size = array.nbytes if dtype.is_numeric else sum(len(part) for part, _ in parts)
                if offset and size and offset + size > max_shard_size:
                    shards[-1].file.close()
                    shards.append(save.draft(prefix, like=old[min(len(shards), len(old) - 1)]))
                    offset = 0
            size, checksum = _write_parts(shards[-1], parts)
            place = BundleEntryProto(shard_id=len(shards) - 1, offset=offset, size=size, crc32c=checksum)
            entries[key] = _entry_start(dtype.number, array.shape) + place.SerializeToString()
            offset += size
            del array, parts  # Before the caller's iterator makes the next one.
        shards[-1].file.close()
        with save.committing():
            _commit_shards(prefix, shards, sorted(entries.items()), save)


@functools.lru_cache(1 << 14)
def _entry_start(dtype: int, shape: Shape) -> bytes:
    """Serialize an entry's first two fields, which many tensors share. Its other fields may simply follow."""
    return BundleEntryProto(dtype=dtype, shape=_shapes.to_proto(shape)).SerializeToString()


def _pieces(
    tensors: Iterable[tuple[str, Array, DType]], partitions: Partitions, entries: dict[bytes, bytes]
) -> Iterator[tuple[str, bytes, Array, DType]]:
    """Yield each tensor, or each slice of one, with its key. A partitioned one gets an entry that lists them."""
    for name, array, dtype in tensors:
        key = _entries.key_of(name)
        if name in partitions:
            info = partitions[name]
            listed = BundleEntryProto(dtype=dtype.number, shape=_shapes.to_proto(info.shape))
            for index in info.slices:
                extents = [(part.start, part.stop - part.start) for part in index]
                listed.slices.add(extent=[{"start": start, "length": length} for start, length in extents])
                slice_key = _ordered_code.slice_key(key, extents)
                yield name, slice_key, array if is_partial(info) else array[index], dtype
            entries[key] = listed.SerializeToString()
        else:
            yield name, key, array, dtype
        del array  # Before the caller's iterator makes the next one.


def _commit_shards(
    prefix: Location, shards: list[Draft], entries: list[tuple[bytes, bytes]], save: _commit.Save
) -> None:
    """Data files are named by the index's count of shards, so those under another count are seen by nobody."""
    storage, index = prefix.storage, index_path(prefix)

    def index_for(total: int) -> Draft:
        header = BundleHeaderProto(num_shards=total, version=VersionDef(producer=_entries.FORMAT_VERSION))
        draft = save.draft(index)
        _table.write(draft.file, [(b"", header.SerializeToString()), *entries])
        draft.file.close()
        return draft

    def names(total: int) -> list[Location]:
        return [shard_path(prefix, number, total) for number in range(total)]

    final, final_index = names(len(shards)), index_for(len(shards))
    taken = {int(path.name.rpartition("-")[2]) for path in shards_at(prefix)}
    if len(shards) in taken and index.exists():
        # The old index may name the final files. So first make the new checkpoint current under a spare count.
        total = next(total for total in count(len(shards)) if total not in taken)
        spare = names(total)
        padding = [save.draft(prefix, like=shards[0].path) for _ in spare[len(shards) :]]
        _commit.switch(dict(zip(spare, shards + padding, strict=True)), index, index_for(total))
        for source, target in zip(spare, final, strict=False):
            storage.duplicate(source, target, save.unused_name())
        _commit.switch({}, index, final_index)
        for path in spare:
            storage.remove(path, for_good=True)
    else:
        _commit.switch(dict(zip(final, shards, strict=True)), index, final_index)
    remove_shards(prefix, keep=final)


def remove_shards(prefix: Location, keep: Iterable[Location] = ()) -> None:
    for path in sorted(set(shards_at(prefix)).difference(keep)):
        path.remove()


def _payload(name: str, array: Array, dtype: DType, helper: ThreadPoolExecutor) -> Iterator[tuple[Any, int]]:
    """Yield a tensor's bytes in parts, and with the last its CRC."""
    if dtype is _dtypes.STRING:
        yield from _strings_and_variants.encode_strings(array.reshape(-1).tolist())
    elif dtype is _dtypes.VARIANT:
        yield from _strings_and_variants.encode_variants(
            from_numpy(item).variant_val[0].SerializeToString() for item in array.flat
        )
    elif dtype.is_numeric and array.nbytes < _WORTH_A_THREAD:
        whole = _raw.to_bytes(array)
        yield whole, crc(whole)
    elif dtype.is_numeric:
        running = 0
        for part in _slices.runs(_slices.whole(array.shape), _RUN // array.itemsize):
            data = _raw.stored_bytes(array[_slices.index_of(part)]).data
            pending = None
            if len(data) >= _WORTH_A_THREAD:
                with suppress(RuntimeError):  # No thread starts once Python is exiting.
                    pending = helper.submit(crc, data, running)
            yield data, 0  # It is written while its checksum is worked out.
            running = pending.result() if pending else crc(data, running)
        yield b"", running
    else:
        raise UnsupportedError(f"tensor {name!r}: a checkpoint cannot hold {dtype.name} values")


def _write_parts(shard: Draft, parts: Iterable[tuple[Any, int]]) -> tuple[int, int]:
    size = running = 0
    for part, running in parts:  # noqa: B007
        shard.file.write(part)
        size += len(part)
    return size, mask(running)
