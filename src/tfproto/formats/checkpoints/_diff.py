"""Compare two checkpoints, one tensor at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tfproto._io._location import AnyPath
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._objects._weights import Weights
from tfproto.formats.tensors import from_numpy

_RUN = 1 << 16  # Elements that are compared at once, which bounds the temporary arrays.


@dataclass(frozen=True)
class Difference:
    """How one tensor differs between two checkpoints.

    Attributes:
        name: The tensor.
        kind: The first that applies of "added", "removed", "reshaped", "retyped" and "changed".
        max_abs: The largest absolute difference between elements, for numbers of the same shape, and
            otherwise None. It is NaN if an element is NaN on one side only.
        before: The tensor in the first checkpoint, or None if it was added.
        after: The tensor in the second, or None if it was removed.
    """

    name: str
    kind: Literal["added", "removed", "reshaped", "retyped", "changed"]
    max_abs: float | None = None
    before: TensorInfo | None = None
    after: TensorInfo | None = None


def diff(a: AnyPath | Mapping[str, Any], b: AnyPath | Mapping[str, Any]) -> list[Difference]:
    """Return the tensors that differ between two checkpoints, sorted by name.

    One pair of tensors is read at a time. NaN equals NaN, and 0.0 equals -0.0. How the tensors are
    stored, in shards, slices or either version, makes no difference.

    >>> from tfproto.formats import checkpoints
    >>> old = checkpoints.save("memory://diff/old", {"w": [1.0, 2.0], "b": 0.0})
    >>> new = checkpoints.save("memory://diff/new", {"w": [1.0, 2.5]})
    >>> [(each.name, each.kind, each.max_abs) for each in checkpoints.diff(old, new)]
    [('b', 'removed', None), ('w', 'changed', 0.5)]

    Args:
        a: Anything that `open` takes, an open checkpoint, its `weights()`, or any mapping of arrays.
        b: The same, for the later side.

    Raises:
        FileNotFoundError: A path has no checkpoint.
        DecodeError: A tensor that had to be read is damaged.
    """
    with ExitStack() as opened:
        first, second = (
            side if isinstance(side, Mapping) else opened.enter_context(Checkpoint(side)) for side in (a, b)
        )
        found = (_compare(name, first, second) for name in sorted({*first, *second}))
        return [difference for difference in found if difference]


def _look_up(tensors: Mapping[str, Any], name: str) -> tuple[TensorInfo | None, Iterator[Array]]:
    """Return a tensor's description and its values, which are not read until they are iterated."""
    if name not in tensors:
        return None, iter(())
    if isinstance(tensors, Checkpoint) and len((info := tensors.info(name)).slices) == 1:
        # TensorFlow may store only one slice, for the slot of one part of a partitioned variable.
        values = tensors.read(name, info.slices[0])
        return info._replace(shape=values.shape), iter([values.reshape(-1)])
    if isinstance(tensors, (Checkpoint, Weights)):
        return tensors.info(name), tensors.scan(name)
    with about(f"tensor {name!r}"):
        array, dtype = as_array(tensors[name])
    return TensorInfo(name, dtype.name, array.shape, dtype.nbytes(array.shape), ()), iter([array.reshape(-1)])


def _compare(name: str, a: Mapping[str, Any], b: Mapping[str, Any]) -> Difference | None:
    (before, old), (after, new) = _look_up(a, name), _look_up(b, name)
    if before is None or after is None:
        return Difference(name, "added" if before is None else "removed", None, before, after)
    if before.shape != after.shape:
        return Difference(name, "reshaped", None, before, after)
    retyped, largest = before.dtype != after.dtype, None
    if before.nbytes is not None and after.nbytes is not None:
        largest = float(np.max([0.0, *(_largest_gap(*pair) for pair in _aligned(old, new))]))
        changed = largest != 0
    else:
        changed = retyped or any(_comparable(one) != _comparable(other) for one, other in _aligned(old, new))
    if retyped or changed:
        return Difference(name, "retyped" if retyped else "changed", largest, before, after)
    return None


def _aligned(first: Iterator[Array], second: Iterator[Array]) -> Iterator[tuple[Array, Array]]:
    """Pair equally long runs of two tensors. Both are read to the end, where their checksums are checked."""
    other: Array = np.empty(0)
    for one in first:
        while len(one):
            while not len(other):
                other = next(second)
            count = min(len(one), len(other), _RUN)
            yield one[:count], other[:count]
            one, other = one[count:], other[count:]
    for _ in second:
        pass


def _comparable(objects: Array) -> list[Any]:
    """Return strings as they are, and variants as their stored bytes, in which NaN equals NaN."""
    return [item if isinstance(item, bytes) else from_numpy(item).SerializeToString() for item in objects]


def _largest_gap(one: Array, other: Array) -> float:
    same_type = one.dtype == other.dtype
    if same_type and one.tobytes() == other.tobytes():
        return 0.0
    if same_type and one.dtype.kind in "iu":
        # A float would round 64-bit integers. The gap always fits an unsigned one.
        gaps = np.maximum(one, other).astype(np.uint64) - np.minimum(one, other).astype(np.uint64)
        return float(gaps.max())
    with np.errstate(all="ignore"):
        one, other = _as_64_bits(one), _as_64_bits(other)
        equal = (one.real == other.real) | (np.isnan(one.real) & np.isnan(other.real))
        gaps = np.where(equal, 0, np.abs(one.real - other.real))
        if np.iscomplexobj(one) or np.iscomplexobj(other):
            equal = (one.imag == other.imag) | (np.isnan(one.imag) & np.isnan(other.imag))
            gaps = np.hypot(gaps, np.where(equal, 0, one.imag - other.imag))
        return float(gaps.max())


def _as_64_bits(values: Array) -> Array:
    if _dtypes.of_numpy(values.dtype).is_narrow:
        values = values.astype(np.float32)
    return values.astype(np.complex128 if np.iscomplexobj(values) else np.float64)
