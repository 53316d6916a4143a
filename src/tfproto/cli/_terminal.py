"""Write to people and to other programs. Text from a file is only ever shown, never obeyed."""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from rich.cells import cell_len

from tfproto.formats._shared._dtypes import Array

T = TypeVar("T")

_BARS = "▁▂▃▄▅▆▇█"


def printable(text: str) -> str:
    """Spell out escape codes, line breaks and whatever else a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Go on quietly if output is piped to a program, such as head, that has stopped reading."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _line(text: str) -> None:
    with reader_may_leave():  # A report's exit status counts even if nobody reads its end.
        print(text)


def say(text: str = "") -> None:
    _line(printable(text))


def say_wrapped(text: str, indent: str = "  ") -> None:
    """Print indented text, wrapped at spaces if it is for a terminal."""
    if not sys.stdout.isatty():
        return say(indent + text)
    for line in textwrap.wrap(
        printable(text), _width() - len(indent), break_long_words=False, break_on_hyphens=False
    ):
        _line(indent + line)


def warn(text: str) -> None:
    print(f"tfproto: {printable(text)}", file=sys.stderr)


def say_json(value: Any) -> None:
    _line(to_json(value, indent=2))


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_finite(value), indent=indent)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity. They are spelled as in protobuf's JSON."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_finite, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def csv_text(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def table(rows: Iterable[Sequence[object]], *, right: Sequence[int] = (), indent: str = "  ") -> None:
    """Print aligned columns. A first cell too long for the terminal gets a line of its own, and is never cut."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if widths:
        widths[0] = max(4, min(widths[0], _width() - len(indent) - sum(widths[1:]) - 2 * len(widths[1:])))
    for row in cells:
        if cell_len(row[0]) > widths[0]:
            _line(indent + row[0])
            row[0] = ""
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (gaps[n] + cell if n in right else cell + gaps[n] for n, cell in enumerate(row))
        _line((indent + "  ".join(padded)).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sparkline(values: Array, width: int = 16) -> str:
    """Draw the means of up to `width` runs of values. A run with a NaN or infinity is a `!`."""
    with np.errstate(all="ignore"):
        means = np.array([run.mean() for run in np.array_split(values, min(width, len(values)))])
        finite = means[np.isfinite(means)]
        levels = np.nan_to_num((means - finite.min()) / np.ptp(finite)) if finite.size else means
    return "".join(
        _BARS[round(level * 7)] if np.isfinite(mean) else "!"
        for mean, level in zip(means, levels, strict=True)
    )


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Pass items through, with a bar on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total)
