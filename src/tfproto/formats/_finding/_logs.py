"""Which files under a path are event logs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tfproto import _wire
from tfproto._io._location import Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.formats._finding import _listing, _other_kinds, _recognition
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._walk import Walk
from tfproto.pb.tensorflow import Example


def logs_at(path: Location) -> list[Location]:
    """Return the logs at any depth under a path. A path that names one file gives that file."""
    walk = Walk(path)
    with _other_kinds.explained(path, _other_kinds.EVENTS):
        if not walk.matches:
            raise path.not_found()
        if walk.is_file:
            if _holds_examples(walk.path):
                raise DecodeError("its records are Examples, and not Events", path=path)
            return walk.matches
        logs = list(filter(is_log, files_under(walk)))
        if not logs:
            raise path.not_found("No event log (such as events.out.tfevents.*) under")
    return logs


def _holds_examples(place: Location) -> bool:
    """Examples parse as Events that have nothing in them, so they would read as an empty log."""
    if _recognition.has_log_name(place.name) or not place.is_file():
        return False
    for record in _recognition.sample(_listing.named_file(place), 1, MAX_SIZE):
        with suppress(DecodeError):
            return _wire.parse(Example, record).HasField("features")
    return False


def files_under(walk: Walk) -> list[Location]:
    """Return each file once, though `logs/**/` matches both a folder and those within it."""
    return list(dict.fromkeys(file.place for listing in walk.listings() for file in listing.wanted))


def is_log(place: Location) -> bool:
    if _listing.is_companion(place.name) or (place.exists() and not place.is_file()):
        return False
    if _recognition.has_standard_log_name(place.name):
        return True  # If it holds anything else it is a destroyed log, so there is no need to look.
    file = _listing.named_file(place)
    try:
        return bool(_recognition.locate_log(file) or _recognition.locate_damaged_log(file))
    except FileNotFoundError:  # A live run makes and removes temporary files, and tools leave stale links.
        if _recognition.has_log_name(file.name):
            raise
        return False


def select(walk: Walk, results: Sequence[Found]) -> Found:
    """Return the logs among all that a walk has identified. They are the ones that `logs_at` finds.

    A file or folder that could not be read may be or hold a log, so its error is a fault of the result.
    """
    logs: list[Location] = []
    faults: list[OSError] = []
    for found in results:
        is_named_so = found.faults and _recognition.has_log_name(Location(found.path).name)
        if found.kind == _recognition.EVENTS or (is_named_so and found.files):
            logs += places(found)
        elif not found.kind:
            unread = [fault for fault in found.faults if isinstance(fault, OSError)]
            faults += [fault for fault in unread if not isinstance(fault, FileNotFoundError)]
    return with_files(walk.given, logs, kind=_recognition.EVENTS, faults=tuple(faults))
