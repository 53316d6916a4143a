"""Which files make up a dataset.

| The path | Means |
|---|---|
| A folder | Its one dataset, with its partition folders. Several numbered sets or splits are refused. |
| `folder/*` | The same files, except that it may choose several sets. |
| Another pattern | What it matches, without companions. It is an error if it would match a missing shard. |
| The name that a writer was given | That file, or the shards of that name. |
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tfproto._io._location import Location, in_order
from tfproto.errors import UnsupportedError, UsageError
from tfproto.formats._finding import _layout, _listing, _recognition, _shard_names
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._listing import File, Listing
from tfproto.formats._finding._recognition import EVENTS, RECORDS
from tfproto.formats._finding._walk import Walk
from tfproto.formats._recordio import _other_formats

_MOST_NAMED = 5


def select(walk: Walk, kind: str, results: Sequence[Found]) -> Found:
    """Return the dataset of one kind among what a walk found. Its faults are the gaps in its sets of shards.

    Raises:
        UsageError: A folder holds several datasets.
    """
    results = [found for found in results if found.files and _may_be_in_dataset(walk, places(found)[0])]
    own = [found for found in results if found.kind == kind]
    _refuse_several(walk, [places(found)[0] for found in own])
    extensions = {_extension(places(found)[0]) for found in own}
    suspects = [found for found in results if not found.kind and _may_be_destroyed(walk, found, extensions)]
    gaps = tuple(fault for found in own for fault in found.faults)
    return with_files(walk.given, in_order(places(*own, *suspects)), kind=kind, faults=gaps)


def _may_be_in_dataset(walk: Walk, file: Location) -> bool:
    match = walk.match_for(file)
    if match is None or _listing.is_beside_data(file.name):
        return False
    return match == file or not file.name.startswith(".")  # `folder/*` would not match a hidden file either.


def _extension(file: Location) -> str:
    return os.path.splitext(file.name)[1]


def _may_be_destroyed(walk: Walk, found: Found, extensions: set[str]) -> bool:
    """Tell whether an unrecognised file is taken for a shard, so that reading it says what is wrong with it."""
    file = places(found)[0]
    if walk.picks_by_name and walk.match_for(file) == file:
        return not _shard_names.has_other_extension(file.name) or _extension(file) in extensions
    return bool(found.may_be_data or found.other_format) and _shard_names.is_shard_name(file.name)


def _refuse_several(walk: Walk, first_files: Sequence[Location]) -> None:
    """Refuse a folder or a dataset's name that stands for several datasets.

    Args:
        walk: The caller's path.
        first_files: The first file of each set of shards, and each file that is in no set.
    """
    by_folder: dict[Location, list[str]] = defaultdict(list)
    for first in first_files:
        is_chosen_by_pattern = walk.is_pattern and walk.match_for(first) == first
        if not is_chosen_by_pattern:
            by_folder[first.parent].append(first.name)

    for folder, names in by_folder.items():
        patterns = _shard_names.several_datasets(names)
        if not patterns:
            continue
        is_name = not (walk.is_folder or walk.is_pattern)
        everything = folder / (f"{walk.path.name}-*" if is_name else "*")
        reason = f"it holds several datasets ({some_of(patterns)}); name one, such as {folder / patterns[0]}"
        reason += f", or pass {everything} to read them all as one"
        if (folder / _layout.TFDS_INFO).exists():
            reason += ", or use tfds.open for its several splits"
        raise UsageError(reason, path=walk.path if is_name else folder)


def some_of(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")


def records_at(walk: Walk) -> Found:
    """Return the record files that a path means. If there are only event logs, which are record files too, those.

    Raises:
        FileNotFoundError: There are none.
        UsageError: A folder holds several datasets.
    """
    if walk.is_file:
        return with_files(walk.given, walk.matches, kind=RECORDS)
    if not walk.matches:
        raise walk.path.not_found()

    if _is_one_kind_of_name(walk) or _matches_only_record_names(walk):
        return _all_matches(walk)

    results: list[Found] = []
    for listing in walk.listings(enter=_shard_names.is_partition):
        results += _claims(listing)
    for kind in (RECORDS, EVENTS):
        if any(found.kind == kind for found in results):
            dataset = select(walk, kind, results)
            if dataset.files:
                _require_data_in_folders(walk, dataset)
                return dataset

    # Whatever a pattern matches is read, so that the error says what it is, and `on_error` can salvage it.
    matched = [file for file in walk.matches if not (file.is_folder() or _listing.is_companion(file.name))]
    if matched:
        return with_files(walk.given, matched, kind=RECORDS)
    folders = [
        match for match in walk.matches if match.is_folder() and not _listing.is_draft_folder(match.name)
    ]
    raise _nothing_in(folders[0]) if folders else walk.path.not_found("No record file matches")


def _is_one_kind_of_name(walk: Walk) -> bool:
    """Tell whether a pattern such as `*.dat` matches files alone, with no other extension to tell apart."""
    if not walk.picks_by_name or any(map(Location.is_folder, walk.matches)):
        return False
    names = [name for file in walk.matches if not _listing.is_beside_data(name := file.name)]
    extensions = {name.rpartition(".")[2] if _shard_names.has_other_extension(name) else "" for name in names}
    return len(extensions) == 1 and not any(map(_recognition.has_log_name, names))


def _matches_only_record_names(walk: Walk) -> bool:
    """Tell whether a pattern such as `folder/*` matches nothing but files that are named as records."""
    has_records = False
    for match in walk.matches:
        if _is_named_as_records(match):
            has_records = has_records or not _listing.is_beside_data(match.name)
        elif match.is_folder() or not _listing.is_beside_data(match.name):
            return False
    return has_records


def _all_matches(walk: Walk) -> Found:
    """Take every file that the path matches for records, without opening any."""
    files: list[Location] = []
    first_shards: list[File] = []
    for listing in walk.listings():
        files += [file.place for file in listing.wanted if not _listing.is_beside_data(file.name)]
        for shards in listing.grouped(_shard_names.pattern_of, only_wanted=True).values():
            if not _listing.is_beside_data(shards[0].name):
                first_shards.append(shards[0])
    _refuse_several(walk, [first.place for first in first_shards])
    gaps = tuple(gap for first in first_shards for gap in first.listing.gaps(first.name))
    return with_files(walk.given, in_order(files), kind=RECORDS, faults=gaps)


def _claims(listing: Listing) -> list[Found]:
    """Tell the records in a folder from the rest. Where the names leave no doubt, no file is opened."""
    files = [file for file in listing.wanted if not _listing.is_beside_data(file.name)]
    if all(_is_named_as_records(file.place) for file in files):
        return [file.claim_set(RECORDS) for file in files if not file.is_claimed]
    sure = [_not_data, _recognition.locate_log, _recognition.locate_records]
    damaged = [_recognition.locate_damaged_log, _recognition.locate_damaged_records, _unrecognised]
    return list(listing.claims(sure, damaged))


def _is_named_as_records(file: Location) -> bool:
    name = file.name
    return _shard_names.has_record_name(name) and not _recognition.has_log_name(name) and file.is_file()


def _not_data(file: File) -> Found | None:
    is_special = file.place.exists() and not file.place.is_file()  # Opening a pipe might wait for ever.
    return file.claim(None) if is_special or _listing.is_beside_data(file.name) else None


def _unrecognised(file: File) -> Found:
    return file.claim(None)


def _require_data_in_folders(walk: Walk, dataset: Found) -> None:
    """Where a pattern such as `data/*` picks folders as datasets, one that has no records may have lost them."""
    if walk.is_folder:
        return
    with_data = {walk.match_for(file) for file in places(dataset)}
    if any(match and (not match.is_folder() or _shard_names.is_partition(match.name)) for match in with_data):
        return  # It matches the files of one folder, and other things lie beside them.
    read = {match.resolved() for match in with_data if match}  # Two links to one folder are read once.
    for match in walk.matches:
        is_tools_own = _listing.is_draft_folder(match.name) or _shard_names.is_partition(match.name)
        if match.is_folder() and not is_tools_own and match.resolved() not in read:
            raise _nothing_in(match)


def _nothing_in(folder: Location) -> Exception:
    listing = Listing(folder)
    for file in listing.wanted:
        if _shard_names.pattern_of(file.name) and (other := _other_formats.of_file(file.head)):
            return UnsupportedError(f"this is {other}, not a TFRecord file", path=file.place)
    hint = f" (name one of its folders: {some_of(listing.folders)})" if listing.folders else ""
    return folder.not_found(f"No record file{hint} in")
