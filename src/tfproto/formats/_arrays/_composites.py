"""What a TypeSpecProto says of a ragged or a sparse tensor, as signatures and datasets both store it."""

from __future__ import annotations

from typing import NamedTuple

from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._shapes import PartialShape
from tfproto.pb.tensorflow import DT_INT64, TypeSpecProto

KINDS: dict[int, str] = {
    TypeSpecProto.RAGGED_TENSOR_SPEC: "ragged",
    TypeSpecProto.SPARSE_TENSOR_SPEC: "sparse",
}


class Composite(NamedTuple):
    """The state of a spec, in its stored order. The dtypes are DataType numbers."""

    shape: PartialShape
    dtype: int
    ragged_rank: int = 0
    splits_dtype: int = DT_INT64


def state_of(proto: TypeSpecProto) -> Composite | None:
    """Return the state of a spec that is one of KINDS, or None if it has the wrong number of parts."""
    parts, is_ragged = proto.type_state.tuple_value.values, KINDS[proto.type_spec_class] == "ragged"
    if len(parts) != (4 if is_ragged else 2):
        return None
    shape, dtype = _shapes.partial(parts[0].tensor_shape_value), parts[1].tensor_dtype_value
    if is_ragged:
        return Composite(shape, dtype, parts[2].int64_value, parts[3].tensor_dtype_value)
    return Composite(shape, dtype)
