"""Parse protobuf's text format to wire bytes. The grammar is that of protobuf's C++ parser."""

from __future__ import annotations

import math
from typing import Final

from tfproto._codec import _decimals, _faults
from tfproto._codec._decimals import MOST_SAFE_DIGITS
from tfproto._codec._schema import ANY, BOOL, BYTES, DOUBLE, ENUM, FLOAT, MESSAGE, STRING, Field, Schema
from tfproto._codec._symbols import (
    CLOSING_BRACE,
    CLOSING_BRACKET,
    COLON,
    COMMA,
    DECIMAL,
    END,
    GREATER_THAN,
    LESS_THAN,
    MINUS,
    NINE,
    OCTAL_OR_HEX,
    OPENING_BRACE,
    OPENING_BRACKET,
    REAL,
    SEMICOLON,
    ZERO,
)
from tfproto._codec._text_scanner import TextScanner
from tfproto._codec._wire_writer import WireWriter
from tfproto._wire import _places, _varint

_BOOLS: Final = {b"true": 1, b"True": 1, b"t": 1, b"false": 0, b"False": 0, b"f": 0}
_NOT_FINITE: Final = {b"inf": math.inf, b"infinity": math.inf, b"nan": math.nan}


class TextParser:
    """Parses one message.

    Args:
        ignore_unknown: Skip the fields that the schema lacks.
        last_wins: Let a field that is not a list be given again, as protobuf's `Merge` does.
    """

    def __init__(
        self, data: bytes, start: int, writer: WireWriter, ignore_unknown: bool, last_wins: bool
    ) -> None:
        self.scanner = TextScanner(data, start)
        self.writer = writer
        self.ignore_unknown = ignore_unknown
        self.last_wins = last_wins

    def parse_all(self, schema: Schema) -> None:
        self.parse_fields(schema, END)

    def parse_fields(self, schema: Schema, closer: int) -> None:
        """Parse the fields of a message, and pass over the symbol that closes it."""
        scanner = self.scanner
        first = self.writer.given_count
        while True:
            byte = scanner.peek()
            if byte == closer:
                break
            start = scanner.position
            # Checking a guess at the field is quicker than cutting out its name and looking that up.
            field = schema.guesses[schema.slot_of_guess(byte, scanner.byte_at(start + 1))]
            if field is not None and scanner.accept_name(field.text_name):
                self.parse_field(field, first, start)
            elif scanner.is_at_name():
                name = scanner.read_name()
                field = schema.by_text_name.get(name)
                if field is not None:
                    self.parse_field(field, first, start)
                elif scanner.skip_debug_marker(start):
                    continue
                else:
                    self.skip_unknown_field(schema, name, start)
            elif byte == OPENING_BRACKET:
                self.parse_field_in_brackets(schema, first)
            else:
                self.skip_numbered_field(closer)
            self.skip_separator()
        self.writer.forget_given(schema, first, scanner.position)
        if closer != END:
            scanner.position += 1

    def skip_separator(self) -> None:
        if self.scanner.peek() in (COMMA, SEMICOLON):
            self.scanner.position += 1

    def parse_field(self, field: Field, first: int, start: int) -> None:
        """Parse what follows a field's name, which began at `start`."""
        scanner = self.scanner
        if not field.is_repeated and not self.last_wins:
            self.writer.refuse_if_given(field, first, start)
        if not scanner.accept(COLON) and field.kind != MESSAGE:
            raise _faults.unexpected("':'", scanner.data, scanner.position, field)

        if not field.is_repeated:
            self.parse_value(field)
            # C++ asks the message whether it has a field, and so overlooks a default that leaves no trace.
            if field.has_presence or not self.writer.wrote_default:
                self.writer.note_given(field)
        elif not scanner.accept(OPENING_BRACKET):
            self.parse_value(field)
        elif not scanner.accept(CLOSING_BRACKET):
            self.parse_value(field)
            while scanner.accept(COMMA):
                self.parse_value(field)
            if not scanner.accept(CLOSING_BRACKET):
                raise _faults.unexpected("',' or ']'", scanner.data, scanner.position, field)

    def parse_field_in_brackets(self, schema: Schema, first: int) -> None:
        """Parse an extension, or the message that an Any holds."""
        start = self.scanner.position
        name = self.scanner.read_name_in_brackets()
        if schema.kind == ANY:
            self.parse_expanded_any(schema, name, first, start)
            return
        if b"/" in name:
            raise _faults.Fault(f"only an Any can hold a type's URL, and this is a {schema.name}", start)
        field = schema.extension_named(name.decode())
        if field is not None:
            self.parse_field(field, first, start)
        elif self.ignore_unknown:
            self.skip_rest_of_field()
        else:
            raise _faults.Unknown(f"{schema.name} has no extension {_faults.quoted(name)}", start)

    def parse_expanded_any(self, schema: Schema, url: bytes, first: int, start: int) -> None:
        if b"/" not in url:
            raise _faults.Fault("expected a URL such as type.googleapis.com/package.Message", start)
        held = schema.type_at(url.decode())
        if held is None:
            raise _faults.unknown_type(url.decode(), start)
        for field in schema.fields:
            if not self.last_wins:
                self.writer.refuse_if_given(field, first, start)
            self.writer.note_given(field)
        self.scanner.accept(COLON)
        closer = self.read_opener()
        start_of_value = self.writer.begin_any(schema, url, start)
        self.parse_fields(held, closer)
        self.writer.finish_any(held, start_of_value)

    def read_opener(self) -> int:
        """Read the symbol that opens a message, and return the one that must close it."""
        if self.scanner.accept(OPENING_BRACE):
            return CLOSING_BRACE
        if self.scanner.accept(LESS_THAN):
            return GREATER_THAN
        raise self.scanner.unexpected("'{'")

    def parse_value(self, field: Field) -> None:
        self.writer.write_tag(field)
        if field.kind == MESSAGE:
            closer = self.read_opener()
            start = self.writer.begin_message(field, self.scanner.position - 1)
            self.parse_fields(field.schema.load(), closer)
            self.writer.finish_message(field, start, self.scanner.position)
        elif field.kind in (STRING, BYTES):
            self.parse_string(field)
        elif field.kind in (FLOAT, DOUBLE):
            self.parse_real(field)
        else:
            self.scanner.peek()
            if field.kind in (BOOL, ENUM) and self.scanner.is_at_name():
                self.parse_named_value(field)
            else:
                self.parse_integer(field)

    def parse_string(self, field: Field) -> None:
        scanner, writer = self.scanner, self.writer
        if not scanner.is_at_string():
            raise scanner.unexpected("a string in quotes")
        position = scanner.position
        start = writer.begin_bytes()
        scanner.read_strings(writer.out)
        if field.kind == STRING and scanner.has_escapes and not _may_hold(field, writer.out[start:]):
            raise _faults.Fault("the escapes in this string do not give UTF-8", position)
        writer.finish_bytes(start, position)

    def parse_named_value(self, field: Field) -> None:
        start = self.scanner.position
        name = self.scanner.read_name()
        bits = (_BOOLS if field.kind == BOOL else field.enum_bits).get(name)
        if bits is not None:
            self.writer.write_bits(field, bits)
        elif field.kind == BOOL:
            raise _faults.unexpected("true or false", self.scanner.data, start)
        else:
            raise _faults.no_such_enum_value(field, name, start)

    def parse_integer(self, field: Field) -> None:
        scanner = self.scanner
        start_of_sign = scanner.position
        is_negative = scanner.accept(MINUS)
        scanner.peek()
        start = scanner.position
        expected = "true or false" if field.kind == BOOL else "a name" if field.kind == ENUM else "an integer"
        kind = scanner.read_number(expected)
        if kind == REAL:
            raise _faults.unexpected(expected, scanner.data, start)

        fits = field.is_signed or not is_negative
        magnitude = 0
        if kind == DECIMAL and scanner.position - start <= MOST_SAFE_DIGITS:
            magnitude = _decimals.integer(scanner.data, start, scanner.position)
        else:
            large = _value_of_integer(scanner.text_since(start))
            if large is None:
                fits = False
            else:
                magnitude = large
        if not (fits and self.writer.write_integer(field, magnitude, is_negative)):
            raise _faults.out_of_range(field, scanner.text_since(start_of_sign), start_of_sign)

    def parse_real(self, field: Field) -> None:
        scanner = self.scanner
        is_negative = scanner.accept(MINUS)
        scanner.peek()
        start = scanner.position
        if scanner.is_at_name():
            value = self.read_not_finite()
        elif scanner.read_number("a number") == OCTAL_OR_HEX:
            raise _faults.unexpected("a decimal number, without leading zeros", scanner.data, start)
        else:
            value = scanner.real_since(start)
        self.writer.write_real(field, -value if is_negative else value)

    def read_not_finite(self) -> float:
        start = self.scanner.position
        value = _NOT_FINITE.get(self.scanner.read_name().lower())
        if value is None:
            raise _faults.unexpected("a number", self.scanner.data, start)
        return value

    def skip_unknown_field(self, schema: Schema, name: bytes, start: int) -> None:
        """A reserved name is that of a field that was removed, so it is always skipped."""
        if not (self.ignore_unknown or schema.is_reserved(name)):
            raise _faults.no_such_field(schema, name, schema.by_text_name, start)
        self.skip_rest_of_field()

    def skip_numbered_field(self, closer: int) -> None:
        """Skip an unknown field as `show_unknown` prints it. Anything else that starts no name is a fault."""
        start = self.scanner.position
        expected = "a field's name" if closer == END else f"a field's name or {chr(closer)!r}"
        if not ZERO <= self.scanner.peek() <= NINE or self.scanner.read_number(expected) == REAL:
            raise _faults.unexpected(expected, self.scanner.data, start)
        if not self.ignore_unknown:
            raise _faults.Unknown("a field that is given by its number cannot be read back", start)
        self.skip_rest_of_field()

    def skip_rest_of_field(self) -> None:
        """With no schema to say, a field holds a message if it has no colon or starts as a message does."""
        if self.scanner.accept(COLON):
            self.skip_value()
        else:
            self.skip_message()

    def skip_value(self) -> None:
        scanner = self.scanner
        if scanner.is_at_string():
            scanner.read_strings(bytearray())
        elif scanner.peek() in (OPENING_BRACE, LESS_THAN):
            self.skip_message()
        elif scanner.accept(OPENING_BRACKET):
            self.skip_list()
        elif scanner.is_at_name():
            scanner.read_name()
        else:
            scanner.accept(MINUS)
            scanner.peek()
            if scanner.is_at_name():
                self.read_not_finite()
            else:
                scanner.read_number("a value")

    def skip_list(self) -> None:
        self.writer.descend(self.scanner.position)
        if not self.scanner.accept(CLOSING_BRACKET):
            self.skip_value()
            while self.scanner.accept(COMMA):
                self.skip_value()
            if not self.scanner.accept(CLOSING_BRACKET):
                raise self.scanner.unexpected("',' or ']'")
        self.writer.depth -= 1

    def skip_message(self) -> None:
        scanner = self.scanner
        closer = self.read_opener()
        self.writer.descend(scanner.position)
        while not scanner.accept(closer):
            if scanner.peek() == OPENING_BRACKET:
                scanner.read_name_in_brackets()
                self.skip_rest_of_field()
            elif scanner.is_at_name():
                scanner.read_name()
                self.skip_rest_of_field()
            else:
                self.skip_numbered_field(closer)
            self.skip_separator()
        self.writer.depth -= 1


def _value_of_integer(token: bytes) -> int | None:
    """Return the value of a decimal, octal or hexadecimal integer, or None if it does not fit in 64 bits."""
    if token.startswith((b"0x", b"0X")):
        value = int(token, 16)
    elif token.startswith(b"0"):
        value = int(token, 8)
    else:
        value = int(token[:30])  # Thirty digits are already too many, and Python refuses thousands.
    return None if value >> 64 else value


def _may_hold(field: Field, value: bytearray) -> bool:
    """Tell whether a string field may hold some bytes. Whether they must be UTF-8 is left to protobuf to say."""
    try:
        value.decode()
    except UnicodeDecodeError:
        alone = _varint.encode(field.tag) + _varint.encode(len(value)) + value
        return _places.parses(field.descriptor.containing_type, alone)
    return True
