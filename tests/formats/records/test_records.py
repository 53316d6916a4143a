import gc
import gzip
import hashlib
import io
import multiprocessing
import os
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor

import cramjam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests._facade.test_delimited import Trickle
from tests.formats.handmade import record
from tfproto.formats import examples, records

ITEMS = [b"first", b"", b"x" * 300, b"last"]
PLAIN = b"".join(map(record, ITEMS))


def snappy(data, size):
    blocks = [bytes(cramjam.snappy.compress_raw(data[i : i + size])) for i in range(0, len(data), size)]
    return b"".join(len(block).to_bytes(4, "big") + block for block in blocks)


def read(data, **options):
    return list(records.read(io.BytesIO(data), **options))


def salvaged(data, **options):
    errors = []
    return read(data, on_error=errors.append, **options), errors


@corpus.each("records")
def test_records_read_as_tensorflow_reads_them(path, expected):
    found = list(records.read(path))
    assert [hashlib.sha256(each).hexdigest() for each in found] == expected["records"] + expected.get(
        "unread", []
    )
    assert list(records.read(path, compression=expected["compression"])) == found
    if not expected["compression"]:
        assert records.open(path)[:] == list(records.open(path)) == found
        written = io.BytesIO()
        assert records.write(written, found) == len(found)
        assert written.getvalue() == path.read_bytes()


@pytest.mark.live
@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB", "SNAPPY"])
def test_tensorflow_reads_what_we_write(tf, tmp_path, compression):
    items = [*ITEMS, os.urandom(600_000), *ITEMS]
    with records.Writer(tmp_path / "a", compression=compression) as writer:
        for item in items:
            writer.write(item)
    assert list(tf.data.TFRecordDataset(str(tmp_path / "a"), compression).as_numpy_iterator()) == items
    assert list(records.read(tmp_path / "a")) == items


@pytest.mark.parametrize(
    "stored",
    [
        PLAIN,
        gzip.compress(b"")
        + gzip.compress(PLAIN[:30])
        + gzip.compress(b"")
        + gzip.compress(PLAIN[30:])
        + bytes(9),
        zlib.compress(PLAIN[:30], 1) + zlib.compress(PLAIN[30:], 0),
        snappy(PLAIN, 7),
        snappy(PLAIN, 1000),
    ],
    ids=["plain", "gzip", "zlib", "snappy", "snappy-whole"],
)
@pytest.mark.parametrize("step", [1, 10**6])
def test_compression_is_told_by_content(stored, step):
    assert list(records.read(Trickle(stored, step))) == ITEMS


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78, 0x0178])
def test_a_length_that_looks_like_compression_is_a_length(length):
    assert read(record(bytes(length))) == [bytes(length)]


def test_a_wrong_choice_of_compression_is_explained():
    with pytest.raises(tfproto.ChecksumError, match="looks GZIP"):
        read(gzip.compress(PLAIN), compression=None)
    with pytest.raises(ValueError, match="bz2"):
        read(PLAIN, compression="bz2")


def test_paths_globs_and_urls(tmp_path):
    for folder in (tmp_path / "set [1]", "memory://set [1]"):
        for number in (1, 0):
            records.write(f"{folder}/{number}.r", [bytes([number])])
        assert list(records.read([f"{folder}/*.r", f"{folder}/0.r"])) == [b"\0", b"\1", b"\0"]
        assert records.open(f"{folder}/?.r")[::-1] == [b"\1", b"\0"]
        with pytest.raises(FileNotFoundError):
            records.read(f"{folder}/*.absent")


@pytest.mark.parametrize("compression", [None, "gzip", "snappy"])
def test_a_live_pipe_yields_each_record_as_it_arrives(compression):
    source, sink = os.pipe()
    with (
        open(source, "rb") as reader,
        open(sink, "wb") as pipe,
        records.Writer(pipe, compression=compression) as writer,
    ):
        arriving = records.read(reader)
        for item in ITEMS:
            writer.write(item)
            writer.flush()
            assert next(arriving) == item


@pytest.mark.parametrize("count", [2, 100])
@pytest.mark.parametrize(
    ("tail", "error"),
    [
        (record(b"abc")[:5], tfproto.TruncatedError),
        (record(b"abc")[:-1], tfproto.TruncatedError),
        (record(b"abc", 2**31 - 1), tfproto.TruncatedError),
        (record(b"abc", 2**63), tfproto.LimitError),
        (b"\4" + record(b"abc")[1:], tfproto.ChecksumError),
        (record(b"abc").replace(b"abc", b"abd") + record(b"after"), tfproto.ChecksumError),
    ],
)
def test_a_fault_comes_after_the_good_records_with_its_place(tmp_path, count, tail, error):
    (path := tmp_path / "a").write_bytes(record(b"good") * count + tail)
    seen = []
    with pytest.raises(error) as caught:
        seen.extend(records.read(path))
    assert seen == [b"good"] * count
    assert (caught.value.path, caught.value.index, caught.value.offset) == (str(path), count, 20 * count)


def test_records_before_a_bad_gzip_checksum_are_delivered():
    stored, seen = bytearray(gzip.compress(PLAIN)), []
    stored[-6] ^= 1
    with pytest.raises(tfproto.ChecksumError, match="GZIP"):
        seen.extend(records.read(io.BytesIO(stored)))
    assert seen == ITEMS


def test_an_lfs_pointer_is_named(tmp_path):
    (tmp_path / "a").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n")
    for opener in (records.read, records.open):
        with pytest.raises(tfproto.DecodeError, match="Git LFS"):
            list(opener(tmp_path / "a"))


def test_a_bomb_is_refused_by_its_header():
    with pytest.raises(tfproto.LimitError, match="max_size"):
        read(gzip.compress(record(bytes(5_000_000))), max_size=1000)


@given(st.data())
def test_on_error_keeps_every_record_that_the_damage_did_not_touch(data):
    items = [
        b"%d:" % number * size
        for number, size in enumerate(data.draw(st.lists(st.integers(1, 30), min_size=1, max_size=40)))
    ]
    stored = b"".join(map(record, items))
    start = data.draw(st.integers(0, len(stored) - 1))
    stop = data.draw(st.integers(start, min(start + 60, len(stored))))
    damaged = (
        stored[:start]
        + data.draw(st.sampled_from([b"\xff", bytes(50), b"\xfe" * (stop - start + 1)]))
        + stored[stop:]
    )
    found, errors = salvaged(damaged, compression=None)
    assert found == [item for item in items if record(item) in damaged]
    assert sum(error.end - error.offset for error in errors) == len(damaged) - sum(
        len(item) + 16 for item in found
    )


def test_on_error_does_not_take_a_records_contents_for_records():
    outer = bytearray(record(PLAIN))
    for position in (9, -1):
        outer[position] ^= 1
        found, (error,) = salvaged(bytes(outer) + record(b"next"))
        assert (found, error.offset, error.end) == ([b"next"], 0, len(outer))
        outer[position] ^= 1


def test_a_damaged_length_that_leads_to_a_later_header_skips_nothing_good():
    found, (error,) = salvaged(b"\x11" + record(b"")[1:] + record(b"a") + record(b"b"), compression=None)
    assert (found, error.end) == ([b"a", b"b"], 16)


def test_on_error_goes_on_in_compressed_files_and_after_bad_messages():
    member = gzip.compress(PLAIN)
    found, errors = salvaged(member[:10] + b"\xff" + member[11:] + member)
    assert found == ITEMS and errors
    found, (error,) = salvaged(member[:-12])
    assert found == ITEMS[:3] and isinstance(error, tfproto.TruncatedError)
    found, (error,) = salvaged(record(b"\xff") + record(b"\x0a\x01A"), M=tfproto.OpDef)
    assert (found, error.index) == ([tfproto.OpDef(name="A")], 0)


def test_random_access(tmp_path):
    (path := tmp_path / "a").write_bytes(PLAIN.replace(b"first", b"First"))
    with records.open(path) as source:
        assert (len(source), source[-1], source[1:3]) == (4, b"last", ITEMS[1:3])
        with pytest.raises(tfproto.ChecksumError):
            source[0]
        with pytest.raises(IndexError):
            source[4]
    path.write_bytes(PLAIN[:-1])
    with pytest.raises(tfproto.TruncatedError):
        records.open(path)
    path.write_bytes(gzip.compress(PLAIN))
    with pytest.raises(tfproto.UnsupportedError, match=r"GZIP.*records\.read"):
        records.open(path)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_random_access_from_threads_forks_and_pickles(tmp_path):
    ops = [tfproto.OpDef(name="x" * number) for number in range(300)]
    records.write(tmp_path / "a", ops)
    source = records.open(tmp_path / "a", tfproto.OpDef)

    def check():
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(source.__getitem__, range(300))) == ops

    check()
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    check()
    child.join()
    assert child.exitcode == 0
    assert pickle.loads(pickle.dumps(source))[299] == ops[299]


@given(st.integers(1, 500))
def test_parts_hold_each_record_once_even_where_records_hold_records(part_size):
    items = [PLAIN, *ITEMS, PLAIN]
    records.write("memory://parts/a", items)
    records.write("memory://parts/b", items, compression="zlib")
    parts = pickle.loads(pickle.dumps(records.split("memory://parts/*", part_size=part_size)))
    assert len(parts) > 2
    assert [item for part in parts for item in records.read(part)] == items * 2


def test_a_part_of_a_file_that_has_shrunk_is_an_error(tmp_path):
    (tmp_path / "a").write_bytes(PLAIN)
    parts = records.split(tmp_path / "a", part_size=30)
    (tmp_path / "a").write_bytes(record(ITEMS[0]))
    with pytest.raises(OSError, match="replaced"):
        list(records.read(parts))
    with pytest.raises(tfproto.TruncatedError, match="changed"):
        list(records.read([records.Part(part.path, part.start, part.stop, part.index) for part in parts]))


def test_two_dask_workers_see_each_record_once(tmp_path):
    from dask.distributed import Client, LocalCluster

    for number, compression in enumerate([None, "GZIP"]):
        items = (examples.from_dict({"id": i}) for i in range(number * 1000, number * 1000 + 1000))
        records.write(tmp_path / f"{number}.tfrecord", items, compression=compression)
    pattern = f"{tmp_path}/*.tfrecord"

    def ids(part):
        return os.getpid(), [
            examples.to_dict(each)["id"].item() for each in records.read(part, tfproto.Example)
        ]

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        workers = sorted(client.nthreads())
        parts = enumerate(records.split(pattern, part_size=5000))
        results = client.gather([client.submit(ids, part, workers=workers[n % 2]) for n, part in parts])
    assert len({process for process, _ in results} - {os.getpid()}) == 2
    assert [each for _, found in results for each in found] == list(range(2000))


def test_a_writer_that_is_never_closed_warns_and_leaves_nothing(tmp_path):
    writer = records.Writer(tmp_path / "a")
    writer.write(b"x")
    with pytest.raises(TypeError, match="str"):
        writer.write("text")
    with pytest.warns(RuntimeWarning, match="never closed"):
        del writer
        gc.collect()
    assert not os.listdir(tmp_path)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 255, 256, 257, 600])), min_size=1, max_size=4),
    st.data(),
)
def test_long_runs_of_one_length_read_like_any_records(runs, data):
    items = [bytes([number % 251, 0, 0])[:length] for length, count in runs for number in range(count)]
    stored = bytearray(b"".join(map(record, items)))
    assert read(stored) == items
    victim = data.draw(st.integers(0, len(items) - 1))
    start = sum(len(item) + 16 for item in items[:victim])
    stored[start + data.draw(st.integers(0, len(items[victim]) + 15))] ^= 0x80
    found, (error,) = salvaged(stored, compression=None)
    assert (found, error.index, error.offset) == (items[:victim] + items[victim + 1 :], victim, start)


def test_getitems_gives_records_in_the_order_asked_for(tmp_path):
    for name in "ab":
        records.write(tmp_path / name, [tfproto.OpDef(name=f"{name}{number}") for number in range(3)])
    source = records.open(tmp_path / "*", tfproto.OpDef)
    found = source.__getitems__(np.array([4, 0, -1, 0]))
    assert [op.name for op in found] == ["b1", "a0", "b2", "a0"]
    assert found[1] is not found[3]
    with pytest.raises(IndexError):
        source.__getitems__([6])


@pytest.mark.parametrize(("compression", "expand"), [("GZIP", gzip.decompress), ("ZLIB", zlib.decompress)])
def test_a_compressing_writer_keeps_records_in_order_across_groups_and_flushes(compression, expand):
    items = [b"%d" % number for number in range(30_000)]
    items[20_000] = bytes(500_000)
    with records.Writer(stream := io.BytesIO(), compression=compression) as writer:
        for number, item in enumerate(items):
            writer.write(item)
            if number == 100:
                writer.flush()
    assert expand(stream.getvalue()) == b"".join(map(record, items))
