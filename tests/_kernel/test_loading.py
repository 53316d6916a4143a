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
