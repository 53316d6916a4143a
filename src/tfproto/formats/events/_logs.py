"""Find the event logs in a folder, and read the records of one."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from tfproto._facade import _message_files
from tfproto._io import _patterns
from tfproto._io._location import AnyPath, Location
from tfproto.errors import DecodeError, IncompleteLogWarning, TruncatedError
from tfproto.formats import _recognise
from tfproto.formats._recordio import _record_runs, _scanner
from tfproto.formats._recordio._record_runs import Part
from tfproto.formats._recordio._scanner import Batch


def log_files(path: AnyPath) -> list[str]:
    """Return the event logs that a path names, in the order in which the readers take them.

    Under a folder or a pattern, a log is known by its content, whatever its name. A damaged log is
    still a log. A path that names one file gives that file, whatever it holds.

    Args:
        path: A file, folder or glob pattern. It may be a URL.

    Raises:
        FileNotFoundError: There is no log there.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://log_files/train") as writer:
        ...     pass
        >>> events.log_files("memory://log_files") == [writer.path]
        True
    """
    return [log.text for log in logs_at(Location(path))]


def logs_at(path: Location) -> list[Location]:
    found = files_under(_patterns.require_matches(path))
    logs = [file for file in found if file == path or is_log(file)]
    if not logs:
        raise path.not_found("No event log (such as events.out.tfevents.*) under")
    return logs


def files_under(matches: list[Location]) -> list[Location]:
    """Return each file once, though `logs/**` matches both a folder and what is in it."""
    groups = (match.walk() if match.is_folder() else [match] for match in matches)
    return list(dict.fromkeys(file for group in groups for file in group))


def is_log(file: Location) -> bool:
    is_named = _recognise.has_log_name(file) and not _recognise.is_companion(file)
    try:
        if _recognise.is_event_log(file):
            return True
        if is_named and file.is_file():
            _warn_if_lost(file)
    except FileNotFoundError:  # A live run makes and removes temporary files.
        pass
    except PermissionError:
        if is_named:
            raise
    return False


def _warn_if_lost(file: Location) -> None:
    """Keep a run from going missing in silence, when only a placeholder is left of its log."""
    head = _recognise.head_of(file)
    try:
        _message_files.refuse_lfs_pointer(head, file)
        if head.startswith(bytes(_scanner.HEADER_SIZE)):
            raise DecodeError("the file starts with zeros, as a crash may leave it", path=file)
    except DecodeError as error:
        warnings.warn(f"{error}; it was left out", IncompleteLogWarning, stacklevel=2)


def whole_records(file: Location, max_size: int) -> Iterator[Batch]:
    try:
        yield from _record_runs.batches(Part(file.text), max_size=max_size)
    except TruncatedError as error:
        warnings.warn(f"{error}; the events before it were read", IncompleteLogWarning, stacklevel=3)
