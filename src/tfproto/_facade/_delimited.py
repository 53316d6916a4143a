"""Streams of messages, each after its length as a varint, as protobuf-java's writeDelimitedTo writes them."""

from __future__ import annotations

import io
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, Protocol

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _views
from tfproto._facade._builder import Builder
from tfproto._io import _files, _streams
from tfproto._io._location import UPath
from tfproto._io._streams import Readable, Socket, Writable
from tfproto._wire import MAX_SIZE, M, _varint
from tfproto._wire._foreign import unwrap
from tfproto._wire._framing import Framer
from tfproto.errors import DecodeError

_LIST_TAG = b"\x0a"  # Field 1, length-delimited.


class AsyncReadable(Protocol):
    """An `asyncio.StreamReader`, or anything else with an async `read` that gives `b""` at the end."""

    async def read(self, size: int, /) -> bytes: ...


def read_delimited(
    source: str | os.PathLike[str] | UPath | bytes | bytearray | memoryview | Readable | Socket,
    cls: type[M],
    *,
    max_size: int = MAX_SIZE,
) -> Iterator[M]:
    """Iterate over the messages of a delimited stream, each as soon as it has arrived.

    Args:
        source: A path or URL, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.

    Raises:
        OSError: The file cannot be opened.
        DecodeError: While iterating, after the messages that precede the fault, with its index and offset.

    Example:
        >>> from tfproto import OpDef, read_delimited
        >>> list(read_delimited(b"\\x05\\n\\x03Add\\x00", OpDef))
        [OpDef(name='Add'), OpDef()]
    """
    _wire.check_class(cls)
    return _started(_messages(source, cls, Framer(max_size)))


def read_delimited_batches(
    source: str | os.PathLike[str] | UPath | bytes | bytearray | memoryview | Readable | Socket,
    cls: type[M],
    *,
    max_size: int = MAX_SIZE,
) -> Iterator[Sequence[M]]:
    """Like `read_delimited`, but faster: yield sequences of messages, each parsed in one protobuf call.

    The messages of a batch share its memory, so keeping one keeps them all.

    Args:
        source: A path or URL, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.

    Raises:
        OSError: The file cannot be opened.
        DecodeError: While iterating, after the messages that precede the fault, with its index and offset.

    Example:
        >>> from tfproto import OpDef, read_delimited_batches
        >>> [list(batch) for batch in read_delimited_batches(b"\\x05\\n\\x03Add\\x00", OpDef)]
        [[OpDef(name='Add'), OpDef()]]
    """
    _wire.check_class(cls)
    return _started(_batches(source, cls, Framer(max_size, keep_prefix=True)))


def _started(reader: Iterator[Any]) -> Iterator[Any]:
    """Run a reader to its first, empty yield, so that a bad source fails now. Dropping it closes its file."""
    next(reader)
    return reader


def _messages(source: Any, cls: type[Message], framer: Framer) -> Iterator[Any]:
    with _files.reading(source) as stream:
        reader = _streams.Reader(stream)
        yield None
        for payloads in _frames(reader, framer):
            remaining = iter(payloads)
            try:
                yield from map(cls.FromString, remaining)
            except _wire.PARSE_ERRORS as error:
                number = len(payloads) - len(list(remaining)) - 1
                raise framer.locate(_wire.parse_error(cls, error), number) from None


def _batches(source: Any, cls: type[Message], framer: Framer) -> Iterator[Any]:
    list_class = _views.list_of(cls)
    with _files.reading(source) as stream:
        reader = _streams.Reader(stream)
        yield None
        for frames in _frames(reader, framer):
            batch = None
            if list_class:
                # With a tag before it, a frame is an element of a repeated field.
                with suppress(*_wire.PARSE_ERRORS):
                    batch = list_class.FromString(_LIST_TAG.join([b"", *frames])).item
            if batch is None:
                batch = framer.parse(cls, [frame[_varint.decode(frame)[1] :] for frame in frames])
            if batch:
                yield batch


def aread_delimited(reader: AsyncReadable, cls: type[M], *, max_size: int = MAX_SIZE) -> AsyncIterator[M]:
    """Like `read_delimited`, for `async for`.

    Args:
        reader: An `asyncio.StreamReader`, or anything with an async `read(size)`.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.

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
    if isinstance(reader, io.IOBase) or not hasattr(reader, "read"):
        raise TypeError(f"expected a reader with an async read(size), not {type(reader).__name__}")
    return _decode_from(reader, DelimitedDecoder(cls, max_size=max_size))


async def _decode_from(reader: AsyncReadable, decoder: DelimitedDecoder[M]) -> AsyncIterator[M]:
    while data := await reader.read(_streams.CHUNK):
        for message in decoder.feed(data):
            yield message
        decoder.feed(b"")  # Raises a fault that followed those messages, without waiting for more input.
    decoder.close()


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

    def feed(self, data: bytes | bytearray | memoryview) -> list[M]:
        """Return the messages that `data` completes. A fault after good messages is raised by the next call."""
        piece = _streams.as_bytes(data)
        if piece is None:
            raise TypeError(f"expected bytes, not {type(data).__name__}")
        framer = self._framer
        messages = [] if framer.fault else framer.parse(self._cls, framer.feed(piece))
        if framer.fault and not messages:
            raise framer.fault
        return messages

    def close(self) -> None:
        """Raise a DecodeError unless the stream ended cleanly."""
        self._framer.close()


def write_delimited(
    target: str | os.PathLike[str] | UPath | Writable | Socket, messages: Iterable[Message | Builder[Any]]
) -> int:
    """Write messages as a delimited stream, and return how many there were.

    Args:
        target: A path or URL, which is replaced only once all are written. Or a binary stream or
            socket, which gets each message as it comes, and is neither flushed nor closed.
        messages: Messages of any package, or Builders.

    Raises:
        TypeError: An item is not a message, or the stream is in text mode.

    Example:
        >>> from tfproto import OpDef, write_delimited
        >>> write_delimited("memory://ops.bin", [OpDef(name="Add"), OpDef(name="Abs")])
        2
    """
    count = 0
    one_byte, encode = _varint.ONE_BYTE, _varint.encode
    message: Any
    with _files.writing(target) as stream:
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


def unparsed(source: Any, max_size: int = MAX_SIZE) -> Iterator[bytes]:
    """Iterate over a stream's messages without parsing them."""
    with _files.reading(source) as stream:
        for frames in _frames(_streams.Reader(stream), Framer(max_size)):
            yield from frames


def _frames(reader: _streams.Reader, framer: Framer) -> Iterator[list[bytes]]:
    try:
        for data in reader.chunks(lambda: framer.needed):
            if frames := framer.feed(data):
                yield frames
            if framer.fault:
                break
    except DecodeError as error:
        raise framer.locate_next(error) from None
    framer.close()
