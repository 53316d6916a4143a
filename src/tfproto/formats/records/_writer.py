"""Write records."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message

from tfproto._facade._builder import Builder
from tfproto._io import _names, _streams
from tfproto._io._location import AnyPath, Location, is_path
from tfproto._io._streams import Socket, Writable
from tfproto._wire._foreign import unwrap
from tfproto.errors import without_secrets
from tfproto.formats._recordio import _compression, _scanner
from tfproto.formats._saving import _commit, _shard_writer

T = TypeVar("T")
Item: TypeAlias = _streams.BytesLike | Message | Builder[Any]
_GROUP_BYTES = 1 << 18

_this_process = os.getpid()  # Asking the system at each write would take longer than framing a small record.


def _note_new_process() -> None:
    global _this_process
    _this_process = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_new_process)


def _check_name(path: Any) -> None:
    if is_path(path):
        _names.format_to_write(path, "tfrecord")


def _serialized(item: Item) -> bytes:
    if isinstance(item, Message):
        return item.SerializeToString()
    if isinstance(item, (bytes, bytearray, memoryview)):
        return bytes(memoryview(item))  # A copy, since the caller may fill the same buffer again.
    if isinstance(item, Builder):
        return unwrap(item).SerializeToString()
    raise TypeError(f"a record is bytes or a message, not {type(item).__name__}")


def in_groups(items: Iterable[Item]) -> Iterator[list[bytes]]:
    """Gather records into groups of a modest size. Framing a group at once is ten times as fast as one by one."""
    group: list[bytes] = []
    room = _GROUP_BYTES
    for item in items:
        record = item if type(item) is bytes else _serialized(item)
        group.append(record)
        room -= len(record) + _scanner.OVERHEAD
        if room <= 0:
            yield group
            group, room = [], _GROUP_BYTES
    yield group


class _RecordCompressor:
    """Frames and compresses records a group at a time. A compressor holds back its output until a flush anyway."""

    def __init__(self, compression: str | None) -> None:
        self._compressor = _compression.Compressor(compression)
        self._group: list[bytes] = []
        self._room = _GROUP_BYTES

    def add(self, record: bytes) -> bytes:
        self._group.append(record)
        self._room -= len(record) + _scanner.OVERHEAD
        return self._compress_group() if self._room <= 0 else b""

    def flush(self, final: bool) -> bytes:
        return self._compress_group() + self._compressor.flush(final=final)

    def _compress_group(self) -> bytes:
        group, self._group, self._room = self._group, [], _GROUP_BYTES
        return self._compressor.compress(_scanner.frames(group))


class Writer:
    """Writes a TFRecord file, which appears under its name only when the writer is closed without an error.

    Threads may share a writer. It belongs to the process that made it, and a forked child cannot write to it.

        >>> with Writer("memory://demo/one.tfrecord", compression="GZIP") as writer:
        ...     writer.write(b"a record")

    Args:
        path: A path or URL, or a binary stream, which is written as records come and left open.
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, unless the name ends as `.gz` does.

    Raises:
        UsageError: The name states another format, as `a.json` does, or another compression.
        OSError: The file cannot be created.
    """

    def __init__(self, path: AnyPath | Writable | Socket, *, compression: str | None = None) -> None:
        _check_name(path)
        compression = _compression.for_writing(path, compression)
        self._compressor = _RecordCompressor(compression)
        self._writing = _commit.writing_one_file(path)
        self._stream: Any = self._writing.__enter__()
        self._write = _streams.write_method(self._stream)
        self._process = _this_process
        self._lock = threading.RLock()  # A signal handler may close the writer in the middle of a write.
        self._is_compressed = compression is not None
        self._encode = self._compressor.add if compression else _scanner.frame
        self._is_compressing = self._is_closed = self._failed = False
        name = None if self._stream is path else without_secrets(str(path))
        self._unclosed = weakref.finalize(self, _warn_unclosed, self._writing, name, self._process)

    def write(self, item: Item) -> None:
        """Add one record: bytes, a message or a Builder."""
        record = item if type(item) is bytes else _serialized(item)
        self._put(self._encode, record)

    def flush(self) -> None:
        """Pass what has been written on to the stream or temporary file."""
        self._put(self._compressor.flush, False)
        if hasattr(self._stream, "flush"):
            self._stream.flush()

    def close(self) -> None:
        """Finish the file and put it in place."""
        if _this_process != self._process:
            return
        with self._lock:
            if self._failed:
                raise ValueError("an earlier write failed, so the file was not kept")
            if not self._is_closed:
                self._put(self._compressor.flush, True)
                self._unclosed.detach()
                self._is_closed = self._failed = True
                self._writing.__exit__(None, None, None)
                self._failed = False

    def _put(self, encode: Callable[[T], bytes], argument: T) -> None:
        if _this_process != self._process:
            raise ValueError("the writer belongs to the parent process; give each process a file of its own")
        with self._lock:
            if self._is_closed:
                raise ValueError("the writer is closed")
            if self._is_compressing:  # Its output is not written yet, and ours would come before it.
                raise RuntimeError(
                    "a signal handler cannot use a writer that is compressing; set a flag instead"
                )
            try:
                self._is_compressing = self._is_compressed
                data = encode(argument)
                if data and (written := self._write(data)) != len(data):
                    _streams.finish_write(self._stream, data, written)
                self._is_compressing = False
            except BaseException:
                self._failed = True
                self._discard()
                raise

    def _discard(self) -> None:
        self._is_closed = True
        if self._unclosed.detach():
            self._writing.__exit__(GeneratorExit, GeneratorExit(), None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.close()
        elif _this_process == self._process:
            with self._lock:
                self._discard()


def _warn_unclosed(writing: AbstractContextManager[Any], name: str | None, process: int) -> None:
    if name and _this_process == process:
        writing.__exit__(GeneratorExit, GeneratorExit(), None)
        warnings.warn(
            f"{name} was not written, because its Writer was never closed", RuntimeWarning, stacklevel=1
        )


def write(path: AnyPath | Writable | Socket, items: Iterable[Item], *, compression: str | None = None) -> int:
    """Write a TFRecord file from bytes or messages, and return how many there were.

        >>> write("memory://demo/two.tfrecord", [b"one", b"two"])
        2

    Args:
        path: A path or URL, which is replaced only once all are written, or a binary stream.
        items: Bytes, messages or Builders.
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, unless the name ends as `.gz` does.

    Raises:
        TypeError: An item is neither bytes nor a message.
        UsageError: The name states another format, as `a.json` does, or another compression.
    """
    if not _has_live_reader(path):
        _check_name(path)
        return _shard_writer.write(path, in_groups(items), compression, shards=None)
    count = 0
    with Writer(path, compression=compression) as writer:
        for item in items:
            writer.write(item)
            count += 1
    return count


def _has_live_reader(target: Any) -> bool:
    """Tell whether a target is a stream or pipe, whose reader may be waiting for each record as it comes."""
    if not is_path(target):
        return True
    place = Location(target)
    return not place.is_remote and place.exists() and not place.is_file()
