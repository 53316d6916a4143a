"""Split bytes into length-prefixed frames. This core does no I/O, and every delimited reader drives it."""

from __future__ import annotations

from tfproto import _kernel
from tfproto._wire import _varint, check_limit, too_large
from tfproto.errors import DecodeError, TruncatedError

_LIST_TAG = b"\x0a"  # Field 1, length-delimited. After it, a frame is an element of a repeated field.


class Framer:
    """Takes bytes in pieces of any size, and gives back each complete frame.

    Attributes:
        unfinished: What has arrived after the frames that were returned.
        index, offset: Where that starts.
    """

    def __init__(self, max_size: int) -> None:
        check_limit(max_size)
        self.max_size = max_size
        self.unfinished = bytearray()
        self.index = self.offset = 0
        self._scanned = b""  # It starts with the frames last returned.
        self._first = (0, 0)  # The index and offset of the first of them.
        self._starts = [0]  # Of each in `_scanned`, as far as an error has needed them.

    def needed(self) -> int:
        """Return how many more bytes, at the least, complete the next frame. Raise if its prefix is bad."""
        try:
            return missing(self.unfinished, self.max_size)
        except DecodeError as error:
            raise self.locate_next(error) from None

    def feed(self, data: bytes, *, tagged: bool = False) -> list[bytes]:
        """Return the payloads that `data` completes, or with `tagged`, pieces that join to a message of them all."""
        self.unfinished += data
        if self.needed() > 0:
            return []
        self._scanned, self._first, self._starts = bytes(self.unfinished), (self.index, self.offset), [0]
        pieces, count, end = _split(self._scanned, self.max_size, tagged)
        self.index, self.offset, self.unfinished = (
            self.index + count,
            self.offset + end,
            self.unfinished[end:],
        )
        return pieces

    def payloads(self) -> list[bytes]:
        """Return the payloads of the frames last returned."""
        return _split(self._scanned, self.max_size, False)[0]

    def close(self) -> None:
        """Raise unless the input ended between frames."""
        self.needed()
        if self.unfinished:
            raise self.locate_next(cut_short(self.unfinished))

    def locate_next(self, error: DecodeError) -> DecodeError:
        """Give an error the place of the frame that is not yet complete."""
        return error.at(index=self.index, offset=self.offset)

    def offset_of(self, number: int) -> int:
        """Return where one of the frames last returned starts."""
        while len(self._starts) <= number:
            self._starts.append(sum(_varint.decode(self._scanned, self._starts[-1])))
        return self._first[1] + self._starts[number]

    def locate(self, error: DecodeError, number: int) -> DecodeError:
        """Give an error the place of one of the frames last returned."""
        return error.at(index=self._first[0] + number, offset=self.offset_of(number))


def missing(frame: bytearray, max_size: float) -> int:
    """Return how many bytes, at the least, the start of a frame lacks. Raise if its prefix is bad."""
    if not frame:
        return 1
    size, start = frame[0], 1
    if size > 0x7F:
        if min(frame[: _varint.MAX_BYTES]) > 0x7F:
            if len(frame) < _varint.MAX_BYTES:
                return 1
            raise DecodeError(f"overlong length prefix: more than {_varint.MAX_BYTES} bytes")
        size, start = _varint.decode(frame)
    if size > max_size:
        raise too_large(size, max_size)  # type: ignore[arg-type]
    return start + size - len(frame)


def cut_short(frame: bytearray) -> TruncatedError:
    try:
        size, start = _varint.decode(frame)
    except TruncatedError:
        return TruncatedError("the stream ends inside a length prefix")
    return TruncatedError(
        f"the stream ends inside a message, after {len(frame) - start:,} of its {size:,} bytes"
    )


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
