"""Reading shards: how much is fetched, what is left open, and ArrayRecord."""

import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest

from tests._io import servers
from tests._io.test_file_pool import open_in
from tests.formats.tfds.test_reading import DIGITS, INT, edit, handmade, ids, node
from tests.make_tfds import prepare
from tests.test_extras import without
from tfproto.errors import DecodeError
from tfproto.formats import files, records, tfds


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files in /proc")
def test_a_mixture_keeps_few_files_open_and_close_closes_them(tmp_path):
    handmade(tmp_path, INT, *([{"x": n}] for n in range(30)))
    mixture = [tfds.open(tmp_path, "train") for _ in range(10)]
    for n in range(30):
        assert [dataset[n]["x"] for dataset in mixture] == [n] * 10
    assert 0 < open_in(tmp_path) <= 64
    for dataset in mixture:
        with dataset:
            pass
    assert open_in(tmp_path) == 0 and mixture[0][3] == {"x": 3}


def test_the_examples_before_a_damaged_record_come_first(tmp_path):
    handmade(tmp_path, INT, [{"x": 1}, {"x": 2}])
    shard = next(tmp_path.glob("*tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:-1])
    examples = iter(tfds.open(tmp_path, "train"))
    assert next(examples) == {"x": 1}
    with pytest.raises(DecodeError):
        next(examples)


def as_array_record(source, folder):
    from array_record.python import array_record_module as writers  # TFDS brings it, so these tests are live.

    shutil.copytree(source, folder)
    edit(folder / "dataset_info.json", lambda stored: stored.update(fileFormat="array_record"))
    for shard in list(folder.glob("*.tfrecord-*")):
        target = folder / shard.name.replace("tfrecord", "array_record")
        writer = writers.ArrayRecordWriter(str(target), "group_size:1")
        for record in records.read(shard):
            writer.write(record)
        writer.close()
        shard.unlink()
    return folder


@pytest.fixture
def digits(tmp_path):
    return as_array_record(DIGITS, tmp_path / "digits/1.0.0")


@pytest.mark.live
def test_array_record_shards_are_read(digits, tmp_path):
    wanted = ids(tfds.open(DIGITS, "train[1:-1]+test"))
    fsspec.filesystem("memory").put(str(digits), "/array-record/1.0.0", recursive=True)
    for folder in (digits, "memory://array-record"):
        dataset = tfds.open(folder, "train[1:-1]+test")
        assert (
            ids(dataset) == ids(dataset[:]) == ids(pickle.loads(pickle.dumps(dataset))[::-1])[::-1] == wanted
        )
        assert tfds.read_arrow(folder, "train[1:-1]+test").read_all()["id"].to_pylist() == wanted
        result = files.verify(folder)
        assert result.ok and not result.skipped
    assert files.convert(digits, tmp_path / "a.tfrecord", split="test").count == 4
    tfds.write(tmp_path / "copy/1.0.0", {"train": dataset}, like=tfds.info(digits))
    assert ids(tfds.open(tmp_path / "copy", "train")) == wanted


@pytest.mark.live
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_share_array_record_shards(digits):
    dataset, wanted = tfds.open(digits, "all", features=["id"]), ids(tfds.open(DIGITS, "all"))

    def read(_=None):
        for _ in range(10):
            assert ids(dataset[::-1]) == wanted[::-1]

    read()
    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(read, range(3)))
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.live
@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data[:130] + b"xx" + data[132:]])
def test_a_damaged_array_record_shard_is_named(damage, digits):
    shard = min(digits.glob("*train*"))
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(DecodeError) as caught:
        list(tfds.open(digits, "train"))
    assert caught.value.path == str(shard) and not files.verify(digits).ok
    shard.unlink()
    with pytest.raises(FileNotFoundError):
        tfds.open(digits, "train")[0]


def test_without_its_package_array_record_is_only_described(tmp_path):
    folder = shutil.copytree(DIGITS, tmp_path / "digits")
    edit(folder / "dataset_info.json", lambda stored: stored.update(fileFormat="array_record"))
    program = f"""
from tfproto.formats import files, tfds
print(files.describe({str(folder)!r})["splits"]["test"])
tfds.open({str(folder)!r}, "test")
"""
    result = without(["array_record"], program, check=False)
    assert result.stdout == "4\n" and "install tfproto[array-record]" in result.stderr


@pytest.mark.live
def test_a_dataset_that_tfds_prepares_as_array_record_is_read(tmp_path):
    rows = [{"id": n} for n in range(9)]
    builder = prepare(tmp_path, "counted", {"id": np.int64}, {"train": rows}, 2, file_format="array_record")
    assert ids(tfds.open(tmp_path / "counted", "train")) == ids(builder.as_data_source("train"))


def test_one_pass_over_a_server_fetches_each_shard_once(tmp_path):
    handmade(tmp_path, node("Text"), *[[{"x": bytes(100_000)}] * 30] * 2)
    size = sum(shard.stat().st_size for shard in tmp_path.glob("*tfrecord*"))
    with servers.Web(tmp_path) as server:
        assert sum(1 for _ in tfds.open(server.url, "train[5:]")) == 55
        assert size <= server.sent < 1.1 * size
