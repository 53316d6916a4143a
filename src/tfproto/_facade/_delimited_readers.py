"""The iterators over streams of messages. A generator is finished by its first exception, and these are not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _views
from tfproto._facade._reading import Reading
from tfproto._facade._reflection import Self
from tfproto._wire._framing import Framer, PayloadIterator

_Item = TypeVar("_Item", covariant=True)


class DelimitedReader(PayloadIterator, Generic[_Item]):
    """What `read_delimited` and the other stream readers return: an iterator and a context manager.

    A reader that opened a file closes it at the end of the stream, at a fault, on `close()` and on leaving
    a `with` block. It never closes a stream that it was given.

    Example:
        >>> from tfproto import OpDef, read_delimited
        >>> with read_delimited(b"\\x05\\n\\x03Add\\x00", OpDef) as reader:
        ...     next(reader)
        OpDef(name='Add')
    """

    if TYPE_CHECKING:

        def __next__(self) -> _Item: ...

    def __iter__(self) -> Self:
        return self

    def close(self) -> None:
        """End the iteration, and close the file if the reader opened it."""
        self._reading.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class BatchReader(DelimitedReader[Sequence[Any]]):
    """Parses all the payloads of a read in one call, as the elements of a repeated field."""

    def __init__(self, reading: Reading, cls: type[Message]) -> None:
        super().__init__(reading)
        self._list_class = _views.list_of(cls)

    def __next__(self) -> Sequence[Any]:
        while True:
            pieces = self._reading.next_payloads(tagged=self._list_class is not None)
            try:
                if batch := self._parse_batch(pieces):
                    return batch
            except BaseException as error:
                self._reading.fail(error)
                raise

    def _parse_batch(self, pieces: Iterator[bytes]) -> Sequence[Any]:
        reading = self._reading
        if self._list_class:
            try:
                return self._list_class.FromString(b"".join(pieces)).item  # type: ignore[no-any-return]
            except _wire.PARSE_ERRORS:
                pieces = reading.hold(cast(Framer, reading.framer).payloads())
        batch = []
        for payload in pieces:
            try:
                batch.append(reading.parse(payload))
            except Exception as error:
                with suppress(Exception):  # The next call raises it, after this batch.
                    reading.skip(error)
        return batch


class AsyncDelimitedReader(Generic[_Item]):
    """What `aread_delimited` returns: an async iterator and an async context manager.

    Example:
        >>> from tfproto import OpDef, aread_delimited
        >>> async def first(stream):
        ...     async with aread_delimited(stream, OpDef) as reader:
        ...         return await anext(reader)
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._arrived: DelimitedReader[_Item] = DelimitedReader(reading)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Item:
        while True:
            for message in self._arrived:
                return message
            if not self._reading.is_open:
                raise StopAsyncIteration
            await self._reading.aread()

    async def aclose(self) -> None:
        """End the iteration. The stream stays open."""
        self._reading.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
