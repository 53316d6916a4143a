"""The iterators over delimited streams. A generator is finished by its first exception, and these are not."""

from __future__ import annotations

import errno
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from operator import length_hint
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfproto import _kernel, _pool, _wire
from tfproto._facade import _views
from tfproto._io import _files, _streams
from tfproto._io._location import Location, is_path
from tfproto._wire import _gzip
from tfproto._wire._framing import Framer
from tfproto.errors import DecodeError, Error

OnError: TypeAlias = Callable[[DecodeError], object] | None


def _is_pause(error: BaseException) -> bool:
    """Tell whether a read only gave up waiting. After any other failure, a stream may skip bytes or feign an end."""
    if isinstance(error, (BlockingIOError, InterruptedError)) or not isinstance(error, Exception):
        return True
    # Libraries' timeouts share no base class. ETIMEDOUT is the system's word that a connection is dead.
    is_timeout = any("Timeout" in kind.__name__ or "SSLWant" in kind.__name__ for kind in type(error).__mro__)
    return is_timeout and getattr(error, "errno", None) != errno.ETIMEDOUT


class Reading:
    """How far a stream has been read, and the fault, if any, that it has stopped at."""

    def __init__(
        self, source: Any, cls: Any, max_size: int, on_error: OnError, is_async: bool = False
    ) -> None:
        is_plain = callable(on_error) and not _pool.imported("inspect").iscoroutinefunction(on_error)
        if on_error is not None and not is_plain:
            raise TypeError(f"on_error must be a plain function that takes an error, not {on_error!r}")
        self.framer = Framer(max_size)
        self.is_open = True
        self.parse: Callable[[bytes], Any] = cls.FromString if cls else bytes
        self.payloads: list[bytes] = []
        self._cls, self._on_error = cls, on_error
        self._name = Location(source) if is_path(source) else _streams.name_of(source)
        self._resources = ExitStack()
        if sys.version_info >= (3, 15):  # There `enter_context` imports it, which a fork must not interrupt.
            _pool.imported("inspect")
        self.stream = self._resources.enter_context(_files.reading(source))
        self._reader = None if is_async else _streams.Reader(self.stream)
        self._in_use = threading.Lock()
        self._is_paused = True  # Then what is unfinished is kept with the stream, for any reader.
        self._read_from: int | None = None  # The position, from a read's start until its bytes are safe.
        self._expander: _gzip.Expander | None = None
        self._pieces: Iterator[bytes] = iter(())
        self._fault: Exception | None = None

    def close(self) -> None:
        self.is_open = False
        self.payloads.clear()
        self._resources.close()

    def _fail(self, error: BaseException) -> None:
        """Stop for good, and keep the error that every later call raises."""
        self.payloads.clear()
        self._resources.close()
        self._fault = Error("the reader was interrupted, and cannot go on", path=self._name)
        if isinstance(error, (StopIteration, StopAsyncIteration)):  # The caller's own would pass for the end.
            raise self._fault from error
        if isinstance(error, DecodeError):
            self.framer.locate_next(error).at(self._name)
        if isinstance(error, Exception):
            self._fault = error

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Refuse a second thread or task, as a generator does. One would overwrite what the other had read."""
        if not self._in_use.acquire(blocking=False):
            raise ValueError("the reader is already being read, by another thread or task")
        try:
            yield
        finally:
            self._in_use.release()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Surround a read."""
        position = _streams.position(self.stream)
        try:
            if self._read_from not in (None, position):
                raise Error("the reader was interrupted, and cannot go on", path=self._name)
            self._read_from = position
            yield
        except BaseException as error:
            self._is_paused = True
            _streams.put_back(self.stream, self.framer.unfinished, self._expander)
            if not _is_pause(error):
                self._fail(error)
            raise

    def _resume(self) -> None:
        unfinished, self._expander = _streams.take_back(self.stream)
        if not self.framer.index and not self._expander and (position := _streams.position(self.stream)):
            self.framer.offset = position - len(unfinished)
        self.framer.unfinished, self._is_paused = unfinished, False

    def receive(self, data: bytes) -> None:
        """Take the result of a read."""
        framer = self.framer
        if not data:
            if self._expander:
                self._expander.close()
            framer.close()
            self.close()
        if not (framer.index or self._expander) and (framer.unfinished[:3] + data[:3]).startswith(
            _gzip.MAGIC
        ):
            data = bytes(framer.unfinished) + data
            self._expander, self.framer = _gzip.Expander(), Framer(framer.max_size)
        self._pieces = self._expander.feed(data) if self._expander else iter([data])
        self._read_from = None

    def more(self, *, tagged: bool = False) -> list[bytes]:
        """Return the framer's next results. Raise StopIteration at the end, or if an async stream must be read."""
        with self.one_at_a_time():
            while self.is_open:
                if self._fault:
                    raise self._fault.with_traceback(None)
                try:
                    if self._is_paused:
                        self._resume()
                    needed = self.framer.needed()
                    if (piece := b"" if needed <= 0 else next(self._pieces, None)) is not None:
                        self.payloads = self.framer.feed(piece, tagged=tagged)
                        return self.payloads
                except BaseException as error:
                    self._fail(error)
                    raise
                if self._reader is None:
                    break
                with self.waiting():
                    self.receive(self._reader.some(_streams.CHUNK if self._expander else needed))
        raise StopIteration

    def skip(self, error: BaseException, remaining: Iterator[bytes]) -> None:
        """Report the failure to parse the payload that precedes `remaining`. Return if reading goes on."""
        try:
            if not isinstance(error, _wire.PARSE_ERRORS):
                raise error
            taken = len(self.payloads) - length_hint(remaining)
            fault = self.framer.locate(_wire.parse_error(self._cls, error), taken - 1).at(self._name)
            if self._on_error is None:
                raise fault from None
            fault.end = self.framer.offset_of(taken)
            self._on_error(fault)
        except BaseException as failure:
            self._fail(failure)
            raise


class Messages:
    """Parses each payload as it is asked for."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._parse = reading, reading.parse
        self._remaining: Iterator[bytes] = iter(())

    def __iter__(self) -> Messages:
        return self

    def __next__(self) -> Any:
        while True:
            for payload in self._remaining:
                try:
                    return self._parse(payload)
                except BaseException as error:
                    self._reading.skip(error, self._remaining)
            self._remaining = iter(self._reading.more())

    def close(self) -> None:
        """End the iteration, and close the file if the reader opened it."""
        self._reading.close()


def messages(reading: Reading) -> Iterator[Any]:
    return (_kernel.loops.Messages if _kernel.loops else Messages)(reading)


class Batches(Messages):
    """Parses all the payloads of a read in one call, as the elements of a repeated field."""

    def __init__(self, reading: Reading, cls: type[Message]) -> None:
        super().__init__(reading)
        self._list_class = _views.list_of(cls)

    def __next__(self) -> Sequence[Any]:
        reading = self._reading
        while True:
            pieces = reading.more(tagged=self._list_class is not None)
            if pieces and self._list_class:
                try:
                    return self._list_class.FromString(b"".join(pieces)).item  # type: ignore[no-any-return]
                except _wire.PARSE_ERRORS:
                    reading.payloads = reading.framer.payloads()
                except BaseException as error:
                    reading.skip(error, self._remaining)
            if batch := self._one_by_one():
                return batch

    def _one_by_one(self) -> list[Any]:
        batch, remaining = [], iter(self._reading.payloads)
        for payload in remaining:
            try:
                batch.append(self._parse(payload))
            except BaseException as error:
                with suppress(Exception):  # The next call raises it, after this batch.
                    self._reading.skip(error, remaining)
        return batch


class AsyncMessages:
    """The same for `async for`."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._arrived = reading, messages(reading)

    def __aiter__(self) -> AsyncMessages:
        return self

    async def __anext__(self) -> Any:
        reading = self._reading
        while (message := next(self._arrived, None)) is None:
            if not reading.is_open:
                raise StopAsyncIteration
            with reading.one_at_a_time(), reading.waiting():
                reading.receive(_streams.received(await reading.stream.read(_streams.CHUNK)))
        return message

    async def aclose(self) -> None:
        """End the iteration."""
        self._reading.close()
