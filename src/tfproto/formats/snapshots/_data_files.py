"""The three versions of a snapshot's data files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import repeat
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
            self._one(records[0], decoder)  # This learns the head of records of that length.
            head, shape = self._heads.get(len(records[0]), (b"", ()))
            if head and all(map(bytes.startswith, records, repeat(head))):
                return self._from_contents(records, len(head), shape)
        return [self._one(record, decoder) for record in records]

    def _from_contents(self, records: list[bytes], head_size: int, shape: Shape) -> list[Any]:
        contents = b"".join([record[head_size:] for record in records])
        rows = _raw.from_bytes(contents, self._dtype, (len(records), *shape))
        if shape:
            return list(rows)
        return [
            rows[number, ...] for number in range(len(rows))
        ]  # Arrays of rank 0, and not NumPy's scalars.

    def _one(self, record: bytes, decoder: Decoder) -> Any:
        head, shape = self._heads.get(len(record), (b"", ()))
        if head and record.startswith(head):
            if self._dtype is _dtypes.STRING:
                return np.array(record[len(head) :], self._dtype.numpy)
            return _raw.from_bytes(record, self._dtype, shape, len(head))
        proto = _wire.parse(TensorProto, record)
        value = _value(proto, self._dtype.number, decoder)
        self._learn_head(record, proto, value)
        return value

    def _learn_head(self, record: bytes, proto: TensorProto, value: Any) -> None:
        """Keep the bytes before a record's content, if the record is just its dtype, its shape and that content."""
        if self._dtype.is_numeric and value.size:
            size = value.nbytes
            field_start = _CONTENT_TAG + _varint.encode(size)
        elif self._dtype is _dtypes.STRING and not value.shape:
            size = len(value.item())
            if proto.tensor_content:  # There, a string follows its own length.
                field_start = _CONTENT_TAG + _varint.encode(len(proto.tensor_content)) + _varint.encode(size)
            else:
                field_start = _STRING_TAG + _varint.encode(size)
        else:
            return
        head = (
            TensorProto(dtype=proto.dtype, tensor_shape=proto.tensor_shape).SerializeToString() + field_start
        )
        if len(head) + size == len(record) and record.startswith(head) and len(self._heads) < _MOST_HEADS:
            self._heads[len(record)] = head, value.shape


def _from_records(path: Location, dtypes: Sequence[int], max_size: int) -> Iterator[list[list[Any]]]:
    """Read version 2: a TFRecord file with a TensorProto for each component of each element."""
    components, width = list(map(_Component, dtypes)), len(dtypes)
    element: list[Any] = []  # The components so far of one that is read record by record.
    for batch in _record_runs.batches(Part(path.text), max_size=max_size):
        records, position = batch.records, 0
        while position < len(records):
            whole_elements = 0 if element else min((len(records) - position) // width, _RUN)
            stop = position + max(whole_elements * width, 1)
            if whole_elements and (run := _decode_run(components, records[position:stop], max_size)):
                yield run
                position = stop
                continue

            # An element spans two batches. Or one is damaged, and those before it must come first.
            for number in range(position, stop):
                try:
                    element.append(components[len(element)].decode([records[number]], Decoder(max_size)))
                except DecodeError as error:
                    raise batch.locate(error, number) from None
                if len(element) == width:
                    yield element
                    element = []
            position = stop
    if element:
        reason = f"the snapshot is incomplete: its last element has {len(element)} of {width} components"
        raise TruncatedError(reason, path=path)


def _decode_run(components: list[_Component], records: list[bytes], max_size: int) -> list[list[Any]] | None:
    """Decode whole elements, one component at a time. Return None if any of them cannot be decoded."""
    decoder, width = Decoder(max_size), len(components)
    try:
        return [
            component.decode(records[first::width], decoder) for first, component in enumerate(components)
        ]
    except Error:
        return None


def _from_frames(path: Location, version: int, dtypes: Sequence[int], max_size: int) -> Iterator[list[Any]]:
    """Read version 0 or 1. An element is one frame with a SnapshotRecord, or with snappy it is two frames."""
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
                    block = _snappy.expand(_frame(window, max_size), max_size)
                    yield _from_snappy(frame, block, dtypes, max_size)
                else:
                    dtypes = dtypes or [tensor.dtype for tensor in tensors]
                    yield _from_tensors(tensors, dtypes, max_size)
                index, offset = index + 1, window.offset
        except Error as error:
            raise error.at(index=index, offset=offset) from None


def _from_tensors(tensors: list[TensorProto], dtypes: Sequence[int], max_size: int) -> list[Any]:
    _check_count(len(tensors), dtypes)
    return [_value(tensor, dtype, Decoder(max_size)) for tensor, dtype in zip(tensors, dtypes, strict=True)]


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
