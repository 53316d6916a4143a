"""Watch folders for new logs, and logs for new records."""

from __future__ import annotations

import operator
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.errors import Error, TruncatedError
from tfproto.formats._finding import _listing, _logs, _patterns, _recognition
from tfproto.formats._finding._walk import Walk
from tfproto.formats._reading import _record_runs
from tfproto.formats._reading._record_runs import Part
from tfproto.formats._recordio import _scanner
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events._reading import Entry, events_in
from tfproto.formats.events._run import Run
from tfproto.formats.events._selection import Logdirs, RunNames, TagFilter, paths_in

_MARK_SIZE = 64
_PATIENCE = 2.0  # Seconds. A log that is being copied over itself is a cut one for a moment.


def entries(logdirs: Logdirs, tags: TagFilter, poll_interval: float, max_size: int) -> Iterator[Entry]:
    """Check the arguments now, and return an endless iterator over the events."""
    if not poll_interval >= 0:
        raise ValueError(f"poll_interval must be 0 or more, not {poll_interval}")
    paths = paths_in(logdirs)
    for path in paths:
        if not Walk(path).matches:  # A mistyped path would be waited for in vain.
            raise path.not_found()
    names = RunNames([_fixed_folder(path) for path in paths])
    return _entries(_followed(paths, names, poll_interval, operator.index(max_size)), tags)


def _fixed_folder(path: Location) -> Location:
    """Return the folder that holds all that a path may come to match."""
    if path.exists():
        return path if path.is_folder() else path.parent
    while _patterns.is_pattern(path.bare) and not path.exists():
        path = path.parent
    return path


def _entries(batches: Iterator[tuple[str, Location, Batch]], tags: TagFilter) -> Iterator[Entry]:
    runs: dict[str, Run] = {}
    for name, file, batch in batches:
        run = runs.setdefault(name, Run(name))
        for position, event in events_in(batch, run):
            yield Entry(file, position, event, tags.chosen(run.values_in(event)))


def _followed(
    paths: list[Location], names: RunNames, poll_interval: float, max_size: int
) -> Iterator[tuple[str, Location, Batch]]:
    """Yield each new batch of records, with its run and its file."""
    logs: dict[Location, _FollowedLog] = {}
    others: dict[Location, int] = {}  # The size that each had when it was found to be no log.
    while True:
        files = _files_now(paths)
        others = {file: others[file] for file in files if file in others}
        for file in files:
            with suppress(FileNotFoundError):
                if file not in logs and (file not in others or _has_grown(file, others[file])):
                    others[file] = file.size()
                    if file in paths or _is_log_by_now(file, others[file]):
                        logs[file] = _FollowedLog(file, max_size)
                if file in logs:
                    for batch in logs[file].new_records():
                        yield names.of(file), file, batch
        time.sleep(poll_interval)


def _files_now(paths: list[Location]) -> list[Location]:
    """Return each file once, without what the listing said of it, so that its size is asked afresh."""
    files: dict[Location, Location] = {}
    for path in paths:
        with suppress(FileNotFoundError):  # A folder was removed while it was listed.
            for file in _logs.files_under(Walk(path)):
                files.setdefault(file.absolute(), Location(file.text))
    return list(files.values())


def _has_grown(file: Location, earlier_size: int) -> bool:
    # Asking about every checkpoint and picture at every look would take a request for each.
    is_settled = earlier_size >= _listing.HEAD_SIZE and not _recognition.has_log_name(file.name)
    return not is_settled and file.size() != earlier_size


def _is_log_by_now(file: Location, size: int) -> bool:
    try:
        return _logs.is_log(file)
    except (Error, OSError):
        if file.size() == size:
            raise
        return False  # It was replaced meanwhile, and its new size will have it asked again.


class _FollowedLog:
    """How far a file has been read.

    An object store or `rsync` replaces a file to make it grow, so only its bytes can tell whether it
    is still the same log. The last ones read are kept as a mark: they end with an event's checksum.
    The first ones, which have the time at which it began, tell a log that was cut from a shorter new one.
    """

    def __init__(self, path: Location, max_size: int) -> None:
        self._path = path
        self._max_size = max_size
        self._unread = Part(path.text)
        self._head = self._mark = b""
        self._size = 0
        self._cut_to: tuple[int, float] | None = None  # A size, and when the file was first seen with it.

    def new_records(self) -> Iterator[Batch]:
        size, is_same = self._look()
        if size < self._unread.start and self._starts_as_before():
            self._wait_while_cut(size)
            return
        self._cut_to = None
        if not size or (is_same and size == self._size):  # A file that is written anew is empty at first.
            return
        try:
            yield from self._records_after(self._unread if is_same else Part(self._path.text))
        except TruncatedError:
            pass  # The next look starts at this record again.
        except (Error, OSError):
            if self._look() == (size, True):
                raise
            size = 0  # The file changed under the reader, so the fault may not be its own.
        self._size = size

    def _starts_as_before(self) -> bool:
        return self._head.startswith(_listing.named_file(self._path).head[: len(self._head)])

    def _wait_while_cut(self, size: int) -> None:
        if self._cut_to is None or self._cut_to[0] != size:
            self._cut_to = size, time.monotonic()
        elif time.monotonic() - self._cut_to[1] > _PATIENCE:
            reason = f"the log was cut to {size:,} bytes, after {self._unread.start:,} had been read"
            raise TruncatedError(reason, path=self._path)

    def _look(self) -> tuple[int, bool]:
        """Return the file's size, and whether it has the mark where it was."""
        with closing(_files.RandomFile(self._path, pinned=False)) as file:
            end, count = self._unread.start, len(self._mark)
            with suppress(TruncatedError):
                return file.size, file.read(end - count, count) == self._mark
            return file.size, False

    def _records_after(self, unread: Part) -> Iterator[Batch]:
        self._unread = unread
        if not unread.start:
            self._mark = b""
        # There is no seeking in a compressed file, so what was read of one is expanded again and passed over.
        is_compressed = not unread.start and _scanner.compression_of(_listing.named_file(self._path).head)
        start = Part(self._path.text) if is_compressed or not unread.start else unread
        for batch in _record_runs.batches(start, max_size=self._max_size):
            count = len(batch.records)
            if not is_compressed:
                if batch.first == 0:
                    self._head = _scanner.frame(batch.records[0])[:_MARK_SIZE]
                self._unread = Part(self._path.text, batch.offset_of(count), None, batch.first + count)
                self._mark = _scanner.frame(batch.records[-1])[-_MARK_SIZE:]
                yield batch
            elif batch.first + count > unread.index:
                self._unread = Part(self._path.text, index=batch.first + count)
                seen = max(0, unread.index - batch.first)
                yield Batch(batch.records[seen:], batch.path, batch.first + seen, batch.offset_of(seen))
