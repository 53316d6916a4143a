"""The state of one reader of a stream of messages: its source, its gzip, its framing and its fault.

A reader either loses nothing or keeps raising. Only a read that gave up waiting leaves it able to go on. Any other
exception, which Ctrl-C can raise between any two steps, stops it for good.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from operator import length_hint
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._io import _files, _streams
from tfproto._io._location import Location, is_path
from tfproto._wire import _gzip
from tfproto._wire._framing import Framer
from tfproto._wire._lines import LineFramer
from tfproto.errors import DecodeError, Error

OnError: TypeAlias = Callable[[DecodeError], object] | None


class Reading:
    """Turns a source into payloads, which an iterator parses one by one.

    Args:
        source: A path or URL, bytes, a binary stream or a socket, which may hold gzip.
        cls: The class of the messages, for errors.
        framer: Splits the expanded bytes into payloads, and knows the place of each. Another kind of
            stream needs only another framer and another `parse`.
        parse: Makes an item of a payload. It raises DecodeError, or one of protobuf's errors.
        on_error: Is told of each payload that does not parse.
        check_head: Raises if the first expanded bytes are of another format.
        is_async: Whether the source's `read` has to be awaited.
    """

    def __init__(
        self,
        source: Any,
        cls: type[Message],
        framer: Framer | LineFramer,
        parse: Callable[[Any], Any],
        on_error: OnError = None,
        *,
        check_head: Callable[[bytes], None] | None = None,
        is_async: bool = False,
    ) -> None:
        _check_callback(on_error)
        self.framer, self.parse = framer, parse
        self.is_open = True
        self._cls, self._on_error, self._check_head = cls, on_error, check_head
        self._name = Location(source) if is_path(source) else _streams.name_of(source)
        self._resources = ExitStack()
        if sys.version_info >= (3, 15):  # There `enter_context` imports it, which a fork must not interrupt.
            _pool.imported("inspect")
        self._stream = self._resources.enter_context(_files.reading(source))
        self._reader = None if is_async else _streams.Reader(self._stream)
        self._in_use = threading.Lock()
        self._is_paused = True  # Then what is unfinished is kept with the stream, for any reader.
        self._fault: Exception | None = None
        self._head = b""
        self._expander: _gzip.Expander | None = None
        self._pieces: Iterator[bytes] = iter(())  # What was read, and is yet to be framed.
        self._payloads: list[bytes] = []
        self._unparsed: Iterator[bytes] = iter(self._payloads)

    def close(self) -> None:
        self.is_open = False
        self._payloads.clear()
        self._resources.close()

    def hold(self, payloads: list[bytes]) -> Iterator[bytes]:
        """Return an iterator over the framer's latest payloads, which ends early if the reader stops."""
        self._payloads, self._unparsed = payloads, iter(payloads)
        return self._unparsed

    def next_payloads(self, *, tagged: bool = False) -> Iterator[bytes]:
        """Return the payloads that are yet to be parsed, and read more if there are none.

        Raises:
            StopIteration: The stream has ended, or it is an async one that has to be read.
        """
        self._enter()
        try:
            while self.is_open:
                if self._fault:
                    raise self._fault.with_traceback(None)
                if length_hint(self._unparsed) or self._frame_next_piece(tagged):
                    return self._unparsed
                if self._reader is None:
                    break
                self._read(self._reader)
        except BaseException as error:
            self._stop(error)
            raise
        finally:
            self._in_use.release()
        raise StopIteration

    async def aread(self) -> None:
        """Read from an async stream once."""
        self._enter()
        try:
            try:
                data = _streams.received(await self._stream.read(_streams.CHUNK))
            except BaseException as error:
                self._pause_if_possible(error)
                raise
            self._receive(data)
        except BaseException as error:
            self._stop(error)
            raise
        finally:
            self._in_use.release()

    def skip(self, error: BaseException) -> None:
        """Deal with the failure to parse the payload that was last taken. Return if reading goes on."""
        try:
            if not isinstance(error, _wire.PARSE_ERRORS):
                raise error
            taken = len(self._payloads) - length_hint(self._unparsed)
            if isinstance(error, DecodeError):
                fault = error
            else:
                fault = _wire.parse_error(self._cls, error, self._payloads[taken - 1])
            self.framer.locate(fault, taken - 1).at(self._name)
            if self._on_error is None:
                raise fault from None
            fault.end = self.framer.offset_of(taken)
            self._on_error(fault)
        except BaseException as failure:
            self.fail(failure)
            if isinstance(failure, Exception):  # What `on_error` raised is what the caller is waiting for.
                self._fault = failure
            raise

    def fail(self, error: BaseException) -> None:
        """Stop for good, and keep the error that every later call raises."""
        if self._fault:
            return
        self._fault = _streams.cannot_go_on(type(error).__name__, self._name)
        self._payloads.clear()
        if isinstance(error, DecodeError):
            self._fault = self.framer.locate_next(error).at(self._name)
        else:
            _streams.mark_broken(self._stream, error)
        self._resources.close()
        if isinstance(error, (StopIteration, StopAsyncIteration)):  # The caller's own would pass for the end.
            raise self._fault from error
        # These say what is wrong. A library's own timeout, raised again, would invite one retry after another.
        if isinstance(error, (Error, OSError)):
            self._fault = error

    def _enter(self) -> None:
        """Refuse a second thread or task, as a generator does. One would overwrite what the other had read."""
        if not self._in_use.acquire(blocking=False):
            raise ValueError("the reader is already being read, by another thread or task")

    def _stop(self, error: BaseException) -> None:
        if not (self._is_paused and _streams.is_pause(self._stream, error)):
            self.fail(error)

    def _read(self, reader: _streams.Reader) -> None:
        needed = _streams.CHUNK if self._expander else self.framer.needed()
        try:
            data = reader.some(needed)
        except BaseException as error:
            self._pause_if_possible(error)
            raise
        self._receive(data)

    def _pause_if_possible(self, error: BaseException) -> None:
        if _streams.is_pause(self._stream, error):
            _streams.put_back(self._stream, self.framer.unfinished, self._expander)
            self._is_paused = True

    def _resume(self) -> None:
        self._is_paused = False
        unfinished, self._expander = _streams.take_back(self._stream)
        if not self.framer.index and not self._expander and (position := _streams.position(self._stream)):
            self.framer.offset = position - len(unfinished)
        self.framer.unfinished = unfinished

    def _receive(self, data: bytes) -> None:
        """Take the result of a read."""
        framer = self.framer
        if not data:
            self._end()
            return
        is_at_start = not (framer.index or self._expander)
        if is_at_start and (framer.unfinished[:3] + data[:3]).startswith(_gzip.MAGIC):
            data = bytes(framer.unfinished) + data
            framer.unfinished, framer.offset = bytearray(), 0
            self._expander, self._head = _gzip.Expander(), b""
        self._pieces = self._expander.feed(data) if self._expander else iter([data])

    def _end(self) -> None:
        try:
            if self._expander:
                self._expander.close()
            self.framer.close()
        except DecodeError:  # The stream may yet grow, for another reader.
            _streams.put_back(self._stream, self.framer.unfinished, self._expander)
            raise
        if ending := self.framer.implied_ending():
            self._pieces = iter([ending])
        else:
            self.close()

    def _frame_next_piece(self, tagged: bool) -> bool:
        """Split some more of what has been read into payloads. Return False if that takes another read."""
        if self._is_paused:
            self._resume()
        while True:
            piece = b"" if self.framer.needed() <= 0 else next(self._pieces, None)
            if piece is None:
                return False
            if self._check_head and len(self._head) < _streams.CHUNK:
                self._head += piece
                self._check_head(self._head)
            if payloads := self.framer.feed(piece, tagged=tagged):
                self.hold(payloads)
                return True


def _check_callback(on_error: object) -> None:
    if on_error is None:
        return
    if not callable(on_error) or _pool.imported("inspect").iscoroutinefunction(on_error):
        raise TypeError(f"on_error must be a plain function that takes an error, not {on_error!r}")
