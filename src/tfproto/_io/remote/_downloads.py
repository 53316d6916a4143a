"""Read one version of a remote file, by ranges where the server has them."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import closing

from tfproto._io import _storage
from tfproto._io._address import Address
from tfproto._io._prefetch import ahead
from tfproto._io._storage import FIRST_READ, HTTP, UNKNOWN_SIZE, Stat
from tfproto._io.remote import _http
from tfproto._io.remote._hub import HubReader
from tfproto._io.remote._range_cache import RangeCache, copy_into
from tfproto._io.remote._reader import FtpReader, Reader, WebHdfsReader, as_stat
from tfproto._io.remote._requests import with_retries
from tfproto.errors import UnsupportedError

NO_SIZE = "the server does not give the file's size, so it can only be read in order; download it first"
_LARGEST_BLOCK = 1 << 24
_BLOCKS_AT_ONCE = 4


def reader_for(url: Address) -> Reader:
    if url.protocol in HTTP:
        return _http.HttpReader()
    if url.protocol == "hf" and not url.bare.startswith("buckets/"):  # The Hub's buckets have no commits.
        return HubReader()
    if url.protocol == "webhdfs":
        return WebHdfsReader()
    if url.protocol == "ftp":
        return FtpReader()
    return Reader()


def _file_stat(url: Address) -> Stat:
    stat = as_stat(with_retries(url, reader_for(url).info))
    if stat.kind == "folder":
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(url))
    return stat


def _are_different_versions(one: Stat, other: Stat) -> bool:
    if UNKNOWN_SIZE not in (one.size, other.size) and one.size != other.size:
        return True
    # A listing and a response may name a version by different keys, and then only the sizes can be compared.
    if one.version and other.version and one.version[0] == other.version[0]:
        return one.version != other.version
    return False


class RangedFile:
    """A remote file that is read at offsets. Each range is a request, so the file can be replaced between two.

    Args:
        url: The file.
        known: Its stat from a listing or an earlier opening, which saves a request.
        pinned: Raise rather than give bytes of another version.
        read_ahead: How many more bytes than are needed the first request fetches.
    """

    def __init__(self, url: Address, known: Stat | None, pinned: bool, read_ahead: int = 0) -> None:
        self._url = url.stored
        self._pinned = pinned
        known = Address(url, known).known_stat
        self.stat = known if known and known.kind == "file" else _file_stat(self._url)
        self._stat_is_fresh = self.stat is not known
        self._cache = RangeCache(self._fetch, read_ahead)
        self._last_fetched: tuple[int, bytes] | None = None

    def read_at(self, buffer: memoryview, offset: int) -> int:
        size = self.stat.size
        if self._pinned and size <= FIRST_READ and not self._cache.blocks:
            # A small file is fetched whole, so that its version is checked at most once.
            self._cache.read_at(memoryview(bytearray(size)), 0, size)
        return self._cache.read_at(buffer, offset, self.stat.size)

    def _request_range(self, start: int, stop: int) -> tuple[bytes, Stat | None]:
        reader = reader_for(self._url)
        try:
            return with_retries(
                self._url, lambda system, path: reader.read_range(system, path, self.stat, start, stop)
            )
        except UnsupportedError as error:
            raise error.at(self._url) from None

    def _fetch(self, start: int, stop: int) -> bytes:
        # One request gives one version. So a file that comes whole needs no stat afterwards, unless we hold an
        # older version to compare it with. Asking for one byte too many shows that it did come whole.
        needs_comparing = self.stat.version is not None and not self._stat_is_fresh
        asks_for_all = (start, stop) == (0, self.stat.size) and not needs_comparing
        self._stat_is_fresh = False
        data, current = self._request_range(start, stop + 1 if asks_for_all else stop)
        if self._pinned:
            came_whole = asks_for_all and len(data) == stop
            if current:
                self._check_version(current)
            elif not came_whole:
                self._check_version(_file_stat(self._url))
            if not data:  # To a reader this would be the end of the file.
                reason = f"The server sent nothing from byte {start:,} of {self.stat.size:,}"
                raise OSError(errno.EIO, reason, str(self._url))
        self._last_fetched = start, data
        return data

    def _check_version(self, current: Stat) -> None:
        if _are_different_versions(current, self.stat):
            raise _storage.changed(self._url)

    def close(self) -> None:
        self._cache.clear()
        self._last_fetched = None


class Download(RangedFile):
    """A remote file that is mostly read in order. Once a series of reads is long, the next blocks are prefetched."""

    def __init__(self, url: Address) -> None:
        super().__init__(url, url.listed, pinned=True, read_ahead=FIRST_READ)
        self._may_grow = bool(url.listed and url.listed.may_grow)
        self._start_series(0)

    def _start_series(self, offset: int) -> None:
        self._series_start = offset
        # The offset and the process of a read that would continue the series. A forked child has to start anew.
        self._next_read: tuple[int, int] | None = offset, os.getpid()
        self._blocks: Iterator[bytes] | None = None
        self._unread = memoryview(b"")

    def read_at(self, buffer: memoryview, offset: int) -> int:
        if (offset, os.getpid()) != self._next_read:
            self._start_series(offset)
        is_long_series = offset - self._series_start >= FIRST_READ and not self._cache.holds(offset)
        if self._blocks is None and (is_long_series or self.stat.size == UNKNOWN_SIZE):
            self._cache.clear()
            self._blocks = self._blocks_from(offset)
        if self._blocks and not self._unread:
            self._next_read = None  # An error ends the blocks, which must not pass for the end of the file.
            self._unread = memoryview(next(self._blocks, b""))
        if self._unread or self.stat.size == UNKNOWN_SIZE:
            count = copy_into(buffer, self._unread, 0)
            self._unread = self._unread[count:]
        else:
            count = super().read_at(buffer, offset)
        self._next_read = offset + count, os.getpid()
        return count

    def _blocks_from(self, offset: int) -> Iterator[bytes]:
        """Yield the rest of the file: by ranges if possible, and otherwise from one response."""
        reads_from_the_start = self._series_start == 0
        if self.stat.size != UNKNOWN_SIZE:
            at_once = _BLOCKS_AT_ONCE if self._url.protocol in _storage.CONCURRENT else 1
            try:
                for block in ahead(self._fetch_all_of, self._spans_from(offset), at_once, len):
                    yield block
                    offset += len(block)
                return
            except _http.NoRanges:
                if not reads_from_the_start:
                    raise
        if not reads_from_the_start or self._url.protocol not in HTTP:
            raise UnsupportedError(NO_SIZE, path=self._url)
        with closing(_http.WholeResponse(offset, self._check_version)) as response:
            while block := with_retries(self._url, response.next_block):
                yield block

    def _spans_from(self, start: int) -> Iterator[range]:
        """Cut the rest of the file into blocks, which grow with the series."""
        while start < self.stat.size:
            size = min(max((start - self._series_start) // 2, FIRST_READ), _LARGEST_BLOCK)
            stop = min(start + size, self.stat.size)
            yield range(start, stop)
            start = stop

    def _fetch_all_of(self, span: range) -> bytes:
        data = b""
        while len(data) < len(span):  # A server may send less than it was asked for.
            data += self._fetch(span.start + len(data), span.stop)
        return data

    def _check_version(self, current: Stat) -> None:
        """Accept a file that has only been added to, as a log is while it is read."""
        if not _are_different_versions(current, self.stat):
            return
        if current.size == UNKNOWN_SIZE:
            current = _file_stat(self._url)
        if current.size <= self.stat.size or not self._has_same_start():
            raise _storage.changed(self._url)
        self.stat = current

    def _has_same_start(self) -> bool:
        """Compare the last bytes that were fetched. Before there are any, go by the listing's `may_grow`."""
        start, earlier = self._last_fetched or (0, b"")
        if not earlier:
            return self._may_grow
        return self._request_range(start, start + len(earlier))[0] == earlier

    def close(self) -> None:
        super().close()
        self._start_series(0)
