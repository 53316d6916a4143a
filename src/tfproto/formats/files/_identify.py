"""Tell what a path holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._io._location import AnyPath, Location, is_path, with_stats
from tfproto._wire import MAX_SIZE
from tfproto.errors import Remedy, TruncatedError, UnrecognisedError, UsageError
from tfproto.formats._finding import _listing
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._recognition import RECORDS
from tfproto.formats._protocol._format import Format
from tfproto.formats.files import _contents
from tfproto.formats.files._formats import BY_KIND, FOLDER, FORMATS, Kind


def identify(
    path: AnyPath,
    *,
    kind: str | None = None,
    message: type[Message] | str | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Found:
    """Tell what a path holds, by its content. The other functions here take the result in place of a path.

        >>> from tfproto.formats import examples, files, records
        >>> records.write("memory://identify/part-r-00000", [examples.from_dict({"x": 1})])
        1
        >>> found = files.identify("memory://identify/part-r-00000")
        >>> print(found.kind, found.message.__name__)
        records Example

    Args:
        path: A file, folder, checkpoint prefix, pattern or URL. A pipe is first copied to a temporary file,
            unless `kind` is "records", "delimited" or "jsonl".
        kind: What it holds, in place of working that out.
        message: The class of its messages, or the name of that. Most bare protobuf needs it.
        ignore_unknown: Skip the fields in text or JSON that the schema lacks.
        max_size: The most bytes in one message or record.

    Raises:
        FileNotFoundError: There is nothing at the path.
        UnrecognisedError: It holds something else, such as a TFLite model or notes.
        DecodeError: It is a Git LFS pointer or an HTML page, in place of the file.
    """
    found = look_at(as_given(path, message, ignore_unknown, max_size), kind)
    if found.kind is None:
        raise refusal(found)
    return found


def walk(
    folder: AnyPath,
    *,
    message: type[Message] | str | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Iterator[Found]:
    """Identify all that is under a folder, in order of path. Each file is in the `files` of exactly one result.

        >>> from tfproto.formats import checkpoints, files
        >>> prefix = checkpoints.save("memory://walk/run/model", {"w": 1.0})
        >>> [(found.path, str(found.kind), len(found.files)) for found in files.walk("memory://walk")]
        [('memory://walk/run/model', 'checkpoint', 2)]

    A checkpoint, a SavedModel, a snapshot and a set of shards are each one result. A file that tfproto does
    not read has the kind None, and a `note` that says why. So has `.git`, or a job's folder of drafts.

    Args:
        folder: A folder or a pattern. It may be a URL.
        message: The class of the records in record files, and of any .pb file that is not recognised.
        ignore_unknown: As for `identify`.
        max_size: As for `identify`.

    Raises:
        FileNotFoundError: There is nothing at the path.
    """
    contents = _contents.Contents(as_given(folder, message, ignore_unknown, max_size))
    if not (contents.all or contents.is_folder):
        raise Location(folder).not_found()
    return iter(contents.all)


def identify_all(
    paths: Iterable[AnyPath],
    *,
    kind: str | None = None,
    message: type[Message] | str | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> list[Found]:
    """Identify several paths, such as a shell's `*` gives. As in `walk`, files that belong together are one result.

        >>> from tfproto.formats import files, records
        >>> paths = [f"memory://several/train-0000{n}-of-00002" for n in range(2)]
        >>> [records.write(path, [b"x"]) for path in paths]
        [1, 1]
        >>> [found.path for found in files.identify_all(paths)]
        ['memory://several/train-?????-of-00002']

    Args:
        paths: Each as for `identify`, except that what is not recognised is returned with the kind None.
        kind: As for `identify`.
        message: As for `identify`.
        ignore_unknown: As for `identify`.
        max_size: As for `identify`.

    Raises:
        FileNotFoundError: There is nothing at one of the paths.
    """
    if is_path(paths):
        raise TypeError("expected a list of paths; for one, use identify")
    given = [as_given(path, message, ignore_unknown, max_size) for path in paths]
    named = with_stats(dict.fromkeys(Location(each.path) for each in given))
    plain_files = [place for place in named if place.is_file()]
    by_file = _sets_and_companions(plain_files, given[0]) if kind is None and len(plain_files) > 1 else {}
    return list(dict.fromkeys(by_file.get(each.path) or look_at(each, kind) for each in given))


def _sets_and_companions(plain_files: list[Location], given: Found) -> dict[str, Found]:
    """Return the result for each of some files that is not to be identified by itself."""
    by_file: dict[str, Found] = {}
    for listing in _listing.of_matches(plain_files, given):
        for found in _contents.claims(listing):
            if found.kind and len(found.files) > 1:
                # A caller who names only some shards of a set may mean to, so a gap is no fault.
                by_file |= dict.fromkeys(found.files, replace(found, faults=()))
    for file in plain_files:
        if _listing.is_beside_data(file.name):
            by_file[file.text] = with_files(
                given, [file], path=file.text, message=None, note=_contents.COMPANION
            )
    return by_file


def missing_shards(paths: Iterable[AnyPath]) -> list[TruncatedError]:
    """Return an error for each `-0000i-of-0000N` set among some files whose folder lacks part of the set.

        >>> from tfproto.formats import files, records
        >>> records.write("memory://gap/train-00000-of-00002", [b"x"])
        1
        >>> files.missing_shards(["memory://gap/train-00000-of-00002"])[0].reason
        '1 of 2 shards is missing: train-00001-of-00002'

    Args:
        paths: Files, of which only the names count.
    """
    files = (file for listing in _listing.of_matches(map(Location, paths)) for file in listing.wanted)
    return list(dict.fromkeys(gap for file in files for gap in file.listing.gaps(file.name)))


def resolved(path: AnyPath | Found) -> Found:
    """Return what a caller's path holds, if it is there to be read whole."""
    found = path if isinstance(path, Found) else identify(path)
    if found.faults:
        raise found.faults[0]
    if found.kind is None:
        raise refusal(found)
    return found


def refusal(found: Found) -> UnrecognisedError:
    """Return the error for what has no kind."""
    may_be_message = found.files == (found.path,) and not found.other_format
    remedies = [Remedy("message", purpose="for a bare protobuf message or stream")] if may_be_message else []
    return UnrecognisedError(found.note, path=found.path, remedies=remedies)


def as_given(
    path: AnyPath, message: type[Message] | str | None, ignore_unknown: bool, max_size: int
) -> Found:
    if max_size < 0:
        raise UsageError(f"max_size cannot be negative, as {max_size} is")
    if isinstance(message, str):
        try:
            message = tfproto.find_message(message)
        except ValueError as error:
            raise UsageError(str(error)) from None
    elif message is not None:
        _wire.check_class(message)
    return Found(Location(path).text, None, message, ignore_unknown=ignore_unknown, max_size=max_size)


def look_at(given: Found, kind: str | None) -> Found:
    if kind not in (None, *Kind):
        raise UsageError(f"the kind must be one of {', '.join(Kind)}, not {kind!r}")
    place, format = Location(given.path), BY_KIND.get(kind or "")
    place = Location(place, place.stat())
    if place.exists() and not place.is_folder():
        if kind == FOLDER:
            raise UsageError("this is not a folder", path=place)
        if not (place.is_file() or (format and format.reads_pipes)):
            place = _listing.spooled(place)
        file = _listing.named_file(place, given)
        found = replace(format.named(file) if format else _contents.claims(file.listing)[0], path=place.text)
    else:
        contents = _contents.Contents(given)
        found = format.at(contents) if format else _chief_in(contents, FORMATS if kind is None else [])
    return replace(found, kind=found.kind and Kind(found.kind))


def _at_prefix(given: Found, formats: list[Format]) -> Found | None:
    return next(filter(None, (format.at_prefix(given) for format in formats)), None)


def _chief_in(contents: _contents.Contents, formats: list[Format]) -> Found:
    """A folder is taken for the chief thing in it. Most have more, which `describe` lists and `verify` reads."""
    given = contents.given
    may_be_prefix = not (contents.is_folder or contents.walk.is_pattern)
    has_records = may_be_prefix and any(found.kind == RECORDS for found in contents.all)
    if may_be_prefix and not has_records and (found := _at_prefix(given, formats)):
        return found
    for format in formats:
        if found := format.choose(contents):
            return replace(found, contents=tuple(contents.so_far))
    if not (contents.all or contents.is_folder):
        if contents.walk.is_pattern and (found := _at_prefix(given, formats)):  # A name may have brackets.
            return found
        raise Location(given.path).not_found()
    given = replace(given, message=None, contents=tuple(contents.all))
    if not formats or any(found.kind or found.faults for found in contents.all):
        return with_files(given, places(*contents.all), kind=FOLDER)
    where = "is under this folder" if contents.is_folder else "matches this pattern"
    note = f"no model, checkpoint, record file, snapshot or event log {where}"
    others = [
        found.note
        for found in contents.all
        if found.other_format or found.note == _contents.UNNAMED_JSON_LINES
    ]
    if others:
        note += f"; it has {min(others)}"
    return replace(given, note=note, may_be_data=any(found.may_be_data for found in contents.all))
