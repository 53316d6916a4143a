"""Which files make up a dataset of records."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

from tfproto._io import _patterns
from tfproto._io._location import Location, is_path
from tfproto.errors import TruncatedError
from tfproto.formats import _recognise
from tfproto.formats._layout import STATE
from tfproto.formats._recordio import _compression

_COUNTED = re.compile(r"(?P<stem>.*[-_.]|)(?P<number>[0-9]+)(?P<of>-of-(?P<count>[0-9]+))(?P<rest>.*)")
_HADOOP_PART = re.compile(r"(?P<stem>part-(?:[mr]-)?)(?P<number>[0-9]+)(?P<of>)(?P<rest>.*)")
_HASH = re.compile(r"^-[0-9a-f]{8,}(?=\.|$)")
_CODEC = r"\.(?:gz|gzip|zz|zlib|deflate|snappy|bz2)"
# The word has to end the name: data.tfrecord.idx and make_tfrecords.py are other things.
_RECORD_NAME = re.compile(
    rf"(?:\.(?:tfrecords?|tfrec|tfr|record)|_tfrecords?(?=-))(?:[-_.]\d+(?:-of-\d+)?)?(?:{_CODEC})?$",
    re.IGNORECASE,
)
_OTHER_EXTENSION = re.compile(rf"(?!{_CODEC})\.[a-z]+$", re.IGNORECASE)
_MOST_NAMED = 5


def record_files(sources: object) -> list[Any]:
    """Return the files that a path, a folder, a pattern or a list of them names. Streams and parts pass through."""
    found: list[Any] = []
    for source in listed(sources):
        found += _named_by(Location(source)) if is_path(source) else [source]
    return found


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
            if not (_recognise.is_companion(match) or _recognise.is_draft_folder(match.name))
        ]
    if not matches:
        raise path.not_found("No record file matches")
    return [file for match in matches for file in (_shards_in(match) if match.is_folder() else [match])]


def _shards_in(folder: Location) -> list[Location]:
    """Return the record files in a folder. Its other folders are other datasets, such as `train` and `eval`."""
    paths = _candidates(folder)
    sets: set[Location | None] = set()
    shards, logs, unknown = set(), [], []
    for path in paths:
        if shard_set(path) in sets:
            continue
        head = _recognise.head_of(path)
        start = _recognise.record_start(path, head)
        if start and _recognise.starts_event_log(path, start):
            logs.append(path)
        elif _is_shard(path, head, start):
            shards.add(path)
            if shard_set(path) and not (start and start.is_empty):
                sets.add(shard_set(path))
        elif _may_be_damaged_records(path, head):
            unknown.append(path)
    # A member of a set is kept whatever it holds, so that its damage is reported.
    found = [path for path in paths if path in shards or shard_set(path) in sets] or logs
    if not found:
        folders = [name for name in folder.names() if (folder / name).is_folder()]
        hint = f" (name one of its folders: {', '.join(folders[:_MOST_NAMED])})" if folders else ""
        raise folder.not_found(f"No record file{hint} in")
    if gaps := shard_gaps(found):
        raise gaps[0]
    if left_out := [path.name for path in unknown if shard_set(path) not in sets]:
        names = ", ".join(map(repr, left_out[:_MOST_NAMED]))
        warnings.warn(f"files that do not start as records were not read: {names}", stacklevel=2)
    return found


def _candidates(folder: Location) -> list[Location]:
    paths = []
    for name in folder.names():
        path = folder / name
        if _recognise.is_companion(path):
            continue
        if path.is_file():
            paths.append(path)
        elif is_partition(name):
            paths += _candidates(path)
        elif is_shard_name(path) and not path.exists():
            raise path.not_found("A link leads nowhere")
    return paths


def _is_shard(path: Location, head: bytes, start: _recognise.RecordStart | None) -> bool:
    if not head:
        return is_shard_name(path)
    if start:
        return start.is_intact or not _recognise.is_checkpoint_part(path, head)
    return has_record_name(path) or bool(shard_set(path) and _compression.foreign(head))


def _may_be_damaged_records(path: Location, head: bytes) -> bool:
    """Tell whether nothing in a file's name or start says that it is something else."""
    name = path.name
    if (
        not head
        or name == STATE
        or _OTHER_EXTENSION.search(name)
        or _recognise.is_checkpoint_part(path, head)
    ):
        return False
    is_compressed = _compression.by_head(head[: _compression.HEAD_SIZE])
    return not (is_compressed or _recognise.is_text(head) or _recognise.other_format(head))


def is_partition(name: str) -> bool:
    """Tell whether a folder is one of those, such as `year=2020`, among which Spark deals one dataset."""
    return "=" in name[1:]


def has_record_name(path: Location) -> bool:
    return bool(_RECORD_NAME.search(path.name))


def is_shard_name(path: Location) -> bool:
    return has_record_name(path) or bool(shard_set(path) and not _OTHER_EXTENSION.search(path.name))


def shard_set(path: Location) -> Location | None:
    """Return the pattern that a shard has in common with the rest of its set, or None for another name."""
    name = path.name
    match = _COUNTED.fullmatch(name) or _HADOOP_PART.fullmatch(name)
    if match is None:
        return None
    number = "?????" if len(match["number"]) == 5 else "*"
    return path.with_name(match["stem"] + number + match["of"] + _HASH.sub("-*", match["rest"]))


def shard_gaps(paths: Iterable[Location]) -> list[TruncatedError]:
    """Return an error for each `-0000i-of-0000N` set among some files that has shards missing from its folder."""
    gaps = []
    for pattern, example in {shard_set(path): path for path in paths}.items():
        match = _COUNTED.fullmatch(example.name)
        if match is None:
            continue
        count = int(match["count"])
        present = {
            int(other["number"])
            for other in map(_COUNTED.fullmatch, example.parent.names())
            if other and shard_set(example.with_name(other[0])) == pattern
        } | {int(match["number"])}
        first = 1 if count in present and 0 not in present else 0  # Some tools count from 1.
        wanted = range(first, first + count)
        absent = count - sum(number in wanted for number in present)
        if absent:
            numbers = islice((number for number in wanted if number not in present), _MOST_NAMED)
            names = [
                f"{match['stem']}{n:0{len(match['number'])}d}{match['of']}{match['rest']}" for n in numbers
            ]
            listed = ", ".join([*names, "..."] if absent > len(names) else names)
            reason = f"{absent:,} of {count:,} shards {'is' if absent == 1 else 'are'} missing: {listed}"
            gaps.append(TruncatedError(reason, path=pattern))
    return gaps
