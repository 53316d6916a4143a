"""The one way to open, list and atomically write files, local or at a URL."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

from tfproto._errors import missing_extra

Path: TypeAlias = "str | os.PathLike[str]"


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def is_url(path: str) -> bool:
    scheme, separator, _ = path.partition("://")
    return bool(separator) and "/" not in scheme


def remote(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of a URL, and the path within it."""
    try:
        from fsspec.core import url_to_fs
    except ImportError as error:
        raise missing_extra("formats", error) from None
    system, inner = url_to_fs(url)
    return system, inner


def not_found(path: str, reason: str = "No such file or directory") -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, reason, path)


def open_read(path: str) -> BinaryIO:
    if not is_url(path):
        return open(path, "rb")
    system, inner = remote(path)
    file: BinaryIO = system.open(inner, "rb")
    return file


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
