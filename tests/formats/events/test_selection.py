"""Choosing tags and folders, and following values."""

import os
from itertools import islice

import pytest

from tests.formats.events.test_event_values import READERS, rows, session, tensor
from tests.formats.events.test_restarts import everything, restart, write_run
from tfproto import DecodeError, Event
from tfproto.formats import events

TAGS = ["train/loss", "train/a/b", "lr", "accuracy[top1]"]


def log(folder, tags=("loss",)):
    with events.Writer(folder) as writer:
        writer.write(Event(summary={"value": [{"tag": tag, "simple_value": 1} for tag in tags]}))
    return writer.path


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        (["train/*"], TAGS[:2]),
        (["lr", "*/loss"], ["train/loss", "lr"]),
        ("lr", ["lr"]),
        (["accuracy[top1]"], TAGS[3:]),
        (["LR", "train"], []),
        ([], []),
    ],
)
def test_tags_are_glob_patterns(tmp_path, tags, wanted):
    log(tmp_path, TAGS)
    assert events.scalars(tmp_path, tags=tags)["tag"].tolist() == wanted
    assert [each.tag for each in events.overview(tmp_path, tags=tags).tags] == sorted(wanted)
    found = [[value.tag for value in event.summary.value] for event in events.read(tmp_path, tags=tags)]
    assert found == ([wanted] if wanted else [])
    assert [value.tag for value in islice(events.follow(tmp_path, tags=tags), len(wanted))] == wanted


def test_every_reader_takes_tags_and_passes_over_the_faults_of_others(tmp_path):
    odd = [tensor(f"odd {plugin}", [[[1, 2]]], plugin) for plugin in READERS]
    write_run(tmp_path, [*everything(0), Event(summary={"value": odd})])
    for read, tag in zip(READERS.values(), ["loss", "weights", "input", "speech", "note"], strict=True):
        assert read(tmp_path, tags=["[!o]*"])["tag"].tolist() == [tag]
    assert [item.tag for item in events.media(tmp_path, tags=["speech"])] == ["speech"]


def test_runs_of_several_folders_are_named_from_the_folder_that_holds_them(tmp_path, monkeypatch):
    first, _ = log(tmp_path / "old/a/train"), log(tmp_path / "new/a/train")
    log(tmp_path / "other")
    monkeypatch.chdir(tmp_path / "new")
    for given in ([tmp_path / "old/a", tmp_path / "new"], ("../old", "a", "a/train"), [first, "a/*"]):
        assert events.scalars(given)["run"].tolist() == ["old/a/train", "new/a/train"]
        assert [value.run for value in islice(events.follow(given), 2)] == ["old/a/train", "new/a/train"]
        assert len(events.log_files(given)) == 2
    assert events.scalars(["a"])["run"].tolist() == ["train"]
    with pytest.raises(FileNotFoundError, match="mistyped"):
        events.scalars(["a", "mistyped"])


def test_runs_of_different_stores_have_their_whole_paths(tmp_path):
    folders = [str(tmp_path), f"memory://{os.urandom(8).hex()}/train"]
    for folder in folders:
        log(folder)
    assert events.scalars(folders)["run"].tolist() == folders


def test_following_gives_what_the_readers_give(tmp_path):
    extra = Event(summary={"value": [session(rate=1), tensor("curve", [1], "pr_curves")]})
    write_run(tmp_path / "a", [*everything(3), extra])
    *values, settings, curve = islice(events.follow(tmp_path), 7)
    assert [value.kind for value in values] == ["scalar", "histogram", "image", "audio", "text"]
    for value, read in zip(values, READERS.values(), strict=True):
        assert repr([(*value[:4], value.value)]) == repr(rows(read(tmp_path)))
    assert (settings.kind, settings.value) == ("hparams", {"rate": 1})
    assert (curve.kind, curve.value) == ("pr_curves", extra.summary.value[1])


@pytest.mark.parametrize("pattern", ["", "*"])
def test_following_finds_new_runs_and_values_and_purges_nothing(tmp_path, pattern):
    with events.Writer(tmp_path / "first") as writer:
        writer.scalar("loss", 1, 0)
        arriving = events.follow(tmp_path / pattern, poll_interval=0)
        assert next(arriving).run == "first"
        log(tmp_path / "second")
        assert next(arriving).run == "second"
        writer.write(restart(0))
        writer.scalar("loss", 2, 0)
        assert next(arriving).value == 2


def test_following_refuses_an_odd_value_or_warns_once_for_its_tag(tmp_path):
    odd = Event(summary={"value": [tensor("vector", [1, 2], "scalars")]})
    write_run(tmp_path, [odd, odd, *everything(0)])
    with pytest.raises(DecodeError, match="strict=False"):
        next(events.follow(tmp_path))
    with pytest.warns(events.OddValueWarning, match="vector") as caught:
        assert next(events.follow(tmp_path, strict=False)).tag == "loss"
    assert len(caught) == 1
