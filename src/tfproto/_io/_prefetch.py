"""Overlap the waits of several requests, and keep the order of their results."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

from tfproto._io._address import Address
from tfproto._io._storage import CONCURRENT

T = TypeVar("T")
R = TypeVar("R")

_AT_ONCE, _MOST_BYTES = 32, 1 << 26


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


def overlapped(
    work: Callable[[T], R], items: Sequence[T], place_of: Callable[[T], object], most_read: int = 0
) -> Iterator[R]:
    """Like `map`, but where the items' places are on a server, the work on the next ones is done meanwhile.

    `most_read` is how many bytes of its file the work on one item may hold.
    """

    def weigh(item: T) -> int:
        stat = getattr(place_of(item), "known_stat", None)
        return min(stat.size, most_read) if stat else most_read

    is_worth_it = any(
        isinstance(place, Address) and place.protocol in CONCURRENT for place in map(place_of, items)
    )
    return ahead(work, items, _AT_ONCE if is_worth_it else 1, weigh)


def fetched_once(fetch: Callable[[Any], R]) -> cached_property[R]:
    """A cached property that may wait for a server. Before Python 3.12, all instances would wait, in forks too."""
    kept = cached_property(fetch)
    vars(kept)["lock"] = nullcontext()
    return kept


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
