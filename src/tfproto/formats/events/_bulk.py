"""Have protobuf turn many events into columns, with no Python object for each message.

protobuf merges the occurrences of a message field, and merging joins repeated fields. So a list of
messages, read as one whose fields all repeat, gives a column for each field. The columns line up only if
every message has each of those fields exactly once. A first parse sees to that: each message gets defaults
put before it, the last occurrence of a field wins, and the result is serialized again.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfproto._facade import _views
from tfproto._wire import _varint
from tfproto.errors import DecodeError
from tfproto.formats._arrays import _typed_fields
from tfproto.formats._arrays._dtypes import Array
from tfproto.pb.tensorflow import Int64List

# These defaults show that a field was absent. A value that really has one looks empty, and is parsed singly.
NO_SIMPLE_VALUE = 0xFFC7A5E1  # The bits of a NaN.
NO_TENSOR = -1

# No message is one byte long, so this value can stand before each event's own.
_BOUNDARY = b"\xff"


class _Field(NamedTuple):
    """A field to read. Its type is a scalar type's name or, for a message, its fields by number."""

    name: str
    type: str | Mapping[int, _Field]
    default: Any = None


_EVENT = {
    1: _Field("wall_time", "double", 0),
    2: _Field("step", "int64", 0),
    5: _Field("summary", {1: _Field("value", "bytes", [_BOUNDARY])}),
}
_TENSOR = {
    1: _Field("dtype", "int32", NO_TENSOR),
    2: _Field("shape", "bytes", b""),
    4: _Field("content", "bytes", b""),
    5: _Field("float_val", "bytes", b""),
    6: _Field("double_val", "bytes", b""),
    7: _Field("int_val", "bytes", b""),
    10: _Field("int64_val", "bytes", b""),
    11: _Field("bool_val", "bytes", b""),
    13: _Field("half_val", "bytes", b""),
}
_METADATA = {
    1: _Field("plugin_data", {1: _Field("plugin_name", "bytes", b"")}),
    4: _Field("data_class", "int32", 0),
}
_VALUE = {
    1: _Field("tag", "bytes", b""),
    2: _Field("simple_value", "fixed32", NO_SIMPLE_VALUE),
    4: _Field("image", "bytes", b""),
    5: _Field("histo", "bytes", b""),
    6: _Field("audio", "bytes", b""),
    8: _Field("tensor", _TENSOR),
    9: _Field("metadata", _METADATA),
}


def _define(name: str, fields: Mapping[int, _Field]) -> Any:
    """Define the views `name`Row and `name`Columns, and return the first."""
    row, columns = {}, {}
    for number, field in fields.items():
        if isinstance(field.type, str):
            label = "repeated" if isinstance(field.default, list) else "optional"
            row[number] = f"{label} {field.type} {field.name}"
            columns[number] = f"repeated {field.type} {field.name}"
        else:
            _define(f"{name}_{field.name}", field.type)
            row[number] = f"optional {name}_{field.name}Row {field.name}"
            columns[number] = f"optional {name}_{field.name}Columns {field.name}"
    _views.view(f"{name}Columns", columns)
    return _views.view(f"{name}Row", row)


def _defaults(fields: Mapping[int, _Field], used: Any = None) -> dict[str, Any]:
    """Return the defaults of the fields that are set in the message `used`, or without one, of all."""
    return {
        name: default if isinstance(kind, str) else _defaults(kind, used and getattr(used, name))
        for name, kind, default in fields.values()
        if used is None or used.HasField(name)
    }


def _scalar_fields(fields: Mapping[int, _Field], merged: Any) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for name, kind, default in fields.values():
        if isinstance(kind, str):
            yield name, (getattr(merged, name), default)
        else:
            yield from _scalar_fields(kind, getattr(merged, name))


class Columns:
    """The fields of some messages, by name. A field that none of them has gives its default."""

    def __init__(self, fields: Mapping[int, _Field], merged: Any, count: int) -> None:
        self._leaves = dict(_scalar_fields(fields, merged))
        self._count = count

    def __contains__(self, name: str) -> bool:
        """Tell whether any of the messages has a field."""
        return name in self._leaves and len(self._leaves[name][0]) > 0

    def items(self, name: str) -> list[Any]:
        column, default = self._leaves[name]
        return column[:] or [default] * self._count

    def array(self, name: str, dtype: Any) -> Array:
        column, default = self._leaves[name]
        if not column:
            return np.full(self._count, default, dtype)
        return _typed_fields.from_container(column, np.dtype(dtype))


class _Prefixes(dict[int, bytes]):
    """By a message's size, what makes it an item of a list, with defaults at its start."""

    def __init__(self, defaults: bytes) -> None:
        self._defaults = defaults

    def __missing__(self, size: int) -> bytes:
        prefix = b"\x0a" + _varint.encode(len(self._defaults) + size) + self._defaults
        if size < 4096:
            self[size] = prefix
        return prefix


_prefixes = functools.lru_cache(8)(_Prefixes)


class _Transposer:
    def __init__(self, name: str, fields: Mapping[int, _Field]) -> None:
        self._fields = fields
        self.row = _define(name, fields)
        self._rows = _views.view(f"{name}Rows", {1: f"repeated {name}Row item"})
        self._merged = _views.view(f"{name}Merged", {1: f"optional {name}Columns item"})

    def columns(self, messages: list[bytes], used: Any = None) -> Columns:
        prefixes = _prefixes(self.row(**_defaults(self._fields, used)).SerializeToString())
        parts = messages * 2
        parts[::2] = map(prefixes.__getitem__, map(len, messages))
        parts[1::2] = messages
        filled = self._rows.FromString(b"".join(parts)).SerializeToString()
        return Columns(self._fields, self._merged.FromString(filled).item, len(messages))


@functools.cache
def _transposers() -> tuple[_Transposer, _Transposer]:
    return _Transposer("LoggedEvent", _EVENT), _Transposer("LoggedValue", _VALUE)


class Values(NamedTuple):
    """The summary values of some events, with an element for each value in every column."""

    serialized: list[bytes]
    steps: Array
    wall_times: Array
    fields: Columns


def summary_values(records: list[bytes]) -> Values:
    """Return the values in serialized Events. A record that is no Event raises one of protobuf's errors."""
    of_events, of_values = _transposers()
    events = of_events.columns(records)
    items = events.items("value")
    is_value = sizes(items) != len(_BOUNDARY)
    owners = (~is_value).cumsum()[is_value] - 1
    if len(items) - len(owners) != len(records):
        raise DecodeError("a summary value is cut short")
    serialized = list(itertools.compress(items, is_value.tolist()))
    # A writer uses few of the fields. Merging all the values shows which, and the rest need no column.
    used = of_values.row.FromString(b"".join(serialized))
    steps, wall_times = events.array("step", np.int64), events.array("wall_time", np.float64)
    return Values(serialized, steps[owners], wall_times[owners], of_values.columns(serialized, used))


def sizes(items: list[bytes]) -> Array:
    return np.fromiter(map(len, items), np.intp, len(items))


def integers(varints: bytes) -> Array:
    """Decode what a packed field of integers holds."""
    listed = Int64List.FromString(b"\x0a" + _varint.encode(len(varints)) + varints)
    return _typed_fields.from_container(listed.value, np.dtype(np.int64))
