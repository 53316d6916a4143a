"""Recognise one file, and put together the files that belong together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from google.protobuf.message import Message

import tfproto
from tfproto._facade import _message_files
from tfproto._io import _patterns
from tfproto._io._location import Location
from tfproto.errors import Error
from tfproto.formats import _layout, _recognise
from tfproto.formats._recordio import _compression, _datasets
from tfproto.formats.files import _bare_messages, _snapshot_files
from tfproto.formats.files._found import Found, Kind, UsageError
from tfproto.formats.files._kinds import ROWS
from tfproto.formats.files._meter import size_of
from tfproto.formats.files._probe import Probe

_SHARDED = (Kind.CHECKPOINT, Kind.RECORDS, Kind.PARQUET, Kind.SAFETENSORS)
_LARGEST_EMPTY = 512  # gzip of nothing is 20 bytes, and the file's name.
_BARE_PROTOBUF = "for a bare protobuf message or stream, pass message="


def of_file(given: Found, *, is_listed: bool) -> Found:
    """Return what a regular file is. If it is nothing that tfproto reads, it has no kind, and a note."""
    unread = replace(given, message=None, files=(given.path,))
    if _recognise.is_companion(Location(given.path)) and (is_listed or given.message is None):
        return replace(unread, note="a marker, companion or draft")
    probe = Probe(given, is_listed)
    _message_files.refuse_lfs_pointer(probe.head, given.path)
    for row in ROWS.values():
        if row.recognise and (found := row.recognise(probe)):
            return found
    if other := _other_format(probe):
        return replace(unread, note=f"{other}, which is unsupported")
    has_class = given.message is not None and (not is_listed or probe.name.endswith((".pb", ".pbtxt")))
    # A message that has records or nodes within it would look like a damaged file of those.
    if not (has_class and probe.head and _bare_messages.reads_as_message(probe)):
        for row in ROWS.values():
            if row.recognise_damaged and (found := row.recognise_damaged(probe)):
                return found
    if has_class:
        return _bare_messages.of_given_class(probe)
    if _recognise.is_text(probe.head):
        return replace(unread, note="text" if is_listed else f"text, but of no model; {_BARE_PROTOBUF}")
    note = "its content is not recognised" if probe.head else "the file is empty"
    return replace(
        unread, note=note if is_listed else f"{note}; {_BARE_PROTOBUF}", may_be_data=bool(probe.head)
    )


def _other_format(probe: Probe) -> str | None:
    if codec := _compression.foreign(probe.head):
        return f"a file compressed with {codec}"
    name = _recognise.other_format(probe.head)
    return f"{name} that is not an npz file" if name == "a zip archive" else name


def under(given: Found) -> list[Found]:
    """Return all that is under a folder, or that a pattern matches."""
    paths: dict[str, None] = {}
    unread: list[Found] = []

    def report(error: OSError) -> None:
        unread.append(
            replace(given, path=error.filename or given.path, note="it cannot be read", faults=(error,))
        )

    private: dict[str, None] = {}
    for match in [each.text for each in _patterns.matches(Location(given.path))]:
        root = match if match == given.path else Location(match).parent.text
        for path in (
            [each.text for each in Location(match).walk(report)] if Location(match).is_folder() else [match]
        ):
            if folder := _private_folder(path, root):
                private[folder] = None
            else:
                paths[path] = None
    unread += [replace(given, path=each, files=(each,), note="another tool's own folder") for each in private]
    return sorted([*grouped(paths, given), *unread], key=_order)


def _private_folder(path: str, root: str) -> str | None:
    """Return the folder, below a root, in which Git keeps its store or a job its drafts, if a file is in one."""
    parts = Location(path).relative_to(Location(root)).split("/")[:-1]
    for depth, part in enumerate(parts, 1):
        if part == ".git" or _recognise.is_draft_folder(part):
            return (Location(root) / "/".join(parts[:depth])).text
    return None


def _order(found: Found) -> list[tuple[int, str]]:
    """Folders that are numbered, as a model's versions are, go by number."""
    return [(len(part) if part.isdecimal() else 0, part) for part in found.path.split("/")]


def grouped(paths: Iterable[str], given: Found) -> list[Found]:
    groups: dict[tuple[Kind | None, str], list[Found]] = defaultdict(list)
    for found in _with_damaged_shards([_listed(replace(given, path=path)) for path in paths]):
        group = ROWS[found.kind].group if found.kind else None
        groups[found.kind, (group and group(found.path)) or found.path].append(found)
    for kind, path in list(groups):
        if kind is Kind.MODEL:
            groups[kind, path] += groups.pop((Kind.CHECKPOINT, (Location(path) / _layout.VARIABLES).text), [])
    merged = [_as_group(path, members) for (_, path), members in groups.items() if members]
    return _with_gaps(_with_snapshot_data(merged))


def _listed(given: Found) -> Found:
    unread = replace(given, message=None, files=(given.path,))
    try:
        if Location(given.path).is_file():
            return of_file(given, is_listed=True)
        if Location(given.path).exists():
            return replace(unread, note="not a regular file")
        if _recognise.is_companion(Location(given.path)):
            return replace(unread, note="a draft that is gone")
        raise Location(given.path).not_found("A link leads nowhere, or the file is gone")
    except UsageError as error:
        return replace(unread, note=error.reason, may_be_data=True)
    except (Error, OSError) as error:
        return replace(unread, note="it cannot be read", faults=(error,))


def _with_damaged_shards(files: list[Found]) -> list[Found]:
    """A file in a set of shards is of the set's kind, however little is left of it. So is one that is empty."""
    is_empty = {
        found.path for found in files if _datasets.shard_set(Location(found.path)) and _is_empty(found)
    }
    # One that is read comes last, and wins.
    ranked = sorted(files, key=lambda found: found.kind in _SHARDED)
    leaders = {
        _datasets.shard_set(Location(found.path)): found for found in ranked if found.path not in is_empty
    }
    leaders.pop(None, None)
    result = []
    for found in files:
        leader = leaders.get(_datasets.shard_set(Location(found.path)))
        is_lost = found.may_be_data or found.note == "text"
        if leader and not found.faults and (found.path in is_empty or (is_lost and leader.kind in _SHARDED)):
            found = replace(leader, path=found.path, files=found.files, faults=())
        result.append(found)
    return result


def _is_empty(found: Found) -> bool:
    size = size_of(found.files)
    if found.kind is not Kind.RECORDS or not 0 < size < _LARGEST_EMPTY:
        return not size
    start = Probe(found, is_listed=True).record_start
    return start is not None and start.is_empty


def _as_group(path: str, members: list[Found]) -> Found:
    first = members[0]
    if len(members) == 1 and first.kind in (Kind.RECORDS, Kind.PARQUET):
        return first
    return replace(first, path=path, message=common_class(members), files=files_of(members))


def common_class(items: Iterable[Found]) -> type[Message] | None:
    """Return the class that the files' messages have, as far as they tell, unless they disagree."""
    classes = {found.message for found in items} - {None}
    if classes == {tfproto.Example, tfproto.SequenceExample}:
        return tfproto.SequenceExample  # On the wire, an Example is a case of this.
    return classes.pop() if len(classes) == 1 else None


def files_of(items: Iterable[Found]) -> tuple[str, ...]:
    return tuple(file for found in items for file in found.files)


def _with_snapshot_data(items: list[Found]) -> list[Found]:
    data = {
        found.path: _snapshot_files.data_files(found.path) for found in items if found.kind is Kind.SNAPSHOT
    }
    taken = {file for files in data.values() for file in files}
    return [
        replace(found, files=(*found.files, *data[found.path])) if found.kind is Kind.SNAPSHOT else found
        for found in items
        if found.path not in taken
    ]


def _with_gaps(items: list[Found]) -> list[Found]:
    """A checkpoint's reader finds its own missing shards."""
    seen = set()
    result = []
    for found in items:
        pattern = _datasets.shard_set(Location(found.files[0]))
        if found.kind in _SHARDED and found.kind is not Kind.CHECKPOINT and pattern not in seen:
            seen.add(pattern)
            found = replace(found, faults=tuple(_datasets.shard_gaps([Location(found.files[0])])))
        result.append(found)
    return result
