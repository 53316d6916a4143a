"""One call's way through some logs: their runs, their events, and what becomes of purged and odd values."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tfproto import _wire
from tfproto._io._location import AnyPath, Location
from tfproto.errors import DecodeError, OddValueWarning, Remedy, UsageError
from tfproto.formats._finding._logs import logs_at
from tfproto.formats._reading import _record_runs
from tfproto.formats._reading._record_runs import Part
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _logs, _run
from tfproto.formats.events._run import Run, Series
from tfproto.pb.tensorflow import Event, SessionLog

_SESSION_LOG_TAG = Event.SESSION_LOG_FIELD_NUMBER << 3 | 2
_MOST_NAMED = 5
_TOO_LATE = "a restart purges steps that were already given, as a pipe cannot be read ahead"


class Log(NamedTuple):
    run: Run
    file: Location
    number: int

    def is_purged(self, position: int, step: int) -> bool:
        return step >= self.run.restart_after((self.number, position))


class Odd(NamedTuple):
    """A value that cannot be given as its kind, in the event at `position` of a log."""

    log: Log
    position: int
    series: Series
    step: int
    reason: str

    def __str__(self) -> str:
        series = self.series
        return f"{series.kind} {series.tag!r} of run {series.run!r} at step {self.step}: {self.reason}"


class Reading:
    """Finds the logs when it is made. The arguments are those of the public readers."""

    def __init__(self, logdir: AnyPath, max_size: int, purged: bool, strict: bool = True) -> None:
        self._max_size, self._keeps_purged, self.strict = operator.index(max_size), purged, strict
        self.logs = _logs_by_run(Location(logdir))
        self._odd_count = 0
        self._first_odd: dict[Series, Odd] = {}

    def batches(self, log: Log) -> Iterator[Batch]:
        return _logs.whole_records(log.file, self._max_size)

    def note_restart(self, log: Log, position: int, event: Event) -> bool:
        """Tell whether an event is a marker that purges others, and if so, tell its run."""
        if is_marker := event.session_log.status == SessionLog.START and not self._keeps_purged:
            log.run.restart((log.number, position), event.step)
        return is_marker

    def events(self) -> Iterator[tuple[Log, int, Event]]:
        """Yield every event with its place, once it is known whether it is purged."""
        for log in self.logs:
            if not self._keeps_purged and log.file.is_file():
                self._find_restarts(log)
        for log in self.logs:
            is_pipe, highest = not log.file.is_file(), -math.inf
            for batch in self.batches(log):
                for position, event in enumerate(_record_runs.parsed(batch, Event), batch.first):
                    if position == 0:
                        log.run.start_log(event)
                    if is_pipe and self.note_restart(log, position, event) and highest >= event.step:
                        remedy = Remedy("purged", True, "to keep them")
                        raise UsageError(_TOO_LATE, path=log.file, index=position, remedies=[remedy])
                    if is_pipe and not _is_lasting(event):
                        highest = max(highest, event.step)
                    yield log, position, event

    def _find_restarts(self, log: Log) -> None:
        with suppress(DecodeError, *_wire.PARSE_ERRORS):  # Damage is reported after the events before it.
            for batch in _record_runs.batches(Part(log.file.text), max_size=self._max_size):
                for position, record in enumerate(batch.records, batch.first):
                    if _SESSION_LOG_TAG in record:
                        self.note_restart(log, position, Event.FromString(record))

    def kept_events(self) -> Iterator[Event]:
        for log, position, event in self.events():
            if not log.is_purged(position, event.step) or _is_lasting(event):
                yield event

    def refuse(self, odd: Odd) -> None:
        """Raise an error for an odd value, or count it if the caller does not want one. A purged one is no loss."""
        if odd.log.is_purged(odd.position, odd.step) and odd.series.kind != _run.LASTING:
            return
        if self.strict:
            remedy = Remedy("strict", False, "to read what can be read")
            raise DecodeError(str(odd), path=odd.log.file, index=odd.position, remedies=[remedy])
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


def _is_lasting(event: Event) -> bool:
    """Tell whether no restart can purge an event, as with a graph or hyperparameters."""
    values = event.summary.value
    return not values or any(_run.label_of(value).kind == _run.LASTING for value in values)


def _logs_by_run(place: Location) -> list[Log]:
    files = logs_at(place)
    root = place if place.is_folder() else files[0].parent
    names = [file.parent.relative_to(root) for file in files]
    height = max(name.split("/").count("..") for name in names)
    for _ in range(height):  # Go up to the folder that they share.
        root = root.parent
        names = [file.parent.relative_to(root) for file in files]
    runs = {name: Run(name) for name in names}
    return [Log(runs[names[number]], file, number) for number, file in enumerate(files)]
