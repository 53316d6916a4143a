"""The largest row of a Parquet column is measured from its pages, so that sound files are not refused."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfproto.formats import files
from tfproto.formats._interchange._parquet_pages import largest_row

# Each row is a list of lists, given by their lengths.
ROWS = st.lists(st.lists(st.sampled_from([0, 1, 2, 9, 700]), max_size=4), min_size=1, max_size=30)


@settings(max_examples=25, deadline=None)
@given(
    ROWS,
    st.booleans(),
    st.sampled_from(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
    st.sampled_from(["1.0", "2.0"]),
    st.sampled_from([1, 1 << 20]),
)
def test_the_largest_row_is_measured_exactly(rows, is_nested, compression, version, page_size):
    if is_nested:  # An empty list takes one level too.
        column = pa.array([[[7] * length for length in row] for row in rows], pa.list_(pa.list_(pa.int32())))
        expected = max(sum(max(length, 1) for length in row) for row in rows)
    else:
        column = pa.array([[7] * sum(row) for row in rows], pa.list_(pa.int32()))
        expected = max(map(sum, rows))
    stream = io.BytesIO()
    options = {"data_page_version": version, "data_page_size": page_size, "write_batch_size": 100}
    pq.write_table(pa.table({"c": column}), stream, compression=compression, **options)
    chunk = pq.ParquetFile(stream).metadata.row_group(0).column(0)
    measured = largest_row(stream, chunk, 1 + is_nested, 1 << 20)
    assert measured.values == max(expected, 1)
    assert 0 < measured.page_bytes <= chunk.total_uncompressed_size


def test_a_damaged_page_is_left_to_the_footers_estimate():
    stream = io.BytesIO()
    pq.write_table(pa.table({"c": [[1] * 50, [2]]}), stream)
    chunk, sound = pq.ParquetFile(stream).metadata.row_group(0).column(0), stream.getvalue()
    results = set()
    for position in range(4, 4 + chunk.total_compressed_size):
        for byte in (b"\0", b"\xff", b"\x7f"):
            damaged = io.BytesIO(sound[:position] + byte + sound[position + 1 :])
            measured = largest_row(damaged, chunk, 1, 1 << 20)
            results.add(measured and measured.values)
    assert {None, 50} <= results


@pytest.mark.parametrize("kind", ["fixed", "lists", "bytes"])
def test_many_masks_that_compress_well_are_read(tmp_path, kind):
    size, count = 1 << 16, 150
    values, options = pa.array(np.zeros(size * count, np.uint8)), {"compression": "zstd"}
    if kind == "fixed":
        column = pa.FixedSizeListArray.from_arrays(values, size)
    elif kind == "lists":
        column = pa.ListArray.from_arrays(np.arange(count + 1) * size, values)
    else:
        column = pa.array([bytes(8 * size)] * count)
        options |= {"use_dictionary": False, "write_batch_size": 8}
    pq.write_table(pa.table({"mask": column}), tmp_path / "a.parquet", **options)
    result = files.verify(tmp_path / "a.parquet", max_size=1 << 20)
    assert (result.faults, len(result.checked)) == ([], 1)
