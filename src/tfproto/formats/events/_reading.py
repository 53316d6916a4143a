"""One call's way through some logs: their runs, their events, and what becomes of purged and odd values."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tfproto import _wire
from tfproto._io._location import Location
from tfproto.errors import DecodeError, OddValueWarning, Remedy, UsageError
from tfproto.formats._finding._shards import Shard
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _logs, _restarts, _selection
from tfproto.formats.events._restarts import Restarts
from tfproto.formats.events._run import Run, Series
from tfproto.formats.events._selection import Logdirs, TagFilter, Tags
from tfproto.pb.tensorflow import Event, Summary

_SESSION_LOG_TAG = Event.SESSION_LOG_FIELD_NUMBER << 3 | 2
_MOST_NAMED = 5
_TOO_LATE = "a restart purges steps that were already given, as a pipe cannot be read ahead"


class Log(NamedTuple):
    """A file, with its run and its position among those that are read."""

    run: Run
    file: Location
    number: int


class Odd(NamedTuple):
    """A value that cannot be given as its kind, in the event at `position` of a file."""

    file: Location
    position: int
    series: Series
    step: int
    reason: str

    def __str__(self) -> str:
        return f"{self.series} at step {self.step}: {self.reason}"

    def error(self) -> DecodeError:
        remedy = Remedy("strict", False, "to read what can be read")
        return DecodeError(str(self), path=self.file, index=self.position, remedies=[remedy])


class Entry(NamedTuple):
    """An event at a position of a file, with each of its summary values that is wanted, and that value's series."""

    file: Location
    position: int
    event: Event
    values: list[tuple[Series, Any]]


class Reading:
    """Finds the logs when it is made. The arguments are those of the public readers."""

    def __init__(
        self, logdir: Logdirs, max_size: int, purged: bool, strict: bool = True, tags: Tags = None
    ) -> None:
        self._max_size = operator.index(max_size)
        self.keeps_purged = purged
        self.strict = strict
        self.tags = TagFilter(tags)
        named = _selection.logs_with_runs(logdir)
        runs = {name: Run(name) for name, _ in named}
        self.logs = [Log(runs[name], file, number) for number, (name, file) in enumerate(named)]
        self._odd_count = 0
        self._first_odd: dict[Series, Odd] = {}

    def batches(self, log: Log) -> Iterator[Batch]:
        return _logs.whole_records(log.file, self._max_size)

    def entries(self) -> Iterator[Entry]:
        """Yield every event, with the values that are wanted and not purged."""
        restarts, piped = self._restarts_ahead
        for log in self.logs:
            of_run = restarts.get(log.run)
            for position, event in self._events(log):
                values = self.tags.chosen(log.run.values_in(event))
                if of_run:
                    place = log.number, position
                    values = [each for each in values if event.step < of_run.lowest_purged(each[0], place)]
                entry = Entry(log.file, position, event, values)
                if log.run in piped:
                    piped[log.run].check(entry)
                yield entry

    def events(self) -> Iterator[Event]:
        """Yield the events, without the values that are unwanted or purged."""
        if self.tags.takes_all and not any(self._restarts_ahead):
            for log in self.logs:
                for batch in self.batches(log):
                    yield from _record_runs.parsed(batch, Event)
        else:
            yield from trimmed_events(self.entries(), self.tags)

    def _events(self, log: Log) -> Iterator[tuple[int, Event]]:
        for batch in self.batches(log):
            yield from events_in(batch, log.run)

    @functools.cached_property
    def _restarts_ahead(self) -> tuple[dict[Run, Restarts], dict[Run, _PipedRun]]:
        """Read ahead for the restarts of each run that has some. A run that comes through a pipe is only watched."""
        restarts: dict[Run, Restarts] = {}
        piped: dict[Run, _PipedRun] = {}
        by_run: dict[Run, list[Log]] = defaultdict(list)
        for log in () if self.keeps_purged else self.logs:
            by_run[log.run].append(log)
        for run, logs in by_run.items():
            if not all(log.file.is_file() for log in logs):
                piped[run] = _PipedRun()
            elif any(map(self._has_marker, logs)):
                restarts[run] = self._restarts_in(logs)
        return restarts, piped

    def _batches_ahead(self, log: Log) -> Iterator[Batch]:
        return _record_runs.batches(Shard(Location(log.file.text)), max_size=self._max_size)

    def _has_marker(self, log: Log) -> bool:
        with suppress(DecodeError, *_wire.PARSE_ERRORS):  # Damage is reported after the events before it.
            for batch in self._batches_ahead(log):
                for record in batch.records:
                    if _SESSION_LOG_TAG in record and _restarts.is_marker(Event.FromString(record)):
                        return True
        return False

    def _restarts_in(self, logs: list[Log]) -> Restarts:
        restarts = Restarts()
        run = Run(logs[0].run.name)  # The run itself must meet its values only once.
        for log in logs:
            with suppress(DecodeError):
                for batch in self._batches_ahead(log):
                    for position, event in events_in(batch, run):
                        if _restarts.is_marker(event):
                            restarts.note_marker((log.number, position), event.step)
                        for series, _ in run.values_in(event):
                            if series.can_be_purged:
                                restarts.note_value(series, event.step)
        return restarts

    def refuse(self, odd: Odd) -> None:
        """Raise an error for an odd value, or count it if the caller does not want one."""
        if self.strict:
            raise odd.error()
        self._odd_count += 1
        self._first_odd.setdefault(odd.series, odd)

    def finish(self) -> None:
        """Give one warning for all the values that were left out."""
        if self._odd_count:
            reasons = list(map(str, self._first_odd.values()))
            if len(reasons) > _MOST_NAMED:
                reasons[_MOST_NAMED:] = [f"and under {len(reasons) - _MOST_NAMED:,} more tags"]
            count = "1 value" if self._odd_count == 1 else f"{self._odd_count:,} values"
            warnings.warn(f"left out {count}: {'; '.join(reasons)}", OddValueWarning, stacklevel=4)


class _PipedRun:
    """Watches a run that cannot be read ahead, for a restart that purges what was already given."""

    def __init__(self) -> None:
        self._restarts = Restarts()
        self._highest: dict[Series, float] = {}

    def check(self, entry: Entry) -> None:
        step = entry.event.step
        if _restarts.is_marker(entry.event):
            self._restarts.note_marker((0, entry.position), step)
        for series, _ in entry.values:
            highest = self._highest.get(series, -math.inf)
            if series.can_be_purged and self._restarts.note_value(series, step) <= highest:
                remedy = Remedy("purged", True, "to keep them")
                raise UsageError(_TOO_LATE, path=entry.file, index=entry.position, remedies=[remedy])
            self._highest[series] = max(highest, step)


def events_in(batch: Batch, run: Run) -> Iterator[tuple[int, Event]]:
    """Yield a batch's events with their positions, and tell the run when a new log starts."""
    for position, event in enumerate(_record_runs.parsed(batch, Event), batch.first):
        if position == 0:
            run.start_log(event)
        yield position, event


def trimmed_events(entries: Iterator[Entry], tags: TagFilter) -> Iterator[Event]:
    """Yield each event with only its entry's values. One that loses them all is left out."""
    for _, _, event, values in entries:
        if len(values) == len(event.summary.value):
            if values or tags.takes_all:
                yield event
        elif values:
            summary = Summary(value=[value for _, value in values])
            event.summary.CopyFrom(summary)
            yield event
