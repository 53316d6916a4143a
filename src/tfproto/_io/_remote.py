"""Whatever fsspec reaches: object stores, web servers, FTP and the rest."""

from __future__ import annotations

import errno
import io
import os
import re
import shutil
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, BinaryIO
from urllib.parse import unquote

from fsspec.core import url_to_fs

from tfproto._io import _storage, _urls
from tfproto._io._location import Location
from tfproto._io._range_cache import RangeCache
from tfproto._io._storage import Stat
from tfproto.errors import Error, UnsupportedError, without_secrets

_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "Last-Modified", "mtime", "modify", "created")
_FIRST_READ = 1 << 22
_STAND_IN = "\ufdd0"  # Unicode keeps it for such uses, so it is in no name.
_BUFFER = 1 << 16


def _is_http(url: Location) -> bool:
    return url.protocol in ("http", "https")


def _unquoted(link: str) -> str:
    """Return the name in a link as a pattern would spell it. What has a meaning in a URL stays quoted."""
    return unquote(re.sub("%(25|3F|23|2F|2B)", r"%25\1", link, flags=re.IGNORECASE))


def _connect(place: Location) -> tuple[Any, str]:
    """Return a URL's file system and its path there. fsspec keeps one for each process, so ours are never kept."""
    parts, options = _urls.parts_of(place.text), place.storage_options
    assert parts
    if _is_http(place):
        from yarl import URL

        # Left to aiohttp, a signed query would be spelled anew, and lose its signature.
        url = str(URL(parts.root + parts.path)) + parts.tail.partition("#")[0].replace(" ", "%20")
        options = {"encoded": True, **options}
    else:
        # FTP and SFTP would cut a name at its question mark, and so read or replace another file.
        url = parts.at(parts.path.replace("?", _STAND_IN))
    system, inner = url_to_fs(str(url), **options)
    _systems[id(system)] = system
    system.invalidate_cache()  # Another writer may have been there since.
    return system, inner.replace(_STAND_IN, "?")


_systems: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_inherited: list[Any] = []


def _leave_connections_open() -> None:
    """A child shares its parent's sockets and event queue. If it closed them, the parent's next request would hang."""
    for system in list(_systems.values()):
        _inherited.append(system)
        for reference in weakref.getweakrefs(system):
            if isinstance(closer := getattr(reference, "__callback__", None), weakref.finalize):
                closer.detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_open)


@contextmanager
def _failures(url: Location) -> Iterator[None]:
    """Each back end has errors of its own. Make them OSErrors that name the URL and the cause, and no secret."""
    try:
        yield
    except (Error, ImportError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, ValueError) and "Protocol not known" in str(error):
            raise io.UnsupportedOperation(f"{error}, in {url!s}") from None
        # fsspec calls every failure of an HTTP server a missing file.
        cause = (
            error.__cause__
            if isinstance(error, FileNotFoundError) and re.search("https?://", url.text)
            else None
        )
        raise OSError(*_explained(cause or error), str(url)) from None


def _explained(error: BaseException) -> tuple[int, str]:
    status, message = getattr(error, "status", None), getattr(error, "message", "")
    if isinstance(answer := getattr(error.__cause__, "response", None), dict):  # s3fs keeps botocore's error.
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
        message = answer.get("Error", {}).get("Message", "")
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        has_no_bucket = "specified bucket does not exist" in str(error)
        return errno.ENOENT, "No such bucket" if has_no_bucket else os.strerror(errno.ENOENT)
    if isinstance(status, int):
        reason = f"The server answered {status} {message}".rstrip()
    else:
        reason = f"{type(error).__name__}: {error}".rstrip(": ")
    reason = re.sub(r"\?\S+", "", without_secrets(reason))
    if isinstance(error, PermissionError) or status in (401, 403):
        return errno.EACCES, reason
    return (errno.EISDIR if isinstance(error, IsADirectoryError) else errno.EIO), reason


@contextmanager
def _request(url: Location) -> Iterator[tuple[Any, str]]:
    with _failures(url):
        yield _connect(url)


def _info(url: Location) -> dict[str, Any]:
    with _request(url) as (system, inner):
        info: dict[str, Any] = system.info(inner)
        return info


def _file_stat(url: Location) -> Stat:
    info = _info(url)
    if info["type"] == "directory":
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(url))
    if info["size"] is None:
        raise UnsupportedError("the server does not give the file's size; download it first", path=url)
    return Stat("file", info["size"], tuple(str(info.get(key)) for key in _VERSION_KEYS))


class _RangedFile:
    """Reads a URL by ranges. Each is a request of its own, so the file can be replaced between two."""

    def __init__(self, url: Location, known: Stat | None, pinned: bool, *, in_order: bool = False) -> None:
        self.stat = known or _file_stat(url)
        self._url = url
        self._pinned = pinned
        self._is_fresh = known is None
        self._connection: tuple[object, Any, str] = (None, None, "")
        self._cache = RangeCache(self._fetch, _FIRST_READ if in_order else 0)
        self._may_grow = in_order  # A log does, while it is read.

    def read_at(self, buffer: memoryview, offset: int) -> int:
        size = self.stat.size
        if self._pinned and size <= _FIRST_READ and not self._cache.blocks:  # Whole, it needs no second look.
            self._cache.read_at(memoryview(bytearray(size)), 0, size)
        return self._cache.read_at(buffer, offset, self.stat.size)

    def _get(self, start: int, stop: int) -> bytes:
        with _failures(self._url):
            caller = (os.getpid(), threading.get_ident())  # A connection may serve only one of each.
            connection = self._connection
            if connection[0] != caller:
                connection = self._connection = (caller, *_connect(self._url))
            data: bytes = connection[1].cat_file(connection[2], start=start, end=stop)
        if len(data) > stop - start:
            reason = "the server does not serve byte ranges; download the file first"
            raise UnsupportedError(reason, path=self._url)
        return data

    def _fetch(self, start: int, stop: int) -> bytes:
        is_whole = self._is_fresh and (start, stop) == (0, self.stat.size)
        self._is_fresh = False
        # One request gives one version. Asking for a byte too many shows that it is the whole of it.
        data = self._get(start, stop + 1 if is_whole else stop)
        if self._pinned and not (is_whole and len(data) == stop):
            held = self._cache.blocks or [(start, data)]
            self._check_version(*held[0])
        if self._pinned and not data:  # To a reader this would be the end of the file.
            reason = f"The server sent nothing from byte {start:,} of {self.stat.size:,}"
            raise OSError(errno.EIO, reason, str(self._url))
        return data

    def _check_version(self, start: int, earlier: bytes) -> None:
        now = _file_stat(self._url)
        if now == self.stat:
            return
        has_grown = self._may_grow and now.size > self.stat.size
        if not has_grown or self._get(start, start + len(earlier)) != earlier:
            raise _storage.changed(self._url)
        self.stat = now

    def close(self) -> None:
        self._cache.blocks = ()


class _Download(io.RawIOBase):
    def __init__(self, url: Location) -> None:
        self._file = _RangedFile(url, None, True, in_order=True)
        self._position = 0
        self.stored_size = self._file.stat.size
        self.name = url.text

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.stat.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._file.read_at(memoryview(buffer), self._position)
        self._position += count
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


class _Upload(io.RawIOBase):
    def __init__(self, url: Location, file: Any) -> None:
        self.url = url
        self.file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with _failures(self.url):
            self.file.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _failures(self.url):
                self.file.close()


class RemoteStorage:
    is_slow = True

    def absolute(self, path: Location) -> str:
        return path.text

    def resolved(self, path: Location) -> str:
        return path.text

    def stat(self, path: Location) -> Stat | None:
        try:
            info = _info(path)
        except FileNotFoundError:
            return None
        # To HTTP, a folder is a page of links.
        if info["type"] == "directory" or (info.get("mimetype") == "text/html" and self.entries(path)):
            return Stat("folder", 0)
        return Stat("file", info["size"] or 0)

    def entries(self, folder: Location) -> list[tuple[str, Stat | None]]:
        parts = _urls.parts_of(folder.text)
        if parts and _is_http(folder):  # Links are relative to the folder, and would be joined to its query.
            folder = Location(parts._replace(tail="").at(parts.path))
        try:
            with _request(folder) as (system, inner):
                listed = system.ls(inner, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return []
        found: set[tuple[str, Stat | None]] = set()
        start = inner.strip("/") + "/" if inner.strip("/") else ""
        for entry in listed:
            path = entry["name"].strip("/")
            name = path[len(start) :]
            is_link_elsewhere = _is_http(folder) and re.search(r"[?#]|^\.\.?$", name)
            # Consoles mark a folder with an empty object of its own name, and Hadoop adds a suffix to that.
            is_marker = not name or name.endswith("_$folder$")
            if path.startswith(start) and "/" not in name and not (is_link_elsewhere or is_marker):
                size = _storage.UNTOLD if entry.get("size") is None else entry["size"]
                stat = Stat("folder", 0) if entry["type"] == "directory" else Stat("file", size)
                found.add((_unquoted(name) if _is_http(folder) else name, stat))
        return list(found)

    def open(self, path: Location, known: Stat | None = None, *, pinned: bool = True) -> _RangedFile:
        return _RangedFile(path, known, pinned)

    def stream(self, path: Location) -> BinaryIO:
        return io.BufferedReader(_Download(path), _BUFFER)

    def device(self, place: Location) -> None:
        return None

    def create(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> BinaryIO:
        if _is_http(path):
            raise OSError(errno.EROFS, "Files cannot be written over HTTP", str(path))
        with _failures(like or path):
            system, inner = _connect(path)
            return io.BufferedWriter(_Upload(like or path, system.open(inner, "wb")), _BUFFER)

    def abandon(self, file: Any) -> None:
        with suppress(AttributeError):
            file.raw.file.closed = True  # Or fsspec would finish the upload when it collects the file.
        io.RawIOBase.close(file.raw)

    def sync(self, place: Location) -> None:
        pass

    def replace(self, source: Location, target: Location) -> None:
        with _request(target) as (system, inner):
            try:
                # On an object store, mv() is this copy, but would read brackets in a name as a pattern.
                system.cp_file(_connect(source)[1], inner)
            except NotImplementedError:
                system.mv(_connect(source)[1], inner)
                return
        with suppress(OSError):  # The target is in place, so a draft that stays behind is no failure.
            self.remove(source)

    def duplicate(self, source: Location, target: Location) -> None:
        self.remove(target)  # A copy would write through a link.
        with _request(target) as (system, inner):
            try:
                system.cp_file(_connect(source)[1], inner)
            except NotImplementedError:
                with self.stream(source) as original, self.create(target) as copy:
                    shutil.copyfileobj(original, copy)

    def symlink(self, target: str, link: Location) -> bool:
        return False

    def remove(self, path: Location) -> None:
        try:
            with _request(path) as (system, inner):
                system.rm_file(inner)
        except OSError:
            if self.stat(path):
                raise

    def make_folder(self, folder: Location) -> None:
        with _request(folder) as (system, inner):
            # A path that starts with a bucket needs no folders, and fsspec would create a mistyped bucket.
            if inner.startswith("/"):
                system.makedirs(inner, exist_ok=True)

    def remove_folder(self, folder: Location) -> None:
        with suppress(OSError):
            for name, stat in self.entries(folder):
                is_folder = stat and stat.kind == "folder"
                (self.remove_folder if is_folder else self.remove)(folder / name)
            with _request(folder) as (system, inner):
                if inner.startswith("/"):
                    system.rmdir(inner)

    def lock(self, path: Location) -> AbstractContextManager[object]:
        return nullcontext()
