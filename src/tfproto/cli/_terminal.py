"""Write to people and to other programs. Text from a file is only ever shown, never obeyed."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len

from tfproto.errors import without_secrets

# Control codes, line breaks, the marks that reverse the direction of text, and bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, spell: Callable[[str], str] = lambda character: ascii(character)[1:-1]) -> str:
    """Spell out whatever a terminal would act on. No-break spaces and joiners are ordinary text."""
    return _UNSAFE.sub(lambda match: spell(match[0]), text)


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


def say_wrapped(text: str, indent: str = "  ", *, columns: int | None = None) -> None:
    """Print indented text, wrapped at spaces if it is for a terminal or `columns` is given."""
    if not (columns or sys.stdout.isatty()):
        return say(indent + text)
    for line in textwrap.wrap(
        printable(text),
        max((columns or width()) - len(indent), 20),
        break_long_words=False,
        break_on_hyphens=False,
    ):
        _line(indent + line)


def heading(subject: str, *facts: str | None) -> None:
    say_wrapped(f"{subject}: {', '.join(filter(None, facts))}", "")


def warn(text: str) -> None:
    """Tell the user on stderr. The text may be another library's, so any URL in it loses its secrets here."""
    print(f"tfproto: {printable(without_secrets(text))}", file=sys.stderr)


def say_json(value: Any) -> None:
    _line(json_text(value, indent=2))


def json_text(value: Any, indent: int | None = None) -> str:
    return json.dumps(_finite(value), indent=indent, default=str)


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


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def table(
    rows: Iterable[Sequence[object]],
    *,
    right: Sequence[int] = (),
    indent: str = "  ",
    columns: int | None = None,
) -> None:
    """Print aligned columns. A first cell too long for the terminal gets a line of its own, and is never cut."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if widths:
        widths[0] = max(
            4, min(widths[0], (columns or width()) - len(indent) - sum(widths[1:]) - 2 * len(widths[1:]))
        )
    for row in cells:
        if cell_len(row[0]) > widths[0]:
            _line(indent + row[0])
            row[0] = ""
        gaps = [" " * (room - cell_len(cell)) for cell, room in zip(row, widths, strict=True)]
        padded = (gaps[n] + cell if n in right else cell + gaps[n] for n, cell in enumerate(row))
        _line((indent + "  ".join(padded)).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def spelled(shape: Sequence[int | None] | None) -> str:
    """Write a shape as the library's errors do."""
    return "[...]" if shape is None else str(list(shape)).replace(" ", "").replace("None", "?")


class Bar:
    """A progress bar on stderr. Calling it with the bytes done and their total moves it."""

    def __init__(self, label: str) -> None:
        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.DownloadColumn(),
            bars.TimeRemainingColumn(),
        )
        self.display = bars.Progress(
            label, *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self._task = self.display.add_task(label, total=None)

    def __call__(self, done: int, total: int) -> None:
        self.display.update(self._task, completed=done, total=total or None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bar off the screen while something else is printed."""
        self.display.stop()
        yield
        self.display.start()


@contextmanager
def progress(label: str) -> Iterator[Bar | None]:
    """Give a progress bar, or None if stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = Bar(label)
    with bar.display:
        yield bar
