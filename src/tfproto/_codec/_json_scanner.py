"""The tokens of JSON, which here may have `//` and `/* */` comments between them."""

from __future__ import annotations

import json
import re
from typing import Final

from tfproto._codec import _faults
from tfproto._codec._byte_set import DIGITS, ByteSet, all_but
from tfproto._codec._schema import MAX_DEPTH
from tfproto._codec._symbols import (
    CLOSING_BRACE,
    CLOSING_BRACKET,
    COLON,
    COMMA,
    END,
    LETTER_E,
    LOWER_CASE,
    MINUS,
    OPENING_BRACE,
    OPENING_BRACKET,
    PLUS,
    POINT,
    QUOTE,
    SLASH,
    ZERO,
)

_WHITE_SPACE: Final = ByteSet(b" \t\n\r")
_PLAIN_IN_A_STRING: Final = all_but(bytes(range(32)) + b'"\\')
_IN_A_WORD: Final = ByteSet(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")
_COMMENT: Final = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ESCAPES: Final = re.compile(rb'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}){1,1024}')
_MOST_LEVELS: Final = 2 * MAX_DEPTH  # Each message may open a list and an object.


class JsonScanner:
    """A position in the input."""

    def __init__(self, data: bytes, position: int) -> None:
        self.data = data
        self.start_of_data = data  # Compiled, this is a pointer, which slices faster but checks no bounds.
        self.size = len(data)
        self.position = position

    def byte_at(self, position: int) -> int:
        return self.data[position] if position < self.size else END

    def peek(self) -> int:
        """Pass over white space and comments, and return the first byte of the next token."""
        while self.position < self.size:
            byte = self.data[self.position]
            if byte > SLASH or byte == QUOTE:
                return byte
            if _WHITE_SPACE.contains[byte]:
                self.position = _WHITE_SPACE.skip(self.data, self.position + 1, self.size)
            elif byte != SLASH or not self._skip_comment():
                return byte
        return END

    def _skip_comment(self) -> bool:
        comment = _COMMENT.match(self.data, self.position)
        if comment:
            self.position = comment.end()
        elif self.data.startswith(b"/*", self.position):
            raise _faults.Fault("this comment has no end", self.position)
        return comment is not None

    def accept(self, symbol: int) -> bool:
        """Pass over a symbol if it is next, and tell whether it was."""
        is_here = self.position < self.size and self.data[self.position] == symbol
        if not is_here and self.peek() != symbol:
            return False
        self.position += 1
        return True

    def accept_word(self, word: bytes) -> bool:
        """Pass over `true`, `false` or `null` if it is next, and tell whether it was."""
        if self.peek() != word[0]:
            return False
        end = _IN_A_WORD.skip(self.data, self.position, self.size)
        found = self.start_of_data[self.position : end]
        if found != word:
            return False
        self.position = end
        return True

    def unexpected(self, expected: str) -> _faults.Fault:
        return _faults.unexpected(expected, self.data, self.position)

    def has_another_item(self, closer: int) -> bool:
        """After an item of an object or a list, read the comma or the closing symbol, and tell which it was."""
        if self.position < self.size and self.data[self.position] == COMMA:
            self.position += 1
            return True
        byte = self.peek()
        if byte != COMMA and byte != closer:
            raise self.unexpected(f"',' or {chr(closer)!r}")
        self.position += 1
        return byte == COMMA

    def read_key(self) -> bytes:
        """Read the name of an object's member, which `peek` has stopped at, and the colon after it."""
        key = self.read_string("a name in double quotes")
        if self.data.startswith(b": ", self.position):
            self.position += 2
        elif not self.accept(COLON):
            raise self.unexpected("':'")
        return key

    def read_string(self, expected: str) -> bytes:
        """Read the string that `peek` has stopped at, and return its value in UTF-8."""
        start = self.position + 1
        if start > self.size or self.data[self.position] != QUOTE:
            raise self.unexpected(expected)
        end = _PLAIN_IN_A_STRING.skip(self.data, start, self.size)
        if end == self.size or self.data[end] != QUOTE:
            return self._read_string_with_escapes(end)
        self.position = end + 1
        return self.start_of_data[start:end]

    def _read_string_with_escapes(self, end: int) -> bytes:
        start = self.position
        while self.byte_at(end) != QUOTE:
            escapes = _ESCAPES.match(self.data, end)
            if not escapes:
                if self.data.startswith(b"\\", end):
                    raise _faults.Fault("this is no valid escape; write a backslash as \\\\", end)
                raise _faults.unexpected("the string's closing quote", self.data, end)
            end = _PLAIN_IN_A_STRING.skip(self.data, escapes.end(), self.size)
        self.position = end + 1
        try:
            return json.loads(self.data[start : end + 1].decode()).encode()  # type: ignore[no-any-return]
        except UnicodeEncodeError:
            raise _faults.Fault("this string has half of a surrogate pair", start) from None

    def read_number(self, expected: str) -> bytes:
        """Read a number, and return it as it is written."""
        start = self.position
        position = start + 1 if self.byte_at(start) == MINUS else start
        position = position + 1 if self.byte_at(position) == ZERO else self._skip_digits(position, expected)
        if self.byte_at(position) == POINT:
            position = self._skip_digits(position + 1, expected)
        if self.byte_at(position) | LOWER_CASE == LETTER_E:
            has_sign = self.byte_at(position + 1) in (PLUS, MINUS)
            position = self._skip_digits(position + (2 if has_sign else 1), expected)
        if position < self.size and _IN_A_WORD.contains[self.data[position]]:
            raise self.unexpected(expected)
        self.position = position
        return self.start_of_data[start:position]

    def _skip_digits(self, start: int, expected: str) -> int:
        end = DIGITS.skip(self.data, start, self.size)
        if end <= start:
            raise self.unexpected(expected)
        return end

    def skip_value(self, level: int) -> None:
        """Pass over any value, which must still be valid JSON. `level` counts the brackets that this has opened."""
        byte = self.peek()
        if byte == QUOTE:
            self.read_string("a string")
        elif byte in (OPENING_BRACE, OPENING_BRACKET):
            if level > _MOST_LEVELS:
                raise _faults.too_deep(self.position)
            closer = CLOSING_BRACE if byte == OPENING_BRACE else CLOSING_BRACKET
            self.position += 1
            has_item = not self.accept(closer)
            while has_item:
                if byte == OPENING_BRACE:
                    self.peek()
                    self.read_key()
                self.skip_value(level + 1)
                has_item = self.has_another_item(closer)
        elif not (self.accept_word(b"true") or self.accept_word(b"false") or self.accept_word(b"null")):
            self.read_number("a value")
