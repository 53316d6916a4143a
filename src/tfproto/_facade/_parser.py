"""The parser of one class of message."""

from __future__ import annotations

from typing import Any, Generic

from tfproto import _wire
from tfproto._io import _streams
from tfproto._io._streams import AsyncReadable, Readable, Socket
from tfproto._wire import MAX_SIZE, M, _varint
from tfproto._wire._framing import cut_short, missing
from tfproto.errors import DecodeError


class Parser(Generic[M]):
    """Parses one class of message. Bad input is a DecodeError.

    Args:
        cls: The class of the messages.
        max_size: The most bytes that a message may have.

    Example:
        >>> from tfproto import OpDef
        >>> OpDef.parser(max_size=4).parse_from(b"\\n\\x03Add")
        Traceback (most recent call last):
        tfproto.errors.LimitError: a message of at least 5 bytes is over the limit of 4; pass max_size= to raise it
    """

    def __init__(self, cls: type[M], max_size: int = MAX_SIZE) -> None:
        _wire.check_class(cls)
        _wire.check_limit(max_size)
        self._cls = cls
        self._max_size = max_size

    def parse_from(self, source: bytes | bytearray | memoryview | Readable | Socket) -> M:
        """Parse a bytes-like object, or the rest of a binary stream. After a timeout, call it again."""
        try:
            return _wire.parse(self._cls, _streams.read_whole(source, self._max_size))
        except DecodeError as error:
            raise error.at(_streams.name_of(source)) from None

    def parse_delimited_from(self, stream: Readable | Socket) -> M | None:
        """Read one length-prefixed message and no byte past it. Return None at a clean end.

        After a timeout, the next call on that stream goes on with the same message.
        """
        read, (frame, _), needed = _streams.Reader(stream).some, _streams.take_back(stream), 1
        try:
            while (needed := missing(frame, self._max_size)) > 0 and (data := read(needed, 0)):
                frame += data
            return self._parse_frame(frame, needed)
        except BaseException as error:
            _stop(stream, frame, needed, error)
            raise

    async def aparse_delimited_from(self, reader: AsyncReadable) -> M | None:
        """Like `parse_delimited_from`, for an `asyncio.StreamReader`. Cancelling it loses nothing."""
        _streams.check_async(reader, "read")
        (frame, _), needed = _streams.take_back(reader), 1
        try:
            while (needed := missing(frame, self._max_size)) > 0:
                if not (data := _streams.received(await reader.read(min(needed, _streams.CHUNK)))):
                    break
                frame += data
            return self._parse_frame(frame, needed)
        except BaseException as error:
            _stop(reader, frame, needed, error)
            raise

    def _parse_frame(self, frame: bytearray, needed: int) -> M | None:
        if not frame:
            return None
        if needed > 0:
            raise cut_short(frame)
        start = 1 if frame[0] < 0x80 else _varint.decode(frame)[1]
        return _wire.parse(self._cls, bytes(memoryview(frame)[start:]))


def _stop(stream: Any, frame: bytearray, needed: int, error: BaseException) -> None:
    """Keep an unfinished frame for the stream's next reader, and give the error the frame's place."""
    if needed > 0:
        _streams.put_back(stream, frame)
    if isinstance(error, DecodeError):
        position = _streams.position(stream)
        error.at(_streams.name_of(stream), offset=None if position is None else position - len(frame))
