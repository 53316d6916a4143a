"""A write that fails or is killed leaves the old file whole, and no half file under the final name."""

import errno
import multiprocessing
import os
import resource
import signal
import sys

import pytest

import tfproto
from tfproto.formats import checkpoints, records, snapshots

WRITES = {
    "save": lambda path, items: tfproto.save(tfproto.NodeDef(input=items), path),
    "delimited": lambda path, items: tfproto.write_delimited(
        path, (tfproto.OpDef(name=each) for each in items)
    ),
    "records": lambda path, items: records.write(path, map(str.encode, items), compression="gzip"),
    "v1": lambda path, items: checkpoints.save(path, ((each[:20], each) for each in items), version=1),
    "v2": lambda path, items: checkpoints.save(
        path, ((each[:20], each) for each in items), max_shard_size=90_000
    ),
    "snapshot": snapshots.save,
}


def items(fail):
    for number in range(200):
        if number == 100:
            fail()
        yield os.urandom(500).hex()


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)


def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))


def status_of(write, path, fail):
    def work():
        try:
            write(path, items(fail))
        except KeyboardInterrupt:
            sys.exit(130)
        except OSError as error:
            sys.exit(error.errno)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    return child.exitcode


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_the_old_file_survives(tmp_path, write):
    write(tmp_path / "out", items(int))
    old = contents(tmp_path)
    assert old
    for fail, status in ((interrupt, 130), (fill_the_disk, errno.EFBIG)):
        assert status_of(write, tmp_path / "out", fail) == status
        assert contents(tmp_path) == old
    assert status_of(write, tmp_path / "out", lambda: signal.raise_signal(signal.SIGKILL)) == -signal.SIGKILL
    assert {
        path: data for path, data in contents(tmp_path).items() if not path.name.startswith(".tfproto-")
    } == old


@pytest.mark.parametrize("kind", ["delimited", "records", "v1", "v2", "snapshot"])
def test_a_relative_path_means_what_it_did_when_the_write_began(tmp_path, monkeypatch, kind):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    WRITES[kind]("out", items(lambda: os.chdir("elsewhere")))
    assert list(tmp_path.glob("out*"))
    assert not os.listdir()
