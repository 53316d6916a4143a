"""What a place that keeps files must be able to do. `_local` and `remote` are the two that do it."""

from __future__ import annotations

import errno
import io
import os
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from tfproto._io._location import Location

DRAFT_PREFIX = ".tfproto-"
"""The start of the name of every file of ours that is not a finished one."""
UNTOLD = -1
"""The size of a file in a listing that gives none."""
CHANGED = "The file was replaced after it was opened or listed; open it again"
FIRST_READ = 1 << 22
"""How much of a remote file is fetched when a reader starts on it."""
S3, GCS, AZURE = {"s3", "s3a"}, {"gs", "gcs"}, {"az", "abfs", "abfss"}
OBJECT_STORES = {*S3, *GCS, *AZURE, "hf"}
"""They show an upload only when it is complete."""
HDFS = {"hdfs", "arrow_hdfs", "webhdfs"}
CONCURRENT = {*OBJECT_STORES, *HDFS, "http", "https"}
"""Their clients can have several requests under way."""


class Stat(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    version: tuple[object, object] | None = None
    """Changes when the file does: its inode and time, or the name and value of the store's own key."""
    draft: str = ""
    """The name that the file is kept under, if it has yet to be given its own."""
    may_grow: bool | None = None
    """Whether a longer file of this name is the same file, added to. If None, the storage judges by what it sees."""


class Handle(Protocol):
    """An open file that any thread, or a forked process, can read at offsets."""

    stat: Stat

    def read_at(self, buffer: memoryview, offset: int) -> int:
        """Fill the start of a buffer, and return how many bytes that took: none only at the end of the file."""

    def close(self) -> None: ...


class Stream(io.RawIOBase):
    """Reads a handle in order. The position is its own, where a descriptor's is shared with forked children."""

    def __init__(self, handle: Handle, path: Location) -> None:
        self._handle, self._position = handle, 0
        self.name, self.stored_size = path.text, handle.stat.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._handle.stat.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = self._handle.read_at(memoryview(buffer), self._position)
        self._position += count
        return count

    def close(self) -> None:
        self._handle.close()
        super().close()


class Storage(Protocol):
    """Every method answers afresh, and fails with an OSError that names the path."""

    def stat(self, path: Location) -> Stat | None: ...

    def entries(self, folder: Location, *, only_names: bool = False) -> list[tuple[str, Stat | None]]:
        """Return each name in a folder with what it is, or None if that is not known. A missing folder has none."""

    def open(self, path: Location, known: Stat | None = None, *, pinned: bool = True) -> Handle:
        """Open a file, perhaps again. If `pinned`, fail rather than read a version other than the `known` or first."""

    def stream(self, path: Location) -> BinaryIO:
        """Open a file to read it in order. It must be the version that was `listed`, or have grown from it."""

    def in_place(self, path: Location) -> AbstractContextManager[BinaryIO] | None:
        """Open for writing what needs no draft, or else return None.

        That is a pipe, device or inherited descriptor, or an object, which appears only if the block succeeds.
        """

    def create(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> BinaryIO:
        """Open a new file for writing. It gets the permissions of the file `like`, which its errors name.

        With `one_of_many`, it holds no descriptor between writes, since a process may have only so many.
        """

    def replace(self, source: Location, target: Location) -> None:
        """Rename a file. The target is at every moment its old or its new self."""

    def duplicate(self, source: Location, target: Location, draft: Location) -> None:
        """Give a file's bytes a second name, in place of any file or link that has it. `draft` is free for use."""

    def remove(self, path: Location, *, for_good: bool = False) -> None:
        """Remove a file, if it is there. `for_good` is for a copy of our own, which no versioned bucket is to keep."""

    def has_folders(self, path: Location) -> bool:
        """Tell whether folders must be made here. On an object store that would create a mistyped bucket."""

    def make_folder(self, folder: Location) -> None: ...

    def remove_empty_folder(self, folder: Location) -> None: ...

    def remove_folder(self, folder: Location) -> None:
        """Remove a folder of our own making, with its contents."""


def abandon(file: Any) -> None:
    """Close a file and write nothing of its buffer. An upload is aborted, unless it is a parent process's."""
    getattr(file.raw, "abort", file.raw.close)()


abandoned_in_children: weakref.WeakSet[BinaryIO] = weakref.WeakSet()
"""A forked child would write their buffers again when it exits, or keep the lock of a parent that was killed."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: list(map(abandon, abandoned_in_children)))


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{os.urandom(8).hex()}.tmp"


def changed(path: Location) -> OSError:
    return OSError(errno.ESTALE, CHANGED, str(path))


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Make the system's errors name the file that the caller asked for, and not a draft of it."""
    try:
        yield
    except OSError as error:
        if error.errno is not None:
            error.filename = str(path)
            del error.filename2
        raise


def hidden_name(name: str, ending: str = "") -> str:
    """Return the name of a file of ours that belongs with a name of any length."""
    import hashlib

    return DRAFT_PREFIX + hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:16] + ending
