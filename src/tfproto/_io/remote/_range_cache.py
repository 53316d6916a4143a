"""Serve many small reads from a few large requests."""

from __future__ import annotations

from collections.abc import Callable

_NEAR = 1 << 20  # A read this close to bytes that we hold is taken for one of a series.
_LEAST_READ_AHEAD = 1 << 18  # This much takes less time than one more request.
_MOST_READ_AHEAD = 1 << 24
_GROWTH = 3  # For each byte of a block that is used, the next request reads this many further ahead.
_REQUEST_COST = 1 << 19  # About this many bytes could be downloaded while one request is waited for.
_MOST_BYTES = 1 << 25
_MOST_BLOCKS = 16


class RangeCache:
    """Holds the last blocks fetched from one file. How far it reads ahead follows how much of them was used.

    So a series of reads takes few requests, and scattered reads fetch only what they ask for. fsspec's caches cannot
    do both, since their blocks have one size. It needs no lock: a race between threads costs only a request.

    Attributes:
        blocks: Offsets with their bytes, newest first.
    """

    def __init__(self, fetch: Callable[[int, int], bytes], read_ahead: int = 0) -> None:
        self.blocks: tuple[tuple[int, bytes], ...] = ()
        self._fetch = fetch
        self._extra_read_ahead = read_ahead
        self._request_count = 0

    def clear(self) -> None:
        self.blocks = ()

    def holds(self, offset: int) -> bool:
        return any(start <= offset < start + len(data) for start, data in self.blocks)

    def read_at(self, buffer: memoryview, offset: int, file_size: int) -> int:
        for start, data in self.blocks:
            if start <= offset < start + len(data):
                count = copy_into(buffer, data, offset - start)
                self._extra_read_ahead += _GROWTH * count
                return count
        if offset >= file_size or not buffer:
            return 0
        start, stop = self._range_to_fetch(offset, min(len(buffer), _MOST_BYTES), file_size)
        self._request_count += 1
        data = self._fetch(start, stop)
        self._keep(start, data)
        count = copy_into(buffer, data, offset - start)
        self._extra_read_ahead = _GROWTH * count
        return count

    def _keep(self, start: int, data: bytes) -> None:
        blocks = [(start, data), *self.blocks[: _MOST_BLOCKS - 1]]
        while len(blocks) > 1 and sum(len(block) for _, block in blocks) > _MOST_BYTES:
            blocks.pop()
        self.blocks = tuple(blocks)

    def _range_to_fetch(self, offset: int, size: int, file_size: int) -> tuple[int, int]:
        """Widen a read within the gap between the blocks on either side, away from the one that it is near."""
        if self._request_count > 2 and file_size <= min(self._request_count * _REQUEST_COST, _MOST_BYTES):
            return 0, file_size  # The requests so far have taken as long as the whole file will.
        gap_start = max((start + len(data) for start, data in self.blocks if start <= offset), default=0)
        gap_stop = min((start for start, _ in self.blocks if start > offset), default=file_size)
        stop = min(offset + size, gap_stop)
        read_ahead = min(_LEAST_READ_AHEAD + self._extra_read_ahead, _MOST_READ_AHEAD)

        starts_a_series = offset == 0 or (self._extra_read_ahead > 0 and not self.blocks)
        follows_a_block = gap_start > 0 and offset - gap_start <= _NEAR
        if starts_a_series or follows_a_block:
            return offset, min(max(stop, offset + read_ahead), gap_stop)
        precedes_a_block = gap_stop < file_size and gap_stop - stop <= _NEAR
        if precedes_a_block:  # The reader is going backwards.
            return max(min(offset, stop - read_ahead), gap_start), gap_stop
        return offset, stop


def copy_into(buffer: memoryview, data: bytes | memoryview, start: int) -> int:
    """Fill as much of a buffer as `data` has from `start` on, and return how many bytes that was."""
    part = memoryview(data)[start : start + len(buffer)]
    buffer[: len(part)] = part
    return len(part)
