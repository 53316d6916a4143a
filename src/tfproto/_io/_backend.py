"""What a storage back end must be able to do. `_local.py` and `remote/_fsspec.py` are the two back ends."""

from __future__ import annotations

import errno
import io
import os
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, Protocol

from tfproto._io._address import Address
from tfproto._io._storage import Stat


class Handle(Protocol):
    """An open file that any thread, or a forked process, can read at offsets."""

    stat: Stat

    def read_at(self, buffer: memoryview, offset: int) -> int:
        """Fill the start of a buffer, and return how many bytes that took: none only at the end of the file."""

    def close(self) -> None: ...


class Stream(io.RawIOBase):
    """Reads a handle in order. The position is its own, where a descriptor's is shared with forked children."""

    def __init__(self, handle: Handle, path: Address) -> None:
        self._handle = handle
        self._position = 0
        self.name = path.text
        self.stored_size = handle.stat.size
        self.is_local = not path.is_remote

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._handle.stat.size}
        position = origins[whence] + offset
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

    def stat(self, path: Address) -> Stat | None: ...

    def entries(self, folder: Address) -> list[tuple[str, Stat | None]]:
        """Return each name in a folder with its stat, or None if that is not known. A missing folder has none."""

    def names(self, folder: Address, prefixes: tuple[str, ...]) -> set[str]:
        """Return the names in a folder that start with one of the prefixes. This costs less than `entries`."""

    def open(self, path: Address, known: Stat | None = None, *, pinned: bool = True) -> Handle:
        """Open a file, perhaps again. If `pinned`, fail rather than read a version other than the `known` or first."""

    def stream(self, path: Address, *, at_once: bool = False) -> BinaryIO:
        """Open a file to read it in order. It must be the version that was `listed`, or have grown from it.

        `at_once` promises that it is read and closed straight away, so it need not be safe across a fork.
        """

    def in_place(self, path: Address) -> AbstractContextManager[BinaryIO] | None:
        """Open for writing what needs no draft, or else return None.

        That is a pipe, device or inherited descriptor, or an object, which appears only if the block succeeds.
        """

    def create(self, path: Address, like: Address | None = None, *, one_of_many: bool = False) -> BinaryIO:
        """Open a new file for writing. It gets the permissions of the file `like`, which its errors name.

        With `one_of_many`, it holds no descriptor between writes, since a process may have only so many.
        """

    def require_drafts(self, path: Address) -> None:
        """Raise unless hidden drafts can be made, found and removed beside a path, as saving several files needs."""

    def replace(self, source: Address, target: Address) -> None:
        """Rename a file. The target is at every moment its old or its new self."""

    def duplicate(self, source: Address, target: Address, draft: Address) -> None:
        """Give a file's bytes a second name, in place of any file or link that has it. `draft` is free for use."""

    def remove(self, path: Address, *, for_good: bool = False) -> None:
        """Remove a file, if it is there. `for_good` is for a copy of our own, which no versioned bucket is to keep."""

    def has_folders(self, path: Address) -> bool:
        """Tell whether folders must be made here. On an object store that would create a mistyped bucket."""

    def make_folder(self, folder: Address) -> None: ...

    def remove_empty_folder(self, folder: Address) -> None: ...

    def remove_folder(self, folder: Address) -> None:
        """Remove a folder of our own making, with its contents."""
