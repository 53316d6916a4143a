"""Find where each field lies in wire bytes, with no schema. The bytes may be damaged or unfinished."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tfproto._wire import _varint
from tfproto.errors import DecodeError, TruncatedError

VARINT, FIXED64, LENGTH_DELIMITED, START_GROUP, END_GROUP, FIXED32 = range(6)
MALFORMED = -1
"""Stands for the wire type of bytes that are not a field at all."""

_LARGEST_NUMBER = 2**29 - 1

Buffer = bytes | bytearray | memoryview


class Span(NamedTuple):
    """One field on the wire.

    Attributes:
        start: Where its tag is.
        value_start, value_end: Its value, without a length before it or a group's end tag after it.
        end: Where the next field starts. If this one is malformed or cut short, that is past the end of the message.
    """

    number: int
    wire_type: int
    start: int
    value_start: int
    value_end: int
    end: int


def spans(data: Buffer, start: int, end: int) -> Iterator[Span]:
    """Yield the fields of the message in `data[start:end]`."""
    while start < end:
        span = span_at(data, start, end)
        yield span
        start = span.end


def span_at(data: Buffer, start: int, end: int) -> Span:
    """Return the field whose tag is at `start`, in a message that ends at `end`."""
    span = _tag_and_value(data, start, end)
    if span.wire_type == END_GROUP:
        return span._replace(wire_type=MALFORMED, end=end + 1)
    if span.wire_type != START_GROUP:
        return span
    value_end, after = end_of_group(data, span.end, end)
    return span._replace(value_end=value_end, end=after)


def end_of_group(data: Buffer, position: int, end: int) -> tuple[int, int]:
    """Given where a group's fields start, return where its end tag starts and ends."""
    open_groups = 1
    while position < end:
        span = _tag_and_value(data, position, end)
        open_groups += (span.wire_type == START_GROUP) - (span.wire_type == END_GROUP)
        if not open_groups:
            return span.start, span.end
        position = span.end
    return end, end + 1


def _tag_and_value(data: Buffer, start: int, end: int) -> Span:
    """As `span_at`, but each of a group's two tags counts as a field with no value."""
    number, wire_type, value_start = 0, MALFORMED, start
    try:
        tag, value_start = _varint.decode(data, start)
        number, wire_type = tag >> 3, tag & 7
        if not 0 < number <= _LARGEST_NUMBER or wire_type > FIXED32:
            return Span(number, MALFORMED, start, value_start, end, end + 1)
        if wire_type == VARINT:
            value_end = _varint.decode(data, value_start)[1]
        elif wire_type == LENGTH_DELIMITED:
            length, value_start = _varint.decode(data, value_start)
            value_end = value_start + length
        else:
            value_end = value_start + {FIXED64: 8, FIXED32: 4}.get(wire_type, 0)
    except TruncatedError:
        return Span(number, wire_type, start, end, end, end + 1)
    except DecodeError:
        return Span(number, MALFORMED, start, end, end, end + 1)
    return Span(number, wire_type, start, value_start, min(value_end, end), value_end)
