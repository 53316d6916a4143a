"""Reading over HTTP: queries, failures, and the number of requests."""

import email.utils
import random
import shutil
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests.corpus import FIXTURES
from tests.formats.handmade import record
from tests.programs import run
from tfproto._io._prefetch import ahead
from tfproto._io.remote._range_cache import RangeCache
from tfproto.formats import checkpoints, examples, files, models, records

QUERY = "?sig=SECRET%2F%3A%2B"


def test_a_query_is_sent_as_given_and_is_no_part_of_the_name(web):
    records.write(web.root / "a", [b"x"])
    tfproto.save(tfproto.OpDef(name="A"), web.root / "o.pbtxt")
    checkpoints.save(web.root / "c", {"a": 1})
    assert list(records.read(f"{web.url}/a{QUERY}")) == [b"x"]
    assert tfproto.load(f"{web.url}/o.pbtxt{QUERY}", tfproto.OpDef).name == "A"
    for name in ("c", "c.index", "c.data-00000-of-00001"):
        checkpoint = checkpoints.open(f"{web.url}/{name}{QUERY}")
        assert checkpoint["a"] == 1
    assert all(path.endswith(QUERY) for path in web.requests)
    assert "SECRET" not in repr(checkpoint) + repr(records.open(f"{web.url}/a{QUERY}"))


@pytest.mark.parametrize("listings", [False, True, "hidden"])
def test_folders_open_with_or_without_listings(web, listings):
    web.listings = listings
    if listings == "hidden":  # As a bucket does, to those who may read it but not list it.
        web.refuse = lambda handler: None if (web.root / handler.path[1:]).is_file() else 403
    shutil.copytree(FIXTURES / "models/tf2", web.root / "m")
    shutil.copytree(FIXTURES / "checkpoints/v1_sharded", web.root / "v1")
    (web.root / "v1/checkpoint").write_text('model_checkpoint_path: "model-?????-of-00002"')
    assert list(models.open(f"{web.url}/m").variables) == list(checkpoints.open(web.root / "m"))
    for name in ("m", "m/", "v1", "v1/model-00001-of-00002"):
        assert list(checkpoints.open(f"{web.url}/{name}")) == list(checkpoints.open(web.root / name))


def test_a_pattern_is_matched_against_a_servers_listing(web):
    web.listings = True
    (web.root / "d").mkdir()
    for name in ("p0", "p1", "p2"):
        records.write(web.root / "d" / name, [name.encode()])
    assert list(records.read(f"{web.url}/d/p[^1]")) == [b"p0", b"p2"]
    for name in ("é 1", "é #%41"):
        records.write(web.root / "d" / name, [b"x"])
    assert list(records.read(f"{web.url}/d/é *")) == [b"x", b"x"]


def test_a_refused_index_is_not_called_missing(web):
    web.refuse = lambda handler: 403 if handler.path == "/m.index" else None
    with pytest.raises(PermissionError, match=r"403.*m\.index"):
        checkpoints.open(f"{web.url}/m")


def test_a_failure_behind_a_chain_is_not_called_missing(web):
    web.refuse = lambda handler: 500
    with pytest.raises(OSError, match="answered 500"):
        records.read(f"simplecache::{web.url}/a")


def test_a_server_that_sends_less_than_it_lists_gives_no_short_file(web):
    (web.root / "a").write_bytes(record(b"1") + record(b"2"))
    web.most = 17
    with pytest.raises(OSError, match="sent nothing from byte 17 of 34"):
        list(records.read(f"{web.url}/a"))


def test_the_query_of_any_url_is_a_secret():
    assert tfproto.errors.without_secrets("az://c/p-?.pb") == "az://c/p-?.pb"
    assert tfproto.errors.without_secrets("az://c/a.pb?sig=SECRET: gone") == "az://c/a.pb: gone"


@pytest.mark.parametrize("only_ranges", [False, True])
@pytest.mark.parametrize("refusal", [401, 403, 500, 503, "drop"])
def test_a_failure_names_the_url_and_the_cause_and_no_secret(web, refusal, only_ranges):
    records.write(web.root / "a", [b"x"])
    checkpoints.save(web.root / "a", {"a": 1})
    web.refuse = lambda handler: refusal if handler.headers["Range"] or not only_ranges else None
    for reader in (records.read, checkpoints.open):
        with pytest.raises(
            OSError, match=f"{'Payload' if refusal == 'drop' else refusal}.*{web.url}/a"
        ) as caught:
            list(reader(f"{web.url}/a{QUERY}"))
        assert type(caught.value) is (PermissionError if refusal in (401, 403) else OSError)
        assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_a_missing_or_damaged_file_is_named_without_its_secret(web):
    (web.root / "bad").write_bytes(b"neither records nor a message")
    for name, error in (("gone", FileNotFoundError), ("bad", tfproto.DecodeError)):
        with pytest.raises(error, match=f"{web.url}/{name}") as caught:
            list(records.read(f"{web.url}/{name}{QUERY}"))
        assert "SECRET" not in str(caught.value)


def test_large_records_take_few_requests_in_order_and_few_bytes_at_random(web):
    items = [bytes([number % 256]) * 90_000 for number in range(400)]
    records.write(web.root / "a", items)
    assert list(records.read(f"{web.url}/a")) == items
    assert len(web.requests) <= 15
    web.requests.clear()
    source = records.open(f"{web.url}/a")
    assert list(source) == items
    assert len(web.requests) <= 15
    source.close()
    web.sent = 0
    assert source.__getitems__([300, 20, 150]) == [items[300], items[20], items[150]]
    assert web.sent < 300_000


@pytest.mark.parametrize("way", ["load", "by name", "shuffled"])
def test_small_tensors_take_few_requests(web, way):
    tensors = {f"t{number}": np.full(1000, number, "f4") for number in range(700)}
    checkpoints.save(web.root / "m", tensors)
    checkpoint = checkpoints.open(f"{web.url}/m")
    names = random.Random(0).sample(list(tensors), 700) if way == "shuffled" else checkpoint
    np.testing.assert_equal(
        checkpoint.load() if way == "load" else {n: checkpoint[n] for n in names}, tensors
    )
    assert len(web.requests) <= 15


def test_a_file_that_is_replaced_while_it_is_read_is_an_error_but_one_that_grows_is_not(web):
    old, new = [b"old" * 100_000] * 20, [b"new" * 100_000] * 20
    for replacement in (new, new * 2, old + new):
        records.write(web.root / "a", old)
        found = records.read(f"{web.url}/a")
        seen = [next(found)]
        records.write(web.root / "a", replacement)
        if replacement[0] == old[0]:
            assert [*seen, *found] == replacement
        else:
            with pytest.raises(OSError, match="replaced"):
                seen.extend(found)
            assert set(seen) == set(old)


def test_a_forked_child_that_exits_leaves_its_parents_connection_working(web):
    records.write(web.root / "a", [bytes([number]) * 2_000_000 for number in range(4)])
    program = f"""
import os, signal, sys
from tfproto.formats import records
signal.alarm(60)
source = records.open("{web.url}/a")
if not os.fork():
    sys.exit(source[1][0])
print(os.waitstatus_to_exitcode(os.wait()[1]), source[3][0])
"""
    assert run("-c", program).stdout == "1 3\n"


LARGE = [bytes([number]) * 1_000_000 for number in range(14)]


def test_ranges_ask_for_the_bytes_as_they_are_stored(web):
    records.write(web.root / "a", LARGE)
    encodings = set()
    web.refuse = lambda handler: encodings.add(handler.headers["Accept-Encoding"])
    assert list(records.read(f"{web.url}/a")) == LARGE
    assert encodings == {"identity"}


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("refusal", [429, 500, 503, "drop"])
def test_a_failure_that_passes_is_not_seen(web, refusal, ranges):
    records.write(web.root / "a", LARGE)
    refused = set()

    def once_each(handler):
        if (request := (handler.command, handler.headers["Range"])) not in refused:
            refused.add(request)
            return refusal

    web.refuse, web.ranges = once_each, ranges
    assert list(records.read(f"{web.url}/a")) == LARGE
    assert len(refused) > 3


def test_the_waits_grow_and_last_as_long_as_the_server_asks(web, monkeypatch):
    waits, web.refuse = [], lambda handler: 503
    monkeypatch.setattr("tfproto._io.remote._requests._WAITS", (1, 4))
    monkeypatch.setattr(time, "sleep", waits.append)
    soon = email.utils.formatdate(time.time() + 100, usegmt=True)
    for after, low, high in (("", (0.75, 3), (1.25, 5)), ("7", (7, 7), (7, 7)), (soon, (50, 50), (100, 100))):
        web.refusal_headers, waits[:] = {"Retry-After": after}, []
        with pytest.raises(OSError, match="503"):
            records.read(f"{web.url}/a")
        assert all(least <= wait <= most for least, wait, most in zip(low, waits, high, strict=True))
    for status, after in ((403, ""), (404, ""), (503, "86400")):
        web.refuse, web.refusal_headers, waits[:] = lambda handler, s=status: s, {"Retry-After": after}, []
        with pytest.raises(OSError, match="/a"):
            records.read(f"{web.url}/a")
        assert not waits


@pytest.mark.parametrize("ranges", [True, False])
def test_a_second_try_takes_no_other_version(web, ranges):
    records.write(web.root / "a", LARGE)
    found, web.ranges = records.read(f"{web.url}/a"), ranges
    next(found)

    def replace_and_drop(handler):
        if bool(handler.headers["Range"]) == ranges:
            web.refuse = lambda handler: None
            records.write(web.root / "a", LARGE[::-1])
            return "drop"

    web.refuse = replace_and_drop
    with pytest.raises(OSError, match="replaced"):
        list(found)


@pytest.mark.parametrize("sizes", [True, False])
def test_without_ranges_a_file_is_streamed_but_has_no_random_access(web, sizes):
    records.write(web.root / "a", LARGE * 3)
    tfproto.save(tfproto.OpDef(name="A"), web.root / "o.pb")
    web.ranges, web.sizes = False, sizes
    assert list(records.read(f"{web.url}/a")) == LARGE * 3
    assert files.verify(f"{web.url}/a").ok
    assert tfproto.load(f"{web.url}/o.pb", tfproto.OpDef).name == "A"
    with pytest.raises(tfproto.UnsupportedError, match=r"/a: the server does not .* download"):
        records.open(f"{web.url}/a")
    with pytest.raises(tfproto.UnsupportedError, match=r"/a: the server does not .* download"):
        list(records.read(records.Part(f"{web.url}/a", 1_000_016 * 6)))


STALLED = """
import os, signal, sys, threading
from tfproto.formats import checkpoints, records
signal.alarm(100)
found = records.read([sys.argv[1] + name for name in ("/a", "/a", "/stalls")])
next(found), [next(found) for _ in range(14)]
if not os.fork():
    os._exit(next(found)[0])
print(os.waitstatus_to_exitcode(os.wait()[1]))
del found
signal.signal(signal.SIGINT, signal.default_int_handler)
for wait in (lambda: list(records.read(sys.argv[1] + "/stalls")), checkpoints.open(sys.argv[1] + "/stalls.index").load):
    try:
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        wait()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_a_stalled_server_holds_up_no_fork_interrupt_or_exit(web):
    records.write(web.root / "a", LARGE)
    records.write(web.root / "stalls", LARGE)
    checkpoints.save(web.root / "stalls", {"w": np.zeros(1 << 20)})
    over = threading.Event()

    def stall(handler):
        if handler.headers["Range"] and "stalls" in handler.path and "index" not in handler.path:
            over.wait()

    web.refuse = stall
    try:
        assert run("-c", STALLED, web.url).stdout == "1\ninterrupted\ninterrupted\n"
    finally:
        over.set()


def test_a_stalled_listing_holds_up_no_other_thread(web, tmp_path):
    records.write(tmp_path / "near/a.tfrecord", [b"x"])
    records.write(web.root / "far/a.tfrecord", [b"y"])
    has_stalled, over = threading.Event(), threading.Event()

    def stall_the_second_listing(handler):
        if web.requests.count("/far/") == 2:  # The first has told that it is a folder.
            has_stalled.set()
            over.wait(60)

    web.listings, web.refuse = True, stall_the_second_listing
    with ThreadPoolExecutor(2) as pool:
        far = pool.submit(records.read, f"{web.url}/far")
        try:
            assert has_stalled.wait(30)
            assert list(pool.submit(records.read, tmp_path / "near").result(30)) == [b"x"]
        finally:
            over.set()
    assert list(far.result()) == [b"y"]


@pytest.mark.parametrize("job", ["read", "open", "batch", "verify"])
def test_shards_are_fetched_together_with_two_requests_each(web, job):
    examples.write(web.root / "d/train", {"id": list(range(9))}, shards=9)
    web.listings, url, expected = True, f"{web.url}/d", list(records.read(web.root / "d"))
    source, together = records.open(url), threading.Barrier(4, timeout=30)
    web.requests.clear()
    # These four answers come only if all four are waited for at once.

    def wait_for_the_others(handler):
        if handler.path.partition("-of-")[0].endswith(tuple("5678")):
            together.wait()

    web.refuse = wait_for_the_others
    assert {
        "read": lambda: list(records.read(url)) == expected,
        "open": lambda: len(records.open(url)) == 9,
        "batch": lambda: source.__getitems__(range(9)) == expected,
        "verify": lambda: files.verify(url).ok,
    }[job]()
    assert not together.broken
    assert len(web.requests) <= 2 * 9 + 10


def test_files_that_are_no_set_are_verified_together_and_reported_in_order(web):
    names = [f"day{number}.tfrecord" for number in range(9)]
    for name in names:
        examples.write(web.root / "d" / name, {"id": list(range(500))})
    for name in (names[1], names[3]):
        with open(web.root / "d" / name, "ab") as file:
            file.write(b"cut")
    web.listings, together = True, threading.Barrier(4, timeout=30)

    def wait_for_the_others(handler):
        if handler.path.endswith(tuple(names[5:])):
            together.wait()

    web.refuse, progress = wait_for_the_others, []
    result = files.verify(f"{web.url}/d", progress=lambda *done_and_total: progress.append(done_and_total))
    assert not together.broken
    assert result.checked == [f"{web.url}/d/{name}" for name in names]
    assert [fault.path for fault in result.faults] == [result.checked[1], result.checked[3]]
    assert progress[-1] == (sum(path.stat().st_size for path in (web.root / "d").iterdir()),) * 2


def test_a_shard_that_is_refused_keeps_no_other_from_being_verified(web):
    examples.write(web.root / "d/train", {"id": list(range(9))}, shards=3)
    with open(web.root / "d/train-00001-of-00003", "ab") as file:
        file.write(b"cut")
    web.listings, web.refuse = True, lambda handler: 500 if "00002-of" in handler.path else None
    faults = sorted(files.verify(f"{web.url}/d", progress=lambda done, total: None).faults, key=str)
    assert list(map(type, faults)) == [OSError, tfproto.TruncatedError]


def test_a_child_and_its_parent_both_read_on_from_the_middle_of_a_set(web):
    examples.write(web.root / "d/train", {"id": list(range(40))}, shards=40)
    web.listings, web.refuse = True, lambda handler: time.sleep(0.05)
    program = f"""
import gc, os, signal
from tfproto.formats import records
signal.alarm(60)
found = records.read("{web.url}/d")
seen = [next(found) for _ in range(3)]
os.fork() and os.wait()
gc.collect()
print(len({{*seen, *found}}))
"""
    assert run("-c", program).stdout == "40\n40\n"


def test_what_is_fetched_ahead_is_bounded_and_in_order():
    for weight, most in ((0, 8), (1 << 24, 4), (1 << 30, 1)):
        given = []
        items = (given.append(number) or number for number in range(40))
        for number, result in enumerate(ahead(str, items, 8, lambda item, weight=weight: weight)):
            assert result == str(number)
            assert len(given) <= number + most + 1


STORED = random.Random(0).randbytes(3_000_000)


@given(st.lists(st.tuples(st.integers(0, len(STORED)), st.integers(1, 500_000)), max_size=30))
def test_reading_ahead_gives_the_bytes_that_were_asked_for(reads):
    cache = RangeCache(lambda start, stop: STORED[start:stop])
    for offset, size in reads:
        buffer = bytearray(size)
        count = cache.read_at(memoryview(buffer), offset, len(STORED))
        assert buffer[:count] == STORED[offset : offset + count]
        assert count or offset == len(STORED)
