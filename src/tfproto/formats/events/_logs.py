"""Event files: reading, following and writing them."""

from __future__ import annotations

import operator
import os
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tfproto._io import _files, _paths
from tfproto._wire import MAX_SIZE
from tfproto._wire._foreign import Wrapper, as_class
from tfproto.errors import TruncatedError
from tfproto.formats._shared import _record_runs, _scanner
from tfproto.formats._shared._record_runs import Part
from tfproto.formats._shared._scanner import Batch
from tfproto.pb.tensorflow import Event

if TYPE_CHECKING:
    from typing_extensions import Self


class IncompleteLogWarning(UserWarning):
    """A log ends inside a record, as it may while it is being written."""


def read(
    path: _files.Path, *, follow: bool = False, poll_interval: float = 0.25, max_size: int = MAX_SIZE
) -> Iterator[Event]:
    """Iterate over the events of a log file, or of all the logs under a folder, in order of path.

    A half-written last record ends a file with an `IncompleteLogWarning`. Any other damage is an error.

    Args:
        path: A file, folder or glob pattern. It may be a URL.
        follow: Never end: wait for more events, for the rest of a half-written one, and for new files.
        poll_interval: The seconds between looks, when following.
        max_size: The most bytes that one event may have.
    """
    path = os.fspath(path)
    if follow:
        found = _followed(path, poll_interval, max_size)
    else:
        found = (batch for file in log_files(path) for batch in complete(file, max_size))
    return (event for batch in found for event in _record_runs.parsed(batch, Event))


def log_files(path: str, *, allow_none: bool = False) -> list[str]:
    files = []
    for match in _paths.expand(path):
        under = _paths.walk(match) if _paths.is_folder(match) else None
        files += [match] if under is None else [file for file in under if is_log_name(file)]
    if not files and not allow_none:
        raise _files.not_found(path, "No event file (with 'tfevents' in its name) under")
    return files


def is_log_name(path: str) -> bool:
    name = os.path.basename(path)
    # macOS puts a "._" companion beside each file on foreign disks and in archives.
    return "tfevents" in name.lower() and not name.startswith("._") and not name.endswith(":Zone.Identifier")


def complete(file: str, max_size: int) -> Iterator[Batch]:
    try:
        yield from _record_runs.batches(Part(file), max_size=max_size)
    except TruncatedError as error:
        warnings.warn(f"{error}; the events before it were read", IncompleteLogWarning, stacklevel=3)


def _followed(path: str, poll_interval: float, max_size: int) -> Iterator[Batch]:
    unread: dict[str, Part] = {}
    while True:
        for file in log_files(path, allow_none=True):
            part = unread.get(file, Part(file))
            with closing(_files.RandomFile(file)) as current:
                current.require(0, part.start)
            try:
                for batch in _record_runs.batches(part, None, max_size=max_size):
                    count = len(batch.records)
                    unread[file] = Part(file, batch.offset_of(count), None, batch.first + count)
                    yield batch
            except TruncatedError:
                pass  # The next look starts at this record again.
        time.sleep(poll_interval)


class Writer:
    """Starts a new event file in a folder. Each event is flushed, so that TensorBoard shows it at once.

    Attributes:
        path: The file.
    """

    def __init__(self, logdir: _files.Path) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        # TensorBoard reads a folder's files in order of name.
        name = f"events.out.tfevents.{seconds:010d}.{socket.gethostname()}.{nanoseconds:09d}.{os.urandom(4).hex()}"
        self.path = os.path.join(logdir, name)
        _paths.make_folder(os.fspath(logdir))
        self._file = _files.open_write(self.path)
        self.write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def scalar(self, tag: str, value: Any, step: int, *, wall_time: float | None = None) -> None:
        """Log a number, which is stored as a float32. `wall_time` is by default now."""
        if isinstance(value, (str, bytes)):
            raise TypeError(f"scalar {tag!r}: expected a number, not {type(value).__name__}")
        event = Event(step=operator.index(step), wall_time=time.time() if wall_time is None else wall_time)
        event.summary.value.add(tag=tag, simple_value=float(value))
        self.write(event)

    def write(self, event: Message | Wrapper) -> None:
        """Log any Event."""
        self._file.write(_scanner.frame(as_class(event, Event).SerializeToString()))
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
