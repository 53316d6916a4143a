"""A Writer's log stays readable through full disks and signals."""

import errno
import math
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from fsspec.implementations.memory import MemoryFile

from tfproto import Event
from tfproto.formats import events

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("error::tfproto.errors.IncompleteLogWarning")


@contextmanager
def disk_full_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.raises(OSError, match=rf"Errno {errno.EFBIG}\b"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [100, 50_000])
@pytest.mark.parametrize("room", [0, 5, 60])
def test_an_event_that_does_not_fit_leaves_no_trace(tmp_path, size, room):
    with events.Writer(tmp_path) as writer:
        writer.scalar("loss", 1, 0)
        (log,) = tmp_path.iterdir()
        before = log.read_bytes()
        with disk_full_at(len(before) + room):
            writer.write(Event(graph_def=bytes(size)))
        assert log.read_bytes() == before
        writer.scalar("loss", 1, 1)
    assert [event.step for event in events.read(log)] == [0, 0, 1]


def test_a_log_that_cannot_be_started_leaves_no_file(tmp_path):
    with disk_full_at(5):
        events.Writer(tmp_path)
    assert not list(tmp_path.iterdir())


NUMBERS = [0.5, 1e39, -1e300, 1e-50, 0.0, -math.inf, 2.0**127]


def log_numbers(folder):
    with events.Writer(folder) as writer:
        for step, number in enumerate(NUMBERS):
            writer.scalar("loss", number, step)


def test_a_number_outside_float32s_range_is_kept(tmp_path):
    log_numbers(tmp_path)
    assert events.scalars(tmp_path)["value"].tolist() == NUMBERS


@pytest.mark.live
def test_tensorboard_reads_floats_and_doubles_as_one_series(tmp_path):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    log_numbers(tmp_path)
    loaded = EventAccumulator(str(tmp_path)).Reload()
    assert loaded.SummaryMetadata("loss").plugin_data.plugin_name == "scalars"
    assert [make_ndarray(each.tensor_proto).item() for each in loaded.Tensors("loss")] == NUMBERS


INTERRUPTED = """
import itertools, os, signal, sys
from tfproto.formats import events

def handle(*_):
    writer.scalar("handler", 0, count := next(counts))
    if count == 200:
        writer.close()
        os._exit(0)
    signal.setitimer(signal.ITIMER_REAL, 0.0003)

writer, counts = events.Writer(sys.argv[1]), itertools.count()
signal.signal(signal.SIGALRM, handle)
signal.setitimer(signal.ITIMER_REAL, 0.01)
for step in itertools.count():
    writer.scalar("main", 0, step)
"""


def test_a_signal_handler_may_log_close_and_exit_at_any_moment(tmp_path):
    subprocess.run([sys.executable, "-c", INTERRUPTED, tmp_path], check=True, timeout=60)
    table = events.scalars(tmp_path)
    assert table["step"][table["tag"] == "handler"].tolist() == list(range(201))
    steps = table["step"][table["tag"] == "main"].tolist()
    assert steps == list(range(len(steps)))


@pytest.mark.parametrize("exits", [False, True])
def test_a_signal_during_an_upload_waits_its_turn(tmp_path, monkeypatch, exits):
    def handle(*_):
        writer.scalar("loss", 0, 2)
        writer.close()
        if exits:
            sys.exit()

    def interrupted(file, data):
        monkeypatch.undo()
        count = file.write(data)
        signal.raise_signal(signal.SIGUSR1)
        return count

    writer, before = events.Writer(f"memory://{tmp_path.name}"), signal.signal(signal.SIGUSR1, handle)
    monkeypatch.setattr(MemoryFile, "write", interrupted)
    try:
        writer.scalar("loss", 0, 1)
    except SystemExit:
        assert exits
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert events.scalars(writer.path)["step"].tolist() == [1, 2]
