"""One pass over logs that notes every value's series and step, and keeps the scalars and hyperparameters."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from tfproto import _wire
from tfproto._io._location import Location
from tfproto.errors import Error
from tfproto.formats._arrays import _dtypes, _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._recordio import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _bulk, _summaries
from tfproto.formats.events._runs import LeftOut, Run, Series
from tfproto.formats.events._summaries import HParam
from tfproto.pb.tensorflow import Event, Summary, TensorShapeProto

# So many bytes of events spread the fixed costs, and still fit in the processor's cache.
_GROUP_SIZE = 1 << 18
_LARGE = 2048
_MOST_REMEMBERED = 1 << 16
_OLD_FIELDS = ("image", "audio", "histo")  # Where TF1 and PyTorch keep what TF2 keeps in a tensor.

# What is still to be done with a value, once its tag, metadata, dtype and shape have been looked up.
_NOTHING, _TAKE_SIMPLE, _TAKE_TENSOR, _PARSE = range(4)
_ACTIONS = 4
# A value's form is its tensor's dtype, or one of these.
_FIELD_OF_FORM = {-2: "simple_value", -3: "image", -4: "audio", -5: "histo"}
_UNCLEAR = -6
_LEFT_OUT = -1  # In place of a series.


class Tallied(NamedTuple):
    """Columns with an element for each value. `series` holds positions in `Tally.series`."""

    series: Array
    steps: Array
    wall_times: Array
    numbers: Array

    def where(self, wanted: Array) -> Tallied:
        return self if wanted.all() else Tallied(*(column[wanted] for column in self))


class _Codes(dict[Any, int]):
    """Remembers for each layout of a value its series and its action, as `series * _ACTIONS + action`."""

    def __init__(self, work_out: Callable[..., tuple[int, bool]]) -> None:
        self._work_out = work_out

    def __missing__(self, layout: tuple[Any, ...]) -> int:
        code, is_final = self._work_out(*layout)
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        if is_final:
            self[layout] = code
        return code


class Tally:
    """Reads logs when it is made.

    Args:
        only_scalars: Keep nothing of other values, and do not mind if they are odd.

    Attributes:
        series: The position of each.
    """

    def __init__(self, logs: list[tuple[Run, Location]], *, only_scalars: bool) -> None:
        self.series: dict[Series, int] = {}
        self.hparams: dict[str, dict[str, HParam]] = {}
        self._only_scalars = only_scalars
        self._left_out = LeftOut()
        parts = [Tallied(np.empty(0, np.intp), np.empty(0, np.int64), np.empty(0), np.empty(0))]
        for run, file in logs:
            self._run = run
            parts += self._read(file)
        self.found = Tallied(*map(np.concatenate, zip(*parts, strict=True)))
        self._left_out.warn()

    def _read(self, file: Location) -> Iterator[Tallied]:
        codes = _Codes(self._code)
        for records in _groups(self._run.batches(file)):
            try:
                found = self._found_in(_bulk.summary_values(records), codes)
            except _wire.PARSE_ERRORS as error:
                # Only parsing the records one by one tells which it was.
                for batch in self._run.batches(file):
                    list(_record_runs.parsed(batch, Event))
                raise _wire.parse_error(Event, error).at(file) from None
            yield found.where(found.series != _LEFT_OUT)

    def _found_in(self, values: _bulk.Values, codes: _Codes) -> Tallied:
        fields, count = values.fields, len(values.serialized)
        simple = fields.array("simple_value", np.uint32)
        forms = _forms(fields, simple != _bulk.NO_SIMPLE_VALUE)
        columns = map(fields.items, ["tag", "plugin_name", "data_class", "shape"])
        layouts = zip(*columns, forms.tolist(), strict=True)
        series, actions = np.divmod(np.fromiter(map(codes.__getitem__, layouts), np.intp, count), _ACTIONS)
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN is no fault.
            numbers = simple.view(np.float32).astype(np.float64)
            is_tensor = actions == _TAKE_TENSOR
            if is_tensor.any():
                actions[_take_numbers(fields, forms, is_tensor, numbers)] = _PARSE
        for row in np.flatnonzero(actions == _PARSE).tolist():
            series[row], numbers[row] = self._parse(values.serialized[row], values.steps[row])
        return Tallied(series, values.steps, values.wall_times, numbers)

    def _code(self, tag: bytes, plugin: bytes, data_class: int, shape: bytes, form: int) -> tuple[int, bool]:
        """Return the code of a layout, and whether later values cannot change it."""
        if not tag:
            return _PARSE, True
        field = _FIELD_OF_FORM.get(form, "tensor")
        # Even for a value that is parsed later, this notes now what its metadata says about the next ones.
        kind = self._run.kind(tag.decode(), field, plugin.decode(), data_class)
        if form == _UNCLEAR or kind == "hparams":
            return _PARSE, True
        if kind != "scalar":
            action = _NOTHING
        elif field == "simple_value":
            action = _TAKE_SIMPLE
        else:
            action = (
                _TAKE_TENSOR if _summaries.has_one_element(TensorShapeProto.FromString(shape)) else _PARSE
            )
        position = self._position(self._run.series(tag.decode(), field, kind))
        return position * _ACTIONS + action, kind is not None

    def _position(self, series: Series) -> int:
        if self._only_scalars and series.kind != "scalar":
            return _LEFT_OUT
        return self.series.setdefault(series, len(self.series))

    def _parse(self, serialized: bytes, step: int) -> tuple[int, float]:
        """Return the series of a value that the columns do not settle, and its number if it is a scalar."""
        value = Summary.Value.FromString(serialized)
        series, number = self._run.series_of(value, self._run.kind_of(value)), 0.0
        try:
            if series.kind == "scalar":
                number = _summaries.number(value)
            elif series.kind == "hparams" and not self._only_scalars:
                found = _summaries.session_hparams(value)
                if found is not None:
                    self.hparams.setdefault(series.run, found)
        except Error as error:
            self._left_out.add(series, step, error)
            return _LEFT_OUT, 0
        return self._position(series), number


def _forms(fields: _bulk.Columns, is_simple: Array) -> Array:
    forms = fields.array("dtype", np.int32)
    counts = (forms >= 0).astype(np.int8)
    for form, field in _FIELD_OF_FORM.items():
        if field in fields:
            is_set = is_simple if field == "simple_value" else _bulk.sizes(fields.items(field)) > 0
            forms[is_set] = form
            counts += is_set
    forms[counts != 1] = _UNCLEAR  # Of several the last counts, and only parsing tells which that is.
    return forms


def _take_numbers(fields: _bulk.Columns, dtypes: Array, wanted: Array, numbers: Array) -> Array:
    """Fill in `numbers` from the wanted tensors whose stored bytes are one number. Return the other rows."""
    contents = fields.items("content")
    content_sizes, left = _bulk.sizes(contents), wanted.copy()

    def joined(items: list[bytes], rows: Array) -> bytes:
        return b"".join(itertools.compress(items, rows.tolist()))

    for number in set(dtypes[wanted].tolist()):
        dtype = _dtypes.BY_NUMBER.get(number)
        if dtype is None or not dtype.is_numeric or dtype.bits or dtype.numpy.kind == "c":
            continue
        stored, of_dtype = dtype.numpy, wanted & (dtypes == number)
        rows = of_dtype & (content_sizes == stored.itemsize)
        with suppress(Error):  # A bool that is neither 0 nor 1 is found when each is parsed.
            numbers[rows], left[rows] = _raw.from_bytes(joined(contents, rows), dtype, (rows.sum(),)), False
        if dtype.field in fields:
            packed = fields.items(dtype.field)
            sizes, rows = _bulk.sizes(packed), of_dtype & (content_sizes == 0)
            if dtype.field in ("float_val", "double_val"):
                rows &= sizes == stored.itemsize
                found = _raw.from_bytes(joined(packed, rows), dtype, (rows.sum(),))
            else:
                rows &= sizes > 0
                found = _bulk.integers(joined(packed, rows))
                found = (
                    found != 0 if dtype is _dtypes.BOOL else found.astype(f"u{stored.itemsize}").view(stored)
                )
            if len(found) == rows.sum():  # No row is empty, so none can have had two.
                numbers[rows], left[rows] = found, False
    return left


def _groups(batches: Iterator[Batch]) -> Iterator[list[bytes]]:
    """Regroup records, which come a few at a time between images, and otherwise by the thousand."""
    group: list[bytes] = []
    size = 0
    for batch in batches:
        records = batch.records
        sizes = _bulk.sizes(records)
        if large := np.flatnonzero(sizes > _LARGE).tolist():
            records = records.copy()
            for number in large:
                records[number] = _lightened(records[number])
                sizes[number] = len(records[number])
        total = int(sizes.sum())
        count = max(1, len(records) * _GROUP_SIZE // max(total, 1))
        for start in range(0, len(records), count):
            part = records[start : start + count]
            group += part
            size += total * len(part) // len(records) + len(part)
            if size >= _GROUP_SIZE:
                yield group
                group, size = [], 0
    if group:
        yield group


def _lightened(record: bytes) -> bytes:
    """Drop the images and the like from an event, which would be copied several times on the way to columns."""
    try:
        event = Event.FromString(record)
    except _wire.PARSE_ERRORS:
        return record  # It is reported with the others.
    values = event.summary.value
    if len(values) * _LARGE >= len(record):
        return record
    if not values:
        return b""
    for value in values[:]:
        field = value.WhichOneof("value")
        if field == "tensor":
            tensor = value.tensor
            if tensor.dtype == _dtypes.STRING.number:
                tensor.ClearField("string_val")
            elif not _summaries.has_one_element(tensor.tensor_shape):
                tensor.ClearField("tensor_content")
        elif field in _OLD_FIELDS:
            getattr(value, field).Clear()
    return event.SerializeToString()
