"""Read a Parquet file in batches of a bounded size, however far its encodings and compression expand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfproto import _wire
from tfproto.formats._interchange._parquet_pages import LargestRow, largest_row

_BATCH_SIZE = 1 << 23
_MOST_ROWS = 8192
_FEW_ROWS = 32  # For strings of which nothing tells the length.
# A row group may always take this much at once, or this many times its stored size, whatever `max_size` is.
_HARMLESS_SIZE, _HARMLESS_RATIO = 1 << 26, 1000


def opened(stream: Any, **options: Any) -> Any:
    """Return a ParquetFile. With a buffer, a column is read as it is needed, and not a whole row group at once."""
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, **options)


def batches(file: Any, stream: Any, max_size: int) -> Iterator[Any]:
    """Yield the rows of a ParquetFile that reads `stream`. Refuse a row of more than `max_size` bytes."""
    encoded = opened(stream, metadata=file.metadata, read_dictionary=range(file.metadata.num_columns))
    for number in range(file.num_row_groups):
        for batch in file.iter_batches(_batch_rows(encoded, stream, number, max_size), [number]):
            _check_rows(batch, max_size)
            yield batch


class _Estimate(NamedTuple):
    """What reading a row group takes, in bytes.

    Attributes:
        one_row: The most that one row can take, with the pages that it lies in.
        total: What all the rows take.
        most_rows: The most rows to read at once.
    """

    one_row: int
    total: int
    most_rows: int


def _batch_rows(encoded: Any, stream: Any, number: int, max_size: int) -> int:
    """Work out how many rows of a row group to read at once, or refuse it if one row might be too large."""
    group = encoded.metadata.row_group(number)
    chunks = [group.column(index) for index in range(group.num_columns)]
    rows = max(group.num_rows, 1)
    allowed = max(
        max_size, _HARMLESS_SIZE, _HARMLESS_RATIO * sum(chunk.total_compressed_size for chunk in chunks)
    )

    # For all that the footer says, a column is one page, and one row has all the values of its lists.
    largest = [
        LargestRow(max(chunk.num_values - rows + 1, 1), chunk.total_uncompressed_size) for chunk in chunks
    ]
    estimate = _estimate(encoded, number, largest, allowed)
    most_rows = estimate.most_rows
    if estimate.one_row > allowed:  # Data that compresses very well, such as masks, needs a closer look.
        for index, chunk in enumerate(chunks):
            max_level = encoded.schema.column(index).max_repetition_level
            largest[index] = largest_row(stream, chunk, max_level, allowed) or largest[index]
        estimate = _estimate(encoded, number, largest, allowed)
        if estimate.one_row > allowed:
            raise _wire.too_large(estimate.one_row, max_size, "row group")
        most_rows = min(estimate.most_rows, allowed // max(estimate.one_row, 1))
    return max(min(_BATCH_SIZE * rows // max(estimate.total, 1), most_rows), 1)


def _estimate(encoded: Any, number: int, largest: list[LargestRow], allowed: int) -> _Estimate:
    """Add up a row group's columns. A string of a dictionary is stored once, but expands wherever it is used."""
    group = encoded.metadata.row_group(number)
    one_row, total, most_rows = 0, 0, _MOST_ROWS
    for index, row in enumerate(largest):
        chunk = group.column(index)
        width = max(encoded.schema.column(index).length, 8)
        one_row += row.page_bytes + row.values * width
        if _has_shared_strings(chunk) and one_row <= allowed:  # Its dictionary is safe to read.
            # Any number of rows is safe to read if the largest was taken to have all the values.
            has_all = row.values >= chunk.num_values - group.num_rows
            safe_rows = _MOST_ROWS if has_all else min(_MOST_ROWS, allowed // one_row)
            longest = _longest_in_dictionary(encoded, number, index, min(safe_rows, _FEW_ROWS))
            if longest is None:
                most_rows = _FEW_ROWS
            else:
                width += longest
                expanded = row.values * longest
                if row.values > 1 and one_row + expanded > allowed:  # The longest may be rare, so count them.
                    runs = _dictionary_runs(encoded, number, index, safe_rows)
                    expanded = min(expanded, sum(int(lengths[used].sum()) for lengths, used in runs))
                one_row += expanded
        total += chunk.total_uncompressed_size + chunk.num_values * width
    return _Estimate(one_row, total, most_rows)


def _has_shared_strings(chunk: Any) -> bool:
    """Tell whether a column has strings that repeat a dictionary's, or the start of the string before."""
    is_all_null = chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values
    if chunk.physical_type != "BYTE_ARRAY" or is_all_null:
        return False
    return any(encoding == "DELTA_BYTE_ARRAY" or "DICTIONARY" in encoding for encoding in chunk.encodings)


def _longest_in_dictionary(encoded: Any, number: int, index: int, rows: int) -> int | None:
    if "DELTA_BYTE_ARRAY" in encoded.metadata.row_group(number).column(index).encodings:
        return None
    for lengths, _ in _dictionary_runs(encoded, number, index, rows):
        if len(lengths):  # A dictionary comes whole with the first of its strings.
            return int(lengths.max())
    return None


def _dictionary_runs(encoded: Any, number: int, index: int, rows: int) -> Iterator[tuple[Any, Any]]:
    """Yield the lengths of the strings in a column's dictionary, and the indices that some rows have into it."""
    import pyarrow.compute

    for batch in encoded.reader.iter_batches(rows, [number], column_indices=[index]):
        array = batch.column(0)
        while array.type.num_fields:
            array = array.field(0) if pyarrow.types.is_struct(array.type) else array.values
        if not pyarrow.types.is_dictionary(array.type):
            return
        lengths = pyarrow.compute.binary_length(array.dictionary).cast("int64")
        yield lengths.to_numpy(), array.indices.drop_null().to_numpy()


def _check_rows(batch: Any, max_size: int) -> None:
    if batch.nbytes <= max_size:
        return
    if batch.num_rows <= 1:
        raise _wire.too_large(batch.nbytes, max_size, "row")
    _check_rows(batch[: batch.num_rows // 2], max_size)
    _check_rows(batch[batch.num_rows // 2 :], max_size)
