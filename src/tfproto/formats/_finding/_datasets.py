"""Which files make up a dataset of records."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tfproto._io._location import Location, is_path, with_stats
from tfproto.errors import UnsupportedError, UsageError
from tfproto.formats._finding import _layout, _listing, _other_formats, _patterns, _recognition, _shard_names
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._listing import File, Listing

_MOST_NAMED = 5


def record_files(sources: object) -> list[Any]:
    """Return the files that a path, a folder, a pattern or a list of them names. Streams and parts pass through."""
    found: list[Any] = []
    for source in with_stats(Location(each) if is_path(each) else each for each in listed(sources)):
        found += _named_by(source) if isinstance(source, Location) else [source]
    found = with_stats(found)  # A shard that is then replaced is an error, and no part of a mixture.
    return [_listing.with_growth(each) if isinstance(each, Location) else each for each in found]


def listed(sources: Any) -> Iterable[Any]:
    is_one = (
        is_path(sources) or hasattr(sources, "read") or isinstance(sources, (bytes, bytearray, memoryview))
    )
    return sources if isinstance(sources, Iterable) and not is_one else [sources]


def _named_by(path: Location) -> list[Location]:
    matches = _patterns.require_matches(path)
    if matches != [path]:
        matches = [
            match
            for match in matches
            if not (_listing.is_companion(match.name) or _listing.is_draft_folder(match.name))
        ]
    if not matches:
        raise path.not_found("No record file matches")
    return [file for match in matches for file in (_shards_in(match) if match.is_folder() else [match])]


def _shards_in(folder: Location) -> list[Location]:
    """Return the record files in a folder. Its other folders are other datasets, such as `train` and `eval`."""
    listing = Listing(folder)
    found = _claims(listing)
    wanted = [each for each in found if each.kind == _recognition.RECORDS]
    if not (wanted := wanted or [each for each in found if each.kind]):
        for file in listing.wanted:
            if _shard_names.pattern_of(file.name) and (other := _other_formats.of_file(file.head)):
                raise UnsupportedError(f"this is {other}, not a TFRecord file", path=file.place)
        names = ", ".join(list(listing.folders)[:_MOST_NAMED])
        raise folder.not_found(f"No record file{names and f' (name one of its folders: {names})'} in")
    if len(wanted) > 1 and _layout.TFDS_INFO in listing.files:
        reason = "it has several splits; use tfds.open, or a pattern such as *-train.* for the shards of one"
        raise UsageError(reason, path=folder)
    for each in wanted:
        if each.faults:
            raise each.faults[0]
    return sorted(places(*wanted))


def _claims(listing: Listing) -> list[Found]:
    partitions = [each for name, each in listing.folders.items() if _shard_names.is_partition(name)]
    own = listing.claims(
        [_companion, _recognition.locate_log, _recognition.locate_records],
        [_recognition.locate_damaged_log, _recognition.locate_damaged_records],
    )
    return [*own, *(found for partition in partitions for found in _claims(partition))]


def _companion(file: File) -> Found | None:
    is_odd = _listing.is_companion(file.name) or (file.place.exists() and not file.place.is_file())
    return file.claim(None) if is_odd else None
