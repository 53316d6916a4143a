"""Serialized Examples to nested dicts, a batch at a time.

A feature is first cut into rows, one for each example. Under Sequences a row is itself rows, down to the items.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from tfproto.errors import DecodeError, Error
from tfproto.formats._arrays._dtypes import BY_NAME, Array
from tfproto.formats.examples import Variable, parse
from tfproto.formats.tfds._features import Feature, leaves
from tfproto.formats.tfds._items import decoded, shaped

BATCH = 128


class Steps(Sequence[Any]):
    """Values that stay encoded until they are asked for, such as the steps of an episode."""

    def __init__(self, length: int, take: Callable[[list[int]], list[Any]]) -> None:
        self._positions, self._take = range(length), take

    def __len__(self) -> int:
        return len(self._positions)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Decode several at once, as PyTorch's DataLoader and Grain ask for them."""
        return self._take([self._positions[index] for index in indices])

    def __getitem__(self, index: Any) -> Any:
        chosen = self._positions[index]
        return self._take([chosen])[0] if isinstance(chosen, int) else self._take(list(chosen))

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self[start : start + BATCH] for start in self._positions[::BATCH])


@dataclass(frozen=True)
class Decoder:
    features: Any
    decode: bool
    max_pixels: int

    def examples(self, records: list[bytes]) -> list[Any]:
        wanted: dict[str, Variable] = {}
        for leaf in leaves(self.features):
            for dtype, _, (key, *levels) in _parts(leaf):
                kind = "string" if dtype == "string" else "float32" if "float" in dtype else "int64"
                wanted |= {key: Variable(kind)} | {level: Variable("int64") for level in levels}
        columns = parse(records, wanted)
        rows = {leaf.key: _rows(leaf, columns) for leaf in leaves(self.features)}
        return self._values(self.features, rows, 0, range(len(records)))

    def _values(self, node: Any, rows: dict[str, Any], depth: int, positions: Sequence[int]) -> list[Any]:
        """Return some values of a node, given the rows of its leaves within `depth` Sequences or Datasets."""
        if isinstance(node, dict):
            columns = [self._values(child, rows, depth, positions) for child in node.values()]
            return [dict(zip(node, row, strict=False)) for row in zip(*columns, positions, strict=True)]
        if node.kind != "Dataset":
            return self._decoded(node, [rows[node.key][n] for n in positions], len(node.lengths) - depth)
        keys = [leaf.key for leaf in leaves(node)]
        return [self._steps(node, {key: rows[key][n] for key in keys}, depth) for n in positions]

    def _steps(self, node: Feature, rows: dict[str, Any], depth: int) -> Steps:
        if len(lengths := set(map(len, rows.values()))) > 1:
            raise DecodeError(f"the features of {node.key!r} have different lengths: {sorted(lengths)}")
        item = node.step if len(node.lengths) == depth else node  # Otherwise this is a Sequence around it.
        return Steps(max(lengths, default=0), partial(self._values, item, rows, depth + 1))

    def _decoded(self, feature: Feature, rows: list[Any], depth: int) -> list[Any]:
        if feature.encoding == "none" or (feature.encoding == "file" and not self.decode):
            return rows
        if depth:
            items = self._decoded(feature, [item for row in rows for item in row], depth - 1)
            groups = _cut(items, accumulate(map(len, rows), initial=0))
            return groups if depth > 1 else [_stacked(feature, group) for group in groups]
        try:
            arrays = iter(decoded([each for each in rows if each is not None], feature, self.max_pixels))
            return [None if each is None else next(arrays) for each in rows]
        except Error as error:
            error.reason = f"feature {feature.key!r}: {error.reason}"
            raise
        except (RuntimeError, ValueError, IndexError, struct.error, zlib.error) as error:
            raise DecodeError(f"feature {feature.key!r} cannot be decoded: {error}") from None


def _parts(feature: Feature) -> Iterator[tuple[str, Any, list[str]]]:
    """Yield the dtype and shape of each stored part of an item, with the keys of its values and row lengths."""
    parts = {"": (feature.dtype, feature.shape) if feature.encoding == "none" else ("string", ())}
    if feature.encoding in ("bytes", "zlib") and feature.shape.count(None) > 1:
        parts = {"/value": ("string", ()), "/shape": ("int64", (len(feature.shape),))}
    levels = [f"/ragged_row_lengths_{level}" for level in range(len(feature.lengths) - 1)]
    endings = ["/ragged_flat_values", *levels] if levels else [""]
    return ((*stored, [feature.key + part + each for each in endings]) for part, stored in parts.items())


def _rows(feature: Feature, columns: dict[str, Any]) -> list[Any]:
    parts = []
    try:
        for dtype, shape, (key, *levels) in _parts(feature):
            flat = _cut(columns[key].values.astype(BY_NAME[dtype].numpy), columns[key].splits[0].tolist())
            lengths = (columns[level].to_list() for level in levels)
            parts.append([_row(feature, shape, *each) for each in zip(flat, *lengths, strict=True)])
        return _paired(parts, len(feature.lengths)) if len(parts) == 2 else parts[0]
    except ValueError as error:
        raise DecodeError(f"feature {feature.key!r} is missing or has the wrong size: {error}") from None


def _row(feature: Feature, shape: tuple[int | None, ...], flat: Array, *levels: list[int]) -> Any:
    if not feature.lengths:
        return None if feature.optional and not len(flat) else shaped(flat, shape)[()]
    row: Any = shaped(flat, (sum(levels[-1]) if levels else feature.lengths[0], *shape))
    for lengths in reversed(levels):
        if sum(lengths) != len(row) or min(lengths, default=0) < 0:
            raise ValueError("its row lengths do not add up")
        row = _cut(row, accumulate(lengths, initial=0))
    return row


def _paired(parts: Iterable[Any], depth: int) -> list[Any]:
    return [_paired(pair, depth - 1) if depth else pair for pair in zip(*parts, strict=True)]


def _cut(items: Any, bounds: Iterable[int]) -> list[Any]:
    return [items[start:stop] for start, stop in pairwise(bounds)]


def _stacked(feature: Feature, items: list[Any]) -> Any:
    if not items:
        return np.empty((0, *(size or 0 for size in feature.shape)), BY_NAME[feature.dtype].numpy)
    return np.stack(items) if len({item.shape for item in items}) == 1 else items
