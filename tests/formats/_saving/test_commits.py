"""Stop each writer of several files at every rename, link and removal, and open what is left."""

import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import s3fs

from tfproto.formats import checkpoints, snapshots

STEPS = ("replace", "link", "symlink", "unlink", "rmdir")
OLD, NEW = ({f"t{i}": np.full(4, value + i, "f4") for i in range(2)} for value in (10, 20))
SAVES = {"one": {}, "two": {"max_shard_size": 16}, "v1": {"version": 1}}
CHANGES = [("one", "one"), ("two", "two"), ("two", "one"), ("one", "two"), ("one", "v1"), ("v1", "one")]
ROWS = [{"a": np.int64(1), "b": np.int64(2)}]
NEW_ROWS = {
    "same spec": [{"a": np.int64(3), "b": np.int64(4)}],
    "other names": [{"x": np.int64(3), "y": np.int64(4)}],
    "other dtypes": [{"a": np.float32(3)}],
}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", int)


class Stopper:
    """Fails the nth step, before or after it is done. A kill is a failure of every later step too."""

    def __init__(self, number, how):
        self.left, self.how = number, how

    def wrap(self, step):
        def wrapped(*arguments, **options):
            self.left -= 1
            if self.left == -1 and self.how == "interrupt":
                step(*arguments, **options)
                raise KeyboardInterrupt
            if self.left < 0 and self.how == "kill":
                raise SystemExit
            if self.left == -1:
                raise OSError("refused")
            return step(*arguments, **options)

        return wrapped


def stopped(tmp_path, old, new, hows=("kill", "interrupt", "error")):
    """Yield each folder that `new` can leave behind when it is stopped, writing over what `old` wrote."""
    (tmp_path / "old").mkdir()
    old(tmp_path / "old")
    for how in hows:
        for number in itertools.count():
            folder, stopper = tmp_path / f"{how}-{number}", Stopper(number, how)
            shutil.copytree(tmp_path / "old", folder)
            with pytest.MonkeyPatch.context() as patch:
                for name in STEPS:
                    patch.setattr(os, name, stopper.wrap(getattr(os, name)))
                try:
                    new(folder)
                except (OSError, KeyboardInterrupt, SystemExit):
                    assert stopper.left < 0
            yield folder
            if stopper.left >= 0:
                break


def which(found, *choices):
    """Return which of some dicts of arrays was found. It must be one of them, whole."""
    return [repr(choice) for choice in choices].index(repr(dict(sorted(found.items()))))


def stopped_checkpoints(tmp_path, change):
    return stopped(
        tmp_path,
        lambda folder: checkpoints.save(folder / "m", OLD, **SAVES[change[0]]),
        lambda folder: checkpoints.save(folder / "m", NEW, **SAVES[change[1]]),
    )


def stopped_snapshots(tmp_path, rows, **options):
    return stopped(tmp_path, lambda f: snapshots.save(f, ROWS), lambda f: snapshots.save(f, rows), **options)


@pytest.mark.parametrize("change", CHANGES, ids="-".join)
def test_a_checkpoint_is_the_whole_old_or_the_whole_new_one(tmp_path, change):
    seen = set()
    for folder in stopped_checkpoints(tmp_path, change):
        seen.add(which(checkpoints.open(folder / "m").load(), OLD, NEW))
        checkpoints.save(folder / "m", NEW)
        assert sorted(path.name for path in folder.glob("m.*")) == ["m.data-00000-of-00001", "m.index"]
    assert seen == {0, 1}


@pytest.mark.live
@pytest.mark.parametrize("change", CHANGES, ids="-".join)
def test_tensorflow_reads_a_stopped_checkpoint_as_the_whole_old_or_new_one(tmp_path, change, tf):
    readers = (
        tf.train.load_checkpoint(str(folder / "m")) for folder in stopped_checkpoints(tmp_path, change)
    )
    assert {which({name: reader.get_tensor(name) for name in OLD}, OLD, NEW) for reader in readers} == {0, 1}


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_shard_that_is_replaced_is_never_missing(tmp_path, monkeypatch, hard_links):
    def refuse(*arguments):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr("tfproto._io._local.os.link", refuse)
    for folder in stopped_checkpoints(tmp_path, ("two", "two")):
        assert len(list(folder.glob("m.data-*-of-00002"))) == 2
        which(checkpoints.open(folder / "m").load(), OLD, NEW)


def scalars(rows):
    (row,) = rows
    return {name: np.asarray(value)[()] for name, value in row.items()}


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("rows", NEW_ROWS.values(), ids=NEW_ROWS)
def test_a_snapshot_keeps_its_own_spec(tmp_path, monkeypatch, rows, links):
    if not links:
        monkeypatch.setattr(
            "tfproto._io._local.symlink", mock.Mock(side_effect=OSError(errno.EIO, "no links"))
        )
    seen = set()
    for folder in stopped_snapshots(tmp_path, rows):
        seen.add(which(scalars(snapshots.open(folder)), *ROWS, *rows))
        snapshots.save(folder, [{"z": 5}])
        assert list(snapshots.open(folder)) == [{"z": 5}]
    assert seen == {0, 1}


@pytest.mark.live
@pytest.mark.parametrize("rows", NEW_ROWS.values(), ids=NEW_ROWS)
def test_tensorflow_reads_a_stopped_snapshot_with_its_own_spec(tmp_path, rows, tf):
    datasets = (tf.data.Dataset.load(str(f)) for f in stopped_snapshots(tmp_path, rows, hows=["kill"]))
    assert {which(scalars(dataset.as_numpy_iterator()), *ROWS, *rows) for dataset in datasets} == {0, 1}


@pytest.mark.parametrize("kind", ["checkpoint", "snapshot"])
def test_on_s3_any_request_may_be_refused(bucket, monkeypatch, kind):
    original, seen, rows = s3fs.S3FileSystem._call_s3, set(), NEW_ROWS["other names"]
    for number in itertools.count():
        path, left = bucket / str(number) / "m", [number]

        async def call(self, method, *arguments, left=left, **options):
            is_tidying = method == "delete_object" and ".tfproto-" in options["Key"]  # No reader sees that.
            if method in ("copy_object", "delete_object", "put_object") and not is_tidying:
                left[0] -= 1
                if left[0] < 0:
                    raise PermissionError("refused")
            return await original(self, method, *arguments, **options)

        save, old, new = (
            (checkpoints.save, OLD, NEW) if kind == "checkpoint" else (snapshots.save, ROWS, rows)
        )
        save(path, old)
        with monkeypatch.context() as patch:
            patch.setattr(s3fs.S3FileSystem, "_call_s3", call)
            try:
                save(path, new)
            except PermissionError:
                assert left[0] < 0
        if kind == "checkpoint":
            seen.add(which(checkpoints.open(path).load(), OLD, NEW))
        else:
            seen.add(which(scalars(snapshots.open(path)), *ROWS, *rows))
        if left[0] >= 0:
            break
    assert seen == {0, 1}


def test_two_savers_take_turns(tmp_path):
    def save(value):
        tensors = {f"t{i}": np.full(4, value) for i in range(4)}
        checkpoints.save(tmp_path / "m", tensors, max_shard_size=32 << value % 2)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(save, range(4)))
            assert len(np.unique(list(checkpoints.open(tmp_path / "m").load().values()))) == 1
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("change", [*CHANGES[:3], ("v1", "v1")], ids="-".join)
def test_saving_over_links_leaves_what_they_lead_to_and_keeps_permissions(tmp_path, change):
    checkpoints.save(tmp_path / "ckpt", OLD, **SAVES[change[0]])
    for path in list(tmp_path.iterdir()):
        path.chmod(0o640)
        path.with_name(path.name.replace("ckpt", "best")).symlink_to(path.name)
    checkpoints.save(tmp_path / "best", NEW, **SAVES[change[1]])
    assert [which(checkpoints.open(tmp_path / name).load(), OLD, NEW) for name in ("ckpt", "best")] == [0, 1]
    assert {path.lstat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


def test_what_replaces_data_is_synced_before_its_rename_and_a_first_save_is_not(tmp_path, monkeypatch):
    synced, unsynced, replace, link = set(), [], os.replace, os.link

    def checked_link(source, target):
        if source in synced:  # Both names have the same bytes on the disk.
            synced.add(target)
        link(source, target)

    def checked_replace(source, target):
        if source in synced:
            synced.add(target)
        else:
            unsynced.append(target)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.path.realpath(f"/dev/fd/{descriptor}")))
    monkeypatch.setattr(os, "replace", checked_replace)
    monkeypatch.setattr(os, "link", checked_link)
    checkpoints.save(tmp_path / "m", OLD)
    assert not synced
    unsynced.clear()
    for options in SAVES.values():
        checkpoints.save(tmp_path / "m", NEW, **options)
    assert unsynced == [str(tmp_path / "m")]  # The V1 file, which is hidden until the index is removed.
    assert {str(tmp_path / "m"), str(tmp_path)} <= synced


def test_without_hard_links_the_shards_are_copied(tmp_path, monkeypatch):
    checkpoints.save(tmp_path / "m", OLD)
    monkeypatch.setattr(os, "link", Stopper(0, "error").wrap(shutil.copy))
    checkpoints.save(tmp_path / "m", NEW)
    assert which(checkpoints.open(tmp_path).load(), OLD, NEW) == 1
