"""Write records."""

from __future__ import annotations

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message

from tfproto._facade._builder import Builder
from tfproto._io import _streams
from tfproto._io._location import AnyPath
from tfproto._io._streams import Socket, Writable
from tfproto._wire._foreign import unwrap
from tfproto.errors import without_secrets
from tfproto.formats._recordio import _compression, _scanner
from tfproto.formats._saving import _commit

T = TypeVar("T")
Item: TypeAlias = _streams.BytesLike | Message | Builder[Any]


class Writer:
    """Writes a TFRecord file, which appears under its name only when the writer is closed without an error.

    Threads may share a writer. It belongs to the process that made it, and a forked child cannot write to it.

        >>> with Writer("memory://demo/one.tfrecord", compression="GZIP") as writer:
        ...     writer.write(b"a record")

    Args:
        path: A path or URL, or a binary stream, which is written as records come and left open.
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, or GZIP if the name ends in `.gz`.

    Raises:
        OSError: The file cannot be created.
    """

    def __init__(self, path: AnyPath | Writable | Socket, *, compression: str | None = None) -> None:
        compression = _compression.for_writing(path, compression)
        self._compressor = _compression.Compressor(compression)
        self._writing = _commit.writing_one_file(path)
        self._stream: Any = self._writing.__enter__()
        self._write = _streams.write_method(self._stream)
        self._process = os.getpid()
        self._lock = threading.RLock()  # A signal handler may close the writer in the middle of a write.
        self._is_compressed = compression is not None
        self._is_compressing = self._is_closed = self._failed = False
        name = None if self._stream is path else without_secrets(str(path))
        self._unclosed = weakref.finalize(self, _warn_unclosed, self._writing, name, self._process)

    def write(self, item: Item) -> None:
        """Add one record: bytes, a message or a Builder."""
        if type(item) is not bytes:
            if isinstance(item, (bytes, bytearray, memoryview)):
                item = bytes(memoryview(item))
            elif isinstance(item, (Message, Builder)):
                item = unwrap(item).SerializeToString()
            else:
                raise TypeError(f"a record is bytes or a message, not {type(item).__name__}")
        self._put(self._compressor.compress, _scanner.frame(item))

    def flush(self) -> None:
        """Pass what has been written on to the stream or temporary file."""
        self._put(self._flushed, False)
        if hasattr(self._stream, "flush"):
            self._stream.flush()

    def close(self) -> None:
        """Finish the file and put it in place."""
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._failed:
                raise ValueError("an earlier write failed, so the file was not kept")
            if not self._is_closed:
                self._put(self._flushed, True)
                self._unclosed.detach()
                self._is_closed = self._failed = True
                self._writing.__exit__(None, None, None)
                self._failed = False

    def _flushed(self, final: bool) -> bytes:
        return self._compressor.flush(final=final)

    def _put(self, encode: Callable[[T], bytes], argument: T) -> None:
        if os.getpid() != self._process:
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
        elif os.getpid() == self._process:
            with self._lock:
                self._discard()


def _warn_unclosed(writing: AbstractContextManager[Any], name: str | None, process: int) -> None:
    if name and os.getpid() == process:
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
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, or GZIP if the name ends in `.gz`.

    Raises:
        TypeError: An item is neither bytes nor a message.
    """
    count = 0
    with Writer(path, compression=compression) as writer:
        for item in items:
            writer.write(item)
            count += 1
    return count
