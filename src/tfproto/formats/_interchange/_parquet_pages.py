"""Measure the largest row of a Parquet column from its pages, without expanding its values.

A file's footer tells only how many values a column has in a row group. pyarrow cannot tell how they are spread
over the rows without building those rows, so this reads the pages' headers and repetition levels itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tfproto._wire import _varint
from tfproto.errors import DecodeError
from tfproto.formats._rows._pyarrow import pyarrow

# The numbers of fields in parquet.thrift: of PageHeader, and then of DataPageHeader and DataPageHeaderV2.
_TYPE, _UNCOMPRESSED_SIZE, _COMPRESSED_SIZE, _DATA_PAGE, _DATA_PAGE_V2 = 1, 2, 3, 5, 8
_VALUE_COUNT, _LEVEL_ENCODING, _LEVELS_SIZE_V2 = 1, 4, 6
_HEADER_BY_TYPE = {0: _DATA_PAGE, 3: _DATA_PAGE_V2}  # Other types of page have no rows.
_RLE = 3
# The types of Thrift's compact protocol that occur in a page's header.
_BOOLEANS, _INTEGERS, _BINARY, _STRUCT = (1, 2), (4, 5, 6), 8, 12
_DEEPEST_STRUCT = 4
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}


class LargestRow(NamedTuple):
    """The most that any one row of a column takes.

    Attributes:
        values: How many values it has.
        page_bytes: The size of the pages that it lies in, and of the dictionary, once they are decompressed.
    """

    values: int
    page_bytes: int


def largest_row(stream: BinaryIO, chunk: Any, max_level: int, max_page_size: int) -> LargestRow | None:
    """Measure a column of one row group. Return None if a page is too large, or cannot be understood.

    Args:
        stream: The file.
        chunk: pyarrow's ColumnChunkMetaData.
        max_level: The column's highest repetition level, which is how deeply its lists nest.
        max_page_size: The most bytes to decompress at once.
    """
    try:
        return _measure(stream, chunk, max_level, max_page_size)
    except (DecodeError, pyarrow.ArrowException, LookupError, TypeError, ValueError, OverflowError):
        return None


def _measure(stream: BinaryIO, chunk: Any, max_level: int, max_page_size: int) -> LargestRow | None:
    dictionary_bytes = most_values = most_bytes = 0
    values = page_bytes = 0  # Of the row that the pages so far end in. It may go on in the next page.
    for header in _page_headers(stream, chunk):
        size = header[_UNCOMPRESSED_SIZE]
        if not 0 <= size <= max_page_size:
            return None
        if header[_TYPE] not in _HEADER_BY_TYPE:
            dictionary_bytes += size
            continue
        count = header[_HEADER_BY_TYPE[header[_TYPE]]][_VALUE_COUNT]
        if max_level:
            levels = _repetition_levels(stream, header, chunk.compression)
            continued, longest, last = _row_lengths(levels, max_level.bit_length(), count)
        else:
            continued, longest, last = 0, 1, 1
        if continued:
            values, page_bytes = values + continued, page_bytes + size
        most_values, most_bytes = max(most_values, values, longest), max(most_bytes, page_bytes, size)
        if continued < count:
            values, page_bytes = last, size
    return LargestRow(most_values, dictionary_bytes + most_bytes)


def _page_headers(stream: BinaryIO, chunk: Any) -> Iterator[dict[int, Any]]:
    """Yield each page's header, with the stream at the start of that page's data."""
    position = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < position:
        position = chunk.dictionary_page_offset
    end = position + chunk.total_compressed_size
    while position < end:
        stream.seek(position)
        header = _read_struct(stream, depth=0)
        if not 0 <= header[_COMPRESSED_SIZE] <= end - position:
            raise DecodeError("a page runs past its column")
        position = stream.tell() + header[_COMPRESSED_SIZE]
        yield header


def _read_struct(stream: BinaryIO, depth: int) -> dict[int, Any]:
    """Read a Thrift struct, and return its integers and structs by the numbers of their fields."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := stream.read(1)[0]:
        step, kind = divmod(tag, 16)
        number = number + step if step else _read_signed(stream)
        if kind in _INTEGERS:
            fields[number] = _read_signed(stream)
        elif kind == _BINARY:
            stream.seek(_read_unsigned(stream) + stream.tell())
        elif kind == _STRUCT and depth < _DEEPEST_STRUCT:
            fields[number] = _read_struct(stream, depth + 1)
        elif kind not in _BOOLEANS:  # The tag holds a boolean's value.
            raise DecodeError("a page's header has a field of an unexpected type")
    return fields


def _read_unsigned(stream: BinaryIO) -> int:
    data = stream.read(1)
    for _ in range(_varint.MAX_BYTES):
        if data[-1] >= 0x80:
            data += stream.read(1)
    return _varint.decode(data)[0]


def _read_signed(stream: BinaryIO) -> int:
    zigzag = _read_unsigned(stream)
    return (zigzag >> 1) ^ -(zigzag & 1)


def _repetition_levels(stream: BinaryIO, header: dict[int, Any], compression: str) -> bytes:
    """Return a page's encoded levels. They come first, and in version 1 are compressed along with the values."""
    page = stream.read(header[_COMPRESSED_SIZE])
    if _HEADER_BY_TYPE[header[_TYPE]] == _DATA_PAGE_V2:
        return page[: header[_DATA_PAGE_V2][_LEVELS_SIZE_V2]]
    if header[_DATA_PAGE][_LEVEL_ENCODING] != _RLE:
        raise DecodeError("the levels are in an obsolete encoding")
    if compression != "UNCOMPRESSED":
        try:
            page = pyarrow.decompress(page, header[_UNCOMPRESSED_SIZE], _CODECS[compression], asbytes=True)
        except OSError as error:  # This is how pyarrow reports damaged data.
            raise DecodeError(str(error)) from None
    return page[4 : 4 + int.from_bytes(page[:4], "little")]


def _row_lengths(levels: bytes, bit_width: int, count: int) -> tuple[int, int, int]:
    """Find the rows among a page's `count` values. A value whose level is 0 starts one.

    Returns:
        How many values continue the previous page's row, the most in any row that starts here, and how many
        the last row has so far.
    """
    first_start: int | None = None
    last_start = longest = 0
    for first, last, longest_between in _row_starts(levels, bit_width, count):
        if first_start is None:
            first_start = last_start = first
        longest = max(longest, first - last_start, longest_between)
        last_start = last
    if first_start is None:
        return count, 0, 0
    return first_start, max(longest, count - last_start), count - last_start


def _row_starts(levels: bytes, bit_width: int, count: int) -> Iterator[tuple[int, int, int]]:
    """For each run of levels that has zeros, yield the first's position, the last's, and the longest step between.

    A run is one level with a count of repeats, or else groups of eight levels that are packed into bits.
    """
    offset = position = 0
    while position < count:
        run_header, offset = _varint.decode(levels, offset)
        length, is_packed = divmod(run_header, 2)
        size = length * bit_width if is_packed else (bit_width + 7) // 8
        run = levels[offset : offset + size]
        length = min(8 * length if is_packed else length, count - position)
        if not length or not run:
            raise DecodeError("a page has fewer levels than values")
        if is_packed:
            bits = np.unpackbits(np.frombuffer(run, np.uint8), bitorder="little")[: length * bit_width]
            starts = position + np.flatnonzero(~bits.reshape(length, bit_width).any(axis=1))
            if len(starts):
                yield int(starts[0]), int(starts[-1]), int(np.diff(starts).max(initial=1))
        elif not any(run):
            yield position, position + length - 1, 1
        offset, position = offset + size, position + length
