"""What only this machine's files have: descriptors, forks, and state files with absolute paths."""

import bz2
import errno
import fcntl
import io
import lzma
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import tfproto
from tests.formats.handmade import record
from tests.programs import run
from tfproto._io import _local, _locks
from tfproto._io._location import Location
from tfproto.formats import checkpoints, examples, records
from tfproto.formats._saving import _commit


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_threads_share_a_writer(tmp_path, compression):
    items = [os.urandom(20_000) for _ in range(300)]
    with records.Writer(tmp_path / "a", compression=compression) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, items))
    assert sorted(records.read(tmp_path / "a")) == sorted(items)


FORKS = """
import os, sys
import tfproto
from tfproto.formats import records

def fork(work):
    if not os.fork():
        work()
        sys.exit()
    os.wait()

with records.Writer("a") as writer:
    writer.write(b"one")
    fork(int)
    fork(writer.close)
    fork(lambda: writer.write(b"the child's"))
    writer.write(b"two")
tfproto.write_delimited("b", (fork(int) or tfproto.OpDef(name=name) for name in "AB"))
with open("c", "wb") as file, records.Writer(f"/dev/fd/{file.fileno()}") as writer:
    writer.write(b"one")
    fork(int)
"""


def test_a_forked_child_leaves_its_parents_files_alone(tmp_path):
    assert run("-c", FORKS, cwd=tmp_path).stderr.count("ValueError: the writer belongs to the parent") == 1
    assert (tmp_path / "a").read_bytes() == record(b"one") + record(b"two")
    assert (tmp_path / "b").read_bytes() == b"\x03\n\x01A\x03\n\x01B"
    assert (tmp_path / "c").read_bytes() == record(b"one")


def test_a_forked_child_does_not_move_its_parents_place_in_a_file(tmp_path):
    records.write(tmp_path / "a", (b"%0100d" % number for number in range(50_000)))
    program = """
import os
from tfproto.formats import records
found = records.read("a")
next(found)
child = os.fork() and os.wait()
print(list(map(int, found)) == list(range(1, 50_000)))
"""
    assert run("-c", program, cwd=tmp_path).stdout == "True\nTrue\n"


def test_a_signal_handler_that_closes_a_writer_does_not_hang():
    class Interrupted(io.BytesIO):
        def write(self, data):
            count = super().write(data)
            writer.close()  # A handler runs on the thread that it interrupts.
            return count

    writer = records.Writer(stream := Interrupted())
    writer.write(b"one")
    assert stream.getvalue() == record(b"one")
    writer = records.Writer(Interrupted(), compression="GZIP")
    with pytest.raises(RuntimeError, match="signal handler"):
        writer.write(os.urandom(1_000_000))  # Enough that the compressor gives output.


@pytest.fixture
def ordinary_user(tmp_path, monkeypatch):
    """Work in an empty folder as somebody to whom permissions apply."""
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o777)
    user = os.geteuid()
    os.seteuid(user or 65534)
    yield
    os.seteuid(user)


def test_a_pattern_passes_over_folders_that_cannot_be_listed(ordinary_user):
    for name, mode in (("open", 0o700), ("unlisted", 0o100), ("shut", 0)):
        os.mkdir(name)
        with open(f"{name}/a", "wb") as file:
            file.write(record(name.encode()))
        os.chmod(name, mode)
    assert list(records.read("*/a*")) == list(records.read("[o]pen/../open/a")) == [b"open"]
    assert list(records.read("*/a")) == list(records.read("**/a")) == [b"open", b"unlisted"]
    with pytest.raises(PermissionError):
        records.read("unlisted/*")


def test_another_users_lock_file_is_no_obstacle(ordinary_user):
    os.close(os.open("lock", os.O_CREAT, 0o444))
    with _locks.locked("lock"), open("lock") as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not os.path.exists("lock")


def test_a_file_whose_group_cannot_be_given_is_still_replaced(tmp_path, monkeypatch):
    records.write(tmp_path / "a", [b"old"])
    (tmp_path / "a").chmod(0o600)
    # So the kernel answers for a group that a rootless container does not map.
    monkeypatch.setattr(os, "chown", mock.Mock(side_effect=OSError(errno.EINVAL, "Invalid argument")))
    records.write(tmp_path / "a", [b"new"])
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
    monkeypatch.setattr(os, "chown", mock.Mock(side_effect=OSError(errno.EIO, "Input/output error")))
    with pytest.raises(OSError, match="Input/output"):
        records.write(tmp_path / "a", [b"newer"])
    assert (os.listdir(tmp_path), (tmp_path / "a").read_bytes()) == (["a"], record(b"new"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its mounts so")
def test_a_change_of_inode_alone_is_no_replacement_on_a_fuse_mount(tmp_path, monkeypatch):
    mounts = (
        "61 25 0:9001 / /a rw - fuse.rclone bucket: rw\n62 25 0:9002 / /fuse rw shared:1 - tmpfs fuse rw\n"
    )
    (tmp_path / "mounts").write_text(mounts)
    monkeypatch.setattr(_local, "_MOUNTS", tmp_path / "mounts")

    def stat(minor, inode, time=5):
        device = os.makedev(0, minor)
        status = SimpleNamespace(st_mode=0o100644, st_size=1, st_dev=device, st_ino=inode, st_mtime_ns=time)
        return _local._as_stat(status)

    assert stat(9001, inode=1) == stat(9001, inode=2) != stat(9001, inode=2, time=6)
    assert stat(9002, inode=1) != stat(9002, inode=2)


def test_standard_output_is_appended_to_if_the_shell_appends(tmp_path):
    (tmp_path / "all").write_bytes(b"old")
    program = "import tfproto as t\nfor p in '/dev/stdout', '/dev/fd/1': t.write_delimited(p, [t.OpDef()])"
    with open(tmp_path / "all", "ab") as file:
        subprocess.run([sys.executable, "-c", program], stdout=file, check=True)
    assert (tmp_path / "all").read_bytes() == b"old\0\0"


def test_thousands_of_shards_take_few_descriptors(tmp_path):
    program = """
import resource
from tfproto.formats import checkpoints
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
checkpoints.save("m", {f"t{n}": n for n in range(5000)}, max_shard_size=8)
print(sum(checkpoints.open("m").load().values()))
"""
    assert int(run("-c", program, cwd=tmp_path).stdout) == sum(range(5000))


def test_writing_hundreds_of_shards_of_examples_takes_few_descriptors(tmp_path):
    program = """
import resource
from tfproto.formats import examples
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
examples.write("d", {"n": list(range(1200)), "text": ["x" * 20_000] * 1200}, shards=300)
"""
    run("-c", program, cwd=tmp_path)
    assert len(os.listdir(tmp_path)) == 300
    batch = next(examples.read_batches(tmp_path, {"n": examples.Fixed("int64")}, batch_size=2000))
    assert batch["n"].tolist() == [row for shard in range(300) for row in range(shard, 1200, 300)]


def test_reading_many_v1_shards_takes_few_descriptors(tmp_path):
    for number in range(100):
        checkpoints.save(tmp_path / f"m-{number:05d}-of-00100", {f"t{number}": number}, version=1)
    before, checkpoint = len(os.listdir("/dev/fd")), checkpoints.open(tmp_path / "m")
    assert sum(checkpoint.load().values()) == sum(range(100))
    assert len(os.listdir("/dev/fd")) - before <= 64


def test_where_an_open_file_cannot_be_replaced_ours_are_closed(tmp_path, monkeypatch):
    def as_on_windows(step):
        def refusing(*paths):
            if {os.path.realpath(f"/dev/fd/{name}") for name in os.listdir("/dev/fd")} & set(map(str, paths)):
                raise PermissionError
            step(*paths)

        return refusing

    for name in ("replace", "unlink"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    for version in (1, 2):
        old = checkpoints.open(checkpoints.save(tmp_path / "m", {"a": np.ones(150_000)}, version=version))
        checkpoints.save(old.prefix, {"a": old["a"] + 1}, version=version)
        assert checkpoints.open(old.prefix)["a"][0] == 2
        with pytest.raises(OSError, match="replaced after it was opened"):
            old["a"]
    shards = [str(tmp_path / f"s-0000{number}-of-00002") for number in range(2)]
    for path in shards:
        records.write(path, [b"old"])
    source = records.open(shards)
    with _commit.writing_shards(Location(tmp_path / "s"), 2) as files:
        for file, item in zip(files, source, strict=True):
            file.write(record(item.upper()))
    assert list(records.read(shards)) == [b"OLD", b"OLD"]


def test_one_read_stays_below_2_gib(tmp_path, monkeypatch):
    from tfproto._io._files import RandomFile

    (tmp_path / "a").touch()
    sizes = []
    monkeypatch.setattr(os, "preadv", lambda _, views, offset: sizes.append(len(views[0])) or sizes[-1])
    RandomFile(Location(str(tmp_path / "a"))).read_into(np.empty(2**31 + 1, np.uint8), 0)
    assert max(sizes) < 2**31 < sum(sizes)


@pytest.mark.parametrize("module", [bz2, lzma])
def test_a_damaged_compressed_stream_gives_our_error(module):
    data = bytearray(module.compress(b"\x05\n\x03Add" * 100))
    data[len(data) // 2] ^= 0xFF
    with pytest.raises(tfproto.DecodeError, match="damaged"):
        list(tfproto.read_delimited(module.open(io.BytesIO(data)), tfproto.OpDef))


@pytest.fixture
def training(tmp_path):
    checkpoints.save(tmp_path / "run/best/ckpt-1", {"x": 1})
    checkpoints.save(tmp_path / "run/ckpt-1", {"x": 2})
    (tmp_path / "run/checkpoint").write_text(f'model_checkpoint_path: "{tmp_path}/run/best/ckpt-1"')
    return tmp_path / "run"


def test_an_absolute_path_wins_inside_its_folder(training, monkeypatch):
    (training.parent / "link").symlink_to("run")
    copy = shutil.copytree(training, training.parent / "elsewhere/run")
    monkeypatch.chdir(training)
    for folder in (training, "", ".", "../link", f"file://{training}", copy):
        assert checkpoints.open(checkpoints.latest(folder))["x"] == 1
    assert checkpoints.latest(copy) == f"{copy}/best/ckpt-1"
    shutil.rmtree(training / "best")
    with pytest.raises(FileNotFoundError, match="best/ckpt-1"):
        checkpoints.latest(training)


def test_a_field_given_twice_takes_the_last_value(training):
    (training / "checkpoint").write_text('model_checkpoint_path: "old"\nmodel_checkpoint_path: "ckpt-1"')
    assert checkpoints.latest(training) == f"{training}/ckpt-1"


@pytest.mark.live
def test_tensorflow_reads_those_state_files_alike(training, tf):
    for more in ("", '\nmodel_checkpoint_path: "ckpt-1"'):
        with open(training / "checkpoint", "a") as state:
            state.write(more)
        assert checkpoints.latest(training) == tf.train.latest_checkpoint(training)


def test_an_unknown_scheme_is_named():
    with pytest.raises(OSError, match="not known: nosuch, in nosuch://a"):
        records.read("nosuch://a")


def test_another_tools_index_is_no_checkpoint(tmp_path):
    (tmp_path / "data.tfrecord.index").write_text("0 16\n")
    assert checkpoints.latest(tmp_path) is None
