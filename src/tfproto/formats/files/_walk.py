"""Offer each file under a folder to the formats, and say what is known of those that none claims."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tfproto._facade import _message_files
from tfproto._io._location import Location
from tfproto._io._prefetch import fetched_once
from tfproto.errors import Error, UsageError
from tfproto.formats._finding import _listing, _other_formats, _patterns
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._listing import File, Listing, Locate
from tfproto.formats._recordio import _compression
from tfproto.formats.files._formats import FORMATS, Kind


class Contents:
    """What a folder or a pattern holds. Each folder is listed once, and only if it is asked about."""

    def __init__(self, given: Found) -> None:
        self.given = given
        self.is_folder = Location(given.path).is_folder()
        self._below: list[Listing] = []
        self._seen: set[Location] = set()

    @fetched_once
    def near(self) -> list[Found]:
        top = Location(self.given.path)
        if self.is_folder:
            return _in_order(self._look_into(Listing(top, self.given), is_top=True))
        matches = _patterns.matches(top)
        listings = {listing.folder: listing for listing in _listing.of_matches(matches, self.given)}
        found = [each for listing in listings.values() for each in claims(listing)]
        for folder in filter(Location.is_folder, matches):
            self._below.append(
                listings[folder.parent].folders.get(folder.name) or Listing(folder, self.given)
            )
        return _in_order([*found, *self._descend()])

    @fetched_once
    def all(self) -> list[Found]:
        return _in_order([*self.near, *self._descend()])

    @property
    def so_far(self) -> list[Found]:
        """All that it holds, if that has been worked out, and otherwise nothing."""
        return self.all if "all" in vars(self) or not self._below else []

    def _descend(self) -> Iterator[Found]:
        while self._below:
            yield from self._look_into(self._below.pop())

    def _look_into(self, listing: Listing, is_top: bool = False) -> list[Found]:
        folder = listing.folder
        whole = replace(self.given, path=folder.text, message=None, files=(folder.text,))
        if not is_top and (folder.name == ".git" or _listing.is_draft_folder(folder.name)):
            return [replace(whole, note="another tool's own folder")]
        if (real := folder.resolved()) in self._seen:  # Links may lead in a circle.
            return []
        self._seen.add(real)
        try:
            other = _other_formats.of_folder(listing.files)
        except OSError as error:
            return [replace(whole, files=(), note="it cannot be read", faults=(error,))]
        if other:
            return [replace(whole, **_other_formats.facts(other))]
        found = claims(listing)
        self._below += reversed(listing.let_go_of_folders())
        return found


def _in_order(found: Iterable[Found]) -> list[Found]:
    """Folders that are numbered, as a model's versions are, go by number."""
    return sorted(
        found, key=lambda each: [(len(part) * part.isdecimal(), part) for part in each.path.split("/")]
    )


def claims(listing: Listing) -> list[Found]:
    """Return what the wanted files of a listing are. Each is in exactly one result."""
    sure = [_not_data, *(format.locate for format in FORMATS)]
    by_name = [_of_another_tool, _damaged, _unrecognised]
    merged: dict[tuple[str | None, str], Found] = {}
    for found in listing.claims(
        *([functools.partial(_offer, each) for each in turn] for turn in (sure, by_name))
    ):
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
        return file.claim(None, note="a marker, companion or draft")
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
    if _listing.is_text(file.head):
        return file.claim(
            None,
            note=_message_files.placeholder(file.head)
            or ("text, but of no model" if file.is_named else "text"),
        )
    note = "its content is not recognised" if file.head else "the file is empty"
    return file.claim(None, note=note, may_be_data=bool(file.head))
