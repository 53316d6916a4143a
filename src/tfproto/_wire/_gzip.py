"""Expand gzip from pieces that the caller supplies. `gzip.GzipFile` must do the reading, and cannot resume it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from tfproto.errors import ChecksumError, DecodeError, TruncatedError

MAGIC = b"\x1f\x8b\x08"
_PIECE = 1 << 16


class Expander:
    """Expands one member after another, and skips the zeros that may pad them."""

    def __init__(self) -> None:
        self._member: zlib._Decompress | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield what `data` expands to, in small pieces however much that is."""
        while self._member or (data := data.lstrip(b"\0")):
            member = self._member = self._member or zlib.decompressobj(16 + zlib.MAX_WBITS)
            try:
                piece = member.decompress(data, _PIECE)
            except zlib.error as error:
                kind = ChecksumError if "data check" in str(error) else DecodeError
                raise kind(f"the compressed data is damaged: {error}") from None
            yield piece
            if member.eof:
                self._member, data = None, member.unused_data
            elif not (data := member.unconsumed_tail) and len(piece) < _PIECE:
                return

    def close(self) -> None:
        """Raise unless the input ended between members."""
        if self._member:
            raise TruncatedError("the compressed data is cut short")
