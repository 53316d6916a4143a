"""Print messages, tensors and scalars."""

from __future__ import annotations

import base64
import csv
import dataclasses
import enum
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt
from google.protobuf.message import Message

import tfproto
from tfproto.cli._terminal import csv_text, json_text, printable, say, say_wrapped, spelled, warn, width
from tfproto.formats.checkpoints import TensorInfo
from tfproto.formats.tensors import Ragged

_MOST_VALUES = 10
_MOST_ELEMENTS = 1000
_MOST_CHARACTERS = 200
_MOST_EMPTY_ROWS = 1 << 20
_RUN = 1 << 16
_FIELD = re.compile(r" *\w+: ")
_LONG_STRING = re.compile(rf' *\w+: ".{{{_MOST_CHARACTERS},}}"')
_ESCAPE_OR_CHARACTER = re.compile(r"\\[0-7]{3}|\\?.")
_METHODS: Any = tfproto.Message  # They take any package's messages, such as those of `--type module:Message`.
_CUT = '..."  # cut'


class Printer:
    """Prints as text or JSON Lines. With `is_short`, long values in text are cut, and `finish` says so."""

    def __init__(self, as_json: bool, is_short: bool, ignore_unknown: bool) -> None:
        self._ignore_unknown = ignore_unknown
        self._as_json = as_json
        self._is_short = is_short and not as_json
        self._has_cut = False

    def items(self, items: Iterable[Any], is_numbered: bool) -> None:
        for index, item in enumerate(items):
            if not isinstance(item, Message):
                self._element(item)
            elif self._as_json:
                line = _METHODS.to_json(item, indent=None, ignore_unknown=self._ignore_unknown)
                sys.stdout.write(line + "\n")
            else:
                text = self._text_of(item)
                sys.stdout.write(f"# {index}\n{text}" if is_numbered else text)

    def _text_of(self, message: Message) -> str:
        text: str = _METHODS.to_text(message, ignore_unknown=self._ignore_unknown)
        if text.isascii() and not self._is_short:  # The text format itself escapes ASCII's control codes.
            return text
        lines = text.split("\n")[:-1]
        shown = self._short_lines(lines) if self._is_short else lines
        return "".join(f"{printable(line, _octal)}\n" for line in shown)

    def _short_lines(self, lines: list[str]) -> Iterator[str]:
        for field, group in groupby(lines, lambda line: (match := _FIELD.match(line)) and match[0]):
            values = list(group)
            kept = values[:_MOST_VALUES] if field and len(values) > _MOST_VALUES + 1 else values
            for line in kept:
                yield self._short_string(line) if _LONG_STRING.fullmatch(line) else line
            if kept is not values:
                self._has_cut = True
                yield (
                    " " * (len(values[0]) - len(values[0].lstrip()))
                    + f"# ... {len(values) - len(kept):,} more"
                )

    def _short_string(self, line: str) -> str:
        """Cut a string between two escapes, so that its line fits the terminal and still parses."""
        self._has_cut = True
        start = line.index('"') + 1
        room = start + min(max(width() - start - len(_CUT) - 1, 16), _MOST_CHARACTERS // 2)
        ends = (match.end() for match in _ESCAPE_OR_CHARACTER.finditer(line, start, room + 4))
        return line[: max(end for end in ends if end <= room)] + _CUT

    def _element(self, element: Any) -> None:
        if self._is_short:
            say_wrapped(json_text(self._shortened(jsonable(element))), "")
        else:
            print(json_text(jsonable(element)))

    def _shortened(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._shortened(item) for key, item in value.items()}
        if isinstance(value, list):
            more = [f"... {len(value) - _MOST_VALUES:,} more"] if len(value) > _MOST_VALUES else []
            self._has_cut |= bool(more)
            return [*map(self._shortened, value[:_MOST_VALUES]), *more]
        if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
            self._has_cut = True
            return value[:_MOST_CHARACTERS] + "..."
        return value

    def tensor(self, info: TensorInfo, values: npt.NDArray[Any]) -> None:
        if self._as_json:
            _check_empty_rows(values)
            sys.stdout.write(json_text({"name": info.name, "dtype": info.dtype, "shape": info.shape})[:-1])
            sys.stdout.write(', "values": ')
            sys.stdout.writelines(_json_pieces(values))
            print("}")
            return
        say(f"{info.name}: {info.dtype}{spelled(info.shape)}")
        values, is_large = _widened(values), values.size > _MOST_ELEMENTS
        line_width = width() - 1 if sys.stdout.isatty() else 75
        if is_large and not self._is_short and values.dtype != object:
            sys.stdout.writelines(_lines_of_numbers(values, line_width))
            return
        self._has_cut |= self._is_short and is_large
        text = np.array2string(
            values,
            max_line_width=line_width,
            threshold=_MOST_ELEMENTS if self._is_short else sys.maxsize,
            floatmode="unique",
            formatter={"object": self._object},
        )
        for line in text.split("\n"):
            print(printable(line))

    def _object(self, item: object) -> str:
        if self._is_short and isinstance(item, bytes) and len(item) > _MOST_CHARACTERS // 4:
            self._has_cut = True
            return f"{item[: _MOST_CHARACTERS // 4]!r}..."
        return repr(item)

    def finish(self) -> None:
        if self._has_cut:
            sys.stdout.flush()
            warn("long values were cut short; --all prints them whole")


def _octal(character: str) -> str:
    """Escape a character the way the text format does, so that the output still parses."""
    return "".join(f"\\{byte:03o}" for byte in character.encode())


def write_csv(columns: dict[str, npt.NDArray[Any]], limit: int | None) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for run, tag, *numbers in zip(*(column[:limit].tolist() for column in columns.values()), strict=True):
        writer.writerow([csv_text(run), csv_text(tag), *numbers])


def _lines_of_numbers(array: npt.NDArray[Any], line_width: int) -> Iterator[str]:
    """Yield all of an array in NumPy's layout. NumPy itself takes ten times as long, and holds the whole text."""
    flat, row_length = array.reshape(-1), array.shape[-1]
    block_sizes = [math.prod(array.shape[axis:]) for axis in range(array.ndim)]
    for run_start in range(0, len(flat), _RUN):
        numbers = flat[run_start : run_start + _RUN].astype(str).tolist()
        longest = max(map(len, numbers))
        cells = [number.rjust(longest) for number in numbers]
        per_line = max(1, (line_width - 2 * array.ndim + 1) // (longest + 1))
        start = 0
        while start < len(cells):
            column = (run_start + start) % row_length
            stop = min(start + per_line, start + row_length - column, len(cells))
            opened = 0 if column else sum((run_start + start) % size == 0 for size in block_sizes)
            line = ("[" * opened).rjust(array.ndim) + " ".join(cells[start:stop])
            if (run_start + stop) % row_length == 0:
                closed = sum((run_start + stop) % size == 0 for size in block_sizes)
                line += "]" * closed
                if closed < array.ndim:
                    line += "\n" * (closed - 1)
            yield line + "\n"
            start = stop


def _json_array(array: npt.NDArray[Any]) -> str:
    array = _widened(array)
    is_plain = (
        array.dtype.kind in "biuf" and np.isfinite(array).all()
    )  # Then no value needs another spelling.
    return json.dumps(jsonable(array)) if is_plain else json_text(jsonable(array))


def _json_pieces(array: npt.NDArray[Any]) -> Iterator[str]:
    """Yield an array as JSON, a part at a time: as Python's lists it would take ten times its size."""
    if array.size <= _RUN:
        yield _json_array(array)
        return
    step = _RUN * len(array) // array.size
    for first in range(0, len(array), max(step, 1)):
        yield ", " if first else "["
        yield from ([_json_array(array[first : first + step])[1:-1]] if step else _json_pieces(array[first]))
    yield "]"


def _check_empty_rows(array: npt.NDArray[Any]) -> None:
    rows = 0 if array.size else math.prod(array.shape[: array.shape.index(0)])
    if rows > _MOST_EMPTY_ROWS:
        reason = f"a tensor of shape {spelled(array.shape)} has no values, but would be {rows:,} empty lists in JSON"
        raise tfproto.LimitError(f"{reason}; --limit prints fewer rows")


def _widened(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """NumPy prints and lists the types of ml_dtypes poorly."""
    if not array.dtype.type.__module__.startswith("ml_dtypes"):
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def jsonable(value: Any) -> Any:
    """Return a value as JSON's types. Bytes that are not UTF-8 become {"b64": ...}, as in TensorFlow Serving."""
    if isinstance(value, np.ndarray):
        _check_empty_rows(value)
        items = _widened(value).tolist()
        return jsonable(items) if value.dtype.kind in "Oc" else items
    if isinstance(value, Ragged):
        return jsonable(Ragged(value.splits, _widened(value.values)).to_list())
    if isinstance(value, Message):
        return json.loads(_METHODS.to_json(value))
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, dict) or dataclasses.is_dataclass(value):
        return {
            key: jsonable(item) for key, item in (value if isinstance(value, dict) else vars(value)).items()
        }
    if isinstance(value, (list, tuple)):
        return list(map(jsonable, value))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return text if text.encode() == value else {"b64": base64.b64encode(value).decode()}
    return [value.real, value.imag] if isinstance(value, complex) else value
