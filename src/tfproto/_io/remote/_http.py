"""Requests on fsspec's session. Its own methods hide an answer's status and headers, and read it to its end."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

from fsspec.asyn import sync

from tfproto._io._storage import FIRST_READ, UNTOLD, Stat
from tfproto._io.remote import _requests
from tfproto.errors import UnsupportedError

NO_SIZE = "the server does not give the file's size, so it can only be read in order; download it first"
_LONGEST_SILENCE = 300


class NoRanges(UnsupportedError):
    """The server answers every request with the whole file."""


async def _send(system: Any, url: str, method: str = "GET", **headers: str) -> Any:
    from aiohttp import ClientTimeout

    options = dict(system.kwargs)
    # The ranges of a compressed answer would be ranges of the compressed bytes.
    options["headers"] = {**options.get("headers", {}), **headers, "Accept-Encoding": "identity"}
    if "timeout" not in system.client_kwargs:  # aiohttp's own limit is for the whole download.
        options.setdefault("timeout", ClientTimeout(sock_connect=30, sock_read=_LONGEST_SILENCE))
    response = await (await system.set_session()).request(method, system.encode_url(url), **options)
    response.raise_for_status()
    return response


async def _read(response: Any, size: int) -> bytes:
    try:
        return bytes(await response.content.readexactly(size))
    except asyncio.IncompleteReadError as end:  # A body that is cut short raises another error.
        return end.partial


def _whole_size(response: Any) -> int | None:
    is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
    return response.content_length if is_plain else None


def info(system: Any, url: str) -> dict[str, Any]:
    """Ask by HEAD, and then by GET, which is all that some servers and signed URLs allow."""
    from aiohttp import ClientResponseError

    async def ask(method: str) -> dict[str, Any]:
        async with await _send(system, url, method) as response:
            versions = {key: response.headers.get(key) for key in ("ETag", "Last-Modified")}
            return {"size": _whole_size(response), "mimetype": response.content_type, **versions}

    try:
        found: dict[str, Any] = sync(system.loop, ask, "HEAD")
        if found["size"] is not None:
            return found
    except ClientResponseError as error:
        if error.status in (429, 503):  # It asks us to wait.
            raise
    return dict(sync(system.loop, ask, "GET"))


def get_range(system: Any, url: str, start: int, stop: int) -> tuple[bytes, Stat | None]:
    """Return a range, and the file's size and version as far as the answer tells."""

    async def get() -> tuple[bytes, Stat | None]:
        async with await _send(system, url, Range=f"bytes={start}-{stop - 1}") as response:
            told = re.match(r"bytes (\d+)-\d+/(\d+)?", response.headers.get("Content-Range", ""))
            if told:
                first, total = int(told[1]), told[2] and int(told[2])
            else:
                first, total = (start, None) if response.status == 206 else (0, _whole_size(response))
            if not 0 <= start - first <= FIRST_READ:
                raise NoRanges("the server does not serve byte ranges; download the file first")
            data = (await _read(response, stop - first))[start - first :]
            stat = _requests.as_stat(response.headers, UNTOLD if total is None else int(total))
            return data, stat if stat.version or total is not None else None

    return sync(system.loop, get)  # type: ignore[no-any-return]


class Body:
    """A whole file as one answer, from an offset on. After a failure it is asked for again, and `check`ed."""

    def __init__(self, offset: int, check: Callable[[Stat], None]) -> None:
        self._offset, self._check = offset, check
        self._response: Any = None
        self._process = os.getpid()
        _requests.keep_in_children(self)

    def next_block(self, system: Any, url: str) -> bytes:
        self._loop, unwanted = system.loop, 0
        try:
            if self._response is None:
                self._response, unwanted = sync(self._loop, _send, system, url), self._offset
                size = _whole_size(self._response)
                self._check(_requests.as_stat(self._response.headers, UNTOLD if size is None else size))
            for passed in range(0, unwanted, FIRST_READ):
                sync(self._loop, _read, self._response, min(unwanted - passed, FIRST_READ))
            block: bytes = sync(self._loop, _read, self._response, FIRST_READ)
        except BaseException:
            self.close()
            raise
        self._offset += len(block)
        return block

    def close(self) -> None:
        if self._response is not None and self._process == os.getpid():
            self._loop.call_soon_threadsafe(self._response.close)
            self._response = None
