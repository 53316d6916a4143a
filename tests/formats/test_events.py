import shutil
import threading

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats.handmade import record
from tfproto import Event
from tfproto.formats import events, records, tensors

LOGS = corpus.FIXTURES / "events"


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
    with pytest.raises(FileNotFoundError, match="tfevents"):
        events.scalars(corpus.FIXTURES / "records")


def test_metadata_counts_for_a_tags_later_values(tmp_path):
    def tensor(value, **metadata):
        return record(
            Event(
                summary={"value": [{"tag": "t", "tensor": tensors.from_numpy(value), **metadata}]}
            ).to_bytes()
        )

    log = tensor(1, metadata={"plugin_data": {"plugin_name": "scalars"}}) + tensor(0.1)
    (tmp_path / "log").write_bytes(log)
    assert events.scalars(tmp_path / "log")["value"].tolist() == [1, 0.1]
    (tmp_path / "log").write_bytes(log + tensor([1, 2]))
    with pytest.raises(tfproto.DecodeError, match=r"scalar 't'.*index 2"):
        events.scalars(tmp_path / "log")


@pytest.mark.parametrize("cut", [3, 20])
def test_a_half_written_record_warns_once(tmp_path, cut):
    (tmp_path / "log").write_bytes(simple(1) + simple(2)[:cut])
    with pytest.warns(events.IncompleteLogWarning) as caught:
        assert events.scalars(tmp_path / "log")["step"].tolist() == [1]
    assert len(caught) == 1


@pytest.mark.parametrize("follow", [False, True])
def test_corruption_is_an_error_even_in_the_last_record(tmp_path, follow):
    (tmp_path / "log").write_bytes(simple(1) + simple(2)[:-1] + b"?")
    with pytest.raises(tfproto.ChecksumError):
        list(events.read(tmp_path / "log", follow=follow))


def test_following_resumes_in_a_record_and_finds_new_files(tmp_path):
    (log := tmp_path / "a.tfevents").write_bytes(simple(1) + simple(2)[:15])
    arriving = events.read(tmp_path, follow=True, poll_interval=0.01)
    assert next(arriving).step == 1
    with open(log, "ab", 0) as file:
        threading.Timer(0.05, file.write, [simple(2)[15:]]).start()
        assert next(arriving).step == 2
    (tmp_path / "b.tfevents").write_bytes(simple(3))
    assert next(arriving).step == 3
    log.write_bytes(b"")
    with pytest.raises(tfproto.TruncatedError):
        next(arriving)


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


def summary_of(tag, kind, value):
    if kind == "simple":
        return {"tag": tag, "simple_value": value}
    return {
        "tag": tag,
        "tensor": tensors.from_numpy(value, kind),
        "metadata": {"plugin_data": {"plugin_name": "scalars"}},
    }


VALUES = st.tuples(
    st.sampled_from(["a", "b", "\0\0\0\0"]),
    st.sampled_from(["simple", "float32", "float64"]),
    st.sampled_from([0, 1]) | st.floats(width=32),
)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 300, -1, 2**62]),
            st.sampled_from([0, 1.5]),
            st.lists(VALUES, min_size=1, max_size=2),
        ),
        max_size=30,
    )
)
def test_summaries_read_by_template_equal_what_was_logged(logged):
    log = [
        Event(step=step, wall_time=time, summary={"value": [summary_of(*v) for v in values]})
        for step, time, values in logged
    ]
    records.write("memory://templates/log", log * 2)
    table = events.scalars("memory://templates/log")
    found = zip(*(table[name].tolist() for name in ("step", "wall_time", "tag", "value")), strict=True)
    wanted = [
        (step, float(time), tag, float(value))
        for step, time, values in logged * 2
        for tag, _, value in values
    ]
    assert repr(list(found)) == repr(wanted)


def test_a_histogram_may_share_a_scalars_tag(tmp_path):
    histogram = summary_of("w", "float64", [1, 2]) | {
        "metadata": {"plugin_data": {"plugin_name": "histograms"}}
    }
    records.write(
        tmp_path / "log",
        [Event(summary={"value": [value]}) for value in (summary_of("w", "float32", 3), histogram)],
    )
    assert events.scalars(tmp_path / "log")["value"].tolist() == [3]
