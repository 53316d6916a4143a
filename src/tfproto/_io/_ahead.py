"""Overlap the waits of several requests, and keep the order of their results."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_BYTES = 1 << 26


def ahead(
    work: Callable[[T], R], items: Iterable[T], at_once: int, weigh: Callable[[T], int] = lambda item: 0
) -> Iterator[R]:
    """Like `map`, for work that only reads. Each error is raised in its turn.

    The first item is done alone, for a caller that wants no more. Then up to `at_once` are under way or waiting
    to be taken, as far as the bytes that `weigh` gives for them allow.
    """
    pending: deque[_Task[R]] = deque()
    for number, item in enumerate(items):
        if at_once == 1 or not number:
            yield work(item)
            continue
        weight = weigh(item)
        while pending and (len(pending) == at_once or weight + sum(t.weight for t in pending) > _MOST_BYTES):
            yield pending.popleft().result()
        pending.append(_Task(work, item, weight))
    while pending:
        yield pending.popleft().result()


class _Task(Generic[R]):
    """Only `result` waits for the thread. A pool's threads are waited for at exit, where a stalled one would hang."""

    def __init__(self, work: Callable[[T], R], item: T, weight: int) -> None:
        self.weight = weight
        self._work: Callable[[], R] = lambda: work(item)
        self._results: list[R] = []
        self._errors: list[BaseException] = []
        self._process = None
        self._thread = threading.Thread(target=self._run, name="tfproto fetch-ahead", daemon=True)
        with suppress(RuntimeError):  # There are no threads to be had.
            self._thread.start()
            self._process = os.getpid()

    def _run(self) -> None:
        try:
            self._results.append(self._work())
        except BaseException as error:
            self._errors.append(error)

    def result(self) -> R:
        if self._process != os.getpid():  # Threads do not survive a fork.
            return self._work()
        self._thread.join()
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()
