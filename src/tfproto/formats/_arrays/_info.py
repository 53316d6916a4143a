"""What is known of a tensor before it is read."""

from __future__ import annotations

import abc
import difflib
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._shapes import Shape

Partitions: TypeAlias = Mapping[str, tuple[tuple[slice, ...], ...]]
"""By name, the slices in which tensors are to be stored."""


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


class Tensors(Mapping[str, Array]):
    """Tensors by name, each of which is read when it is asked for. A subclass has their names in `_index`."""

    _index: Mapping[str, Any]

    @abc.abstractmethod
    def info(self, name: str) -> TensorInfo:
        """Describe a tensor without reading it."""

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a tensor's values as flat runs, in row-major order. Damage may be raised after the last."""
        yield self[name].reshape(-1)

    def _suggestion(self, name: str) -> str:
        names, name = sorted(self), str(name)
        # difflib is slow, so among many names it sees only the alphabetical neighbours.
        neighbours = names[max(0, bisect_left(names, name) - 1000) :][:2000]
        stems = {each.partition("/.ATTRIBUTES/")[0]: each for each in neighbours}
        near = [each for each in names if name in each][:3] or [
            stems[stem] for stem in difflib.get_close_matches(name.partition("/.ATTRIBUTES/")[0], stems)
        ]
        return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    # Mapping's comparison would read every tensor, and then fail on the arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__
