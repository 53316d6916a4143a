"""Parse text or JSON to a message. An error gives the line, the column and the path of the field."""

from __future__ import annotations

import codecs
import re
from typing import Literal

from google.protobuf.message import Message

from tfproto import _kernel, _wire
from tfproto._codec import _faults
from tfproto._codec._json_parser import JsonParser
from tfproto._codec._schema import schema_of
from tfproto._codec._text_parser import TextParser
from tfproto._codec._wire_writer import WireWriter
from tfproto._wire import M, _places
from tfproto.errors import DecodeError, LimitError, Remedy

Format = Literal["text", "json"]
Text = str | bytes | bytearray | memoryview

_CHUNK = 1 << 20
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_GAP = r"(?:\s|(?:goo\.gle|go)/\w+\s|(?:#|//).*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_FIRST_FIELD = rf'\ufeff?{_GAP}(?:(?P<text>\w+)\s*[:{{<]|\{{{_GAP}"(?P<json>\w+)"\s*:)'


def parse(
    cls: type[M],
    text: Text,
    format: Format,
    *,
    ignore_unknown: bool = False,
    last_wins: bool = False,
    first_line: int = 1,
) -> M:
    """Parse a message.

    Args:
        last_wins: In text, let a field that is not a list be given again.
        first_line: The number that errors give to the first line.
    """
    data = as_utf8(text, first_line)
    if not _kernel.loops:
        _kernel.note_missing(len(data))
    writer = WireWriter()
    fault = _try_to_write(cls, data, format, writer, ignore_unknown, last_wins)
    if fault is None:
        return _wire.parse(cls, memoryview(writer.out))

    place = _place(cls, data, writer.out, fault, first_line)
    form = "text" if format == "text" else "JSON"
    reason = f"not a valid {cls.DESCRIPTOR.full_name} in {form} form: {place}: {fault.reason}"
    if isinstance(fault, _faults.PastLimit):
        raise LimitError(reason)
    # Skipping is advised only if it would work.
    if isinstance(fault, _faults.Unknown) and not _try_to_write(
        cls, data, format, WireWriter(), True, last_wins
    ):
        raise DecodeError(reason, remedies=[Remedy("ignore_unknown", True, "to skip what the schema lacks")])
    raise DecodeError(reason)


def _try_to_write(
    cls: type[Message], data: bytes, format: Format, writer: WireWriter, ignore_unknown: bool, last_wins: bool
) -> _faults.Fault | None:
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    schema = schema_of(cls.DESCRIPTOR)
    try:
        if format == "text":
            TextParser(data, start, writer, ignore_unknown, last_wins).parse_all(schema)
        else:
            JsonParser(data, start, writer, ignore_unknown).parse_all(schema)
    except _faults.Fault as fault:
        return fault.with_traceback(None)
    except RecursionError:
        return _faults.too_deep()
    return None


def as_utf8(text: Text, first_line: int = 1) -> bytes:
    """Return text as bytes that are known to be UTF-8. Large bytes are checked in pieces, and not copied."""
    if isinstance(text, str):
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            before = text[: error.start].encode()
            raise DecodeError(
                f"not Unicode text: {_line_and_column(before, len(before))} has a surrogate"
            ) from None
    if not isinstance(text, (bytes, bytearray, memoryview)):
        raise TypeError(f"expected str or bytes, not {type(text).__name__}")
    data = bytes(text)
    position = len(data) if data.isascii() else 0
    while position < len(data):
        chunk = data[position : position + _CHUNK]
        try:
            position += codecs.utf_8_decode(chunk, "strict", len(chunk) < _CHUNK)[1]
        except UnicodeDecodeError as error:
            offset = position + error.start
            raise DecodeError(
                f"not UTF-8 text at {_line_and_column(data, offset, first_line)}; save it as UTF-8"
            ) from None
    return data


def _place(cls: type[Message], data: bytes, written: bytearray, fault: _faults.Fault, first_line: int) -> str:
    path = _places.path_to(cls.DESCRIPTOR, written, len(written))
    if fault.field is not None:
        path += f".{fault.field.name}" if path else fault.field.name
    if len(path) > 300:
        path = f"{path[:150]} ... {path[-150:]}"
    return _line_and_column(data, fault.position, first_line) + (f", {path}" if path else "")


def _line_and_column(data: bytes, position: int, first_line: int = 1) -> str:
    """Columns count characters from 1, as editors do."""
    line = first_line + data.count(b"\n", 0, position)
    before = data[data.rfind(b"\n", 0, position) + 1 : position].removeprefix(codecs.BOM_UTF8)
    return f"line {line}, column {len(before.translate(None, _CONTINUATION_BYTES)) + 1}"


def format_by_start(cls: type[Message], text: str) -> Format | None:
    """Return the format of a file that starts with a field of the class, in text or in JSON."""
    match = re.match(_FIRST_FIELD, text[: 1 << 16])
    if not match:
        return None
    names = [name for field in cls.DESCRIPTOR.fields for name in (field.name, field.json_name)]
    if match["text"] in names:
        return "text"
    return "json" if match["json"] in names else None
