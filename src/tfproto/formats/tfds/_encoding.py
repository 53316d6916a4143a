"""A caller's example to a serialized Example, checked against the features."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats._arrays import _raw, _shapes
from tfproto.formats._arrays._coercion import about, as_array, require_same, uncast
from tfproto.formats._arrays._dtypes import BY_NAME, Array
from tfproto.formats.examples._features import serialize
from tfproto.formats.tfds import _audio, _images, _layout
from tfproto.formats.tfds._features import Feature, is_dataset, is_image, leaves
from tfproto.formats.tfds._layout import Field
from tfproto.formats.tfds._steps import Columns, Steps

_BYTES = (bytes, bytearray, memoryview)
_EXACT_IN_FLOAT32 = 1 << 24  # Past this, float32 skips whole numbers.
_INTEGER_RANGES = {
    name: range(np.iinfo(name).min, np.iinfo(name).max + 1)
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
}

_Containers: TypeAlias = dict[tuple[str, int], tuple[str, list[int]]]
"""For each Sequence or Dataset of an example, by its key and depth: its first feature, and the lengths of that."""


class Encoder:
    """Serializes the examples of one dataset. It raises TypeError or ValueError for one that does not fit."""

    def __init__(self, features: Any) -> None:
        self._features = features
        self._fields = {leaf.key: _layout.fields_of(leaf) for leaf in leaves(features)}
        self._class_numbers: dict[str, dict[str, int]] = {}
        for leaf in leaves(features):
            if leaf.kind == "ClassLabel":
                self._class_numbers[leaf.key] = {name: number for number, name in enumerate(leaf.names or ())}

    def encode(self, example: Any) -> bytes:
        stored: dict[str, Any] = {}
        containers: _Containers = {}
        for leaf, value in _leaf_values(self._features, example, ()):
            try:
                self._store(leaf, value, stored, containers)
            except (TypeError, ValueError):
                with about(f"feature {leaf.key!r}"):
                    raise
        return serialize(stored)

    def _store(self, leaf: Feature, value: Any, stored: dict[str, Any], containers: _Containers) -> None:
        """Add what an Example holds of one feature to `stored`."""
        fields = self._fields[leaf.key]
        if leaf.lengths:
            rows, lengths_by_level = _innermost_rows(leaf, value)
            _require_same_lengths(leaf, lengths_by_level, containers)
            items = _layout.concatenate(rows)
            for field in fields:
                for key, lengths in zip(field.length_keys, lengths_by_level[1:], strict=True):
                    stored[key] = np.array(lengths, np.int64)
        elif value is None and leaf.optional:
            return
        else:
            items = [value]
        for field, values in zip(fields, self._stored_values(leaf, items), strict=True):
            stored[field.key] = values

    def _stored_values(self, feature: Feature, items: Any) -> list[Any]:
        """Return what each of a feature's fields holds for some items."""
        fields = self._fields[feature.key]
        if not len(items):
            return [np.empty(0, BY_NAME[field.stored_dtype].numpy) for field in fields]
        if is_image(feature):
            try:
                return [_raw.objects(_images.encode(items, feature))]
            except (DecodeError, UnsupportedError) as error:
                raise ValueError(error.reason) from None
        if feature.encoding == "file":
            return [_raw.objects([_audio_file(item, feature) for item in items])]
        if feature.encoding != "none":
            return _encoded_tensors(items, feature)
        if feature.kind == "ClassLabel":
            return [self._class_labels(items, feature)]
        return [_plain_values(items, fields[0])]

    def _class_labels(self, items: Any, feature: Feature) -> Any:
        numbers = []
        for item in items:
            if isinstance(item, (str, bytes)):
                name = item.decode(errors="replace") if isinstance(item, bytes) else item
                if name not in self._class_numbers[feature.key]:
                    raise ValueError(f"it has no class named {name!r}")
                numbers.append(self._class_numbers[feature.key][name])
            else:
                numbers.append(item)
        labels = _plain_values(numbers, self._fields[feature.key][0])
        for label in (min(labels), max(labels)):
            if feature.num_classes and not -1 <= label < feature.num_classes:
                raise ValueError(f"it has {feature.num_classes:,} classes, so none has the number {label}")
        return labels


def _leaf_values(node: Any, value: Any, path: tuple[str, ...]) -> Iterator[tuple[Feature, Any]]:
    """Yield each leaf with its value, which is nested as deep as the Sequences and Datasets around the leaf."""
    if is_dataset(node):
        yield from _leaf_values(node.step, value, path)
    elif isinstance(node, dict):
        values = _by_name(node, value, path, 0)
        for name, child in node.items():
            yield from _leaf_values(child, values.get(name), (*path, name))
    else:
        yield node, value


def _by_name(node: dict[str, Any], value: Any, path: tuple[str, ...], depth: int) -> Mapping[str, Any]:
    """Return a dict's value as a mapping. Within Sequences it may be lists of dicts, which become a dict of lists."""
    if isinstance(value, Columns):
        value = value._steps
    if isinstance(value, Steps) and value.keys():
        value = {name: value._part(name) for name in value.keys()}  # noqa: SIM118
    elif hasattr(value, "keys") and not isinstance(value, (Mapping, Steps)):  # Such as a DataFrame.
        value = dict(value)
    if isinstance(value, Mapping):
        if value.keys() != node.keys():
            _require_names(node, value, path)
        return value

    may_be_list = all(len(leaf.lengths) > depth for leaf in leaves(node))
    if not (may_be_list and _is_list(value)):
        subject = f"feature {'/'.join(path)!r}" if path else "an example"
        raise TypeError(f"{subject} is a dict of {list(node)}, not {type(value).__name__}")
    items = [_by_name(node, item, path, depth + 1) for item in value]
    return {name: [item.get(name) for item in items] for name in node}


def _require_names(node: dict[str, Any], value: Mapping[str, Any], path: tuple[str, ...]) -> None:
    advice = "pass features= to say what the examples have"
    for name in value:
        if name not in node:
            raise ValueError(f"{'/'.join((*path, str(name)))!r} is none of the features; {advice}")
    for name, child in node.items():
        if name not in value and not (isinstance(child, Feature) and child.optional):
            raise ValueError(f"feature {'/'.join((*path, name))!r} is missing; {advice}")


def _is_list(value: Any) -> bool:
    is_scalar = isinstance(value, (str, *_BYTES)) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_scalar and not isinstance(value, (Mapping, set, frozenset))


def _innermost_rows(feature: Feature, value: Any) -> tuple[list[Any], list[list[int]]]:
    """Return the rows that hold a value's items, and the lengths of its rows at each level of nesting."""
    rows: list[Any] = [[value]]
    lengths_by_level = []
    for declared_length in feature.lengths:
        rows = [_as_row(entry, feature) for row in rows for entry in row]
        lengths_by_level.append([len(row) for row in rows])
        for row in rows:
            if declared_length not in (None, len(row)):
                raise ValueError(f"its length is {len(row):,}, not {declared_length:,}")
    return rows, lengths_by_level


def _as_row(value: Any, feature: Feature) -> Any:
    if isinstance(value, Steps):
        return value._values_for(feature)
    if not _is_list(value):
        raise TypeError(f"it is a list with an entry for each step or item, not {type(value).__name__}")
    if isinstance(value, (list, np.ndarray)):
        return value
    return uncast(value) if hasattr(value, "__array__") else list(value)


def _require_same_lengths(
    feature: Feature,
    lengths_by_level: list[list[int]],
    containers: _Containers,
) -> None:
    for level, (_, key) in enumerate(feature._containers or ()):
        lengths = lengths_by_level[level]
        other, expected = containers.setdefault((key, level), (feature.key, lengths))
        if lengths != expected:
            raise ValueError(
                f"it has {sum(lengths):,} entries, in other lengths than the {sum(expected):,} of {other!r}"
            )


def _require_shape(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> None:
    is_empty_list = shape == (0,) and declared[:1] == (None,)  # It has no rows, so their size is not known.
    if not (_shapes.fits(shape, declared) or is_empty_list):
        raise ValueError(f"its shape is {_shapes.spell(shape)}, not {_shapes.spell(declared)}")


def _are_stored_as_they_are(values: Any, dtype: str) -> bool:
    """Tell whether a list has only Python values that fit a dtype. This is much quicker than NumPy for a few."""
    if type(values) is not list:
        return False
    types = set(map(type, values))
    if types == {int}:
        return (
            dtype in _INTEGER_RANGES
            and min(values) in _INTEGER_RANGES[dtype]
            and max(values) in _INTEGER_RANGES[dtype]
        )
    if types == {float}:
        return dtype == "float32" and sum(map(abs, values)) <= _EXACT_IN_FLOAT32
    if types == {bool}:
        return dtype == "bool"
    return dtype == "string" and types in ({str}, {bytes})


def _plain_values(items: Any, field: Field) -> Any:
    """Return items as one flat list or array, of a type that an Example holds."""
    if not field.shape and _are_stored_as_they_are(items, field.dtype):
        return items
    if len(items) == len(field.shape) == 1 and _are_stored_as_they_are(items[0], field.dtype):
        _require_shape((len(items[0]),), field.shape)
        return items[0]
    array = as_array(items[0], field.dtype)[0][None] if len(items) == 1 else as_array(items, field.dtype)[0]
    _require_shape(array.shape[1:], field.shape)
    if field.dtype == "uint64":
        return array.reshape(-1).view(np.int64)
    if field.dtype == "float64":  # It is stored as float32, which must not move an id or a time.
        require_same(array[np.abs(array) > _EXACT_IN_FLOAT32], np.float32)
    return array.reshape(-1).astype(BY_NAME[field.stored_dtype].numpy, copy=False)


def _encoded_tensors(items: Any, feature: Feature) -> list[Array]:
    encoded = []
    shapes: list[int] = []
    for item in items:
        array = as_array(item, feature.dtype)[0]
        _require_shape(array.shape, feature.shape)
        if array.shape == (0,):
            array = _layout.reshape(array, feature.shape)
        data = _raw.to_bytes(array)
        encoded.append(zlib.compress(data) if feature.encoding == "zlib" else data)
        shapes += array.shape
    if _layout.stores_shape(feature):
        return [_raw.objects(encoded), np.array(shapes, np.int64)]
    return [_raw.objects(encoded)]


def _audio_file(item: Any, feature: Feature) -> bytes:
    if isinstance(item, _BYTES):
        return bytes(item)
    _require_shape(np.shape(item), feature.shape)
    return _audio.encode(item, feature)
