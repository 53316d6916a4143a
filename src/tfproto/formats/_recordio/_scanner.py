"""The TFRecord frame: length, its checksum, data, its checksum."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from tfproto import _kernel, _wire
from tfproto._facade import _message_files
from tfproto.errors import ChecksumError, DecodeError, Error, LimitError, TruncatedError, UnsupportedError
from tfproto.formats._recordio import _compression, _other_formats
from tfproto.formats._recordio._compression import Report
from tfproto.formats._recordio._crc import crc, masked
from tfproto.formats._recordio._window import Window

_E = TypeVar("_E", bound=Error)
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
HEADER_SIZE = _HEADER.size
OVERHEAD = _HEADER.size + _CHECKSUM.size

# A length below 2**40 ends in three zero bytes. Its checksum follows, and is not all zeros.
_ZEROS = re.compile(rb"\x00\x00\x00+")
# Long runs of zeros are a common kind of damage, and quicker to compare than to search.
_HOLE = bytes(1 << 12)
_UNCHECKED_REACH = 1 << 24  # A length that does not match its checksum is followed no further.


@functools.lru_cache(4096)
def header_of(length: int) -> bytes:
    return _HEADER.pack(length, masked(length.to_bytes(8, "little")))


def frame(data: bytes) -> bytes:
    if _kernel.loops:
        return _kernel.loops.frames((data,), crc)  # type: ignore[no-any-return]
    return b"".join([header_of(len(data)), data, _CHECKSUM.pack(masked(data))])


class _Lengths(dict[bytes, int]):
    """The length in each header, or -1 if it is short or damaged. Lengths recur, so each is checked once."""

    def __missing__(self, header: bytes) -> int:
        if len(header) < HEADER_SIZE or masked(header[:8]) != _HEADER.unpack(header)[1]:
            return -1
        if len(self) >= 1 << 14:
            self.clear()
        length = self[header] = int.from_bytes(header[:8], "little")
        return length


LENGTHS = _Lengths()


def compression_of(head: bytes) -> str | None:
    """Tell a file's compression from its first bytes. A length can look like gzip's magic, so it is tried first."""
    return None if LENGTHS[head[:HEADER_SIZE]] >= 0 else _compression.by_head(head[: _compression.HEAD_SIZE])


def header_fault(head: bytes, offset: int) -> DecodeError:
    """Explain why bytes that should start with a header do not."""
    if len(head) < HEADER_SIZE:
        return TruncatedError("the file ends inside a record's header")
    reason = "a record's length does not match its checksum"
    if offset == 0:
        _message_files.refuse_placeholder(head)
        _compression.refuse_foreign(head)
        if other := _other_formats.of_file(head):
            raise UnsupportedError(f"this is {other}, not a TFRecord file")
        looks = _compression.by_head(head[: _compression.HEAD_SIZE])
        reason += f"; the data looks {looks}-compressed" if looks else "; this may not be a TFRecord file"
    return ChecksumError(reason)


def cut_record(length: int) -> TruncatedError:
    return TruncatedError(f"the file ends inside a record of {length:,} bytes")


def frames(records: Sequence[bytes]) -> bytes:
    if _kernel.loops:
        return _kernel.loops.frames(records, crc)  # type: ignore[no-any-return]
    _kernel.note_missing(sum(map(len, records)))
    return b"".join(map(frame, records))


def intact_records(data: bytes, position: int, max_size: int, views: bool = False) -> tuple[list[bytes], int]:
    """Return the whole, undamaged records from `position` on, and the position after them.

    With `views`, which is for a caller that passes them on to the kernel, large ones may be memoryviews.
    """
    if _kernel.loops and max_size >= 0:
        return _kernel.loops.intact_records(data, position, int(min(max_size, len(data))), crc, views)  # type: ignore[no-any-return]
    records: list[bytes] = []
    first, last = position, len(data) - _CHECKSUM.size
    while True:
        start = position + HEADER_SIZE
        length = LENGTHS[data[position:start]]
        end = start + length
        if not 0 <= length <= max_size or end > last:
            break
        record = data[start:end]
        if masked(record) != _CHECKSUM.unpack_from(data, end)[0]:
            break
        records.append(record)
        position = end + _CHECKSUM.size
    _kernel.note_missing(position - first)
    return records, position


class Batch(NamedTuple):
    """Consecutive intact records, with the place of the first."""

    records: list[bytes]
    path: str | None
    first: int
    offset: int

    def offset_of(self, number: int) -> int:
        return self.offset + sum(map(len, self.records[:number])) + OVERHEAD * number

    def size(self) -> int:
        """Return the bytes that the records take in the file, before any compression."""
        return self.offset_of(len(self.records)) - self.offset

    def locate(self, error: _E, number: int) -> _E:
        return error.at(self.path, index=self.first + number, offset=self.offset_of(number))


class Scanner:
    """Finds and checks the records in a file's bytes, and if `report` returns, the next good one after damage."""

    def __init__(
        self, window: Window, path: str | None, max_size: int, report: Report, index: int = 0
    ) -> None:
        self.window = window
        self.index = index
        self._path = path
        self._max_size = max_size
        self._report = report
        self._stream_was_cut = False
        self._start = window.offset
        self._taken: list[bytes] = []

    def decompress(self, compression: str) -> None:
        def report(error: DecodeError) -> None:
            self._stream_was_cut = isinstance(error, TruncatedError)
            self._report(self._located(error))

        self.window = Window(_compression.expand(self.window, compression, self._max_size, report))

    def _located(self, error: DecodeError) -> DecodeError:
        return error.at(self._path, index=self.index, offset=self._start)

    def batches(self, views: bool = False) -> Iterator[Batch]:
        window = self.window
        while True:
            self._start, self._taken = window.offset, []
            if not window.need(1):
                return
            records, window.position = intact_records(window.data, window.position, self._max_size, views)
            if not records and (fault := self._take_record()):
                self._located(fault)
                if self._report is not _compression.throw:
                    self._skip_damage()
                    fault.end = window.offset
                    fault.reason += f"; skipped {window.offset - self._start:,} bytes"
                if not (self._stream_was_cut and isinstance(fault, TruncatedError)):
                    self._report(fault)
                self.index += 1
                continue
            records = records or self._taken[1:2]
            self.index += len(records)
            yield Batch(records, self._path, self.index - len(records), self._start)

    def _take_record(self) -> DecodeError | None:
        """Take the header, data and checksum of a record that is damaged or not all in the window. Return its fault."""
        window = self.window
        length = LENGTHS[window.peek(HEADER_SIZE)]
        if length < 0:
            return header_fault(window.peek(64 if window.offset == 0 else HEADER_SIZE), window.offset)
        if length > self._max_size:
            return _wire.too_large(length, self._max_size, "record")
        if window.ends_before(length + OVERHEAD):
            return cut_record(length)
        try:
            for size in (HEADER_SIZE, length, _CHECKSUM.size):
                self._taken.append(window.take(size))
        except LimitError as error:
            if error.offset is not None:  # It is the decompressor's, and has been reported.
                raise
            return LimitError(f"a record of {length:,} bytes does not fit in memory")
        _, record, checksum = self._taken
        if len(checksum) < _CHECKSUM.size:
            return cut_record(length)
        if checksum != _CHECKSUM.pack(masked(record)):
            return ChecksumError("a record's data does not match its checksum")
        return None

    def _skip_damage(self) -> None:
        """Move to the next header that matches its checksum, or to the end."""
        window = self.window
        # If the stored length is right, the data, which might itself contain records, need not be searched.
        if len(self._taken) == 3 and len(self._taken[2]) == _CHECKSUM.size and self._starts_record(0):
            return
        while self._taken:
            window.put_back(self._taken.pop())
        if size := self._size_borne_out():
            window.position += size
            return
        window.position += 1
        while window.need(HEADER_SIZE):
            while window.data.startswith(_HOLE, window.position):
                window.position += len(_HOLE) - HEADER_SIZE
            for zeros in _ZEROS.finditer(window.data, window.position + 5):
                for start in range(max(zeros.start() - 5, zeros.end() - 11), zeros.end() - 7):
                    if LENGTHS[window.data[start : start + HEADER_SIZE]] >= 0:
                        window.position = start
                        return
            window.position = len(window.data) - HEADER_SIZE + 1
        window.position = len(window.data)

    def _starts_record(self, distance: int) -> bool:
        """Tell whether a valid header, or the very end of the file, lies this far ahead."""
        window = self.window
        window.need(distance + HEADER_SIZE)
        start = window.position + distance
        return window.available == distance or LENGTHS[window.data[start : start + HEADER_SIZE]] >= 0

    def _size_borne_out(self) -> int:
        """Return the size of a record whose only fault is its length's checksum, or 0."""
        window = self.window
        header = window.peek(HEADER_SIZE)
        length = int.from_bytes(header[:8], "little")
        if LENGTHS[header] >= 0 or length > _UNCHECKED_REACH or not self._starts_record(length + OVERHEAD):
            return 0
        start = window.position + HEADER_SIZE
        stored = _CHECKSUM.unpack_from(window.data, start + length)[0]
        return length + OVERHEAD if masked(memoryview(window.data)[start : start + length]) == stored else 0
