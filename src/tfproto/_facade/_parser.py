"""The parser of one class of message."""

from __future__ import annotations

from typing import Any, Generic

from tfproto import _wire
from tfproto._io import _streams
from tfproto._io._streams import AsyncReadable, Readable, Socket
from tfproto._wire import MAX_SIZE, M, _framing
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
        """Parse a bytes-like object, or the rest of a binary stream."""
        try:
            return _wire.parse(self._cls, _streams.read_whole(source, self._max_size))
        except DecodeError as error:
            raise error.at(_streams.name_of(source)) from None

    def parse_delimited_from(self, stream: Readable | Socket) -> M | None:
        """Read one length-prefixed message and no byte past it. Return None at a clean end.

        After a timeout, the next call on that stream goes on with the same message.
        """
        read = _streams.Reader(stream).some
        with _Frame(stream) as frame:
            while (needed := frame.needed(self._max_size)) and (data := read(needed, 0)):
                frame.arrived += data
            return frame.parse(self._cls, needed)

    async def aparse_delimited_from(self, reader: AsyncReadable) -> M | None:
        """Like `parse_delimited_from`, for an `asyncio.StreamReader`. Cancelling it loses nothing."""
        _streams.check_async(reader, "read")
        with _Frame(reader) as frame:
            while needed := frame.needed(self._max_size):
                if not (data := _streams.received(await reader.read(min(needed, _streams.CHUNK)))):
                    break
                frame.arrived += data
            return frame.parse(self._cls, needed)


class _Frame:
    """One frame of a stream. If it cannot be finished, what has arrived is kept for the stream's next reader."""

    def __init__(self, stream: Any) -> None:
        self.arrived = bytearray().join(_streams.take_back(stream))
        self._stream = stream
        self._start = self._end = 0  # Of the payload, once the prefix is whole.

    def needed(self, max_size: int) -> int:
        if not self._start and self.arrived and (prefix := _framing.prefix(self.arrived, max_size)):
            self._start, self._end = prefix
        return self._end - len(self.arrived) if self._start else 1

    def parse(self, cls: type[M], needed: int) -> M | None:
        if not needed:
            return _wire.parse(cls, bytes(memoryview(self.arrived)[self._start :]))
        if self.arrived:
            raise _framing.cut_short(self.arrived)
        return None

    def __enter__(self) -> _Frame:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if len(self.arrived) != self._end:
            _streams.put_back(self._stream, [bytes(self.arrived)])
        if isinstance(error, DecodeError):
            position = _streams.position(self._stream)
            offset = None if position is None else position - len(self.arrived)
            error.at(_streams.name_of(self._stream), offset=offset)
