"""A window that slides over a stream of bytes."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import Any

from tfproto._io import _streams
from tfproto.errors import LimitError

CHUNK = 1 << 21
# Reads of this size stay in the processor's cache. They grow to CHUNK if items are large, so that few lie across two.
_FIRST_CHUNK = 1 << 19
_ITEMS_PER_CHUNK = 32
_TRUSTED = 1 << 21  # A size may be a false claim, so room for more is made only once this much has arrived.


class Window:
    """Holds the bytes that have arrived and are not yet used: `data[position:]`."""

    def __init__(self, chunks: Iterator[bytes], offset: int = 0) -> None:
        self.data = b""
        self.position = 0
        self._chunks = chunks
        self._returned: list[tuple[bytes, int]] = []  # Data and positions to go through first, from the last.
        self._base = offset
        self._end: int | None = None
        self._missing = 0
        self._ahead = _FIRST_CHUNK

    @classmethod
    def over(
        cls, stream: Any, offset: int = 0, wrap: Callable[[Iterator[bytes]], Iterator[bytes]] = iter
    ) -> Window:
        window: Window = cls(
            wrap(_streams.Reader(stream).chunks(lambda: window._missing, lambda: window._ahead)), offset
        )
        return window

    @property
    def offset(self) -> int:
        """The place in the stream of the first unused byte."""
        return self._base + self.position

    @property
    def available(self) -> int:
        return len(self.data) - self.position

    def ends_before(self, size: int) -> bool:
        """Tell, without reading, whether the stream is already known to have fewer than `size` bytes left."""
        return self._end is not None and self._end - self.offset < size

    def _next(self, missing: int) -> tuple[bytes, int] | None:
        if self._returned:
            return self._returned.pop()
        self._missing = min(missing, CHUNK)
        chunk = next(self._chunks, None)
        return None if chunk is None else (chunk, 0)

    def _show(self, data: bytes, position: int, offset: int) -> None:
        self.data, self.position, self._base = data, position, offset - position

    def need(self, size: int) -> bool:
        """Read until `size` bytes are available, and tell whether the stream had that many."""
        missing = size - self.available
        if missing <= 0:
            return True
        parts = [(self.data, self.position)] if self.available else []
        while missing > 0 and (part := self._next(missing)):
            parts.append(part)
            missing -= len(part[0]) - part[1]
        if len(parts) == 1:
            self._show(*parts[0], self.offset)
        else:
            self._show(b"".join(memoryview(data)[position:] for data, position in parts), 0, self.offset)
        return missing <= 0

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end."""
        self.need(size)
        return self.data[self.position : self.position + size]

    def take(self, size: int) -> bytes:
        """Use up the next `size` bytes, or fewer at the end. They are copied once, however many they are.

        Raises:
            LimitError: They do not fit in memory. None has been used.
        """
        if size <= self.available:
            self.position += size
            return self.data[self.position - size : self.position]
        self._ahead = min(max(self._ahead, _ITEMS_PER_CHUNK * size), CHUNK)
        head = b"".join(self._pieces(min(size, _TRUSTED)))
        if size <= _TRUSTED or len(head) < _TRUSTED:
            return head
        try:
            buffer = io.BytesIO(bytes(size))  # The pages are not touched until they are written.
        except (MemoryError, OverflowError):
            self.put_back(head)
            raise LimitError(f"an item of {size:,} bytes does not fit in memory") from None
        buffer.write(head)
        buffer.writelines(self._pieces(size - len(head)))
        buffer.truncate()
        return buffer.getvalue()

    def _pieces(self, size: int) -> Iterator[memoryview]:
        while size:
            if self.available:
                piece = memoryview(self.data)[self.position : self.position + size]
                self.position += len(piece)
                size -= len(piece)
                yield piece
            elif part := self._next(size):
                self._show(*part, self.offset)
            else:
                self._end = self.offset
                return

    def put_back(self, data: bytes) -> None:
        """Undo the latest `take`, which returned `data`."""
        if len(data) <= self.position:
            self.position -= len(data)
        else:
            self._returned.append((self.data, self.position))
            self._show(data, 0, self.offset - len(data))
