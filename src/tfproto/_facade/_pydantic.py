"""Let a message class be the type of a pydantic field, through its JSON form. Only pydantic's own calls import this."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from pydantic_core import core_schema

from tfproto import _pool
from tfproto._facade import _methods
from tfproto._wire._descriptors import is_repeated, parts
from tfproto._wire._foreign import as_class
from tfproto.errors import Error

_WIDE_INTEGERS = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
_OBJECT = {"type": "object"}
_WELL_KNOWN: Mapping[str, Mapping[str, Any]] = {
    "google.protobuf.Any": {**_OBJECT, "properties": {"@type": {"type": "string"}}},
    "google.protobuf.Duration": {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?s$"},
    "google.protobuf.FieldMask": {"type": "string"},
    "google.protobuf.ListValue": {"type": "array"},
    "google.protobuf.NullValue": {"type": "null"},
    "google.protobuf.Struct": _OBJECT,
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Value": {},
}


def validator(cls: type[Message], from_json: Any, to_json: Any) -> core_schema.CoreSchema:
    """Return the core schema that validates and serializes a class of message."""

    def validate(value: Any) -> Message:
        try:
            if hasattr(value, "DESCRIPTOR"):
                return as_class(value, cls)
            return from_json(cls, json.dumps(value))  # type: ignore[no-any-return]
        except (
            Error,
            TypeError,
            RecursionError,
        ) as error:  # pydantic reports only a ValueError as bad input.
            raise ValueError(str(error)) from None

    def serialize(message: Any) -> Any:
        return json.loads(to_json(as_class(message, cls), indent=None))

    serializer = core_schema.plain_serializer_function_ser_schema(serialize)
    name = (
        cls.DESCRIPTOR.full_name
    )  # With this reference, the class's JSON Schema is a definition of that name.
    return core_schema.no_info_plain_validator_function(validate, ref=name, serialization=serializer)


def json_schema(cls: type[Message], handler: Any) -> Any:
    """Return a class's JSON Schema. Each message type is a definition, since one may hold itself."""
    definitions: dict[str, core_schema.CoreSchema] = {}
    reference = _message(cls.DESCRIPTOR, definitions)
    return handler(core_schema.definitions_schema(reference, list(definitions.values())))


def _message(message: Any, definitions: dict[str, Any]) -> core_schema.CoreSchema:
    name = message.full_name
    if name in _WELL_KNOWN:
        return _given(_WELL_KNOWN[name])
    if message.file.name == "google/protobuf/wrappers.proto":
        return _item(message.fields[0], definitions)
    if name not in definitions:
        definitions[name] = None  # It is being made.
        fields = {}
        for field in message.fields:
            fields[field.json_name] = core_schema.typed_dict_field(
                _field(field, definitions), required=False, metadata=_described(field.full_name)
            )
        metadata = _described(name, title=message.name)
        definitions[name] = core_schema.typed_dict_schema(fields, ref=name, metadata=metadata)
    return core_schema.definition_reference_schema(name)


def _field(field: FieldDescriptor, definitions: dict[str, Any]) -> core_schema.CoreSchema:
    key, item = parts(field)
    schema = _item(item, definitions)
    if key:
        return core_schema.dict_schema(core_schema.str_schema(), schema)
    return core_schema.list_schema(schema) if is_repeated(field) else schema


def _item(field: Any, definitions: dict[str, Any]) -> core_schema.CoreSchema:
    if field.message_type:
        return _message(field.message_type, definitions)
    if enum := field.enum_type:
        # A number that the schema lacks is written as a number.
        names = {"type": "string", "enum": [value.name for value in enum.values]}
        return _given(_WELL_KNOWN.get(enum.full_name, {"anyOf": [names, {"type": "integer"}]}))
    if field.cpp_type in _WIDE_INTEGERS:  # These are written as strings, which JavaScript cannot round.
        return _given({"anyOf": [{"type": "string", "pattern": "^-?[0-9]+$"}, {"type": "integer"}]})
    kind = _methods.python_type(field)
    if kind is float:
        return _given(
            {"anyOf": [{"type": "number"}, {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}]}
        )
    if kind is bytes:
        return _given({"type": "string", "contentEncoding": "base64"})
    return _given({"type": {bool: "boolean", int: "integer", str: "string"}[kind]})


def _given(schema: Mapping[str, Any]) -> core_schema.CoreSchema:
    """Wrap a JSON Schema that is already written."""
    return core_schema.any_schema(metadata={"pydantic_js_updates": dict(schema)})


def _described(full_name: str, **more: str) -> dict[str, Any]:
    comment = _pool.COMMENTS.get(full_name)
    return {"pydantic_js_updates": {"description": comment, **more} if comment else more}
