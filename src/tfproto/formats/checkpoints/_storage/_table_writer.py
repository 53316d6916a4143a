"""Write the sorted table that `_table` reads, as the same bytes that TensorFlow would."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import BinaryIO

from tfproto._wire import _varint
from tfproto.formats._finding._layout import TABLE_MAGIC
from tfproto.formats._recordio import _crc
from tfproto.formats.checkpoints._storage._table import BLOCK_SIZE, FOOTER_SIZE, PLAIN

_RESTART_INTERVAL = 16


class _Block:
    """Gathers the entries of one block.

    An entry leaves out the start that its key shares with the key before it. Every so many entries comes a
    restart point, which has its whole key, and the block ends with the offsets of those.
    """

    def __init__(self, restart_interval: int) -> None:
        self.count = 0
        self.last_key = b""
        self._interval = restart_interval
        self._data = bytearray()
        self._restarts = [0]

    def size(self) -> int:
        """Return the size that it will have without its trailer."""
        return len(self._data) + 4 * len(self._restarts) + 4

    def add(self, key: bytes, value: bytes) -> None:
        shared = 0
        if self.count % self._interval:
            shared = _shared_length(self.last_key, key)
        elif self.count:
            self._restarts.append(len(self._data))
        self._add_size(shared)
        self._add_size(len(key) - shared)
        self._add_size(len(value))
        self._data.extend(key[shared:])
        self._data.extend(value)
        self.count += 1
        self.last_key = key

    def _add_size(self, size: int) -> None:
        if size < 0x80:
            self._data.append(size)
        else:
            self._data.extend(_varint.encode(size))

    def finish(self) -> bytearray:
        """Return the block with its trailer: a byte for its compression, and its checksum."""
        count = len(self._restarts)
        self._data.extend(struct.pack(f"<{count + 1}IB", *self._restarts, count, PLAIN))
        self._data.extend(struct.pack("<I", _crc.masked(self._data)))
        return self._data


class _Output:
    """A file that blocks are written to, one after another."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offset = 0

    def write(self, block: _Block) -> bytes:
        """Write a block, and return its handle, which is its offset and size."""
        handle = _varint.encode(self._offset) + _varint.encode(block.size())
        data = block.finish()
        self._file.write(data)
        self._offset += len(data)
        return handle


def write(file: BinaryIO, entries: Iterable[tuple[bytes, bytes]]) -> None:
    """Write entries, which are in ascending order of key."""
    output = _Output(file)
    index, block = _Block(1), _Block(_RESTART_INTERVAL)
    for key, value in entries:
        needs_own_block = len(key) + len(value) >= 2 * BLOCK_SIZE
        if block.count and (needs_own_block or block.size() >= BLOCK_SIZE):
            index.add(_separator(block.last_key, key), output.write(block))
            block = _Block(_RESTART_INTERVAL)
        block.add(key, value)
    if block.count:
        index.add(_successor(block.last_key), output.write(block))

    metaindex_handle = output.write(_Block(1))  # TensorFlow keeps nothing in it.
    index_handle = output.write(index)
    file.write((metaindex_handle + index_handle).ljust(FOOTER_SIZE - len(TABLE_MAGIC), b"\0") + TABLE_MAGIC)


def _shared_length(one: bytes, other: bytes) -> int:
    most = min(len(one), len(other))
    length = 0
    while length < most and one[length] == other[length]:
        length += 1
    return length


def _separator(last: bytes, following: bytes) -> bytes:
    """Return a short key that is at least a block's last, and less than the next block's first."""
    common = _shared_length(last, following)
    if common < len(last) and last[common] + 1 < following[common]:
        return last[:common] + bytes([last[common] + 1])
    return last


def _successor(last: bytes) -> bytes:
    """Return a short key that is at least the table's last."""
    start = len(last) - len(last.lstrip(b"\xff"))
    if start == len(last):
        return last
    return last[:start] + bytes([last[start] + 1])
