"""The parser of one class of message."""

from __future__ import annotations

from typing import Generic

from tfproto import _wire
from tfproto._facade import _delimited
from tfproto._io import _streams
from tfproto._io._streams import BytesLike, Input
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import DecodeError


class Parser(Generic[M]):
    """Parses one class of message, under a limit on its size in bytes."""

    def __init__(self, cls: type[M], max_size: int = MAX_SIZE) -> None:
        self._cls = cls
        self._max_size = max_size

    def parse_from(self, source: BytesLike | Input) -> M:
        """Parse a bytes-like object, or the rest of a binary stream."""
        try:
            return _wire.parse(self._cls, _streams.read_whole(source, self._max_size))
        except DecodeError as error:
            raise error.at(_streams.name_of(source)) from None

    def parse_delimited_from(self, stream: Input) -> M | None:
        """Read one length-prefixed message and no byte past it. Return None at a clean end."""
        return _delimited.read_one(stream, self._cls, self._max_size)
