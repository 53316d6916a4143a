"""The kernel reads a batch of records by position as its plain twin does."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests._kernel.both_paths import agree
from tests.formats.handmade import record
from tfproto import _kernel
from tfproto.formats import records
from tfproto.formats._recordio._crc import crc

ERRORS = (tfproto.Error, IndexError, TypeError)
FILES = st.lists(st.lists(st.binary(max_size=20), max_size=4), min_size=1, max_size=20)


def stored(folder, files):
    paths = [Path(folder, str(number)) for number in range(len(files))]
    for path, items in zip(paths, files, strict=True):
        path.write_bytes(b"".join(map(record, items)))
    return paths


@given(FILES, st.sampled_from([None, "flip", "cut", "rewrite"]), st.sampled_from([10, 20, 2**70]), st.data())
def test_both_paths_give_the_indexed_records_or_the_same_error(files, damage, max_size, data):
    items = [item for file in files for item in file]
    indices = data.draw(st.lists(st.integers(-len(items), len(items) - 1))) if items else []
    with tempfile.TemporaryDirectory() as folder:
        source = records.open(paths := stored(folder, files), max_size=max_size)
        content = bytearray((victim := data.draw(st.sampled_from(paths))).read_bytes())
        if damage and content:
            place = data.draw(st.integers(0, len(content) - 1))
            content[place] ^= 1
            rewritten = b"".join(record(item[::-1]) for item in files[paths.index(victim)])
            victim.write_bytes({"flip": content, "cut": content[:place], "rewrite": rewritten}[damage])
        with source:
            found = agree(lambda: source.__getitems__(indices))
    if isinstance(found, list):
        assert found == [items[index] for index in indices]
    else:
        assert damage or max_size == 10


@pytest.mark.parametrize("place", range(len(record(b"abc"))))
def test_every_byte_of_a_frame_is_checked(tmp_path, place):
    (path,) = stored(tmp_path, [[b"first", b"abc"]])
    source, content = records.open(path), bytearray(path.read_bytes())
    content[len(record(b"first")) + place] ^= 0x10
    path.write_bytes(content)
    for read in (lambda: source.__getitems__([1, 0]), lambda: list(source)):
        kind, message = agree(read)
        assert kind is tfproto.ChecksumError and "index 1" in message


def test_a_file_that_is_cut_while_it_is_open_is_an_error(tmp_path):
    (path,) = stored(tmp_path, [[b"a", b"b"]])
    source = records.open(path)
    assert source[1] == b"b"
    os.truncate(path, path.stat().st_size - 1)
    assert agree(lambda: source[1])[0] is tfproto.TruncatedError


@pytest.mark.parametrize("index", [2, -3, 2**70, 1.0, "1", None, slice(1)])
def test_a_bad_index_is_refused(tmp_path, index):
    source = records.open(stored(tmp_path, [[b"a", b"b"]]))
    assert agree(lambda: source.__getitems__([0, index]), ERRORS)[0] in (IndexError, TypeError)


def test_a_record_that_does_not_parse_is_located(tmp_path):
    source = records.open(paths := stored(tmp_path, [[b""], [b"", b"\xff"]]), tfproto.OpDef)
    for read in (lambda: source.__getitems__([0, -1]), lambda: list(source)):
        with pytest.raises(tfproto.DecodeError) as caught:
            read()
        assert (caught.value.path, caught.value.index, caught.value.offset) == (str(paths[1]), 1, 16)


@pytest.mark.skipif(not (_kernel.loops and hasattr(os, "preadv")), reason="the kernel does not read files")
def test_the_kernel_takes_a_usual_batch_itself(tmp_path):
    source = records.open(stored(tmp_path, [[b"%d" % number, b""] for number in range(20)]))
    found = _kernel.loops.records_at((*np.arange(38, -1, -2), -1, 0), source, 2, crc)
    assert found == [*(b"%d" % number for number in range(19, -1, -1)), b"", b"0"]


def test_threads_read_many_shards_with_few_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    source = records.open(stored(tmp_path, [[b"%d" % number] for number in range(400)]))
    batches = [np.random.default_rng(seed).permutation(400) for seed in range(8)]
    # Without the GIL, a file that another thread drops is closed only when the thread that opened it next runs.
    most = 128 if getattr(sys, "_is_gil_enabled", lambda: True)() else 4 * 72
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + most, limits[1]))
    try:
        with source, ThreadPoolExecutor(4) as pool:
            found = list(pool.map(source.__getitems__, batches))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == [[b"%d" % number for number in batch] for batch in batches]
