"""One pass over logs that notes the series and step of each value, and keeps the values of one kind."""

from __future__ import annotations

import functools
import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tfproto import _kernel, _wire
from tfproto.errors import Error
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _restarts, _run, _summaries
from tfproto.formats.events._reading import Log, Odd, Reading
from tfproto.formats.events._restarts import Place, Restarts
from tfproto.formats.events._run import Label, Run, Series
from tfproto.formats.events._summaries import HParam
from tfproto.pb.tensorflow import Event, Summary

# The kernel shares the layout of a row, and these answers in place of a series.
_ROW = struct.Struct("=qqdd")
_COLUMNS = np.dtype([("series", "i8"), ("step", "i8"), ("wall_time", "f8"), ("value", "f8")])
_UNWANTED, _NOT_PLAIN = -1, -2


class _Span(NamedTuple):
    """The rows from the start of a log, or from a restart's marker, up to the next such place."""

    first_row: int
    run: Run
    place: Place
    marked_step: int | None


class Table:
    """Reads the values of one kind when it is made. With None it notes all, and keeps scalars and hyperparameters.

    Attributes:
        rows: The series, step and wall time of each value, with a scalar's number or another's place in `_items`.
        series: The number that stands for each in `rows`.
    """

    def __init__(self, reading: Reading, kind: str | None) -> None:
        self.series: dict[Series, int] = {}
        self._reading, self._kind = reading, kind
        self._items: list[Any] = []
        self._hparam_sets: dict[str, list[dict[str, HParam]]] = defaultdict(list)
        self._packed = bytearray()
        self._spans: list[_Span] = []
        # An odd value, or an empty batch of images, has a row only until it is known what that value purges.
        self._valueless: dict[int, Odd | None] = {}
        self._parsed_layout = functools.lru_cache(4096)(_parsed_layout)  # Runs have most tags in common.
        for log in reading.logs:
            self._spans.append(_Span(self._row_count(), log.run, (log.number, 0), None))
            for batch in reading.batches(log):
                self._add_batch(log, batch)

        rows = np.frombuffer(self._packed, _COLUMNS)
        is_left_out = self._purged(rows)
        for number, odd in self._valueless.items():
            if odd and not is_left_out[number]:  # A purged value is no loss.
                reading.refuse(odd)
            is_left_out[number] = True
        reading.finish()
        self.rows = rows[~is_left_out] if is_left_out.any() else rows

    @property
    def hparams(self) -> dict[str, dict[str, HParam]]:
        """Each run's last set under its name, and any earlier sets under `run#1`, `run#2` and so on."""
        named = {}
        for run, sets in self._hparam_sets.items():
            *earlier, last = _distinct(sets)
            names = (name for number in count(1) if (name := f"{run}#{number}") not in self._hparam_sets)
            for each in earlier:
                named[next(names)] = each
            named[run] = last
        return named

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

    def _row_count(self) -> int:
        return len(self._packed) // _ROW.size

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
            raise _wire.parse_error(Event, error, b"").at(log.file) from None

    def event(self, number: int) -> None:
        """Add a record of the batch. This is the plain twin of the kernel's loop."""
        event = Event.FromString(self._batch.records[number])
        if _restarts.is_marker(event) and not self._reading.keeps_purged:
            place = self._log.number, self._batch.first + number
            self._spans.append(_Span(self._row_count(), self._log.run, place, event.step))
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
        if not self._is_wanted(series):
            answer = _UNWANTED
        elif series.kind == "scalar" and is_one_number:
            answer = self.series.setdefault(series, len(self.series))
        else:
            answer = _NOT_PLAIN
        return answer, run.is_settled(label)

    def _is_wanted(self, series: Series) -> bool:
        if self._kind not in (None, series.kind):
            return False
        return series.kind == "hparams" or self._reading.tags.takes(series)

    def _add_value(self, value: Any, number: int, step: int, wall_time: float) -> None:
        series = self._log.run.series(_run.label_of(value), value)
        if not self._is_wanted(series):
            return
        odd = None
        try:
            kept = self._kept(series, value)
        except Error as error:
            kept, odd = (), Odd(self._log.file, self._batch.first + number, series, step, error.reason)
        if not kept:
            self._valueless[self._row_count()] = odd
        code = self.series.setdefault(series, len(self.series))
        for each in kept or [0]:
            self._packed += _ROW.pack(code, step, wall_time, each)

    def _kept(self, series: Series, value: Any) -> Sequence[float]:
        """Keep what is wanted of a value, and return the last field of each row that it gets."""
        if series.kind == "scalar":
            return [_summaries.number(value, self._reading.strict)]
        if series.kind == "hparams":
            if (found := _summaries.session_hparams(value)) is not None:
                self._hparam_sets[series.run].append(found)
        elif self._kind:
            first = len(self._items)
            self._items += _summaries.items(series.kind, value, self._reading.strict)
            return range(first, len(self._items))
        return [0]

    def _purged(self, rows: Array) -> Array:
        """Return a bool for each row, which says whether a restart has purged it."""
        is_purged = np.zeros(len(rows), bool)
        restarts = {span.run: Restarts() for span in self._spans if span.marked_step is not None}
        can_be_purged = [series.can_be_purged for series in self.series]
        stops = [span.first_row for span in self._spans[1:]] + [len(rows)]
        noted = []
        for span, stop in zip(self._spans, stops, strict=True):
            if span.run not in restarts:
                continue
            if span.marked_step is not None:
                restarts[span.run].note_marker(span.place, span.marked_step)
            part = slice(span.first_row, stop)
            codes, firsts, positions = np.unique(rows["series"][part], return_index=True, return_inverse=True)
            for code, step in zip(codes.tolist(), rows["step"][part][firsts].tolist(), strict=True):
                if can_be_purged[code]:
                    restarts[span.run].note_value(code, step)
            noted.append((span, part, codes.tolist(), positions))
        for span, part, codes, positions in noted:
            lowest = [restarts[span.run].lowest_purged(code, span.place) for code in codes]
            # Steps are compared as integers, since a float would round those that are times in nanoseconds.
            is_cut = np.array([step != math.inf for step in lowest], bool)
            steps = np.array([0 if step == math.inf else step for step in lowest], np.int64)
            is_purged[part] = is_cut[positions] & (rows["step"][part] >= steps[positions])
        return is_purged


def _distinct(sets: list[dict[str, HParam]]) -> list[dict[str, HParam]]:
    """Return each set of hyperparameters once, where it was logged last. An empty one counts only if it is alone."""
    distinct: dict[str, dict[str, HParam]] = {}
    for each in filter(None, sets):
        distinct.pop(repr(each), None)  # As text, a NaN equals itself.
        distinct[repr(each)] = each
    return list(distinct.values()) or [{}]


def _parsed_layout(serialized: bytes) -> tuple[Label, Any, bool]:
    value = Summary.Value.FromString(serialized)
    return _run.label_of(value), value, _summaries.has_one_element(value.tensor.tensor_shape)
