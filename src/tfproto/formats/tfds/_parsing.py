"""Serialized Examples to the rows of each feature, a batch at a time. Images and the like stay encoded."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto import _wire
from tfproto.errors import DecodeError
from tfproto.formats import examples
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import BY_NAME, Array
from tfproto.formats.tfds import _layout
from tfproto.formats.tfds._features import Feature, is_dataset, leaves, outermost
from tfproto.formats.tfds._layout import Field
from tfproto.pb.tensorflow import Example

_MAX_EMPTY_ROWS = 1 << 20  # They take no room in a file, but they do in a table or a list.


class Parser:
    """Reads some features from Examples, and passes over the others."""

    def __init__(self, features: Any) -> None:
        self._leaves = [(leaf, _layout.fields_of(leaf)) for leaf in leaves(features)]
        self._datasets = list(_datasets_in(features))
        self._step_keys = {key for _, keys in self._datasets for key in keys}
        self._wanted = {}
        for _, fields in self._leaves:
            for field in fields:
                self._wanted[field.key] = examples.Variable(field.stored_dtype)
                for key in field.length_keys:
                    self._wanted[key] = examples.Variable("int64")

    def parse(self, records: list[bytes]) -> dict[str, Any]:
        """Return the rows of each feature, by its key."""
        columns = examples.parse(records, self._wanted)
        rows = {}
        for leaf, fields in self._leaves:
            try:
                parts = [_rows_of(leaf, field, columns) for field in fields]
                if leaf.key in self._step_keys and not leaf.optional:
                    _require_key(fields[0].key, columns, records)
                rows[leaf.key] = parts[0] if len(parts) == 1 else _paired(*parts, depth=len(leaf.lengths))
            except ValueError as error:
                raise DecodeError(f"feature {leaf.key!r} does not fit features.json: {error}") from None
        for dataset, keys in self._datasets:
            _require_same_lengths(dataset, keys, rows)
        return rows


def _datasets_in(node: Any) -> Iterator[tuple[Feature, list[str]]]:
    """Yield each Dataset with the keys of its features, the outer ones first."""
    for feature in outermost(node):
        if is_dataset(feature):
            yield feature, [leaf.key for leaf in leaves(feature)]
            yield from _datasets_in(feature.step)


def _require_key(key: str, columns: dict[str, Any], records: list[bytes]) -> None:
    """Tell an episode without steps, for which TFDS stores empty lists, from one that lacks a feature."""
    bounds = columns[key].splits[0].tolist()
    for number, record in enumerate(records):
        is_empty = bounds[number] == bounds[number + 1]
        if is_empty and key not in _wire.parse(Example, record).features.feature:
            raise ValueError("it is missing")


def _rows_of(feature: Feature, field: Field, columns: dict[str, Any]) -> Any:
    column = columns[field.key]
    values = _as_declared(column.values, field)
    bounds = column.splits[0].tolist()
    sizes = [bounds[number + 1] - bounds[number] for number in range(len(bounds) - 1)]
    known = [size for size in field.shape if size]
    if not feature.lengths and len(known) == len(field.shape) and set(sizes) == {math.prod(known)}:
        return values.reshape(len(sizes), *known)  # The usual case, in which all rows make one array.

    rows = []
    lengths_by_level = [columns[key].to_list() for key in field.length_keys]
    for number, flat in enumerate(_layout.split(values, sizes)):
        if feature.lengths:
            rows.append(_sequence(flat, feature, field, [lengths[number] for lengths in lengths_by_level]))
        elif feature.optional and not len(flat):
            rows.append(None)
        else:
            rows.append(_shaped(flat, field.shape)[()])
    return rows


def _as_declared(values: Array, field: Field) -> Array:
    if field.dtype == field.stored_dtype:
        return values
    if field.dtype == "uint64":  # Its bits are stored as an int64.
        return values.view(np.uint64)
    if field.stored_dtype == "int64":
        narrowed = values.astype(BY_NAME[field.dtype].numpy)
        if (narrowed == values).all():
            return narrowed
    return as_array(values, field.dtype)[0]  # This refuses a value that the dtype cannot hold.


def _shaped(flat: Array, shape: tuple[int | None, ...]) -> Array:
    if 0 in shape and math.prod(size or 1 for size in shape[: shape.index(0)]) > _MAX_EMPTY_ROWS:
        raise ValueError(f"it has no values, and the shape {list(shape)} claims too many empty rows")
    try:
        return _layout.reshape(flat, shape)
    except ValueError:
        if not len(flat):
            raise ValueError("it is missing") from None
        raise ValueError(f"its {len(flat):,} values do not make the shape {list(shape)}") from None


def _sequence(flat: Array, feature: Feature, field: Field, lengths_by_level: list[list[int]]) -> Any:
    """Return one example's row of a feature that lies within Sequences or Datasets."""
    if not lengths_by_level:
        return _shaped(flat, (feature.lengths[0], *field.shape))
    row: Any = _shaped(flat, (sum(lengths_by_level[-1]), *field.shape))
    for lengths in reversed(lengths_by_level):
        if sum(lengths) != len(row) or min(lengths, default=0) < 0:
            raise ValueError("its row lengths do not add up")
        row = _layout.split(row, lengths)
    return row


def _paired(values: Any, shapes: Any, *, depth: int) -> list[Any]:
    """Join the bytes of each tensor to its shape."""
    if len(values) != len(shapes):
        raise ValueError(f"it has {len(values):,} tensors and {len(shapes):,} shapes")
    pairs = zip(values, shapes, strict=True)
    return [_paired(*pair, depth=depth - 1) for pair in pairs] if depth else list(pairs)


def _require_same_lengths(dataset: Feature, keys: list[str], rows: dict[str, Any]) -> None:
    """Each feature of a Dataset must have a value for each of its steps."""
    expected = None
    for key in keys:
        lengths = _lengths_at(rows[key], len(dataset.lengths))
        if expected is None:
            expected = lengths
        elif lengths != expected:
            raise DecodeError(
                f"the features of {dataset.key!r} have different lengths: {keys[0]!r} and {key!r}"
            )


def _lengths_at(rows: Any, depth: int) -> list[Any]:
    return [_lengths_at(row, depth - 1) if depth else len(row) for row in rows]
