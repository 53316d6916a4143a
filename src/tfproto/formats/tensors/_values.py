"""The Python forms of the variants that tfproto understands."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np

from tfproto.errors import Remedy, UsageError
from tfproto.formats._arrays._coercion import Variant, about, as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._shapes import PartialShape


@dataclass(eq=False)
class TensorList(Variant):
    """A list of tensors of one dtype, as `tf.TensorArray` holds.

    Attributes:
        items: Arrays, with None for an item that was never set. TensorFlow reads those as zeros.
        element_dtype: Read as TensorFlow's name, such as "float32". If None, that of the first item is written.
        element_shape: With None for an unknown size, or None for an unknown rank.
        max_num_elements: -1 for no limit.

    Example:
        >>> from tfproto.formats.tensors import from_numpy, to_numpy
        >>> to_numpy(from_numpy(TensorList([[1, 2], None], "int32"))).item().items
        [array([1, 2], dtype=int32), None]
    """

    items: list[Any]
    element_dtype: Any = None
    element_shape: PartialShape = None
    max_num_elements: int = -1


@dataclass(eq=False)
class OptionalValue(Variant):
    """A `tf.experimental.Optional`.

    Attributes:
        values: Its flat components, or None if it is empty.

    Example:
        >>> OptionalValue([1.5]).has_value, OptionalValue().has_value
        (True, False)
    """

    values: Sequence[Any] | None = None

    @property
    def has_value(self) -> bool:
        """Whether it holds a value, which may have no components."""
        return self.values is not None


class Ragged(Variant):
    """Rows of different lengths. Row i of the outermost level spans `splits[0][i]` to `splits[0][i + 1]`.

    Attributes:
        splits: One array of row boundaries for each ragged dimension, outermost first.
        values: The flat values.

    Raises:
        ValueError: A level of splits does not rise from 0 to the number of rows below it.

    Example:
        >>> Ragged([[0, 2, 2, 3]], [7, 8, 9]).to_list()
        [[7, 8], [], [9]]
    """

    def __init__(self, splits: Iterable[Any], values: Any) -> None:
        self.splits: list[Array] = [np.asarray(level) for level in splits]
        self.values: Array = as_array(values)[0]
        for level in self.splits:
            if level.ndim != 1 or not level.size or level.dtype.kind not in "iu":
                raise ValueError(
                    "splits must be a list of non-empty vectors of integers, one for each ragged dimension"
                )
        if self.splits and not self.values.ndim:
            raise ValueError("the values of a ragged tensor cannot be a scalar")
        for number, level in enumerate(self.splits, 1):
            rows = len(self.splits[number]) - 1 if number < len(self.splits) else len(self.values)
            if level[0] != 0 or level[-1] != rows or (level[1:] < level[:-1]).any():
                raise ValueError(f"row splits must rise from 0 to {rows}, the number of rows below them")

    @classmethod
    def _unchecked(cls, splits: list[Any], values: Array) -> Ragged:
        """Take the parts as they are. To check each split and string takes as long as to decode them."""
        ragged = cls.__new__(cls)
        ragged.splits, ragged.values = splits, values
        return ragged

    def __len__(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(self.values)

    def __getitem__(self, index: int) -> Array | Ragged:
        """Return one row: an array, or a Ragged if there are more ragged dimensions."""
        row = range(len(self))[index]
        if not isinstance(row, int):
            raise TypeError("a Ragged takes one integer index")
        if not self.splits:
            return cast(Array, self.values[row])
        first, last = self.splits[0][row : row + 2]
        inner = []
        for level in self.splits[1:]:
            inner.append(level[first : last + 1] - level[first])
            first, last = level[first], level[last]
        return Ragged._unchecked(inner, self.values[first:last]) if inner else self.values[first:last]

    def to_list(self) -> Any:
        """Return nested Python lists."""
        rows = self.values.tolist()
        for level in reversed(self.splits):
            rows = [rows[first:last] for first, last in pairwise(level.tolist())]
        return rows

    def to_padded(self, fill: Any, length: int | None = None, *, truncate: bool = False) -> Array:
        """Return one array, in which `fill` follows the values of each short row.

        Args:
            fill: One value, which the dtype of the values must hold.
            length: The length of every row, by default that of the longest. If there are several ragged
                dimensions it is for the outermost, and each of the others is padded to its longest row.
            truncate: Cut off the end of a row that is longer than `length`.

        Raises:
            UsageError: A row is longer than `length`, and `truncate` is not set.
            ValueError: `fill` is a number that does not fit the dtype.
            TypeError: `fill` is a string and the values are numbers, or the reverse.

        Example:
            >>> Ragged([[0, 2, 3]], [7, 8, 9]).to_padded(0, length=3).tolist()
            [[7, 8, 0], [9, 0, 0]]
        """
        if length is not None and operator.index(length) < 0:
            raise ValueError(f"length cannot be negative, but it is {length}")
        if length is not None and not self.splits:
            raise ValueError("this Ragged has no ragged dimension, so it takes no length")
        filler = self._as_value(fill)
        padded = self.values if self.splits else self.values.copy()
        for level in reversed(self.splits[1:]):
            padded = _padded_rows(padded, level, filler, None, truncate)
        if self.splits:
            padded = _padded_rows(padded, self.splits[0], filler, length, truncate)
        return padded

    def _as_value(self, fill: Any) -> Array:
        """Return `fill` as a scalar array of the same type as the values."""
        with about("fill"):
            filler = as_array(fill, self.values.dtype)[0]
            if filler.ndim:
                raise ValueError("it must be one value")
        if self.values.dtype == object:
            # The columns of a "text" feature hold `str`, and all other strings are `bytes`.
            sample = self.values.flat[0] if self.values.size else fill
            if isinstance(sample, str):
                return np.array(filler.item().decode(), object)
        return filler

    def __repr__(self) -> str:
        return f"Ragged(splits={self.splits!r}, values={self.values!r})"


def _padded_rows(values: Array, splits: Array, filler: Array, length: int | None, truncate: bool) -> Array:
    """Turn one ragged dimension into a dense one."""
    splits = splits.astype(np.int64, copy=False)
    lengths = splits[1:] - splits[:-1]
    longest = int(lengths.max(initial=0))
    if length is None:
        length = longest
    positions = np.arange(length)
    is_value = positions < lengths[:, np.newaxis]
    if longest > length:
        if not truncate:
            reason = f"row {lengths.argmax()} has {longest:,} items, which do not fit a length of {length:,}"
            raise UsageError(reason, remedies=[Remedy("truncate", True, "to cut long rows")])
        values = values[(splits[:-1, np.newaxis] + positions)[is_value]]
    padded = np.full((len(lengths), length, *values.shape[1:]), filler, values.dtype)
    padded[is_value] = values
    return padded
