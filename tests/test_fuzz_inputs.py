"""The fuzz targets, on their seeds and on each input that has broken one."""

from pathlib import Path

import pytest

from tests import fuzz


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_only_tfproto_errors_escape(target):
    kept = [path.read_bytes() for path in Path(__file__).with_name("fuzz_inputs").glob(f"{target}-*")]
    inputs = fuzz.seeds(target) + kept
    assert inputs
    for data in inputs:
        fuzz.attempt(target, data)
