"""One Example or SequenceExample to and from a dict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from google.protobuf.message import Message

from tfproto import Builder, _kernel, _wire
from tfproto._wire import _unknown
from tfproto._wire._foreign import as_class, canonical_name, unwrap
from tfproto.errors import ColumnError, DecodeError
from tfproto.formats._arrays import _dtypes, _raw, _typed_fields
from tfproto.formats._arrays._coercion import RoundingError, as_array, require_same
from tfproto.formats._arrays._dtypes import Array
from tfproto.pb.tensorflow import Example, Feature, SequenceExample

# A kind is the number of its field in Feature.
NO_KIND, BYTES, FLOATS, INTS = range(4)
FIELDS = {BYTES: "bytes_list", FLOATS: "float_list", INTS: "int64_list"}
TEXT = "text"
KINDS = {"string": BYTES, TEXT: BYTES, "float32": FLOATS, "int64": INTS}
DTYPES = dict(enumerate(_dtypes.BY_NAME[name] for name in ("float32", "string", "float32", "int64")))
_KIND_OF_FIELD: dict[str | None, int] = {None: NO_KIND, **{field: kind for kind, field in FIELDS.items()}}
_SEQUENCE_PARTS = frozenset(["context", "feature_lists"])
_WHOLE = 1 << 24  # Past this float32 skips whole numbers, so it would merge ids and move times by seconds.


def kind_of(feature: Feature) -> int:
    return _KIND_OF_FIELD[feature.WhichOneof("kind")]


def values_of(feature: Feature) -> Array | None:
    """Return a feature's values, or None if it has no kind."""
    if not (kind := kind_of(feature)):
        return None
    values, dtype = getattr(feature, FIELDS[kind]).value, DTYPES[kind].numpy
    return _raw.objects(values[:]) if kind == BYTES else _typed_fields.from_container(values, dtype)


def feature_of(kind: int, values: Iterable[Any]) -> Feature:
    return Feature(**{FIELDS[kind]: {"value": values}} if kind else {})


def stored_values(value: Any, may_round: bool = False) -> tuple[int, Array]:
    """Return the kind that holds a caller's values, and a vector of them in its dtype."""
    array, found = as_array(value)
    kind = BYTES
    if found.is_numeric:
        kind = INTS if found.is_integer or found is _dtypes.BOOL else FLOATS
    stored = array if found is DTYPES[kind] else as_array(array, DTYPES[kind])[0]
    if kind == FLOATS and array.itemsize > 4 and not may_round:
        require_same(array.real[np.abs(array) > _WHOLE], np.float32)
    return kind, stored.reshape(-1)


def is_null(value: object) -> bool:
    """Tell whether a value is None or pandas' NA, without importing pandas."""
    return value is None or type(value).__name__ == "NAType"


def change_kind(feature: Feature, name: str, kind: int) -> None:
    """Give a kind to a feature that has no values, or turn its integers into floats."""
    if kind in (NO_KIND, kind_of(feature)):
        return
    integers = feature.int64_list.value[:]
    if large := [number for number in integers if abs(number) > _WHOLE]:
        with _about_feature(name):
            require_same(_raw.objects(large), np.float32)
    feature.CopyFrom(feature_of(kind, integers))


@contextmanager
def _about_feature(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        is_rounding = isinstance(error, RoundingError)
        raise ColumnError(f"feature {name!r}: {error}", column=name, is_rounding=is_rounding) from None


def to_dict(example: Message | Builder[Any] | bytes | bytearray | memoryview) -> dict[str, Any]:
    """Return an Example's features, sorted by name, as vectors of int64, float32 or `bytes`.

    A feature with no kind is None. A SequenceExample gives
    `{"context": {name: vector}, "feature_lists": {name: [vector, ...]}}`.

    Args:
        example: An Example or SequenceExample, a Builder of one, or one in serialized form. Bytes are
            taken for a SequenceExample only if they have its `feature_lists` field.

    Raises:
        DecodeError: The bytes are not a valid Example.
        TypeError: The message is of another type.

    Example:
        >>> from tfproto.formats import examples
        >>> record = examples.from_dict({"label": 3, "name": "cat"}).to_bytes()
        >>> {name: values.tolist() for name, values in examples.to_dict(record).items()}
        {'label': [3], 'name': [b'cat']}
    """
    if isinstance(example, (bytes, bytearray, memoryview)):
        record = example if type(example) is bytes else bytes(memoryview(example))
        if _kernel.loops and (found := _kernel.loops.values(record)) is not None:
            return found  # type: ignore[no-any-return]
        example = _parsed(record)
    if canonical_name(unwrap(example)) != "tensorflow.SequenceExample":
        plain = as_class(example, Example)
        # A SequenceExample that was parsed as an Example has its feature lists as an unknown field.
        example = _parsed(plain.SerializeToString()) if _unknown.of(plain) else plain
        if isinstance(example, Example):
            return _arrays(example.features.feature)
    sequence = as_class(example, SequenceExample)
    lists = sequence.feature_lists.feature_list
    return {
        "context": _arrays(sequence.context.feature),
        "feature_lists": {name: list(map(values_of, lists[name].feature)) for name in sorted(lists)},
    }


def _parsed(record: bytes) -> Message:
    with suppress(DecodeError):
        sequence = _wire.parse(SequenceExample, record)
        if sequence.HasField("feature_lists"):
            return sequence
    return _wire.parse(Example, record)


def _arrays(features: Mapping[str, Feature]) -> dict[str, Any]:
    return {name: values_of(features[name]) for name in sorted(features)}


def from_dict(mapping: Mapping[str, Any]) -> Any:
    """Return an Example, or a SequenceExample for a dict of the form that `to_dict` gives for one.

    Integers and bools become int64, floats are rounded to float32, and `str` becomes UTF-8. Arrays are
    flattened. None, and an empty list that has no dtype, give a feature with no kind. A feature list that has
    both integers and floats becomes floats.

    Args:
        mapping: For each name, a value, a list of values or an array.

    Raises:
        ColumnError: A value is not numbers or strings, a number does not fit in int64 or float32, or a float
            past 2**24 would be rounded. This is both a `ValueError` and a `TypeError`, and names the feature.

    Example:
        >>> from tfproto.formats import examples
        >>> examples.from_dict({"scores": [0.5, 1]}).features.feature["scores"].float_list.value[:]
        [0.5, 1.0]
    """
    if not isinstance(mapping, (dict, Mapping)):
        raise TypeError(f"expected a mapping of names to values, not {type(mapping).__name__}")
    if is_sequence(mapping):
        record = _compiled_sequence(mapping)
        return _sequence_of(mapping) if record is None else SequenceExample.FromString(record)
    record = _compiled_example(mapping)
    return _example_of(mapping) if record is None else Example.FromString(record)


def serialize(mapping: Mapping[str, Any]) -> bytes:
    """Return what `from_dict` gives, in serialized form."""
    record = _compiled_sequence(mapping) if is_sequence(mapping) else _compiled_example(mapping)
    return from_dict(mapping).SerializeToString(deterministic=True) if record is None else record


def is_sequence(mapping: Mapping[str, Any]) -> bool:
    """Tell whether a dict has the form of a SequenceExample."""
    if not 0 < len(mapping) <= len(_SEQUENCE_PARTS) or not mapping.keys() <= _SEQUENCE_PARTS:
        return False
    return all(isinstance(part, Mapping) for part in mapping.values())


def _compiled_example(mapping: Mapping[str, Any]) -> bytes | None:
    if not _kernel.loops:
        return None
    return _kernel.loops.example(mapping if type(mapping) is dict else dict(mapping))  # type: ignore[no-any-return]


def _compiled_sequence(mapping: Mapping[str, Any]) -> bytes | None:
    if not _kernel.loops:
        return None
    context, feature_lists = dict(mapping.get("context", {})), dict(mapping.get("feature_lists", {}))
    return _kernel.loops.sequence_example(context, feature_lists)  # type: ignore[no-any-return]


def _example_of(mapping: Mapping[str, Any]) -> Example:
    example = Example(features={})
    for name, value in mapping.items():
        _fill(example.features.feature[_checked_name(name)], name, value)
    return example


def _sequence_of(mapping: Mapping[str, Any]) -> SequenceExample:
    sequence = SequenceExample()
    for name, value in mapping.get("context", {}).items():
        _fill(sequence.context.feature[_checked_name(name)], name, value)
    for name, steps in mapping.get("feature_lists", {}).items():
        if isinstance(steps, (str, bytes, Mapping)) or not isinstance(steps, Iterable):
            raise ColumnError(
                f"feature list {name!r}: expected a list with a value for each step", column=name
            )
        features = sequence.feature_lists.feature_list[_checked_name(name)].feature
        for value in steps:
            _fill(features.add(), name, value)
        _give_one_kind(features, name)
    return sequence


def _checked_name(name: Any) -> Any:
    if not isinstance(name, (str, bytes)):
        raise ColumnError(f"feature {name!r}: its name must be a str", column=str(name))
    return name


def _give_one_kind(steps: Iterable[Feature], name: str) -> None:
    """No reader parses a feature list whose steps differ in kind."""
    typed = [step for step in steps if kind_of(step)]
    kinds = {kind_of(step) for step in typed if getattr(step, FIELDS[kind_of(step)]).value}
    if BYTES in kinds and len(kinds) > 1:
        raise ColumnError(f"feature list {name!r}: some steps are numbers, and others strings", column=name)
    common_kind = FLOATS if FLOATS in kinds else next(iter(kinds), NO_KIND)
    for step in typed:
        change_kind(step, name, common_kind)


def _fill(feature: Feature, name: str, value: Any) -> None:
    if value is None or (isinstance(value, (list, tuple)) and not value):
        return
    with _about_feature(name):
        kind, values = stored_values(value)
    feature.MergeFrom(feature_of(kind, values.tolist()))
