"""Let the writers of one name on a server take turns. A server has no locks, so a writer creates a claim."""

from __future__ import annotations

import errno
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tfproto._io import _locks
from tfproto._io._location import Location
from tfproto._io._storage import hidden_name, naming

_RENEWAL = 5
_PATIENCE = 10  # With a writer that is known to be alive.
_LEASE = 30  # A claim that is not renewed for so many seconds is a dead writer's.
_POLL = 0.5


@contextmanager
def on_server(path: Location) -> Iterator[None]:
    """Hold a file that only one writer can create, and renew it meanwhile. For a local name, do nothing.

    The file names a lock on its writer's machine, so the next writer there knows at once if that one has ended.
    """
    if not path.is_remote:
        yield
        return
    claim, token, is_done = _locks.lock_file(path), os.urandom(16).hex(), threading.Event()

    def renew() -> None:
        while not is_done.wait(_RENEWAL):
            with suppress(OSError):
                _put(claim, token, "overwrite")

    def release() -> None:
        try:
            if _read(claim).startswith(token):
                claim.remove()
        except OSError as error:  # It would hide the outcome of the save.
            if error.errno != errno.ENOENT:
                with suppress(OSError):
                    witness.close()
                    open(_witness(token), "x").close()  # The claim stays, and this says that it is dead.

    with ExitStack() as witness, ExitStack() as stack:
        with suppress(OSError):  # There may be no temporary folder.
            witness.enter_context(_locks.locked(_witness(token)))
        stack.callback(release)
        _take(claim, token, path)
        renewer = threading.Thread(target=renew, name="tfproto claim", daemon=True)
        renewer.start()
        stack.callback(renewer.join, _RENEWAL)
        stack.callback(is_done.set)
        yield


def _witness(token: str) -> str:
    return os.path.join(tempfile.gettempdir(), hidden_name(token, ".lock"))


def _put(claim: Location, token: str, mode: str) -> None:
    from tfproto._io.remote._requests import request

    with request(claim) as (system, inner):
        system.pipe_file(inner, f"{token} {time.time()}".encode(), mode=mode)


def _read(claim: Location) -> str:
    with claim.storage.stream(claim) as file:
        return file.read(100).decode(errors="replace")


def _take(claim: Location, token: str, path: Location) -> None:
    started, first = time.monotonic(), None
    while True:
        try:
            with naming(path):
                return _put(claim, token, "create")
        except OSError as error:
            if error.errno == errno.ENOSYS:  # Some stores that speak S3 cannot create exclusively.
                return None
            if error.errno != errno.EEXIST:
                raise
        try:
            held = _read(claim)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE) or time.monotonic() - started > _LEASE:
                raise
            time.sleep(_POLL)
            continue
        if held.startswith(token):  # The client sent our request twice.
            return None
        first, waited = held if first is None else first, time.monotonic() - started
        is_alive = _is_locked(held.partition(" ")[0])
        if is_alive is False or (not is_alive and held == first and waited > _LEASE):
            claim.remove()
        elif waited > _PATIENCE and (is_alive or held != first):
            raise _locks.busy(path)
        else:
            time.sleep(_POLL)


def _is_locked(token: str) -> bool | None:
    """Tell whether a claim's writer is still at work, or return None if it is not on this machine."""
    try:
        os.stat(_witness(token))
        with _locks.locked(_witness(token), wait=False):
            return False
    except (BlockingIOError, TimeoutError):
        return True
    except OSError:
        return None
