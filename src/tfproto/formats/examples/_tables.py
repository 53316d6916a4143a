"""Turn a caller's tables, of any library, into columns that can be written."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfproto.errors import ColumnError
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._rows import _frames
from tfproto.formats._rows._frames import about_column, refusal
from tfproto.formats.examples import _arrow_tables
from tfproto.formats.examples._columns import Column, arrow_form, splits_of
from tfproto.formats.examples._features import NO_KIND, is_null, is_sequence, stored_values
from tfproto.formats.tensors import Ragged

_STRINGS = (str, bytes, bytearray, memoryview)
_ROW_OR_BATCH = (
    "a dict among several may be one row, or a batch of many rows; "
    "use examples.write_rows for rows, and examples.write_batches for batches"
)
_OTHER_INDEX = (
    "its index has other keys than an earlier column's, or the same in another order; "
    "align them with reindex, or pass series.to_numpy() to pair the rows by position"
)

Lose: TypeAlias = Callable[[ColumnError], object] | None


class Table(NamedTuple):
    """Rows that are ready to be serialized.

    Attributes:
        feature_lists: For SequenceExamples, a column with a row for each step, and the step at which each record
            starts.
    """

    columns: dict[str, Column]
    size: int
    feature_lists: Mapping[str, tuple[Column, Array]] = {}


# One array of each batch that a reader has made, by its id. A subclass of dict would be a plainer mark, but
# JAX and Keras take one for a leaf, and would not look at its columns.
_batch_arrays: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def remember_batch(batch: dict[str, Any]) -> None:
    """Let `write` know that a reader's dict holds columns, and is not one row."""
    first = next(iter(batch.values()), None)
    if isinstance(first, np.ndarray):
        _batch_arrays[id(first)] = first


def _is_our_batch(mapping: Mapping[str, Any]) -> bool:
    for value in mapping.values():
        if isinstance(value, Ragged) or id(value) in _batch_arrays:
            return True
        if isinstance(value, Mapping) and _is_our_batch(value):
            return True
    return False


def tables_in(data: Any, lose: Lose = None) -> Iterator[Table]:
    """Check the type of what `write` is given now, and return an iterator over its rows as tables.

    `lose` is told of an Arrow column whose large numbers would be rounded. If it returns, they are.
    """
    if is_table(data):
        return _split(data, lose)
    if isinstance(data, _STRINGS) or not isinstance(data, Iterable):
        raise _not_a_table(data)
    return tables_in_batches(map(_unless_ambiguous, data))


def tables_in_batches(batches: Iterable[Any]) -> Iterator[Table]:
    for batch in batches:
        yield from _split(batch, None)


def _unless_ambiguous(batch: Any) -> Any:
    if isinstance(batch, Mapping) and not _is_our_batch(batch):
        raise ColumnError(_ROW_OR_BATCH, column=str(next(iter(batch), "")))
    return batch


def is_table(data: Any) -> bool:
    return (
        isinstance(data, Mapping)
        or hasattr(data, "__arrow_c_stream__")
        or _arrow_tables.library_of(data) == "pandas"
    )


def _not_a_table(data: Any) -> TypeError:
    return TypeError(
        f"expected a dict of columns or an Arrow, polars or pandas table, not {type(data).__name__}; "
        "write dicts of values with examples.write_rows, and messages with records.write"
    )


def _split(data: Any, lose: Lose) -> Iterator[Table]:
    if not is_table(data):
        raise _not_a_table(data)
    if isinstance(data, Mapping):
        yield _from_sequences(data) if is_sequence(data) else _from_mapping(data, lose)
        return
    reader = _arrow_tables.reader_of(data)
    for field in _frames.fields_of(reader.schema):
        with about_column(field.name):
            _arrow_tables.check_type(field.type)
    for table in _frames.with_index(_arrow_tables.regrouped(reader), reader.schema):
        columns = dict(zip(table.column_names, table.columns, strict=True))
        yield Table(_from_mapping(columns, lose).columns, table.num_rows)


def _from_mapping(data: Mapping[str, Any], lose: Lose) -> Table:
    columns = {}
    for name, values in data.items():
        try:
            with about_column(name):
                if not isinstance(name, str):
                    raise TypeError("its name must be a str")
                columns[name] = _column_of(values)
        except ColumnError as error:
            if not (lose and error.is_rounding):
                raise
            lose(error)
            with about_column(name):
                columns[name] = _arrow_tables.from_arrow(values, may_round=True)
    size = _common_length(data.items())
    _require_same_index(data)
    return Table(columns, size)


def _from_sequences(batch: Mapping[str, Any]) -> Table:
    """Take a batch of SequenceExamples, as `read_batches` gives it."""
    context, lists = batch.get("context", {}), batch.get("feature_lists", {})
    feature_lists = {}
    for name, ragged in lists.items():
        with about_column(name):
            if not isinstance(ragged, Ragged) or not ragged.splits:
                raise TypeError(
                    "a batch of feature lists is a Ragged; for one record, use examples.write_rows"
                )
            outer, *inner = ragged.splits
            steps = Ragged._unchecked(inner, ragged.values) if inner else ragged.values
            feature_lists[name] = _column_of(steps), outer
    columns = _from_mapping(context, None).columns
    return Table(columns, _common_length([*context.items(), *lists.items()]), feature_lists)


def _common_length(columns: Iterable[tuple[str, Any]]) -> int:
    first_name, length = None, 0
    for name, values in columns:
        if first_name is None:
            first_name, length = name, len(values)
        elif len(values) != length:
            reason = f"column {first_name!r} has {length} rows but column {name!r} has {len(values)} rows"
            raise ColumnError(reason, column=name)
    return length


def _require_same_index(columns: Mapping[str, Any]) -> None:
    """pandas pairs the rows of two series by their keys, and everything else pairs them by position."""
    index = None
    for name, values in columns.items():
        if not hasattr(values, "iloc"):
            continue
        if index is None:
            index = values.index
        elif not index.equals(values.index):
            raise refusal(name, _OTHER_INDEX)


def _column_of(values: Any) -> Column:
    if isinstance(values, Ragged):
        if len(values.splits) > 1:
            raise TypeError("an Example cannot hold lists of lists")
        return _from_array(values.values, values.splits[0] if values.splits else None)
    # This comes before NumPy's protocol, through which nulls would turn into NaN.
    if (
        _arrow_tables.library_of(values)
        or hasattr(values, "__arrow_c_array__")
        or hasattr(values, "__arrow_c_stream__")
    ):
        return _arrow_tables.from_arrow(_arrow_tables.arrow_of(values))
    if isinstance(values, np.ma.MaskedArray) and values.ndim:
        hidden: Any = np.ma.getmaskarray(values).all(axis=tuple(range(1, values.ndim)))
        return _from_rows([None if is_hidden else row for row, is_hidden in zip(values, hidden, strict=True)])
    if hasattr(values, "__array__") and (array := np.asarray(values)).ndim:
        return _from_rows(array.tolist()) if array.dtype.kind in "OT" else _from_array(array, None)
    if isinstance(values, Sequence) and not isinstance(values, _STRINGS):
        return _from_rows(values)
    raise TypeError(f"expected a list or array with an item for each row, not {type(values).__name__}")


def _from_array(array: Array, splits: Array | None) -> Column:
    splits = np.arange(len(array) + 1) if splits is None else splits
    return arrow_form(*stored_values(array), splits.astype(np.int64) * math.prod(array.shape[1:]), None)


def _from_rows(rows: Sequence[Any]) -> Column:
    types = set(map(type, rows))
    if types and (types <= {int, float} or types <= {str, bytes}):
        return arrow_form(*stored_values(list(rows)), np.arange(len(rows) + 1, dtype=np.int64), None)
    if types == {np.ndarray} and len({row.dtype for row in rows}) == 1 and rows[0].dtype.kind in "biuf":
        values = np.concatenate(rows, axis=None)
        return arrow_form(*stored_values(values), splits_of([row.size for row in rows]), None)
    # pandas marks a gap with NaN, even among strings or lists, where it cannot be a value.
    return _from_mixed_rows(
        rows, any(issubclass(each, (*_STRINGS, list, tuple, np.ndarray)) for each in types)
    )


def _from_mixed_rows(rows: Sequence[Any], nan_is_missing: bool) -> Column:
    """Take rows of any form. Those that are all numbers, all strings or all like arrays have no need of this loop."""
    flat: list[Any] = []
    counts, present = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
    no_values = None  # An empty array, whose dtype decides if no row has any values.
    for number, row in enumerate(rows):
        before = len(flat)
        is_gap = nan_is_missing and isinstance(row, (float, np.floating)) and math.isnan(row)
        if is_gap or is_null(row):
            present[number] = False
        elif isinstance(row, (list, tuple)) and not (row and isinstance(row[0], (list, tuple, np.ndarray))):
            flat += row
        elif isinstance(row, (int, float, str, bytes, Decimal)):
            flat.append(row)
        else:
            array = as_array(row)[0].reshape(-1)
            flat += array.tolist()
            no_values = array[:0]
        counts[number] = len(flat) - before
    if not flat and no_values is None:
        return arrow_form(NO_KIND, np.empty(0), splits_of(counts), present)
    if Decimal in set(map(type, flat)):
        raise TypeError("an Example cannot hold decimals; cast them to integers, floats or strings")
    kind, values = stored_values(flat or no_values)
    if flat and len(values) != len(flat):
        raise TypeError("an Example cannot hold lists of lists")
    return arrow_form(kind, values, splits_of(counts), present)
