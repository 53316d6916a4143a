"""Print the summary of event logs: the tags of one run, or the trials of a sweep."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from tfproto.cli._terminal import counted, heading, printable, say, say_wrapped, span, table

Summary = dict[str, Any]

_WIDTH_OF_PIPE = 100
_GAP = 2  # Before each column of a table.


def write(summary: Summary) -> None:
    tags = [each for each in summary["tags"] if each["kind"] != "hparams"]
    if summary["sweep"]:
        _sweep(summary, tags)
    else:
        _tags(summary, tags)


def _tags(summary: Summary, tags: list[Summary]) -> None:
    heading(summary["path"], "event log", counted(len(tags), "tag"))
    scalars = {(each["run"], each["tag"]): each for each in summary["scalars"]}
    rows = []
    for each in tags:
        scalar = scalars.get((each["run"], each["tag"])) if each["kind"] == "scalar" else None
        name = each["tag"] if each["run"] == "." else f"{each['run']}: {each['tag']}"
        values = (f"{scalar['last_value']:.5g}", scalar["sparkline"]) if scalar else ("", "")
        rows.append((name, each["kind"], span(each["first_step"], each["last_step"]), *values))
    if rows:
        table([("tag", "kind", "steps", "last", ""), *rows], right=[3])
    for run, values in summary["hparams"].items():
        settings = ", ".join(f"{name}={value!r}" for name, value in values.items())
        say_wrapped(f"hyperparameters{'' if run == '.' else ' of ' + run}: {settings}")


class _Column(NamedTuple):
    """A name, which may take two lines, and a cell for each run."""

    above: str
    name: str
    cells: list[str]

    @property
    def width(self) -> int:
        return _GAP + max(cell_len(printable(text)) for text in (self.above, self.name, *self.cells))


def _column(name: str, cells: list[str]) -> _Column:
    """Put the first part of a name such as `train/loss` on a line above, since most names are wider than a number."""
    parts = re.fullmatch(r"(.*(?:/|: ))(.+)", name)
    return _Column(parts[1].rstrip(), parts[2], cells) if parts else _Column("", name, cells)


def _sweep(summary: Summary, tags: list[Summary]) -> None:
    """Print a row for each run, with the settings that differ and then its last values, the losses first."""
    runs = summary["sweep"]
    heading(summary["path"], "event log", counted(len(runs), "run"))
    width = shutil.get_terminal_size((_WIDTH_OF_PIPE, 0)).columns

    settings, shared = [], []
    for name in sorted({name for run in runs for name in run["hparams"]}):
        cells = [_setting(run["hparams"].get(name, "-")) for run in runs]
        if len(set(cells)) == 1:
            shared.append(f"{name}={cells[0]}")
        else:
            settings.append(_column(name, cells))
    scalars = []
    names = {name for run in runs for name in run["scalars"]}
    for name in sorted(names, key=lambda name: ("loss" not in name.lower(), name)):
        cells = [f"{run['scalars'][name]:.5g}" if name in run["scalars"] else "-" for run in runs]
        scalars.append(_column(name, cells))

    _tables(_Column("", "run", [run["run"] for run in runs]), settings, scalars, width)
    if shared:
        say_wrapped(f"in every run: {', '.join(shared)}", columns=width)
    if others := sorted({f"{each['tag']} ({each['kind']})" for each in tags if each["kind"] != "scalar"}):
        say_wrapped(f"also logged: {', '.join(others)}", columns=width)


def _setting(value: object) -> str:
    # Two trials may differ only in the last digit of a seed, so hyperparameters are not rounded.
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _tables(runs: _Column, settings: list[_Column], scalars: list[_Column], width: int) -> None:
    """Print as many tables as the columns need. The first has room for a loss, however many settings there are."""
    room = width - min(runs.width, width // 2)  # A longer name gets a line of its own.
    beside_loss = len(_fitted(settings, room - (scalars[0].width if scalars else 0))[0])
    ordered = [*settings[:beside_loss], *scalars[:1], *settings[beside_loss:], *scalars[1:]]
    for number, group in enumerate(_fitted(ordered, room)):
        if number:
            say()
        columns = [runs, *group]
        rows: list[Sequence[str]] = [
            [each.name for each in columns],
            *zip(*(each.cells for each in columns), strict=True),
        ]
        if any(each.above for each in columns):
            rows.insert(0, [each.above for each in columns])
        table(rows, right=range(1, len(columns)), columns=width)


def _fitted(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Cut a list of columns into groups that are no wider than `room`, unless one column is."""
    groups: list[list[_Column]] = [[]]
    for column in columns:
        if groups[-1] and sum(each.width for each in groups[-1]) + column.width > room:
            groups.append([])
        groups[-1].append(column)
    return groups
