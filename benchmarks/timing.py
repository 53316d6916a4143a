"""Time two ways of doing one job, in turns, so that both meet the same noise."""

import gc
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Row(NamedTuple):
    job: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float | None = None

    def __str__(self) -> str:
        ratio = self.peer_seconds / self.our_seconds
        target = "" if self.target is None else f"{self.target:g}x" + " (short)" * (ratio < self.target)
        times = f"{duration(self.our_seconds)} | {duration(self.peer_seconds)}"
        return f"| {self.job} | {self.peer} | {times} | **{ratio:.2f}x** | {target} |"


def duration(seconds: float) -> str:
    scale, unit = next(
        (s, u) for s, u in [(1, "s"), (1e3, "ms"), (1e6, "us"), (1e9, "ns")] if seconds * s >= 1
    )
    return f"{seconds * scale:.3g} {unit}"


def seconds(job: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def race(
    ours: Callable[[], object], peer: Callable[[], object], *, rounds: int = 7, per: int = 1
) -> tuple[float, float]:
    """Return the best time of each, divided by `per`."""
    times = [(seconds(ours), seconds(peer)) for _ in range(rounds)]
    return min(time for time, _ in times) / per, min(time for _, time in times) / per


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def python(*arguments: object) -> str:
    """Run Python in a process of its own, and return its output."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout
