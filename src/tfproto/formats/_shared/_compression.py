"""The three ways in which TensorFlow compresses a whole file."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tfproto import _wire
from tfproto._wire import _varint
from tfproto.errors import ChecksumError, DecodeError, TruncatedError
from tfproto.formats._shared import _snappy
from tfproto.formats._shared._window import CHUNK, Window

GZIP, ZLIB, SNAPPY = "GZIP", "ZLIB", "SNAPPY"
HEAD_SIZE = 12

_WINDOW_BITS = {GZIP: 31, ZLIB: 15}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_SNAPPY_BLOCK = 262_144  # TensorFlow cannot read a block that expands to more.
_INFLATE_STEP = 1 << 14  # Each new member copies the unused input, so this stays small.

Report = Callable[[DecodeError], object]


def throw(error: DecodeError) -> None:
    """The `Report` that does not go on after a fault."""
    raise error


def named(compression: str | None) -> str | None:
    """Check a caller's choice, in any letter case."""
    name = str(compression or "NONE").upper()
    if name not in ("NONE", GZIP, ZLIB, SNAPPY):
        raise ValueError(f"compression must be None, 'GZIP', 'ZLIB' or 'SNAPPY', not {compression!r}")
    return None if name == "NONE" else name


def recognise(head: bytes) -> str | None:
    """Name the compression that a file's first HEAD_SIZE bytes fit. A plain file may fit too: rule that out first."""
    if head.startswith(_GZIP_MAGIC):
        return GZIP
    with suppress(zlib.error):
        if len(head) >= 2:
            zlib.decompressobj().decompress(head)
            return ZLIB
    with suppress(DecodeError):
        stored, (expanded, start) = int.from_bytes(head[:4], "big"), _varint.decode(head, 4)
        # The bounds are snappy's own. A block starts with a literal, whose two low bits are zero.
        if (
            0 < expanded <= stored * _snappy.MAX_RATIO
            and stored <= 32 + expanded * 7 // 6
            and not any(b & 3 for b in head[start:][:1])
        ):
            return SNAPPY
    return None


def expand(stored: Window, compression: str, max_size: int, report: Report = throw) -> Iterator[bytes]:
    """Yield the expanded bytes. If `report` returns, go on at the next gzip member or snappy block."""
    if compression == SNAPPY:
        yield from _expand_snappy(stored, max_size, report)
        return
    while stored.need(1):
        try:
            yield from _inflate(stored, compression)
        except DecodeError as error:
            report(error)
            if compression != GZIP or not _skip_to(stored, _GZIP_MAGIC):
                return
        while stored.peek(1) == b"\0":  # Tape and archive tools pad files with zeros.
            stored.position = len(stored.data) - len(stored.data[stored.position :].lstrip(b"\0"))


def _inflate(stored: Window, compression: str) -> Iterator[bytes]:
    inflater: Any = zlib.decompressobj(_WINDOW_BITS[compression])
    step = _INFLATE_STEP
    while not inflater.eof:
        stored.need(1)
        data, before = stored.data[stored.position : stored.position + step], inflater.copy()
        try:
            expanded = inflater.decompress(data, CHUNK)
        except zlib.error as error:
            if len(data) > 1:  # The call's good output is lost with it, so close in on the fault.
                inflater, step = before, len(data) // 2
                continue
            stored.position += len(data)
            detail = str(error).rpartition(": ")[2]
            kind = (
                ChecksumError if detail in ("incorrect data check", "incorrect length check") else DecodeError
            )
            raise kind(f"the {compression} data is damaged: {detail}") from None
        stored.position += len(data) - len(inflater.unused_data if inflater.eof else inflater.unconsumed_tail)
        if expanded:
            yield expanded
        elif not data:
            raise TruncatedError(f"the {compression} data is cut short")


def _skip_to(stored: Window, magic: bytes) -> bool:
    while stored.need(len(magic)):
        found = stored.data.find(magic, stored.position)
        stored.position = found if found >= 0 else len(stored.data) - len(magic) + 1
        if found >= 0:
            return True
    return False


def _expand_snappy(stored: Window, max_size: int, report: Report) -> Iterator[bytes]:
    # A block holds at most one record that is larger than the usual block, with its framing.
    max_size += _SNAPPY_BLOCK
    while prefix := stored.take(4):
        size = int.from_bytes(prefix, "big")
        if size > 2 * max_size:
            report(_wire.too_large(size, max_size, "snappy block"))
            return
        if len(prefix) < 4 or not stored.need(size):
            report(TruncatedError("the SNAPPY data is cut short"))
            return
        try:
            expanded = _snappy.expand(stored.take(size), max_size)
        except DecodeError as error:
            report(error)
            if not size:  # Zeros where blocks should be: each four would be another fault.
                return
        else:
            yield expanded


class Compressor:
    """Compresses a file piece by piece, or with no compression passes it through."""

    def __init__(self, compression: str | None) -> None:
        self._compression = compression
        self._deflater = (
            zlib.compressobj(wbits=_WINDOW_BITS[compression]) if compression in (GZIP, ZLIB) else None
        )
        self._pending = bytearray()

    def compress(self, data: bytes) -> bytes:
        if self._compression != SNAPPY:
            return self._deflater.compress(data) if self._deflater else data
        self._pending += data
        return self._snappy_blocks(len(self._pending) // _SNAPPY_BLOCK * _SNAPPY_BLOCK)

    def flush(self, *, final: bool) -> bytes:
        if self._deflater:
            return self._deflater.flush(zlib.Z_FINISH if final else zlib.Z_SYNC_FLUSH)
        return self._snappy_blocks(len(self._pending))

    def _snappy_blocks(self, size: int) -> bytes:
        blocks = [
            _snappy.compress(self._pending[i : i + _SNAPPY_BLOCK]) for i in range(0, size, _SNAPPY_BLOCK)
        ]
        del self._pending[:size]
        return b"".join(len(block).to_bytes(4, "big") + block for block in blocks)
