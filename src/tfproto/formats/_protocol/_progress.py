"""Progress, counted in the stored bytes of the files that are being read."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from tfproto._io import _files
from tfproto._io._location import Location, with_stats

Progress: TypeAlias = Callable[[int, int], object]


def size_of(files: Iterable[Location]) -> int:
    total = 0
    with suppress(OSError):
        files = with_stats(files := list(files))
    for file in files:
        with suppress(OSError):  # Whoever reads it will say what is wrong.
            total += file.size() if file.is_file() else 0
    return total


class Meter:
    """Tells a caller's function the bytes done and the total. Without such a function it does nothing."""

    def __init__(self, progress: Progress | None = None, files: Iterable[Location] = ()) -> None:
        self._progress = progress
        self._total = size_of(files) if progress else 0
        self._done = 0
        self._stop = self._total

    def __bool__(self) -> bool:
        return self._progress is not None

    def add(self, size: int) -> None:
        if self._progress:
            self._done = min(self._done + size, self._stop)
            self._progress(self._done, self._total)

    @contextmanager
    def section(self, files: Iterable[Location]) -> Iterator[None]:
        """Count exactly the size of some files, even if what is added meanwhile is an estimate."""
        self._stop = min(self._total, self._done + size_of(files)) if self._progress else 0
        yield
        self.add(self._stop - self._done)

    @contextmanager
    def reading(self, path: Location) -> Iterator[Any]:
        """Give what to pass to a reader: a stream that counts, or just the path."""
        if self._progress is None:
            yield path
            return
        with _files.open_read(path) as file:
            yield _Counted(file, str(path), self.add)


class _Counted(io.RawIOBase):
    def __init__(self, file: Any, name: str, add: Callable[[int], None]) -> None:
        self._file = file
        self._add = add
        self.name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._file.readinto1(buffer)
        self._add(count)
        return count
