"""The three versions of a snapshot's data files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from tfproto import _wire
from tfproto._io import _files
from tfproto._io._location import Location
from tfproto._wire import _varint
from tfproto.errors import DecodeError, Error, TruncatedError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats._reading import _record_runs
from tfproto.formats._reading._record_runs import Part
from tfproto.formats._recordio import _compression, _snappy
from tfproto.formats._recordio._window import Window
from tfproto.formats.snapshots import _structure
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import TensorProto
from tfproto.pb.tensorflow.data.experimental import SnapshotRecord, SnapshotTensorMetadata

_LENGTH_SIZE = 8
_CONTENT_TAG, _STRING_TAG = b"\x22", b"\x42"
_RUN = 1024
_MOST_HEADS = 4096


def columns(path: Location, version: int, dtypes: Sequence[int], max_size: int) -> Iterator[list[list[Any]]]:
    """Yield runs of elements, each as a list of values for each component.

    `dtypes` is empty only in version 0, whose metadata does not list them.
    """
    if version == 2:
        return _from_records(path, dtypes, max_size)
    return ([[value] for value in element] for element in _from_frames(path, version, dtypes, max_size))


def _value(proto: TensorProto, dtype: int | None, decoder: Decoder) -> Any:
    if dtype not in (None, proto.dtype):
        name = _dtypes.stored(proto.dtype).name
        raise DecodeError(f"a component is {name}, but the metadata lists another dtype")
    array = decoder.tensor(proto)
    return _structure.from_variants(array) if proto.dtype == _dtypes.VARIANT.number else array


class _Component:
    """Decodes one component of many elements.

    A record that is as long as one already parsed, and equal to it up to its content, has the same dtype and
    shape. So only its content need be copied, and that of many such records at once.
    """

    def __init__(self, dtype: int) -> None:
        self._dtype = _dtypes.stored(dtype)
        self._heads: dict[int, tuple[bytes, Shape]] = {}

    def decode(self, records: list[bytes], decoder: Decoder) -> list[Any]:
        if len(records) > 1 and self._dtype.is_numeric and len(set(map(len, records))) == 1:
            self._one(records[0], decoder)
            head, shape = self._heads.get(len(records[0]), (b"", ()))
            if head and all(map(bytes.startswith, records, repeat(head))):
                joined = b"".join(map(itemgetter(slice(len(head), None)), records))
                rows = _raw.from_bytes(joined, self._dtype, (len(records), *shape))
                return (
                    list(rows) if shape else list(map(rows.__getitem__, zip(range(len(rows)), repeat(...))))
                )
        return [self._one(record, decoder) for record in records]

    def _one(self, record: bytes, decoder: Decoder) -> Any:
        dtype, known = self._dtype, self._heads.get(len(record))
        if known and record.startswith(known[0]):
            if dtype is _dtypes.STRING:
                return np.array(record[len(known[0]) :], dtype.numpy)
            return _raw.from_bytes(record, dtype, known[1], len(known[0]))
        proto = _wire.parse(TensorProto, record)
        value = _value(proto, dtype.number, decoder)
        if dtype.is_numeric and value.size:
            size, field = value.nbytes, _CONTENT_TAG + _varint.encode(value.nbytes)
        elif dtype is _dtypes.STRING and not value.shape:
            size = len(value.item())
            field = _STRING_TAG + _varint.encode(size)
            if proto.tensor_content:
                field = _CONTENT_TAG + _varint.encode(len(proto.tensor_content)) + _varint.encode(size)
        else:
            return value
        head = TensorProto(dtype=proto.dtype, tensor_shape=proto.tensor_shape).SerializeToString() + field
        if len(head) + size == len(record) and record.startswith(head) and len(self._heads) < _MOST_HEADS:
            self._heads[len(record)] = head, value.shape
        return value


def _from_records(path: Location, dtypes: Sequence[int], max_size: int) -> Iterator[list[list[Any]]]:
    components, width = list(map(_Component, dtypes)), len(dtypes)
    waiting: list[Any] = []  # The first components of an element whose others are in the next batch.
    for batch in _record_runs.batches(Part(path.text), max_size=max_size):
        records, number, careful_until = batch.records, 0, 0
        while number < len(records):
            stop = number + min((len(records) - number) // width, _RUN) * width
            if not waiting and careful_until <= number < stop:
                decoder = Decoder(max_size)
                try:
                    run = [
                        each.decode(records[number + n : stop : width], decoder)
                        for n, each in enumerate(components)
                    ]
                except Error:
                    careful_until = stop  # One at a time, the elements before the fault come first.
                else:
                    yield run
                    number = stop
                continue
            try:
                waiting.append(components[len(waiting)].decode([records[number]], Decoder(max_size)))
            except DecodeError as error:
                raise batch.locate(error, number) from None
            number += 1
            if len(waiting) == width:
                yield waiting
                waiting = []
    if waiting:
        reason = f"the snapshot is incomplete: its last element has {len(waiting)} of {width} components"
        raise TruncatedError(reason, path=path)


def _from_frames(path: Location, version: int, dtypes: Sequence[int], max_size: int) -> Iterator[list[Any]]:
    with _files.reading(path) as stream:
        window = Window.over(stream)
        head = window.peek(_compression.HEAD_SIZE)
        # gzip's header reads as a plausible length, but it is not followed by the tag of field 1.
        if head[4:9] != b"\0\0\0\0\x0a" and (compression := _compression.by_head(head)):
            window = Window(_compression.expand(window, compression, max_size))
        index, offset, with_snappy = 0, 0, False
        try:
            while window.need(1):
                frame = _frame(window, max_size)
                tensors = [] if with_snappy else list(_wire.parse(SnapshotRecord, frame).tensor)
                if index == 0 and version == 1:
                    # Read as a record, a snappy element's metadata has no dtypes.
                    with_snappy = not any(tensor.dtype for tensor in tensors)
                if with_snappy:
                    yield _from_snappy(
                        frame, _snappy.expand(_frame(window, max_size), max_size), dtypes, max_size
                    )
                else:
                    dtypes = dtypes or [tensor.dtype for tensor in tensors]
                    _check_count(len(tensors), dtypes)
                    yield [
                        _value(tensor, dtype, Decoder(max_size))
                        for tensor, dtype in zip(tensors, dtypes, strict=True)
                    ]
                index, offset = index + 1, window.offset
        except Error as error:
            raise error.at(index=index, offset=offset) from None


def _frame(window: Window, max_size: int) -> bytes:
    prefix = window.take(_LENGTH_SIZE)
    size = int.from_bytes(prefix, "little")
    if size > max_size:
        raise _wire.too_large(size, max_size, "record")
    frame = window.take(size)
    if len(prefix) < _LENGTH_SIZE or len(frame) < size:
        raise TruncatedError("the snapshot is incomplete: the file ends inside an element")
    return frame


def _check_count(count: int, dtypes: Sequence[int]) -> None:
    if not count or count != len(dtypes):
        raise DecodeError(f"an element has {count} components, not {len(dtypes) or 'one or more'}")


def _from_snappy(frame: bytes, block: bytes, dtypes: Sequence[int], max_size: int) -> list[Any]:
    described = _wire.parse(SnapshotTensorMetadata, frame).tensor_metadata
    _check_count(len(described), dtypes)
    sizes = [each.tensor_size_bytes for each in described]
    if min(sizes) < 0:
        raise DecodeError("a component has a negative size")
    values = []
    for data, number, each in zip(_raw.cut_pieces(block, 0, sizes), dtypes, described, strict=True):
        if (dtype := _dtypes.stored(number)).is_numeric:
            shape = _shapes.known(each.tensor_shape)
            _raw.check_size(dtype, shape, math.prod(shape), len(data))
            values.append(_raw.from_bytes(data, dtype, shape))
        else:
            values.append(_value(_wire.parse(TensorProto, data), dtype.number, Decoder(max_size)))
    return values
