"""Split bytes into length-prefixed frames. This core does no I/O, and every delimited reader drives it."""

from __future__ import annotations

import io
from contextlib import suppress
from itertools import repeat

from tfproto._wire import PARSE_ERRORS, M, _varint, check_limit, parse_error, too_large
from tfproto.errors import DecodeError, TruncatedError

_RUN_COST = 16  # Starting a run takes as long as it saves on this many frames.
_SIZES = {prefix: size for size, prefix in enumerate(_varint.ONE_BYTE)}


class Framer:
    """Takes bytes in pieces of any size, and gives back each complete frame.

    Attributes:
        needed: How many more bytes, at the least, complete the next frame.
        fault: An error that lies just after the frames last returned. The driver raises it after them.
    """

    def __init__(self, max_size: int, *, keep_prefix: bool = False) -> None:
        check_limit(max_size)
        self.needed = 1
        self.fault: DecodeError | None = None
        self._max_size = max_size
        self._keep_prefix = keep_prefix
        self._partial: list[bytes] = []
        self._next = self._last = (0, 0)  # Index and offset: of the next frame, and of the last scan's first.
        self._scanned = b""

    def feed(self, data: bytes) -> list[bytes]:
        """Return the payloads, or with `keep_prefix` the whole frames, that `data` completes."""
        self._partial.append(data)
        if len(data) < self.needed:
            self.needed -= len(data)
            return []
        buffer = self._scanned = b"".join(self._partial)
        frames: list[bytes] = []
        keep_prefix, max_size = self._keep_prefix, self._max_size
        short = min(max_size, 0x7F)  # A first byte up to this is a whole prefix, and within the limit.
        position, available = 0, len(buffer)
        # Short frames are taken in runs, until the runs prove too short to pay.
        run_below = 0x80 if short == 0x7F and available > 0x100 else 0
        runs = 0
        take_run = _run_of_frames if keep_prefix else _run_of_payloads
        self.needed = 1
        try:
            while position < available:
                size = buffer[position]
                if size < run_below:
                    position = take_run(buffer, position, frames)
                    size = buffer[position]
                    if len(frames) < runs * _RUN_COST:
                        run_below = 0
                    runs += 1
                start = position + 1
                if size > short:
                    if size > 0x7F and start < available and buffer[start] < 0x80:
                        size += (buffer[start] - 1) << 7
                        start += 1
                    else:
                        size, start = _varint.decode(buffer, position)
                    if size > max_size:
                        self.fault = too_large(size, max_size)
                        break
                end = start + size
                if end > available:
                    self.needed = end - available
                    break
                frames.append(buffer[position if keep_prefix else start : end])
                position = end
        except TruncatedError:
            pass  # The rest of the prefix has yet to arrive.
        except DecodeError:
            self.fault = DecodeError(f"overlong length prefix: more than {_varint.MAX_BYTES} bytes")
        self._partial = [buffer[position:]] if position < available else []
        index, offset = self._last = self._next
        self._next = (index + len(frames), offset + position)
        if self.fault:
            self.locate_next(self.fault)
        return frames

    def close(self) -> None:
        """Raise unless the input ended between frames."""
        if self.fault:
            raise self.fault
        if arrived := sum(map(len, self._partial)):
            try:
                size, start = _varint.decode(b"".join(self._partial))
                reason = f"the stream ends inside a message, after {arrived - start:,} of its {size:,} bytes"
            except TruncatedError:
                reason = "the stream ends inside a length prefix"
            raise self.locate_next(TruncatedError(reason))

    def locate_next(self, error: DecodeError) -> DecodeError:
        """Give an error the place of the frame that is not yet complete."""
        return error.at(index=self._next[0], offset=self._next[1])

    def locate(self, error: DecodeError, number: int) -> DecodeError:
        """Give an error the place of one of the frames last returned."""
        position = 0
        for _ in range(number):
            size, start = _varint.decode(self._scanned, position)
            position = start + size
        return error.at(index=self._last[0] + number, offset=self._last[1] + position)

    def parse(self, cls: type[M], payloads: list[bytes]) -> list[M]:
        """Parse the payloads last returned, as far as the first bad one, which becomes the `fault`."""
        messages: list[M] = []
        try:
            messages.extend(map(cls.FromString, payloads))
        except PARSE_ERRORS as error:
            self.fault = self.locate(parse_error(cls, error), len(messages))
        return messages


# Framing is much of the cost of a small message. Each of these two appends a run of frames whose prefixes are one
# byte, with no checks. Only the last of a run can be cut short, so they leave that one, and return its position.


def _run_of_payloads(buffer: bytes, position: int, frames: list[bytes]) -> int:
    stream = io.BytesIO(buffer)
    stream.seek(position)
    try:
        frames.extend(map(stream.read, map(_SIZES.__getitem__, map(stream.read, repeat(1)))))
    except KeyError as stop:  # The key is the first byte of a longer prefix, or empty at the end.
        position = stream.tell() - len(stop.args[0])
    return position - len(frames.pop()) - 1


def _run_of_frames(buffer: bytes, position: int, frames: list[bytes]) -> int:
    stream = io.BytesIO(buffer)  # It cuts a piece out faster than a slice does.
    stream.seek(position)
    read = stream.read
    with suppress(IndexError):
        while (length := buffer[position] + 1) <= 0x80:
            frames.append(read(length))
            position += length
    return stream.tell() - len(frames.pop())
