"""Run Python in a process of its own."""

import subprocess
import sys


def run(*arguments, python=sys.executable, check=True, **options):
    result = subprocess.run(
        [python, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
