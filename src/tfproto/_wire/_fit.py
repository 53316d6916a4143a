"""Tell the bytes of another class from those of a newer release. Binary messages do not name their type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, starmap
from typing import Any

from google.protobuf.message import Message

from tfproto._wire import _unknown
from tfproto._wire._spans import LENGTH_DELIMITED, VARINT

# Another class shows in the first few parts, so a large message costs no more than a small one.
_PER_FIELD, _IN_ALL = 8, 100
# Strings and messages have one wire type. This is the tag of a field 1, and then a small length or tag.
_MESSAGE = re.compile(r"\n.{0,200}?[\x00-\x08\x0e-\x1a]", re.DOTALL)


def sample(message: Message) -> Iterator[Message]:
    """Yield a message and the first of its parts, level by level."""
    parts = [message]
    for part in islice(parts, _IN_ALL):
        yield part
        for field, value in part.ListFields():
            parts += islice(_unknown.messages_in(field, value), _PER_FIELD)


def misfit(message: Message) -> str | None:
    """Say what shows that a message was parsed from another class's bytes. New field numbers show nothing."""
    for part in sample(message):
        for number, wire_type, _ in _unknown.of(part):
            field = part.DESCRIPTOR.fields_by_number.get(number)
            # protobuf also sets aside a closed enum's new value, and a map entry that has a new field.
            if field and not (
                (field.enum_type and wire_type == VARINT)
                or (field.message_type and wire_type == LENGTH_DELIMITED)
            ):
                return f"{field.full_name} holds a value of another type"
        for field, value in part.ListFields():
            if field.name in ("name", "op") and _is_message(field, value):
                return f"{field.full_name} holds a message of another type"
    return None


def is_doubtful(message: Message) -> bool:
    """Tell whether a part has only unknown fields, a map entry that does not fit, or a string like a message."""
    for part in sample(message):
        fields, unknown = part.ListFields(), {each.field_number for each in _unknown.of(part)}
        has_odd_entry = any(each.message_type and each.number in unknown for each in part.DESCRIPTOR.fields)
        if (unknown and not fields) or has_odd_entry or any(starmap(_is_message, fields)):
            return True
    return False


def _is_message(field: Any, value: Any) -> bool:
    return field.type == field.TYPE_STRING and bool(
        _MESSAGE.match(value if isinstance(value, str) else value[0])
    )
