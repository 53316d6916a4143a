"""The parser of one class of message."""

from __future__ import annotations

import io
from typing import Any, Generic

from tfproto import _wire
from tfproto._io import _streams
from tfproto._io._streams import AsyncReadable, Readable, Socket
from tfproto._wire import MAX_SIZE, M, _varint
from tfproto._wire._framing import cut_short, is_whole, missing
from tfproto.errors import DecodeError

_BUFFERED_TYPES = {io.BufferedReader, io.BytesIO, io.BufferedRandom}
_leftovers = _streams.leftovers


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

        After a socket's timeout, the next call on that stream goes on with the same message.
        """
        return parse_delimited(self._cls, stream, self._max_size)

    async def aparse_delimited_from(self, reader: AsyncReadable) -> M | None:
        """Like `parse_delimited_from`, for an `asyncio.StreamReader`. Cancelling it loses nothing."""
        _streams.check_async(reader, "read")
        frame = _streams.take_back(reader)[0]
        try:
            while (needed := missing(frame, self._max_size)) > 0:
                data = _streams.received(await reader.read(min(needed, _streams.CHUNK)))
                if not data:
                    _check_clean_end(frame)
                    return None
                frame += data
            return _parse_frame(self._cls, frame)
        except BaseException as error:
            _stop(reader, frame, error)
            raise


def parse_delimited(cls: type[M], stream: Any, max_size: int) -> M | None:
    """Read one length-prefixed message from a stream, and no byte past it."""
    if type(stream) not in _BUFFERED_TYPES or (_leftovers and id(stream) in _leftovers):
        return _finish_frame(cls, stream, max_size, b"")
    # The usual case needs no loop: the prefix has one or two bytes, and the message is in the stream's buffer.
    prefix = payload = b""
    try:
        prefix = stream.read(1) or b""
        if prefix:
            size = last = prefix[0]
            if last > 0x7F:
                prefix += stream.read(1) or b""
                last = prefix[-1]
                size = size & 0x7F | last << 7
            if last < 0x80 and size <= max_size:
                payload = stream.read1(size)
                if len(payload) < size:  # It lies across the end of the buffer.
                    payload += stream.read1(size - len(payload))
                if len(payload) == size:
                    try:
                        return cls.FromString(payload)
                    except _wire.PARSE_ERRORS as error:
                        raise _wire.parse_error(cls, error, payload) from None
    except BaseException as error:
        _stop(stream, bytearray(prefix + payload), error)
        raise
    return _finish_frame(cls, stream, max_size, prefix + payload)


def _finish_frame(cls: type[M], stream: Any, max_size: int, start: bytes) -> M | None:
    reader = _streams.Reader(stream)
    frame = bytearray(start) or _streams.take_back(stream)[0]
    try:
        while (needed := missing(frame, max_size)) > 0:
            data = reader.some(needed, 0)
            if not data:
                _check_clean_end(frame)
                return None
            frame += data
        return _parse_frame(cls, frame)
    except BaseException as error:
        _stop(stream, frame, error)
        raise


def _check_clean_end(frame: bytearray) -> None:
    if frame:
        raise cut_short(frame)


def _parse_frame(cls: type[M], frame: bytearray) -> M:
    start = 1 if frame[0] < 0x80 else _varint.decode(frame)[1]
    return _wire.parse(cls, bytes(memoryview(frame)[start:]))


def _stop(stream: Any, frame: bytearray, error: BaseException) -> None:
    """Leave a stream for its next reader, and give the error the frame's place."""
    if not (isinstance(error, DecodeError) and is_whole(frame)):  # Reading goes on after a bad payload.
        _streams.stop_reading(stream, error, frame)
    if isinstance(error, DecodeError):
        position = _streams.position(stream)
        error.at(_streams.name_of(stream), offset=None if position is None else position - len(frame))
