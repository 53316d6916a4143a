"""Read Examples in batches of columns, by the rules of `tf.io.parse_example`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.formats._shared import _dtypes, _record_runs
from tfproto.formats._shared._arrays import about, as_array
from tfproto.formats._shared._dtypes import Array, DType
from tfproto.formats._shared._scanner import Batch
from tfproto.formats.examples import _columns
from tfproto.formats.examples._columns import Column, RowError
from tfproto.formats.examples._features import FLOAT, LISTS
from tfproto.formats.tensors import Ragged


def _feature_dtype(dtype: Any) -> str:
    name = (FLOAT if dtype is float else _dtypes.given(dtype)).name
    if name not in LISTS:
        raise ValueError(f"an Example holds int64, float32 or string values, not {name}")
    return name


class Fixed:
    """A feature with the same number of values in each record. Its column is an array.

    Args:
        dtype: "int64", "float32" or "string", or NumPy's, TensorFlow's or Python's type for one.
        shape: The shape of one record's values.
        default: The values for a record that lacks the feature, or one value for all of them.
    """

    def __init__(self, dtype: Any, shape: int | Iterable[int] = (), default: Any = None) -> None:
        self.dtype = _feature_dtype(dtype)
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if min(self.shape, default=0) < 0:
            raise ValueError(f"a Fixed shape must be fully known, not {self.shape}; use Variable")
        self.default: Array | None = None
        if default is not None:
            with about("default"):
                array = as_array(default, self.dtype)[0]
                self.default = array.reshape(self.shape) if array.ndim else np.broadcast_to(array, self.shape)

    def __repr__(self) -> str:
        return f"Fixed({self.dtype!r}, {self.shape}, default={self.default!r})"


class Variable:
    """A feature with any number of values in each record, none if it is missing. Its column is a `Ragged`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = _feature_dtype(dtype)

    def __repr__(self) -> str:
        return f"Variable({self.dtype!r})"


def read_batches(
    paths: _record_runs.Sources,
    features: Mapping[str, Fixed | Variable] | None = None,
    *,
    batch_size: int = 1024,
    max_size: int = MAX_SIZE,
) -> Iterator[dict[str, Any]]:
    """Iterate over TFRecord files of Examples, as dicts of columns. Batches run on from file to file.

    Args:
        paths: Anything that `records.read` takes.
        features: What to read. By default every feature seen so far, each as a `Ragged`.
        batch_size: The records in each batch. The last, and one before an error, may have fewer.
        max_size: The most bytes that one record may have.

    Raises:
        DecodeError: A file is damaged, or a feature is missing or has the wrong length or type.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}")
    for name, feature in (features or {}).items():
        if not isinstance(name, str) or not isinstance(feature, (Fixed, Variable)):
            raise TypeError(f"features maps names to Fixed or Variable, not {name!r} to {feature!r}")
    return _parsed(
        _regrouped(_record_runs.batches(paths, max_size=max_size), batch_size), _Parser(features), batch_size
    )


def _regrouped(batches: Iterator[Batch], size: int) -> Iterator[list[Batch]]:
    """Yield as many whole multiples of `size` records as have arrived: each parse has a fixed cost to spread."""
    waiting: list[Batch] = []
    count = 0
    try:
        for batch in batches:
            count += len(batch.records)
            if count < size:
                waiting.append(batch)
                continue
            count %= size
            head, tail = batch.split(len(batch.records) - count)
            yield [*waiting, head]
            waiting = [tail]
    except DecodeError:
        yield waiting
        raise
    yield waiting


def _parsed(groups: Iterator[list[Batch]], parser: _Parser, size: int) -> Iterator[dict[str, Any]]:
    for group in groups:
        records = list(chain.from_iterable(batch.records for batch in group))
        fault = None
        parsed: list[_Parsed] | None = None
        while records and parsed is None:
            try:
                parsed = parser.parse(records)
            except RowError as found:  # The rows before it may have a fault in another feature.
                fault, records = found, records[: found.row]
        for start in range(0, len(records), size):
            yield {each.name: each.rows(start, min(start + size, len(records))) for each in parsed or ()}
        if fault:
            places = [(batch, number) for batch in group for number in range(len(batch.records))]
            batch, number = places[fault.row]
            raise batch.locate(fault.error, number)


class _Parser:
    def __init__(self, features: Mapping[str, Fixed | Variable] | None) -> None:
        self._all = features is None
        self._specs: dict[bytes, Fixed | Variable | None] = {
            n.encode(): spec for n, spec in (features or {}).items()
        }
        self._dtypes = {key: _dtypes.BY_NAME[spec.dtype] for key, spec in self._specs.items() if spec}

    def parse(self, records: list[bytes]) -> list[_Parsed]:
        columns = _columns.decode(records, None if self._all else self._specs, self._dtypes)
        if self._all:
            self._specs = dict.fromkeys(sorted({*self._specs, *columns}))
            self._dtypes.update((key, column.dtype) for key, column in columns.items() if column.dtype)
        return [
            _Parsed(
                key.decode(),
                columns.get(key, _columns.EMPTY),
                self._dtypes.get(key, FLOAT),
                spec,
                len(records),
            )
            for key, spec in self._specs.items()
        ]


class _Parsed:
    """One feature of many records, checked against its spec. Defaults are filled in only a batch at a time."""

    def __init__(
        self, name: str, column: Column, dtype: DType, spec: Fixed | Variable | None, size: int
    ) -> None:
        self.name = name
        self._column = column
        self._values = column.values if column.dtype else np.empty(0, dtype.numpy)
        self._offsets = np.concatenate([[0], column.counts.cumsum()])
        self._spec = spec
        if not isinstance(spec, Fixed):
            return
        wrong = np.flatnonzero(column.counts != math.prod(spec.shape))
        if wrong.size:
            needs = f"its shape {list(spec.shape)} needs {math.prod(spec.shape)}"
            reason = f"feature {name!r} has {column.counts[wrong[0]]} values, but {needs}"
            raise RowError(int(column.rows[wrong[0]]), DecodeError(reason))
        if spec.default is None and len(column.rows) < size:
            row = int(np.setdiff1d(np.arange(size), column.rows)[0])
            raise RowError(row, DecodeError(f"feature {name!r} is missing, and has no default"))

    def rows(self, start: int, stop: int) -> Array | Ragged:
        first, last = self._column.rows.searchsorted((start, stop)).tolist()
        values = self._values[self._offsets[first] : self._offsets[last]]
        present = self._column.rows[first:last] - start
        if not isinstance(self._spec, Fixed):
            splits = np.zeros(stop - start + 1, np.int64)
            splits[present + 1] = self._column.counts[first:last]
            return Ragged([splits.cumsum()], values.copy())
        values = values.reshape(len(present), *self._spec.shape)
        if len(present) == stop - start:
            return values.copy()
        dense = np.empty((stop - start, *self._spec.shape), values.dtype)
        dense[...] = self._spec.default
        dense[present] = values
        return dense
