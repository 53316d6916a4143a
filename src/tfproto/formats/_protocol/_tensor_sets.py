"""Tensors by name, whichever kind of file holds them."""

from __future__ import annotations

import difflib
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tfproto.errors import DecodeError, Remedy, UnsupportedError
from tfproto.formats._arrays._coercion import as_named_array
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._arrays._shapes import Shape

RUN_SIZE = 1 << 22
"""About how many bytes of a tensor `scan` gives at a time."""
SMALL_SIZE = 1 << 16
"""Tensors of up to this many bytes are read many at a time."""

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
"""The name of the string in which a TF2 checkpoint keeps its object graph."""
ATTRIBUTES = "/.ATTRIBUTES/"
"""In a TF2 checkpoint's key, this stands between an object's path and the name of one of its attributes."""
VARIABLE = "VARIABLE_VALUE"
"""The attribute that holds a variable's value."""

_PART_OF_VARIABLE = re.compile(r"/part_\d+/")
_Self = TypeVar("_Self", bound="TensorSet")


class TensorSet(Mapping[str, Array]):
    """Tensors by name, each of which is read when it is asked for. Close it, or use it in a `with`.

    This is what `files.open_tensors` returns for every format. `Checkpoint` and `Weights` are subclasses.

    >>> from tfproto.formats import files
    >>> files.TensorSet({"bias": [1, 2]}).info("bias").shape
    (2,)

    Args:
        arrays: Names with anything that `tensors.from_numpy` takes.

    Attributes:
        metadata: The text that a safetensors file has beside its tensors.
        left_out: For each item that the file holds and this mapping does not, the reason.
    """

    def __init__(self, arrays: Mapping[str, Any] | None = None) -> None:
        # A subclass passes its own index of the names, and overrides `info` and `__getitem__`.
        self._index: Mapping[str, Any] = {} if arrays is None else arrays
        self.metadata: dict[str, str] = {}
        self.left_out: dict[str, str] = {}

    def info(self, name: str) -> TensorInfo:
        """Describe a tensor. In a file, that does not read it."""
        array, dtype = self._converted(name)
        return TensorInfo(name, dtype.name, array.shape, dtype.nbytes(array.shape), ())

    def __getitem__(self, name: str) -> Array:
        return self._converted(name)[0]

    def _converted(self, name: str) -> tuple[Array, DType]:
        return as_named_array(name, self._index[name])

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a tensor's values as flat runs, in row-major order. Damage may be raised after the last."""
        yield self[name].reshape(-1)

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read tensors into a dict, by default all of them."""
        return {name: self[name] for name in self._names_to_load(names)}

    def _names_to_load(self, names: Iterable[str] | None) -> list[str]:
        if isinstance(names, str):
            raise TypeError("names is a list of names; for one tensor, use checkpoint[name]")
        return list(self if names is None else names)

    def rows(self, name: str, count: int | None) -> Array:
        """Return the first rows of a tensor, or with None all of it."""
        array = self[name]
        return array[:count] if array.ndim else array

    def stored_name(self, name: str) -> str:
        """Return the key of a tensor that may also go by another name, such as its path in an object graph."""
        return name

    def unreadable(self) -> dict[str, str]:
        """Return the part of `left_out` that the caller did not choose to leave out, and that a copy would lose."""
        return self.left_out

    def remedies(self, name: str) -> list[Remedy]:
        """Return the arguments with which a conversion would have no need of a tensor that it cannot carry."""
        return []

    def close(self) -> None:
        """Release the files."""

    def _suggestion(self, name: str) -> str:
        """Return the end of an error about a name that is not here, with the nearest names that are."""
        names, name = sorted(self), str(name)
        near = [each for each in names if name in each][:3]
        if not near:
            # difflib is slow, so among many names it sees only the alphabetical neighbours.
            first = max(0, bisect_left(names, name) - 1000)
            by_path = {each.partition(ATTRIBUTES)[0]: each for each in names[first : first + 2000]}
            near = [
                by_path[path] for path in difflib.get_close_matches(name.partition(ATTRIBUTES)[0], by_path)
            ]
        return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Mapping's comparison would read every tensor, and then fail on the arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def read_each(tensors: TensorSet, infos: Mapping[str, TensorInfo]) -> Iterator[tuple[str, Array]]:
    """Yield some tensors in order, with their names. It holds one large tensor, or a few megabytes of small ones."""
    for name, array in _with_small_loaded(tensors, infos):
        yield name, tensors[name] if array is None else array


def scan_each(tensors: TensorSet, infos: Mapping[str, TensorInfo]) -> Iterator[tuple[str, Iterator[Array]]]:
    """Yield some tensors in order, each as its name and what `scan` gives. Only that raises if it is damaged."""
    for name, array in _with_small_loaded(tensors, infos):
        yield name, tensors.scan(name) if array is None else iter([array.reshape(-1)])


def _with_small_loaded(
    tensors: TensorSet, infos: Mapping[str, TensorInfo]
) -> Iterator[tuple[str, Array | None]]:
    """Yield each name, with its array if that is small. Loading many at once costs far less than each alone."""
    names: list[str] = []
    small: list[str] = []
    small_size = 0
    for number, (name, info) in enumerate(infos.items(), 1):
        names.append(name)
        if info.nbytes is not None and info.nbytes <= SMALL_SIZE:
            small.append(name)
            small_size += info.nbytes
        if small_size < RUN_SIZE and number < len(infos):
            continue
        try:
            arrays = tensors.load(small)
        except (DecodeError, UnsupportedError, FileNotFoundError):
            arrays = {}  # Each is then read alone, so that the intact ones are not lost with a damaged one.
        for each in names:
            yield each, arrays.pop(each, None)
        names, small, small_size = [], [], 0


def is_partial(info: TensorInfo) -> bool:
    """Tell whether this is an optimizer's slot for one part of a partitioned variable.

    TensorFlow may give each such slot a name of its own, the shape of the whole variable, and only its own
    slice. The value of such a tensor is that slice.
    """
    return bool(info.slices) and value_shape(info) != info.shape


def value_shape(info: TensorInfo) -> Shape:
    """Return the shape of the array that reading a tensor gives. It is `info.shape` unless `is_partial`."""
    if len(info.slices) != 1 or not _PART_OF_VARIABLE.search(info.name):
        return info.shape
    return tuple(len(range(size)[part]) for part, size in zip(info.slices[0], info.shape, strict=True))
