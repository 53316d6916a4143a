"""A write that fails or is killed leaves the old file whole, and no half file under the final name."""

import signal

import pytest

from tests.programs import run

PROGRAM = """
import os, resource, signal, sys
import tfproto
from tfproto.formats import checkpoints, records, snapshots

def items(fail):
    for number in range(200):
        if number == 100:
            fail()
        yield os.urandom(500).hex()

def write(fail):
    {write}

def interrupt():
    raise KeyboardInterrupt

def fill_the_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

write({{"none": int, "error": interrupt, "full": fill_the_disk, "kill": lambda: os.kill(os.getpid(), 9)}}[sys.argv[1]])
"""
WRITES = {
    "save": "tfproto.save(tfproto.NodeDef(input=items(fail)), 'out')",
    "delimited": "tfproto.write_delimited('out', (tfproto.OpDef(name=item) for item in items(fail)))",
    "records": "records.write('out', map(str.encode, items(fail)), compression='gzip')",
    "v1": "checkpoints.save('out', ((item[:20], item) for item in items(fail)), version=1)",
    "v2": "checkpoints.save('out', ((item[:20], item) for item in items(fail)), max_shard_size=90_000)",
    "snapshot": "snapshots.save('out', items(fail))",
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_the_old_file_survives(tmp_path, write):
    program = PROGRAM.format(write=write)
    run("-c", program, "none", cwd=tmp_path)
    old = contents(tmp_path)
    assert old
    for failure, words in (("error", "KeyboardInterrupt"), ("full", "File too large")):
        assert words in run("-c", program, failure, cwd=tmp_path, check=False).stderr
        assert contents(tmp_path) == old
    assert run("-c", program, "kill", cwd=tmp_path, check=False).returncode == -signal.SIGKILL
    assert {
        path: data for path, data in contents(tmp_path).items() if not path.name.startswith(".tfproto-")
    } == old
