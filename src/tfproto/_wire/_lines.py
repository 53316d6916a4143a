"""Split bytes into the lines of JSON Lines. It stands in for `_framing.Framer`, and like that does no I/O."""

from __future__ import annotations

import codecs
import re
from typing import Any

from tfproto._wire import check_limit, too_large
from tfproto.errors import DecodeError

# One message in JSON never has an object straight after another, with no comma between them.
_TWO_LINES = rb'(?:\xef\xbb\xbf)?\s*\{ *(?:"[^\x00\n]*)?\}[ \t\r]*\n\s*\{ *["}]'


def is_json_lines(head: bytes) -> bool:
    """Tell whether data starts with a line that is one JSON object, and then with another object."""
    return bool(re.match(_TWO_LINES, head))


def refuse_json_lines(head: bytes) -> None:
    if is_json_lines(head):
        raise DecodeError("this is JSON Lines, with a message on each line; read it with tfproto.read_jsonl")


def is_blank(line: bytes) -> bool:
    """An editor may put a byte order mark before a first line that is otherwise empty."""
    return not line.removeprefix(codecs.BOM_UTF8).strip()


class LineFramer:
    """Takes bytes in pieces of any size, and gives back each line that is not blank, after its number.

    Attributes:
        unfinished: What has arrived after the lines that were returned.
        index, offset: How many messages and bytes come before that.
    """

    def __init__(self, max_size: int) -> None:
        check_limit(max_size)
        self.max_size = max_size
        self.unfinished = bytearray()
        self.index = self.offset = 0
        self._line_count = 0
        self._offsets: list[int] = []  # Of the lines last returned.

    def needed(self) -> int:
        """Return how many more bytes, at the least, complete the next line. Raise if it is too long."""
        if len(self.unfinished) > self.max_size:
            error = too_large(self.max_size + 1, self.max_size, "line")
            error.reason = f"line {self._line_count + 1}: {error.reason}"
            raise self.locate_next(error)
        return 1

    def feed(self, data: bytes, *, tagged: bool = False) -> list[Any]:
        """Return the number and the bytes of each line that `data` completes."""
        self.unfinished += data
        if b"\n" not in data:
            return []
        numbered_lines, self._offsets, position = [], [], 0
        for line in bytes(self.unfinished).split(b"\n")[:-1]:
            if len(line) > self.max_size:
                break  # It stays unfinished, for `needed` to refuse after the lines before it.
            self._line_count += 1
            if not is_blank(line):
                numbered_lines.append((self._line_count, line))
                self._offsets.append(self.offset + position)
            position += len(line) + 1
        self.index += len(numbered_lines)
        self.offset += position
        del self.unfinished[:position]
        return numbered_lines

    def implied_ending(self) -> bytes:
        """Return what the input may leave out at its end: the last line needs no line break."""
        return b"\n" if self.unfinished else b""

    def close(self) -> None:
        """Do nothing. The input cannot end inside a line, since `implied_ending` finishes the last."""

    def offset_of(self, number: int) -> int:
        """Return where one of the lines last returned starts, or where they all end."""
        return self._offsets[number] if number < len(self._offsets) else self.offset

    def locate(self, error: DecodeError, number: int) -> DecodeError:
        """Give an error the place of one of the lines last returned."""
        return error.at(index=self.index - len(self._offsets) + number, offset=self._offsets[number])

    def locate_next(self, error: DecodeError) -> DecodeError:
        """Give an error the place of the line that is not yet complete."""
        return error.at(index=self.index, offset=self.offset)
