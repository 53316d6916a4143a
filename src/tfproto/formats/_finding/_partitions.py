"""The columns that Spark takes out of a table's files, when it deals the rows among folders such as `year=2020`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import unquote

from tfproto._io._location import Location
from tfproto.formats._finding._shard_names import is_partition

Columns: TypeAlias = tuple[tuple[str, Any], ...]
"""Each column's name and value, which is an integer, a string or None."""

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # As a number, 007 would lose its zeros.


def columns_below(top: Location, files: Sequence[Location]) -> list[Columns]:
    """Return the columns of each file that a folder or pattern has led to. A folder that it spells out is no column."""
    spelled = _steps(top)
    per_file = []
    for file in files:
        columns: dict[str, Any] = {}
        for folder in _steps(file)[:-1] if "=" in file.text else ():
            if is_partition(folder) and folder not in spelled:
                name, text = map(unquote, folder.split("=", 1))
                columns[name] = _value(text)
        per_file.append(tuple(reversed(columns.items())))
    return with_one_type_each(per_file, {})


def _steps(path: Location) -> list[str]:
    return path.bare.replace(os.sep, "/").split("/")


def _value(text: str) -> int | str | None:
    if text == _NULL:
        return None
    return int(text) if _INTEGER.fullmatch(text) else text


def with_one_type_each(per_file: Sequence[Columns], types: Mapping[str, type]) -> list[Columns]:
    """Give each column the type that the caller wants. Any other is of strings, if one of its values is a string."""
    strings = {name: str for columns in per_file for name, value in columns if isinstance(value, str)}
    types = {**strings, **types}
    if not types:
        return list(per_file)

    def converted(name: str, value: Any) -> Any:
        if value is not None and name in types:
            with suppress(ValueError):  # The reader reports a string where it wanted a number.
                return types[name](value)
        return value

    return [tuple((name, converted(name, value)) for name, value in columns) for columns in per_file]


def add_features(message: Any, columns: Columns) -> None:
    """Give an Example, or a SequenceExample's context, each of the columns that it has no feature for."""
    features = (message.features if hasattr(message, "features") else message.context).feature
    for name, value in columns:
        if value is None or name in features:
            continue
        if isinstance(value, int):
            features[name].int64_list.value.append(value)
        else:
            features[name].bytes_list.value.append(value.encode(errors="surrogateescape"))
