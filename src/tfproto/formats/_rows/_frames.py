"""The columns of a table, among which is a pandas index, whether it comes in a frame or by way of Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfproto.errors import ColumnError, DecodeError
from tfproto.formats._arrays._coercion import RoundingError
from tfproto.formats._rows._pyarrow import pyarrow

_NO_NAME = (None, "__null_dask_index__")
_STALE = (
    "pandas stored this index as a range, which no longer fits the rows; "
    "reset the frame's index first, or remove the table's metadata"
)


def refusal(column: Any, reason: object) -> ColumnError:
    is_rounding = isinstance(reason, RoundingError)
    return ColumnError(f"column {column!r}: {reason}", column=str(column), is_rounding=is_rounding)


@contextmanager
def about_column(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, NotImplementedError, OverflowError) as error:  # pyarrow raises them all.
        raise refusal(name, error) from None


def fields_of(schema: Any) -> Iterator[Any]:
    for field in schema:
        if len(schema.get_all_field_indices(field.name)) > 1:
            raise refusal(field.name, "two columns have this name")
        yield field


def with_levels(table: Any, levels: list[tuple[Any, Any]]) -> Any:
    """Add the names and values of an index, as `reset_index` would. One nameless level of integers is row numbers."""
    for number, (label, values) in enumerate(levels):
        name = str(label)
        if label in _NO_NAME:
            if len(levels) == 1 and pyarrow.types.is_integer(values.type):
                break
            name = "index" if len(levels) == 1 else f"level_{number}"
        keys = pyarrow.table({name: values})
        if name not in table.column_names:
            table = table.append_column(name, values) if table.num_columns else keys
        elif not table.select([table.column_names.index(name)]).equals(keys):
            raise refusal(name, "the index has this name too, and other values")
    return table


def with_index(tables: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Do the same for the parts of a table in whose schema pandas has described an index."""
    try:
        described = schema.pandas_metadata or {}
        labels = {each.get("field_name"): each.get("name") for each in described.get("columns", ())}
        index = described.get("index_columns", ())
        for each in described.get("columns", ()):  # Parquet turns categories of integers into plain ones.
            if len(index) == 1 and each.get("pandas_type") == "categorical" and each.get("name") is None:
                labels[each.get("field_name")] = "index"
        stored = [field for field in index if field in schema.names]
        # An index that counts has no column, only these numbers.
        counted = next((each for each in index if type(each) is dict and each["name"] not in _NO_NAME), None)
        unused = range(counted["start"], counted["stop"], counted["step"]) if counted else range(0)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise DecodeError(f"the table's pandas metadata is damaged: {error!r}") from None
    for table in tables:
        levels = [(labels.get(field, field), table[field]) for field in stored]
        if counted:
            keys, unused = unused[: table.num_rows], unused[table.num_rows :]
            if len(keys) < table.num_rows:
                raise refusal(counted["name"], _STALE)
            levels.append((counted["name"], pyarrow.array(np.arange(keys.start, keys.stop, keys.step))))
        yield with_levels(table.drop_columns(stored), levels)
    if counted and unused:
        raise refusal(counted["name"], _STALE)
