"""Streams of messages, each after its length as a varint, as protobuf-java's writeDelimitedTo writes them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, Protocol

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _views
from tfproto._io import _files, _streams
from tfproto._io._streams import BytesLike, Input, Output
from tfproto._wire import MAX_SIZE, M, _varint
from tfproto._wire._foreign import Wrapper, unwrap
from tfproto._wire._framing import Framer
from tfproto.errors import DecodeError

_LIST_TAG = b"\x0a"  # Field 1, length-delimited.


class AsyncReadable(Protocol):
    async def read(self, size: int, /) -> bytes: ...


def read_delimited(
    source: _files.Path | BytesLike | Input, cls: type[M], *, max_size: int = MAX_SIZE
) -> Iterator[M]:
    """Iterate over the messages of a delimited stream, each as soon as it has arrived.

        >>> from tfproto import OpDef, read_delimited
        >>> [op.name for op in read_delimited(b"\\x05\\n\\x03Add\\x00", OpDef)]
        ['Add', '']

    Args:
        source: A path, bytes, or a binary stream or socket, which is read ahead and left open.
        cls: The class of the messages.
        max_size: The most bytes that one message may have.

    Raises:
        DecodeError: After the messages that precede the fault, with its index and offset.
    """
    _wire.check_class(cls)
    framer = Framer(max_size)
    with _streams.reading(source) as stream:
        for payloads in _frames(stream, framer):
            remaining = iter(payloads)
            try:
                yield from map(cls.FromString, remaining)
            except _wire.PARSE_ERRORS as error:
                number = len(payloads) - len(list(remaining)) - 1
                raise framer.locate(_wire.parse_error(cls, error), number) from None


def read_delimited_batches(
    source: _files.Path | BytesLike | Input, cls: type[M], *, max_size: int = MAX_SIZE
) -> Iterator[Sequence[M]]:
    """Like `read_delimited`, but faster: yield sequences of messages, each parsed in one protobuf call.

    The messages of a batch share its memory, so keeping one keeps them all.
    """
    _wire.check_class(cls)
    list_class = _views.list_of(cls)
    framer = Framer(max_size, keep_prefix=True)
    with _streams.reading(source) as stream:
        for frames in _frames(stream, framer):
            batch = None
            if list_class:
                # With a tag before it, a frame is an element of a repeated field.
                with suppress(*_wire.PARSE_ERRORS):
                    batch = list_class.FromString(_LIST_TAG.join([b"", *frames])).item
            if batch is None:
                batch = _parse_until_fault(
                    cls, [frame[_varint.decode(frame)[1] :] for frame in frames], framer
                )
            if batch:
                yield batch


async def aread_delimited(
    reader: AsyncReadable, cls: type[M], *, max_size: int = MAX_SIZE
) -> AsyncIterator[M]:
    """Like `read_delimited`, from an `asyncio.StreamReader` or anything with an async `read(size)`."""
    decoder = DelimitedDecoder(cls, max_size=max_size)
    while data := await reader.read(_streams.CHUNK):
        for message in decoder.feed(data):
            yield message
        decoder.feed(b"")  # Raises a fault that followed those messages, without waiting for more input.
    decoder.close()


class DelimitedDecoder(Generic[M]):
    """Decodes a delimited stream from pieces that the caller supplies.

    >>> from tfproto import DelimitedDecoder, OpDef
    >>> decoder = DelimitedDecoder(OpDef)
    >>> decoder.feed(b"\\x05\\n\\x03A"), decoder.feed(b"dd")[0].name
    ([], 'Add')
    >>> decoder.close()
    """

    def __init__(self, cls: type[M], *, max_size: int = MAX_SIZE) -> None:
        _wire.check_class(cls)
        self._cls = cls
        self._framer = Framer(max_size)

    def feed(self, data: BytesLike) -> list[M]:
        """Return the messages that `data` completes. A fault after good messages is raised by the next call."""
        piece = _streams.as_bytes(data)
        if piece is None:
            raise TypeError(f"expected bytes, not {type(data).__name__}")
        framer = self._framer
        messages = [] if framer.fault else _parse_until_fault(self._cls, framer.feed(piece), framer)
        if framer.fault and not messages:
            raise framer.fault
        return messages

    def close(self) -> None:
        """Raise a DecodeError unless the stream ended cleanly."""
        self._framer.close()


def write_delimited(target: _files.Path | Output, messages: Iterable[Message | Wrapper]) -> int:
    """Write messages as a delimited stream, and return how many there were.

    A path is replaced only once all are written. A stream gets each message as it comes, and is
    neither flushed nor closed.
    """
    count = 0
    one_byte, encode = _varint.ONE_BYTE, _varint.encode
    message: Any
    with _streams.writing(target) as stream:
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


def read_one(stream: Input, cls: type[M], max_size: int) -> M | None:
    """Read one message and no byte past it. Return None at a clean end."""
    reader, framer = _streams.Reader(stream), Framer(max_size)
    try:
        while not framer.fault and (data := reader.exactly(framer.needed)):
            if (payloads := framer.feed(data)) and (messages := _parse_until_fault(cls, payloads, framer)):
                return messages[0]
        framer.close()
    except DecodeError as error:
        raise error.at(_streams.name_of(stream)) from None
    return None


def payloads(source: _files.Path | BytesLike | Input) -> Iterator[bytes]:
    """Iterate over a stream's messages without parsing them."""
    with _streams.reading(source) as stream:
        for frames in _frames(stream, Framer(MAX_SIZE)):
            yield from frames


def _frames(stream: Input, framer: Framer) -> Iterator[list[bytes]]:
    try:
        for data in _streams.Reader(stream).chunks(lambda: framer.needed):
            if frames := framer.feed(data):
                yield frames
            if framer.fault:
                break
    except DecodeError as error:
        raise framer.locate_next(error) from None
    framer.close()


def _parse_until_fault(cls: type[M], payloads: list[bytes], framer: Framer) -> list[M]:
    messages: list[M] = []
    try:
        messages.extend(map(cls.FromString, payloads))
    except _wire.PARSE_ERRORS as error:
        framer.fault = framer.locate(_wire.parse_error(cls, error), len(messages))
    return messages
