"""A tiny npz or Parquet file does not expand past `max_size`, or take much memory."""

import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfproto
from tfproto.formats import files
from tfproto.formats._interchange import _row_groups

PAGE = "x" * 100_000


def repeated(indices):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), ["a", PAGE])


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (lambda: repeated([1] * 500), {}),
        (lambda: repeated([None] * 100 + [0] * 2000 + [1] * 500), {}),
        (lambda: pa.ListArray.from_arrays([0] * 100 + list(range(501)), repeated([1] * 500)), {}),
        (lambda: pa.StructArray.from_arrays([range(500), repeated([1] * 500)], ["n", "s"]), {}),
        (lambda: pa.array([PAGE] * 500), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (lambda: pa.array([PAGE.encode()] * 500, pa.binary(len(PAGE))), {}),
        (lambda: pa.array([np.zeros(10_000, int)] * 500), {}),
    ],
)
def test_parquet_batches_are_sized_by_what_they_expand_to(tmp_path, column, options):
    pq.write_table(pa.table({"c": column()}), tmp_path / "a", store_schema=False, **options)
    with open(tmp_path / "a", "rb") as stream:
        batches = list(_row_groups.batches(pq.ParquetFile(stream), stream, 1 << 20))
    assert max(batch.nbytes for batch in batches) < 10 << 20
    assert pa.Table.from_batches(batches) == pq.read_table(tmp_path / "a")


def test_a_parquet_row_is_held_to_max_size(tmp_path):
    pq.write_table(pa.table({"c": ["a"] * 99 + [PAGE]}), tmp_path / "a.parquet")
    with pytest.raises(tfproto.LimitError, match=r"row of 100,0.*max_size"):
        files.convert(tmp_path / "a.parquet", tmp_path / "a.tfrecord", max_size=99_000)
    assert files.convert(tmp_path / "a.parquet", tmp_path / "a.tfrecord", max_size=101_000).count == 100


@pytest.mark.parametrize("values", [lambda: repeated([1] * 50_000), lambda: np.zeros(10_000_000, np.int8)])
def test_a_parquet_row_that_would_be_huge_is_refused_unread(tmp_path, values):
    values = pa.array(values())
    column = pa.ListArray.from_arrays([0] * 999 + [len(values)], values)
    pq.write_table(pa.table({"c": column}), tmp_path / "a.parquet", store_schema=False, compression="zstd")
    with pytest.raises(tfproto.LimitError, match="row group"):
        files.convert(tmp_path / "a.parquet", tmp_path / "a.tfrecord", max_size=1 << 20)


@pytest.mark.parametrize("order", "CF")
def test_a_compressed_npz_member_is_held_to_max_size(tmp_path, order):
    np.savez_compressed(tmp_path / "a.npz", w=np.zeros((100, 100), order=order))
    assert files.describe(files.identify(tmp_path / "a.npz", max_size=9999))["tensors"]
    with pytest.raises(tfproto.LimitError, match="max_size"):
        files.convert(tmp_path / "a.npz", tmp_path / "a.safetensors", max_size=9999)
    assert files.convert(tmp_path / "a.npz", tmp_path / "a.safetensors", max_size=99_999).count == 1


def test_an_npz_header_is_not_expanded_to_the_size_that_it_claims(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", b"\x93NUMPY\x02\x00" + (1 << 24).to_bytes(4, "little") + b" " * (1 << 24))
    files.identify(tmp_path / "a.npz")
    tracemalloc.start()
    try:
        with pytest.raises(tfproto.DecodeError, match="npz"):
            files.describe(tmp_path / "a.npz")
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_npz_member_that_cannot_be_expanded_in_parts_is_refused(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive, archive.open("w.npy", "w") as member:
        np.save(member, np.zeros(3))
    with pytest.raises(tfproto.errors.UnsupportedError, match="deflate"):
        files.describe(tmp_path / "a.npz")


def strings_in_lists(path, indices):
    words = pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), [PAGE, *map(str, range(2000))])
    column = pa.ListArray.from_arrays([0, 2000, len(indices)], words)
    pq.write_table(pa.table({"c": column}), path, store_schema=False, compression="zstd")


def test_a_long_string_among_many_short_ones_counts_as_often_as_it_is_used(tmp_path):
    strings_in_lists(tmp_path / "rare.parquet", [*range(2001)] * 2)
    assert files.convert(tmp_path / "rare.parquet", tmp_path / "a.tfrecord", max_size=1 << 20).count == 2
    strings_in_lists(tmp_path / "often.parquet", [*range(2001), *[0] * 2000])
    with pytest.raises(tfproto.LimitError, match="row group"):
        files.convert(tmp_path / "often.parquet", tmp_path / "b.tfrecord", max_size=1 << 20)


def test_short_npz_strings_count_as_the_memory_that_they_take(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", s=np.full(400_000, b"ab"))
    with pytest.raises(tfproto.LimitError, match="compressed member"):
        files.convert(tmp_path / "a.npz", tmp_path / "b.npz", max_size=1 << 20)
    tracemalloc.start()
    try:
        assert files.verify(tmp_path / "a.npz", max_size=1 << 20).ok
        assert tracemalloc.get_traced_memory()[1] < 12 << 20
    finally:
        tracemalloc.stop()
