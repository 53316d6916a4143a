"""Images and audio are written as files, all or none."""

import os

import pytest

import tfproto
from tests.formats.handmade import record
from tfproto import Event
from tfproto.formats import events, files


@pytest.fixture
def log(tmp_path):
    with events.Writer(tmp_path / "logs") as writer:
        for step in range(3):
            image = {"encoded_image_string": b"GIF8 %d" % step}
            writer.write(Event(step=step, summary={"value": [{"tag": "x", "image": image}]}))
    return writer.path


def contents(folder):
    return {path.name: path.is_dir() or path.read_bytes() for path in folder.iterdir()}


def test_a_name_that_is_taken_stops_all_of_them(tmp_path, log):
    (out := tmp_path / "out").mkdir()
    (out / "x_2_0.gif").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="force=True"):
        files.write_media(log, out)
    assert contents(out) == {"x_2_0.gif": b"mine"}
    assert len(files.write_media(log, out, force=True)) == 3
    assert contents(out) == {f"x_{step}_0.gif": b"GIF8 %d" % step for step in range(3)}


def test_a_folder_is_never_replaced(tmp_path, log):
    (tmp_path / "out/x_1_0.gif").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="folder"):
        files.write_media(log, tmp_path / "out", force=True)
    assert contents(tmp_path / "out") == {"x_1_0.gif": True}


def test_damage_further_on_leaves_not_even_the_folder(tmp_path, log):
    with open(log, "ab") as file:
        file.write(record(b"\xff"))
    with pytest.raises(tfproto.DecodeError):
        files.write_media(log, tmp_path / "deep/out")
    assert os.listdir(tmp_path) == ["logs"]


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_brings_back_the_old_files(tmp_path, log, monkeypatch, failing):
    (out := tmp_path / "out").mkdir()
    before = {"x_0_0.gif": b"first", "x_2_0.gif": b"last"}
    for name, data in before.items():
        (out / name).write_bytes(data)
    calls, replace = iter(range(99)), os.replace

    def flaky(*paths):
        if next(calls) == failing:
            raise OSError("the disk is failing")
        replace(*paths)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(OSError, match="failing"):
        files.write_media(log, out, force=True)
    assert contents(out) == before


def test_they_may_be_replaced_at_a_url(tmp_path, log):
    out = f"memory://{tmp_path.name}"
    assert files.write_media(log, out, limit=1) == [f"{out}/x_0_0.gif"]
    assert files.write_media(log, out, force=True) == [f"{out}/x_{step}_0.gif" for step in range(3)]
