"""Print the tables of docs/performance.md."""

import argparse
import importlib
import importlib.metadata
import os
import platform
import tempfile
from pathlib import Path

GROUPS = [
    "core",
    "values",
    "tensors",
    "checkpoints",
    "weights",
    "records",
    "files",
    "datasets",
    "events",
    "tfds",
    "models",
    "graphs",
    "serving",
    "stores",
    "scaling",
]
RATIOS = "| Job | Peer | Our time | Peer's time | Ratio (range) | Target |\n|---|---|--:|--:|--:|---|"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of: {', '.join(GROUPS)}; by default all")
groups = parser.parse_args().groups or GROUPS
if unknown := set(groups) - set(GROUPS):
    parser.error(f"no such group: {', '.join(unknown)}")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

versions = ", ".join(
    f"{name} {importlib.metadata.version(name)}" for name in ("protobuf", "numpy", "tensorflow-cpu")
)
print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {versions}.")
for group in groups:
    module = importlib.import_module(f"benchmarks.{group}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n\n{getattr(module, 'HEADER', RATIOS)}")
    with tempfile.TemporaryDirectory() as folder:
        for row in module.run(Path(folder)):
            print(row, flush=True)
