"""V1 checkpoints: tables that hold a list of their tensors, then each slice as a TensorProto."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Iterator

from tfproto import _wire
from tfproto._io import _files
from tfproto._io._files import OpenFiles
from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error, Remedy, UnsupportedError, located
from tfproto.formats._arrays import _dtypes, _raw, _shapes, _typed_fields
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._finding._layout import V1_DTYPES
from tfproto.formats._recordio import _snappy
from tfproto.formats.checkpoints._storage import _entries, _ordered_code, _slices, _table, _table_writer
from tfproto.formats.checkpoints._storage._entries import Entry, Piece
from tfproto.formats.checkpoints._storage._slices import Box
from tfproto.formats.tensors import from_numpy
from tfproto.pb.tensorflow import SavedSliceMeta, SavedTensorSliceMeta, SavedTensorSlices

_NEWER = [Remedy("version", 2, "to write a V2 checkpoint")]


class SliceFiles:
    """Reads a V1 checkpoint. Each shard lists its own tensors, so all are read at once."""

    def __init__(self, paths: list[Location], max_size: int) -> None:
        self.header = SavedTensorSliceMeta()
        self._files = OpenFiles(paths[0], pinned=True)
        self._tables: list[_table.Table] = []
        listed: dict[str, list[tuple[int, SavedSliceMeta]]] = {}
        for number, path in enumerate(paths):
            self._tables.append(_table.Table(path.absolute(), self._files.get, max_size))
            with located(path):
                first = _wire.parse(SavedTensorSlices, self._tables[-1].get(b""))
                if not first.HasField("meta"):
                    raise DecodeError(
                        "this table is not a V1 checkpoint; a V2 index must be named PREFIX.index"
                    )
                _entries.check_versions(first.meta.versions)
            self.header.MergeFrom(first.meta)
            for tensor in first.meta.tensor:
                listed.setdefault(tensor.name, []).append((number, tensor))
        self.names = dict(sorted(listed.items()))

    def paths(self) -> list[Location]:
        return [table.path for table in self._tables]

    def entry(self, name: str) -> Entry:
        first = self.names[name][0][1]
        entry = Entry(_dtypes.stored(first.type), _shapes.known(first.shape), [])
        for shard, tensor in self.names[name]:
            if (_dtypes.stored(tensor.type), _shapes.known(tensor.shape)) != (entry.dtype, entry.shape):
                raise DecodeError("the shards disagree about its dtype or shape")
            for extents in map(_slices.extents, tensor.slice):
                key = _ordered_code.slice_key(name.encode(), extents)
                entry.pieces.append(Piece(_slices.box_of(extents, entry.shape), (shard, key), key))
        return entry

    def require(self, piece: Piece, dtype: DType) -> Piece:
        file = self._files.get(self._tables[piece.order[0]].path)
        count = math.prod(_slices.shape_of(piece.box))
        if count > file.size * _snappy.MAX_RATIO:
            raise DecodeError(f"the file is too small to hold {count:,} values", path=file.path)
        if not dtype.is_numeric and dtype is not _dtypes.STRING:
            raise UnsupportedError(f"TensorFlow defines no V1 layout for {dtype.name} values")
        return piece

    def runs(self, piece: Piece, dtype: DType) -> Iterator[tuple[Box, Array]]:
        table, where = self._tables[piece.order[0]], f"the slice {_slices.spell(piece.box)}"
        with located(table.path):
            record = _wire.parse(SavedTensorSlices, table.get(piece.place))
            if not record.HasField("data"):
                raise DecodeError(f"{where} is listed but not stored")
            proto, count = record.data.data, math.prod(_slices.shape_of(piece.box))
            values = (
                _typed_fields.read(proto, dtype) if dtype.is_numeric else _raw.objects(proto.string_val[:])
            )
            if len(values) != count:
                raise DecodeError(f"{where} has {len(values):,} values, not {count:,}")
        yield piece.box, values

    def close(self) -> None:
        self._files.close()


def write(path: Location, tensors: Iterable[tuple[str, Array, DType]]) -> None:
    """Write one shard. The list comes first and the keys are sorted, so the values wait in a temporary file."""
    path = path.absolute()  # The caller's iterator may change the working directory.
    first = SavedTensorSlices()
    first.meta.versions.producer = _entries.FORMAT_VERSION
    places: dict[bytes, tuple[int, int]] = {}
    with tempfile.TemporaryFile() as spool:
        for name, array, dtype in tensors:
            if dtype.name not in V1_DTYPES:
                raise UnsupportedError(
                    f"tensor {name!r}: a V1 checkpoint cannot hold {dtype.name}", remedies=_NEWER
                )
            listed = first.meta.tensor.add(name=name, shape=_shapes.to_proto(array.shape), type=dtype.number)
            listed.slice.add(extent=[{}] * array.ndim)
            key = _ordered_code.slice_key(name.encode(), [(0, -1)] * array.ndim)
            places[key] = spool.tell(), spool.write(_data_record(listed, array))
            del array  # Before the caller's iterator makes the next one.

        def entries() -> Iterator[tuple[bytes, bytes]]:
            yield b"", first.SerializeToString()
            for key, (offset, size) in sorted(places.items()):
                spool.seek(offset)
                yield key, spool.read(size)

        with _files.atomic_write(path, follow_links=False) as file:
            _table_writer.write(file, entries())


def _data_record(listed: SavedSliceMeta, array: Array) -> bytes:
    try:
        values = from_numpy(array, listed.type, typed_fields=True)
    except Error:
        raise UnsupportedError(
            f"tensor {listed.name!r}: V1 cannot hold over 2 GiB in a tensor", remedies=_NEWER
        ) from None
    values.ClearField("dtype")
    values.ClearField("tensor_shape")
    record = SavedTensorSlices(data={"name": listed.name, "slice": listed.slice[0], "data": values})
    return record.SerializeToString()
