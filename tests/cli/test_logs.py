"""What the command makes of sweeps, restarts and odd values."""

import json

import pytest

from tests.formats.events.test_event_values import session, tensor
from tfproto import Event
from tfproto.formats import events


def log(folder, *values, **scalars):
    with events.Writer(folder) as writer:
        writer.write(Event(summary={"value": values}))
        for tag, numbers in scalars.items():
            for step, number in enumerate(numbers):
                writer.scalar(tag, number, step)


def test_a_sweep_is_one_table(command):
    log("sweep/a", session(rate=0.1, seed=123456789), tensor("note", "fine", "text"), loss=[2, 0.5])
    log("sweep/b", session(rate=0.01, layers=3))
    log("sweep/b/validation", loss=[3, 0.25])
    log("sweep/c", loss=[1.5])
    assert [line.split() for line in command("show sweep").splitlines()] == [
        ["sweep:", "event", "log,", "3", "runs"],
        ["validation:"],
        ["run", "layers", "rate", "seed", "loss", "loss"],
        ["a", "-", "0.1", "123456789", "0.5", "-"],
        ["b", "3", "0.01", "-", "-", "0.25"],
        ["c", "-", "-", "-", "1.5", "-"],
        ["also", "logged:", "note", "(text)"],
    ]
    rows = json.loads(command("show sweep --json"))["sweep"]
    assert rows[1] == {
        "run": "b",
        "hparams": {"layers": 3, "rate": 0.01},
        "scalars": {"validation: loss": 0.25},
    }
    assert "layers=3.0, rate=0.01" in command("show sweep/b")


def sweep_rows(command):
    return {
        row["run"]: (row["hparams"], row["scalars"])
        for row in json.loads(command("show runs --json"))["sweep"]
    }


@pytest.mark.parametrize("folder", ["1700000000.25", "named"])
def test_pytorchs_settings_are_on_the_row_of_their_run(command, folder):
    for rate in (1, 2):
        log(f"runs/{rate}", loss=[9, rate / 4])
        log(f"runs/{rate}/{folder}", session(rate=rate), best=[rate], loss=[0])
    assert sweep_rows(command) == {
        str(rate): ({"rate": rate}, {"loss": rate / 4, "best": rate, "hparams: loss": 0}) for rate in (1, 2)
    }


def test_several_trials_of_one_writer_keep_their_own_rows(command):
    log("runs", loss=[5])
    for rate in (1, 2):
        log(f"runs/170000000{rate}.5", session(rate=rate), best=[rate])
    assert sweep_rows(command) == {
        ".": ({}, {"loss": 5}),
        "1700000001.5": ({"rate": 1}, {"best": 1}),
        "1700000002.5": ({"rate": 2}, {"best": 2}),
    }


@pytest.mark.parametrize("varying", [1, 15])
def test_a_wide_sweep_fits_100_columns_and_loses_nothing(command, monkeypatch, varying):
    monkeypatch.setenv("COLUMNS", "100")
    tags = [
        f"{part}/{name}" for part in ("train", "validation") for name in ["loss", *(c * 12 for c in "abcde")]
    ]
    for run in (1, 2):
        settings = {f"setting_{number:02}": run + 0.125 for number in range(varying)}
        values = {tag: [100 * run + number] for number, tag in enumerate(tags)}
        log(f"runs/Jan02_07-00-0{run}_host", session(seed=7, **settings), **values)
    lines = command("show runs").splitlines()
    assert max(map(len, lines)) <= 100 and lines[-1].strip() == "in every run: seed=7"
    rows = [line.split()[1:] for line in lines if "Jan02_07-00-01_host" in line]
    assert "1.125" in rows[0] and "100" in rows[0]
    cells = [cell for row in rows for cell in row]
    assert sorted(cells) == ["1.125"] * varying + [str(100 + number) for number in range(12)]


def test_purged_steps_are_given_on_request(command):
    log("run", {"tag": "x", "image": {"encoded_image_string": b"GIF8"}}, loss=[1, 2])
    with events.Writer("run") as writer:
        writer.write(Event(session_log={"status": "START"}))
        writer.scalar("loss", 3, 0)
        writer.write(Event(summary={"value": [{"tag": "x", "image": {"encoded_image_string": b"GIF8"}}]}))
    assert command("cat run --csv").count("loss") == 1
    assert command("cat run --csv --purged").count("loss") == command("cat run").count("loss") == 3
    assert "wrote 1 file" in command("cat run --out media")
    assert "wrote 2 files" in command("cat run --out all --purged")


@pytest.mark.filterwarnings("always::tfproto.errors.OddValueWarning")
def test_an_odd_value_names_the_flag_that_passes_it(command):
    log("run", tensor("vector", [1, 2], "scalars"), loss=[1])
    assert "--no-strict" in command("cat run --csv", status=1)
    for line in ("cat run --csv --no-strict", "show run"):
        assert "loss" in command(line)
        assert "left out 1 value: scalar 'vector'" in command.err
