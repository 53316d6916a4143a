"""Split bytes into length-prefixed frames. This core does no I/O, and every delimited reader drives it."""

from __future__ import annotations

from tfproto import _kernel
from tfproto._wire import PARSE_ERRORS, M, _varint, check_limit, parse_error, too_large
from tfproto.errors import DecodeError, TruncatedError

_LIST_TAG = b"\x0a"  # Field 1, length-delimited. After it, a frame is an element of a repeated field.


class Framer:
    """Takes bytes in pieces of any size, and gives back each complete frame.

    Attributes:
        needed: How many more bytes, at the least, complete the next frame.
        fault: An error that lies just after the frames last returned. The driver raises it after them.
    """

    def __init__(self, max_size: int, offset: int = 0) -> None:
        check_limit(max_size)
        self.needed = 1
        self.fault: DecodeError | None = None
        self._max_size = max_size
        self._partial: list[bytes] = []
        # Index and offset: of the next frame, and of the last scan's first.
        self._next = self._last = (0, offset)
        self._scanned = b""
        self._starts = [0]  # Of the frames in `_scanned`, as far as an error has needed them.

    @property
    def unfinished(self) -> list[bytes]:
        """What has arrived of the next frame."""
        return self._partial

    def feed(self, data: bytes, *, tagged: bool = False) -> list[bytes]:
        """Return the payloads that `data` completes, or with `tagged`, pieces that join to a message of them all."""
        self._partial.append(data)
        if len(data) < self.needed:
            self.needed -= len(data)
            return []
        self._scanned, self._starts = b"".join(self._partial), [0]
        pieces, count, end = _split(self._scanned, self._max_size, tagged)
        index, offset = self._last = self._next
        self._next = (index + count, offset + end)
        rest = self._scanned[end:]
        self._partial, self.needed = [rest] if rest else [], 1
        try:
            if rest and (payload := prefix(rest, self._max_size)):
                self.needed = payload[1] - len(rest)
        except DecodeError as error:
            self.fault = self.locate_next(error)
        return pieces

    def payloads(self) -> list[bytes]:
        """Return the payloads of the frames last returned."""
        return _split(self._scanned, self._max_size, False)[0]

    def close(self) -> None:
        """Raise unless the input ended between frames."""
        if self.fault:
            raise self.fault
        if arrived := b"".join(self._partial):
            raise self.locate_next(cut_short(arrived))

    def locate_next(self, error: DecodeError) -> DecodeError:
        """Give an error the place of the frame that is not yet complete."""
        return error.at(index=self._next[0], offset=self._next[1])

    def offset_of(self, number: int) -> int:
        """Return where one of the frames last returned starts."""
        while len(self._starts) <= number:
            self._starts.append(sum(_varint.decode(self._scanned, self._starts[-1])))
        return self._last[1] + self._starts[number]

    def locate(self, error: DecodeError, number: int) -> DecodeError:
        """Give an error the place of one of the frames last returned."""
        return error.at(index=self._last[0] + number, offset=self.offset_of(number))

    def parse(self, cls: type[M], payloads: list[bytes]) -> list[M]:
        """Parse the payloads last returned, as far as the first bad one, which becomes the `fault`."""
        messages: list[M] = []
        try:
            messages.extend(map(cls.FromString, payloads))
        except PARSE_ERRORS as error:
            self.fault = self.locate(parse_error(cls, error), len(messages))
        return messages


def prefix(frame: bytes | bytearray, max_size: float) -> tuple[int, int] | None:
    """Check the prefix at the start of a frame. Return where the payload starts and ends, or None if it is too soon."""
    size, start = frame[0], 1
    if size > 0x7F:
        if min(frame[: _varint.MAX_BYTES]) > 0x7F:
            if len(frame) < _varint.MAX_BYTES:
                return None
            raise DecodeError(f"overlong length prefix: more than {_varint.MAX_BYTES} bytes")
        size, start = _varint.decode(frame)
    if size > max_size:
        raise too_large(size, max_size)  # type: ignore[arg-type]
    return start, start + size


def cut_short(frame: bytes | bytearray) -> TruncatedError:
    if not (payload := prefix(frame, float("inf"))):
        return TruncatedError("the stream ends inside a length prefix")
    arrived, size = len(frame) - payload[0], payload[1] - payload[0]
    return TruncatedError(f"the stream ends inside a message, after {arrived:,} of its {size:,} bytes")


def _split(data: bytes, max_size: int, tagged: bool) -> tuple[list[bytes], int, int]:
    """Return pieces for the whole frames at the start of `data`, how many frames those are, and where they end."""
    pieces, count, position, available = [], 0, 0, len(data)
    if _kernel.loops:
        pieces, count, position = _kernel.loops.stream_pieces(data, int(min(max_size, available)), tagged)
    else:
        _kernel.note_missing(available)
    # The plain twin goes on from wherever the kernel stopped.
    frames: list[bytes] = []
    while position < available:
        size, start = data[position], position + 1
        if size > 0x7F:
            if start < available and data[start] < 0x80:
                size, start = size & 0x7F | data[start] << 7, start + 1
            else:
                try:
                    size, start = _varint.decode(data, position)
                except DecodeError:
                    break
        end = start + size
        if size > max_size or end > available:
            break
        frames.append(data[position if tagged else start : end])
        position = end
    pieces += [_LIST_TAG.join([b"", *frames])] if tagged and frames else frames
    return pieces, count + len(frames), position
