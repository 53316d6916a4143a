"""Pass over a run of bytes of one class, such as digits or white space."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Final

IS_COMPILED: Final = not __file__.endswith(".py")
"""A loop over bytes is the fastest way when it is compiled, and the slowest when it is not."""


class ByteSet:
    def __init__(self, members: Iterable[int]) -> None:
        listed = bytes(members)
        self.contains = bytes([byte in listed for byte in range(256)])
        self.match_run = None if IS_COMPILED else re.compile(b"[%b]*" % re.escape(listed)).match

    def skip(self, data: bytes, position: int, end: int) -> int:
        """Return the position of the first byte from `position` on that is not in the set, or `end`."""
        if self.match_run is not None:
            return self.match_run(data, position, end).end()  # type: ignore[union-attr]
        if position < 0 or end > len(data):
            raise IndexError("a run of bytes lies outside the data")
        start_of_data = (
            data  # Compiled, this is a pointer, so the bounds are checked once and not for each byte.
        )
        for index in range(position, end):
            if not self.contains[start_of_data[index]]:
                return index
        return end


def all_but(excluded: bytes) -> ByteSet:
    return ByteSet([byte for byte in range(256) if byte not in excluded])


DIGITS: Final = ByteSet(b"0123456789")
