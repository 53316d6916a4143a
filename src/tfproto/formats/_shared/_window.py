"""A window that slides over a stream of bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tfproto._io import _streams

CHUNK = 1 << 20
_LARGE = 1 << 16
_LITTLE = 64  # Enough for the next header.


class Window:
    """Holds the bytes that have arrived and are not yet used: `data[position:]`."""

    def __init__(self, chunks: Iterator[bytes], offset: int = 0) -> None:
        self.data = b""
        self.position = 0
        self._chunks = chunks
        self._base = offset
        self._missing = 0
        self._ahead = CHUNK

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

    def need(self, size: int) -> bool:
        """Read until `size` bytes are available, and tell whether the stream had that many."""
        self._missing = size - self.available
        if self._missing > 0:
            # Between large items, reading far ahead only makes more to copy, and outside the cache.
            self._ahead = self._missing + _LITTLE if size >= _LARGE else CHUNK
            parts: list[Any] = []
            for chunk in self._chunks:
                parts.append(chunk)
                self._missing -= len(chunk)
                if self._missing <= 0:
                    break
            if parts:
                unused = [memoryview(self.data)[self.position :]] if self.available else []
                self.data, self._base, self.position = b"".join(unused + parts), self.offset, 0
        return self._missing <= 0

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at the end."""
        self.need(size)
        return self.data[self.position : self.position + size]

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        self.position += len(data)
        return data
