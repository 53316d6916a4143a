"""Let the writers of one name on a disk take turns."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tfproto._io import _local
from tfproto._io._location import Location
from tfproto._io._storage import hidden_name, naming
from tfproto.errors import ExistsError

_held: set[tuple[int, int, Location]] = set()


def lock_file(path: Location) -> Location:
    return path.with_name(hidden_name(path.name, ".lock"))


def busy(path: Location) -> ExistsError:
    return ExistsError("another writer is saving under this name; try again when it has finished", path=path)


@contextmanager
def on_disk(path: Location) -> Iterator[None]:
    """Wait until no other process or thread is saving under a local name. For a remote one, do nothing."""
    holder = os.getpid(), threading.get_ident(), path
    with ExitStack() as stack:
        if native := lock_file(path).native:
            if holder in _held:  # It would wait for itself.
                raise busy(path)
            with naming(path):
                stack.enter_context(_local.locked(native))
            _held.add(holder)
            stack.callback(_held.discard, holder)
        yield
