"""The sorted table (LevelDB's format) that holds a V2 index, or a whole V1 checkpoint.

`_table_writer` writes it.
"""

from __future__ import annotations

import operator
import struct
from bisect import bisect_left
from collections.abc import Callable

from tfproto import _kernel, _wire
from tfproto._io._files import RandomFile
from tfproto._io._location import Location
from tfproto._wire import _varint
from tfproto.errors import ChecksumError, DecodeError, LimitError, TruncatedError, located
from tfproto.formats._finding._layout import TABLE_MAGIC as MAGIC
from tfproto.formats._recordio import _crc, _snappy
from tfproto.formats.checkpoints._storage import _entries

FOOTER_SIZE = 48
_TRAILER = struct.Struct("<BI")
PLAIN, _SNAPPY = 0, 1
BLOCK_SIZE = 262_144
# Keys share prefixes, so a block's keys can be longer than the block. TensorFlow's are at most 16 times so.
_MAX_KEY_EXPANSION = 256

Handle = tuple[int, int]


class Table:
    """Reads a table. Every block is checked against its checksum, and every key against its neighbours."""

    def __init__(self, path: Location, opener: Callable[[Location], RandomFile], max_size: int) -> None:
        self.path = path
        self._opener = opener
        self._max_size = max_size
        self._cached: tuple[int, dict[bytes, bytes]] = (-1, {})
        with located(path):
            metaindex, index = self._footer()
            self._block(metaindex)
            entries = self._block(index)
            self._separators = list(entries)
            self._handles = [_decode_handle(value, 0)[0] for value in entries.values()]

    def _footer(self) -> tuple[Handle, Handle]:
        file = self._opener(self.path)
        size = file.size
        footer = file.read(max(0, size - FOOTER_SIZE), min(size, FOOTER_SIZE))
        if len(footer) < FOOTER_SIZE or not footer.endswith(MAGIC):
            _entries.refuse_lfs_file(file)
            if len(footer) == FOOTER_SIZE and sum(map(operator.ne, footer[-8:], MAGIC)) == 1:
                raise ChecksumError("the table's magic number is damaged", offset=size - len(MAGIC))
            raise TruncatedError("no table footer: the file is cut short, or is not part of a checkpoint")
        # The footer has no checksum, but all of it follows from the layout.
        damaged = ChecksumError("the table's footer is damaged", offset=size - FOOTER_SIZE)
        try:
            metaindex, position = _decode_handle(footer, 0)
            index, position = _decode_handle(footer, position)
        except DecodeError:
            raise damaged from None
        end = size - FOOTER_SIZE - _TRAILER.size
        if max(sum(metaindex), sum(index)) > end or any(footer[position : -len(MAGIC)]):
            raise damaged
        return metaindex, index

    def entries(self) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for number in range(len(self._handles)):
            found.update(self._data_block(number))
        return found

    def get(self, key: bytes) -> bytes:
        number = bisect_left(self._separators, key)
        if number == len(self._handles):
            return b""
        cached_number, entries = self._cached
        if cached_number != number:
            entries = self._data_block(number)
            if self._handles[number][1] < 4 * BLOCK_SIZE:
                self._cached = number, entries
        return entries.get(key, b"")

    def _data_block(self, number: int) -> dict[bytes, bytes]:
        with located(self.path, offset=self._handles[number][0]):
            entries = self._block(self._handles[number])
            too_early = entries and number and next(iter(entries)) <= self._separators[number - 1]
            if too_early or next(reversed(entries), b"") > self._separators[number]:
                raise DecodeError("a table block's keys disagree with the index")
        return entries

    def _block(self, handle: Handle) -> dict[bytes, bytes]:
        file, (offset, size) = self._opener(self.path), handle
        file.require(offset, size + _TRAILER.size)
        if size > self._max_size:
            raise _wire.too_large(size, self._max_size, "table block")
        stored = file.read(offset, size + _TRAILER.size)
        kind, checksum = _TRAILER.unpack_from(stored, size)
        if _crc.masked(memoryview(stored)[: size + 1]) != checksum:
            raise ChecksumError("a table block does not match its checksum", offset=offset)
        if kind == _SNAPPY:
            stored = _snappy.expand(stored[:size], self._max_size)
            size = len(stored)
        elif kind != PLAIN:
            raise DecodeError(f"a table block has the unknown compression {kind}")
        return parse_block(stored, size)


def parse_block(block: bytes, size: int) -> dict[bytes, bytes]:
    """Return the entries, in order, of the block that is the first `size` bytes of `block`."""
    # The entries are followed by the 4-byte offsets of the restart points, and then by the count of those.
    restart_count = int.from_bytes(block[max(0, size - 4) : size], "little")
    end = size - 4 * (restart_count + 1)
    if end < 0:
        raise DecodeError("a table block is smaller than its restart list")
    allowance = _MAX_KEY_EXPANSION * size
    if _kernel.loops and (parsed := _kernel.loops.table_entries(block, end, allowance)):
        return parsed  # type: ignore[no-any-return]

    entries: dict[bytes, bytes] = {}  # The kernel declines whatever is wrong, and this loop says what it is.
    previous_key, position = b"", 0
    while position < end:
        # Three varints: how much of the previous key is shared, the size of the key's rest, and that of the value.
        shared, rest_size, value_size = block[position : position + 3]
        if shared | rest_size | value_size < 0x80:
            position += 3
        else:
            shared, position = _varint.decode(block, position)
            rest_size, position = _varint.decode(block, position)
            value_size, position = _varint.decode(block, position)
            allowance -= min(shared, len(previous_key))
            if allowance < 0:
                raise LimitError(f"a table block's keys are over {_MAX_KEY_EXPANSION} times its size")
        value_start = position + rest_size
        key = previous_key[:shared] + block[position:value_start]
        position = value_start + value_size
        if position > end or shared > len(previous_key):
            raise DecodeError("a table entry runs past its block or its previous key")
        if entries and key <= previous_key:
            raise DecodeError("a table's keys are out of order")
        entries[key] = block[value_start:position]
        previous_key = key
    return entries


def _decode_handle(data: bytes, position: int) -> tuple[Handle, int]:
    offset, position = _varint.decode(data, position)
    size, position = _varint.decode(data, position)
    return (offset, size), position
