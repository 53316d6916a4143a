"""Run an iterator a little ahead of its consumer, on a thread.

The thread never idles. It ends once it is far enough ahead, and another starts when the consumer catches up.
So an iterator that is dropped or merely left alone has no thread, and none can hold up the interpreter's exit.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeVar

T = TypeVar("T")

_AHEAD = 8 << 20
_WORTHWHILE = 1 << 21  # A small file, or a look at the start of a large one, needs no thread.

_starting = threading.RLock()
_started: weakref.WeakSet[_Producer[Any]] = weakref.WeakSet()


def ahead(items: Iterator[tuple[T, int]]) -> Iterator[T]:
    """Given items with their sizes in bytes, yield the items and then any error.

    `items` must not wait on anything that may never come.
    """
    producer = _Producer(items)
    try:
        yield from producer
    finally:
        producer.halt()


class _Producer(Iterator[T]):
    def __init__(self, items: Iterator[tuple[T, int]]) -> None:
        self._items = items
        self._changed = threading.Condition()
        self._ready: deque[tuple[T, int]] = deque()
        self._made = self._used = 0
        self._error: BaseException | None = None
        self._thread: threading.Thread | None = None
        self._working = self._halting = False

    def __next__(self) -> T:
        with self._changed:
            while self._working and not self._ready:
                self._changed.wait()
        if not self._ready and self._error is None:
            self._produce()
        if not self._ready:
            error, self._error = self._error, StopIteration()
            try:
                raise error or self._error
            finally:
                del error  # A cycle through its traceback would keep the file open.
        item, size = self._ready.popleft()
        # The item still counts as held here, so that one very large record is not joined by a second.
        has_room = self._made - self._used <= _AHEAD // 2
        self._used += size
        if has_room and self._used >= _WORTHWHILE and not self._working and self._error is None:
            self._start()
        return item

    def _produce(self) -> bool:
        """Make one more item ready, and tell whether to go on."""
        made = []
        try:
            made.append(next(self._items))
        except BaseException as error:  # StopIteration too. The consumer raises it in its turn.
            self._error = error
        with self._changed:
            self._ready += made
            self._made += sum(size for _, size in made)
            if self._halting or not made or self._made - self._used >= _AHEAD:
                self._working = False
            self._changed.notify()
            return self._working

    def _work(self) -> None:
        while self._produce():
            pass

    def _start(self) -> None:
        if not threading.main_thread().is_alive():  # Python is exiting, and would not wait for a new thread.
            return
        with _starting:
            self.halt()
            thread = threading.Thread(target=self._work, name="tfproto read-ahead", daemon=False)
            self._working, self._halting = True, False
            try:
                thread.start()
            except RuntimeError:  # There are no threads to be had, so the consumer does the work.
                self._working = False
            else:
                self._thread = thread
                _started.add(self)

    def halt(self) -> None:
        """Wait until the thread has finished its item and ended."""
        self._halting = True
        # The garbage collector can close an iterator on any thread, even its own.
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()


def _before_fork() -> None:
    # Threads do not survive a fork. Between two items there is nothing half done for the child to inherit.
    _starting.acquire()
    for producer in list(_started):
        producer.halt()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_starting.release, after_in_child=_starting.release
    )
