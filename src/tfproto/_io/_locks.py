"""Let the writers of one name on a disk take turns."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO

from tfproto._io._location import Location
from tfproto._io._storage import abandoned_in_children, hidden_name, naming
from tfproto.errors import ExistsError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # As on some mounts.

_held: set[tuple[int, int, Location]] = set()
"""The process, the thread and the name of each lock that is held."""


def lock_file(path: Location) -> Location:
    return path.with_name(hidden_name(path.name, ".lock"))


def busy(path: Location) -> ExistsError:
    return ExistsError("another writer is saving under this name; try again when it has finished", path=path)


@contextmanager
def on_disk(path: Location) -> Iterator[None]:
    """Wait until no other process or thread is saving under a local name. For a remote one, do nothing."""
    holder = os.getpid(), threading.get_ident(), path
    with ExitStack() as stack:
        if lock_path := lock_file(path).native:
            if holder in _held:  # The thread would wait for itself.
                raise busy(path)
            with naming(path):
                stack.enter_context(locked(lock_path))
            _held.add(holder)
            stack.callback(_held.discard, holder)
        yield


def locked(path: str, *, wait: bool = True) -> AbstractContextManager[object]:
    """Hold a lock of this name. If it is taken, wait for it, or else raise BlockingIOError or TimeoutError."""
    if sys.platform == "win32":
        from filelock import FileLock

        return FileLock(path, timeout=-1 if wait else 0)
    return _flock(path, wait)


@contextmanager
def _flock(path: str, wait: bool) -> Iterator[None]:
    """Hold a lock whose file lasts no longer than it does. filelock would leave one in every folder."""
    import fcntl

    while True:
        with _open_lock_file(path) as file:
            abandoned_in_children.add(file)
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
            if os.fstat(file.fileno()).st_nlink == 0:  # The last holder removed the file while we waited.
                continue
            try:
                yield
            finally:
                if not file.closed:  # In a forked child it is closed, and the lock is still the parent's.
                    with suppress(OSError):
                        os.unlink(path)
                        fcntl.flock(file, fcntl.LOCK_UN)  # Another thread may have just forked.
            return


def _open_lock_file(path: str) -> BinaryIO:
    flags = os.O_CREAT | os.O_NOFOLLOW
    try:
        # NFS locks only what is open for writing, and rclone opens a file for writing only to truncate it.
        return open(os.open(path, flags | os.O_WRONLY | os.O_TRUNC, 0o666), "wb")
    except PermissionError:  # Another user holds it, or was killed while holding it.
        return open(os.open(path, flags | os.O_RDONLY, 0o666), "rb")
