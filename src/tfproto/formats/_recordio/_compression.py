"""The three ways in which TensorFlow compresses a whole file."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from zlib_ng import zlib_ng

from tfproto import _wire
from tfproto._io import _names
from tfproto._io._location import is_path
from tfproto._wire import _gzip, _varint
from tfproto.errors import DecodeError, Remedy, TruncatedError, UnsupportedError, UsageError
from tfproto.formats._recordio import _snappy
from tfproto.formats._recordio._window import CHUNK, Window

GZIP, ZLIB, SNAPPY = "GZIP", "ZLIB", "SNAPPY"
HEAD_SIZE = 12

_WINDOW_BITS = {GZIP: _gzip.GZIP_BITS, ZLIB: _gzip.ZLIB_BITS}
_LEVEL = 5  # With zlib-ng, the size is within about 1% of TensorFlow's, in a third of the time.
_SNAPPY_BLOCK = 262_144  # TensorFlow cannot read a block that expands to more.
_FOREIGN = {
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
    "snappy's own stream format": rb"\xff\x06\x00\x00sNaPpY",
}

Report = Callable[[DecodeError], object]


def throw(error: DecodeError) -> None:
    """The `Report` that does not go on after a fault."""
    raise error


def checked_name(compression: str | None) -> str | None:
    """Check a caller's choice, in any letter case."""
    name = str(compression or "NONE").upper()
    if name not in ("NONE", GZIP, ZLIB, SNAPPY):
        raise UsageError(f"compression must be None, 'GZIP', 'ZLIB' or 'SNAPPY', not {compression!r}")
    return None if name == "NONE" else name


def for_writing(target: Any, compression: str | None) -> str | None:
    """Return how a file is to be compressed: as the caller chose, or else as its name says."""
    chosen = checked_name(compression)
    stated = _names.compression_of(target) if is_path(target) else None
    if stated is None:
        return chosen
    if stated not in (GZIP, ZLIB, SNAPPY):
        reason = f"the name means {stated}, which TensorFlow does not read; end it in .gz instead"
        raise UsageError(reason, path=target)
    if compression is not None and chosen != stated:
        reason = f"the name means {stated}, not {chosen or 'plain records'}; choose another name"
        raise UsageError(reason, path=target, remedies=[Remedy("compression", stated, "to keep this one")])
    return stated


def by_head(head: bytes) -> str | None:
    """Name the compression that a file's first HEAD_SIZE bytes fit. A plain file may fit too: rule that out first."""
    if head.startswith(_gzip.MAGIC):
        return GZIP
    with suppress(zlib.error):
        if len(head) >= 2:
            zlib.decompressobj().decompress(head)
            return ZLIB
    return SNAPPY if _snappy_size(head) else None


def _snappy_size(head: bytes) -> int:
    """Return the expanded size, if bytes start like a snappy block after its stored size; otherwise 0."""
    try:
        stored, (expanded, start) = int.from_bytes(head[:4], "big"), _varint.decode(head, 4)
    except DecodeError:
        return 0
    # The bounds are snappy's own. A block starts with a literal, whose two low bits are zero.
    fits = expanded <= stored * _snappy.MAX_RATIO and stored <= 32 + expanded * 7 // 6
    return expanded if fits and not any(tag & 3 for tag in head[start : start + 1]) else 0


def foreign(head: bytes) -> str | None:
    """Name a compression that TensorFlow does not read, by a file's first bytes. Rule out a plain file first."""
    for name, magic in _FOREIGN.items():
        if re.match(magic, head):
            return name
    # Hadoop puts the expanded size of a group of blocks before what would be TensorFlow's framing.
    # A group has a second block only if its first fills Hadoop's buffer.
    group, first = int.from_bytes(head[:4], "big"), _snappy_size(head[4:])
    if (0 < first == group or 1 << 14 < first < group) and not by_head(head[:HEAD_SIZE]):
        return "Hadoop's snappy"
    return None


def refuse_foreign(head: bytes) -> None:
    if name := foreign(head):
        raise UnsupportedError(
            f"the data is compressed with {name}, not with GZIP, ZLIB or TensorFlow's SNAPPY; expand it first"
        )


def expand(stored: Window, compression: str, max_size: int, report: Report = throw) -> Iterator[bytes]:
    """Yield the expanded bytes. If `report` returns, go on at the next gzip member or snappy block."""
    refuse_foreign(stored.peek(HEAD_SIZE))
    if compression == SNAPPY:
        yield from _expand_snappy(stored, max_size, report)
        return
    expander = _gzip.Expander(compression, zlib_ng, _WINDOW_BITS[compression], CHUNK)
    while stored.need(1):
        try:
            yield from expander.feed(stored.take(stored.available))
        except DecodeError as error:
            report(error)
            stored.put_back(expander.after_fault)
            if compression != GZIP or not _skip_to(stored, _gzip.MAGIC):
                return
    try:
        expander.close()
    except DecodeError as error:
        report(error)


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
        block = stored.take(size)
        if len(prefix) < 4 or len(block) < size:
            report(TruncatedError("the SNAPPY data is cut short"))
            return
        try:
            expanded = _snappy.expand(block, max_size)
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
            zlib_ng.compressobj(_LEVEL, wbits=_WINDOW_BITS[compression])
            if compression in (GZIP, ZLIB)
            else None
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
