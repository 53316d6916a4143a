"""One Example or SequenceExample to and from a dict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message

from tfproto._wire._foreign import Wrapper, as_class, canonical_name, unwrap
from tfproto.formats._shared import _dtypes, _raw, _typed_fields
from tfproto.formats._shared._arrays import about, as_array
from tfproto.formats._shared._dtypes import Array, DType
from tfproto.pb.tensorflow import Example, Feature, SequenceExample

STRING, FLOAT, INT = _dtypes.STRING, _dtypes.BY_NAME["float32"], _dtypes.BY_NAME["int64"]
LISTS = {STRING.name: "bytes_list", FLOAT.name: "float_list", INT.name: "int64_list"}
_DTYPES = {field: _dtypes.BY_NAME[name] for name, field in LISTS.items()}


def values_of(feature: Feature) -> tuple[DType, Array] | None:
    """Return a feature's dtype and values, or None if it has no kind."""
    kind = feature.WhichOneof("kind")
    if kind is None:
        return None
    dtype, values = _DTYPES[kind], getattr(feature, kind).value
    return dtype, _raw.objects(values[:]) if dtype is STRING else _typed_fields.from_container(
        values, dtype.numpy
    )


def _array(feature: Feature) -> Array | None:
    found = values_of(feature)
    return found[1] if found else None


def to_dict(example: Message | Wrapper) -> dict[str, Any]:
    """Return an Example's features, sorted by name, as vectors of int64, float32 or `bytes`.

    A feature with no kind is None. A SequenceExample gives
    `{"context": {name: vector}, "feature_lists": {name: [vector, ...]}}`.
    """
    if canonical_name(unwrap(example)) != "tensorflow.SequenceExample":
        return _arrays(as_class(example, Example).features.feature)
    sequence = as_class(example, SequenceExample)
    lists = sequence.feature_lists.feature_list
    return {
        "context": _arrays(sequence.context.feature),
        "feature_lists": {name: list(map(_array, lists[name].feature)) for name in sorted(lists)},
    }


def _arrays(features: Mapping[str, Feature]) -> dict[str, Any]:
    return {name: _array(features[name]) for name in sorted(features)}


def from_dict(mapping: Mapping[str, Any]) -> Any:
    """Return an Example, or a SequenceExample for a dict of the form that `to_dict` gives for one.

    Integers and bools become int64, floats are rounded to float32, and `str` becomes UTF-8. Arrays are
    flattened. None, and an empty list that has no dtype, give a feature with no kind.
    """
    if not isinstance(mapping, Mapping):
        raise TypeError(f"expected a mapping of names to values, not {type(mapping).__name__}")
    nested = mapping and all(isinstance(value, Mapping) for value in mapping.values())
    if not (nested and mapping.keys() <= {"context", "feature_lists"}):
        example = Example(features={})
        for name, value in mapping.items():
            _fill(example.features.feature[name], name, value)
        return example
    sequence = SequenceExample()
    for name, value in mapping.get("context", {}).items():
        _fill(sequence.context.feature[name], name, value)
    for name, steps in mapping.get("feature_lists", {}).items():
        if isinstance(steps, (str, bytes)):
            raise TypeError(f"feature list {name!r}: expected a list with a value for each step")
        features = sequence.feature_lists.feature_list[name].feature
        for value in steps:
            _fill(features.add(), name, value)
    return sequence


def _fill(feature: Feature, name: str, value: Any) -> None:
    if value is None or (isinstance(value, (list, tuple)) and not value):
        return
    with about(f"feature {name!r}"):
        array, found = as_array(value)
        dtype = INT if found.is_integer or found is _dtypes.BOOL else FLOAT if found.is_numeric else STRING
        array = as_array(array, dtype)[0]
    values = getattr(feature, LISTS[dtype.name])
    values.SetInParent()
    values.value.extend(array.reshape(-1).tolist())
