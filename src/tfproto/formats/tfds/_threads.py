"""Run codecs on several cores."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_MAX_THREADS = min(os.cpu_count() or 1, 8)
_BYTES_PER_THREAD = 1 << 16  # Less input than this does not repay starting a thread.


def run_all(jobs: Sequence[Callable[[], T]], input_size: int) -> list[T]:
    """Return the result of each job. Jobs should run little Python, or the threads wait for one another."""
    threads = min(input_size // _BYTES_PER_THREAD, len(jobs), _MAX_THREADS)
    if threads <= 1:
        return [job() for job in jobs]

    def run_share(number: int) -> list[T]:
        start, stop = len(jobs) * number // threads, len(jobs) * (number + 1) // threads
        return [job() for job in jobs[start:stop]]

    with ThreadPoolExecutor(threads - 1) as pool:  # No thread outlives the call, so a fork meets none.
        other_shares = pool.map(run_share, range(1, threads))
        results = run_share(0)
        for share in other_shares:
            results += share
    return results
