"""Offer each file under a folder to the formats, and say what is known of those that none claims."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from tfproto._facade import _message_files
from tfproto._io import _names
from tfproto._io._location import Location
from tfproto._io._prefetch import fetched_once
from tfproto.errors import DecodeError, Error, UsageError
from tfproto.formats._finding import _listing
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._listing import File, Listing, Locate
from tfproto.formats._finding._walk import Walk
from tfproto.formats._recordio import _compression, _other_formats
from tfproto.formats.files._formats import FORMATS, Kind
from tfproto.formats.files._json_lines import JSON_LINES

COMPANION = "a marker, companion or draft"
UNNAMED_JSON_LINES = "JSON Lines, which is read only if the file itself is named"
_PROTOBUF_EXTENSIONS = (".pb", ".binpb", ".meta", ".pbtxt", ".txtpb", ".textproto")


class Contents:
    """What a folder or a pattern holds. Each folder is listed once, and only if it is asked about."""

    def __init__(self, given: Found) -> None:
        self.given = given
        self.walk = Walk(Location(given.path), given)
        self.is_folder = self.walk.is_folder
        self._results = (claims(step) if isinstance(step, Listing) else [step] for step in self.walk.steps())

    @fetched_once
    def near(self) -> list[Found]:
        if self.is_folder:
            return _in_order(next(self._results))
        return _in_order(chain.from_iterable(self._results))

    @fetched_once
    def all(self) -> list[Found]:
        return _in_order([*self.near, *chain.from_iterable(self._results)])

    @property
    def so_far(self) -> list[Found]:
        """All that it holds, if that has been worked out, and otherwise nothing."""
        return self.all if "all" in vars(self) or not self.walk.has_more else []


def _in_order(found: Iterable[Found]) -> list[Found]:
    """Folders that are numbered, as a model's versions are, go by number."""
    return sorted(
        found, key=lambda each: [(len(part) * part.isdecimal(), part) for part in each.path.split("/")]
    )


def claims(listing: Listing) -> list[Found]:
    """Return what the wanted files of a listing are. Each is in exactly one result."""
    sure = [_not_data, *(format.locate for format in FORMATS)]
    by_name = [_of_another_tool, _damaged, _unrecognised]
    rounds = [[functools.partial(_offer, locate) for locate in functions] for functions in (sure, by_name)]

    # One thing may be claimed in several goes, as a checkpoint is by its index and then by its state file.
    merged: dict[tuple[str | None, str], Found] = {}
    for found in listing.claims(*rounds):
        earlier = merged.get((found.kind, found.path))
        files = places(earlier, found) if earlier else places(found)
        merged[found.kind, found.path] = with_files(found, files, kind=found.kind and Kind(found.kind))
    return list(merged.values())


def _offer(locate: Locate, file: File) -> Found | None:
    """What cannot be read is a fault of that file, and keeps no other from being found."""
    try:
        return locate(file)
    except (Error, OSError) as error:
        if file.is_named:
            raise
        if isinstance(error, UsageError):
            return file.claim(None, note=error.reason, may_be_data=True)
        return file.claim(None, note="it cannot be read", faults=(error,))


def _not_data(file: File) -> Found | None:
    if _listing.is_companion(file.name) and not (file.is_named and file.given.message):
        return file.claim(None, note=COMPANION)
    if not file.place.exists():
        raise file.place.not_found("A link leads nowhere, or the file is gone")
    if not file.place.is_file():
        return file.claim(None, note="not a regular file")
    if file.is_named:
        _message_files.refuse_placeholder(file.head, file.place)
    return None


def _of_another_tool(file: File) -> Found | None:
    if _message_files.placeholder(file.head) == _message_files.LFS_POINTER:
        _message_files.refuse_placeholder(file.head, file.place)
    codec = _compression.foreign(file.head)
    other = f"a file compressed with {codec}" if codec else _other_formats.of_file(file.head)
    other = f"{other} that is not an npz file" if other == "a zip archive" else other
    return file.claim(None, **_other_formats.facts(other)) if other else None


def _damaged(file: File) -> Found | None:
    found = next(filter(None, (format.locate_damaged(file) for format in FORMATS)), None)
    try:
        if found and len(found.files) == 1:
            _message_files.refuse_placeholder(file.head, file.place)
    except Error as error:
        return found and replace(found, kind=None, message=None, note="it cannot be read", faults=(error,))
    return found


def _unrecognised(file: File) -> Found:
    if file.extension.lower() in _PROTOBUF_EXTENSIONS:
        # It may be a message of any class, but none is an error page or a run of zeros.
        _message_files.refuse_placeholder(file.head, file.place)
        if file.head and not any(file.head):
            reason = "it starts with nothing but zeros, as a write or download that failed may leave"
            raise DecodeError(reason, path=file.place)
    if _names.format_of(file.place) == JSON_LINES:
        return file.claim(None, note=UNNAMED_JSON_LINES)
    if _listing.is_text(file.head):
        plain_text = "text, but of no model" if file.is_named else "text"
        return file.claim(None, note=_message_files.placeholder(file.head) or plain_text)
    note = "its content is not recognised" if file.head else "the file is empty"
    return file.claim(None, note=note, may_be_data=bool(file.head))
