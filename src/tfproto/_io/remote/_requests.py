"""One request to a server through fsspec: the connection, its errors, and trying again."""

from __future__ import annotations

import errno
import io
import os
import random
import re
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import fsspec

from tfproto._io import _urls
from tfproto._io._location import Location
from tfproto._io._storage import CHANGED, UNTOLD, Stat
from tfproto.errors import Error, without_secrets

T = TypeVar("T")

# The keys of GCS, the Hub's repositories and buckets, S3 and HTTP, Azure and ZIP. Other stores have only a time.
_VERSION_KEYS = ("generation", "blob_id", "xet_hash", "ETag", "etag", "CRC")
_TIME_KEYS = ("Last-Modified", "modificationTime", "mtime", "modify", "LastModified", "created")
_STAND_IN = "\ufdd0"  # Unicode keeps it for such uses, so it is in no name.
_TRIED_ONCE = re.compile(r"\b(https?|webhdfs)://")  # The clients of the other stores try again by themselves.
# What aiohttp and requests call a connection that ended early.
_CUT_OFF = {"ClientPayloadError", "ServerDisconnectedError", "ChunkedEncodingError", "ConnectionError"}
_ERRNOS: dict[int | type, int] = {
    **dict.fromkeys([PermissionError, 401, 403], errno.EACCES),
    **dict.fromkeys([FileExistsError, 412], errno.EEXIST),
    IsADirectoryError: errno.EISDIR,
    501: errno.ENOSYS,
}
_WAITS = (0.1, 0.4, 1.6, 6.4)
_LONGEST_WAIT = 120


def is_http(url: Location) -> bool:
    return url.protocol in ("http", "https")


def _connect(place: Location) -> tuple[Any, str]:
    """Return a URL's file system and its path there. fsspec keeps one for each process, so ours are never kept."""
    parts, options = _urls.parts_of(place.text), place.storage_options
    assert parts
    if is_http(place):
        system = fsspec.filesystem(place.protocol, **{"encoded": True, **options})
        from yarl import URL

        # Left to aiohttp, a signed query would be spelled anew, and lose its signature.
        inner = str(URL(parts.root + parts.path)) + parts.tail.partition("#")[0].replace(" ", "%20")
    else:
        # FTP and SFTP would cut a name at its question mark, and so read or replace another file.
        system, inner = fsspec.url_to_fs(str(parts.at(parts.path.replace("?", _STAND_IN))), **options)
    keep_in_children(system)
    # Another writer may have been there since. The Hub's method would also forget which repositories exist.
    (system.dircache.clear if place.protocol == "hf" else system.invalidate_cache)()
    return system, inner.replace(_STAND_IN, "?")


_systems: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_inherited: list[Any] = []


def keep_in_children(holder: object) -> None:
    _systems[id(holder)] = holder


def _leave_connections_open() -> None:
    """A child shares its parent's sockets and event queue. If it closed them, the parent's next request would hang."""
    for system in list(_systems.values()):
        _inherited.append(system)
        for reference in weakref.getweakrefs(system):
            if isinstance(closer := getattr(reference, "__callback__", None), weakref.finalize):
                closer.detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_open)


def _cause(error: BaseException, url: Location) -> BaseException:
    """fsspec calls every failure of an HTTP server a missing file."""
    is_disguised = isinstance(error, FileNotFoundError) and re.search("https?://", url.text)
    return (error.__cause__ if is_disguised else None) or error


@contextmanager
def failures(url: Location) -> Iterator[None]:
    """Each back end has errors of its own. Make them OSErrors that name the URL and the cause, and no secret."""
    try:
        yield
    except (Error, ImportError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename == str(url):  # It has been through here.
            raise
        if isinstance(error, ValueError) and "Protocol not known" in str(error):
            raise io.UnsupportedOperation(f"{error}, in {url!s}") from None
        raise OSError(*_explained(_cause(error, url)), str(url)) from None


def _answer(error: BaseException) -> tuple[int | None, str, Mapping[str, str]]:
    """Return the status, message and headers that botocore, requests, httpx or aiohttp has kept in an error."""
    if isinstance(boto := getattr(error.__cause__, "response", None), dict):
        return (
            boto.get("ResponseMetadata", {}).get("HTTPStatusCode"),
            boto.get("Error", {}).get("Message", ""),
            {},
        )
    answer: Any = getattr(error, "response", None)
    if hasattr(answer, "status_code"):
        return answer.status_code, getattr(answer, "reason", "") or "", answer.headers
    status = getattr(error, "status", None)
    headers = getattr(error, "headers", None) or {}
    return status if isinstance(status, int) else None, getattr(error, "message", ""), headers


def _explained(error: BaseException) -> tuple[int, str]:
    status, message, _ = _answer(error)
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        has_no_bucket = "specified bucket does not exist" in str(error)
        return errno.ENOENT, "No such bucket" if has_no_bucket else os.strerror(errno.ENOENT)
    if status == 416:  # The range lay within the file when its size was taken.
        return errno.ESTALE, CHANGED
    reason = f"The server answered {status} {message}" if status else f"{type(error).__name__}: {error}"
    reason = re.sub(r"\?\S+", "", without_secrets(reason.rstrip(": ")))
    for kind, number in _ERRNOS.items():
        if status == kind or (isinstance(kind, type) and isinstance(error, kind)):
            return number, reason
    return errno.EIO, reason


@contextmanager
def request(url: Location, name: Location | None = None) -> Iterator[tuple[Any, str]]:
    """Give a URL's file system and its path there. Errors name `name`, by default the URL."""
    with failures(name or url):
        yield _connect(url)


def ask(url: Location, question: Callable[[Any, str], T]) -> T:
    """Make a request that changes nothing, and make it again after a failure that may pass."""
    with request(url) as connection:
        for wait in _WAITS if _TRIED_ONCE.search(url.text) else ():
            try:
                return question(*connection)
            except Exception as error:
                least = _least_wait(_cause(error, url))
                if least is None or least > _LONGEST_WAIT:
                    raise
            time.sleep(max(least, wait * random.SystemRandom().uniform(0.5, 1)))
        return question(*connection)


def _least_wait(error: BaseException) -> float | None:
    """Return the seconds after which a failure may have passed, or None if it will not."""
    status, _, headers = _answer(error)
    if status is None:
        is_reset = isinstance(error, ConnectionResetError) or getattr(error, "errno", 0) == errno.ECONNRESET
        return 0 if is_reset or type(error).__name__ in _CUT_OFF else None
    if status != 429 and (status < 500 or status == 501):
        return None
    after = headers.get("Retry-After", "0")
    with suppress(ValueError):
        return int(after) if after.isdecimal() else parsedate_to_datetime(after).timestamp() - time.time()
    return 0


def as_stat(entry: Mapping[str, Any], size: int | None = None) -> Stat:
    """Read an entry of a listing, a file's info, or with a size, the headers of an answer."""
    if entry.get("type") == "directory":
        return Stat("folder", 0)
    size = entry.get("size") if size is None else size
    for key in (*_VERSION_KEYS, *_TIME_KEYS):
        if value := entry.get(key):
            text = str(value.timestamp() if isinstance(value, datetime) else value)
            return Stat("file", UNTOLD if size is None else size, (key, text.removeprefix("W/").strip('"')))
    return Stat("file", UNTOLD if size is None else size)
