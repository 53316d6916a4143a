"""The one pool of open files, which every reader in the process shares.

It takes no lock, so a fork cannot inherit a held one. Each of its steps is one operation on a dict.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Pool:
    """Keeps the files that were used last. One that drops out closes when its last reader is done with it."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._files: dict[tuple[object, Hashable], Any] = {}  # In order of their last use.

    def get(self, owner: object, name: Hashable, open_file: Callable[[], T]) -> T:
        key = (owner, name)
        file: T | None = self._files.get(key)
        if file is None:
            file = open_file()
        self._files.pop(key, None)
        self._files[key] = file
        if len(self._files) > self._capacity:
            for oldest in list(self._files)[: -self._capacity]:
                self._files.pop(oldest, None)
        return file

    def release(self, owner: object) -> None:
        for key in list(self._files):
            if key[0] is owner:
                self._files.pop(key, None)


# A local file takes a descriptor, of which macOS allows 256. A remote one takes the memory of what was read ahead.
_LOCAL_POOL = _Pool(64)
_REMOTE_POOL = _Pool(16)


class Lease(Generic[T]):
    """One reader's use of the pool. Its files are closed when it is collected, if not before."""

    def __init__(self, *, is_remote: bool) -> None:
        self._pool = _REMOTE_POOL if is_remote else _LOCAL_POOL
        self._owner = object()  # It stands for this lease, which the pool must not keep alive.
        weakref.finalize(self, self._pool.release, self._owner)

    def get(self, name: Hashable, open_file: Callable[[], T]) -> T:
        """Return the file that was opened under a name, or open it again."""
        return self._pool.get(self._owner, name, open_file)

    def close(self) -> None:
        self._pool.release(self._owner)

    def __getstate__(self) -> dict[str, Any]:
        return {"is_remote": self._pool is _REMOTE_POOL}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Lease.__init__(self, **state)
