import pytest

from tfproto._io import _names
from tfproto.errors import UsageError


@pytest.mark.parametrize(
    ("name", "format", "compression"),
    [
        ("graph.pb", "binary", None),
        ("model.ckpt-10.meta", "binary", None),
        ("GRAPH.PBTXT.GZ", "text", "GZIP"),
        ("run/checkpoint", "text", None),
        ("models.conf", "text", None),
        ("https://host/a.json?signature=b.pb", "json", None),
        ("rows.jsonl.gzip", "jsonl", "GZIP"),
        ("train.tfrecord-00000-of-00004", "tfrecord", None),
        ("train.tfrecords_3.zz", "tfrecord", "ZLIB"),
        ("train_tfrecord-00001", "tfrecord", None),
        ("part-0.tfrecord.snappy", "tfrecord", "SNAPPY"),
        ("part-0.snappy.parquet", "parquet", None),
        ("model-00001-of-00002.safetensors", "safetensors", None),
        ("model.ckpt-1000", "checkpoint", None),
        ("variables.data-00000-of-00001", "checkpoint", None),
        ("events.out.tfevents.1700000000.gpu.example.pt", "events", None),
        ("events.out.tfevents.1700000000.host.csv", "csv", None),
        ("model.weights.h5", "hdf5", None),
        ("a.array_record-00000-of-00001", "array_record", None),
        ("ops.bin", None, None),
        ("ops.zst", None, "ZSTD"),
        ("gz", None, None),
        ("json", None, None),
        ("folder.json/loss-0.25", None, None),
        ("train-00000-of-00004", None, None),
        ("train.tfrecord.idx", None, None),
    ],
)
def test_what_a_name_states(name, format, compression):
    assert (_names.format_of(name), _names.compression_of(name)) == (format, compression)


@pytest.mark.parametrize(
    ("name", "formats", "expected"),
    [
        ("a", ("binary", "text"), "binary"),
        ("a.pbtxt.gz", ("binary", "text"), "text"),
        ("a.pb", ("delimited",), "delimited"),
        ("a.npz", ("checkpoint", "safetensors", "npz"), "npz"),
        ("run/checkpoint", ("checkpoint",), "checkpoint"),
        ("events.out.tfevents.1.host", ("tfrecord",), "tfrecord"),
    ],
)
def test_a_writer_gets_the_stated_format_or_its_own(name, formats, expected):
    assert _names.format_to_write(name, *formats) == expected


@pytest.mark.parametrize(
    ("name", "format", "advice"),
    [
        ("a.tfrecord", "delimited", "use tfproto.formats.records.write, or .* ends in .delimited"),
        ("saved_model.pb", "tfrecord", "use tfproto.save"),
        ("a.pb", "checkpoint", "use tfproto.save"),
        ("a.h5", "checkpoint", "an HDF5 file, but this call writes a checkpoint; choose another name"),
        ("a.pb.zst", "binary", "ZSTD .* end the name in .gz"),
        ("a.npz.gz", "npz", "leave that ending out"),
    ],
)
def test_the_name_of_another_format_is_refused_with_a_remedy(name, format, advice):
    with pytest.raises(UsageError, match=advice) as caught:
        _names.format_to_write(name, format)
    assert caught.value.path == name
