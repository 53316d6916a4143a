"""The fields of a message that its schema does not know."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tfproto._wire import _varint
from tfproto._wire._descriptors import parts
from tfproto._wire._spans import END_GROUP, FIXED64, LENGTH_DELIMITED, START_GROUP, VARINT


class UnknownField(NamedTuple):
    """One unknown field. `data` is an int, bytes, or for a group an `UnknownFields`."""

    field_number: int
    wire_type: int
    data: Any


class UnknownFields(tuple[UnknownField, ...]):
    """An immutable sequence of `UnknownField`, in wire order.

    Example:
        >>> from tfproto import OpDef
        >>> OpDef.parse_from(b"\\xf8\\x07\\x05").unknown_fields()
        (UnknownField(field_number=127, wire_type=0, data=5),)
    """

    __slots__ = ()

    def __new__(cls, fields: Iterable[Any] = ()) -> UnknownFields:
        """Take a snapshot of `UnknownField`s, or of protobuf's `UnknownFieldSet`."""
        return super().__new__(cls, map(_frozen, fields))

    def to_bytes(self) -> bytes:
        """Return the fields as they are on the wire."""
        return b"".join(map(_encode, self))

    __bytes__ = to_bytes


def _frozen(field: Any) -> UnknownField:
    if not hasattr(field, "wire_type"):
        raise TypeError(f"expected unknown fields, not {type(field).__name__} items")
    data = field.data
    if field.wire_type == START_GROUP:
        data = UnknownFields(data)
    elif field.wire_type == LENGTH_DELIMITED:
        data = bytes(data)
    return UnknownField(field.field_number, field.wire_type, data)


def _encode(field: UnknownField) -> bytes:
    number, wire_type, data = field
    if wire_type == VARINT:
        body = _varint.encode(data)
    elif wire_type == LENGTH_DELIMITED:
        body = _varint.encode(len(data)) + data
    elif wire_type == START_GROUP:
        body = data.to_bytes() + _varint.encode(number << 3 | END_GROUP)
    else:
        body = data.to_bytes(8 if wire_type == FIXED64 else 4, "little")
    return _varint.encode(number << 3 | wire_type) + body


_NONE = (
    UnknownFields()
)  # Nearly every message has none, and a new snapshot would take longer than parsing it.


def of(message: Message) -> UnknownFields:
    fields: Any = UnknownFieldSet(message)
    return UnknownFields(fields) if len(fields) else _NONE


def discard(message: Message) -> None:
    """Drop a message's own unknown fields. protobuf drops its descendants' too, so those are put back."""
    if not of(message):
        return
    kept = [(child, of(child).to_bytes()) for child in descendants(message)]
    message.DiscardUnknownFields()
    # Even an empty merge is needed: it makes the pure-Python back end forget its cached sizes.
    for part, data in [(message, b""), *kept]:
        part.MergeFromString(data)


def children(message: Message) -> Iterator[Message]:
    for field, value in message.ListFields():
        yield from messages_in(field, value)


def messages_in(field: Any, value: Any) -> Iterable[Message]:
    """Return the messages that a field holds, be it single, repeated or a map."""
    key, item = parts(field)
    if not item.message_type:
        return ()
    if key:
        return (value[each] for each in sorted(value))
    return (value,) if isinstance(value, Message) else value


def descendants(message: Message) -> Iterator[Message]:
    for child in children(message):
        yield child
        yield from descendants(child)
