"""The structure of a dataset's elements: its spec, and elements to and from their flat components."""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, cast

import numpy as np

from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats._arrays import _composites, _dtypes, _shapes
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._shapes import PartialShape
from tfproto.formats._finding._layout import TENSOR_VARIANT
from tfproto.formats.tensors import Ragged, from_numpy, to_numpy
from tfproto.pb.tensorflow import StructuredValue, TensorProto, TypeSpecProto, VariantTensorDataProto

_NONE_SPEC = "tf.NoneTensorSpec"


@dataclass(eq=False)
class Sparse:
    """A sparse tensor: `values[i]` lies at `indices[i]` in a tensor of `dense_shape`."""

    indices: Any
    values: Any
    dense_shape: Any

    def __post_init__(self) -> None:
        self.indices, self.dense_shape = (
            as_array(part, "int64")[0] for part in (self.indices, self.dense_shape)
        )
        self.values = as_array(self.values)[0]
        are_vectors = self.values.ndim == self.dense_shape.ndim == 1
        if not are_vectors or self.indices.shape != (self.values.size, self.dense_shape.size):
            raise ValueError(
                "a sparse tensor needs n values, a shape of r sizes, and indices of shape [n, r]"
            )


@dataclass(frozen=True)
class Spec:
    """One component of an element.

    Attributes:
        dtype: TensorFlow's name for the type of the values.
        shape: With None for a size that varies, or None for an unknown rank.
        kind: "dense", "ragged" or "sparse"; or "variant" for any other composite.
        ragged_rank: For a ragged component, its number of ragged dimensions.
        splits_dtype: For a ragged component, the type of its splits.
    """

    dtype: str
    shape: PartialShape = None
    kind: str = "dense"
    ragged_rank: int = 0
    splits_dtype: str = "int64"

    def __str__(self) -> str:
        text = self.dtype + _shapes.spell(self.shape)
        return text if self.kind in ("dense", "variant") else f"{self.kind} {text}"

    @property
    def stored_dtype(self) -> int:
        return _dtypes.given(self.dtype if self.kind == "dense" else "variant").number


def leaves(structure: Any) -> Iterator[Any]:
    """Flatten as tf.data does: dict keys sorted, and a list taken for a tensor. None holds nothing."""
    if isinstance(structure, Mapping):
        structure = tuple(structure[key] for key in sorted(structure))
    if isinstance(structure, tuple):
        for item in structure:
            yield from leaves(item)
    elif structure is not None:
        yield structure


def nested(structure: Any, columns: Iterator[Iterable[Any]], count: int) -> Iterable[Any]:
    """Undo `leaves` for many elements at once, taking the next column of `count` values for each leaf."""
    if structure is None:
        return repeat(None, count)
    if not isinstance(structure, (Mapping, tuple)):
        return next(columns)
    keys = sorted(structure) if isinstance(structure, Mapping) else range(len(structure))
    parts = [nested(structure[key], columns, count) for key in keys]
    rows = zip(*parts, strict=True) if parts else repeat((), count)
    if isinstance(structure, Mapping):
        return map(dict, map(zip, repeat(keys), rows))
    return map(structure._make, rows) if hasattr(structure, "_make") else rows


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """Make the class of a stored named tuple. It has no importable name, so it pickles by its definition."""

    def reduce(self: tuple[Any, ...]) -> tuple[Any, ...]:
        return named_tuple, (name, fields, tuple(self))

    return type(name, (namedtuple(name, fields),), {"__slots__": (), "__reduce__": reduce})


def named_tuple(name: str, fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    """Return a named tuple of the class that a saved dataset's elements have. Their pickles call this.

    Args:
        name: The name of the class.
        fields: The names of its fields.
        values: One for each field.

    Example:
        >>> named_tuple("Point", ("x", "y"), (1, 2))
        Point(x=1, y=2)
    """
    return _named_tuple(name, fields)(*values)


def decode_spec(proto: StructuredValue) -> Any:
    match proto.WhichOneof("kind"):
        case "tensor_spec_value":
            return Spec(
                _dtypes.stored(proto.tensor_spec_value.dtype).name,
                _shapes.partial(proto.tensor_spec_value.shape),
            )
        case "type_spec_value":
            return _decode_composite(proto.type_spec_value)
        case "tuple_value" | "list_value" as kind:
            return tuple(map(decode_spec, getattr(proto, kind).values))
        case "dict_value":
            return {key: decode_spec(item) for key, item in sorted(proto.dict_value.fields.items())}
        case "named_tuple_value":
            pairs = proto.named_tuple_value.values
            try:
                cls = _named_tuple(proto.named_tuple_value.name, tuple(pair.key for pair in pairs))
            except ValueError as error:
                raise DecodeError(f"the spec has an invalid named tuple: {error}") from None
            return cls(*(decode_spec(pair.value) for pair in pairs))
        case "none_value":
            return None
        case kind:
            raise DecodeError(f"a dataset's spec cannot hold {kind or 'an empty value'}")


def _decode_composite(proto: TypeSpecProto) -> Spec | None:
    if proto.type_spec_class_name == _NONE_SPEC:
        return None
    if proto.type_spec_class in (proto.OPTIONAL_SPEC, proto.DATA_DATASET_SPEC, proto.TENSOR_ARRAY_SPEC):
        return Spec("variant", (), "variant")
    if proto.type_spec_class not in _composites.KINDS:
        raise UnsupportedError(f"elements of the type {proto.type_spec_class_name!r} cannot be read")
    state = _composites.state_of(proto)
    if state is None:
        raise DecodeError("the spec of a ragged or sparse component is malformed")
    dtype, splits_dtype = _dtypes.stored(state.dtype).name, _dtypes.stored(state.splits_dtype).name
    return Spec(dtype, state.shape, _composites.KINDS[proto.type_spec_class], state.ragged_rank, splits_dtype)


def encode_spec(spec: Any) -> StructuredValue:
    if isinstance(spec, Mapping):
        if not all(isinstance(key, str) for key in spec):
            raise TypeError("the keys of an element's dicts must be str")
        return StructuredValue(dict_value={"fields": {key: encode_spec(item) for key, item in spec.items()}})
    if hasattr(spec, "_fields"):
        pairs = [
            {"key": key, "value": encode_spec(item)} for key, item in zip(spec._fields, spec, strict=True)
        ]
        return StructuredValue(named_tuple_value={"name": type(spec).__name__, "values": pairs})
    if isinstance(spec, tuple):
        return StructuredValue(tuple_value={"values": list(map(encode_spec, spec))})
    if spec is None:
        return _composite(TypeSpecProto.REGISTERED_TYPE_SPEC, _NONE_SPEC, [], 0)
    shape, dtype = _shapes.to_proto(spec.shape), _dtypes.given(spec.dtype).number
    state: list[dict[str, Any]] = [{"tensor_shape_value": shape}, {"tensor_dtype_value": dtype}]
    if spec.kind == "sparse":
        return _composite(TypeSpecProto.SPARSE_TENSOR_SPEC, "SparseTensorSpec", state, 3)
    if spec.kind == "ragged":
        state += [
            {"int64_value": spec.ragged_rank},
            {"tensor_dtype_value": _dtypes.given(spec.splits_dtype).number},
        ]
        return _composite(TypeSpecProto.RAGGED_TENSOR_SPEC, "RaggedTensorSpec", state, spec.ragged_rank + 1)
    return StructuredValue(tensor_spec_value={"shape": shape, "dtype": dtype})


def _composite(number: int, name: str, state: list[dict[str, Any]], components: int) -> StructuredValue:
    spec = TypeSpecProto(type_spec_class=number, type_spec_class_name=name, num_flat_components=components)
    spec.type_state.CopyFrom(StructuredValue(tuple_value={"values": state}))
    return StructuredValue(type_spec_value=spec)


def from_variants(variants: Array) -> Any:
    """Return the Ragged, Sparse or other value that a component of variants stands for.

    Each time that a dataset was batched, its variants gained a leading dimension.
    """
    try:
        if variants.size and all(isinstance(item, Ragged) for item in variants.flat):
            return _ragged(variants)
        if variants.shape[-1:] == (3,) and all(
            getattr(v, "type_name", "") == TENSOR_VARIANT for v in variants.flat
        ):
            return _sparse(variants)
    except (TypeError, ValueError) as error:
        raise DecodeError(f"a ragged or sparse component is invalid: {error}") from None
    return variants if variants.shape else variants.item()


def _ragged(variants: Array) -> Ragged:
    if not variants.shape:
        return cast(Ragged, variants.item())
    rows = [_ragged(variants[number, ...]) for number in range(len(variants))]
    lengths = [np.array(list(map(len, rows)))]
    lengths += [
        np.concatenate(list(map(np.diff, level))) for level in zip(*(row.splits for row in rows), strict=True)
    ]
    dtype = rows[0].splits[0].dtype if rows[0].splits else np.int64
    splits = [np.concatenate([[0], level.cumsum()]).astype(dtype) for level in lengths]
    return Ragged(splits, np.concatenate([row.values for row in rows], casting="no"))


def _sparse(variants: Array) -> Sparse:
    if variants.ndim == 1:
        return Sparse(*(to_numpy(tensor) for item in variants for tensor in item.tensors))
    rows = list(map(_sparse, variants))
    return Sparse(
        np.concatenate([np.insert(row.indices, 0, number, axis=1) for number, row in enumerate(rows)]),
        np.concatenate([row.values for row in rows], casting="no"),
        [len(rows), *np.max([row.dense_shape for row in rows], axis=0)],
    )


def spec_of(value: Any) -> Spec:
    """Return the exact spec of an array, a Ragged, a Sparse or another variant."""
    if isinstance(value, Ragged):
        shape = (
            (len(value), *[None] * len(value.splits), *value.values.shape[1:]) if value.values.ndim else ()
        )
        splits = (
            "int32" if value.splits and all(level.dtype == np.int32 for level in value.splits) else "int64"
        )
        return Spec(_dtypes.of_numpy(value.values.dtype).name, shape, "ragged", len(value.splits), splits)
    if isinstance(value, Sparse):
        return Spec(_dtypes.of_numpy(value.values.dtype).name, tuple(value.dense_shape.tolist()), "sparse")
    array, dtype = as_array(value)
    return Spec(dtype.name, array.shape)


def widened(spec: Spec, other: Spec) -> Spec:
    """Return the narrowest spec that covers two, which may differ only in shape."""
    if replace(other, shape=spec.shape) != spec:
        raise ValueError(f"a component is {other}, but in earlier elements or the spec it is {spec}")
    if spec.shape is None or other.shape is None or len(spec.shape) != len(other.shape):
        return replace(spec, shape=None)
    return replace(
        spec, shape=tuple(a if a == b else None for a, b in zip(spec.shape, other.shape, strict=True))
    )


def to_tensor(value: Any) -> TensorProto:
    if isinstance(value, Sparse):
        parts = (value.indices, value.values, value.dense_shape)
        value = [
            VariantTensorDataProto(type_name=TENSOR_VARIANT, tensors=[from_numpy(part)]) for part in parts
        ]
    return from_numpy(value)
