"""Turn the command's paths and options into what the library takes."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain, islice
from typing import Any

from tfproto.cli import _cat
from tfproto.cli._options import message_class
from tfproto.cli._terminal import warn
from tfproto.formats import files
from tfproto.formats.files import Kind, UsageError


def place(path: str) -> str:
    return files.STDIN if path == "-" else path


def options(kind: str | None, type: str | None, ignore_unknown: bool, max_size: int) -> dict[str, Any]:
    return {
        "kind": kind,
        "message": message_class(type),
        "ignore_unknown": ignore_unknown,
        "max_size": max_size,
    }


def identified(paths: list[str], how: dict[str, Any]) -> list[files.Found]:
    """Among several paths, as a shell's * gives them, markers and notes are passed over. Unknown data is not."""
    if len(paths) == 1:
        return [files.identify(place(paths[0]), **how)]
    every = files.identify_all(map(place, paths), **how)
    known = [found for found in every if found.kind or found.may_be_data]
    if not known:
        return every[:1]
    for found in every:
        if not (found.kind or found.may_be_data):
            warn(f"skipped {found.path} ({found.note})")
    return known


def log_at(path: str, how: dict[str, Any], flag: str) -> files.Found:
    found = files.identify(place(path), **how)
    if found.kind is Kind.EVENTS:
        return found
    with suppress(FileNotFoundError):  # A training folder is taken for its checkpoint, but may have logs too.
        if found.path not in found.files:
            return files.identify(found.path, kind=Kind.EVENTS, max_size=found.max_size)
    raise UsageError(f"{flag} is for event logs, and this holds {found.kind}", path=found.path)


def print_contents(
    printer: _cat.Printer,
    path: str,
    names: list[str],
    how: dict[str, Any],
    tags: str | None,
    limit: int | None,
    split: str | None,
) -> None:
    """Print for `cat`. The names after the first path are tensors if that path has any, and otherwise more paths."""
    first = files.identify_all([place(path)], **how)[0]
    has_tensors = first.kind is not None and "npz" in files.targets(first.kind)
    if names and has_tensors and not split:
        for name in names:
            printer.tensor(*files.read_tensor(first, name, rows=limit, tags=tags))
        return
    try:
        every = identified([first.path, *names], how) if names else [first]
    except FileNotFoundError as error:
        reason = f"a tensor's name is for checkpoints and models, and there is no file {error.filename}"
        raise UsageError(reason) from None
    is_one_message = len(every) == 1 and every[0].kind in (Kind.MODEL, Kind.MESSAGE)
    items = chain.from_iterable(files.read(found, split=split) for found in every)
    printer.items(islice(items, limit), not is_one_message)
