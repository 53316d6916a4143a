"""The columns that Spark takes out of a table's files, when it deals the rows among folders such as `year=2020`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from tfproto._io._location import Location
from tfproto.formats._finding._shard_names import is_partition

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # As a number, 007 would lose its zeros.


def columns_of(
    files: Iterable[tuple[Location, Location]], types: Mapping[str, type]
) -> dict[str, dict[str, Any]]:
    """Return the columns of each file that has some, given the path or pattern that named it, and the file.

    A folder that the caller spelled out is no column. One that is not in `types` has integers if it can.
    """
    found: dict[str, dict[str, Any]] = {}
    strings = set()
    for given, file in files:
        for folder in filter(is_partition, reversed(file.text.split("/")[:-1])):
            name, value = map(unquote, folder.split("=", 1))
            if folder not in given.text.split("/"):
                found.setdefault(file.text, {})[name] = None if value == _NULL else value
                if value != _NULL and not _INTEGER.fullmatch(value):
                    strings.add(name)
    for columns in found.values():
        for name, value in columns.items():
            convert = types.get(name, str if name in strings else int)
            with suppress(ValueError):  # The reader reports a string where it wanted a number.
                columns[name] = None if value is None else convert(value)
    return found
