"""What a place that keeps files must be able to do. `_local` and `_remote` are the two that do it."""

from __future__ import annotations

import errno
import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from tfproto._io._location import Location

DRAFT_PREFIX = ".tfproto-"
"""The start of the name of every file of ours that is not a finished one."""
UNTOLD = -1
"""The size of a file in a listing that gives none."""


class Stat(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    version: object = None
    """Changes when the file does, as far as the storage tells."""


class Handle(Protocol):
    """An open file that any thread, or a forked process, can read at offsets."""

    stat: Stat

    def read_at(self, buffer: memoryview, offset: int) -> int:
        """Fill the start of a buffer, and return how many bytes that took: none only at the end of the file."""

    def close(self) -> None: ...


class Storage(Protocol):
    """Every method answers afresh, and fails with an OSError that names the path."""

    is_slow: bool
    """Whether each request has a long wait, so that few large ones are best."""

    def absolute(self, path: Location) -> str: ...

    def resolved(self, path: Location) -> str:
        """Return the one name of a file that links may give several."""

    def stat(self, path: Location) -> Stat | None: ...

    def entries(self, folder: Location) -> list[tuple[str, Stat | None]]:
        """Return each name in a folder with what it is, or None for a link to nowhere. A missing folder has none."""

    def open(self, path: Location, known: Stat | None = None, *, pinned: bool = True) -> Handle:
        """Open a file, perhaps again. If `pinned`, fail rather than read a version other than the `known` or first."""

    def stream(self, path: Location) -> BinaryIO:
        """Open a file to read it in order."""

    def device(self, place: Location) -> BinaryIO | None:
        """Open a pipe, device or inherited descriptor for writing. Return None for a path that can be replaced."""

    def create(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> BinaryIO:
        """Open a new file for writing, with the permissions of another if that exists.

        With `one_of_many`, it holds no descriptor between writes, since a process may have only so many.
        """

    def abandon(self, file: BinaryIO) -> None:
        """Close a file that `create` made in the parent process, and write nothing of its buffer."""

    def sync(self, place: Location) -> None:
        """Make a file's bytes, or a folder's names, outlast a power cut."""

    def replace(self, source: Location, target: Location) -> None:
        """Rename a file. The target is at every moment its old or its new self."""

    def duplicate(self, source: Location, target: Location) -> None:
        """Give a file's bytes a second name, in place of any file or link that has it."""

    def symlink(self, target: str, link: Location) -> bool:
        """Make a symbolic link, or return False if there are none here."""

    def remove(self, path: Location) -> None:
        """Remove a file, if it is there."""

    def make_folder(self, folder: Location) -> None: ...

    def remove_folder(self, folder: Location) -> None:
        """Remove a folder of our own making, with its contents."""

    def lock(self, path: Location) -> AbstractContextManager[object]:
        """Wait for, and hold, a lock of this name, if there are locks here."""


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{os.urandom(8).hex()}.tmp"


def changed(path: Location) -> OSError:
    return OSError(errno.ESTALE, "The file was replaced after it was opened; open it again", str(path))
