"""Streams of messages, each after its length as a varint, as protobuf-java's writeDelimitedTo writes them."""

from __future__ import annotations

import functools
import os
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, Generic

from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade import _other_framings
from tfproto._facade._builder import Builder
from tfproto._facade._delimited_readers import AsyncDelimitedReader, BatchReader, DelimitedReader
from tfproto._facade._reading import OnError, Reading
from tfproto._io import _files, _names, _streams
from tfproto._io._location import UPath, is_path
from tfproto._io._streams import AsyncReadable, AsyncWritable, Readable, Socket, Writable
from tfproto._wire import MAX_SIZE, M, _varint
from tfproto._wire._foreign import unwrap
from tfproto._wire._framing import Framer
from tfproto.errors import DecodeError


def read_delimited(
    source: str | os.PathLike[str] | UPath | bytes | bytearray | memoryview | Readable | Socket,
    cls: type[M],
    *,
    max_size: int = MAX_SIZE,
    on_error: OnError = None,
) -> DelimitedReader[M]:
    """Iterate over the messages of a delimited stream, each as soon as it has arrived.

    The stream may be compressed with gzip. After a socket's timeout, the reader goes on where it stopped.
    After any other exception it keeps raising, so a stream never seems to end early.

    Args:
        source: A path or URL, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.
        on_error: Called with the error for each message that does not parse, after which reading goes on.

    Raises:
        OSError: The file cannot be opened.
        DecodeError: While iterating, after the messages that precede the fault, with its index and offset.

    Example:
        >>> from tfproto import OpDef, read_delimited
        >>> list(read_delimited(b"\\x05\\n\\x03Add\\x00", OpDef))
        [OpDef(name='Add'), OpDef()]
    """
    return DelimitedReader(_reading(source, cls, max_size, on_error))


def read_delimited_batches(
    source: str | os.PathLike[str] | UPath | bytes | bytearray | memoryview | Readable | Socket,
    cls: type[M],
    *,
    max_size: int = MAX_SIZE,
    on_error: OnError = None,
) -> DelimitedReader[Sequence[M]]:
    """Like `read_delimited`, but faster: yield sequences of messages, each parsed in one protobuf call.

    The messages of a batch share its memory, so keeping one keeps them all.

    Args:
        source: A path or URL, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.
        on_error: Called with the error for each message that does not parse, after which reading goes on.

    Raises:
        OSError: The file cannot be opened.
        DecodeError: While iterating, after the messages that precede the fault, with its index and offset.

    Example:
        >>> from tfproto import OpDef, read_delimited_batches
        >>> [list(batch) for batch in read_delimited_batches(b"\\x05\\n\\x03Add\\x00", OpDef)]
        [[OpDef(name='Add'), OpDef()]]
    """
    return BatchReader(_reading(source, cls, max_size, on_error), cls)


def aread_delimited(
    reader: AsyncReadable, cls: type[M], *, max_size: int = MAX_SIZE, on_error: OnError = None
) -> AsyncDelimitedReader[M]:
    """Like `read_delimited`, for `async for`.

    Args:
        reader: An `asyncio.StreamReader`, or anything with an async `read(size)`.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.
        on_error: Called with the error for each message that does not parse, after which reading goes on.

    Raises:
        DecodeError: While iterating, after the messages that precede the fault, with its index and offset.

    Example:
        >>> import asyncio
        >>> from tfproto import OpDef, aread_delimited
        >>> async def main():
        ...     reader = asyncio.StreamReader()
        ...     reader.feed_data(b"\\x05\\n\\x03Add")
        ...     reader.feed_eof()
        ...     return [op async for op in aread_delimited(reader, OpDef)]
        >>> asyncio.run(main())
        [OpDef(name='Add')]
    """
    _streams.check_async(reader, "read")
    return AsyncDelimitedReader(_reading(reader, cls, max_size, on_error, is_async=True))


def _reading(
    source: Any, cls: type[Message], max_size: int, on_error: OnError, is_async: bool = False
) -> Reading:
    _wire.check_class(cls)
    check_head = functools.partial(_other_framings.refuse, cls=cls)
    framer = Framer(max_size)
    return Reading(source, cls, framer, cls.FromString, on_error, check_head=check_head, is_async=is_async)


def unparsed(source: Any, max_size: int = MAX_SIZE) -> Iterator[bytes]:
    """Iterate over a stream's messages without parsing them."""
    reading = _reading(source, _pool.class_named("google.protobuf.Empty"), max_size, None)
    reading.parse = bytes
    return DelimitedReader(reading)


class DelimitedDecoder(Generic[M]):
    """Decodes a delimited stream from pieces that the caller supplies.

    Args:
        cls: The class of the messages.
        max_size: The most bytes that one message may have.

    Example:
        >>> from tfproto import DelimitedDecoder, OpDef
        >>> decoder = DelimitedDecoder(OpDef)
        >>> decoder.feed(b"\\x05\\n\\x03A"), decoder.feed(b"dd")
        ([], [OpDef(name='Add')])
        >>> decoder.close()
    """

    def __init__(self, cls: type[M], *, max_size: int = MAX_SIZE) -> None:
        _wire.check_class(cls)
        self._cls = cls
        self._framer = Framer(max_size)
        self._fault: DecodeError | None = None

    def feed(self, data: bytes | bytearray | memoryview) -> list[M]:
        """Return the messages that `data` completes. A fault after good messages is raised by the next call."""
        piece = _streams.as_bytes(data)
        if piece is None:
            raise TypeError(f"expected bytes, not {type(data).__name__}")
        messages: list[M] = []
        if not self._fault:
            try:
                payloads = self._framer.feed(piece)
                messages.extend(map(self._cls.FromString, payloads))
            except DecodeError as error:
                self._fault = error
            except _wire.PARSE_ERRORS as error:
                fault = _wire.parse_error(self._cls, error, payloads[len(messages)])
                self._fault = self._framer.locate(fault, len(messages))
        if self._fault and not messages:
            raise self._fault
        return messages

    def close(self) -> None:
        """Raise a DecodeError unless the stream ended cleanly."""
        if self._fault:
            raise self._fault
        self._framer.close()

    def __getstate__(self) -> dict[str, Any]:
        """Stored pickles have this shape, which names no private class."""
        framer = self._framer
        kept = {"_partial": [bytes(framer.unfinished)], "_next": (framer.index, framer.offset)}
        return {
            "_cls": self._cls,
            "_framer": SimpleNamespace(**kept, _max_size=framer.max_size, fault=self._fault),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = state["_framer"]
        self._cls, self._fault, self._framer = state["_cls"], kept.fault, Framer(kept._max_size)
        self._framer.index, self._framer.offset = kept._next
        self._framer.unfinished = bytearray().join(kept._partial)


def write_delimited(
    target: str | os.PathLike[str] | UPath | Writable | Socket,
    messages: Iterable[Message | Builder[Any]],
    *,
    append: bool = False,
) -> int:
    """Write messages as a delimited stream, and return how many there were.

    Args:
        target: A path or URL, which is replaced only once all are written, and compressed if it ends
            in .gz. Or a binary stream or socket, which gets each message as it comes, and is neither
            flushed nor closed.
        messages: Messages of any package, or Builders.
        append: Add to a local file, or make it. A failure leaves the file as it was. If a process is killed
            while it appends, the next append removes the torn end that it left.

    Raises:
        TypeError: An item is not a message, or the stream is in text mode.
        UsageError: The name means another format, as .tfrecord and .jsonl do.
        DecodeError: The file to append to does not end with a whole message.

    Example:
        >>> from tfproto import OpDef, write_delimited
        >>> write_delimited("memory://ops.bin", [OpDef(name="Add"), OpDef(name="Abs")])
        2
    """
    count = 0
    one_byte, encode = _varint.ONE_BYTE, _varint.encode
    message: Any
    with writing(target, "delimited", append, _check_whole) as stream:
        write = _streams.write_method(stream)
        for message in messages:
            try:
                data = message.SerializeToString()
            except AttributeError:
                data = unwrap(message).SerializeToString()
            size = len(data)
            frame = (one_byte[size] if size < 0x80 else encode(size)) + data
            written = write(frame)
            if written != len(frame):
                _streams.finish_write(stream, frame, written)
            count += 1
    return count


def writing(
    target: Any, format: str, append: bool, check: Callable[[Any], bytes | None]
) -> AbstractContextManager[Any]:
    """Give the stream to which messages are written in some format: the caller's own, or one for a path.

    Args:
        target: A path, a URL, a binary stream or a socket.
        format: A key of `_names.FORMATS`, which a path's name has to suit.
        append: Add to a local file, instead of replacing it.
        check: As for `appending`.
    """
    if is_path(target):
        _names.format_to_write(target, format)
    if not append:
        return _files.writing(target)
    with _pool.LOCK:
        from tfproto._io._appending import appending

    return appending(target, check)


def _check_whole(file: Any) -> None:
    deque(unparsed(file), 0)


async def awrite_delimited(
    writer: AsyncWritable, messages: Iterable[Message | Builder[Any]] | AsyncIterable[Message | Builder[Any]]
) -> int:
    """Like `write_delimited`, for asyncio. It takes the next message only when the writer has room.

    Args:
        writer: An `asyncio.StreamWriter`, which is left open. If this is cancelled, it has whole messages only.
        messages: Messages of any package, or Builders, from a plain or async iterable.

    Example:
        >>> from tfproto import OpDef, awrite_delimited
        >>> async def greet(reader, writer):  # For asyncio.start_server.
        ...     await awrite_delimited(writer, [OpDef(name="Add")])
    """
    _streams.check_async(writer, "write", "drain")
    count = 0
    async for message in messages if isinstance(messages, AsyncIterable) else _one_by_one(messages):
        data = unwrap(message).SerializeToString()
        writer.write(_varint.encode(len(data)) + data)
        await writer.drain()
        count += 1
    return count


async def _one_by_one(items: Iterable[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item
