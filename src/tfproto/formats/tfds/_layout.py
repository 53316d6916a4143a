"""How a feature lies in an Example, for the reader and the writer.

In memory, a feature's values for several examples or steps are its *rows*: an array or a list, with one entry
for each. Under Sequences a row is itself rows, down to the *items*. A stored item is the value itself, or the
bytes of an encoded one, or the bytes and the shape of a tensor that has several unknown sizes.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfproto.formats._arrays._dtypes import BY_NAME, Array
from tfproto.formats.tfds import _originals
from tfproto.formats.tfds._features import Feature, is_image


class Field(NamedTuple):
    """A list of values in an Example. Most features have one.

    Attributes:
        shape: That of the values of one item.
        length_keys: Within two Sequences or more, the keys of the rows' lengths. The outermost has none.
    """

    key: str
    dtype: str
    shape: tuple[int | None, ...]
    length_keys: tuple[str, ...]

    @property
    def stored_dtype(self) -> str:
        """The one of an Example's three types that holds it."""
        if self.dtype == "string":
            return "string"
        return "float32" if "float" in self.dtype else "int64"


def stores_shape(feature: Feature) -> bool:
    """Tell whether each item is stored with its shape, which could not be worked out from its size."""
    return feature.encoding in ("bytes", "zlib") and feature.shape.count(None) > 1


def fields_of(feature: Feature) -> list[Field]:
    def field(key: str, dtype: str, shape: tuple[int | None, ...]) -> Field:
        if len(feature.lengths) < 2:
            return Field(key, dtype, shape, ())
        length_keys = tuple(f"{key}/ragged_row_lengths_{level}" for level in range(len(feature.lengths) - 1))
        return Field(f"{key}/ragged_flat_values", dtype, shape, length_keys)

    if feature.encoding == "none":
        return [field(feature.key, feature.dtype, feature.shape)]
    if stores_shape(feature):
        rank = len(feature.shape)
        return [field(f"{feature.key}/value", "string", ()), field(f"{feature.key}/shape", "int64", (rank,))]
    return [field(feature.key, "string", ())]


def reshape(flat: Array, shape: Sequence[int | None]) -> Array:
    """Give values a shape with at most one unknown size. Without values, every unknown size is 0."""
    unknown = -1 if len(flat) else 0
    return flat.reshape([unknown if size is None else size for size in shape])


def split(items: Any, lengths: Iterable[int]) -> list[Any]:
    """Cut an array or a list into rows of some lengths."""
    return [items[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def concatenate(rows: Any) -> Any:
    """Return the entries of all the rows. This undoes `split`."""
    filled = [row for row in rows if len(row)]
    if len(filled) == 1:
        return filled[0]
    are_arrays = all(isinstance(row, np.ndarray) for row in filled)
    if are_arrays and len({row.shape[1:] for row in filled}) == 1:
        return np.concatenate(filled)
    return [entry for row in filled for entry in row]


def stack(items: list[Any], feature: Feature) -> Any:
    """Return decoded items as one array, or as they are if their shapes differ."""
    if not items:
        return np.empty((0, *(size or 0 for size in feature.shape)), BY_NAME[feature.dtype].numpy)
    if len({item.shape for item in items}) > 1:
        return items
    stacked = np.array(items)
    return (
        _originals.remember(stacked, list(map(_originals.file_of, items))) if is_image(feature) else stacked
    )
