"""Print the tables of docs/performance.md."""

import argparse
import compileall
import importlib
import importlib.metadata
import os
import platform
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stdout
from pathlib import Path

import tfproto

GROUPS = [
    "core",
    "loading",
    "codec",
    "values",
    "tensors",
    "checkpoints",
    "weights",
    "records",
    "files",
    "command",
    "datasets",
    "events",
    "tfds",
    "models",
    "graphs",
    "serving",
    "stores",
    "scaling",
]
RATIOS = "| Job | Peer | Our time | Peer's time | Ratio (range) |\n|---|---|--:|--:|--:|"


def print_group(group: str) -> None:
    module = importlib.import_module(f"benchmarks.{group}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n\n{getattr(module, 'HEADER', RATIOS)}")
    table = sys.stdout
    with (
        tempfile.TemporaryDirectory() as folder,
        redirect_stdout(sys.stderr),
    ):  # Some peers print their progress.
        for row in module.run(Path(folder)):
            print(row, file=table, flush=True)


def cache_bytecode(folder: str) -> None:
    """pip compiles what it installs, but other installers do not, and then each process would time the compiler."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = folder
    sys.dont_write_bytecode = False
    compileall.compile_dir(Path(tfproto.__file__).parent, quiet=2)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of: {', '.join(GROUPS)}; by default all"
    )
    groups = parser.parse_args().groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("protobuf", "numpy", "tensorflow-cpu")
    )
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {versions}.")
    failed = []
    for group in groups:
        start = time.perf_counter()
        try:
            print_group(group)
        except Exception:
            traceback.print_exc()
            failed.append(group)
        print(f"{group}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"These groups failed: {', '.join(failed)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        cache_bytecode(cache)
        main()
