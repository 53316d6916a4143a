"""What all storage shares: a file's stat, the kinds of store, the names of hidden files, and common errors."""

from __future__ import annotations

import errno
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Literal, NamedTuple

DRAFT_PREFIX = ".tfproto-"
"""The start of the name of every file of ours that is not a finished one."""
UNKNOWN_SIZE = -1
"""The size of a file in a listing that gives none."""
CHANGED = "The file was replaced after it was opened or listed; open it again"
FIRST_READ = 1 << 22
"""How much of a remote file is fetched when a reader starts on it."""

# The schemes of each kind of store.
S3 = {"s3", "s3a"}
GCS = {"gs", "gcs"}
AZURE = {"az", "abfs", "abfss"}
HDFS = {"hdfs", "arrow_hdfs", "webhdfs"}
HTTP = {"http", "https"}
SFTP = {"sftp", "ssh"}
OBJECT_STORES = {*S3, *GCS, *AZURE, "hf"}
"""These show an upload only when it is complete."""
CONCURRENT = {*OBJECT_STORES, *HDFS, *HTTP}
"""The clients of these can have several requests under way."""


class Stat(NamedTuple):
    kind: Literal["file", "folder", "other"]
    size: int
    version: tuple[object, object] | None = None
    """Changes when the file does: its inode and time, or the name and value of the store's own key."""
    draft: str = ""
    """The name that the file is kept under, if it has yet to be given its own."""
    may_grow: bool | None = None
    """Whether a longer file of this name is the same file, added to. If None, the storage judges by what it sees."""


def abandon(file: Any) -> None:
    """Close a file and write nothing of its buffer. An upload is aborted, unless it is a parent process's."""
    getattr(file.raw, "abort", file.raw.close)()


abandoned_in_children: weakref.WeakSet[BinaryIO] = weakref.WeakSet()
"""A forked child would write their buffers again when it exits, or keep the lock of a parent that was killed."""


def _abandon_inherited_files() -> None:
    for file in abandoned_in_children:
        abandon(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited_files)


def draft_name() -> str:
    return f"{DRAFT_PREFIX}{os.urandom(8).hex()}.tmp"


def changed(path: object) -> OSError:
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
