"""All readers in a process share one bounded pool of open files."""

import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from tfproto.formats import records

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts open files in /proc")


@pytest.fixture
def shards(tmp_path):
    paths = [tmp_path / f"{number:02}.tfrecord" for number in range(40)]
    for number, path in enumerate(paths):
        records.write(path, [bytes([number])])
    return paths


def open_in(folder):
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return sum(link.startswith(str(folder.resolve())) for link in links)


def test_many_readers_keep_few_files_open(shards, tmp_path):
    readers = [records.open(shards) for _ in range(10)]

    def read_all(reader):
        return [reader[number][0] for number in range(40)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_all, readers * 2)) == [list(range(40))] * 20
    assert 0 < open_in(tmp_path) <= 64


def test_closing_or_dropping_a_reader_closes_only_its_own_files(shards, tmp_path):
    first = records.open(shards)
    assert first[0] == b"\0"
    second = pickle.loads(pickle.dumps(first))
    assert second[:2] == [b"\0", b"\1"] and open_in(tmp_path) == 3
    first.close()
    assert open_in(tmp_path) == 2
    del second
    gc.collect()
    assert open_in(tmp_path) == 0
    assert first[0] == b"\0"
