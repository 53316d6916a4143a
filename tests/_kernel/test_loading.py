"""The kernel loads by itself, and an install without it says so."""

import os
import subprocess
import sys

import pytest

from tfproto import _kernel


def run(code, **variables):
    environment = {**os.environ, "TFPROTO_NO_KERNEL": "", **variables}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.skipif(not _kernel.loops, reason="the kernel is not in use")
def test_it_loads_without_numpy_and_leaves_the_gil_as_it_was():
    run("""
import sys
sys.modules["numpy"] = None
gil = getattr(sys, "_is_gil_enabled", lambda: True)
import google.protobuf.message_factory
before = gil()
from tfproto import _kernel
assert _kernel.loops and gil() == before
""")


@pytest.mark.parametrize(
    "job",
    [
        "tfproto.OpDef.from_text('#' * 16384 * size)",
        "tfproto.OpDef(name='a' * 16384 * size).to_json()",
        "from tfproto.formats import records; records.write(file := io.BytesIO(), [bytes(16384)] * size)\n"
        "list(records.read(io.BytesIO(file.getvalue())))",
        "from tfproto.formats import records; records.write('memory://a', [bytes(16384)])\n"
        "source = records.open('memory://a'); [source.__getitems__([0]) for _ in range(size)]",
    ],
)
def test_a_missing_kernel_is_noted_once_and_only_for_large_data(job):
    start = """
import io, sys, warnings
warnings.simplefilter("always")
sys.modules["tfproto._kernel._loops"] = None
import tfproto
"""
    notes = [run(f"{start}size = {size}\n{job}").count("kernel is missing") for size in (10, 1500)]
    assert notes == [0, 1]
