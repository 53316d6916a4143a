"""A set of shards is the whole old one or the whole new one, wherever its writer stops and whoever else writes."""

import asyncio
import errno
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import s3fs

from tests._io.test_local import ordinary_user  # noqa: F401
from tests.formats._saving.test_commits import NEW, NEW_ROWS, OLD, ROWS, stopped
from tests.programs import run
from tfproto._io import _locks
from tfproto._io._location import Location
from tfproto.errors import DecodeError, ExistsError, UsageError
from tfproto.formats import checkpoints, examples, files, records, snapshots
from tfproto.formats._finding import _journal, _shard_names
from tfproto.formats._saving import _claims, _commit

FIRST, SECOND, THIRD = (list(range(start, start + 6)) for start in (0, 100, 200))
CHANGES = ("put_object", "copy_object", "delete_object")


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(os, "fsync", int)
    for name, seconds in {"_RENEWAL": 60, "_PATIENCE": 0.2, "_POLL": 0.01}.items():
        monkeypatch.setattr(_claims, name, seconds)


def write(folder, rows, shards):
    return examples.write(folder / "train", {"id": rows}, shards=shards)


def ids(found):
    return sorted(examples.to_dict(each)["id"][0] for each in found)


def whole(folder):
    """Return the rows, which every reader must agree on."""
    rows = ids(records.read(folder))
    assert ids(records.read(folder / "train*")) == ids(records.open(folder)) == rows
    assert ids(records.read(records.split(folder / "train*"))) == rows
    assert files.verify(folder).ok
    assert [files.describe(found)["count"] for found in files.walk(folder) if found.kind] == [len(rows)]
    return rows


@pytest.mark.parametrize(
    ("before", "after"), [(3, 3), (3, 2), (2, 3), (1, 2), (2, 1), (1, 1), (2, None), (None, 2)]
)
def test_a_set_is_whole_wherever_its_writer_stops_on_a_disk(tmp_path, before, after):
    seen = set()
    for folder in stopped(tmp_path, lambda f: write(f, FIRST, before), lambda f: write(f, SECOND, after)):
        seen.add([FIRST, SECOND].index(whole(folder)))
        visible = ids(records.read(list(folder.glob("train*"))))  # As another program finds them.
        assert set(visible) <= set(FIRST) or set(visible) <= set(SECOND)
        write(folder, THIRD, 2)
        assert sorted(os.listdir(folder)) == _shard_names.numbered("train", 2)
    assert seen == {0, 1}


def test_a_set_is_whole_wherever_the_next_writer_stops_in_its_journal(tmp_path):
    def leave_journal(folder):
        write(folder, FIRST, 3)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(_journal, "finish", lambda *arguments: 1 / 0)
            write(folder, SECOND, 3)

    left = stopped(tmp_path, leave_journal, lambda folder: write(folder, THIRD, 2), hows=["kill"])
    assert {[SECOND, THIRD].index(whole(folder)) for folder in left} == {0, 1}


def at_each_change(monkeypatch, action, job):
    """Run `job(number)` again and again, with `action(number)` before its nth change to a bucket and each later one."""
    original = s3fs.S3FileSystem._call_s3
    for number in itertools.count():
        left = [number]

        async def call(self, method, *arguments, left=left, number=number, **options):
            if method in CHANGES:
                left[0] -= 1
                if left[0] < 0:
                    await action(number, left[0] == -1)
            return await original(self, method, *arguments, **options)

        def patched(*arguments, call=call):
            with monkeypatch.context() as patch:
                patch.setattr(s3fs.S3FileSystem, "_call_s3", call)
                write(*arguments)

        job(number, patched)
        if left[0] >= 0:
            return


def test_a_set_is_whole_wherever_an_outage_begins_on_s3(bucket, monkeypatch):
    seen = set()

    async def fail(number, is_first):
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    def job(number, write_with_outage):
        folder = bucket / str(number)
        write(folder, FIRST, 2)
        with suppress(OSError):
            write_with_outage(folder, SECOND, 2)
        seen.add([FIRST, SECOND].index(ids(records.read(folder / "train*"))))
        write(folder, THIRD, 1)
        assert Location(folder).names() == ["train-00000-of-00001"]

    at_each_change(monkeypatch, fail, job)
    assert seen == {0, 1}


def test_a_set_is_whole_whenever_another_writer_comes_on_s3(bucket, monkeypatch):
    winners, seen = [], set()

    def attempt(write, *arguments):
        with suppress(OSError):
            write(*arguments)
            winners.append(arguments[1])

    async def intrude(number, is_first):
        if is_first:
            await asyncio.to_thread(attempt, write, bucket / str(number), THIRD, 1)

    def job(number, write_and_be_overtaken):
        winners.clear()
        write(bucket / str(number), FIRST, 2)
        attempt(write_and_be_overtaken, bucket / str(number), SECOND, 2)
        assert ids(records.read(bucket / str(number) / "train-*")) == winners[-1]
        seen.add(winners[-1][0])

    at_each_change(monkeypatch, intrude, job)
    assert seen == {100, 200}


def test_a_claim_from_another_machine_is_waited_out_unless_it_is_renewed(bucket, monkeypatch):
    monkeypatch.setattr(_claims, "_RENEWAL", 0.02)
    monkeypatch.setattr(_claims, "_is_alive_on_this_machine", lambda token: None)
    prefix = Location(bucket / "train")
    with _claims.on_server(prefix), pytest.raises(ExistsError, match="another writer"):
        write(bucket, FIRST, 1)
    assert prefix.parent.names() == []
    monkeypatch.setattr(_claims, "_LEASE", 0.3)
    (bucket / _locks.lock_file(prefix).name).write_text("a dead writer's")
    write(bucket, FIRST, 1)
    assert prefix.parent.names() == ["train-00000-of-00001"]


def test_on_a_disk_writers_take_turns_and_readers_see_one_set_or_an_error(tmp_path):
    write(tmp_path, FIRST, 3)
    is_done, seen = threading.Event(), []

    def read():
        while not is_done.is_set() or not seen:
            with suppress(OSError):
                seen.append(ids(records.read(tmp_path / "train-*")))

    with ThreadPoolExecutor(4) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(write, [tmp_path] * 60, [FIRST, SECOND, THIRD] * 20, [2, 3, 3, 6] * 15))
        finally:
            is_done.set()
        reader.result()
    assert all(rows in (FIRST, SECOND, THIRD) for rows in [*seen, whole(tmp_path)])
    assert not list(tmp_path.glob(".*"))


def test_a_writer_does_not_wait_for_itself(tmp_path):
    with pytest.raises(ExistsError, match="another writer"):
        examples.write_batches(
            tmp_path / "train", ({"id": [write(tmp_path, FIRST, 2)]} for _ in "a"), shards=2
        )


ORPHAN = """
import os, signal, sys
from tfproto.formats import examples
def rows(first):
    if first and not os.fork():  # It outlives its parent, until the test closes its input.
        sys.stdin.read()
        os._exit(0)
    if first:
        os.kill(os.getpid(), signal.SIGKILL)
    yield {"id": [1]}
signal.alarm(30)
examples.write_batches(sys.argv[1], rows(sys.argv[2] == "first"), shards=2)
"""


def test_the_child_of_a_killed_writer_keeps_no_one_waiting(tmp_path):
    arguments = ["-c", ORPHAN, tmp_path / "train"]
    with subprocess.Popen([sys.executable, *arguments, "first"], stdin=subprocess.PIPE) as killed:
        killed.wait()
        assert list(tmp_path.glob(".*.lock"))
        run(*arguments, "second")
    assert whole(tmp_path) == [1]


@pytest.mark.parametrize(
    "save", ["snapshots.save(to, rows())", "examples.write_batches(to + '/a', rows(), shards=70)"]
)
def test_a_child_that_exits_through_a_save_leaves_it_alone(tmp_path, save):
    program = f"""
import os, sys
from tfproto.formats import examples, snapshots
def rows():
    yield {{"id": [1]}}
    os.wait() if os.fork() else sys.exit()
    yield {{"id": [2]}}
to = sys.argv[1]
print({save})
"""
    assert run("-c", program, tmp_path).stdout == "2\n"
    assert files.verify(tmp_path).ok


@pytest.mark.parametrize("stops", [False, True])
def test_a_snapshot_that_is_overtaken_on_a_server_changes_and_leaves_nothing(bucket, monkeypatch, stops):
    folder, on_server = Location(bucket / "rows"), _claims.on_server

    def overtaken(path):
        monkeypatch.setattr(_claims, "on_server", on_server)
        with monkeypatch.context() as patch:
            if stops:  # After it has removed the first writer's run, and before that run's mark.
                patch.setattr(_commit.Save, "_remove_leftovers", lambda *arguments: first.remove_folder())
            (first,) = filter(Location.is_folder, folder.children())
            snapshots.save(folder, ROWS)
        return on_server(path)

    monkeypatch.setattr(_claims, "on_server", overtaken)
    with pytest.raises(OSError, match="Another writer"):
        snapshots.save(folder, NEW_ROWS["same spec"])
    assert list(snapshots.open(folder)) == ROWS
    assert len(folder.names()) == 3


def test_a_set_that_is_rewritten_during_a_read_is_an_error(place):
    examples.write(place.at("train"), {"id": FIRST}, shards=3)
    found = records.read(place.at("train-*"))
    next(found)
    examples.write(place.at("train"), {"id": [10**9] * 6}, shards=3)
    with pytest.raises(OSError, match="replaced"):
        list(found)


@pytest.mark.parametrize("part_size", [30, 1000])
def test_a_set_that_is_rewritten_between_two_parts_is_an_error(place, part_size):
    examples.write(place.at("train"), {"id": FIRST}, shards=2)
    parts = pickle.loads(pickle.dumps(records.split(place.at("train-*"), part_size=part_size)))
    assert ids(records.read(parts)) == FIRST
    examples.write(place.at("train"), {"id": [10**9] * 6}, shards=2)
    for reader in (records.read, examples.read_batches):
        with pytest.raises(OSError, match="replaced"):
            list(reader(parts[-1]))


def test_another_machine_may_read_parts_from_its_own_copy(tmp_path, monkeypatch):
    write(tmp_path, FIRST, 2)
    parts = records.split(tmp_path)
    write(tmp_path, FIRST, 2)
    monkeypatch.setattr("platform.node", lambda: "another machine")
    assert ids(records.read(parts)) == FIRST


def test_other_sets_stay_and_a_pattern_may_pick_some_shards(tmp_path):
    for name in ("train-more", "eval", "train"):
        examples.write(tmp_path / name, {"id": FIRST}, shards=3)
    write(tmp_path, SECOND, 6)
    assert len(os.listdir(tmp_path)) == 12
    assert ids(records.read(tmp_path / "train-0000[01]-*")) == SECOND[:2]


@pytest.fixture
def own_folder(ordinary_user, monkeypatch):  # noqa: F811
    with tempfile.TemporaryDirectory() as folder:  # Those above pytest's own may be shut to that user.
        monkeypatch.chdir(folder)
        yield


@pytest.mark.usefixtures("own_folder")
@pytest.mark.parametrize("count", [2, 70])
def test_read_only_shards_are_replaced_and_stay_so(count):
    examples.write("train", {"id": FIRST}, shards=count)
    for name in os.listdir():
        os.chmod(name, 0o444)
    examples.write("train", {"id": SECOND}, shards=count)
    assert ids(records.read("train-*")) == SECOND
    assert {os.stat(name).st_mode & 0o777 for name in os.listdir()} == {0o444}


@pytest.mark.parametrize(
    "text", ["", "[]", '{"name": "../x", "drafts": []}', '{"name": "train", "drafts": ["a"]}']
)
def test_a_damaged_journal_is_an_error(tmp_path, text):
    write(tmp_path, FIRST, 2)
    (tmp_path / _journal.path_of(Location("train")).name).write_text(text)
    with pytest.raises(DecodeError, match="journal"):
        records.read(tmp_path)


@pytest.mark.parametrize("kind", ["checkpoint", "snapshot", "snapshot of another spec"])
def test_what_a_stopped_save_leaves_is_no_damage_and_the_next_save_removes_it(tmp_path, kind):
    if kind == "checkpoint":
        save, old, new = lambda folder, data: checkpoints.save(folder / "m", data), OLD, NEW
    else:
        save, old, new = snapshots.save, ROWS, NEW_ROWS["other names" if "spec" in kind else "same spec"]
    for folder in stopped(tmp_path, lambda f: save(f, old), lambda f: save(f, new), hows=["kill"]):
        assert files.verify(folder).faults == []
        with pytest.raises(ZeroDivisionError):
            save(folder, (1 / 0 for _ in "a"))
        assert files.verify(folder).ok
        runs = {path.parents[1] for path in folder.glob("*/*.shard/*")}
        save(folder, old)
        assert not [path for path in folder.rglob("*") if path.name.startswith(".")]
        if kind != "checkpoint":  # As in TensorFlow, the runs that were once current stay.
            assert len(runs) <= 2
            assert list(snapshots.open(folder)) == old


@pytest.mark.parametrize("source", ["raw", "rows.parquet"])
def test_convert_writes_shards_and_asks_before_it_replaces_a_set(tmp_path, source):
    examples.write(tmp_path / "raw", {"id": FIRST})
    files.convert(tmp_path / "raw", tmp_path / "rows.parquet")
    source, target = tmp_path / source, tmp_path / "out/train.tfrecord"
    assert files.convert(source, target, shards=3).count == 6
    with pytest.raises(ExistsError, match="00000-of-00003"):
        files.convert(source, target, shards=2)
    files.convert(source, target, shards=2, force=True)
    assert [ids(records.read(path)) for path in sorted(target.parent.iterdir())] == [FIRST[::2], FIRST[1::2]]
    for name, shards in (("a.parquet", 2), ("a.tfrecord", 0)):
        with pytest.raises(UsageError, match="shards"):
            files.convert(tmp_path / "raw", tmp_path / name, shards=shards)
