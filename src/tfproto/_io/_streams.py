"""Read and write the caller's binary streams, however few bytes each call moves."""

from __future__ import annotations

import errno
import io
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeAlias

from tfproto import _wire
from tfproto.errors import ChecksumError, DecodeError, TruncatedError

CHUNK = 1 << 16
_LARGEST_READ = 1 << 22


class Readable(Protocol):
    """A binary stream to read from, such as a file opened with "rb"."""

    def read(self, size: int, /) -> bytes | None: ...


class Writable(Protocol):
    """A binary stream to write to, such as a file opened with "wb"."""

    def write(self, data: bytes, /) -> object: ...


class Socket(Protocol):
    """A connected, blocking socket."""

    def recv(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, /) -> int: ...


BytesLike: TypeAlias = bytes | bytearray | memoryview
Input: TypeAlias = Readable | Socket


def as_bytes(value: Any) -> bytes | None:
    """Return the contents of a bytes-like object, or None for anything else."""
    if type(value) is bytes:
        return value
    try:
        view = memoryview(value)
    except (TypeError, ValueError):  # NumPy raises the latter for a dtype that buffers cannot describe.
        return None
    # The buffer of an array of objects holds their addresses. A format has field names between colons.
    return None if "O" in "".join(view.format.split(":")[::2]) else view.tobytes()


def _text_mode() -> TypeError:
    return TypeError("the stream is in text mode; open it in binary mode ('rb' or 'wb'), or pass its .buffer")


def _method(stream: Any, *names: str) -> Callable[..., Any]:
    if isinstance(stream, io.TextIOBase):
        raise _text_mode()
    for name in names:
        if method := getattr(stream, name, None):
            return method  # type: ignore[no-any-return]
    hint = "; open the file first" if isinstance(stream, (str, os.PathLike)) else ""
    raise TypeError(f"expected a binary stream, not {type(stream).__name__}{hint}")


def name_of(stream: object) -> str | None:
    name = getattr(stream, "name", None)
    return name if isinstance(name, str) and name else None


def _is_damage(error: Exception) -> bool:
    """Tell whether a stream's error is a decompressor's. Their modules are too slow to import for this."""
    if type(error) is OSError and error.errno is None:
        return str(error) == "Invalid data stream"  # All that bz2 says.
    return isinstance(error, zlib.error) or type(error).__name__ in ("BadGzipFile", "LZMAError", "ZstdError")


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
        except Exception as error:
            if not _is_damage(error):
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
        elif not (isinstance(stream, io.RawIOBase) or hasattr(stream, "recv") or _is_seekable(stream)):
            ahead = needed  # Its read() may well block until it has every byte asked for.
        while data := self._call(read, max(1, ahead(), needed())):
            yield data


def _is_seekable(stream: Any) -> bool:
    return hasattr(stream, "seekable") and stream.seekable()


def _bytes_left(stream: Any) -> int:
    """Return what is left of a file that knows its size without being read, and otherwise 0."""
    raw = getattr(stream, "raw", None)
    if isinstance(raw, io.FileIO) and raw.seekable():
        return int(os.fstat(raw.fileno()).st_size - stream.tell())
    return int(raw.stored_size - stream.tell()) if raw and hasattr(raw, "stored_size") else 0


def read_whole(source: BytesLike | Input, max_size: int) -> bytes:
    """Return all the bytes of a bytes-like object or stream."""
    data = None if hasattr(source, "read") else as_bytes(source)
    if data is None:
        if (size := _bytes_left(source)) > max_size:
            raise _wire.too_large(size, max_size)
        data = Reader(source).exactly(max_size + 1)
    if len(data) > max_size:
        raise _wire.too_large(len(data), max_size)
    return data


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
