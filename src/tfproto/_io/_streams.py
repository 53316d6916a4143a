"""Read and write the caller's binary streams, however few bytes each call moves."""

from __future__ import annotations

import errno
import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

from tfproto import _wire
from tfproto._io import _files
from tfproto.errors import ChecksumError, DecodeError, Error, TruncatedError

CHUNK = 1 << 16
_LARGEST_READ = 1 << 22


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Socket(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, /) -> int: ...


BytesLike: TypeAlias = "bytes | bytearray | memoryview"
Input: TypeAlias = "Readable | Socket"
Output: TypeAlias = "Writable | Socket"


def as_bytes(value: Any) -> bytes | None:
    """Return the contents of a bytes-like object, or None for anything else."""
    if type(value) is bytes:
        return value
    try:
        return memoryview(value).tobytes()
    except TypeError:
        return None


def _text_mode() -> TypeError:
    return TypeError("the stream is in text mode; open it in binary mode ('rb' or 'wb'), or pass its .buffer")


def _method(stream: Any, *names: str) -> Callable[..., Any]:
    if isinstance(stream, io.TextIOBase):
        raise _text_mode()
    for name in names:
        if method := getattr(stream, name, None):
            return method  # type: ignore[no-any-return]
    hint = "; open the file first" if _files.is_path(stream) else ""
    raise TypeError(f"expected a binary stream, not {type(stream).__name__}{hint}")


def name_of(stream: object) -> str | None:
    name = getattr(stream, "name", None)
    return name if isinstance(name, str) and name else None


class Reader:
    """A binary stream or socket. A size asked for may be a false claim, so memory is taken as bytes arrive."""

    def __init__(self, stream: Any) -> None:
        self._read = _method(stream, "read", "recv")
        self._stream = stream

    def _call(self, read: Callable[[int], Any], size: int) -> bytes:
        try:
            data = read(min(size, _LARGEST_READ))
        except EOFError as error:  # gzip, bz2 and lzma streams that were cut.
            raise TruncatedError(str(error)) from None
        except (zlib.error, OSError) as error:
            if (
                isinstance(error, OSError) and type(error).__name__ != "BadGzipFile"
            ):  # gzip is slow to import.
                raise
            kind = ChecksumError if "CRC" in str(error) else DecodeError
            raise kind(f"the compressed data is damaged: {error}") from None
        if data is None:
            raise BlockingIOError(
                errno.EAGAIN, "the stream is non-blocking and has no data; use DelimitedDecoder"
            )
        if isinstance(data, str):
            raise _text_mode()
        return bytes(data)

    def exactly(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end of the stream."""
        parts = []
        while size > 0 and (data := self._call(self._read, size)):
            parts.append(data)
            size -= len(data)
        return b"".join(parts)

    def chunks(self, needed: Callable[[], int], ahead: Callable[[], int] = lambda: CHUNK) -> Iterator[bytes]:
        """Yield data as it arrives, up to `ahead()` bytes, but never wait for more than the `needed()` ones."""
        stream, read = self._stream, self._read
        if getattr(type(stream), "read1", io.BufferedIOBase.read1) is not io.BufferedIOBase.read1:
            read = stream.read1
        elif not (
            isinstance(stream, io.RawIOBase) or hasattr(stream, "recv") or getattr(stream, "seekable", bool)()
        ):
            ahead = needed  # Its read() may well block until it has every byte asked for.
        while data := self._call(read, max(1, ahead(), needed())):
            yield data


def read_whole(source: BytesLike | Input, max_size: int) -> bytes:
    """Return all the bytes of a bytes-like object or stream."""
    data = None if hasattr(source, "read") else as_bytes(source)
    if data is None:
        if isinstance(source, io.BufferedReader) and isinstance(source.raw, io.FileIO) and source.seekable():
            size = os.fstat(source.fileno()).st_size - source.tell()
            if size > max_size:
                raise _wire.too_large(size, max_size)
        data = Reader(source).exactly(max_size + 1)
    if len(data) > max_size:
        raise _wire.too_large(len(data), max_size)
    return data


@contextmanager
def reading(source: Any) -> Iterator[Any]:
    """Give a stream for a path, a bytes-like object or a stream, and name its file in tfproto's errors."""
    name = os.fspath(source) if _files.is_path(source) else name_of(source)
    try:
        if name is not None and _files.is_path(source):
            with _files.open_read(name) as file:
                yield file
        else:
            data = None if hasattr(source, "read") else as_bytes(source)
            yield source if data is None else io.BytesIO(data)
    except Error as error:
        error.at(name)
        raise


@contextmanager
def writing(target: Any) -> Iterator[Any]:
    """Give a stream for a stream, or for a path that is written atomically."""
    if _files.is_path(target):
        with _files.atomic_write(os.fspath(target)) as file:
            yield file
    else:
        yield target


def write_method(stream: Any) -> Callable[[bytes], Any]:
    return _method(stream, "write", "send")


def write_all(stream: Any, data: bytes) -> None:
    finish_write(stream, data, write_method(stream)(data))


def finish_write(stream: Any, data: bytes, written: int | None) -> None:
    """Write the rest of `data`, given what the stream's first write returned."""
    rest = memoryview(data)
    # None means "would block" from a raw stream, and "done" from one that does not count.
    while written != len(rest) and (written is not None or isinstance(stream, io.RawIOBase)):
        if not written:
            raise BlockingIOError(errno.EAGAIN, "the stream accepts no more data", len(data) - len(rest))
        rest = rest[written:]
        written = write_method(stream)(rest)  # type: ignore[arg-type]
