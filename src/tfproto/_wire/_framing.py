"""Split bytes into length-prefixed frames. This core does no I/O, and every delimited reader drives it.

The build compiles this file, with the C types in _framing.pxd.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfproto import _kernel
from tfproto._wire import _varint, check_limit, too_large
from tfproto.errors import DecodeError, TruncatedError

_LIST_TAG = 0x0A  # Field 1, length-delimited. After it, a frame is an element of a repeated field.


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
        """Return the payloads that `data` completes, or with `tagged`, one message whose field 1 lists them."""
        self.unfinished += data
        if self.needed() > 0:
            return []
        self._scanned = bytes(self.unfinished)
        self._first, self._starts = (self.index, self.offset), [0]
        pieces, count, end = _split(self._scanned, self.max_size, tagged)
        self.index += count
        self.offset += end
        self.unfinished = self.unfinished[end:]
        return pieces

    def payloads(self) -> list[bytes]:
        """Return the payloads of the frames last returned."""
        return _split(self._scanned, self.max_size, False)[0]

    def implied_ending(self) -> bytes:
        """Return what the input may leave out at its end, which for frames is nothing."""
        return b""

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


def is_whole(frame: bytearray) -> bool:
    try:
        return missing(frame, float("inf")) <= 0
    except DecodeError:
        return False


def cut_short(frame: bytearray) -> TruncatedError:
    try:
        size, start = _varint.decode(frame)
    except TruncatedError:
        return TruncatedError("the stream ends inside a length prefix")
    return TruncatedError(
        f"the stream ends inside a message, after {len(frame) - start:,} of its {size:,} bytes"
    )


def _split(data: bytes, max_size: float, tagged: bool) -> tuple[list[bytes], int, int]:
    """Return what `Framer.feed` does for the whole frames at the start of `data`, their count, and their end."""
    payloads = []
    listing = bytearray()
    contents = data  # Compiled, this is a pointer, whose slices are made twice as fast.
    position = count = 0
    available = len(data)
    largest = int(min(max_size, available))
    from_kernel = b""
    if tagged and _kernel.loops:  # The loop below goes on from wherever the kernel stops.
        from_kernel, count, position = _kernel.loops.tagged_frames(data, largest)
    while position < available:
        size = data[position]
        start = position + 1
        if size > 0x7F:
            if start < available and data[start] < 0x80:
                size = size & 0x7F | data[start] << 7
                start += 1
            else:
                try:
                    long_size, start = _varint.decode(data, position)
                except DecodeError:
                    break
                size = min(long_size, largest + 1)
        end = start + size
        if size > largest or end > available:
            break
        if tagged:
            listing.append(_LIST_TAG)
            frame = contents[position:end]
            listing.extend(frame)
        else:
            payloads.append(contents[start:end])
        position = end
        count += 1
    return [from_kernel + bytes(listing)] if tagged else payloads, count, position


class PayloadIterator:
    """Parses each payload of a `Reading` as it is asked for.

    It is in this file to be compiled, since a Python call for each small message costs a fifth of the time.
    """

    def __init__(self, reading: Any) -> None:
        self._reading = reading
        self._parse = reading.parse
        # Without a GIL, threads can replace a list's item safely, but not a compiled class's attribute.
        self._payloads: list[Iterator[bytes]] = [iter(())]

    def __next__(self) -> Any:
        while True:
            try:
                payload = next(self._payloads[0], None)
                if payload is not None:
                    return self._parse(payload)
            except BaseException as error:
                self._reading.skip(error)
            self._payloads[0] = self._reading.next_payloads()
