"""Time two ways of doing one job, in turns, so that both meet the same noise."""

import gc
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple

RUNS = 5


class Row(NamedTuple):
    job: str
    peer: str
    our_seconds: Sequence[float]
    peer_seconds: Sequence[float]

    def __str__(self) -> str:
        ratios = [theirs / ours for ours, theirs in zip(self.our_seconds, self.peer_seconds, strict=True)]
        times = f"{duration(median(self.our_seconds))} | {duration(median(self.peer_seconds))}"
        spread = f"**{median(ratios):.3g}** ({min(ratios):.3g} to {max(ratios):.3g})"
        return f"| {self.job} | {self.peer} | {times} | {spread} |"


def duration(seconds: float) -> str:
    scale, unit = next(
        (s, u) for s, u in [(1, "s"), (1e3, "ms"), (1e6, "us"), (1e9, "ns")] if seconds * s >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def seconds(job: Callable[[], object], after: Callable[[], object] = tuple) -> float:
    gc.collect()
    start = time.perf_counter()
    job()
    taken = time.perf_counter() - start
    after()
    return taken


def race(
    ours: Callable[[], object],
    peer: Callable[[], object],
    *,
    rounds: int = RUNS,
    per: int = 1,
    between: Callable[[], object] = tuple,
) -> tuple[list[float], list[float]]:
    """Return the time of each run of each, divided by `per`, after one run of each to warm up.

    `between` tidies up after each run, and is not timed.
    """
    # With TensorFlow imported, one pass of the collector over all objects takes longer than most jobs.
    # It would fall on either side by chance, so what exists already is hidden from it.
    gc.collect()
    gc.freeze()
    times = [(seconds(ours, between) / per, seconds(peer, between) / per) for _ in range(1 + rounds)][1:]
    gc.unfreeze()
    return [time for time, _ in times], [time for _, time in times]


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def python(*arguments: object) -> str:
    """Run Python in a process of its own, and return its output."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout
