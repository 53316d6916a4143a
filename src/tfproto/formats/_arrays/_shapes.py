"""TensorShapeProto to and from tuples."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tfproto._facade._values import shape_to_python
from tfproto.errors import DecodeError, LimitError
from tfproto.pb.tensorflow import TensorShapeProto

Shape: TypeAlias = tuple[int, ...]
PartialShape: TypeAlias = tuple[int | None, ...] | None
"""None for an unknown size, or for an unknown rank."""

_MAX_RANK = 64 if np.lib.NumpyVersion(np.__version__).major >= 2 else 32
_MAX_EXTENT = 2**58  # NumPy refuses a shape whose non-zero sizes overflow its byte count, even an empty one.


def known(proto: Any) -> Shape:
    """Return the shape of a stored tensor, which must be fully known and fit for NumPy."""
    if proto.unknown_rank:
        raise DecodeError("a stored tensor has an unknown rank")
    return checked(tuple([dim.size for dim in proto.dim[:]]))


def checked(shape: Shape) -> Shape:
    """Return a shape that was read from a file, if it is fully known and fit for NumPy."""
    if shape and min(shape) < 0:
        raise DecodeError(f"a stored tensor has a negative or unknown dimension: {list(shape)}")
    if len(shape) > _MAX_RANK:
        raise LimitError(f"a tensor of rank {len(shape)} is past NumPy's limit of {_MAX_RANK}")
    if (math.prod(shape) or math.prod(filter(None, shape))) > _MAX_EXTENT:
        raise LimitError(f"the shape {list(shape)} is too large for NumPy")
    return shape


partial = shape_to_python


def to_proto(shape: Iterable[int | None] | None) -> TensorShapeProto:
    proto = TensorShapeProto(unknown_rank=shape is None)
    for size in shape or ():
        proto.dim.add(size=-1 if size is None else size)
    return proto


def spell(shape: PartialShape) -> str:
    """Write a shape for people: `[2,?]`, or `[...]` for an unknown rank."""
    return "[...]" if shape is None else f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def fits(shape: Shape, pattern: PartialShape) -> bool:
    if pattern is None:
        return True
    return len(shape) == len(pattern) and all(
        want in (None, size) for size, want in zip(shape, pattern, strict=True)
    )
