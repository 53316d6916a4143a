"""The fuzz targets, on their seeds and on each input that has broken one."""

import pytest

from tests import fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_only_tfproto_errors_escape(target):
    kept = [path.read_bytes() for path in fuzz.INPUTS.glob(f"{target}-*")]
    inputs = fuzz.seeds(target) + kept
    assert inputs
    for data in inputs:
        fuzz.attempt(target, data)


def test_the_string_seed_gets_past_the_checksum_of_its_lengths():
    assert fuzz.string_payload(fuzz.STRINGS) == [b"ab", b"", b"c" * 130]


def test_the_targets_can_be_listed(capsys):
    fuzz.main(["--list"])
    assert capsys.readouterr().out.split() == list(fuzz.TARGETS)
