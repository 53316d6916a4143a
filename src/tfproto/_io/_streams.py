"""Read and write the caller's binary streams, however few bytes each call moves."""

from __future__ import annotations

import errno
import functools
import io
import os
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

from tfproto import _wire
from tfproto._wire._gzip import Expander
from tfproto.errors import ChecksumError, DecodeError, Error, TruncatedError

CHUNK = 1 << 16
_LARGEST_READ = 1 << 22
_WRITING_WHOLE = {io.BufferedWriter, io.BytesIO, io.BufferedRandom}  # Their write() takes all, or raises.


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


class AsyncReadable(Protocol):
    """An `asyncio.StreamReader`, or anything else with an async `read` that gives `b""` at the end."""

    async def read(self, size: int, /) -> bytes: ...


class AsyncWritable(Protocol):
    """An `asyncio.StreamWriter`, or anything else that buffers what it is given until `drain`."""

    def write(self, data: bytes, /) -> object: ...
    async def drain(self) -> object: ...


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
    # A buffer of objects or pointers holds their addresses. A format has field names between colons.
    return None if set("OPz&") & set("".join(view.format.split(":")[::2])) else view.tobytes()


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


def check_async(stream: Any, *names: str) -> None:
    if isinstance(stream, io.IOBase) or not all(hasattr(stream, name) for name in names):
        raise TypeError(f"expected an asyncio stream with {' and '.join(names)}, not {type(stream).__name__}")


def position(stream: Any) -> int | None:
    """Return where a stream is, if it knows. An async one would have to be awaited."""
    try:
        if hasattr(stream, "__aiter__") or (hasattr(stream, "seekable") and not stream.seekable()):
            return None
        return int(stream.tell())
    except Exception:  # It is asked after failures too, which it must not hide.
        return None


class _Leftover(NamedTuple):
    """What one reader of a stream leaves for the next."""

    position: int | None
    arrived: bytearray
    expander: Expander | None
    failure: str
    """The name of the exception after which the stream cannot go on, if there was one."""
    owner: Callable[[], object]
    """Returns the stream, or None once that is gone and another may have its id."""


leftovers: dict[int, _Leftover] = {}
"""By the id of a stream."""


def put_back(stream: Any, arrived: bytearray, expander: Expander | None = None, failure: str = "") -> None:
    """Keep the start of an unfinished message, and the state of its gzip, for whoever reads a stream next."""
    if arrived or expander or failure:
        key, forget = id(stream), leftovers.pop
        owner: Callable[[], object]
        try:
            owner = weakref.ref(stream, lambda _: forget(key, None))
        except TypeError:  # It has no weak references, so it is kept alive.
            owner = lambda: stream  # noqa: E731
        leftovers[key] = _Leftover(position(stream), arrived, expander, failure, owner)


def take_back(stream: Any) -> tuple[bytearray, Expander | None]:
    """Return what was put back, or raise if the stream cannot go on. Seeking in it makes a fresh start."""
    leftover = leftovers.get(id(stream))
    if leftover is None:
        return bytearray(), None
    is_current = leftover.owner() is stream and leftover.position == position(stream)
    if is_current and leftover.failure:
        raise cannot_go_on(leftover.failure, name_of(stream))
    del leftovers[id(stream)]
    return (leftover.arrived, leftover.expander) if is_current else (bytearray(), None)


def cannot_go_on(failure: str, path: object) -> Error:
    reason = f"reading was interrupted by {failure}, and cannot go on, since bytes may have been lost"
    return Error(f"{reason}; open the stream again", path=path)


def is_pause(stream: Any, error: BaseException) -> bool:
    """Tell whether a read only gave up waiting, and took nothing from the stream.

    After any other exception a stream may skip bytes, or feign an end. Ctrl-C can arrive when a read already
    has its bytes, and urllib3 closes its response when it raises a timeout of its own.
    """
    if getattr(stream, "closed", False) is True:
        return False
    if isinstance(error, (BlockingIOError, InterruptedError, TimeoutError)):
        return error.errno != errno.ETIMEDOUT  # That is the system's word that a connection is dead.
    # Nothing raises a module's exceptions until it has been imported.
    ssl, asyncio = sys.modules.get("ssl"), sys.modules.get("asyncio")
    if ssl and isinstance(error, (ssl.SSLWantReadError, ssl.SSLWantWriteError)):
        return True
    if asyncio and isinstance(error, (asyncio.CancelledError, asyncio.TimeoutError)):
        is_async_file = hasattr(stream, "seek") and not isinstance(stream, io.IOBase)
        return not is_async_file  # That reads in a thread, which cannot be cancelled.
    return False


def mark_broken(stream: Any, error: BaseException) -> None:
    """Have every later reader of a stream raise, unless nothing has been taken from it."""
    if position(stream) != 0:
        put_back(stream, bytearray(), failure=type(error).__name__)


def stop_reading(stream: Any, error: BaseException, arrived: bytearray) -> None:
    """Leave a stream for its next reader, when an exception has stopped this one inside a message."""
    if is_pause(stream, error) or isinstance(error, Error):
        put_back(stream, arrived)  # It meets the same fault, unless more has arrived or its limit is higher.
    else:
        mark_broken(stream, error)


def received(data: Any) -> bytes:
    """Return the result of a read as bytes."""
    if type(data) is bytes:
        return data
    if data is None:
        raise BlockingIOError(errno.EAGAIN, "the stream is non-blocking and has no data yet")
    if isinstance(data, str):
        raise _text_mode()
    return bytes(data)


def _is_damage(error: Exception) -> bool:
    """Tell whether a stream's error is a decompressor's. Their modules are too slow to import for this."""
    if type(error) is OSError and error.errno is None:
        return str(error) == "Invalid data stream"  # All that bz2 says.
    return isinstance(error, zlib.error) or type(error).__name__ in ("BadGzipFile", "LZMAError", "ZstdError")


@functools.lru_cache(64)
def _has_read1(kind: Any) -> bool:
    """Tell whether a class has a working `read1`, and has not put a `read` of its own over that."""
    owner = next((each for each in kind.__mro__ if vars(each).keys() & {"read", "read1"}), object)
    return "read1" in vars(owner) and owner not in io.BufferedIOBase.__mro__


class Reader:
    """A binary stream or socket. A size asked for may be a false claim, so memory is taken as bytes arrive."""

    def __init__(self, stream: Any) -> None:
        self._read = _method(stream, "read", "recv")
        self._stream = stream
        self._read1 = stream.read1 if _has_read1(stream.__class__) else None

    def some(self, needed: int, ahead: int = CHUNK) -> bytes:
        """Return what has arrived, up to `ahead` bytes or the `needed` ones, but never wait for more than those."""
        size = needed or 1
        if ahead > size and (self._read1 or _gives_what_it_has(self._stream)):
            size = ahead
        return self.up_to(size if size < _LARGEST_READ else _LARGEST_READ)

    def up_to(self, size: int) -> bytes:
        """Make one read. It may take memory for all `size` bytes, however few there are."""
        try:
            # read() drops what it has gathered if it times out, so it is asked for one byte at most.
            # But only it fills the stream's buffer for so little, and tells "no data yet" from the end.
            if self._read1 and size > 1:
                data = received(self._read1(size) or self._read(1))
            else:
                data = received(self._read(size))
        except EOFError as error:  # gzip, bz2 and lzma streams that were cut.
            raise TruncatedError(str(error)) from None
        except Exception as error:
            if not _is_damage(error):
                raise
            kind = ChecksumError if "CRC" in str(error) else DecodeError
            raise kind(f"the compressed data is damaged: {error}") from None
        if not data:
            _refuse_cut_response(self._stream)
        return data

    def chunks(self, needed: Callable[[], int], ahead: Callable[[], int] = lambda: CHUNK) -> Iterator[bytes]:
        """Yield data as it arrives."""
        while data := self.some(needed(), ahead()):
            yield data


def _refuse_cut_response(stream: Any) -> None:
    """When its connection drops, a response of `urlopen` just ends. Only its `length` tells that more was due."""
    http = sys.modules.get("http.client")
    response = stream.raw if isinstance(stream, io.BufferedReader) else stream
    if http and isinstance(response, http.HTTPResponse) and response.length:
        raise TruncatedError(f"the connection closed {response.length:,} bytes before the response's end")


def _gives_what_it_has(stream: Any) -> bool:
    """Any other stream's read() may well block until it has every byte asked for."""
    is_seekable = hasattr(stream, "seekable") and stream.seekable()
    return is_seekable or isinstance(stream, io.RawIOBase) or hasattr(stream, "recv")


def _bytes_left(stream: Any) -> int:
    """Return what is left of a file that knows its size without being read, and otherwise 0."""
    raw = getattr(stream, "raw", None)
    if isinstance(raw, io.FileIO) and raw.seekable():
        return int(os.fstat(raw.fileno()).st_size - stream.tell())
    return int(raw.stored_size - stream.tell()) if raw and hasattr(raw, "stored_size") else 0


def _is_local_file(stream: Any) -> bool:
    return isinstance(stream.raw, io.FileIO) or stream.raw.is_local


def read_whole(source: BytesLike | Input, max_size: int) -> bytes:
    """Return all the bytes of a bytes-like object or stream."""
    data = None if hasattr(source, "read") else as_bytes(source)
    size = _bytes_left(source) if data is None else len(data)
    if size > max_size:
        raise _wire.too_large(size, max_size)
    if data is not None:
        return data
    reader, (leftover, _) = Reader(source), take_back(source)
    # A BytesIO copies neither the bytes that it starts with, nor its value at the end.
    arrived = io.BytesIO(leftover)
    try:
        if size and not leftover and _is_local_file(source):  # A server's word for a size may be false.
            arrived = io.BytesIO(reader.up_to(size))
        total = arrived.seek(0, os.SEEK_END)
        while total <= max_size:
            wanted = CHUNK if total == size else _LARGEST_READ
            if not (data := reader.up_to(int(min(wanted, max_size - total + 1)))):
                return arrived.getvalue()
            total += arrived.write(data)
        raise _wire.too_large(total, max_size)
    except BaseException as error:
        stop_reading(source, error, bytearray(arrived.getbuffer()))
        raise


def write_method(stream: Any) -> Callable[[bytes], Any]:
    return _method(stream, "write", "send")


def write_all(stream: Any, data: bytes) -> None:
    if type(stream) in _WRITING_WHOLE:
        stream.write(data)
    else:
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
