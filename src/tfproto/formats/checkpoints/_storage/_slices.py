"""The geometry of tensors that are stored in slices, and read in part."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, TypeAlias

import numpy as np

from tfproto.errors import DecodeError
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._shapes import Shape
from tfproto.pb.tensorflow import TensorSliceProto

Box: TypeAlias = tuple[range, ...]
"""Ascending positions in each dimension of the whole tensor. Only a caller's selection has steps."""


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def spell(box: Box) -> str:
    return f"[{', '.join(f'{part.start}:{part.stop}' for part in box)}]"


def extents(proto: TensorSliceProto) -> list[tuple[int, int]]:
    """Return the start and length in each dimension, with -1 as the length of a whole one."""
    return [(extent.start, extent.length if extent.HasField("length") else -1) for extent in proto.extent]


def box_of(stored: Sequence[tuple[int, int]], shape: Shape) -> Box:
    """Return the box of a stored slice, given its `extents`."""
    box = []
    fits = len(stored) == len(shape)
    for (start, length), size in zip(stored, shape, strict=False):
        stop = size if length == -1 else start + length
        box.append(range(start, stop))
        fits = fits and 0 <= start <= stop <= size
    if not fits:
        raise DecodeError(f"the slice {spell(tuple(box))} does not lie within the shape {list(shape)}")
    return tuple(box)


def index_of(box: Box) -> Any:
    return (*(slice(part.start, part.stop) for part in box), ...)


def overlap(wanted: Box, box: Box) -> tuple[Any, Any] | None:
    """Return where the positions that both have lie: in an array of `wanted`, and in one of `box`."""
    target, source = [], []
    for want, have in zip(wanted, box, strict=True):
        first, stop = _count_below(want, have.start), _count_below(want, have.stop)
        if first >= stop:
            return None
        target.append(slice(first, stop))
        source.append(slice(want[first] - have.start, want[stop - 1] - have.start + 1, want.step))
    return (*target, ...), (*source, ...)  # The ellipsis makes even a scalar give a view.


def _count_below(positions: range, edge: int) -> int:
    return len(range(positions.start, min(edge, positions.stop), positions.step))


def paste(out: Array, wanted: Box, box: Box, values: Array) -> None:
    """Copy into `out` what it wants of the values of a box."""
    if places := overlap(wanted, box):
        out[places[0]] = values.reshape(shape_of(box))[places[1]]


def runs(box: Box, most: int) -> Iterator[Box]:
    """Split a box into boxes of at most `most` elements, which follow one another in row-major order."""
    shape = shape_of(box)
    if math.prod(shape) <= most:
        yield box
        return
    axis = next(axis for axis in range(len(box)) if math.prod(shape[axis + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for leading in product(*box[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(range(i, i + 1) for i in leading), box[axis][start : start + step], *box[axis + 1 :])


def check_cover(region: Box, boxes: Sequence[Box], axis: int = 0) -> None:
    """Raise unless each position from the start to the end of a non-empty region is in exactly one box."""
    if not boxes:
        raise DecodeError(f"no stored slice holds {spell(region)}")
    if axis == len(region):
        if len(boxes) > 1:
            raise DecodeError(f"stored slices overlap at {spell(region)}")
        return
    # Cut this axis wherever a box starts or ends. Each band between two cuts has the same boxes throughout,
    # and those must cover it in the remaining axes.
    low, high = region[axis].start, region[axis][-1] + 1
    starting, ending = defaultdict(set), defaultdict(set)
    for number, box in enumerate(boxes):
        start, stop = max(box[axis].start, low), min(box[axis].stop, high)
        if start < stop:
            starting[start].add(number)
            ending[stop].add(number)
    active: set[int] = set()
    for start, stop in pairwise(sorted({low, high, *starting, *ending})):
        active = (active - ending[start]) | starting[start]
        band = (*region[:axis], range(start, stop), *region[axis + 1 :])
        check_cover(band, [boxes[number] for number in active], axis + 1)


def select(index: Any, shape: Shape) -> tuple[Box, tuple[Any, ...]]:
    """Split a NumPy index into the box to read, and the index to apply to an array of that box."""
    parts = list(index) if isinstance(index, tuple) else [index]
    indexed_axes = sum(part is not None and part is not ... for part in parts)
    ellipses = sum(part is ... for part in parts)
    if indexed_axes > len(shape) or ellipses > 1:
        raise IndexError(f"too many indices for a tensor of shape {list(shape)}")
    if not ellipses:
        parts.append(...)

    box: list[range] = []
    within_box: list[Any] = []
    for part in parts:
        axis = len(box)
        if part is None:  # It adds an axis to the result, and reads nothing.
            within_box.append(None)
        elif part is ...:
            box += whole(shape[axis : axis + len(shape) - indexed_axes])
            within_box.append(...)
        elif isinstance(part, slice):
            # A box ascends, so a slice that goes backwards is read forwards and then reversed.
            positions = range(shape[axis])[part]
            direction = slice(None, None, 1 if positions.step > 0 else -1)
            box.append(positions[direction])
            within_box.append(direction)
        else:
            positions, points = _points(part, shape[axis], axis)
            box.append(positions)
            within_box.append(points)
    return tuple(box), tuple(within_box)


def _points(part: Any, size: int, axis: int) -> tuple[range, Any]:
    """Return the range that spans an integer, an array of them or a mask, and their positions within it."""
    points = np.asarray(part)
    if points.dtype == bool and points.shape == (size,):
        points = np.flatnonzero(points)
    elif points.size and points.dtype.kind not in "iu":
        raise IndexError(
            "an index is made of integers, slices, `...`, None, integer arrays and boolean vectors"
        )
    if not points.size:
        return range(0), points.astype(np.intp)
    if not -size <= int(points.min()) <= int(points.max()) < size:
        raise IndexError(f"index {part} is out of range for axis {axis}, which has size {size}")
    points = points.astype(np.intp) % size
    first = int(points.min())
    within = points - first if points.ndim else operator.index(points - first)
    return range(first, int(points.max()) + 1), within
