"""One pass over logs that notes the series and step of each value, and keeps the values of one kind."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfproto import _kernel, _wire
from tfproto.errors import Error
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _run, _summaries
from tfproto.formats.events._reading import Log, Odd, Reading
from tfproto.formats.events._run import Label, Place, Run, Series
from tfproto.formats.events._summaries import HParam
from tfproto.pb.tensorflow import Event, Summary

# The kernel shares the layout of a row, and these answers in place of a series.
_ROW = struct.Struct("=qqdd")
_COLUMNS = np.dtype([("series", "i8"), ("step", "i8"), ("wall_time", "f8"), ("value", "f8")])
_UNWANTED, _NOT_PLAIN = -1, -2


class Table:
    """Reads the values of one kind when it is made. With None it notes all, and keeps scalars and hyperparameters.

    Attributes:
        rows: The series, step and wall time of each value, with a scalar's number or another's place in `_items`.
        series: The number that stands for each in `rows`.
    """

    def __init__(self, reading: Reading, kind: str | None) -> None:
        self.series: dict[Series, int] = {}
        self.hparams: dict[str, dict[str, HParam]] = {}
        self._reading, self._kind = reading, kind
        self._items: list[Any] = []
        self._packed = bytearray()
        self._odd: list[Odd] = []
        # A span is the rows from one start of a log, or restart, to the next. They meet the same later restarts.
        self._spans: list[tuple[int, Run, Place]] = []
        self._parsed_layout = functools.lru_cache(4096)(_parsed_layout)  # Runs have most tags in common.
        for log in reading.logs:
            self._start_span(log, 0)
            for batch in reading.batches(log):
                self._add_batch(log, batch)
        for odd in self._odd:
            reading.refuse(odd)
        reading.finish()
        self.rows = self._without_purged(np.frombuffer(self._packed, _COLUMNS))

    def columns(self, kind: str) -> dict[str, Array]:
        rows = self.rows
        if kind != self._kind:
            rows = rows[np.array([each.kind == kind for each in self.series], bool)[rows["series"]]]
        values = rows["value"]
        return {
            "run": _raw.objects([each.run for each in self.series]).take(rows["series"]),
            "tag": _raw.objects([each.tag for each in self.series]).take(rows["series"]),
            "step": rows["step"].copy(),
            "wall_time": rows["wall_time"].copy(),
            "value": values.copy() if kind == "scalar" else _raw.objects(self._items)[values.astype(int)],
        }

    def groups(self) -> dict[Series, Array]:
        """Return the rows of each series that has some, in order of step."""
        rows, series = self.rows[np.lexsort((self.rows["step"], self.rows["series"]))], list(self.series)
        numbers, starts = np.unique(rows["series"], return_index=True)
        return {series[n]: group for n, group in zip(numbers, np.split(rows, starts)[1:], strict=True)}

    def _start_span(self, log: Log, index: int) -> None:
        self._spans.append((len(self._packed) // _ROW.size, log.run, (log.number, index)))

    def _add_batch(self, log: Log, batch: Batch) -> None:
        self._log, self._batch = log, batch
        try:
            if batch.first == 0:
                log.run.start_log(Event.FromString(batch.records[0]))
            if _kernel.loops:
                _kernel.loops.summary_rows(batch.records, self._packed, self)
            else:
                _kernel.note_missing(batch.size())
                for number in range(len(batch.records)):
                    self.event(number)
        except _wire.PARSE_ERRORS as error:
            list(_record_runs.parsed(batch, Event))  # This tells which record it was.
            raise _wire.parse_error(Event, error).at(log.file) from None

    def event(self, number: int) -> None:
        """Add a record of the batch. This is the plain twin of the kernel's loop."""
        event = Event.FromString(self._batch.records[number])
        if self._reading.note_restart(self._log, self._batch.first + number, event):
            self._start_span(self._log, self._batch.first + number)
        for value in event.summary.value:
            self._add_value(value, number, event.step, event.wall_time)

    def value(self, serialized: bytes, number: int, step: int, wall_time: float) -> None:
        """Add a value in which the kernel has found no plain number."""
        self._add_value(Summary.Value.FromString(serialized), number, step, wall_time)

    def layout(self, serialized: bytes) -> tuple[int, bool]:
        """Tell the kernel the series of values like this one, and whether that holds to the end of the log."""
        label, value, is_one_number = self._parsed_layout(serialized)
        run = self._log.run
        series = run.series(label, value)
        if self._kind not in (None, series.kind):
            answer = _UNWANTED
        elif series.kind == "scalar" and is_one_number:
            answer = self.series.setdefault(series, len(self.series))
        else:
            answer = _NOT_PLAIN
        return answer, run.is_settled(label)

    def _add_value(self, value: Any, number: int, step: int, wall_time: float) -> None:
        series = self._log.run.series(_run.label_of(value), value)
        if self._kind not in (None, series.kind):
            return
        try:
            for each in self._kept(series, value):
                code = self.series.setdefault(series, len(self.series))
                self._packed += _ROW.pack(code, step, wall_time, each)
        except Error as error:
            self._odd.append(Odd(self._log, self._batch.first + number, series, step, error.reason))

    def _kept(self, series: Series, value: Any) -> Sequence[float]:
        if series.kind == "scalar":
            return [_summaries.number(value, self._reading.strict)]
        if series.kind == "hparams":
            if (found := _summaries.session_hparams(value)) is not None:
                self.hparams[series.run] = dict(sorted((self.hparams.get(series.run, {}) | found).items()))
        elif self._kind:
            first = len(self._items)
            self._items += _summaries.items(series.kind, value, self._reading.strict)
            return range(first, len(self._items))
        return [0]

    def _without_purged(self, rows: Array) -> Array:
        purged = np.zeros(len(rows), bool)
        stops = [start for start, _, _ in self._spans[1:]] + [len(rows)]
        for (start, run, place), stop in zip(self._spans, stops, strict=True):
            if (lowest := run.restart_after(place)) < np.inf:
                purged[start:stop] = rows["step"][start:stop] >= lowest
        if not purged.any():
            return rows
        is_lasting = np.array([series.kind == _run.LASTING for series in self.series])
        return rows[~purged | is_lasting[rows["series"]]]  # type: ignore[no-any-return]


def _parsed_layout(serialized: bytes) -> tuple[Label, Any, bool]:
    value = Summary.Value.FromString(serialized)
    return _run.label_of(value), value, _summaries.has_one_element(value.tensor.tensor_shape)
