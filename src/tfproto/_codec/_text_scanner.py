"""The tokens of protobuf's text format, by the rules of protobuf's C++ tokenizer."""

from __future__ import annotations

import codecs
import re
from typing import Final

from tfproto._codec import _decimals, _faults
from tfproto._codec._byte_set import DIGITS, IS_COMPILED, ByteSet, all_but
from tfproto._codec._symbols import (
    APOSTROPHE,
    BACKSLASH,
    CLOSING_BRACKET,
    DECIMAL,
    END,
    HASH,
    LESS_THAN,
    LETTER_E,
    LETTER_F,
    LETTER_X,
    LOWER_CASE,
    MINUS,
    OCTAL_OR_HEX,
    PLUS,
    POINT,
    QUOTE,
    REAL,
    ZERO,
)

_LETTERS: Final = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
_STARTS_A_NAME: Final = ByteSet(_LETTERS)
_IN_A_NAME: Final = ByteSet(_LETTERS + b"0123456789")
_IN_A_URL: Final = ByteSet(_LETTERS + b"0123456789-.~!$&()*+,;=%/")
_IN_A_WORD: Final = ByteSet(_LETTERS + b"0123456789.")
_HEX_DIGITS: Final = ByteSet(b"0123456789abcdefABCDEF")
_OCTAL_DIGITS: Final = ByteSet(b"01234567")
_WHITE_SPACE: Final = ByteSet(b" \t\n\v\f\r")
_IN_A_COMMENT: Final = all_but(b"\n\0")
_PLAIN_IN_A_STRING: Final = all_but(b"\n\0\\'\"")

_NAMES_AND_VALUES: Final = dict(zip(b"abfnrtv\\?'\"", b"\a\b\f\n\r\t\v\\?'\"", strict=True))
_NAMED_ESCAPES: Final = bytes([_NAMES_AND_VALUES.get(byte, 0) for byte in range(256)])
_ESCAPE: Final = re.compile(
    rb"""\\(?: (?P<named> [abfnrtv\\?'"] ) | (?P<octal> [0-7]{1,3} ) | [xX](?P<hex> [0-9a-fA-F]{1,2} )
    | u(?P<high> [dD][89abAB][0-9a-fA-F]{2} ) \\u(?P<low> [dD][c-fC-F][0-9a-fA-F]{2} )
    | (?!U0000[dD][89abAB]..\\u[dD][c-fC-F])  # A pair with one half in each form is refused, as the standard advises.
      (?P<unicode> u[0-9a-fA-F]{4} | U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4} ) )""",
    re.VERBOSE,
)
_USUAL_ESCAPES: Final = re.compile(rb"""(?:\\[0-3][0-7][0-7]|[^"'\\\n\0]{1,4096}|\\[nrt"'\\]){0,1024}""")
_STRETCH: Final = 1024

_BLOCK_START: Final = re.compile(rb"<<(\w+)[ \t\r]*\n")
_DEBUG_MARKER: Final = re.compile(rb"(?:goo\.gle|go)/\w+")
_BAD_URL: Final = re.compile(rb"^/|%(?![0-9a-fA-F]{2})")
_FULL_NAME: Final = re.compile(rb"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")


class TextScanner:
    """A position in the input. Each `read_` method expects that `peek` has passed the white space before its token.

    Attributes:
        has_escapes: Whether the string that was last read had any.
    """

    def __init__(self, data: bytes, position: int) -> None:
        self.data = data
        self.start_of_data = data  # Compiled, this is a pointer, which slices faster but checks no bounds.
        self.size = len(data)
        self.position = position
        self.has_escapes = False
        self.stretch = bytearray(_STRETCH)

    def byte_at(self, position: int) -> int:
        return self.data[position] if position < self.size else END

    def text_since(self, start: int) -> bytes:
        return self.start_of_data[start : self.position]

    def peek(self) -> int:
        """Pass over white space and comments, and return the first byte of the next token."""
        while self.position < self.size:
            byte = self.data[self.position]
            if byte > HASH:
                return byte
            if _WHITE_SPACE.contains[byte]:
                self.position = _WHITE_SPACE.skip(self.data, self.position + 1, self.size)
            elif byte == HASH:
                self.position = _IN_A_COMMENT.skip(self.data, self.position, self.size)
            else:
                return byte
        return END

    def accept(self, symbol: int) -> bool:
        """Pass over a symbol if it is next, and tell whether it was."""
        if self.peek() != symbol:
            return False
        self.position += 1
        return True

    def unexpected(self, expected: str) -> _faults.Fault:
        return _faults.unexpected(expected, self.data, self.position)

    def is_at_name(self) -> bool:
        return self.position < self.size and bool(_STARTS_A_NAME.contains[self.data[self.position]])

    def accept_name(self, name: bytes) -> bool:
        """Pass over a name if it is next, and tell whether it was."""
        end = self.position + len(name)
        if (
            end >= self.size
            or _IN_A_NAME.contains[self.data[end]]
            or not self.data.startswith(name, self.position)
        ):
            return False
        self.position = end
        return True

    def read_name(self) -> bytes:
        start = self.position
        self.position = _IN_A_NAME.skip(self.data, start, self.size)
        return self.start_of_data[start : self.position]

    def read_name_in_brackets(self) -> bytes:
        """Read an extension's name or an Any's URL. White space and comments may stand anywhere in it."""
        start = self.position
        self.position += 1
        pieces = []
        while not self.accept(CLOSING_BRACKET):
            start_of_piece = self.position
            self.position = _IN_A_URL.skip(self.data, start_of_piece, self.size)
            if self.position == start_of_piece:
                raise self.unexpected("']'")
            pieces.append(self.text_since(start_of_piece))
        name = b"".join(pieces)
        if not _FULL_NAME.fullmatch(name.rpartition(b"/")[2]) or _BAD_URL.search(name):
            raise _faults.Fault(f"{_faults.quoted(name)} is not an extension's name or a type's URL", start)
        return name

    def skip_debug_marker(self, start: int) -> bool:
        """C++ starts its debug strings with a marker such as `goo.gle/debugstr`. Pass over one at `start`."""
        marker = _DEBUG_MARKER.match(self.data, start)
        if marker:
            self.position = marker.end()
        return marker is not None

    def read_number(self, expected: str) -> int:
        """Pass over a number without a sign, and return its kind."""
        start = self.position
        position = DIGITS.skip(self.data, start, self.size)
        kind = DECIMAL
        if position > start + 1 and self.data[start] == ZERO:
            kind = OCTAL_OR_HEX
            position = _OCTAL_DIGITS.skip(self.data, start, self.size)
        elif self.byte_at(start) == ZERO and self.byte_at(position) | LOWER_CASE == LETTER_X:
            kind = OCTAL_OR_HEX
            position = _HEX_DIGITS.skip(self.data, start + 2, self.size)
            if position == start + 2:
                raise self.unexpected(expected)
        else:
            end_of_digits = position
            position = self._skip_fraction_and_exponent(start, position)
            if position == start:
                raise self.unexpected(expected)
            if position > end_of_digits:
                kind = REAL
        if position < self.size and _IN_A_WORD.contains[self.data[position]]:
            raise self.unexpected(expected)
        self.position = position
        return kind

    def _skip_fraction_and_exponent(self, start: int, position: int) -> int:
        """Given the digits that start a number, return where it ends. Return `start` if it is no number."""
        digit_count = position - start
        if self.byte_at(position) == POINT:
            position = DIGITS.skip(self.data, position + 1, self.size)
            digit_count = position - start - 1
        if digit_count == 0:
            return start
        if self.byte_at(position) | LOWER_CASE == LETTER_E:
            start_of_exponent = position + (2 if self.byte_at(position + 1) in (PLUS, MINUS) else 1)
            position = DIGITS.skip(self.data, start_of_exponent, self.size)
            if position <= start_of_exponent:
                return start
        if self.byte_at(position) | LOWER_CASE == LETTER_F:
            position += 1
        return position

    def real_since(self, start: int) -> float:
        """Return the value of the decimal number that was just read, which may end in `f`."""
        end = self.position
        if self.data[end - 1] | LOWER_CASE == LETTER_F:
            end -= 1
        return _decimals.real(self.data, start, end)

    def is_at_string(self) -> bool:
        byte = self.peek()
        if byte == LESS_THAN:
            return self.byte_at(self.position + 1) == LESS_THAN
        return byte in (QUOTE, APOSTROPHE)

    def read_strings(self, out: bytearray) -> None:
        """Append the value of a string, or of several in a row, which count as one."""
        self.has_escapes = False
        while self.is_at_string():
            if self.data[self.position] == LESS_THAN:
                out.extend(self._read_block())
            else:
                self._read_quoted(out)

    def _read_quoted(self, out: bytearray) -> None:
        quote = self.data[self.position]
        position = self.position + 1
        while True:
            end = _PLAIN_IN_A_STRING.skip(self.data, position, self.size)
            plain = self.start_of_data[position:end]
            out.extend(plain)
            byte = self.byte_at(end)
            if byte == quote:
                break
            if byte == BACKSLASH:
                self.has_escapes = True
                position = self._read_usual_escapes(end, out)
                if position == end:
                    position = _read_escape(self.data, end, out)
            elif byte in (QUOTE, APOSTROPHE):
                out.append(byte)
                position = end + 1
            else:
                raise _faults.Fault("this string has no closing quote on its line", self.position)
        self.position = end + 1

    def _read_usual_escapes(self, position: int, out: bytearray) -> int:
        """Take a stretch of a string that has only the escapes that printers write, and return where it ends.

        A large constant is millions of them. Python's own decoder reads just these as C++ does.
        """
        if not IS_COMPILED:
            stretch = _USUAL_ESCAPES.match(self.data, position)[0]  # type: ignore[index]
            out.extend(codecs.escape_decode(stretch)[0])
            return position + len(stretch)

        data, count = self.data, 0
        while count < _STRETCH and position + 4 <= self.size:
            byte = data[position]
            if _PLAIN_IN_A_STRING.contains[byte]:
                position += 1
            elif byte != BACKSLASH:
                break
            elif _NAMED_ESCAPES[data[position + 1]]:
                byte = _NAMED_ESCAPES[data[position + 1]]
                position += 2
            else:
                high, middle, low = (
                    data[position + 1] ^ ZERO,
                    data[position + 2] ^ ZERO,
                    data[position + 3] ^ ZERO,
                )
                if high > 3 or middle > 7 or low > 7:
                    break
                byte = high << 6 | middle << 3 | low
                position += 4
            self.stretch[count] = byte
            count += 1
        out.extend(self.stretch[:count])
        return position

    def _read_block(self) -> bytes:
        """Read the lines between `<<END` and `END`, as TensorFlow's api_def files have them."""
        start = _BLOCK_START.match(self.data, self.position)
        if not start:
            raise self.unexpected("a string")
        end = self.data.find(b"\n" + start[1], start.end() - 1)
        if end < 0:
            raise _faults.Fault(
                f"no line starts with {start[1].decode()[:60]} to end this block", self.position
            )
        self.position = end + 1 + len(start[1])
        return self.data[start.end() : end + 1].replace(b"\r\n", b"\n").removesuffix(b"\n")


def _read_escape(data: bytes, position: int, out: bytearray) -> int:
    """Append the value of any escape, given the position of its backslash, and return where it ends."""
    match = _ESCAPE.match(data, position)
    if not match:
        escape = _faults.quoted(data[position + 1 : position + 2])
        reason = f"a backslash before {escape} starts no valid escape; write a backslash as \\\\"
        raise _faults.Fault(reason, position)
    if match["named"]:
        out.append(_NAMED_ESCAPES[ord(match["named"])])
    elif match["octal"]:
        out.append(int(match["octal"], 8) & 0xFF)
    elif match["hex"]:
        out.append(int(match["hex"], 16))
    elif match["high"]:
        surrogates = bytes.fromhex((match["high"] + match["low"]).decode())
        out.extend(surrogates.decode("utf-16-be").encode())
    else:
        out.extend(chr(int(match["unicode"][1:], 16)).encode("utf-8", "surrogatepass"))
    return match.end()
