"""Tell the bytes of another class from those of a newer release. Binary messages do not name their type."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from google.protobuf.message import Message

from tfproto._wire import _unknown, _varint
from tfproto.errors import DecodeError

# Another class shows in the first few parts, so a large message costs no more than a small one.
_PER_FIELD, _IN_ALL = 8, 100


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
            is_newer = (field and field.enum_type and wire_type == _unknown.VARINT) or (
                field and field.message_type and wire_type == _unknown.LENGTH_DELIMITED
            )
            if field and not is_newer:
                return f"{field.full_name} holds a value of another type"
        for field, value in part.ListFields():
            if field.name in ("name", "op") and isinstance(value, str) and _is_message(value):
                return f"{field.full_name} holds a message of another type"
    return None


def has_hollow_part(message: Message) -> bool:
    """Tell whether some part has unknown fields and no others."""
    return any(_unknown.of(part) and not part.ListFields() for part in sample(message))


def _is_message(name: str) -> bool:
    """Strings and messages have one wire type. Tell whether a name is a message's first field, and more."""
    with suppress(DecodeError):
        return name.startswith("\n") and 0 < _varint.decode(name.encode(), 1)[0] < len(name.encode()) - 1
    return False
