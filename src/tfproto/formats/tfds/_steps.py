"""The values that callers get: nested dicts, in which the steps of an episode stay encoded until they are used."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from tfproto.errors import Error
from tfproto.formats.tfds._features import Feature, is_dataset, leaves
from tfproto.formats.tfds._rows import Rows

Origin: TypeAlias = tuple[str | None, int | None]
"""The dataset that a value came from, and the position of its example there, for errors."""


def values_of(node: Any, rows: Rows, origins: Sequence[Origin]) -> list[Any]:
    """Return the value of a dict or a feature in each row."""
    rows.check_limit(node)
    return list(_values(node, rows, origins))


def _values(node: Any, rows: Rows, origins: Sequence[Origin]) -> Any:
    if isinstance(node, dict):
        dicts: list[dict[str, Any]] = [{} for _ in rows.positions]
        for name, child in node.items():
            for values, value in zip(dicts, _values(child, rows, origins), strict=True):
                values[name] = value
        return dicts
    if not is_dataset(node):
        return rows.values(node)

    # Where a Sequence lies around the Dataset, each of its items is again that Dataset.
    item = node if rows.depth_of(node) else node.step
    keys = [leaf.key for leaf in leaves(node)]
    episodes = []
    for position, origin in zip(rows.positions, origins, strict=True):
        by_key = {key: rows.by_key[key][position] for key in keys}
        length = len(by_key[keys[0]]) if keys else 0
        steps = Rows(by_key, range(length), rows.depth + 1, rows.decode, rows.max_pixels)
        episodes.append(Steps(item, steps, origin))
    return episodes


class Steps(Sequence[Any]):
    """The steps of an episode that `open` gave. A value is decoded when it is asked for, and anew each time.

    A position gives one step. A slice, a list of positions or a mask of bools gives `Steps` again. A feature's
    name or path gives its column, which is an array with a row for each step, or a list if the rows are ragged.
    The name of a dict gives its `Columns`.

    Example:
        >>> from tfproto.formats import tfds
        >>> steps = tfds.open("tests/fixtures/tfds/episodes", "train")[0]["steps"]
        >>> len(steps), steps["action"].shape, steps[1:3]["observation"]["image"].shape
        (5, (5, 2), (2, 4, 6, 3))
    """

    def __init__(self, item: Any, rows: Rows, origin: Origin) -> None:
        self._item = item  # The features of one step.
        self._rows = rows
        self._origin = origin

    def __getstate__(self) -> dict[str, Any]:
        return {"item": self._item, "rows": vars(self._rows), "origin": self._origin}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._item, self._rows, self._origin = state["item"], Rows(**state["rows"]), state["origin"]

    def __repr__(self) -> str:
        return f"Steps({len(self)} of {self._item!r})"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        for group in self._rows.groups(self._item):
            try:
                steps: Iterable[Any] = self._decoded(group)
            except Error:  # The steps before the faulty one come first.
                steps = (self._decoded(group.at([position]))[0] for position in group.positions)
            yield from steps

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            return self._column(index)
        if isinstance(index, slice):
            return Steps(self._item, self._rows.at(self._rows.positions[index]), self._origin)
        if isinstance(index, list) or (np.ndim(index) == 1 and not isinstance(index, tuple)):
            return Steps(self._item, self._rows.at(self._chosen(index)), self._origin)
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Decode several steps at once, as PyTorch's DataLoader and Grain ask for them."""
        return self._decoded(self._rows.at([self._position(index) for index in indices]))

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str) and isinstance(self._item, dict):
            return _find(self._item, value) is not None
        return super().__contains__(value)

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __mul__(self, count: int) -> list[Any]:
        return list(self) * count if count > 0 else []

    __rmul__ = __mul__

    def keys(self) -> KeysView[str]:
        """Return the names in each step. So `{**steps, "reward": rewards}` is a dict of columns."""
        return (self._item if isinstance(self._item, dict) else {}).keys()

    def _position(self, index: Any) -> int:
        if not hasattr(index, "__index__"):
            raise TypeError(f"steps take a position, a slice, a list or a feature's name, not {index!r}")
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"step {index} is out of range for {len(self)} steps")
        return self._rows.positions[operator.index(index)]

    def _chosen(self, indices: Any) -> list[int]:
        array = np.asarray(indices)
        if array.dtype == bool:
            if array.shape != (len(self),):
                raise IndexError(f"a mask of shape {list(array.shape)} does not fit {len(self)} steps")
            array = np.flatnonzero(array)
        return [self._position(index) for index in array.tolist()]

    def _decoded(self, rows: Rows) -> list[Any]:
        with self._located():
            return values_of(self._item, rows, [self._origin] * len(rows))

    def _part(self, path: str) -> Steps:
        """Return the same steps with only what they have at a path."""
        node = _find(self._item, path)
        if node is None:
            raise KeyError(f"the steps have no feature {path!r}; they have {list(self.keys())}")
        return Steps(node, self._rows, self._origin)

    def _column(self, path: str) -> Any:
        part = self._part(path)
        if isinstance(part._item, dict):
            return Columns(part)
        if is_dataset(part._item):
            return list(part)
        with self._located():
            return self._rows.column(part._item)

    def _values_for(self, target: Feature) -> Any:
        """Return these values, to be written as some feature. Files are not decoded if that can hold them."""
        source = self._item
        if isinstance(source, dict) or is_dataset(source):
            return list(self)
        keeps_files = target.encoding == "file" and target.dtype == source.dtype
        rows = self._rows.undecoded() if keeps_files else self._rows
        with self._located():
            rows.check_limit(source, together=True)
            return rows.values(source)

    @contextmanager
    def _located(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            dataset, index = self._origin
            raise error.at(dataset, index=index) from None


class Columns(Mapping[str, Any]):
    """A dict within steps, such as `steps["observation"]`. Only the columns that are looked up are decoded."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def __getitem__(self, path: str) -> Any:
        if not isinstance(path, str):
            raise KeyError(
                f"{path!r} is no feature's name; choose steps first, as in steps[3]['observation']"
            )
        return self._steps._column(path)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and path in self._steps

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps.keys())

    def __len__(self) -> int:
        return len(self._steps.keys())

    def __repr__(self) -> str:
        return f"Columns({len(self._steps)} steps of {self._steps._item!r})"


def _find(node: Any, path: str) -> Any:
    """Return what nested dicts have at a path, or None. A name may itself have a "/"."""
    if not isinstance(node, dict):
        return None
    if path in node:
        return node[path]
    for name, child in node.items():
        if path.startswith(name + "/") and (found := _find(child, path[len(name) + 1 :])) is not None:
            return found
    return None
