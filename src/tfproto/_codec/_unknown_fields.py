"""What the printers do with the fields that a schema lacks: refuse them, or show them by number."""

from __future__ import annotations

from tfproto._codec._escapes import append_escaped
from tfproto._codec._faults import Unknown
from tfproto._codec._schema import Schema
from tfproto._wire import _varint
from tfproto._wire._spans import FIXED32, FIXED64, START_GROUP, VARINT, Span, spans

_DEEPEST_GUESS = 10  # As in C++, bytes that are nested more deeply are shown as a string.
_DEEPEST_GROUP = 110


def refusal(schema: Schema, fields: bytes) -> Unknown:
    return Unknown(f"field {_varint.decode(fields)[0] >> 3} of {schema.name}")


def append_by_number(out: bytearray, fields: bytes, depth: int, nesting: int = 0) -> None:
    """Print unknown fields as protoc's `--decode_raw` does."""
    indent = b"  " * depth
    for span in spans(fields, 0, len(fields)):
        value = fields[span.value_start : span.value_end]
        out += b"%b%d" % (indent, span.number)
        if span.wire_type == VARINT:
            out += b": %d\n" % (_varint.decode(value)[0] % 2**64)
        elif span.wire_type in (FIXED32, FIXED64):
            out += b": 0x%b\n" % value[::-1].hex().encode()
        elif _is_message(span, value, nesting):
            out += b" {\n"
            append_by_number(out, value, depth + 1, nesting + 1)
            out += indent + b"}\n"
        else:
            out += b': "'
            append_escaped(out, value)
            out += b'"\n'


def _is_message(span: Span, value: bytes, nesting: int) -> bool:
    """The wire does not tell a string from a message, so bytes that read as fields are taken for a message."""
    if span.wire_type == START_GROUP:
        return nesting < _DEEPEST_GROUP
    if not value or nesting >= _DEEPEST_GUESS:
        return False
    return all(inner.end <= len(value) for inner in spans(value, 0, len(value)))
