"""Appending to a delimited file, and writing to an asyncio stream."""

import asyncio
import errno
import gzip
import io
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfproto
from tests._facade.test_delimited import OPS, STREAM
from tfproto import OpDef, awrite_delimited, read_delimited, write_delimited
from tfproto._facade import _delimited
from tfproto.errors import UsageError


@pytest.mark.parametrize(("name", "expand"), [("ops.bin", bytes), ("ops.bin.gz", gzip.decompress)])
def test_append_makes_a_file_and_adds_to_it(tmp_path, name, expand):
    path = tmp_path / "new" / name
    assert [write_delimited(path, ops, append=True) for ops in ([], OPS[:1], [], OPS[1:])] == [0, 1, 0, 3]
    assert (expand(path.read_bytes()), os.listdir(path.parent)) == (STREAM, [name])


@pytest.mark.parametrize(
    ("name", "pack", "expand"), [("a.gz", bytes, bytes), ("a", gzip.compress, gzip.decompress)]
)
def test_append_follows_the_content_and_not_the_name(tmp_path, name, pack, expand):
    (path := tmp_path / name).write_bytes(pack(STREAM))
    inode = path.stat().st_ino
    assert write_delimited(path, read_delimited(path, OpDef), append=True) == 4
    assert (expand(path.read_bytes()), path.stat().st_ino) == (STREAM * 2, inode)


@pytest.mark.parametrize(
    "old", [STREAM[:-1], STREAM[:6], gzip.compress(STREAM[:-1]), gzip.compress(STREAM)[:-1]], ids=len
)
def test_append_refuses_a_cut_file_before_it_takes_a_message(tmp_path, old):
    (path := tmp_path / "ops").write_bytes(old)
    messages = iter(OPS)
    with pytest.raises(tfproto.TruncatedError) as caught:
        write_delimited(path, messages, append=True)
    assert (caught.value.path, path.read_bytes(), list(messages)) == (str(path), old, OPS)


def test_append_refuses_a_file_that_was_cut_meanwhile(tmp_path):
    (path := tmp_path / "ops").write_bytes(STREAM)
    with pytest.raises(tfproto.TruncatedError):
        write_delimited(path, (os.truncate(path, 2) or op for op in OPS), append=True)
    assert path.read_bytes() == STREAM[:2]


@pytest.mark.parametrize(
    "old", [None, b"", STREAM, gzip.compress(STREAM)], ids=["none", "empty", "plain", "gzip"]
)
def test_a_failed_append_leaves_what_was_there(tmp_path, old, monkeypatch):
    def fill_the_disk(source, target):
        target.write(source.read(15_000))
        raise OSError(errno.ENOSPC, "full")

    path = tmp_path / "ops"
    if old is not None:
        path.write_bytes(old)
    with pytest.raises(TypeError):
        write_delimited(path, [*OPS, "no message"], append=True)
    monkeypatch.setattr(shutil, "copyfileobj", fill_the_disk)
    with pytest.raises(OSError, match="full"):
        write_delimited(path, OPS, append=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == ([] if old is None else [old])


KILLED_APPEND = """
import random, resource, signal, sys, tfproto
ops = [tfproto.OpDef(name=random.Random(number).randbytes(500).hex()) for number in range(20)]
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
tfproto.write_delimited(sys.argv[1], ops, append=True)
"""
OLD = [OpDef(name=random.Random(0).randbytes(30_000).hex())]
KILLS = pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")


def tear(path):
    """Write a file, and have the system kill a process that has added 5,000 bytes to it."""
    write_delimited(path, OLD)
    limit = path.stat().st_size + 5000
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED_APPEND, path, str(limit)], check=False)
    assert (killed.returncode, path.stat().st_size) == (-signal.SIGXFSZ, limit)


@KILLS
@pytest.mark.parametrize("name", ["ops", "ops.gz"])
def test_the_next_append_rolls_back_one_that_was_killed(tmp_path, name):
    tear(path := tmp_path / name)
    write_delimited(path, OPS, append=True)
    assert (list(read_delimited(path, OpDef)), os.listdir(tmp_path)) == (OLD + OPS, [name])


@KILLS
@pytest.mark.parametrize(
    "change",
    [lambda data: data + b"more", lambda data: data[:-6000], lambda data: data[:-5001] + b"!" + data[-5000:]],
    ids=["added to", "cut", "replaced"],
)
def test_a_file_that_was_changed_after_a_kill_is_never_cut(tmp_path, change):
    tear(path := tmp_path / "ops")
    path.write_bytes(changed := change(path.read_bytes()))
    with pytest.raises(tfproto.TruncatedError):
        write_delimited(path, OPS, append=True)
    assert path.read_bytes() == changed


@KILLS
def test_messages_that_were_salvaged_after_a_kill_are_kept(tmp_path):
    tear(path := tmp_path / "ops")
    salvaged = []
    with pytest.raises(tfproto.TruncatedError) as caught:
        salvaged.extend(read_delimited(path, OpDef))
    os.truncate(path, caught.value.offset)
    write_delimited(path, OPS, append=True)
    assert len(salvaged) == 5 and list(read_delimited(path, OpDef)) == salvaged + OPS


@pytest.mark.parametrize(("name", "pack"), [("ops", bytes), ("ops.gz", gzip.compress)])
def test_a_loop_of_appends_checks_each_message_once_at_most(tmp_path, monkeypatch, name, pack):
    checked = []
    monkeypatch.setattr(_delimited, "_check_whole", lambda file: checked.extend(read_delimited(file, OpDef)))
    write_delimited(path := tmp_path / name, OPS)
    for _ in range(5):
        write_delimited(path, OPS[:1], append=True)
        with path.open("ab") as another_writer:
            another_writer.write(pack(b"\x00"))
    assert checked == OPS + [OpDef()] * 4


@pytest.mark.parametrize("damage", [lambda data: data + b"\x05", lambda data: b"\xff\xff\x7f" + data[3:]])
def test_a_file_that_was_damaged_between_appends_is_refused(tmp_path, damage):
    write_delimited(path := tmp_path / "ops", OPS)
    write_delimited(path, OPS, append=True)
    time.sleep(0.02)  # A file's times are only so fine.
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tfproto.TruncatedError):
        write_delimited(path, OPS, append=True)


@pytest.mark.skipif(sys.platform == "win32", reason="appenders take no lock there")
def test_appenders_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_delimited(tmp_path / "ops", OPS * 5, append=True), range(12)))
    assert (tmp_path / "ops").read_bytes() == STREAM * 60


@pytest.mark.parametrize("target", ["memory://ops.bin", io.BytesIO()])
def test_append_needs_a_local_path(target):
    with pytest.raises(UsageError, match="local file"):
        write_delimited(target, OPS, append=True)


@pytest.mark.parametrize("is_async", [False, True])
def test_awrite_waits_for_a_slow_reader(is_async):
    taken = []

    def plain():
        for op in [OPS[0].to_builder(), *OPS[1:]] * 200:
            taken.append(op)
            yield op

    async def awaited():
        for op in plain():
            yield op

    async def main():
        near, far = socket.socketpair()
        _, writer = await asyncio.open_connection(sock=near)
        writing = asyncio.create_task(awrite_delimited(writer, awaited() if is_async else plain()))
        await asyncio.sleep(0.02)
        assert 0 < len(taken) < 400
        reader, other = await asyncio.open_connection(sock=far)
        assert await reader.readexactly(200 * len(STREAM)) == STREAM * 200
        assert await writing == 800 and not writer.is_closing()
        for each in (writer, other):
            each.close()
            await each.wait_closed()

    asyncio.run(main())


def test_the_async_calls_refuse_a_blocking_stream():
    for call in (awrite_delimited(io.BytesIO(), OPS), OpDef.aparse_delimited_from(io.BytesIO(STREAM))):
        with pytest.raises(TypeError, match="asyncio stream"):
            asyncio.run(call)


@pytest.mark.parametrize("name", ["ops", "ops.gz"])
def test_an_empty_file_is_added_to_in_place(name, tmp_path):
    (path := tmp_path / name).touch()
    with path.open("rb") as follower:
        write_delimited(path, [OpDef(name="A")], append=True)
        data = follower.read()
    assert (gzip.decompress(data) if name.endswith(".gz") else data) == b"\x03\x0a\x01A"
