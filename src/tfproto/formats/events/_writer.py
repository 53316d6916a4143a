"""Write an event log."""

from __future__ import annotations

import operator
import os
import socket
import threading
import time
import weakref
from typing import Any, BinaryIO, SupportsFloat, SupportsIndex

from google.protobuf.message import Message

from tfproto._facade._builder import Builder
from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._wire._foreign import as_class
from tfproto.formats._recordio import _scanner
from tfproto.pb.tensorflow import Event


class Writer:
    """Starts a new event log in a folder. Each event is flushed, so that TensorBoard shows it at once.

    Threads may share a Writer. In a forked child it leaves the parent's file alone, and starts another
    in the same folder with the child's first event. An object store shows a file only once it is closed.

    Args:
        logdir: The folder of the run, which is made if need be. It may be a URL.

    Attributes:
        path: The file.

    Raises:
        OSError: The file cannot be made.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://writer/train") as writer:
        ...     writer.scalar("loss", 0.5, step=1)
        ...     writer.write(Event(step=2, summary={"value": [{"tag": "loss", "simple_value": 0.25}]}))
        >>> events.scalars("memory://writer")["value"].tolist()
        [0.5, 0.25]
    """

    path: str

    def __init__(self, logdir: AnyPath) -> None:
        self._folder = Location(logdir)
        self._folder.make_folder()
        self._lock = threading.Lock()
        self._is_closed = False
        self._file: BinaryIO | None = self._start(self._folder)
        self._folder = self._folder.absolute()  # A child may have another working directory.
        _writers.add(self)

    def _start(self, folder: Location) -> BinaryIO:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        # TensorBoard reads a folder's files in order of name.
        name = f"events.out.tfevents.{seconds:010d}.{socket.gethostname()}.{nanoseconds:09d}.{os.urandom(4).hex()}"
        self.path = (folder / name).text
        file = _files.open_write(folder / name)
        file.write(_scanner.frame(Event(wall_time=time.time(), file_version="brain.Event:2").to_bytes()))
        file.flush()
        return file

    def scalar(
        self, tag: str, value: SupportsFloat, step: SupportsIndex, *, wall_time: float | None = None
    ) -> None:
        """Log a number.

        Args:
            tag: The name of the series.
            value: The number, which is stored as a float32.
            step: The step of training.
            wall_time: The seconds since 1970, by default now.

        Raises:
            TypeError: The value is not a number, or the step is not an integer.
            ValueError: The Writer is closed.
        """
        if isinstance(value, (str, bytes)):
            raise TypeError(f"scalar {tag!r}: expected a number, not {type(value).__name__}")
        event = Event(step=operator.index(step), wall_time=time.time() if wall_time is None else wall_time)
        event.summary.value.add(tag=tag, simple_value=float(value))
        self.write(event)

    def write(self, event: Message | Builder[Any]) -> None:
        """Log any Event.

        Args:
            event: An Event of tfproto, TensorFlow or TensorBoard, or a Builder of one.

        Raises:
            TypeError: It is not an Event.
            ValueError: The Writer is closed.
        """
        record = _scanner.frame(as_class(event, Event).SerializeToString())
        with self._lock:
            if self._is_closed:
                raise ValueError("the Writer is closed")
            if self._file is None:
                self._file = self._start(self._folder)
            self._file.write(record)
            self._file.flush()

    def close(self) -> None:
        """Finish the file. Closing it again does nothing."""
        with self._lock:
            self._is_closed = True
            if self._file is not None:
                self._file.close()

    def _leave_to_parent(self) -> None:
        self._lock = threading.Lock()  # A thread that the child does not have may hold the old one.
        if self._file is not None and not self._is_closed:
            self._folder.storage.abandon(self._file)
        self._file = None

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


def _leave_files_to_parent() -> None:
    for writer in _writers:
        writer._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_files_to_parent)
