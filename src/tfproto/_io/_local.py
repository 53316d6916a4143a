"""This machine's file system, by plain paths or `file://` URLs."""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO

from tfproto._io import _storage
from tfproto._io._address import Address
from tfproto._io._backend import Stream
from tfproto._io._storage import Stat

_LARGEST_READ = 1 << 30  # macOS refuses a read of 2 GiB.
_NO_SUCH_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL)
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # As on some mounts.
_MOST_LINKS = 40
_BUFFER = 1 << 15


def _as_stat(found: os.stat_result) -> Stat:
    if stat.S_ISREG(found.st_mode):
        return Stat("file", found.st_size, (found.st_ino, found.st_mtime_ns))
    return Stat("folder" if stat.S_ISDIR(found.st_mode) else "other", 0)


@contextmanager
def _unless_missing() -> Iterator[None]:
    """Leave the block quietly if its path names nothing."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_SUCH_NAME:
            raise


def _stat_of_entry(entry: os.DirEntry[str]) -> Stat | None:
    try:
        return _as_stat(os.stat(entry))
    except OSError:  # Whoever needs the file will ask again, and be told why.
        return None


class _OpenFile:
    def __init__(self, path: Address, file: io.FileIO) -> None:
        self.path, self._file, self._lock = path, file, threading.Lock()
        self.close = weakref.finalize(self, file.close)
        self.descriptor = file.fileno() if hasattr(os, "preadv") else -1
        found = _as_stat(os.fstat(file.fileno()))
        self.stat = found if found.kind == "file" else found._replace(size=file.seek(0, os.SEEK_END))
        _open_files[id(self)] = self

    def read_at(self, buffer: memoryview, offset: int) -> int:
        if self._file.closed:
            raise _storage.changed(self.path)
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [buffer[:_LARGEST_READ]], offset)
        with self._lock:  # Windows, which has no fork either.
            self._file.seek(offset)
            return self._file.readinto(buffer[:_LARGEST_READ]) or 0


_open_files: weakref.WeakValueDictionary[int, _OpenFile] = weakref.WeakValueDictionary()


class _Output(io.FileIO):
    """A file whose errors carry its `name`. Python's own errors for a full disk name no file."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


class _Appender(io.RawIOBase):
    """Opens its file anew for each write, so until it is closed, even a read-only file is left writable."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self.name = path, name
        self._mode, self._process = os.stat(path).st_mode, os.getpid()
        if not self._mode & stat.S_IWUSR:
            os.chmod(path, self._mode | stat.S_IWUSR)

    def close(self) -> None:
        if not (self.closed or self._mode & stat.S_IWUSR) and self._process == os.getpid():
            os.chmod(self._path, self._mode)
        super().close()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        # Mode "ab" would start afresh if the file were gone.
        with _storage.naming(self.name), open(self._path, "r+b") as file:
            file.seek(0, os.SEEK_END)
            return file.write(data)


def _after_closing(action: Callable[..., None], *paths: str) -> None:
    """Windows will not rename, replace or remove an open file. Elsewhere our readers go on with the old one."""
    try:
        action(*paths)
    except PermissionError:
        real = set(map(os.path.realpath, paths))
        for reference in _open_files.valuerefs():
            if (file := reference()) and os.path.realpath(file.path.os_path) in real:
                file.close()
        action(*paths)


def sync(place: Address) -> None:
    path = place.os_path or "."
    if os.name == "nt" and os.path.isdir(path):  # It cannot open a folder.
        return
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):  # It is not offered here.
            raise


def symlink(target: str, link: Address) -> bool:
    """Make a symbolic link, or return False if there are none here."""
    if os.name == "nt":  # It cannot rename one link to a folder over another.
        return False
    try:
        os.symlink(target, link.os_path)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        return False
    return True


class LocalStorage:
    def stat(self, path: Address) -> Stat | None:
        try:
            return _as_stat(os.stat(path.os_path))
        except OSError as error:
            if error.errno not in _NO_SUCH_NAME:
                raise
            return None

    def entries(self, folder: Address) -> list[tuple[str, Stat | None]]:
        with _unless_missing(), os.scandir(folder.os_path or ".") as entries:
            return [(entry.name, _stat_of_entry(entry)) for entry in entries]
        return []

    def names(self, folder: Address, prefixes: tuple[str, ...]) -> set[str]:
        with _unless_missing():
            return {name for name in os.listdir(folder.os_path or ".") if name.startswith(prefixes)}
        return set()

    def open(self, path: Address, known: Stat | None = None, *, pinned: bool = True) -> Any:
        file = _OpenFile(path, io.FileIO(path.stored.os_path))
        if pinned and known and known[:3] != file.stat[:3]:
            raise _storage.changed(path)
        return file

    def stream(self, path: Address) -> BinaryIO:
        raw = io.FileIO(path.stored.os_path)
        if not raw.seekable():
            return io.BufferedReader(raw)
        file = _OpenFile(path, raw)
        known, now = path.listed, file.stat
        if known and known.version and now.version and known[:3] != now[:3]:
            has_same_inode = known.version[0] == now.version[0]
            may_grow = has_same_inode if known.may_grow is None else known.may_grow
            if not (may_grow and now.size > known.size):
                raise _storage.changed(path)
        return io.BufferedReader(Stream(file, path))

    def in_place(self, path: Address) -> BinaryIO | None:
        link = given = path.os_path
        for _ in range(_MOST_LINKS):
            folder, name = os.path.split(link)
            # /dev/stdout leads here. Opened by name, a file that the shell appends to would be emptied.
            if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
                return open(os.dup(int(name)), "wb")
            if not os.path.islink(link):
                break
            link = os.path.join(folder, os.readlink(link))
        return open(given, "wb") if os.path.exists(given) and not os.path.isfile(given) else None

    def create(self, path: Address, like: Address | None = None, *, one_of_many: bool = False) -> BinaryIO:
        file = _Output(path.os_path, "wb")
        file.name = str(like or path)
        if like is not None:
            with suppress(FileNotFoundError, PermissionError):  # Some file systems have no permissions.
                shutil.copymode(like.os_path, path.os_path)
                if hasattr(os, "fchown"):
                    os.fchown(file.fileno(), -1, os.stat(like.os_path).st_gid)
        if one_of_many:
            file.close()
        return io.BufferedWriter(_Appender(path.os_path, file.name) if one_of_many else file, _BUFFER)

    def require_drafts(self, path: Address) -> None:
        """Whoever may create a file in a local folder may remove it too."""

    def replace(self, source: Address, target: Address) -> None:
        _after_closing(os.replace, source.os_path, target.os_path)

    def duplicate(self, source: Address, target: Address, draft: Address) -> None:
        try:
            try:
                os.link(source.os_path, draft.os_path)
            except OSError:  # FAT, and many network file systems, have no hard links.
                shutil.copy(source.os_path, draft.os_path)
                sync(draft)
            self.replace(draft, target)
        finally:
            self.remove(draft)

    def remove(self, path: Address, *, for_good: bool = False) -> None:
        with suppress(FileNotFoundError):
            _after_closing(os.unlink, path.os_path)

    def has_folders(self, path: Address) -> bool:
        return True

    def make_folder(self, folder: Address) -> None:
        os.makedirs(folder.os_path or ".", exist_ok=True)

    def remove_empty_folder(self, folder: Address) -> None:
        os.rmdir(folder.os_path)

    def remove_folder(self, folder: Address) -> None:
        shutil.rmtree(folder.os_path, ignore_errors=True)


def locked(path: str, *, wait: bool = True) -> AbstractContextManager[object]:
    """Hold a lock of this name. If it is taken, wait for it, or else raise BlockingIOError or TimeoutError."""
    if sys.platform == "win32":
        from filelock import FileLock

        return FileLock(path, timeout=-1 if wait else 0)
    return _flock(path, wait)


def _lock_file(path: str) -> BinaryIO:
    try:
        return open(path, "ab")  # NFS locks only what is open for writing.
    except PermissionError:  # Another user holds it, or was killed while holding it.
        return open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb")


@contextmanager
def _flock(path: str, wait: bool) -> Iterator[None]:
    """Hold a lock whose file lasts no longer than it does. filelock would leave one in every folder."""
    import fcntl

    while True:
        with _lock_file(path) as file:
            _storage.abandoned_in_children.add(file)
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
            if os.fstat(file.fileno()).st_nlink:  # If not, the last holder removed it while we waited.
                try:
                    yield
                finally:
                    with suppress(OSError):
                        if not file.closed:
                            os.unlink(path)
                            fcntl.flock(file, fcntl.LOCK_UN)  # Another thread may have just forked.
                return
