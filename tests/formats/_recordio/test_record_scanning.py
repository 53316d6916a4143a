"""The scanner's memory, its thread, and the compressions that it does not read."""

import bz2
import gzip
import io
import lzma
import os
import random
import struct
import sys
import threading
import tracemalloc
import zlib

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests.formats.handmade import record, varint
from tests.programs import run
from tfproto.formats import examples, records
from tfproto.formats._recordio._window import Window

PLAIN = record(b"some data") * 9
COUNT = 2400


def item(number):
    return b"%05d" % number * 2000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """24 MB of records, which is three times as far as the thread reads ahead."""
    path = tmp_path_factory.mktemp("large") / "a.gz"
    path.write_bytes(gzip.compress(b"".join(record(item(number)) for number in range(COUNT)), 1))
    return path


def readers():
    return [thread for thread in threading.enumerate() if "read-ahead" in thread.name]


def test_a_large_file_is_read_on_a_thread_and_its_fault_comes_in_its_turn(large, tmp_path):
    (tmp_path / "cut").write_bytes(large.read_bytes()[:-1])
    seen, threads = [], set()
    threading.setprofile(lambda *event: threads.add(threading.current_thread().name))
    try:
        with pytest.raises(tfproto.TruncatedError, match=f"index {COUNT}"):
            seen.extend(records.read(tmp_path / "cut"))
    finally:
        threading.setprofile(None)
    assert seen == list(map(item, range(COUNT))) and "tfproto read-ahead" in threads
    assert not readers()


def test_a_callers_stream_and_on_error_stay_on_the_callers_thread(large):
    with open(large, "rb") as stream:
        for unread in (records.read(stream), records.read(large, on_error=print)):
            assert not any(readers() for _ in unread)


def test_batches_that_are_begun_on_the_thread_have_their_rows_and_their_fault(tmp_path):
    examples.write(tmp_path / "a", {"id": [*range(5000), None, 0], "pad": [bytes(2000)] * 5002})
    seen = []
    with pytest.raises(tfproto.DecodeError, match=r"'id' is missing.*index 5000"):
        for batch in examples.read_batches(tmp_path / "a", {"id": examples.Fixed(int)}, batch_size=300):
            seen += batch["id"].tolist()
    assert seen == list(range(5000))


def test_an_abandoned_iterator_leaves_no_thread(large):
    dropped, kept = records.read(large), records.read(large)
    for _ in range(400):
        next(dropped)
    del dropped
    assert not readers()
    for _ in range(400):
        next(kept)
    for thread in readers():
        thread.join(30)
    assert not readers() and next(kept) == item(400)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_reading_goes_on_after_a_fork_and_at_exit(large):
    program = """
import atexit, os, signal, sys
from tfproto.formats import records
signal.alarm(60)
def started():
    unread = records.read(sys.argv[1])
    for _ in range(400):
        next(unread)
    return unread
kept, for_child = started(), started()
if not os.fork():
    signal.alarm(60)
    print(sum(1 for _ in for_child), flush=True)
    sys.exit()
assert os.wait()[1] == 0
print(sum(1 for _ in kept))
left = started()
atexit.register(lambda: print(sum(1 for _ in left), started() and "done"))
"""
    done = run("-W", "error", "-c", program, large)
    assert (done.stdout.split(), done.stderr) == (["2000"] * 3 + ["done"], "")


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_file(tmp_path):
    member = gzip.compress(record(examples.from_dict({"x": bytes(50_000)}).to_bytes()) * 100)
    (tmp_path / "a").write_bytes(member * 20)
    assert peak_of(lambda: sum(1 for _ in examples.read_batches(tmp_path / "a", batch_size=10))) < 20e6


@pytest.mark.parametrize("compress", [bytes, zlib.compress])
def test_a_large_record_costs_about_its_own_size(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(record(bytes(40_000_000))))
    sizes = []
    assert peak_of(lambda: sizes.extend(map(len, records.read(tmp_path / "a")))) < 50e6
    assert sizes == [40_000_000]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_record_that_cannot_fit_in_memory_is_refused_before_it_is_expanded(tmp_path):
    zeros = gzip.compress(bytes(10**7))
    for name, claim in (("2", 2 * 10**9), ("3", 3 * 10**9)):
        (tmp_path / name).write_bytes(
            gzip.compress(record(b"", claim)[:12]) + zeros * 2 + gzip.compress(PLAIN)
        )
    block = varint(2 * 10**9) + bytes(10**8)
    with open(tmp_path / "snappy", "wb") as file:
        file.write(len(block).to_bytes(4, "big") + block[:10])
        file.truncate(4 + len(block))
    program = """
import resource, tfproto
from tfproto.formats import records
resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2)
for name in ("2", "3", "snappy"):
    try:
        list(records.read(name))
    except tfproto.LimitError as error:
        errors = []
        print(error.reason, len(list(records.read(name, on_error=errors.append))), len(errors))
"""
    lines = run(
        "-c", program, cwd=tmp_path, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    ).stdout.splitlines()
    assert lines == [
        "a record of 2,000,000,000 bytes does not fit in memory 9 1",
        "a record of 3,000,000,000 bytes is over the limit of 2,147,483,647 9 1",
        "a snappy block of 2,000,000,000 bytes does not fit in memory 0 1",
    ]


def hadoop_snappy(*parts):
    blocks = [bytes(cramjam.snappy.compress_raw(part)) for part in parts]
    return struct.pack(">I", sum(map(len, parts))) + b"".join(
        struct.pack(">I", len(each)) + each for each in blocks
    )


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        (hadoop_snappy(PLAIN), "Hadoop's snappy"),
        (hadoop_snappy(PLAIN * 1000, PLAIN), "Hadoop's snappy"),
        (bz2.compress(PLAIN), "bzip2"),
        (lzma.compress(PLAIN), "xz"),
        (bytes(cramjam.zstd.compress(PLAIN)), "zstd"),
        (bytes(cramjam.lz4.compress(PLAIN)), "LZ4"),
        (bytes(cramjam.snappy.compress(PLAIN)), "snappy's own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("options", [{}, {"compression": "SNAPPY"}, {"on_error": print}])
def test_another_compression_is_named_rather_than_called_damage(stored, name, options):
    with pytest.raises(tfproto.UnsupportedError, match=name):
        list(records.read(io.BytesIO(stored), **options))


@pytest.mark.parametrize("size", [*range(4080, 4100), 2**20 - 3])
def test_the_record_after_a_hole_is_found(size):
    stored = io.BytesIO(bytes(size) + record(b"") + record(b"next"))
    assert list(records.read(stored, on_error=id)) == [b"", b"next"]


def test_a_damaged_record_that_spans_chunks_is_skipped_whole():
    inner = bytearray(record(PLAIN * 30_000))
    inner[-1] ^= 1
    errors = []
    found = list(records.read(io.BytesIO(record(b"a") + inner + record(b"b")), on_error=errors.append))
    assert (found, [(error.offset, error.end) for error in errors]) == ([b"a", b"b"], [(17, 17 + len(inner))])


@given(
    st.lists(st.integers(0, 9)),
    st.lists(st.tuples(st.sampled_from(["peek", "take", "undo"]), st.integers(0, 20))),
)
def test_a_window_shows_the_stream_however_it_is_cut(sizes, steps):
    chunks = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    window, whole, offset, taken = Window(iter(chunks)), b"".join(chunks), 0, []
    for step, size in steps:
        if step == "peek":
            assert window.peek(size) == whole[offset : offset + size]
        elif step == "take":
            taken.append(window.take(size))
            assert taken[-1] == whole[offset : offset + size]
            offset += len(taken[-1])
        elif taken:
            offset -= len(taken[-1])
            window.put_back(taken.pop())
        assert window.offset == offset
