"""Compare two sets of tensors, a few megabytes at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tfproto._io._location import AnyPath
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._protocol._tensor_sets import TensorSet, scan_each, value_shape
from tfproto.formats.checkpoints import _checkpoint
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

    A few megabytes of each side are read at a time. NaN equals NaN, and 0.0 equals -0.0. How the tensors
    are stored, in shards, slices or either version, makes no difference.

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
        return _differences(_as_tensor_set(a, opened), _as_tensor_set(b, opened))


def _as_tensor_set(side: AnyPath | Mapping[str, Any], opened: ExitStack) -> TensorSet:
    if isinstance(side, TensorSet):
        return side
    if isinstance(side, Mapping):
        return TensorSet(side)
    return opened.enter_context(_checkpoint.open(side))


def _differences(first: TensorSet, second: TensorSet) -> list[Difference]:
    differences = []
    befores: dict[str, TensorInfo] = {}  # These two have the tensors whose values must be compared.
    afters: dict[str, TensorInfo] = {}
    for name in sorted({*first, *second}):
        before, after = _described(first, name), _described(second, name)
        if before is None or after is None:
            differences.append(
                Difference(name, "added" if before is None else "removed", None, before, after)
            )
        elif before.shape != after.shape:
            differences.append(Difference(name, "reshaped", None, before, after))
        else:
            befores[name], afters[name] = before, after

    with np.errstate(all="ignore"):  # Infinities are subtracted from one another.
        for (name, old), (_, new) in zip(scan_each(first, befores), scan_each(second, afters), strict=True):
            if difference := _compare_values(name, befores[name], afters[name], _aligned(old, new)):
                differences.append(difference)
    return sorted(differences, key=lambda difference: difference.name)


def _described(tensors: TensorSet, name: str) -> TensorInfo | None:
    if name not in tensors:
        return None
    info = tensors.info(name)
    return info._replace(shape=value_shape(info)) if info.slices else info


def _compare_values(
    name: str, before: TensorInfo, after: TensorInfo, runs: Iterator[tuple[Array, Array]]
) -> Difference | None:
    is_retyped = before.dtype != after.dtype
    max_abs = None
    if before.nbytes is not None and after.nbytes is not None:
        max_abs = 0.0
        for old, new in runs:
            gap = _largest_gap(old, new)
            if gap > max_abs or math.isnan(gap):
                max_abs = gap
        is_changed = max_abs != 0
    else:
        is_changed = is_retyped or any(_comparable(old) != _comparable(new) for old, new in runs)
    if is_retyped or is_changed:
        return Difference(name, "retyped" if is_retyped else "changed", max_abs, before, after)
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
    if same_type and one.dtype.kind == "f" and one.itemsize > 1:  # Some float8 types also have this kind.
        gap = float(np.abs(np.subtract(one, other, dtype=np.float64)).max())
        if math.isfinite(gap):  # Then no element is NaN or infinite, and the rules below change nothing.
            return gap
    one, other = _as_64_bits(one), _as_64_bits(other)
    gaps = _gaps(one.real, other.real)
    if np.iscomplexobj(one) or np.iscomplexobj(other):
        gaps = np.hypot(gaps, _gaps(one.imag, other.imag))
    return float(gaps.max())


def _gaps(one: Array, other: Array) -> Array:
    """Return the absolute differences, which are 0 where both sides are NaN or the same infinity."""
    is_equal = (one == other) | (np.isnan(one) & np.isnan(other))
    return np.where(is_equal, 0, np.abs(one - other))


def _as_64_bits(values: Array) -> Array:
    if _dtypes.of_numpy(values.dtype).is_narrow:
        values = values.astype(np.float32)
    return values.astype(np.complex128 if np.iscomplexobj(values) else np.float64)
