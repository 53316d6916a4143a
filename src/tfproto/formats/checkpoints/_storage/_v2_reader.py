"""V2 checkpoints: an index table, and data files that hold the tensors' bytes."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np

from tfproto import _wire
from tfproto._io._files import OpenFiles, RandomFile
from tfproto._io._location import Location
from tfproto._io._prefetch import ahead
from tfproto.errors import ChecksumError, DecodeError, Error, TruncatedError, UnsupportedError, located
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats._finding._layout import DATA_SUFFIX, INDEX
from tfproto.formats._protocol._tensor_sets import RUN_SIZE, SMALL_SIZE
from tfproto.formats._recordio._crc import crc, mask
from tfproto.formats.checkpoints._storage import (
    _entries,
    _ordered_code,
    _slices,
    _strings_and_variants,
    _table,
)
from tfproto.formats.checkpoints._storage._entries import Entry, Piece
from tfproto.formats.checkpoints._storage._slices import Box
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import BundleEntryProto, BundleHeaderProto, VariantTensorDataProto

# An entry as TensorFlow encodes a tensor that is stored whole: dtype and shape, then shard, offset, size and checksum.
_VARINT = rb"[\x80-\xff]{0,8}[\x00-\x7f]"
_PLACE = re.compile(rb"(?:\x18%b)?(?:\x20%b)?(?:\x28%b)?\x35...." % ((_VARINT,) * 3), re.DOTALL)
_REQUESTS_AT_ONCE = 8

_Small: TypeAlias = tuple[int, int, int, str, int, DType, Shape]
"""A small tensor's shard, start, end, name, checksum, dtype and shape."""


def index_path(prefix: Location) -> Location:
    return prefix.with_ending(INDEX)


def shard_path(prefix: Location, number: int, count: int) -> Location:
    return prefix.with_ending(f".data-{number:05d}-of-{count:05d}")


def shards_at(prefix: Location, ending: re.Pattern[str] = DATA_SUFFIX) -> list[Location]:
    """Return the data files that are at a prefix, under any count, or else those whose names have another ending."""
    stem, names = prefix.name, prefix.parent.names()
    return [
        prefix.with_name(name) for name in names if name.startswith(stem) and ending.match(name, len(stem))
    ]


@functools.lru_cache(1 << 14)
def _described(head: bytes) -> tuple[DType, Shape, int | None] | None:
    """Return the dtype, the shape and the size, if these bytes are an entry's first two fields."""
    try:
        proto = _wire.parse(BundleEntryProto, head)
        dtype, shape = _dtypes.stored(proto.dtype), _shapes.known(proto.shape)
    except Error:
        return None
    return None if proto.slices else (dtype, shape, dtype.nbytes(shape))


class Bundle:
    """Reads a V2 checkpoint. The index is read at once, and each data file is opened on first use."""

    def __init__(self, prefix: Location, max_size: int, decoder: Callable[[], Decoder]) -> None:
        self._prefix = prefix.absolute()
        self._decoder = decoder
        self._files = OpenFiles(prefix, pinned=False)  # The index has the checksum of every tensor.
        self._shard_paths: dict[int, Location] = {}
        index = index_path(prefix)
        with closing(RandomFile(index)) as file:
            self._index_stat = file.stat
            entries = _table.Table(index, lambda _: file, max_size).entries()
        with located(index):
            if b"" not in entries:
                raise DecodeError("the index has no header")
            self.header = _wire.parse(BundleHeaderProto, entries.pop(b""))
            if self.header.unknown_fields() and not self.header.num_shards:
                raise DecodeError("this is not a V2 index; a V1 checkpoint's name must not end in .index")
            if self.header.endianness not in (BundleHeaderProto.LITTLE, BundleHeaderProto.BIG):
                raise UnsupportedError(f"unknown endianness {self.header.endianness}")
            _entries.check_versions(self.header.version)
        self._big_endian = self.header.endianness == BundleHeaderProto.BIG
        # The keys of slices start with a zero byte, so they come first.
        self._slices = {key: entries.pop(key) for key in list(takewhile(lambda key: not key[0], entries))}
        self.names = dict(zip(map(_entries.name_of, entries), entries.values(), strict=True))

    def describe(self, name: str) -> tuple[DType, Shape, int | None] | None:
        """Return the dtype, shape and size of a tensor that is stored whole, or None to leave it to `entry`."""
        # Whole fields that follow one another parse as they do apart, and those of _PLACE say nothing of the shape.
        stored = self.names[name]
        end = 4 + stored[3] if len(stored) > 3 else 0
        return _described(stored[:end]) if _PLACE.fullmatch(stored, end) else None

    def entry(self, name: str) -> Entry:
        proto = _wire.parse(BundleEntryProto, self.names[name])
        dtype, shape = _dtypes.stored(proto.dtype), _shapes.known(proto.shape)
        if not proto.slices:
            return Entry(dtype, shape, [Piece(_slices.whole(shape), (proto.shard_id, proto.offset), proto)])
        key = _entries.key_of(name)
        pieces = [
            Piece(_slices.box_of(extents, shape), (-1, 0), _ordered_code.slice_key(key, extents))
            for extents in map(_slices.extents, proto.slices)
        ]
        return Entry(dtype, shape, pieces)

    def paths(self) -> list[Location]:
        count = self.header.num_shards
        return [
            *(shard_path(self._prefix, n, count) for n in range(min(count, 100_000))),
            index_path(self._prefix),
        ]

    def require(self, piece: Piece, dtype: DType) -> Piece:
        """Return a piece as `runs` takes it, if its file is large enough. Comes before memory is taken for it."""
        proto, shape = piece.place, _slices.shape_of(piece.box)
        if isinstance(proto, bytes):
            if proto not in self._slices:
                raise DecodeError(f"the index lacks the slice {_slices.spell(piece.box)}")
            proto = _wire.parse(BundleEntryProto, self._slices[proto])
            if _dtypes.stored(proto.dtype) is not dtype or _shapes.known(proto.shape) != shape:
                raise DecodeError(
                    f"the slice {_slices.spell(piece.box)} is stored with another dtype or shape"
                )
        shard, offset, size, count = proto.shard_id, proto.offset, proto.size, math.prod(shape)
        if not 0 <= shard < self.header.num_shards or offset < 0:
            raise DecodeError(f"there is no offset {offset} in a shard {shard}")
        if dtype.is_numeric:
            _raw.check_size(dtype, shape, count, size)
        elif dtype is _dtypes.RESOURCE or (dtype is _dtypes.VARIANT and self._big_endian):
            raise UnsupportedError(f"TensorFlow defines no layout for {dtype.name} values in this checkpoint")
        elif size < count:
            raise DecodeError(f"{size:,} bytes cannot hold {count:,} elements")
        file = self._shard(shard)
        try:
            file.require(offset, size)
        except Error as error:
            raise self._explained(error, file, offset) from None
        return Piece(piece.box, piece.order, (file.path, proto))

    def _shard(self, number: int) -> RandomFile:
        if number not in self._shard_paths:
            self._shard_paths[number] = shard_path(self._prefix, number, self.header.num_shards)
        return self._files.get(self._shard_paths[number])

    def read_small(self, names: Iterable[str]) -> dict[str, Array]:
        """Read those of some tensors that are small, numeric and stored whole, with one read for all neighbours.

        A tensor that fails any check is left out. The caller then reads it alone, which says what is wrong.
        """
        small = [place for place in map(self._place_if_small, names) if place is not None]
        arrays: dict[str, Array] = {}
        requests_at_once = _REQUESTS_AT_ONCE if self._prefix.is_remote else 1
        for group in ahead(self._read_neighbours, _neighbours(small), requests_at_once):
            arrays |= group
        return arrays

    def read_if_small(self, name: str) -> Array | None:
        """Do what `read_small` does, for one tensor."""
        place = self._place_if_small(name)
        return None if place is None else self._read_neighbours([place]).get(name)

    def _place_if_small(self, name: str) -> _Small | None:
        described = self.describe(name) if name in self.names else None
        if described is None:
            return None
        dtype, shape, size = described
        if not size or size > SMALL_SIZE:
            return None
        proto = BundleEntryProto.FromString(self.names[name])  # `describe` found it well formed.
        shard, offset = proto.shard_id, proto.offset
        if proto.size != size or not 0 <= shard < self.header.num_shards:
            return None
        return shard, offset, offset + size, name, proto.crc32c, dtype, shape

    def _read_neighbours(self, tensors: list[_Small]) -> dict[str, Array]:
        shard, start, end = tensors[0][0], tensors[0][1], tensors[-1][2]
        try:
            data = self._shard(shard).read(start, end - start)
        except TruncatedError:
            return {}
        arrays = {}
        for _, first, last, name, checksum, dtype, shape in tensors:
            stored = data[first - start : last - start]
            if last <= end and mask(crc(stored)) == checksum:
                arrays[name] = self._settled(np.ndarray(shape, dtype.numpy, stored).copy(), dtype)
        return arrays

    def read_into(self, piece: Piece, dtype: DType, out: Array) -> None:
        """Read all of a piece of numbers straight into an array of its shape."""
        path, proto = piece.place
        file, data, running = self._files.get(path), out.reshape(-1).view(np.uint8).data, 0
        try:
            for start in range(0, len(data), file.run_size):
                run = data[start : start + file.run_size]
                file.read_into(run, proto.offset + start)
                running = crc(run, running)
            _compare_checksum(running, proto)
        except Error as error:
            raise self._explained(error, file, proto.offset) from None
        self._settled(out, dtype)

    def runs(self, piece: Piece, dtype: DType) -> Iterator[tuple[Box, Array]]:
        """Yield a piece's values a run at a time, and check them after the last."""
        path, proto = piece.place
        file, offset, running = self._files.get(path), proto.offset, 0
        try:
            if not dtype.is_numeric:
                yield piece.box, _raw.objects(self._read_objects(file.read(offset, proto.size), proto, dtype))
                return
            for part in _slices.runs(piece.box, file.run_size // dtype.numpy.itemsize):
                stored = np.empty(math.prod(_slices.shape_of(part)) * dtype.numpy.itemsize, np.uint8)
                file.read_into(stored, offset)
                offset, running = offset + stored.size, crc(stored, running)
                yield part, self._settled(stored.view(dtype.numpy), dtype)
            _compare_checksum(running, proto)
        except Error as error:
            raise self._explained(error, file, proto.offset) from None

    def _settled(self, values: Array, dtype: DType) -> Array:
        if dtype is _dtypes.BOOL:  # Here, unlike in a TensorProto, TensorFlow takes any byte but 0 for True.
            stored = values.view(np.uint8)
            np.minimum(stored, np.uint8(1), out=stored)
        return _raw.settle(values, dtype, big_endian=self._big_endian)

    def _explained(self, error: Error, file: RandomFile, offset: int) -> Error:
        _entries.refuse_lfs_file(file)
        with suppress(OSError), closing(RandomFile(index_path(self._prefix))) as index:
            if index.stat != self._index_stat:
                error.reason += "; the checkpoint was saved again after it was opened"
        return error.at(file.path, offset=offset)

    def _read_objects(self, data: bytes, proto: BundleEntryProto, dtype: DType) -> list[Any]:
        count = math.prod(_shapes.known(proto.shape))
        if dtype is _dtypes.STRING:
            items, running = _strings_and_variants.decode_strings(data, count, self._big_endian)
            _compare_checksum(running, proto)
            return items
        items, running = _strings_and_variants.decode_variants(data, count)
        _compare_checksum(running, proto)
        decoder = self._decoder()
        return [decoder.variant(_wire.parse(VariantTensorDataProto, item)) for item in items]

    def close(self) -> None:
        self._files.close()


def _neighbours(tensors: list[_Small]) -> Iterator[list[_Small]]:
    """Group tensors that lie close together in one shard, a few megabytes at a time."""
    group: list[_Small] = []
    for tensor in sorted(tensors):
        if group:
            shard, start = tensor[0], tensor[1]
            is_near = shard == group[0][0] and start - group[-1][2] <= SMALL_SIZE
            if not is_near or start - group[0][1] >= RUN_SIZE:
                yield group
                group = []
        group.append(tensor)
    if group:
        yield group


def _compare_checksum(running: int, proto: BundleEntryProto) -> None:
    if mask(running) != proto.crc32c:
        raise ChecksumError("the stored bytes do not match their checksum")
