"""VariantTensorDataProto to and from TensorList, OptionalValue and Ragged."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfproto import _wire, convert
from tfproto._wire import _varint
from tfproto.errors import DecodeError
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tensors._values import OptionalValue, Ragged, TensorList
from tfproto.pb.tensorflow import TensorProto, TensorShapeProto, VariantTensorDataProto

_LIST = "tensorflow::TensorList"
_OPTIONAL = "tensorflow::data::Optional"
_RAGGED = "RaggedTensorVariant"
_DATASET = "tensorflow::DatasetVariantWrapper"


def decode(
    data: Any, to_array: Callable[[Any], Array]
) -> TensorList | OptionalValue | Ragged | VariantTensorDataProto:
    """Return the Python form of a variant, or for an unknown type a copy of its message."""
    if data.type_name == _DATASET:
        raise DecodeError("it holds a dataset, whose elements TensorFlow neither stores nor loads")
    if data.type_name == _LIST:
        return _decode_list(data, to_array)
    if data.type_name == _OPTIONAL:
        if data.metadata not in (b"\0", b"\1") or (data.metadata == b"\0" and data.tensors):
            raise DecodeError("an Optional variant is marked neither present nor absent")
        return OptionalValue(tuple(map(to_array, data.tensors)) if data.metadata == b"\1" else None)
    if data.type_name == _RAGGED:
        if not data.tensors:
            raise DecodeError("a ragged variant has no values")
        *splits, values = map(to_array, data.tensors)
        try:
            return Ragged(splits, values)
        except ValueError as error:
            raise DecodeError(f"a ragged variant is invalid: {error}") from None
    return convert(data, VariantTensorDataProto)


def encode(value: Any, to_proto: Callable[[Any, Any], TensorProto]) -> VariantTensorDataProto:
    if isinstance(value, TensorList):
        return _encode_list(value, to_proto)
    if isinstance(value, OptionalValue):
        if value.values is not None and not isinstance(value.values, (list, tuple)):
            raise TypeError("the values of an OptionalValue are a list of its components, or None")
        tensors = [to_proto(component, None) for component in value.values or ()]
        return VariantTensorDataProto(type_name=_OPTIONAL, metadata=bytes([value.has_value]), tensors=tensors)
    if isinstance(value, Ragged):
        # TensorFlow's ops want one type for all the splits, and it is int32 or int64.
        narrow = all(level.dtype == np.int32 for level in value.splits)
        tensors = [to_proto(level, "int32" if narrow else "int64") for level in value.splits]
        return VariantTensorDataProto(type_name=_RAGGED, tensors=[*tensors, to_proto(value.values, None)])
    return convert(value, VariantTensorDataProto)


def _decode_list(data: Any, to_array: Callable[[Any], Array]) -> TensorList:
    metadata = data.metadata
    unset_count, position = _varint.decode(metadata)
    numbers = []
    for _ in range(unset_count + 2):
        number, position = _varint.decode(metadata, position)
        numbers.append(number)
    *unset, dtype_number, limit = numbers
    dtype, length = _dtypes.stored(dtype_number), len(unset) + len(data.tensors)
    if unset != sorted(set(unset)) or (unset and unset[-1] >= length):
        raise DecodeError(f"a TensorList of {length} items has invalid positions for its unset ones")
    if any(_dtypes.stored(tensor.dtype) is not dtype for tensor in data.tensors):
        raise DecodeError(f"a TensorList of {dtype.name} holds an item of another dtype")
    stored, gaps = map(to_array, data.tensors), set(unset)
    items = [None if index in gaps else next(stored) for index in range(length)]
    shape = _shapes.partial(_wire.parse(TensorShapeProto, metadata[position:]))
    return TensorList(items, dtype.name, shape, limit - 2**64 if limit >= 2**63 else limit)


def _encode_list(value: TensorList, to_proto: Callable[[Any, Any], TensorProto]) -> VariantTensorDataProto:
    items = [item for item in value.items if item is not None]
    if value.element_dtype is None and not items:
        raise ValueError("a TensorList with no items set needs an element_dtype")
    dtype = as_array(items[0])[1] if value.element_dtype is None else _dtypes.given(value.element_dtype)
    shape = _shapes.to_proto(value.element_shape)
    tensors = [to_proto(item, dtype) for item in items]
    for tensor in tensors:
        if not _shapes.fits(found := _shapes.known(tensor.tensor_shape), _shapes.partial(shape)):
            raise ValueError(f"an item of shape {found} does not fit the element_shape {value.element_shape}")
    unset = [index for index, item in enumerate(value.items) if item is None]
    numbers = b"".join(map(_varint.encode, [len(unset), *unset, dtype.number, value.max_num_elements]))
    return VariantTensorDataProto(
        type_name=_LIST, metadata=numbers + shape.SerializeToString(), tensors=tensors
    )
