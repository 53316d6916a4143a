"""Tell what a path holds."""

from __future__ import annotations

import atexit
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._io import _files, _patterns
from tfproto._io._location import AnyPath, Location, is_path
from tfproto._wire import MAX_SIZE
from tfproto.errors import TruncatedError
from tfproto.formats import _layout, _recognise, checkpoints, events
from tfproto.formats._recordio import _datasets
from tfproto.formats.files import _checkpoint_files, _record_files, _walk
from tfproto.formats.files._found import Found, Kind, UnrecognisedError, UsageError
from tfproto.formats.files._probe import Probe


def identify(
    path: AnyPath,
    *,
    kind: Kind | str | None = None,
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
            unless `kind` is "records" or "delimited".
        kind: What it holds, in place of working that out.
        message: The class of its messages, or the name of that. Most bare protobuf needs it.
        ignore_unknown: Skip the fields in text or JSON that the schema lacks.
        max_size: The most bytes in one message or record.

    Raises:
        FileNotFoundError: There is nothing at the path.
        UnrecognisedError: It holds something else, such as a TFLite model or notes.
        DecodeError: It is a Git LFS pointer.
    """
    found = look_at(as_given(path, message, ignore_unknown, max_size), kind)
    if found.kind is None:
        raise UnrecognisedError(found.note, path=found.path)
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
    given = as_given(folder, message, ignore_unknown, max_size)
    contents = _walk.under(given)
    if not contents:
        [
            each.text for each in _patterns.require_matches(Location(given.path))
        ]  # An empty folder yields nothing, but a missing one is an error.
    return iter(contents)


def identify_all(
    paths: Iterable[AnyPath],
    *,
    kind: Kind | str | None = None,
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
    plain = {each.path: each for each in given if kind is None and Location(each.path).is_file()}
    groups = _walk.grouped(plain, given[0]) if len(plain) > 1 else []
    # As with a pattern, a caller who names only some shards of a set may mean to.
    sets = [replace(found, faults=()) for found in groups if found.kind and len(found.files) > 1]
    together = {file: found for found in sets for file in found.files}
    return list(dict.fromkeys(together.get(each.path) or look_at(each, kind) for each in given))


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
    return _datasets.shard_gaps(map(Location, paths))


def resolved(path: AnyPath | Found) -> Found:
    """Return what a caller's path holds, if it is there to be read whole."""
    found = path if isinstance(path, Found) else identify(path)
    if found.faults:
        raise found.faults[0]
    if found.kind is None:
        raise UnrecognisedError(found.note, path=found.path)
    return found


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


def look_at(given: Found, kind: Kind | str | None) -> Found:
    if kind not in (None, *Kind):
        raise UsageError(f"the kind must be one of {', '.join(Kind)}, not {kind!r}")
    path = given.path
    is_file, is_folder = Location(path).is_file(), Location(path).is_folder()
    if not (is_file or is_folder) and Location(path).exists() and kind not in (Kind.RECORDS, Kind.DELIMITED):
        given, is_file = replace(given, path=spooled(path)), True
    if kind is not None:
        return _of_kind(replace(given, kind=Kind(kind)))
    if is_folder:
        return _of_folder(given)
    if not is_file:
        return _of_pattern(given)
    found = _walk.of_file(given, is_listed=False)
    if found.kind is Kind.CHECKPOINT:
        others = _checkpoint_files.files_at(_checkpoint_files.prefix_of(found.path))
        return replace(found, files=tuple(dict.fromkeys([*others, found.path])))
    return found


def spooled(pipe: str) -> str:
    """Return a copy of a pipe, which can itself be read only once. The copy lasts as long as the process."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = (Location(folder.name) / Location(pipe).name).text
    with _files.open_read(Location(pipe)) as source, _files.open_write(Location(path)) as copy:
        shutil.copyfileobj(source, copy)
    return path


def _of_kind(given: Found) -> Found:
    path = given.path
    if given.kind is Kind.CHECKPOINT:
        return replace(given, files=tuple(_checkpoint_files.files_at(path)))
    if given.kind is Kind.EVENTS:
        return replace(given, message=tfproto.Event, files=tuple(events.log_files(path)))
    if given.kind is Kind.RECORDS:
        files = tuple(file.text for file in _datasets.record_files(path))
        guesses = (
            _record_files.guess_class(Probe(replace(given, path=file), is_listed=True))
            for file in files
            if Location(file).is_file()
        )
        return replace(given, message=given.message or next(filter(None, guesses), None), files=files)
    [each.text for each in _patterns.require_matches(Location(path))]
    if given.kind in (Kind.FOLDER, Kind.PARQUET) and not Location(path).is_file():
        contents = _walk.under(replace(given, kind=None))
        own = [found for found in contents if given.kind in (Kind.FOLDER, found.kind)]
        return replace(given, files=_walk.files_of(own), contents=tuple(contents))
    if given.kind is Kind.FOLDER:
        raise UsageError("this is not a folder", path=path)
    return replace(given, files=(path,) if not Location(path).is_folder() else ())


def _of_folder(given: Found) -> Found:
    """A folder is taken for the chief thing in it. Most have more, which `describe` lists and `verify` reads."""
    folder = given.path
    if graph := _recognise.graph_file(Location(folder)):
        variables = _checkpoint_files.files_at((Location(folder) / _layout.VARIABLES).text)
        return replace(given, kind=Kind.MODEL, message=tfproto.SavedModel, files=(graph.text, *variables))
    state = replace(given, path=(Location(folder) / _layout.STATE).text, message=None)
    if Location(state.path).is_file() and (found := look_at(state, None)).kind is Kind.CHECKPOINT:
        return replace(found, path=folder)
    contents = _walk.under(given)
    given = replace(given, contents=tuple(contents))
    known = [found for found in contents if found.kind or found.faults]
    near = [found for found in known if found.files and not _folders_between(found.files[0], folder)]
    saved = [found for found in near if found.kind is Kind.CHECKPOINT]
    if len(saved) == 1:
        return replace(given, kind=Kind.CHECKPOINT, message=None, files=saved[0].files)
    # Dataset.snapshot makes a folder within the one that it is given.
    kept = [
        found
        for found in known
        if found.kind is Kind.SNAPSHOT and len(_folders_between(found.files[0], folder)) < 2
    ]
    if len(kept) == 1:
        return replace(given, kind=Kind.SNAPSHOT, message=None, files=kept[0].files)
    if logs := [found for found in known if found.kind is Kind.EVENTS]:
        return replace(given, kind=Kind.EVENTS, message=tfproto.Event, files=_walk.files_of(logs))
    is_flat = all(
        all(map(_datasets.is_partition, _folders_between(file, folder))) for file in _walk.files_of(known)
    )
    if is_flat and (dataset := _as_one(given, known)):
        return replace(dataset, faults=tuple(fault for found in known for fault in found.faults))
    return _as_folder(given, "is under this folder")


def _folders_between(file: str, folder: str) -> list[str]:
    return Location(file).relative_to(Location(folder)).split("/")[:-1]


def _as_one(given: Found, known: list[Found]) -> Found | None:
    """Take record files, logs or Parquet files together, if there is nothing else."""
    kinds = {found.kind for found in known}
    if kinds not in ({Kind.RECORDS}, {Kind.EVENTS}, {Kind.PARQUET}):
        return None
    # What a pattern matches is read in order of path, as `records.read` does it.
    files = tuple(sorted(_walk.files_of(known)))
    message = None if any(map(_has_other_records, known)) else _walk.common_class(known)
    return replace(given, kind=kinds.pop(), message=message, files=files)


def _has_other_records(found: Found) -> bool:
    """Tell records of an unknown class from a file that is too empty or damaged to show its class."""
    if found.kind is not Kind.RECORDS or found.message is not None:
        return False
    start = Probe(replace(found, path=found.files[0]), is_listed=True).record_start
    return start is not None and any(start.records())


def _as_folder(given: Found, where: str) -> Found:
    if any(found.kind or found.faults for found in given.contents):
        return replace(given, kind=Kind.FOLDER, message=None, files=_walk.files_of(given.contents))
    others = sorted({found.note for found in given.contents if found.note.endswith("unsupported")})
    note = f"no model, checkpoint, record file, snapshot or event log {where}"
    may_be_data = any(found.may_be_data for found in given.contents)
    return replace(given, message=None, note="; it has ".join([note, *others[:1]]), may_be_data=may_be_data)


def _of_pattern(given: Found) -> Found:
    if contents := _walk.under(given):
        given = replace(given, contents=tuple(contents))
        known = [found for found in contents if found.kind or found.faults]
        saved = [found for found in known if found.kind is Kind.CHECKPOINT]
        # A checkpoint's pattern, such as model.ckpt-9*, also matches its .meta file.
        if len(saved) == 1 and all(found.kind in (Kind.CHECKPOINT, Kind.MODEL) for found in known):
            return replace(saved[0], contents=given.contents)
        return _as_one(given, known) or _as_folder(given, "matches this pattern")
    files = _checkpoint_files.files_at(given.path)
    if not files:  # It may be on a server that lists no folders.
        try:
            checkpoints.open(given.path, max_size=given.max_size).close()
        except FileNotFoundError:
            raise Location(given.path).not_found() from None
    return replace(given, kind=Kind.CHECKPOINT, message=None, files=tuple(files))
