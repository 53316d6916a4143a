"""Write a V2 checkpoint, and put it in place so that its prefix always opens as the whole old or the whole new one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias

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
    _table_writer,
)
from tfproto.formats.checkpoints._storage._v2_reader import index_path, shard_path, shards_at
from tfproto.formats.tensors import from_numpy
from tfproto.pb.tensorflow import BundleEntryProto, BundleHeaderProto, VersionDef

_RUN = 1 << 22  # Bytes that are written at a time. They are copied only if the array is not contiguous.
_WORTH_A_THREAD = 1 << 19

_Parts: TypeAlias = Iterable[tuple[Any, int]]
"""A tensor's stored bytes in parts. The number beside the last part is the tensor's CRC."""


def write(
    prefix: Location,
    tensors: Iterable[tuple[str, Array, DType]],
    max_shard_size: int | None,
    partitions: Partitions,
) -> None:
    prefix = prefix.absolute()  # The caller's iterator may change the working directory.
    entries: dict[bytes, bytes] = {}
    with _commit.saving(prefix) as save, ThreadPoolExecutor(1) as helper:
        data_files = _DataFiles(prefix, save, max_shard_size)
        for name, key, array, dtype in _pieces(tensors, partitions, entries):
            if dtype.is_numeric and array.nbytes < _WORTH_A_THREAD:
                data = _raw.to_bytes(array)
                place = data_files.append([(data, crc(data))], len(data))
            elif dtype.is_numeric:
                place = data_files.append(_large_parts(array, helper), array.nbytes)
            else:
                place = data_files.append(_object_parts(name, array, dtype), None)
            entries[key] = _entry_start(dtype.number, array.shape) + place
            del array  # Before the caller's iterator makes the next one.
        data_files.drafts[-1].file.close()
        with save.committing():
            _commit_shards(prefix, data_files.drafts, sorted(entries.items()), save)


class _DataFiles:
    """The drafts of a checkpoint's data files. Each is made like the old file that it will replace."""

    def __init__(self, prefix: Location, save: _commit.Save, max_size: int | None) -> None:
        self._prefix, self._save, self._max_size = prefix, save, max_size
        self._old_files = shards_at(prefix) or [index_path(prefix)]
        self.drafts: list[Draft] = []
        self._start_file()

    def _start_file(self) -> None:
        like = self._old_files[min(len(self.drafts), len(self._old_files) - 1)]
        self.drafts.append(self._save.draft(self._prefix, like=like))
        self._offset = 0

    def append(self, parts: _Parts, size: int | None) -> bytes:
        """Write one tensor, whose size may not be known yet, and return the fields of its entry that say where."""
        if self._max_size is not None:
            if size is None:
                parts = list(parts)
                size = sum(len(data) for data, _ in parts)
            if self._offset and size and self._offset + size > self._max_size:
                self.drafts[-1].file.close()
                self._start_file()

        file, start, checksum = self.drafts[-1].file, self._offset, 0
        for data, checksum in parts:  # noqa: B007
            file.write(data)
            self._offset += len(data)
        place = BundleEntryProto(
            shard_id=len(self.drafts) - 1, offset=start, size=self._offset - start, crc32c=mask(checksum)
        )
        return place.SerializeToString()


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
        _table_writer.write(draft.file, [(b"", header.SerializeToString()), *entries])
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


def _large_parts(array: Array, helper: ThreadPoolExecutor) -> _Parts:
    checksum = 0
    for part in _slices.runs(_slices.whole(array.shape), _RUN // array.itemsize):
        data = _raw.stored_bytes(array[_slices.index_of(part)]).data
        pending = None
        if len(data) >= _WORTH_A_THREAD:
            with suppress(RuntimeError):  # No thread starts once Python is exiting.
                pending = helper.submit(crc, data, checksum)
        yield data, 0  # It is written while its checksum is worked out.
        checksum = pending.result() if pending else crc(data, checksum)
    yield b"", checksum


def _object_parts(name: str, array: Array, dtype: DType) -> _Parts:
    if dtype is _dtypes.STRING:
        return _strings_and_variants.encode_strings(array.reshape(-1).tolist())
    if dtype is _dtypes.VARIANT:
        return _strings_and_variants.encode_variants(
            from_numpy(item).variant_val[0].SerializeToString() for item in array.flat
        )
    raise UnsupportedError(f"tensor {name!r}: a checkpoint cannot hold {dtype.name} values")
