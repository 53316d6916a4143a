"""The TFRecord frame: length, its checksum, data, its checksum."""

from __future__ import annotations

import functools
import re
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto.errors import ChecksumError, DecodeError, TruncatedError
from tfproto.formats._shared import _compression
from tfproto.formats._shared._compression import Report
from tfproto.formats._shared._crc import crc, mask, masked
from tfproto.formats._shared._dtypes import Array
from tfproto.formats._shared._window import Window

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
HEADER_SIZE = _HEADER.size
OVERHEAD = _HEADER.size + _CHECKSUM.size

# Five bytes into a header, a length below 2**40 has three zero bytes, and its checksum follows.
_LIKELY_HEADER = re.compile(rb"\x00(?=\x00\x00(?!\x00{4}))")
_ZEROS_AT = 5
_MANY = 24  # From this many records on, NumPy compares checksums faster than a loop does.
_RUN = 256  # From this many records of one length on, NumPy cuts them out faster too.


@functools.lru_cache(4096)
def header_of(length: int) -> bytes:
    return _HEADER.pack(length, masked(length.to_bytes(8, "little")))


def frame(data: bytes) -> bytes:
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
    return (
        None if LENGTHS[head[:HEADER_SIZE]] >= 0 else _compression.recognise(head[: _compression.HEAD_SIZE])
    )


def header_fault(head: bytes, offset: int) -> DecodeError:
    """Explain why bytes that should start with a header do not."""
    if len(head) < HEADER_SIZE:
        return TruncatedError("the file ends inside a record's header")
    reason = "a record's length does not match its checksum"
    if offset == 0:
        _message_files.refuse_lfs_pointer(head)
        looks = _compression.recognise(head[: _compression.HEAD_SIZE])
        reason += f"; the data looks {looks}-compressed" if looks else "; this may not be a TFRecord file"
    return ChecksumError(reason)


def cut_record(length: int) -> TruncatedError:
    return TruncatedError(f"the file ends inside a record of {length:,} bytes")


def _any_records(data: bytes, first: int, stop: int, max_size: int) -> list[bytes]:
    """Cut out the records from `first` on that have a valid header and end by `stop`."""
    records: list[bytes] = []
    # `end` is where a record's data ends: 4 bytes before the next header, and 16 before the next data.
    end, last, lengths = first - 4, stop - 4, LENGTHS
    while True:
        start = end + 16
        length = lengths[data[end + 4 : start]]
        end = start + length
        if end > last or length < 0 or length > max_size:
            return records
        records.append(data[start:end])


def _equal_records(data: bytes, first: int, stop: int, max_size: int) -> list[bytes]:
    """Do the same for a long run of records of one length, if one starts here.

    This is valid because a header that equals a valid one is valid, and puts the next one a stride further on.
    """
    header = data[first : first + HEADER_SIZE]
    length = LENGTHS[header]
    stride = length + OVERHEAD
    if not 0 < length <= max_size or not data.startswith(header, first + _RUN * stride, stop):
        return []
    headers: Array = np.ndarray((stop - first) // stride, f"S{HEADER_SIZE}", data, first, (stride,))
    different = headers != headers[0]
    count = int(different.argmax()) or len(headers)
    run: Array = np.ndarray(count if count >= _RUN else 0, f"V{length}", data, first + HEADER_SIZE, (stride,))
    return run.tolist()  # type: ignore[no-any-return]


class Batch(NamedTuple):
    """Consecutive intact records, with the place of the first."""

    records: list[bytes]
    path: str | None
    first: int
    offset: int

    def offset_of(self, number: int) -> int:
        return self.offset + sum(map(len, self.records[:number])) + OVERHEAD * number

    def split(self, number: int) -> tuple[Batch, Batch]:
        rest = Batch(self.records[number:], self.path, self.first + number, self.offset_of(number))
        return self._replace(records=self.records[:number]), rest

    def locate(self, error: DecodeError, number: int) -> DecodeError:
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

    def decompress(self, compression: str) -> None:
        def report(error: DecodeError) -> None:
            self._stream_was_cut = isinstance(error, TruncatedError)
            self._report(self._located(error))

        self.window = Window(_compression.expand(self.window, compression, self._max_size, report))

    def _located(self, error: DecodeError) -> DecodeError:
        return error.at(self._path, index=self.index, offset=self.window.offset)

    def batches(self) -> Iterator[Batch]:
        window = self.window
        reach = sys.maxsize
        while True:
            offset, reach = window.offset, min(2 * reach, sys.maxsize)
            if records := self._intact_records(reach):
                self.index += len(records)
                yield Batch(records, self._path, self.index - len(records), offset)
            elif not window.need(1):
                return
            elif fault := self._fault():
                # Work past a fault is thrown away, so where faults are close together, look less far ahead.
                reach = 256
                self._located(fault)
                if self._report is not _compression.throw:
                    self._skip_damage()
                    fault.end = window.offset
                    fault.reason += f"; skipped {window.offset - offset:,} bytes"
                if not (self._stream_was_cut and isinstance(fault, TruncatedError)):
                    self._report(fault)
                self.index += 1

    def _intact_records(self, reach: int) -> list[bytes]:
        """Take the records that are wholly in the next `reach` bytes of the window, up to any fault."""
        data, first = self.window.data, self.window.position
        stop = min(len(data), first + reach)
        records = _equal_records(data, first, stop, self._max_size) or _any_records(
            data, first, stop, self._max_size
        )
        count, position = 0, first
        if len(records) < _MANY:
            for record in records:
                if masked(record) != _CHECKSUM.unpack_from(data, position + HEADER_SIZE + len(record))[0]:
                    break
                count, position = count + 1, position + len(record) + OVERHEAD
        else:
            ends = first + (np.fromiter(map(len, records), np.intp, len(records)) + OVERHEAD).cumsum()
            at_any_byte = np.ndarray(stop - 3, "<u4", data, strides=(1,))
            wrong = mask(np.fromiter(map(crc, records), np.uint32, len(records))) != at_any_byte[ends - 4]
            count = int(wrong.argmax()) if wrong.any() else len(records)
            position = int(ends[count - 1]) if count else first
        del records[count:]
        self.window.position = position
        return records

    def _fault(self) -> DecodeError | None:
        """Bring the next record into the window, and return what is wrong with it, if anything."""
        window = self.window
        length = LENGTHS[window.peek(HEADER_SIZE)]
        if length < 0:
            return header_fault(
                window.peek(64) if window.offset == 0 else window.peek(HEADER_SIZE), window.offset
            )
        if length > self._max_size:
            return _wire.too_large(length, self._max_size, "record")
        if window.available < length + OVERHEAD:
            return None if window.need(length + OVERHEAD) else cut_record(length)
        return (
            None
            if self._data_matches(length)
            else ChecksumError("a record's data does not match its checksum")
        )

    def _data_matches(self, length: int) -> bool:
        data, start = self.window.data, self.window.position + HEADER_SIZE
        return bool(
            masked(memoryview(data)[start : start + length]) == _CHECKSUM.unpack_from(data, start + length)[0]
        )

    def _skip_damage(self) -> None:
        """Move to the next header that matches its checksum, or to the end."""
        window = self.window
        header = window.peek(HEADER_SIZE)
        # If the stored length is right, the data, which might itself contain records, need not be searched.
        # A length with a bad checksum is right only if the data's checksum bears it out, and is not followed far.
        length, is_checked = int.from_bytes(header[:8], "little"), LENGTHS[header] >= 0
        size = length + OVERHEAD
        if length <= (self._max_size if is_checked else 1 << 24):
            window.need(size + HEADER_SIZE)
            following = window.data[window.position + size : window.position + size + HEADER_SIZE]
            if (window.available == size or LENGTHS[following] >= 0) and (
                is_checked or self._data_matches(length)
            ):
                window.position += size
                return
        window.position += 1
        while window.need(HEADER_SIZE):
            for match in _LIKELY_HEADER.finditer(window.data, window.position + _ZEROS_AT):
                start = match.start() - _ZEROS_AT
                if LENGTHS[window.data[start : start + HEADER_SIZE]] >= 0:
                    window.position = start
                    return
            window.position = len(window.data) - HEADER_SIZE + 1
        window.position = len(window.data)
