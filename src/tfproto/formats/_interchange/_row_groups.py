"""Read a Parquet file in batches of a bounded size, however far its encodings and compression expand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfproto import _wire

_BATCH_SIZE = 1 << 23
_MOST_ROWS = 8192
_FEW_ROWS = 32  # For strings of which nothing tells the length.
_HARMLESS_SIZE, _HARMLESS_RATIO = 1 << 26, 1000


def opened(stream: Any, **options: Any) -> Any:
    """Return a ParquetFile. With a buffer, a column is read as it is needed, and not a whole row group at once."""
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, **options)


def batches(file: Any, stream: Any, max_size: int) -> Iterator[Any]:
    """Yield the rows of a ParquetFile that reads `stream`. Refuse a row of more than `max_size` bytes."""
    encoded = opened(stream, metadata=file.metadata, read_dictionary=range(file.metadata.num_columns))
    for number in range(file.num_row_groups):
        for batch in file.iter_batches(_batch_rows(encoded, number, max_size), [number]):
            _check_rows(batch, max_size)
            yield batch


def _batch_rows(encoded: Any, number: int, max_size: int) -> int:
    """Work out how many rows to read at once. A value of a dictionary is stored once, but expands in every row."""
    group = encoded.metadata.row_group(number)
    chunks = list(map(group.column, range(group.num_columns)))
    rows, most, size = max(group.num_rows, 1), _MOST_ROWS, 0
    # A page is expanded whole, and one row may have all the values of a column's lists.
    stored = sum(each.total_compressed_size for each in chunks)
    allowed, at_once = max(max_size, _HARMLESS_SIZE, _HARMLESS_RATIO * stored), 0
    for index, chunk in enumerate(chunks):
        width, in_lists = max(encoded.schema.column(index).length, 8), max(chunk.num_values - rows + 1, 1)
        at_once += chunk.total_uncompressed_size + in_lists * width
        is_delta = "DELTA_BYTE_ARRAY" in chunk.encodings
        is_repeated = is_delta or any("DICTIONARY" in each for each in chunk.encodings)
        is_null = chunk.is_stats_set and chunk.statistics.null_count == chunk.num_values
        if chunk.physical_type == "BYTE_ARRAY" and is_repeated and not is_null and at_once <= allowed:
            # A dictionary comes whole with the first of its strings.
            runs = _encoded(encoded, number, index, _FEW_ROWS)
            lengths = None if is_delta else next((each for each, _ in runs if len(each)), None)
            if lengths is None:
                most = _FEW_ROWS
            else:
                width, expanded = width + int(lengths.max()), in_lists * int(lengths.max())
                if in_lists > 1 and at_once + expanded > allowed:  # The longest may be rare, so count them.
                    runs = _encoded(encoded, number, index, _MOST_ROWS)
                    expanded = min(expanded, sum(int(each[used].sum()) for each, used in runs))
                at_once += expanded
        if at_once > allowed:
            raise _wire.too_large(at_once, max_size, "row group")
        size += chunk.total_uncompressed_size + chunk.num_values * width
    return max(min(_BATCH_SIZE * rows // max(size, 1), most), 1)


def _encoded(encoded: Any, number: int, index: int, rows: int) -> Iterator[tuple[Any, Any]]:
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
