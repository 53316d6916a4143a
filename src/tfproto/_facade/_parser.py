"""The parser of one class of message."""

from __future__ import annotations

from typing import Generic

from tfproto import _wire
from tfproto._io import _streams
from tfproto._io._streams import Readable, Socket
from tfproto._wire import MAX_SIZE, M
from tfproto._wire._framing import Framer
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
        """Read one length-prefixed message and no byte past it. Return None at a clean end."""
        reader, framer = _streams.Reader(stream), Framer(self._max_size)
        try:
            while not framer.fault and (data := reader.exactly(framer.needed)):
                if (payloads := framer.feed(data)) and (messages := framer.parse(self._cls, payloads)):
                    return messages[0]
            framer.close()
        except DecodeError as error:
            raise error.at(_streams.name_of(stream)) from None
        return None
