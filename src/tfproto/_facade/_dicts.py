"""Turn messages into dicts, and dicts and plain values into messages, with every value checked.

A dict is encoded as protobuf's bytes, which are then parsed in one call. That is several times faster than setting
each field, and nothing is changed until all is checked. The build compiles this file, with the C types in _dicts.pxd.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Mapping
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade import _checks, _methods, _values
from tfproto._wire._descriptors import is_repeated, name_of, parts
from tfproto._wire._foreign import as_class, canonical_name

# Compiled functions do not count toward Python's limit on recursion, so a dict that holds itself needs this one.
_DEEPEST = 500
_LEVELS_PER_PARSE = 32  # protobuf parses 100 levels at most, and a map's entry counts as one.
_LARGE = 1 << 14  # From this size, it costs less to set a value apart than to copy it into the encoding.
_ALL_BITS = 2**64 - 1

_VARINT, _FIXED64, _LENGTH_DELIMITED, _START_GROUP, _END_GROUP, _FIXED32 = range(6)
_ARRAY_CODES = {
    FieldDescriptor.TYPE_FLOAT: "f",
    FieldDescriptor.TYPE_DOUBLE: "d",
    FieldDescriptor.TYPE_FIXED32: "I",
    FieldDescriptor.TYPE_FIXED64: "Q",
    FieldDescriptor.TYPE_SFIXED32: "i",
    FieldDescriptor.TYPE_SFIXED64: "q",
}


class Slot:
    """What is needed to read or encode one field, looked up once, since descriptors are slow to ask.

    For a list or a map, all but the first few attributes describe its items or values.

    Attributes:
        key: The field's key in a dict.
        map_key: For a map, the slot of its entries' keys.
        exact_type: The type of the scalars that need no conversion.
        array_code: For numbers of a fixed width, their code in the `array` module.
    """

    def __init__(self, descriptor: FieldDescriptor, takes: _checks.EnumValues) -> None:
        map_key, item = parts(descriptor)
        form = _values.of(item)
        self.descriptor = descriptor
        self.key = name_of(descriptor)
        self.number: int = descriptor.number
        self.map_key = Slot(map_key, takes) if map_key else None
        self.is_list = is_repeated(descriptor) and not map_key
        self.oneof: str | None = descriptor.containing_oneof.name if descriptor.containing_oneof else None
        self.takes_none = bool(form and form.takes_none and not is_repeated(descriptor))

        self.item_number: int = item.number
        self.holds_messages = item.message_type is not None
        self._item_type: Any = item.message_type
        self._schema: list[Schema] = []  # Without a GIL, threads can append to a list safely.
        self._check: Any = None if self.holds_messages else _values.checker(item, takes)
        self.exact_type = None if self.holds_messages or item.enum_type else _methods.python_type(item)
        self._least, self._most = _checks.limits(item)
        self.enum_names: dict[int, str] | None = None
        self._enum_numbers: dict[str, int] = {}
        if item.enum_type:
            self.enum_names = {number: each.name for number, each in item.enum_type.values_by_number.items()}

        self.array_code = _ARRAY_CODES.get(item.type)
        self.is_zigzag = item.type in (item.TYPE_SINT32, item.TYPE_SINT64)
        if item.type == item.TYPE_GROUP:
            self.wire_type = _START_GROUP
        elif self.holds_messages or self.exact_type in (str, bytes):
            self.wire_type = _LENGTH_DELIMITED
        elif self.array_code:
            self.wire_type = _FIXED32 if array(self.array_code).itemsize == 4 else _FIXED64
        else:
            self.wire_type = _VARINT

    def schema(self) -> Schema:
        """Return the schema of the messages that it holds. It is made late, as a message may hold its own type."""
        if not self._schema:
            self._schema.append(schema_of(self._item_type))
        return self._schema[0]

    def checked(self, value: Any) -> Any:
        """Return the scalar to store for a value, or raise TypeError or ValueError."""
        if type(value) is self.exact_type:
            if type(value) is int:
                # The first test is much the faster, and every integer type holds that range.
                if 0 <= value <= 0x3FFFFFFF or self._least <= value <= self._most:
                    return value
            elif type(value) is not str or value.isascii():
                return value
        elif type(value) is str and self.enum_names is not None:
            number = self._enum_numbers.get(value)
            if number is None:
                number = self._enum_numbers[value] = self._check(value)
            return number
        return self._check(value)


class Schema:
    """A message's class, its fields by name, and the plain values that stand for it."""

    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.cls: Any = _pool.class_of(descriptor)
        self.slots = {field.name: slot_of(field) for field in descriptor.fields}
        self.form = _values.of(descriptor)
        self.is_plain_dict = self.form.is_plain_dict if self.form else None


_SLOTS: dict[FieldDescriptor, Slot] = {}
_SCHEMAS: dict[Descriptor, Schema] = {}


def slot_of(field: FieldDescriptor) -> Slot:
    slot = _SLOTS.get(field)
    if slot is None:
        slot = _SLOTS[field] = Slot(field, "either")
    return slot


def schema_of(descriptor: Descriptor) -> Schema:
    schema = _SCHEMAS.get(descriptor)
    if schema is None:
        schema = _SCHEMAS[descriptor] = Schema(descriptor)
    return schema


# Messages to dicts.


def to_dict(message: Any, depth: int = 0) -> dict[str, Any]:
    if depth > _DEEPEST:
        raise RecursionError(f"the message is nested more than {_DEEPEST} deep")
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        slot = slot_of(field)
        if slot.map_key is not None:
            fields[slot.key] = {key: _plain_item(slot, value[key], depth) for key in sorted(value)}
        elif not slot.is_list:
            fields[slot.key] = _plain_item(slot, value, depth)
        elif slot.exact_type is not None:
            fields[slot.key] = value[:]  # A slice is a list, and is made much faster than by iterating.
        else:
            fields[slot.key] = [_plain_item(slot, item, depth) for item in value[:]]
    return fields


def _plain_item(slot: Slot, value: Any, depth: int) -> Any:
    if slot.holds_messages:
        return to_dict(value, depth + 1)
    if slot.enum_names is not None:
        return slot.enum_names.get(value, value)
    return value


# Dicts to messages.


class Encoding:
    """The checked contents of a message.

    Attributes:
        data: Its bytes, with an empty value in the place of each part that is set apart.
        set_apart: The parts that are too large to copy twice, or too deep to parse with the rest. Each is its
            bytes or its Encoding, with the steps that lead up from it: a slot, and an index, a key or None.
        is_plain: Whether it is all in `data`, and is sure to parse. A message that was given may be of any depth.
    """

    def __init__(self) -> None:
        self.data = bytearray()
        self.set_apart: list[tuple[Any, list[tuple[Slot, Any]]]] = []
        self.is_plain = True

    def merge_into(self, message: Any) -> None:
        """Add the contents to a message. Unless they are plain, the fields that they set must be empty."""
        _merge_bytes(message, bytes(self.data))
        for part, steps in self.set_apart:
            parent = message
            for slot, place in reversed(steps[1:]):
                parent = _value_at(parent, slot, place)
            slot, place = steps[0]
            if isinstance(part, Encoding):
                part.merge_into(_value_at(parent, slot, place))
            elif slot.holds_messages:
                _merge_bytes(_value_at(parent, slot, place), part)
            elif place is not None:
                _value_at(parent, slot, None)[place] = part
            else:
                setattr(parent, slot.key, part)


def _merge_bytes(message: Any, data: bytes) -> None:
    try:
        message.MergeFromString(data)
    except _wire.PARSE_ERRORS as error:
        raise _wire.parse_error(type(message), error, data) from None


def _value_at(message: Any, slot: Slot, place: Any) -> Any:
    is_extension = slot.descriptor.is_extension
    value = message.Extensions[slot.descriptor] if is_extension else getattr(message, slot.key)
    return value if place is None else value[place]


def new_message(schema: Schema, value: Any) -> Any:
    """Return a new message, given a message, a Builder, a dict or a plain value."""
    message = schema.cls()
    fields = _fields_of(schema, value)
    if fields is None:
        message.CopyFrom(value)
    else:
        encode_fields(schema, fields).merge_into(message)
    return message


def encode_fields(schema: Schema, fields: dict[str, Any]) -> Encoding:
    encoding = Encoding()
    _write_fields(encoding, schema, fields, 0)
    return encoding


def encode_field(slot: Slot, value: Any) -> Encoding:
    """Encode a message that has one field, given its whole value."""
    encoding = Encoding()
    _write_field(encoding, slot, value, 0)
    return encoding


def encode_item(slot: Slot, value: Any) -> Encoding:
    """Encode a message that has one item in a list."""
    encoding = Encoding()
    _write_item(encoding, slot, 0, value, 0)
    return encoding


def _fields_of(schema: Schema, value: Any) -> dict[str, Any] | None:
    """Return the fields that a dict or a plain value stands for, or None for what has to be a message or a Builder."""
    if type(value) is dict and schema.is_plain_dict is None:
        return value
    if type(value) is schema.cls:
        return None
    form: Any = schema.form
    if isinstance(value, Mapping) and not isinstance(value, Message):
        if schema.is_plain_dict is None or not schema.is_plain_dict(value):
            return dict(value)
    elif form is None or (
        hasattr(value, "DESCRIPTOR") and canonical_name(value) == canonical_name(schema.cls)
    ):
        return None
    return form.expand(value)  # type: ignore[no-any-return]


def _write_fields(encoding: Encoding, schema: Schema, fields: dict[str, Any], depth: int) -> None:
    chosen: dict[str, str] | None = None  # By oneof, the field that was given.
    for name, value in fields.items():
        slot = schema.slots.get(name)
        if slot is None:
            slot = slot_of(_checks.field_named(schema.descriptor, name))
        if value is None and not slot.takes_none:
            continue
        if slot.oneof is not None and len(fields) > 1:
            if chosen is None:
                chosen = {}
            other = chosen.setdefault(slot.oneof, name)
            if other != name:
                raise ValueError(f"the oneof {slot.oneof} holds one field, not both {other} and {name}")
        try:
            _write_field(encoding, slot, value, depth)
        except Exception as error:
            _checks.locate(error, f".{name}")
            raise


def _write_field(encoding: Encoding, slot: Slot, value: Any, depth: int) -> None:
    if slot.map_key is not None:
        _write_map(encoding, slot, slot.map_key, value, depth)
    elif slot.is_list:
        _write_list(encoding, slot, value, depth)
    else:
        _write_item(encoding, slot, None, value, depth)


def _write_map(encoding: Encoding, slot: Slot, key_slot: Slot, entries: Any, depth: int) -> None:
    if type(entries) is not dict:
        if not isinstance(entries, Mapping):
            raise _checks.wrong_type("a mapping", entries)
        entries = dict(entries)
    for key, value in entries.items():
        try:
            checked_key = key_slot.checked(key)
            start = _begin(encoding.data, slot.number)
            _write_scalar(encoding.data, key_slot, checked_key)
            _write_item(encoding, slot, checked_key, value, depth)
            _end(encoding.data, start)
        except Exception as error:
            _checks.locate(error, f"[{key!r}]")
            raise


def _write_list(encoding: Encoding, slot: Slot, values: Any, depth: int) -> None:
    if type(values) is not list:
        values = _checks.items_of(values)
    is_packed = slot.wire_type != _LENGTH_DELIMITED and not slot.holds_messages
    numbers = []
    index = 0
    try:
        for value in values:
            if is_packed:
                numbers.append(slot.checked(value))
            else:
                _write_item(encoding, slot, index, value, depth)
            index += 1
    except Exception as error:
        _checks.locate(error, f"[{index}]")
        raise

    if numbers:
        data = encoding.data
        start = _begin(data, slot.number)
        if slot.array_code is None:
            for value in numbers:
                _write_integer(data, slot, value)
        else:
            _write_fixed(data, slot.array_code, numbers)
        _end(data, start)


def _write_item(encoding: Encoding, slot: Slot, place: Any, value: Any, depth: int) -> None:
    """Write a singular field, an item of a list or the value of an entry, which `place` is the index or key of."""
    first_apart = len(encoding.set_apart)
    if slot.holds_messages:
        _write_message(encoding, slot, value, depth + 1)
    elif type(value) is str and slot.exact_type is str:
        _write_text(encoding.data, slot, value)
    else:
        value = slot.checked(value)
        if type(value) is bytes and len(value) >= _LARGE and not slot.descriptor.is_extension:
            _set_apart(encoding, value)
            value = b""
        _write_scalar(encoding.data, slot, value)
    if len(encoding.set_apart) > first_apart:
        for _, steps in encoding.set_apart[first_apart:]:
            steps.append((slot, place))


def _write_message(encoding: Encoding, slot: Slot, value: Any, depth: int) -> None:
    if depth > _DEEPEST:
        raise RecursionError(f"the value is nested more than {_DEEPEST} deep")
    data, schema = encoding.data, slot.schema()
    is_group = slot.wire_type == _START_GROUP
    start = 0
    if is_group:
        _write_tag(data, slot.item_number, _START_GROUP)
    else:
        start = _begin(data, slot.item_number)

    fields = _fields_of(schema, value)
    if fields is None:
        serialized = as_class(value, schema.cls).SerializePartialToString()
        encoding.is_plain = False
        if len(serialized) >= _LARGE:
            _set_apart(encoding, serialized)
        else:
            data += serialized
    elif depth % _LEVELS_PER_PARSE == 0:
        part = Encoding()
        _write_fields(part, schema, fields, depth)
        _set_apart(encoding, part)
    else:
        _write_fields(encoding, schema, fields, depth)

    if is_group:
        _write_tag(data, slot.item_number, _END_GROUP)
    else:
        _end(data, start)


def _set_apart(encoding: Encoding, part: Any) -> None:
    encoding.set_apart.append((part, []))
    encoding.is_plain = False


def _write_scalar(data: bytearray, slot: Slot, value: Any) -> None:
    _write_tag(data, slot.item_number, slot.wire_type)
    if slot.wire_type == _VARINT:
        _write_integer(data, slot, value)
    elif slot.array_code is not None:
        _write_fixed(data, slot.array_code, [value])
    else:
        _write_payload(data, value.encode() if type(value) is str else value)


def _write_text(data: bytearray, slot: Slot, text: str) -> None:
    """Write a str, which needs no check but that it can be encoded."""
    try:
        payload = text.encode()
    except UnicodeError:
        payload = slot.checked(text)  # This raises, and words the error.
    _write_tag(data, slot.item_number, _LENGTH_DELIMITED)
    _write_payload(data, payload)


def _write_payload(data: bytearray, payload: bytes) -> None:
    _write_varint(data, len(payload))
    data.extend(payload)


def _write_integer(data: bytearray, slot: Slot, value: Any) -> None:
    if slot.is_zigzag:
        value = value << 1 ^ value >> 63
    _write_varint(data, value if value >= 0 else value & _ALL_BITS)


def _write_fixed(data: bytearray, code: str, values: list[Any]) -> None:
    numbers = array(code, values)
    if sys.byteorder == "big":
        numbers.byteswap()
    data += numbers.tobytes()


def _write_tag(data: bytearray, number: int, wire_type: int) -> None:
    _write_varint(data, number << 3 | wire_type)


def _write_varint(data: bytearray, value: int) -> None:
    while value > 0x7F:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)


def _begin(data: bytearray, number: int) -> int:
    """Start a length-delimited field, with one byte left for its length. Return where its contents start."""
    _write_tag(data, number, _LENGTH_DELIMITED)
    data.append(0)
    return len(data)


def _end(data: bytearray, start: int) -> None:
    size = len(data) - start
    if size <= 0x7F:
        data[start - 1] = size
    else:
        length = bytearray()
        _write_varint(length, size)
        data[start - 1 : start] = length
