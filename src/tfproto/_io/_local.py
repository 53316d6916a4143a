"""This machine's file system, by plain paths or `file://` URLs."""

from __future__ import annotations

import errno
import functools
import io
import os
import stat
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfproto import _pool
from tfproto._io import _storage
from tfproto._io._address import Address
from tfproto._io._backend import Stream
from tfproto._io._storage import Stat

_LARGEST_READ = 1 << 30  # macOS refuses a read of 2 GiB.
_NO_SUCH_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL)
# Some file systems have no permissions, and a rootless container gives EINVAL for a group from outside it.
_CANNOT_SET_PERMISSIONS = (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)
_MOST_LINKS = 40
_MOUNTS = "/proc/self/mountinfo"
_BUFFER_SIZE = 1 << 15


def _shutil() -> Any:
    """It imports the compression libraries, which would add a tenth to the time of `import tfproto`."""
    return _pool.imported("shutil")


def _as_stat(status: os.stat_result) -> Stat:
    if stat.S_ISREG(status.st_mode):
        inode = 0 if _is_fuse_mount(status.st_dev) else status.st_ino
        return Stat("file", status.st_size, (inode, status.st_mtime_ns))
    return Stat("folder" if stat.S_ISDIR(status.st_mode) else "other", 0)


@functools.cache
def _is_fuse_mount(device: int) -> bool:
    """A FUSE file system may invent its inode numbers. rclone gives a renamed file its old and its new one by turns."""
    if sys.platform != "linux" or os.major(device) != 0:  # Those of a disk are real.
        return False
    number = f"0:{os.minor(device)}".encode()
    with suppress(OSError), open(_MOUNTS, "rb") as mounts:
        for line in mounts:  # As in "61 25 0:48 / /mnt rw - fuse.rclone bucket: rw".
            if line.split()[2] == number:
                return line.partition(b" - ")[2].startswith(b"fuse")
    return False


def _is_same_version(one: Stat, other: Stat) -> bool:
    return (one.kind, one.size, one.version) == (other.kind, other.size, other.version)


def _is_same_or_grown(listed: Stat, current: Stat) -> bool:
    if not listed.version or not current.version or _is_same_version(listed, current):
        return True
    has_same_inode = listed.version[0] == current.version[0]
    may_grow = has_same_inode if listed.may_grow is None else listed.may_grow
    return may_grow and current.size > listed.size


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
    """A `Handle` on a local file."""

    def __init__(self, path: Address, file: io.FileIO) -> None:
        self.path = path
        self._file = file
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, file.close)
        self.descriptor = file.fileno() if hasattr(os, "preadv") else -1
        self.stat = _as_stat(os.fstat(file.fileno()))
        if self.stat.kind != "file":  # A block device tells its size only by seeking.
            self.stat = self.stat._replace(size=file.seek(0, os.SEEK_END))
        _open_files[id(self)] = self

    def read_at(self, buffer: memoryview, offset: int) -> int:
        if self._file.closed:  # It was closed so that it could be replaced.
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
    """Opens its file anew for each write, to hold no descriptor. So a read-only file is writable until `close`."""

    def __init__(self, path: str, name: str) -> None:
        self.name = name
        self._path = path
        self._process = os.getpid()
        self._mode = os.stat(path).st_mode
        self._is_read_only = not self._mode & stat.S_IWUSR
        if self._is_read_only:
            os.chmod(path, self._mode | stat.S_IWUSR)

    def close(self) -> None:
        if self._is_read_only and not self.closed and self._process == os.getpid():
            os.chmod(self._path, self._mode)
        super().close()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        # Mode "ab" would start afresh if the file were gone.
        with _storage.naming(self.name), open(self._path, "r+b") as file:
            file.seek(0, os.SEEK_END)
            return file.write(data)


def _closing_readers_if_needed(action: Callable[..., None], *paths: str) -> None:
    """Windows will not rename, replace or remove an open file. Elsewhere our readers go on with the old one."""
    try:
        action(*paths)
    except PermissionError:
        real_paths = set(map(os.path.realpath, paths))
        for reference in _open_files.valuerefs():
            if (file := reference()) and os.path.realpath(file.path.os_path) in real_paths:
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


def symlink(target: str, link: Address) -> None:
    if os.name == "nt":
        raise OSError(errno.ENOTSUP, "Windows cannot rename one link to a folder over another", str(link))
    os.symlink(target, link.os_path)


def _copy_permissions(original: str, copy: str) -> None:
    """Give a file the mode and the group of another, if that exists, as far as the system allows."""
    try:
        _shutil().copymode(original, copy)
        if hasattr(os, "chown"):
            os.chown(copy, -1, os.stat(original).st_gid)
    except OSError as error:
        if error.errno not in (errno.ENOENT, *_CANNOT_SET_PERMISSIONS):
            raise


def _descriptor_named_by(path: str) -> int | None:
    """Return the descriptor that a path such as /dev/stdout leads to, by way of links into /dev/fd."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


class LocalStorage:
    """`Storage` says what each method does."""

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
        if pinned and known and not _is_same_version(known, file.stat):
            raise _storage.changed(path)
        return file

    def stream(self, path: Address, *, at_once: bool = False) -> BinaryIO:
        raw = io.FileIO(path.stored.os_path)
        if (at_once and not path.listed) or not raw.seekable():
            return io.BufferedReader(raw)
        file = _OpenFile(path, raw)
        if path.listed and not _is_same_or_grown(path.listed, file.stat):
            raise _storage.changed(path)
        return io.BufferedReader(Stream(file, path))

    def in_place(self, path: Address) -> BinaryIO | None:
        # Opened by its name, a file that the shell appends to (`>>`) would be emptied.
        if (descriptor := _descriptor_named_by(path.os_path)) is not None:
            return open(os.dup(descriptor), "wb")
        is_pipe_or_device = os.path.exists(path.os_path) and not os.path.isfile(path.os_path)
        return open(path.os_path, "wb") if is_pipe_or_device else None

    def create(self, path: Address, like: Address | None = None, *, one_of_many: bool = False) -> BinaryIO:
        file = _Output(path.os_path, "wb")
        file.name = str(like or path)
        try:
            if like is not None:
                _copy_permissions(like.os_path, path.os_path)
        except OSError:
            file.close()
            self.remove(path)
            raise
        if not one_of_many:
            return io.BufferedWriter(file, _BUFFER_SIZE)
        file.close()
        return io.BufferedWriter(_Appender(path.os_path, file.name), _BUFFER_SIZE)

    def require_drafts(self, path: Address) -> None:
        """Whoever may create a file in a local folder may remove it too."""

    def replace(self, source: Address, target: Address) -> None:
        _closing_readers_if_needed(os.replace, source.os_path, target.os_path)

    def duplicate(self, source: Address, target: Address, draft: Address) -> None:
        try:
            try:
                os.link(source.os_path, draft.os_path)
            except OSError:  # FAT, and many network file systems, have no hard links.
                _shutil().copy(source.os_path, draft.os_path)
                sync(draft)
            self.replace(draft, target)
        finally:
            self.remove(draft)

    def remove(self, path: Address, *, for_good: bool = False) -> None:
        with suppress(FileNotFoundError):
            _closing_readers_if_needed(os.unlink, path.os_path)

    def has_folders(self, path: Address) -> bool:
        return True

    def make_folder(self, folder: Address) -> None:
        os.makedirs(folder.os_path or ".", exist_ok=True)

    def remove_empty_folder(self, folder: Address) -> None:
        os.rmdir(folder.os_path)

    def remove_folder(self, folder: Address) -> None:
        _shutil().rmtree(folder.os_path, ignore_errors=True)
