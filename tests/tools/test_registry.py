"""The command that collects op lists. A stand-in for the probe answers, except in the live test."""

import gzip
import json
import shutil

import pytest

from tests import corpus
from tools import command, registry

DATA = "src/tfproto/formats/ops/releases.json.gz"


@pytest.fixture
def root(tmp_path):
    (tmp_path / DATA).parent.mkdir(parents=True)
    (tmp_path / "protos").mkdir()
    shutil.copy(corpus.ROOT / "protos/lock.json", tmp_path / "protos")
    return tmp_path


def test_a_release_added_between_others_leaves_only_differences(root, monkeypatch):
    lists = {"2.8": {"A": "01", "B": "02"}, "2.9": {"A": "01", "C": "03"}, "2.10": {"A": "04", "B": "02"}}
    for release in ("2.10", "2.8", "2.9"):
        found = {"version": f"{release}.1", "ops": lists[release]}
        monkeypatch.setattr(registry, "_probe", lambda python, found=found: found)
        assert command.main(root, ["ops", release]) == 0
    stored = json.loads(gzip.decompress((root / DATA).read_bytes()))
    assert [(release, entry["ops"]) for release, entry in stored.items()] == [
        ("2.8", {"A": "01", "B": "02"}),
        ("2.9", {"B": None, "C": "03"}),
        ("2.10", {"A": "04", "B": "02", "C": None}),
    ]


@pytest.mark.parametrize(
    ("arguments", "text"), [(["2.4.1"], "without its patch"), ([], "not the pinned release")]
)
def test_a_refusal_writes_nothing(root, monkeypatch, capsys, arguments, text):
    monkeypatch.setattr(registry, "_probe", lambda python: {"version": "2.0.0", "ops": {}})
    assert command.main(root, ["ops", *arguments]) == 1
    assert text in capsys.readouterr().err
    assert not (root / DATA).exists()


@pytest.mark.live
def test_the_installed_tensorflow_gives_what_is_stored(root):
    shutil.copy(corpus.ROOT / DATA, root / DATA)
    assert command.main(root, ["ops"]) == 0
    assert gzip.decompress((root / DATA).read_bytes()) == gzip.decompress((corpus.ROOT / DATA).read_bytes())
