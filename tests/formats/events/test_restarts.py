"""A restart's marker purges the earlier values of each tag, from the step that the tag logs again."""

import os
import random
import threading
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests.formats.events.test_event_values import READERS, rows, session, tensor
from tfproto import Event
from tfproto.formats import events, files, records

VERSION = Event(wall_time=0.5, file_version="brain.Event:2")


def restart(step):
    return Event(step=step, session_log={"status": "START"})


def everything(*steps):
    values = [
        {"tag": "loss", "simple_value": 1},
        tensor("weights", [[0, 1, 2]], "histograms"),
        tensor("input", ["1", "1", "png"], "images"),
        tensor("speech", [["wav", ""]], "audio"),
        tensor("note", "fine", "text"),
    ]
    return [Event(step=step, summary={"value": values}) for step in steps]


def write_run(folder, *logs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, log in enumerate(logs):
        records.write(folder / f"events.out.tfevents.{number}", [VERSION, *log])
    return folder


def steps_by(name, logdir, **options):
    if name == "read":
        return [event.step for event in events.read(logdir, **options) if event.HasField("summary")]
    if name == "media":
        return [item.step for item in events.media(logdir, **options) if item.kind == "image"]
    table = (
        events.overview(logdir, **options).scalars if name == "overview" else READERS[name](logdir, **options)
    )
    return table["step"].tolist()


@pytest.mark.parametrize("name", [*READERS, "overview", "media", "read"])
def test_every_reader_leaves_out_purged_steps_unless_asked(tmp_path, name):
    stop = Event(session_log={"status": "STOP"})
    write_run(
        tmp_path / "a",
        everything(0, 1, 2, 3),
        [restart(2), *everything(2, 4), restart(4), *everything(4), restart(3), *everything(5), stop],
    )
    write_run(tmp_path / "b", everything(7, 7, 6))
    assert steps_by(name, tmp_path) == [0, 1, 2, 4, 5, 7, 7, 6]
    assert steps_by(name, tmp_path, purged=True) == [0, 1, 2, 3, 2, 4, 4, 5, 7, 7, 6]


def loss_and_accuracy(epochs):
    for epoch in epochs:
        for step in range(10 * epoch, 10 * epoch + 10):
            yield Event(step=step, summary={"value": [{"tag": "loss", "simple_value": 1}]})
        yield Event(step=epoch, summary={"value": [{"tag": "accuracy", "simple_value": 1}]})


@pytest.mark.parametrize("name", ["scalars", "read"])
@pytest.mark.parametrize("resumed", [2, 3])
def test_a_marker_that_counts_epochs_spares_the_iterations_before_it(tmp_path, name, resumed):
    write_run(
        tmp_path, loss_and_accuracy(range(3)), [restart(resumed), *loss_and_accuracy(range(resumed, 4))]
    )
    assert steps_by(name, tmp_path, tags=["loss"]) == list(range(40))
    assert steps_by(name, tmp_path, tags=["accuracy"]) == list(range(4))


def is_purged(log, position, tag):
    """The rule, as the docs word it."""
    for later, (tags, marked) in enumerate(log[position:], position):
        again = [step for others, step in log[later:] if tag in others]
        if not tags and again and log[position][1] >= max(marked, again[0]):
            return True
    return False


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["", "a", "b", "ab"]), st.integers(0, 4)), max_size=12))
def test_each_tag_is_purged_from_the_step_that_it_logs_again(log):
    path = f"memory://{os.urandom(8).hex()}/events.out.tfevents.0"
    stored = [
        Event(step=step, summary={"value": [{"tag": tag, "simple_value": number} for tag in tags]})
        if tags
        else restart(step)
        for number, (tags, step) in enumerate(log)
    ]
    records.write(path, [VERSION, *stored])
    kept = [(tag, n) for n, (tags, _) in enumerate(log) for tag in tags if not is_purged(log, n, tag)]
    assert rows(events.scalars(path), "tag", "value") == kept
    assert [
        (each.tag, each.simple_value) for event in events.read(path) for each in event.summary.value
    ] == kept


def test_what_a_purged_value_said_of_its_tag_still_counts_and_its_faults_do_not(tmp_path):
    first = [tensor("t", 1.0, "scalars"), tensor("t", [1, 2], "scalars"), tensor("u", 1, "text")]
    write_run(
        tmp_path,
        [Event(summary={"value": first})],
        [restart(0), Event(summary={"value": [tensor("t", 2.0), tensor("u", "fine")]})],
    )
    assert events.scalars(tmp_path)["value"].tolist() == [2]
    assert events.texts(tmp_path)["value"].tolist() == ["fine"]
    assert [tag[1:4] for tag in events.overview(tmp_path).tags] == [("t", "scalar", 1), ("u", "text", 1)]


def test_hyperparameters_and_graphs_outlast_a_restart(tmp_path):
    lasting = [Event(summary={"value": [session(rate=1)]}), Event(graph_def=b"")]
    write_run(tmp_path, lasting, [restart(0), *lasting])
    assert events.hparams(tmp_path) == {".": {"rate": 1}}
    assert [tag.kind for tag in events.overview(tmp_path).tags] == ["hparams"]
    assert list(events.read(tmp_path)) == [VERSION, *lasting, VERSION, restart(0), *lasting]


def test_converting_keeps_every_event(tmp_path):
    logs = [everything(0, 1), [restart(1), *everything(1)]]
    files.convert(write_run(tmp_path / "run", *logs), tmp_path / "all.tfrecord")
    assert list(records.read(tmp_path / "all.tfrecord", Event)) == [VERSION, *logs[0], VERSION, *logs[1]]


def test_following_gives_every_event(tmp_path):
    log = [*everything(0, 1), restart(1)]
    arriving = events.read(write_run(tmp_path, log), follow=True)
    assert [next(arriving) for _ in range(4)] == [VERSION, *log]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_a_pipe_is_refused_only_once_a_given_step_is_purged(tmp_path):
    def piped(name, *log):
        data = (write_run(tmp_path, log) / "events.out.tfevents.0").read_bytes()
        os.mkfifo(pipe := tmp_path / name)
        threading.Thread(target=partial(pipe.write_bytes, data)).start()
        return pipe

    assert steps_by("read", piped("a", restart(0), *everything(0), restart(1), *everything(1))) == [0, 1]
    assert steps_by("scalars", piped("b", *everything(0, 1), restart(1), *everything(1))) == [0, 1]
    with pytest.raises(tfproto.errors.UsageError, match="purged=True"):
        steps_by("read", piped("c", *everything(0, 1), restart(1), *everything(1)))


@pytest.mark.live
@pytest.mark.parametrize("seed", range(20))
def test_tensorboard_purges_the_same_values(tmp_path, seed):
    from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

    draw = random.Random(seed)

    # The two agree where every tag counts what the marker counts, and is logged again at the marker's step.
    def event(tag, step):
        return Event(step=step, summary={"value": [{"tag": tag, "simple_value": draw.randrange(1000)}]})

    logs = [[], [], []]
    for log in logs:
        for _ in range(draw.randrange(1, 20)):
            step = draw.randrange(-1, 12)
            if draw.random() < 0.1:
                log += [restart(step), event("a", step), event("b", step)]
            else:
                log.append(event(draw.choice("ab"), step))
    ours = rows(events.scalars(write_run(tmp_path, *logs)), "tag", "step", "value")
    summaries = [each for each in events.read(tmp_path) if each.HasField("summary")]
    assert [(v.tag, e.step, v.simple_value) for e in summaries for v in e.summary.value] == ours
    ours.sort(key=lambda row: row[0])
    loaded = event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert ours == [
        (tag, e.step, e.value) for tag in sorted(loaded.Tags()["scalars"]) for e in loaded.Scalars(tag)
    ]
    # TensorBoard's other Python loader takes a run's first marker for its start, so it is given one.
    write_run(tmp_path, [restart(0), *logs[0]], *logs[1:])
    loaded = plugin_event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    steps = [(tag, e.step) for tag in sorted(loaded.Tags()["tensors"]) for e in loaded.Tensors(tag)]
    assert [row[:2] for row in ours] == steps


@pytest.mark.live
def test_pytorchs_purge_step(tmp_path):
    pytest.importorskip("torch")
    from torch.utils.tensorboard import SummaryWriter

    for start, stop in ((None, 5), (2, 4)):
        with SummaryWriter(tmp_path, purge_step=start) as writer:
            for step in range(start or 0, stop):
                writer.add_scalar("loss", stop, step)
    assert rows(events.scalars(tmp_path), "step", "value") == [(0, 5), (1, 5), (2, 4), (3, 4)]
