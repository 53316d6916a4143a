"""The one reader of gzip and zlib data. Unlike `gzip.GzipFile` it is fed pieces, so reading can resume."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from typing import Any

from tfproto.errors import ChecksumError, DecodeError, TruncatedError

MAGIC = b"\x1f\x8b\x08"
GZIP_BITS, ZLIB_BITS = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS
"""What zlib takes as `wbits` for each of the two framings."""

# At the end of a member zlib copies the input that it has not used. So the steps start small, or a file of many
# tiny members would take quadratic time.
_FIRST_STEP, _LAST_STEP = 1 << 12, 1 << 17
_ZEROS = re.compile(rb"\x00*")
_FAILED_CHECKS = ("incorrect data check", "incorrect length check")


class Expander:
    """Expands one member after another, and skips the zeros with which tape and archive tools pad them.

    Args:
        name: What errors call the data.
        library: `zlib`, or a faster module with its interface.
        bits: `GZIP_BITS` or `ZLIB_BITS`.
        piece_size: The most bytes to yield at a time.

    Attributes:
        after_fault: When `feed` has raised, the rest of what it was given. Feeding goes on with a new member.
    """

    def __init__(
        self, name: str = "compressed", library: Any = zlib, bits: int = GZIP_BITS, piece_size: int = 1 << 16
    ) -> None:
        self._name, self._library, self._bits, self._piece_size = name, library, bits, piece_size
        self._member: Any = None
        self._has_begun = False
        self._step = _FIRST_STEP
        self.after_fault = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what `data` expands to. All that lies before a fault is yielded before the error is raised."""
        position, largest_step = 0, _LAST_STEP
        while True:
            if self._member is None:
                if self._has_begun and (zeros := _ZEROS.match(data, position)):
                    position = zeros.end()
                if position == len(data):
                    return
                self._member = self._library.decompressobj(self._bits)
                self._has_begun, self._step = True, _FIRST_STEP

            member, step = self._member, data[position : position + self._step]
            before = member.copy()
            try:
                piece = member.decompress(step, self._piece_size)
            except self._library.error as error:
                if len(step) > 1:  # The call's good output is lost with it, so close in on the fault.
                    self._member = before
                    self._step = largest_step = len(step) // 2
                    continue
                self._member, self.after_fault = None, data[position + len(step) :]
                raise self._damaged(error) from None

            position += len(step) - len(member.unused_data if member.eof else member.unconsumed_tail)
            self._step = min(2 * self._step, largest_step)
            if member.eof:
                self._member = None
            if piece:
                yield piece
            if position == len(data) and len(piece) < self._piece_size:
                return

    def _damaged(self, error: Exception) -> DecodeError:
        detail = str(error).rpartition(": ")[2]
        kind = ChecksumError if detail in _FAILED_CHECKS else DecodeError
        return kind(f"the {self._name} data is damaged: {detail}")

    def close(self) -> None:
        """Raise unless the input ended between members."""
        if self._member is not None:
            raise TruncatedError(f"the {self._name} data is cut short")
