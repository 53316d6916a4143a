"""Read one version of a remote file, by ranges where the server has them."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from tfproto._io import _storage
from tfproto._io._location import Location
from tfproto._io._prefetch import ahead
from tfproto._io._storage import FIRST_READ, UNTOLD, Stat
from tfproto._io.remote import _http, _requests
from tfproto._io.remote._range_cache import RangeCache, copy_into
from tfproto.errors import UnsupportedError

_LARGEST_BLOCK = 1 << 24
_BLOCKS_AT_ONCE = 4


def info(url: Location) -> dict[str, Any]:
    if _requests.is_http(url):
        return _requests.ask(url, _http.info)
    # Without these, the Hub's client lists the whole folder, or leaves out the version.
    hints = {"refresh": True, "expand_info": True} if url.protocol == "hf" else {}
    return _requests.ask(url, lambda system, inner: dict(system.info(inner, **hints)))


def _file_stat(url: Location) -> Stat:
    stat = _requests.as_stat(info(url))
    if stat.kind == "folder":
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(url))
    return stat


def _differ(one: Stat, other: Stat) -> bool:
    """A listing and an answer may name a version by different keys, and then only the sizes can be compared."""
    (key, value), (other_key, other_value) = (stat.version or (None, None) for stat in (one, other))
    return UNTOLD != one.size != other.size != UNTOLD or (key == other_key and value != other_value)


class RangedFile:
    """Each range is a request of its own, so the file can be replaced between two."""

    def __init__(self, url: Location, known: Stat | None, pinned: bool, ahead: int = 0) -> None:
        self._may_grow = bool(url.listed and url.listed.may_grow)
        self._url, known = url.stored, Location(url, known).told
        self.stat = known if known and known.kind == "file" else _file_stat(self._url)
        self._pinned = pinned
        self._is_fresh = self.stat is not known
        self._cache = RangeCache(self._fetch, ahead)
        self._earlier: tuple[int, bytes] | None = None

    def read_at(self, buffer: memoryview, offset: int) -> int:
        size = self.stat.size
        if self._pinned and size <= FIRST_READ and not self._cache.blocks:  # Whole, it needs no second look.
            self._cache.read_at(memoryview(bytearray(size)), 0, size)
        return self._cache.read_at(buffer, offset, self.stat.size)

    def _get(self, start: int, stop: int) -> tuple[bytes, Stat | None]:
        """Return some bytes, and what the same answer says of the file."""

        def get(system: Any, inner: str) -> tuple[bytes, Stat | None]:
            if _requests.is_http(self._url):
                return _http.get_range(system, inner, start, stop)
            if self._url.protocol == "webhdfs":  # fsspec would take a data node's error page for the data.
                answer = system._call("OPEN", path=inner, offset=start, length=stop - start, redirect=False)
                if "Location" in answer.headers:
                    answer = system.session.get(system._apply_proxy(answer.headers["Location"]))
                answer.raise_for_status()
                return answer.content, None
            if self._url.protocol != "hf":
                return system.cat_file(inner, start=start, end=stop), None
            # The Hub's client would list the file's folder for each range, to learn its type and size.
            name = system.resolve_path(inner).unresolve()
            system.dircache[name.rpartition("/")[0]] = [{"name": name, "type": "file", "size": stop}]
            try:
                return system.cat_file(inner, start=start, end=stop, cache_type="none"), None
            finally:
                system.dircache.clear()

        return _requests.ask(self._url, get)

    def _fetch(self, start: int, stop: int) -> bytes:
        may_skip_check = self._is_fresh or not self.stat.version
        is_whole, self._is_fresh = may_skip_check and (start, stop) == (0, self.stat.size), False
        try:
            # One request gives one version. Asking for a byte too many shows that it is the whole of it.
            data, now = self._get(start, stop + 1 if is_whole else stop)
        except UnsupportedError as error:
            raise error.at(self._url) from None
        if self._pinned and (now or not (is_whole and len(data) == stop)):
            self._check(now or _file_stat(self._url))
        if self._pinned and not data:  # To a reader this would be the end of the file.
            reason = f"The server sent nothing from byte {start:,} of {self.stat.size:,}"
            raise OSError(errno.EIO, reason, str(self._url))
        self._earlier = start, data
        return data

    def _check(self, now: Stat) -> None:
        if _differ(now, self.stat):
            raise _storage.changed(self._url)

    def close(self) -> None:
        self._cache.blocks, self._earlier = (), None


class Download(RangedFile):
    """A file that is mostly read in order. Once a series of reads is long, the next blocks are fetched meanwhile."""

    def __init__(self, url: Location) -> None:
        super().__init__(url, url.listed, True, FIRST_READ)
        self._start_series(0)

    def _start_series(self, offset: int) -> None:
        self._series, self._expected = offset, (offset, os.getpid())
        self._blocks: Iterator[bytes] | None = None
        self._block = memoryview(b"")

    def read_at(self, buffer: memoryview, offset: int) -> int:
        if (offset, os.getpid()) != self._expected:
            self._start_series(offset)
        is_long = offset - self._series >= FIRST_READ and not self._cache.holds(offset)
        if self._blocks is None and (is_long or self.stat.size == UNTOLD):
            self._cache.blocks, self._blocks = (), self._following(offset)
        if not self._block and self._blocks:
            self._expected = (-1, 0)  # An error ends the blocks, which must not pass for the end of the file.
            self._block = memoryview(next(self._blocks, b""))
        if self._block or self.stat.size == UNTOLD:
            count = copy_into(buffer, self._block, 0)
            self._block = self._block[count:]
        else:
            count = super().read_at(buffer, offset)
        self._expected = offset + count, os.getpid()
        return count

    def _following(self, offset: int) -> Iterator[bytes]:
        def spans(start: int) -> Iterator[range]:
            while start < self.stat.size:
                size = min(max((start - self._series) // 2, FIRST_READ), _LARGEST_BLOCK)
                yield (span := range(start, min(start + size, self.stat.size)))
                start = span.stop

        def fetch(span: range) -> bytes:
            data = b""
            while len(data) < len(span):  # A server may send less than it was asked for.
                data += self._fetch(span.start + len(data), span.stop)
            return data

        if self.stat.size != UNTOLD:
            with suppress(*[_http.NoRanges] if not self._series else []):
                at_once = _BLOCKS_AT_ONCE if self._url.protocol in _storage.CONCURRENT else 1
                for block in ahead(fetch, spans(offset), at_once, len):
                    yield block
                    offset += len(block)
                return
        if self._series or not _requests.is_http(self._url):
            raise UnsupportedError(_http.NO_SIZE, path=self._url)
        with closing(_http.Body(offset, self._check)) as body:
            while block := _requests.ask(self._url, body.next_block):
                yield block

    def _check(self, now: Stat) -> None:
        """Accept a file that has only grown. Its bytes so far show that, or before there are any, `may_grow`."""
        if not _differ(now, self.stat):
            return
        now = _file_stat(self._url) if now.size == UNTOLD else now
        start, earlier = self._earlier or (0, b"")
        if now.size <= self.stat.size or not (
            self._get(start, start + len(earlier))[0] == earlier if earlier else self._may_grow
        ):
            raise _storage.changed(self._url)
        self.stat = now

    def close(self) -> None:
        super().close()
        self._start_series(0)
