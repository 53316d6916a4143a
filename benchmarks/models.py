"""Models."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Row, race


def run(folder: Path) -> Iterator[Row]:
    model = Path(__file__).parent.parent / "tests/fixtures/models/tf2"
    commands = (
        ["-m", "tfproto", "show", model],
        ["-m", "tensorflow.python.tools.saved_model_cli", "show", "--all", "--dir", model],
    )
    ours, peer = (
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True)
        for command in commands
    )
    yield Row(
        "`tfproto show`, whole process", "`saved_model_cli show --all`", *race(ours, peer, rounds=3), 10
    )
