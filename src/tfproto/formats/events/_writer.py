"""Write an event log."""

from __future__ import annotations

import math
import operator
import os
import socket
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from typing import Any, SupportsFloat, SupportsIndex

from google.protobuf.message import Message

from tfproto._facade._builder import Builder
from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._io._storage import abandon
from tfproto._wire._foreign import as_class
from tfproto.formats._recordio import _scanner
from tfproto.pb.tensorflow import DATA_CLASS_SCALAR, DT_DOUBLE, Event

_FLOAT32_MAX = (2 - 2.0**-23) * 2.0**127
_FLOAT32_MIN = 2.0**-126  # A smaller float32 loses digits, and then becomes zero.


class _Log:
    """A record goes out in one system call, which no signal handler can come into the middle of."""

    def __init__(self, path: Location) -> None:
        self.stream: Any = _files.open_write(path)

    def append(self, record: bytes) -> None:
        file, count = self.stream.raw, 0
        try:
            while count < len(record):  # A full disk takes what fits, and gives its error at the next call.
                count += file.write(record[count:])
        finally:
            try:
                if 0 < count < len(record):
                    file.truncate(file.seek(-count, os.SEEK_CUR))
            except OSError:
                self.close()  # Half a record is harmless only at the end.

    def close(self) -> None:
        self.stream.close()


class _RemoteLog(_Log):
    """A store's client cannot be entered twice, so a signal handler leaves its work to the call it interrupted."""

    def __init__(self, path: Location) -> None:
        super().__init__(path)
        self._waiting: deque[bytes | None] = deque()  # None stands for closing.
        self._is_busy = False

    def append(self, record: bytes) -> None:
        self._waiting.append(record)
        self._catch_up()

    def close(self) -> None:
        self._waiting.append(None)
        self._catch_up()

    def _catch_up(self) -> None:
        if self._is_busy or not self._waiting:
            return
        try:
            self._is_busy = True
            while self._waiting:
                if (record := self._waiting.popleft()) is None:
                    self.stream.close()
                else:
                    self.stream.raw.write(record)  # A buffer would send it again after an interruption.
        finally:
            self._is_busy = False
            self._catch_up()  # The handler may have ended by raising, as sys.exit does.


class Writer:
    """Starts a new event log in a folder. Each event is flushed, so that TensorBoard shows it at once.

    Threads and signal handlers may share a Writer. In a forked child it leaves the parent's file alone, and
    starts another in the same folder with the child's first event. An event that does not fit on the disk
    leaves no trace there. An object store shows a file only once it is closed.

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
        self._lock = threading.RLock()  # A signal handler runs on a thread that may be holding it.
        self._is_closed = False
        self._file: _Log | None = self._start(self._folder)
        self._folder = self._folder.absolute()  # A child may have another working directory.
        _writers.add(self)

    def _start(self, folder: Location) -> _Log:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        # TensorBoard reads a folder's files in order of name.
        name = f"events.out.tfevents.{seconds:010d}.{socket.gethostname()}.{nanoseconds:09d}.{os.urandom(4).hex()}"
        path = folder / name
        file = _RemoteLog(path) if path.is_remote else _Log(path)
        try:
            file.append(_scanner.frame(Event(wall_time=time.time(), file_version="brain.Event:2").to_bytes()))
        except OSError:
            with suppress(OSError):
                file.close()
                path.remove()
            raise
        self.path = path.text
        return file

    def scalar(
        self, tag: str, value: SupportsFloat, step: SupportsIndex, *, wall_time: float | None = None
    ) -> None:
        """Log a number.

        Args:
            tag: The name of the series.
            value: The number. It is stored as a float32, or as a float64 if it is too large or small for that.
            step: The step of training.
            wall_time: The seconds since 1970, by default now.

        Raises:
            TypeError: The value is not a number, or the step is not an integer.
            ValueError: The Writer is closed.
            OSError: The event cannot be written.
        """
        if isinstance(value, (str, bytes)):
            raise TypeError(f"scalar {tag!r}: expected a number, not {type(value).__name__}")
        event = Event(step=operator.index(step), wall_time=time.time() if wall_time is None else wall_time)
        number = float(value)
        size = abs(number)
        if _FLOAT32_MAX < size < math.inf or 0 < size < _FLOAT32_MIN:
            tensor = {"dtype": DT_DOUBLE, "tensor_shape": {}, "double_val": [number]}
            metadata = {"plugin_data": {"plugin_name": "scalars"}, "data_class": DATA_CLASS_SCALAR}
            event.summary.value.add(tag=tag, tensor=tensor, metadata=metadata)
        else:
            event.summary.value.add(tag=tag, simple_value=number)
        self.write(event)

    def write(self, event: Message | Builder[Any]) -> None:
        """Log any Event.

        Args:
            event: An Event of tfproto, TensorFlow or TensorBoard, or a Builder of one.

        Raises:
            TypeError: It is not an Event.
            ValueError: The Writer is closed.
            OSError: The event cannot be written.
        """
        record = _scanner.frame(as_class(event, Event).SerializeToString())
        with self._lock:
            file = None if self._file is None or self._file.stream.closed else self._file
            if self._is_closed:
                raise ValueError("the Writer is closed")
            self._file = file or self._start(self._folder)
            self._file.append(record)

    def close(self) -> None:
        """Finish the file. Closing it again does nothing."""
        with self._lock:
            self._is_closed = True
            if self._file is not None:
                self._file.close()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


def _leave_files_to_parent() -> None:
    for writer in _writers:
        writer._lock = threading.RLock()  # A thread that the child does not have may hold the old one.
        if writer._file is not None and not writer._is_closed:
            abandon(writer._file.stream)
        writer._file = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_files_to_parent)
