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
    log("sweep/b", session(rate=0.01), session(layers=3))
    log("sweep/b/validation", loss=[3, 0.25])
    log("sweep/c", loss=[1.5])
    assert [line.split() for line in command("show sweep").splitlines()] == [
        ["sweep:", "event", "log,", "3", "runs"],
        ["run", "layers", "rate", "seed", "loss", "validation:", "loss"],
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


def test_purged_steps_are_given_on_request(command):
    log("run", {"tag": "x", "image": {"encoded_image_string": b"GIF8"}}, loss=[1, 2])
    with events.Writer("run") as writer:
        writer.write(Event(session_log={"status": "START"}))
        writer.scalar("loss", 3, 0)
    assert command("cat run --csv").count("loss") == 1
    assert command("cat run --csv --purged").count("loss") == command("cat run").count("loss") == 3
    assert "wrote 0 files" in command("cat run --out media")
    assert "wrote 1 file" in command("cat run --out media --purged")


@pytest.mark.filterwarnings("always::tfproto.errors.OddValueWarning")
def test_an_odd_value_names_the_flag_that_passes_it(command):
    log("run", tensor("vector", [1, 2], "scalars"), loss=[1])
    assert "--no-strict" in command("cat run --csv", status=1)
    for line in ("cat run --csv --no-strict", "show run"):
        assert "loss" in command(line)
        assert "left out 1 value: scalar 'vector'" in command.err
