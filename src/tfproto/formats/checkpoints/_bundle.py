"""V2 checkpoints: an index table, and data files that hold the tensors' bytes."""

from __future__ import annotations

import math
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from tfproto import _wire
from tfproto._io import _files, _paths
from tfproto._io._files import Draft, RandomFile
from tfproto.errors import ChecksumError, DecodeError, Error, UnsupportedError
from tfproto.formats._shared import _dtypes, _raw, _shapes
from tfproto.formats._shared._crc import crc, mask
from tfproto.formats._shared._dtypes import Array, DType
from tfproto.formats.checkpoints import _ordered_code, _payloads, _slices, _store, _table
from tfproto.formats.checkpoints._slices import Box
from tfproto.formats.checkpoints._store import Entry, Piece
from tfproto.formats.tensors import Decoder, from_numpy
from tfproto.pb.tensorflow import BundleEntryProto, BundleHeaderProto, VariantTensorDataProto, VersionDef

INDEX = ".index"
DATA_SUFFIX = re.compile(r"\.data-\d{5,}-of-\d{5,}$")
_RUN = 1 << 20  # Bytes that are read or written, then checksummed while they are still in the cache.
_REMOTE_RUN = 1 << 24


def shard_path(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05d}-of-{count:05d}"


class Bundle:
    """Reads a V2 checkpoint. The index is read at once, and each data file is opened on first use."""

    def __init__(self, prefix: str, max_size: int, decoder: Callable[[], Decoder]) -> None:
        self._prefix = _paths.absolute(prefix)
        self._decoder = decoder
        self._shards: dict[int, RandomFile] = {}
        self._lock = threading.Lock()
        with closing(RandomFile(prefix + INDEX)) as file:
            self._entries = dict(_table.Table(file, max_size).items())
        try:
            if b"" not in self._entries:
                raise DecodeError("the index has no header")
            self.header = _wire.parse(BundleHeaderProto, self._entries.pop(b""))
            if self.header.unknown_fields() and not self.header.num_shards:
                raise DecodeError("this is not a V2 index; a V1 checkpoint's name must not end in .index")
            if self.header.endianness not in (BundleHeaderProto.LITTLE, BundleHeaderProto.BIG):
                raise UnsupportedError(f"unknown endianness {self.header.endianness}")
        except Error as error:
            raise error.at(file.path) from None
        _store.check_versions(self.header.version, file.path)
        self._big_endian = self.header.endianness == BundleHeaderProto.BIG
        # The keys of slices start with a zero byte.
        self.names = dict.fromkeys([_store.name_of(key) for key in self._entries if key[0]])

    def entry(self, name: str) -> Entry:
        key = _store.key_of(name)
        proto = _wire.parse(BundleEntryProto, self._entries[key])
        dtype, shape = _dtypes.stored(proto.dtype), _shapes.known(proto.shape)
        if not proto.slices:
            return Entry(dtype, shape, [Piece(_slices.whole(shape), key)])
        pieces = [
            Piece(_slices.box_of(extents, shape), _ordered_code.slice_key(key, extents))
            for extents in map(_slices.extents, proto.slices)
        ]
        return Entry(dtype, shape, pieces)

    def require(self, piece: Piece, dtype: DType) -> None:
        self._find(piece, dtype)

    def _find(self, piece: Piece, dtype: DType) -> tuple[BundleEntryProto, RandomFile]:
        if piece.place not in self._entries:
            raise DecodeError(f"the index lacks the slice {_slices.spell(piece.box)}")
        proto, shape = _wire.parse(BundleEntryProto, self._entries[piece.place]), _slices.shape_of(piece.box)
        if _dtypes.stored(proto.dtype) is not dtype or _shapes.known(proto.shape) != shape:
            raise DecodeError(f"the slice {_slices.spell(piece.box)} is stored with another dtype or shape")
        if not 0 <= proto.shard_id < self.header.num_shards or proto.offset < 0:
            raise DecodeError(f"there is no offset {proto.offset} in a shard {proto.shard_id}")
        count = math.prod(shape)
        if dtype.is_numeric:
            _raw.check_size(dtype, shape, count, proto.size)
        elif dtype is _dtypes.RESOURCE or (dtype is _dtypes.VARIANT and self._big_endian):
            raise UnsupportedError(f"TensorFlow defines no layout for {dtype.name} values in this checkpoint")
        elif proto.size < count:
            raise DecodeError(f"{proto.size:,} bytes cannot hold {count:,} elements")
        with self._lock:
            if proto.shard_id not in self._shards:
                path = shard_path(self._prefix, proto.shard_id, self.header.num_shards)
                self._shards[proto.shard_id] = RandomFile(path)
            file = self._shards[proto.shard_id]
        if proto.offset + proto.size > file.size:
            _store.refuse_lfs_pointer(file)
        file.require(proto.offset, proto.size)
        return proto, file

    def read(self, piece: Piece, dtype: DType, out: Array, wanted: Box) -> None:
        proto, file = self._find(piece, dtype)
        try:
            if dtype.is_numeric:
                _check(self._read_numbers(file, proto.offset, piece.box, out, wanted), proto)
                if places := _slices.overlap(wanted, piece.box):
                    _raw.settle(out[places[0]], dtype, big_endian=self._big_endian)
            else:
                items = self._read_objects(file.read(proto.offset, proto.size), proto, dtype)
                _slices.paste(out, wanted, piece.box, _raw.objects(items))
        except Error as error:
            _store.refuse_lfs_pointer(file)
            raise error.at(file.path, offset=proto.offset) from None

    def _read_numbers(self, file: RandomFile, offset: int, box: Box, out: Array, wanted: Box) -> int:
        """Copy stored bytes to `out`, and return their CRC. All must be read for that, however few are wanted."""
        running, run_size = 0, _REMOTE_RUN if _files.is_url(file.path) else _RUN
        if box == wanted:
            data = out.reshape(-1).view(np.uint8).data
            for start in range(0, len(data), run_size):
                run = data[start : start + run_size]
                file.read_into(run, offset + start)
                running = crc(run, running)
            return running
        for part in _slices.runs(box, run_size // out.itemsize):
            stored = np.empty(math.prod(_slices.shape_of(part)) * out.itemsize, np.uint8)
            file.read_into(stored, offset)
            offset, running = offset + stored.size, crc(stored, running)
            _slices.paste(out, wanted, part, stored.view(out.dtype))
        return running

    def _read_objects(self, data: bytes, proto: BundleEntryProto, dtype: DType) -> list[Any]:
        count = math.prod(_shapes.known(proto.shape))
        if dtype is _dtypes.STRING:
            items, running = _payloads.decode_strings(data, count, self._big_endian)
            _check(running, proto)
            return items
        items, running = _payloads.decode_variants(data, count)
        _check(running, proto)
        decoder = self._decoder()
        return [decoder.variant(_wire.parse(VariantTensorDataProto, item)) for item in items]

    def close(self) -> None:
        for file in self._shards.values():
            file.close()


def _check(running: int, proto: BundleEntryProto) -> None:
    if mask(running) != proto.crc32c:
        raise ChecksumError("the stored bytes do not match their checksum")


def write(prefix: str, tensors: Iterable[tuple[str, Array, DType]], max_shard_size: int | None) -> None:
    """Write every file under a temporary name. Then rename the shards, and the index last."""
    entries: dict[bytes, bytes] = {}
    with ExitStack() as cleanup:

        def draft(path: str) -> Draft:
            made = Draft(path)
            cleanup.callback(made.discard)
            return made

        shards, offset = [draft(shard_path(prefix, 0, 1))], 0
        for name, array, dtype in tensors:
            parts: Iterable[tuple[Any, int]] = _payload(name, array, dtype)
            if max_shard_size is not None:
                parts = parts if dtype.is_numeric else list(parts)
                size = array.nbytes if dtype.is_numeric else sum(len(part) for part, _ in parts)
                if offset and size and offset + size > max_shard_size:
                    shards[-1].file.close()
                    shards, offset = [*shards, draft(shard_path(prefix, 0, 1))], 0
            entry = BundleEntryProto(dtype=dtype.number, shape=_shapes.to_proto(array.shape), offset=offset)
            entry.size, entry.crc32c = _write_parts(shards[-1], parts)
            entry.shard_id, offset = len(shards) - 1, offset + entry.size
            entries[_store.key_of(name)] = entry.SerializeToString()
            del array, parts  # Before the caller's iterator makes the next one.
        shards[-1].file.close()

        header = BundleHeaderProto(num_shards=len(shards), version=VersionDef(producer=_store.FORMAT_VERSION))
        index = draft(prefix + INDEX)
        _table.write(index.file, [(b"", header.SerializeToString()), *sorted(entries.items())])
        index.file.close()
        paths = [shard_path(prefix, number, len(shards)) for number in range(len(shards))]
        for shard, path in zip(shards, paths, strict=True):
            shard.commit(path)
        index.commit()
    remove_shards(prefix, keep=paths)


def remove_shards(prefix: str, keep: Iterable[str] = ()) -> None:
    """Remove the data files that an earlier checkpoint left at a prefix."""
    folder, stem = os.path.split(prefix)
    kept = {os.path.basename(path) for path in keep}
    for name in _paths.names(folder):
        if name.startswith(stem) and DATA_SUFFIX.match(name, len(stem)) and name not in kept:
            _files.remove(os.path.join(folder, name))


def _payload(name: str, array: Array, dtype: DType) -> Iterator[tuple[Any, int]]:
    if dtype is _dtypes.STRING:
        yield from _payloads.encode_strings(array.reshape(-1).tolist())
    elif dtype is _dtypes.VARIANT:
        yield from _payloads.encode_variants(
            from_numpy(item).variant_val[0].SerializeToString() for item in array.flat
        )
    elif dtype.is_numeric:
        running = 0
        for part in _slices.runs(_slices.whole(array.shape), _RUN // array.itemsize):
            data = _raw.stored_bytes(array[_slices.index_of(part)]).data
            running = crc(data, running)
            yield data, running
    else:
        raise UnsupportedError(f"tensor {name!r}: a checkpoint cannot hold {dtype.name} values")


def _write_parts(shard: Draft, parts: Iterable[tuple[Any, int]]) -> tuple[int, int]:
    size = running = 0
    for part, running in parts:  # noqa: B007
        shard.file.write(part)
        size += len(part)
    return size, mask(running)
