"""Time and memory at the usual size, and at ten times that.

Each job runs in a process of its own, and later jobs read what earlier ones wrote.
"""

import os
import sys
import time
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

import tfproto
from benchmarks.timing import drain, duration, python
from tfproto.formats import checkpoints, events, examples, files, models, ops, records, snapshots

HEADER = (
    "| Job | Usual size | Time | Peak memory | Time at 10x | Peak memory at 10x |\n|---|---|--:|--:|--:|--:|"
)
MB = 10**6


def weights(scale: int) -> Iterator[tuple[str, np.ndarray]]:
    return ((f"w{i}", np.full(MB, i, np.float32)) for i in range(25 * scale))


def log(scale: int) -> None:
    with events.Writer("log") as writer:
        for step in range(100_000 * scale):
            writer.scalar("loss", step, step)


def graph(scale: int) -> None:
    nodes = tfproto.GraphDef()
    for i in range(10_000 * scale):
        nodes.node.add(name=f"n{i}", op="Neg", input=[f"n{i - 1}"]).attr["T"].type = tfproto.DT_FLOAT
    tfproto.save(nodes, "graph.pb")


OP = tfproto.OpDef(name="x" * 995)
EXAMPLE = examples.from_dict({"x": np.arange(240.0)}).to_bytes()
JOBS = {
    "`write_delimited` | 100 MB": lambda scale: tfproto.write_delimited("data", repeat(OP, 100_000 * scale)),
    "`read_delimited` | 100 MB": lambda scale: drain(tfproto.read_delimited("data", tfproto.OpDef)),
    "`records.write` | 100 MB": lambda scale: records.write("plain", repeat(EXAMPLE, 100_000 * scale)),
    "`records.open` | 100 MB": lambda scale: records.open("plain")[-1],
    "`read_batches` | 100 MB": lambda scale: drain(examples.read_batches("plain")),
    "`read_arrow` into `examples.write`, as gzip | 100 MB": lambda scale: examples.write(
        "packed", examples.read_arrow("plain"), compression="GZIP"
    ),
    "`read_batches` from gzip | 100 MB": lambda scale: drain(examples.read_batches("packed")),
    "`checkpoints.save` | 25 tensors of 4 MB": lambda scale: checkpoints.save("model", weights(scale)),
    "Read each tensor | 25 tensors of 4 MB": lambda scale: drain(checkpoints.open("model").values()),
    "Make and save one tensor | 100 MB": lambda scale: checkpoints.save(
        "large", {"w": np.ones(100 * MB * scale, "u1")}
    ),
    "`files.verify` that tensor | 100 MB": lambda scale: files.verify("large"),
    "`snapshots.save` | 100 MB": lambda scale: snapshots.save(
        "saved", repeat(np.ones(2500, "f4"), 10_000 * scale)
    ),
    "`snapshots.open` | 100 MB": lambda scale: drain(snapshots.open("saved")),
    "`events.Writer` | 100,000 scalars": log,
    "`events.scalars` | 100,000 scalars": lambda scale: events.scalars("log"),
    "Make and `save` a graph | 10,000 nodes": graph,
    "`models.open` and `ops.check` | 10,000 nodes": lambda scale: ops.check(models.open("graph.pb")),
}


def run(folder: Path) -> Iterator[str]:
    for job in JOBS:
        cells = [python("-m", __name__, job, scale, folder / str(scale)).strip() for scale in (1, 10)]
        yield f"| {job} | {' | '.join(cells)} |"


if __name__ == "__main__":
    job, scale, folder = sys.argv[1:]
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    start = time.perf_counter()
    JOBS[job](int(scale))
    elapsed = time.perf_counter() - start
    # Unlike getrusage, this does not count the memory of the parent process.
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    print(f"{duration(elapsed)} | {int(peak.split()[1]) * 1024 // MB} MB")
