"""Every writer treats missing folders, `.gz` names and errors alike."""

import gzip
import os
import resource
import signal

import pytest

import tfproto
from tests.formats.handmade import record
from tfproto.errors import Remedy, UsageError
from tfproto.formats import checkpoints, examples, records

WRITES = {
    "delimited": lambda path, texts: tfproto.write_delimited(path, (tfproto.OpDef(name=t) for t in texts)),
    "records": lambda path, texts: records.write(path, map(str.encode, texts)),
    "examples": lambda path, texts: examples.write_batches(path, ({"t": [text]} for text in texts)),
    "shards": lambda path, texts: examples.write_batches(path, ({"t": [text]} for text in texts), shards=2),
    "v1": lambda path, texts: checkpoints.save(path, ((text[:9], text) for text in texts), version=1),
    "v2": lambda path, texts: checkpoints.save(path, ((text[:9], text) for text in texts)),
}
every_writer = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


def failing():
    yield "a"
    raise ZeroDivisionError


@every_writer
def test_missing_folders_are_made(place, write):
    write(place.at("a/b/out"), ["a"])
    assert place.files()
    assert all(name.startswith("a/b/out") for name in place.files())


@every_writer
def test_a_failure_removes_the_folders_that_were_made_and_no_others(tmp_path, write):
    (tmp_path / "a").mkdir()
    with pytest.raises(ZeroDivisionError):
        write(tmp_path / "a/b/c/out", failing())
    assert list(tmp_path.rglob("*")) == [tmp_path / "a"]


@every_writer
def test_an_error_names_the_final_path(tmp_path, write):
    (tmp_path / "file").touch()
    for name in ("file/out", "file/below/out"):
        with pytest.raises(NotADirectoryError, match=name):
            write(tmp_path / name, ["a"])
    if write is WRITES["v1"]:  # It sorts its tensors in the temporary folder, which would be full first.
        return
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"too large: '{tmp_path}/out"):
            write(tmp_path / "out", ["a" * 2000])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("kind", ["delimited", "records", "examples", "shards"])
def test_a_gz_name_compresses(tmp_path, kind):
    WRITES[kind](tmp_path / "plain", "ab")
    WRITES[kind](tmp_path / "out.GZ", "ab")
    expanded = [gzip.decompress(path.read_bytes()) for path in sorted(tmp_path.glob("out*"))]
    assert expanded == [path.read_bytes() for path in sorted(tmp_path.glob("plain*"))] != []


@pytest.mark.parametrize("compression", ["ZLIB", "snappy", "NONE", ""])
def test_a_compression_that_contradicts_the_name_is_refused(tmp_path, compression):
    for write, data in ((records.write, [b"a"]), (examples.write, {"a": [1]})):
        with pytest.raises(UsageError, match="means GZIP") as caught:
            write(tmp_path / "a.gz", data, compression=compression)
        assert caught.value.remedies[0][:2] == Remedy("compression", "GZIP")[:2]
    assert not os.listdir(tmp_path)
    records.write(tmp_path / "a.gz", [b"a"], compression="gzip")
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == record(b"a")
