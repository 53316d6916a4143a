"""Print wire bytes in protobuf's text format."""

from __future__ import annotations

from typing import Any, Final

from tfproto._codec import _anys, _faults, _unknown_fields
from tfproto._codec._escapes import NEEDS_NO_ESCAPE, append_escaped, append_escaped_text
from tfproto._codec._number_printer import NumberPrinter, value_of
from tfproto._codec._schema import (
    ANY,
    BOOL,
    BYTES,
    ENUM,
    INTEGER,
    MAX_ANYS,
    MAX_DEPTH,
    MESSAGE,
    STRING,
    Field,
    Schema,
)
from tfproto._codec._symbols import NEWLINE
from tfproto._codec._wire_reader import ABSENT, WireReader, reader_of_defaults

_CLOSING_BRACES: Final = [b"  " * depth + b"}\n" for depth in range(MAX_DEPTH + 2)]
_LEAST_SIZE_FOR_KEEPING: Final = 1 << 14  # A smaller message seldom repeats an entry.
_LARGEST_KEPT: Final = 300
_MOST_KEPT: Final = 4000


def print_text(schema: Schema, data: bytes, ignore_unknown: bool, show_unknown: bool) -> bytearray:
    printer = TextPrinter(ignore_unknown, show_unknown)
    printer.print_message(WireReader(data), schema, len(data), 0)
    return printer.out


class KeptLines:
    """The lines that a map or one of its entries gave, and where it stood."""

    def __init__(self, field: Field, depth: int, lines: bytes) -> None:
        self.field = field
        self.depth = depth
        self.lines = lines


class TextPrinter:
    """`end` is always where the fields of the current message end, and `depth` how many messages are around it."""

    def __init__(self, ignore_unknown: bool, show_unknown: bool) -> None:
        self.ignore_unknown = ignore_unknown
        self.show_unknown = show_unknown
        self.out = bytearray()
        self.numbers = NumberPrinter(self.out)
        self.open_anys = 0
        self.kept: dict[bytes, KeptLines] = {}

    def print_message(self, reader: WireReader, schema: Schema, end: int, depth: int) -> None:
        """Print the fields of a message, without braces around them."""
        if depth > MAX_DEPTH:
            raise _faults.too_deep()
        if schema.kind == ANY:
            self.expand_any(reader, schema, end, depth)
        elif schema.is_extendable:
            reader = reader.with_extensions_in_order(schema, end)
            end = len(reader.data)

        while reader.position < end:
            field = reader.next_field(schema, end)
            if field is None:
                self.print_unknown_fields(schema, reader.read_until(end), depth)
            elif field.is_map:
                self.print_map(reader, schema, field, end, depth)
            elif reader.is_packed:
                end_of_run = reader.read_length()
                while reader.position < end_of_run:
                    self.print_field(reader, field, depth)
            else:
                self.print_field(reader, field, depth)

    def print_field(self, reader: WireReader, field: Field, depth: int) -> None:
        self.print_heading(field, depth)
        if field.kind == MESSAGE:
            end = reader.enter_message(field)
            self.print_message(reader, field.schema.load(), end, depth + 1)
            reader.leave_message(field, end)
            self.print_closing_brace(depth)
        elif field.kind in (STRING, BYTES):
            self.print_string(reader, field)
        else:
            self.print_number(field, reader.read_bits(field))
            self.out.append(NEWLINE)

    def print_heading(self, field: Field, depth: int) -> None:
        """Print the indent and the name, up to an opening brace, an opening quote or a number."""
        if depth >= len(field.text_headings):
            field.add_headings(depth)
        heading = field.text_headings[depth]
        self.out.extend(heading)

    def print_closing_brace(self, depth: int) -> None:
        line = _CLOSING_BRACES[depth]
        self.out.extend(line)

    def print_string(self, reader: WireReader, field: Field) -> None:
        value = reader.read_until(reader.read_length())
        if NEEDS_NO_ESCAPE.skip(value, 0, len(value)) == len(value):
            self.out.extend(value)
        elif field.kind == STRING:
            append_escaped_text(self.out, value)
        else:
            append_escaped(self.out, value)
        self.out.extend(b'"\n')

    def print_number(self, field: Field, bits: int) -> None:
        if field.kind == INTEGER:
            self.numbers.write_integer(field, bits)
        elif field.kind == BOOL:
            self.out.extend(b"true" if bits else b"false")
        elif field.kind == ENUM:
            name = field.enum_names.get(bits)
            if name is None:
                self.numbers.write_integer(field, bits)
            else:
                self.out.extend(name)
        elif not self.numbers.write_finite(field, bits):
            self.out.extend(repr(value_of(field, bits)).encode())

    def print_map(self, reader: WireReader, schema: Schema, field: Field, end: int, depth: int) -> None:
        """A graph has the same few attrs in thousands of nodes, so the lines of maps and entries are kept."""
        if depth == MAX_DEPTH:
            raise _faults.too_deep()
        start = reader.start_of_entry
        while reader.continues(schema, field, end):
            pass
        end_of_map = reader.position
        wire = self.wire_to_keep(reader, start, end_of_map)
        if not self.print_again(wire, field, depth):
            start_of_lines = len(self.out)
            reader.position = start
            reader.scan_entry(field.schema)
            self.print_entries(reader, reader.read_map(schema, field, end), field, depth)
            self.keep_lines(wire, field, depth, start_of_lines)
        reader.position = end_of_map

    def print_entries(
        self, reader: WireReader, entries: list[tuple[Any, int, int]], field: Field, depth: int
    ) -> None:
        for _, start, end in entries:
            wire = self.wire_to_keep(reader, start, end)
            if not self.print_again(wire, field, depth):
                start_of_lines = len(self.out)
                reader.position = start
                self.print_entry(reader, field, depth)
                self.keep_lines(wire, field, depth, start_of_lines)

    def wire_to_keep(self, reader: WireReader, start: int, end: int) -> bytes | None:
        """Return the bytes of a map or an entry, or None if its lines are not worth keeping."""
        if len(reader.data) < _LEAST_SIZE_FOR_KEEPING or end - start > _LARGEST_KEPT:
            return None
        reader.position = start
        return reader.read_until(end)

    def print_again(self, wire: bytes | None, field: Field, depth: int) -> bool:
        """Print the lines that were kept for some bytes in the same place, and tell whether there were any."""
        kept = None if wire is None else self.kept.get(wire)
        if kept is None or kept.field is not field or kept.depth != depth:
            return False
        self.out.extend(kept.lines)
        return True

    def keep_lines(self, wire: bytes | None, field: Field, depth: int, start_of_lines: int) -> None:
        if wire is not None and len(self.kept) < _MOST_KEPT:
            self.kept[wire] = KeptLines(field, depth, bytes(self.out[start_of_lines:]))

    def print_entry(self, reader: WireReader, field: Field, depth: int) -> None:
        reader.scan_entry(field.schema)
        key_position, value_position = reader.key_position, reader.value_position
        self.print_heading(field, depth)
        self.print_part_of_entry(reader, field.schema.fields[0], key_position, depth + 1)
        self.print_part_of_entry(reader, field.schema.fields[1], value_position, depth + 1)
        self.print_closing_brace(depth)

    def print_part_of_entry(self, reader: WireReader, field: Field, position: int, depth: int) -> None:
        """Print a key or a value. As in any other message, a default is left out if the field has no presence."""
        if position == ABSENT:
            reader = reader_of_defaults()
        else:
            reader.position = position
        if field.has_presence or not reader.holds_default(field):
            self.print_field(reader, field, depth)

    def expand_any(self, reader: WireReader, schema: Schema, end: int, depth: int) -> None:
        """Read an Any's two fields and print the message that they hold. If it cannot be opened, do neither."""
        if self.open_anys == MAX_ANYS:
            raise _faults.too_many_anys()
        start = reader.position
        contents = _anys.contents_for_text(schema, dict(reader.read_plain_fields(schema, end)))
        if contents is None:
            reader.position = start
            return
        self.out.extend(b"%b[%b] {\n" % (b"  " * depth, contents.url))
        self.open_anys += 1
        self.print_message(WireReader(contents.data), contents.schema, len(contents.data), depth + 1)
        self.open_anys -= 1
        self.print_closing_brace(depth)

    def print_unknown_fields(self, schema: Schema, fields: bytes, depth: int) -> None:
        if self.show_unknown:
            _unknown_fields.append_by_number(self.out, fields, depth)
        elif not self.ignore_unknown:
            raise _unknown_fields.refusal(schema, fields)
