"""Serve many small reads from a few large requests."""

from __future__ import annotations

from collections.abc import Callable

_NEAR = 1 << 20  # A read this close to bytes that we hold is taken for one of a series.
_LEAST_AHEAD = 1 << 18  # This much takes less time than one more request.
_MOST_AHEAD = 1 << 24
_MOST_BYTES = 1 << 25
_MOST_BLOCKS = 16


class RangeCache:
    """Holds the last blocks fetched from one file. How far it reads ahead follows how much of them was used.

    So a series of reads takes few requests, and scattered reads fetch only what they ask for.
    It needs no lock, since a race between threads costs only a request. fsspec's caches have blocks of one size.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], ahead: int = 0) -> None:
        self.blocks: tuple[tuple[int, bytes], ...] = ()
        """Offsets with their bytes, newest first."""
        self._fetch = fetch
        self._earned = ahead
        self._requests = 0

    def clear(self) -> None:
        self.blocks = ()

    def holds(self, offset: int) -> bool:
        return any(start <= offset < start + len(data) for start, data in self.blocks)

    def read_at(self, buffer: memoryview, offset: int, file_size: int) -> int:
        blocks = self.blocks
        for start, data in blocks:
            if start <= offset < start + len(data):
                count = copy_into(buffer, data, offset - start)
                self._earned += 3 * count
                return count
        if offset >= file_size or not buffer:
            return 0
        if file_size <= min(self._requests * _NEAR // 2, _MOST_BYTES) and self._requests > 2:
            start, stop = 0, file_size  # The waits so far have taken as long as the whole file will.
        else:
            start, stop = self._range(offset, min(len(buffer), _MOST_BYTES), file_size)
        self._requests += 1
        data = self._fetch(start, stop)
        kept = [(start, data), *blocks[: _MOST_BLOCKS - 1]]
        while sum(len(block) for _, block in kept) > _MOST_BYTES and len(kept) > 1:
            kept.pop()
        count = copy_into(buffer, data, offset - start)
        self.blocks, self._earned = tuple(kept), 3 * count
        return count

    def _range(self, offset: int, size: int, file_size: int) -> tuple[int, int]:
        """Widen a read within the gap between the blocks on either side, away from the one that it is near."""
        low = max((start + len(data) for start, data in self.blocks if start <= offset), default=0)
        high = min((start for start, _ in self.blocks if start > offset), default=file_size)
        stop = min(offset + size, high)
        ahead = min(_LEAST_AHEAD + self._earned, _MOST_AHEAD)
        if not offset or (low and offset - low <= _NEAR) or (self._earned and not self.blocks):
            return offset, min(max(stop, offset + ahead), high)
        if high < file_size and high - stop <= _NEAR:
            return max(min(offset, stop - ahead), low), high
        return offset, stop


def copy_into(buffer: memoryview, data: bytes | memoryview, start: int) -> int:
    part = memoryview(data)[start : start + len(buffer)]
    buffer[: len(part)] = part
    return len(part)
