"""Tables of what the printers and parsers need to know of each message. Descriptors are too slow to ask."""

from __future__ import annotations

import functools
import json
from contextlib import suppress
from typing import Any, Final

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto import _pool
from tfproto._wire._descriptors import is_repeated
from tfproto._wire._spans import FIXED32, FIXED64, LENGTH_DELIMITED, START_GROUP, VARINT

MAX_DEPTH: Final = 100
"""How deeply messages may nest. It is the limit of protobuf's binary parsers, and a map's entry counts."""
MAX_ANYS: Final = 32
"""How deeply Anys may nest. Each level is parsed anew, and so takes the memory of all that it holds."""

# The kinds of field.
INTEGER, BOOL, ENUM, FLOAT, DOUBLE, STRING, BYTES, MESSAGE = range(8)

# The kinds of message. In JSON, a wrapper, Struct or ListValue is written as its only field's value,
# and a Timestamp, Duration or FieldMask as a string.
ORDINARY, ANY, VALUE, ONE_FIELD, ONE_STRING = range(5)

_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WELL_KNOWN = {
    "google.protobuf.Any": ANY,
    "google.protobuf.Value": VALUE,
    "google.protobuf.Struct": ONE_FIELD,
    "google.protobuf.ListValue": ONE_FIELD,
    "google.protobuf.Timestamp": ONE_STRING,
    "google.protobuf.Duration": ONE_STRING,
    "google.protobuf.FieldMask": ONE_STRING,
    **{f"google.protobuf.{name}Value": ONE_FIELD for name in _WRAPPERS},
}

# For each of protobuf's types: its kind, its wire type and, for a whole number, its largest value.
_TYPES = {
    FieldDescriptor.TYPE_INT32: (INTEGER, VARINT, 2**31 - 1),
    FieldDescriptor.TYPE_SINT32: (INTEGER, VARINT, 2**31 - 1),
    FieldDescriptor.TYPE_UINT32: (INTEGER, VARINT, 2**32 - 1),
    FieldDescriptor.TYPE_INT64: (INTEGER, VARINT, 2**63 - 1),
    FieldDescriptor.TYPE_SINT64: (INTEGER, VARINT, 2**63 - 1),
    FieldDescriptor.TYPE_UINT64: (INTEGER, VARINT, 2**64 - 1),
    FieldDescriptor.TYPE_SFIXED32: (INTEGER, FIXED32, 2**31 - 1),
    FieldDescriptor.TYPE_FIXED32: (INTEGER, FIXED32, 2**32 - 1),
    FieldDescriptor.TYPE_SFIXED64: (INTEGER, FIXED64, 2**63 - 1),
    FieldDescriptor.TYPE_FIXED64: (INTEGER, FIXED64, 2**64 - 1),
    FieldDescriptor.TYPE_BOOL: (BOOL, VARINT, 1),
    FieldDescriptor.TYPE_ENUM: (ENUM, VARINT, 2**31 - 1),
    FieldDescriptor.TYPE_FLOAT: (FLOAT, FIXED32, 2**32 - 1),
    FieldDescriptor.TYPE_DOUBLE: (DOUBLE, FIXED64, 2**64 - 1),
    FieldDescriptor.TYPE_STRING: (STRING, LENGTH_DELIMITED, 0),
    FieldDescriptor.TYPE_BYTES: (BYTES, LENGTH_DELIMITED, 0),
    FieldDescriptor.TYPE_MESSAGE: (MESSAGE, LENGTH_DELIMITED, 0),
    FieldDescriptor.TYPE_GROUP: (MESSAGE, START_GROUP, 0),
}

SHORT_TAGS: Final = 128
"""The tags below this take one byte. Most fields have one, and a list finds those faster than a dict."""
GUESSES: Final = 128
"""The size of the table that guesses a field of text from its first two bytes."""


class Field:
    """One field. Whole numbers pass through the codec as their 64 bits in two's complement, called `bits`."""

    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.name: str = f"[{descriptor.full_name}]" if descriptor.is_extension else descriptor.name
        self.number: int = descriptor.number
        self.kind, self.wire_type, self.largest = _TYPES[descriptor.type]
        self.tag = self.number << 3 | self.wire_type
        self.is_signed = _TYPES[descriptor.type][2] in (2**31 - 1, 2**63 - 1)
        self.is_zigzag = descriptor.type in (descriptor.TYPE_SINT32, descriptor.TYPE_SINT64)
        self.is_repeated = is_repeated(descriptor)
        self.has_presence: bool = descriptor.has_presence
        # Two fields may not both be given if they have one slot, as the members of a oneof do.
        oneof = descriptor.containing_oneof
        self.slot: int = oneof.fields[0].number if oneof else descriptor.number

        # The schema of a field's messages. Call its `load` before reading its tables.
        message = descriptor.message_type
        self.schema: Schema = _unloaded_schema(message) if message else None  # type: ignore[assignment]
        self.is_map = bool(message and message.GetOptions().map_entry)
        self.is_set_item = _is_set_item(descriptor)

        enum = descriptor.enum_type
        self.is_closed_enum = bool(enum and enum.is_closed)
        self.is_null_enum = bool(enum and enum.full_name == "google.protobuf.NullValue")
        self.enum_bits: dict[bytes, int] = {}
        self.enum_names: dict[int, bytes] = {}
        for value in enum.values if enum else ():
            self.enum_bits[value.name.encode()] = value.number % 2**64
            self.enum_names.setdefault(value.number % 2**64, value.name.encode())

        self.text_name = _text_name(descriptor, self.name).encode()
        self.json_name = (self.name if descriptor.is_extension else descriptor.json_name).encode()
        opening = b" {\n" if message else b': "' if self.kind in (STRING, BYTES) else b": "
        self.text_headings = [self.text_name + opening]  # For each depth so far met, with its indent.
        self.json_heading = f"{json.dumps(self.json_name.decode())}: ".encode()
        self.json_heading_by_proto_name = f'"{self.name}": '.encode()

    def add_headings(self, depth: int) -> None:
        """Extend `text_headings` to a depth."""
        with _pool.LOCK:
            while len(self.text_headings) <= depth:
                self.text_headings.append(b"  " + self.text_headings[-1])


def _is_set_item(field: Any) -> bool:
    """Tell whether a field extends a MessageSet, which has a wire format of its own."""
    return bool(field.is_extension and field.containing_type.GetOptions().message_set_wire_format)


def _text_name(field: Any, name: str) -> str:
    """Text names a proto2 group by its type, and so it does an item of a MessageSet."""
    message = field.message_type
    if field.is_extension:
        return f"[{message.full_name}]" if _is_set_item(field) and field.extension_scope is message else name
    if field.type == field.TYPE_GROUP:
        is_declared_with_it = message.full_name == f"{field.containing_type.full_name}.{message.name}"
        if is_declared_with_it and message.name.lower() == field.name:
            return str(message.name)
    return name


class Schema:
    """One type of message. Its tables are filled on first use, so that a small job pays only for what it meets."""

    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.full_name
        self.kind = _WELL_KNOWN.get(self.name, ORDINARY)
        self.is_extendable = bool(descriptor.extension_ranges)
        self.is_loaded = False
        self.fields: list[Field] = []
        self.required: list[Field] = []
        self.by_text_name: dict[bytes, Field] = {}
        self.by_json_name: dict[bytes, Field] = {}
        self.by_number: dict[int, Field] = {}
        self.by_short_tag: list[Field | None] = []
        self.guesses: list[Field | None] = [None] * GUESSES

    def load(self) -> Schema:
        if not self.is_loaded:
            self._fill_tables()
        return self

    def _fill_tables(self) -> None:
        with _pool.LOCK:
            if self.is_loaded:
                return
            self.fields = [Field(descriptor) for descriptor in self.descriptor.fields]
            self.required = [field for field in self.fields if _is_required(field.descriptor)]
            for field in self.fields:
                self.by_number[field.number] = field
                self.by_text_name[field.text_name] = self.by_text_name[field.name.encode()] = field
                self.by_json_name.setdefault(field.name.encode(), field)
                self.by_json_name[field.json_name] = field
            self.by_short_tag = [self.by_number.get(tag >> 3) for tag in range(SHORT_TAGS)]
            for field in reversed(self.fields):
                first, second = field.text_headings[0][:2]
                self.guesses[self.slot_of_guess(first, second)] = field
            self.is_loaded = True

    def slot_of_guess(self, first_byte: int, second_byte: int) -> int:
        return (first_byte * 11 + second_byte) & (GUESSES - 1)

    def field_numbered(self, number: int) -> Field | None:
        """Return a field or an extension, or None if there is none."""
        field = self.by_number.get(number)
        if field is None and self.is_extendable:
            with suppress(KeyError):
                found = self.descriptor.file.pool.FindExtensionByNumber(self.descriptor, number)
                field = self.by_number.setdefault(number, Field(found))
        return field

    def extension_named(self, name: str) -> Field | None:
        """Return the extension that text or JSON names in brackets, or None if there is none."""
        pool = self.descriptor.file.pool
        if not self.is_extendable or not (name.isascii() and name.isprintable()):
            return None
        candidates = []
        with suppress(KeyError):
            candidates.append(pool.FindExtensionByName(name))
        if not candidates and self.descriptor.GetOptions().message_set_wire_format:
            with suppress(KeyError):
                candidates += pool.FindMessageTypeByName(name).extensions
        for extension in candidates:
            if extension.containing_type.full_name == self.name:
                return self.field_numbered(extension.number)
        return None

    def is_reserved(self, name: bytes) -> bool:
        return name in _reserved_names(self.descriptor)

    def type_at(self, url: str) -> Schema | None:
        """Return the type that an Any's URL names, from this schema's pool, or None if the pool lacks it."""
        name = url.rpartition("/")[2]
        if name.isascii() and name.isprintable():
            with suppress(KeyError):
                return schema_of(self.descriptor.file.pool.FindMessageTypeByName(name))
        return None


@functools.cache
def _reserved_names(message: Any) -> frozenset[bytes]:
    """Python's descriptors do not give the names that a message reserves, so this reads those of its file."""
    declarations = FileDescriptorProto.FromString(message.file.serialized_pb).message_type
    for part in message.full_name.removeprefix(f"{message.file.package}.").split("."):
        (declaration,) = [each for each in declarations if each.name == part]
        declarations = declaration.nested_type
    return frozenset([name.encode() for name in declaration.reserved_name])


def _is_required(field: Any) -> bool:
    """protobuf 7 has no `label`, and 5 no `is_required`."""
    return bool(field.is_required if hasattr(field, "is_required") else field.label == field.LABEL_REQUIRED)


_SCHEMAS: Final[dict[object, Schema]] = {}


def _unloaded_schema(descriptor: Any) -> Schema:
    return _SCHEMAS.get(descriptor) or _SCHEMAS.setdefault(descriptor, Schema(descriptor))


def schema_of(descriptor: Any) -> Schema:
    return _unloaded_schema(descriptor).load()
