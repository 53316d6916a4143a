"""The three versions of a snapshot's data files. Each reader yields the flat components of each element."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tfproto import _wire
from tfproto._io import _streams
from tfproto._wire import _varint
from tfproto.errors import DecodeError, Error, TruncatedError
from tfproto.formats._shared import _compression, _dtypes, _raw, _record_runs, _shapes, _snappy
from tfproto.formats._shared._dtypes import Array, DType
from tfproto.formats._shared._record_runs import Part
from tfproto.formats._shared._window import Window
from tfproto.formats.snapshots import _structure
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import TensorProto
from tfproto.pb.tensorflow.data.experimental import SnapshotRecord, SnapshotTensorMetadata

_LENGTH_SIZE = 8
_CONTENT_TAG = b"\x22"


def elements(path: str, version: int, dtypes: Sequence[int], max_size: int) -> Iterator[list[Any]]:
    """`dtypes` is empty only in version 0, whose metadata does not list them."""
    return (
        _from_records(path, dtypes, max_size)
        if version == 2
        else _from_frames(path, version, dtypes, max_size)
    )


def _value(proto: TensorProto, dtype: int | None, max_size: int) -> Any:
    if dtype not in (None, proto.dtype):
        raise DecodeError(
            f"a component is {_dtypes.stored(proto.dtype).name}, but the metadata lists another dtype"
        )
    array = Decoder(max_size).tensor(proto)
    return _structure.opened(array) if proto.dtype == _dtypes.VARIANT.number else array


class _Component:
    """Decodes one component of element after element."""

    __slots__ = ("_dtype", "_head", "_max_size", "_shape", "_size")

    def __init__(self, dtype: int, max_size: int) -> None:
        self._dtype = _dtypes.stored(dtype)
        self._max_size = max_size
        self._size, self._head = -1, b""
        self._shape: tuple[int, ...] = ()

    def __call__(self, record: bytes) -> Any:
        # A record as long as the last, and equal up to its content, has the same dtype and shape.
        if len(record) == self._size and record.startswith(self._head):
            return _raw.from_bytes(record, self._dtype, self._shape, len(self._head))
        proto = _wire.parse(TensorProto, record)
        value = _value(proto, self._dtype.number, self._max_size)
        if self._dtype.is_numeric and value.size:
            head = TensorProto(dtype=proto.dtype, tensor_shape=proto.tensor_shape).SerializeToString()
            self._head = head + _CONTENT_TAG + _varint.encode(value.nbytes)
            self._size, self._shape = len(self._head) + value.nbytes, value.shape
        return value


def _from_records(path: str, dtypes: Sequence[int], max_size: int) -> Iterator[list[Any]]:
    components = [_Component(dtype, max_size) for dtype in dtypes]
    values: list[Any] = []
    for batch in _record_runs.batches(Part(path), max_size=max_size):
        for number, record in enumerate(batch.records):
            try:
                values.append(components[len(values)](record))
            except DecodeError as error:
                raise batch.locate(error, number) from None
            if len(values) == len(components):
                yield values
                values = []
    if values:
        raise TruncatedError(
            f"the snapshot is incomplete: its last element has {len(values)} of {len(dtypes)} components",
            path=path,
        )


def _from_frames(path: str, version: int, dtypes: Sequence[int], max_size: int) -> Iterator[list[Any]]:
    with _streams.reading(path) as stream:
        window = Window.over(stream)
        head = window.peek(_compression.HEAD_SIZE)
        # gzip's header reads as a plausible length, but it is not followed by the tag of field 1.
        if head[4:9] != b"\0\0\0\0\x0a" and (compression := _compression.recognise(head)):
            window = Window(_compression.expand(window, compression, max_size))
        index, offset, with_snappy = 0, 0, False
        try:
            while window.need(1):
                frame = _frame(window, max_size)
                tensors = [] if with_snappy else list(_wire.parse(SnapshotRecord, frame).tensor)
                if (
                    index == 0 and version == 1
                ):  # Read as a record, a snappy element's metadata has no dtypes.
                    with_snappy = not any(tensor.dtype for tensor in tensors)
                if with_snappy:
                    yield _from_snappy(
                        frame, _snappy.expand(_frame(window, max_size), max_size), dtypes, max_size
                    )
                else:
                    dtypes = dtypes or [tensor.dtype for tensor in tensors]
                    _check_count(len(tensors), dtypes)
                    yield [
                        _value(tensor, dtype, max_size) for tensor, dtype in zip(tensors, dtypes, strict=True)
                    ]
                index, offset = index + 1, window.offset
        except Error as error:
            raise error.at(index=index, offset=offset) from None


def _frame(window: Window, max_size: int) -> bytes:
    prefix = window.take(_LENGTH_SIZE)
    size = int.from_bytes(prefix, "little")
    if size > max_size:
        raise _wire.too_large(size, max_size, "record")
    if len(prefix) < _LENGTH_SIZE or not window.need(size):
        raise TruncatedError("the snapshot is incomplete: the file ends inside an element")
    return window.take(size)


def _check_count(count: int, dtypes: Sequence[int]) -> None:
    if not count or count != len(dtypes):
        raise DecodeError(f"an element has {count} components, not {len(dtypes) or 'one or more'}")


def _from_snappy(frame: bytes, block: bytes, dtypes: Sequence[int], max_size: int) -> list[Any]:
    described = _wire.parse(SnapshotTensorMetadata, frame).tensor_metadata
    _check_count(len(described), dtypes)
    sizes = [each.tensor_size_bytes for each in described]
    if min(sizes) < 0:
        raise DecodeError("a component has a negative size")
    pieces = _raw.split(block, 0, sizes)
    return [
        _numbers(piece, dtype, each.tensor_shape)
        if dtype.is_numeric
        else _value(_wire.parse(TensorProto, piece), dtype.number, max_size)
        for piece, dtype, each in zip(pieces, map(_dtypes.stored, dtypes), described, strict=True)
    ]


def _numbers(data: bytes, dtype: DType, shape_proto: Any) -> Array:
    shape = _shapes.known(shape_proto)
    _raw.check_size(dtype, shape, math.prod(shape), len(data))
    return _raw.from_bytes(data, dtype, shape)
