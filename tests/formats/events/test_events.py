import gzip
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fsspec
import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests._kernel.both_paths import outcome
from tests.digests import digest
from tests.formats.handmade import record
from tfproto import DebugEvent, Event
from tfproto.formats import events, records

LOGS = corpus.FIXTURES / "events"
START = record(Event(wall_time=1, file_version="brain.Event:2").to_bytes())


def simple(step):
    return record(Event(step=step, summary={"value": [{"tag": "t", "simple_value": step}]}).to_bytes())


@corpus.each("events")
def test_events_read_as_tensorflow_reads_them(path, expected):
    found = list(events.read(path))
    assert [(e.wall_time, e.step, e.what_case()) for e in found] == [
        (e["wall_time"], e["step"], e["kind"]) for e in expected
    ]
    table = events.scalars(path)
    wanted = [
        (e, v)
        for e in expected
        for v in e["values"]
        if v["kind"] == "simple_value" or v["plugin"] == "scalars"
    ]
    assert list(zip(table["tag"], table["step"], table["wall_time"], strict=True)) == [
        (v["tag"], e["step"], e["wall_time"]) for e, v in wanted
    ]
    for value, (_, item) in zip(table["value"], wanted, strict=True):
        assert item["value"] == (
            value if item["kind"] == "simple_value" else digest(np.array(value, item["value"]["dtype"]))
        )


def test_scalars_of_several_runs_go_straight_into_pandas(tmp_path):
    logs = shutil.copytree(LOGS, tmp_path / "logs [1]")
    (logs / "tf1/._events.out.tfevents.1.host").write_bytes(b"\0\5\x16\7" * 10)
    for pointer in (logs, f"{logs}/tf*"):
        frame = pandas.DataFrame(events.scalars(pointer))
        assert list(frame.columns) == ["run", "tag", "step", "wall_time", "value"]
        assert frame.groupby(["run", "tag"]).value.max().to_dict() == {
            ("tf1", "accuracy"): 0.5,
            ("tf2", "loss"): 1.0,
        }
    assert set(events.scalars(logs / "tf1")["run"]) == {"."}
    with pytest.raises(FileNotFoundError, match="No event log"):
        events.scalars(corpus.FIXTURES / "records")


@pytest.mark.parametrize("cut", [3, 20])
def test_a_half_written_record_warns_once(tmp_path, cut):
    (tmp_path / "log").write_bytes(simple(1) + simple(2)[:cut])
    with pytest.warns(events.IncompleteLogWarning) as caught:
        assert events.scalars(tmp_path / "log")["step"].tolist() == [1]
    assert len(caught) == 1


@given(st.integers(0, 150), st.integers(0, 2), st.binary(max_size=1), st.sampled_from([10, 1000]))
def test_a_small_log_reads_alike_in_a_folder_and_by_name(place, lost, added, max_size):
    data = START + simple(1) + simple(2)
    log = "memory://small/events.out.tfevents.1"
    fsspec.filesystem("memory").pipe(log, data[:place] + added + data[place + lost :])

    def result(path):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = outcome(lambda: events.scalars(path, max_size=max_size), tfproto.Error)
        return found, [str(each.message) for each in caught]

    assert result("memory://small") == result(log)


@pytest.mark.parametrize("follow", [False, True])
def test_corruption_is_an_error_even_in_the_last_record(tmp_path, follow):
    (tmp_path / "log").write_bytes(simple(1) + simple(2)[:-1] + b"?")
    with pytest.raises(tfproto.ChecksumError):
        list(events.read(tmp_path / "log", follow=follow))


@pytest.mark.parametrize("read", [events.scalars, events.overview, events.texts])
@pytest.mark.parametrize(
    "bad", [b"\x0a", b"\x2a\x03\x0a\x01\xff", b"\x2a\x04\x0a\x02\x0a\x05", b"\x0f" * 5000]
)
def test_a_record_that_is_no_event_is_an_error_with_its_place(tmp_path, read, bad):
    (tmp_path / "log").write_bytes(simple(1) + record(bad) + simple(2))
    with pytest.raises(tfproto.DecodeError, match=f"index 1, offset {len(simple(1))}"):
        read(tmp_path / "log")


def test_logs_are_known_by_content_and_other_files_hide_nothing(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/renamed.bin").write_bytes(START + simple(1))
    (tmp_path / "run/zipped.tfevents.gz").write_bytes(gzip.compress(START + simple(2)))
    (tmp_path / "run/events.out.tfevents.1.json").write_text('{"loss": [1, 2, 3]}')
    (tmp_path / "run/tfevents.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (tmp_path / "run/latest").symlink_to("nowhere")
    # What the debugger writes into a log folder parses as an Event, with a time and a graph.
    records.write(tmp_path / "run/tfdbg_events.1.source_files", [DebugEvent(wall_time=1, source_file={})])
    records.write(tmp_path / "run/tfevents.tfrecord", [b"\x0a\x00"])
    for pointer in (tmp_path, f"{tmp_path}/run/*", f"{tmp_path}/**"):
        assert events.scalars(pointer)["step"].tolist() == [1, 2]
        assert len(events.log_files(pointer)) == 2


@pytest.mark.parametrize("position", [0, 9, 20])
def test_a_log_with_a_damaged_start_is_still_an_error(tmp_path, position):
    (tmp_path / "a.tfevents").write_bytes(START + simple(1))
    damaged = bytearray(START + simple(2))
    damaged[position] ^= 0xFF
    (tmp_path / "b.tfevents").write_bytes(damaged)
    with pytest.raises(tfproto.ChecksumError, match=r"b\.tfevents"):
        events.scalars(tmp_path)


@pytest.mark.parametrize(
    "read", [events.scalars, events.texts, events.hparams, lambda path: list(events.read(path))]
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.tfevents", bytes(4096)),
        ("b.tfevents", b"version https://git-lfs.github.com/spec/v1\n"),
        *(
            ("events.out.tfevents.2.host", content)
            for content in (
                bytes(4096),
                bytes(range(256)),
                b"<html>Not found</html>",
                b"Not found",
                record(b"\xff"),
            )
        ),
    ],
    ids=lambda value: repr(value)[:14],
)
def test_a_destroyed_log_in_a_folder_is_an_error(tmp_path, read, name, content):
    (tmp_path / "a.tfevents").write_bytes(simple(1))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(tfproto.DecodeError, match=name):
        read(tmp_path)


@pytest.mark.parametrize("name", ["b.tfevents", "events.out.tfevents.2.host"])
def test_a_link_to_a_log_that_is_gone_is_an_error(tmp_path, name):
    (tmp_path / "a.tfevents").write_bytes(simple(1))
    (tmp_path / name).symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match=name):
        events.scalars(tmp_path)


@pytest.mark.parametrize("size", [1, 11, 20])
def test_a_log_that_has_only_begun_is_not_destroyed(tmp_path, size):
    (tmp_path / "events.out.tfevents.1").write_bytes(START + simple(1))
    (tmp_path / "events.out.tfevents.2").write_bytes(START[:size])
    with pytest.warns(events.IncompleteLogWarning):
        assert events.scalars(tmp_path)["step"].tolist() == [1]


@pytest.mark.parametrize("read", [events.read, events.media, partial(events.read, follow=True)])
def test_iterators_check_their_arguments_at_once(tmp_path, read):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "mistyped")
    with pytest.raises(TypeError):
        read(LOGS, max_size="1")


def test_runs_are_named_alike_at_a_url(tmp_path):
    for root in (tmp_path, f"memory://{tmp_path.name}"):
        for run in ("a/train", "a/test", "b"):
            with events.Writer(f"{root}/{run}") as writer:
                writer.scalar("t", 1, 1)
        assert events.scalars(root)["run"].tolist() == ["a/test", "a/train", "b"]
        assert events.scalars(f"{root}/a/*/*")["run"].tolist() == ["test", "train"]
        assert events.scalars(writer.path)["run"].tolist() == ["."]


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_threads_may_share_a_writer(tmp_path, scheme):
    with events.Writer(f"{scheme}{tmp_path}") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: writer.scalar("t" * 20_000, step, step), range(300)))
    assert sorted(events.scalars(writer.path)["step"]) == list(range(300))
    with pytest.raises(ValueError, match="closed"):
        writer.scalar("t", 1, 1)


FORKING = """
import os, sys, threading
from tfproto.formats import events

with events.Writer(sys.argv[1]) as writer:
    busy = threading.Thread(target=lambda: [writer.scalar("parent", 0, step) for step in range(2000)])
    busy.start()
    for child in range(4):
        if not os.fork():
            if child % 2:
                writer.scalar("child", 0, child)
            sys.exit()
    busy.join()
    assert [os.wait()[1] for _ in range(4)] == [0] * 4
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_forked_child_writes_a_log_of_its_own(tmp_path):
    subprocess.run([sys.executable, "-c", FORKING, tmp_path], check=True, timeout=60)
    table = events.scalars(tmp_path)
    assert table["step"][table["tag"] == "parent"].tolist() == list(range(2000))
    assert sorted(table["step"][table["tag"] == "child"]) == [1, 3]
    assert len(events.log_files(tmp_path)) == 3


@pytest.mark.live
def test_tensorboard_loads_what_we_log_while_we_log(tmp_path):
    from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

    with events.Writer(tmp_path / "run") as writer:
        for step in range(3):
            writer.scalar("loss", np.float32(step / 2), np.int64(step), wall_time=10 + step)
        loaded = event_accumulator.EventAccumulator(str(tmp_path / "run")).Reload().Scalars("loss")
    assert [(each.wall_time, each.step, each.value) for each in loaded] == [
        (10, 0, 0),
        (11, 1, 0.5),
        (12, 2, 1),
    ]
    assert list(
        plugin_event_accumulator.EventAccumulator(str(tmp_path / "run"))
        .Reload()
        .PluginTagToContent("scalars")
    ) == ["loss"]
