"""What is known of a tensor before it is read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tfproto.formats._arrays._shapes import Shape


class TensorInfo(NamedTuple):
    """What the index says of a tensor.

    Attributes:
        name: The name that it is stored under.
        dtype: TensorFlow's name, such as "float32", "qint8" or "string".
        shape: Its size in each dimension.
        nbytes: The size of the values, or None for strings and variants.
        slices: For a partitioned tensor, the index of each stored part. Otherwise empty.
    """

    name: str
    dtype: str
    shape: Shape
    nbytes: int | None
    slices: tuple[tuple[slice, ...], ...]


Partitions: TypeAlias = Mapping[str, TensorInfo]
"""The tensors that are to be stored in slices, by name, each with its whole shape and those slices."""
