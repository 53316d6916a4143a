"""Read from a web server, on fsspec's aiohttp session.

fsspec's own methods hide a response's status and headers, read it to its end, and lose some links of a listing.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

from fsspec.asyn import sync

from tfproto._io._storage import FIRST_READ, UNKNOWN_SIZE, Stat
from tfproto._io.remote import _connections, _html_listing
from tfproto._io.remote._reader import Info, Reader, as_stat
from tfproto.errors import UnsupportedError

_LONGEST_SILENCE = 300


class NoRanges(UnsupportedError):
    """The server answers every request with the whole file."""


class HttpReader(Reader):
    """Here a path is the whole URL."""

    def info(self, system: Any, path: str) -> Info:
        """Ask by HEAD, and then by GET, which is all that some servers and signed URLs allow."""
        from aiohttp import ClientResponseError

        async def ask(method: str) -> Info:
            async with await _send(system, path, method) as response:
                return _as_info(response, _whole_size(response))

        try:
            info: Info = sync(system.loop, ask, "HEAD")
            if info["size"] is not None:
                return info
        except ClientResponseError as error:
            if error.status in (429, 503):  # The server asks us to wait.
                raise
        return dict(sync(system.loop, ask, "GET"))

    def list_folder(self, system: Any, path: str) -> list[tuple[str, Info]]:
        async def get_page() -> tuple[str, str]:
            async with await _send(system, path) as response:
                is_page = response.content_type == "text/html" or "Content-Type" not in response.headers
                return await response.text(errors="replace") if is_page else "", str(response.url)

        page, url_after_redirects = sync(system.loop, get_page)
        names = _html_listing.names_in(page, url_after_redirects)
        return [(name, {"type": "directory" if is_folder else "file"}) for name, is_folder in names.items()]

    def read_range(
        self, system: Any, path: str, stat: Stat, start: int, stop: int
    ) -> tuple[bytes, Stat | None]:
        async def get() -> tuple[bytes, Stat]:
            async with await _send(system, path, Range=f"bytes={start}-{stop - 1}") as response:
                first, file_size = _first_byte_and_file_size(response, start)
                if not 0 <= start - first <= FIRST_READ:
                    raise NoRanges("the server does not serve byte ranges; download the file first")
                data = await _read(response, stop - first)
                return data[start - first :], as_stat(_as_info(response, file_size))

        data, current = sync(system.loop, get)
        return data, current if current.version or current.size != UNKNOWN_SIZE else None


class WholeResponse:
    """A file as one response, from an offset on, for a server without ranges.

    After a failure it is requested again. `check` is given the stat of each response, to refuse another version.
    """

    def __init__(self, offset: int, check: Callable[[Stat], None]) -> None:
        self._offset = offset
        self._check = check
        self._response: Any = None
        self._process = os.getpid()
        _connections.keep_open_in_children(self)

    def next_block(self, system: Any, url: str) -> bytes:
        self._loop = system.loop
        try:
            if self._response is None:
                self._open(system, url)
            block: bytes = sync(self._loop, _read, self._response, FIRST_READ)
        except BaseException:
            self.close()
            raise
        self._offset += len(block)
        return block

    def _open(self, system: Any, url: str) -> None:
        self._response = sync(self._loop, _send, system, url)
        self._check(as_stat(_as_info(self._response, _whole_size(self._response))))
        for skipped in range(0, self._offset, FIRST_READ):
            sync(self._loop, _read, self._response, min(self._offset - skipped, FIRST_READ))

    def close(self) -> None:
        if self._response is not None and self._process == os.getpid():
            self._loop.call_soon_threadsafe(self._response.close)
            self._response = None


async def _send(system: Any, url: str, method: str = "GET", **headers: str) -> Any:
    from aiohttp import ClientTimeout

    options = dict(system.kwargs)
    # The ranges of a compressed response would be ranges of the compressed bytes.
    options["headers"] = {**options.get("headers", {}), **headers, "Accept-Encoding": "identity"}
    if "timeout" not in system.client_kwargs:  # aiohttp's own limit is for the whole download.
        options.setdefault("timeout", ClientTimeout(sock_connect=30, sock_read=_LONGEST_SILENCE))
    session = await system.set_session()
    response = await session.request(method, system.encode_url(url), **options)
    response.raise_for_status()
    return response


async def _read(response: Any, size: int) -> bytes:
    try:
        return bytes(await response.content.readexactly(size))
    except asyncio.IncompleteReadError as end:  # This is the body's true end. A cut one raises another error.
        return end.partial


def _whole_size(response: Any) -> int | None:
    is_uncompressed = response.headers.get("Content-Encoding", "identity") == "identity"
    return response.content_length if is_uncompressed else None


def _first_byte_and_file_size(response: Any, requested_start: int) -> tuple[int, int | None]:
    """Tell where in the file the response to a range request starts, and the file's size if it says."""
    if content_range := re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", "")):
        return int(content_range[1]), int(content_range[2]) if content_range[2] else None
    if response.status == 206:  # Partial Content.
        return requested_start, None
    return 0, _whole_size(response)


def _as_info(response: Any, size: int | None) -> Info:
    versions = {key: response.headers.get(key) for key in ("ETag", "Last-Modified")}
    return {"size": size, "mimetype": response.content_type, **versions}
