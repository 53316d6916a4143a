"""The one way to open, read and atomically write files, local or at a URL."""

from __future__ import annotations

import errno
import io
import os
import stat
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

from tfproto.errors import TruncatedError, UnsupportedError, require_extra

Path: TypeAlias = "str | os.PathLike[str]"


_REMOTE_BUFFER = 1 << 22


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def is_url(path: str) -> bool:
    scheme, separator, _ = path.partition("://")
    return bool(separator) and "/" not in scheme


def remote(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of a URL, and the path within it."""
    require_extra("formats", "fsspec")
    from fsspec.core import url_to_fs

    system, inner = url_to_fs(url)
    return system, inner


def not_found(path: str, reason: str = "No such file or directory") -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, reason, path)


class _RemoteFile(io.RawIOBase):
    """Reads a URL by ranges. Unlike fsspec's own files, it never reads ahead or shares its position."""

    def __init__(self, url: str) -> None:
        self._system, self._inner = remote(url)
        self._position = 0
        try:
            self._size = self._system.size(self._inner)
        except FileNotFoundError:
            raise not_found(url) from None
        if self._size is None:
            raise UnsupportedError("the server does not give the file's size; download it first", path=url)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self.read_at(buffer, self._position)
        self._position += count
        return count

    def read_at(self, buffer: Any, offset: int) -> int:
        count = max(0, min(len(buffer), self._size - offset))
        data = self._system.cat_file(self._inner, start=offset, end=offset + count) if count else b""
        if len(data) > count:
            raise UnsupportedError("the server does not serve byte ranges; download the file first")
        memoryview(buffer)[: len(data)] = data
        return len(data)


def open_read(path: str) -> BinaryIO:
    return io.BufferedReader(_RemoteFile(path), _REMOTE_BUFFER) if is_url(path) else open(path, "rb")


class RandomFile:
    """A file that is read at offsets, from any thread or forked process."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file = _RemoteFile(path) if is_url(path) else io.FileIO(path)
        self._lock = threading.Lock()
        self._close = weakref.finalize(self, self._file.close)
        self.size = self._file.seek(0, os.SEEK_END)

    def close(self) -> None:
        self._close()

    def require(self, offset: int, size: int) -> None:
        """Check a claim about where data lies, before any memory is taken for it."""
        if offset + size > self.size:
            raise self._cut(offset, size)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        buffer = bytearray(size)
        self.read_into(buffer, offset)
        return bytes(buffer)

    def read_into(self, buffer: Any, offset: int) -> None:
        view, done = memoryview(buffer), 0
        while done < len(view):
            count = self._read_some(view[done:], offset + done)
            if not count:
                raise self._cut(offset, len(view))
            done += count

    def _read_some(self, view: memoryview, offset: int) -> int:
        if isinstance(self._file, _RemoteFile):
            return self._file.read_at(view, offset)
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [view], offset)
        with self._lock:  # Windows, which has no fork either.
            self._file.seek(offset)
            return self._file.readinto(view) or 0

    def _cut(self, offset: int, size: int) -> TruncatedError:
        reason = f"the file is cut short: it ends before byte {offset + size:,}"
        return TruncatedError(reason, path=self.path, offset=offset)


def open_write(path: str) -> BinaryIO:
    if not is_url(path):
        return open(path, "wb")
    system, inner = remote(path)
    file: BinaryIO = system.open(inner, "wb")
    return file


def remove(path: str) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        if is_url(path):
            system, inner = remote(path)
            system.rm_file(inner)
        else:
            os.unlink(path)


class Draft:
    """A temporary file that takes its final name only on `commit`.

    The target of a symbolic link is replaced, not the link, and an existing file's permissions are kept.
    A pipe or device cannot be replaced, so it is written directly.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._direct = not is_url(path) and os.path.exists(path) and not os.path.isfile(path)
        folder = os.path.dirname(path if is_url(path) else os.path.realpath(path))
        self._temporary = (
            path if self._direct else os.path.join(folder, f".tfproto-{os.urandom(8).hex()}.tmp")
        )
        try:
            self.file = open_write(self._temporary)
        except OSError as error:
            error.filename = path
            raise
        if not self._direct and not is_url(path) and os.path.exists(path):
            os.chmod(self._temporary, stat.S_IMODE(os.stat(path).st_mode))

    def commit(self, path: str | None = None) -> None:
        """Put the file in place, under another name in the same folder if one is given."""
        self.file.close()
        path = path or self._path
        if is_url(path):
            system, inner = remote(path)
            # Not mv(), which would read brackets in a name as a pattern.
            system.cp_file(remote(self._temporary)[1], inner)
            remove(self._temporary)
        elif not self._direct:
            os.replace(self._temporary, os.path.realpath(path) if path == self._path else path)

    def discard(self) -> None:
        """Remove the temporary file. After `commit` there is none."""
        with suppress(OSError):  # A full disk fails the flush again.
            self.file.close()
        if not self._direct:
            remove(self._temporary)


@contextmanager
def atomic_write(path: str) -> Iterator[BinaryIO]:
    """Write a file so that a failure leaves what was there."""
    draft = Draft(path)
    try:
        yield draft.file
        draft.commit()
    finally:
        draft.discard()
