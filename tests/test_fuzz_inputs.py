"""The fuzz targets, on their seeds and on each input that has broken one."""

import pytest

from tests import fuzz
from tfproto import _kernel


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_only_tfproto_errors_escape(target):
    kept = [path.read_bytes() for path in fuzz.INPUTS.glob(f"{target}-*")]
    inputs = fuzz.seeds(target) + kept
    assert inputs
    for data in inputs:
        fuzz.attempt(target, data)


@pytest.mark.skipif(not _kernel.loops, reason="the kernel is not in use")
def test_the_kernels_targets_reach_each_of_its_entry_points(monkeypatch):
    loops, reached = _kernel.loops, set()

    class Watched:
        def __getattr__(self, name):
            reached.add(name)
            return getattr(loops, name)

    monkeypatch.setattr(_kernel, "loops", Watched())
    for data in fuzz.seeds("kernel"):
        fuzz.attempt("kernel", data)
    own = {name for name, each in vars(loops).items() if getattr(each, "__module__", "").endswith("_loops")}
    assert reached == own - {"NumPy", "Walk", "Encoder"}  # Only the kernel makes those.


def test_the_string_seed_gets_past_the_checksum_of_its_lengths():
    assert fuzz.string_payload(fuzz.STRINGS) == [b"ab", b"", b"c" * 130]


def test_the_targets_can_be_listed(capsys):
    fuzz.main(["--list"])
    assert capsys.readouterr().out.split() == list(fuzz.TARGETS)
