"""Let the writers of one name on a server take turns. A server has no locks, so a writer creates a claim.

A claim is a small file that only one writer can create. It holds a random token and the time of its last renewal.
A killed writer leaves its claim behind, and the next writer learns that it is dead in one of two ways:

- On the same machine, at once. A writer holds a local lock, named after its token, for as long as it lives.
- On another machine, when the claim has not been renewed for the length of a lease.
"""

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

# All in seconds.
_RENEWAL = 5
_LEASE = 30
_PATIENCE = 10  # How long to wait for a writer that is known to be alive.
_POLL = 0.5


@contextmanager
def on_server(path: Location) -> Iterator[None]:
    """Hold the claim on a remote name, and renew it meanwhile. For a local name, do nothing."""
    if not path.is_remote:
        yield
        return
    claim = _Claim(path)
    with ExitStack() as local_lock:
        with suppress(OSError):  # There may be no temporary folder.
            local_lock.enter_context(_locks.locked(_local_lock_path(claim.token)))
        try:
            claim.acquire()
            with _renewing(claim):
                yield
        finally:
            if not claim.release():
                # The claim stays on the server. A lock file that nobody holds tells this machine that it is dead.
                with suppress(OSError):
                    local_lock.close()
                    open(_local_lock_path(claim.token), "x").close()


class _Claim:
    def __init__(self, path: Location) -> None:
        self.token = os.urandom(16).hex()
        self._path = path
        self._file = _locks.lock_file(path)

    def acquire(self) -> None:
        """Create the claim. Wait for another writer's to go, and remove it if that writer is dead."""
        started = time.monotonic()
        first_seen = None
        while not self._create():
            try:
                contents = self._read()
            except OSError as error:
                was_released_or_renewed = error.errno in (errno.ENOENT, errno.ESTALE)
                if not was_released_or_renewed or time.monotonic() - started > _LEASE:
                    raise
                time.sleep(_POLL)
                continue
            token = contents.partition(" ")[0]
            if token == self.token:  # The client library sent our request twice.
                return
            if first_seen is None:
                first_seen = contents
            waited = time.monotonic() - started
            is_alive = _is_alive_on_this_machine(token)
            was_renewed = contents != first_seen
            if is_alive is False or (is_alive is None and not was_renewed and waited > _LEASE):
                self._file.remove()
            elif waited > _PATIENCE and (is_alive or was_renewed):
                raise _locks.busy(self._path)
            else:
                time.sleep(_POLL)

    def renew(self) -> None:
        self._write("overwrite")

    def release(self) -> bool:
        """Remove the claim if it is ours. Return False if that failed; raising would hide the outcome of the save."""
        try:
            if self._read().startswith(self.token):
                self._file.remove()
        except OSError as error:
            return error.errno == errno.ENOENT
        return True

    def _create(self) -> bool:
        """Return False if there is a claim already."""
        try:
            with naming(self._path):
                self._write("create")
        except FileExistsError:
            return False
        except OSError as error:
            if (
                error.errno != errno.ENOSYS
            ):  # Some stores that speak S3 cannot create exclusively, and go without.
                raise
        return True

    def _write(self, mode: str) -> None:
        from tfproto._io.remote._requests import request  # Only a remote save needs fsspec.

        with request(self._file) as (system, inner):
            system.pipe_file(inner, f"{self.token} {time.time()}".encode(), mode=mode)

    def _read(self) -> str:
        with self._file.storage.stream(self._file) as file:
            return file.read(100).decode(errors="replace")


@contextmanager
def _renewing(claim: _Claim) -> Iterator[None]:
    is_done = threading.Event()

    def renew_until_done() -> None:
        while not is_done.wait(_RENEWAL):
            with suppress(OSError):
                claim.renew()

    thread = threading.Thread(target=renew_until_done, name="tfproto claim", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join(_RENEWAL)


def _local_lock_path(token: str) -> str:
    return os.path.join(tempfile.gettempdir(), hidden_name(token, ".lock"))


def _is_alive_on_this_machine(token: str) -> bool | None:
    """Tell whether a claim's writer is still at work, or return None if it is not on this machine."""
    try:
        os.stat(_local_lock_path(token))
        with _locks.locked(_local_lock_path(token), wait=False):
            return False
    except (BlockingIOError, TimeoutError):
        return True
    except OSError:
        return None
