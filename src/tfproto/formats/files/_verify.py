"""Read every byte and checksum under a path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from google.protobuf.message import Message

from tfproto._io._location import AnyPath, Location, is_path
from tfproto._io._prefetch import overlapped
from tfproto._io._storage import FIRST_READ
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, UnrecognisedError, UsageError, without_secrets
from tfproto.formats._finding._found import Found, places, without_keys
from tfproto.formats._finding._recognition import RECORDS
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._progress import Meter, Progress
from tfproto.formats.files import _contents, _identify
from tfproto.formats.files._formats import BY_KIND, FOLDER, Kind


@dataclass(frozen=True)
class Verification:
    """What `verify` found.

    Attributes:
        faults: The errors that were met, each once. A `tfproto.Error` has its file in `path`, and an OSError
            in `filename`.
        checked: The files that were read, sound or not.
        skipped: The files that were not.
        reasons: For each skipped file, why.
        found: All that was identified.
        path: What was verified. Like every path here, it is without any password, signature or storage options.
        unrecognised: From `verify_all`, the error for a file that was named but whose kind could not be told.
    """

    faults: list[Error | OSError]
    checked: list[str]
    skipped: list[str]
    reasons: dict[str, str] = field(repr=False)
    found: list[Found] = field(repr=False)
    path: str = field(default="", repr=False, compare=False)
    unrecognised: UnrecognisedError | None = field(default=None, repr=False, compare=False)

    @property
    def ok(self) -> bool:
        """Whether something was checked, and no fault was found."""
        return bool(self.checked) and not self.faults


def verify(
    path: AnyPath | Found,
    *,
    kind: str | None = None,
    message: type[Message] | str | None = None,
    finite: bool = False,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
    progress: Progress | None = None,
) -> Verification:
    """Read all that a path holds, in little memory, and list each fault that the formats can reveal.

        >>> from tfproto.formats import files, records
        >>> records.write("memory://verify/train-00000-of-00002", [b"x"])
        1
        >>> result = files.verify("memory://verify")
        >>> len(result.checked), result.skipped, result.faults[0].reason
        (1, [], '1 of 2 shards is missing: train-00001-of-00002')

    Damage is never raised. A file that tfproto does not read is no fault: it is in `skipped`.

    Args:
        path: What `identify` takes or returns. A folder or pattern stands for all that `walk` finds in it,
            and a `Found` only for what it was taken for.
        kind: As for `identify`. With it, a folder is read only as that kind.
        message: As for `identify`. Records are parsed as this class, or as the one that their content tells.
        finite: Count a NaN or an infinity as a fault, in a tensor, a feature, a column, or a log's scalars
            and histograms.
        ignore_unknown: As for `identify`.
        max_size: As for `identify`.
        progress: Called with the bytes read so far and their total.

    Raises:
        FileNotFoundError: There is nothing at the path.
        UsageError: The arguments do not say which of several things is meant.
    """
    if isinstance(path, Found):
        items = list(path.contents) if path.kind == FOLDER else [path]
        return _verify_items(path.path, items, finite, progress)
    given = _identify.as_given(path, message, ignore_unknown, max_size)
    return _verify_items(given.path, _to_verify(given, kind), finite, progress)


def verify_all(
    paths: Iterable[AnyPath],
    *,
    kind: str | None = None,
    message: type[Message] | str | None = None,
    finite: bool = False,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
    progress: Progress | None = None,
) -> Iterator[Verification]:
    """Verify several paths, such as a shell's `*` gives, and yield the result for each as soon as it is known.

        >>> from tfproto.formats import files, records
        >>> paths = [f"memory://verify_all/train-0000{n}-of-00003" for n in range(2)]
        >>> [records.write(path, [b"x"]) for path in paths]
        [1, 1]
        >>> [result.ok for result in files.verify_all(paths)]
        [True, True, False]

    A checkpoint is read once, however many of its files are named. After the paths there is one more result for
    each set of shards among them that its folder lacks part of.

    Args:
        paths: Each as for `verify`.
        kind: As for `verify`.
        message: As for `verify`.
        finite: As for `verify`.
        ignore_unknown: As for `verify`.
        max_size: As for `verify`.
        progress: As for `verify`. It starts again for each path.

    Raises:
        FileNotFoundError: There is nothing at one of the paths.
        UsageError: As for `verify`.
    """
    if is_path(paths):
        raise TypeError("expected a list of paths; for one, use verify")
    every = [_identify.as_given(path, message, ignore_unknown, max_size) for path in paths]
    checkpoints: dict[str, Verification] = {}  # By each of their files.
    shards = []
    for given in every:
        name = without_secrets(given.path)
        if earlier := checkpoints.get(given.path):
            yield replace(earlier, path=name, found=[replace(earlier.found[0], path=name)])
            continue

        items = _to_verify(given, kind)
        result = _verify_items(given.path, items, finite, progress)
        if named := _named_file(given, items):
            if named.kind is Kind.CHECKPOINT:
                checkpoints |= dict.fromkeys(named.files, result)
            elif named.kind is Kind.RECORDS:
                shards.append(given.path)
            elif not (named.kind or named.faults) and (named.may_be_data or len(every) == 1):
                # Among several paths, notes and markers are only skipped.
                refusal = _identify.refusal(replace(named, path=given.path, files=(given.path,)))
                result = replace(result, unrecognised=refusal)
        yield result

    if len(every) > 1:
        for gap in _identify.missing_shards(shards):
            yield Verification([gap], [], [], {}, [], gap.path or "")


def _named_file(given: Found, items: list[Found]) -> Found | None:
    """Return what a path was taken for, if it is a file or pipe, and not a folder, pattern or prefix."""
    if len(items) != 1:
        return None
    place = Location(given.path)
    is_file_or_pipe = given.path in items[0].files or (place.exists() and not place.is_folder())
    return items[0] if is_file_or_pipe else None


def _verify_items(path: str, items: list[Found], finite: bool, progress: Progress | None) -> Verification:
    checking = Checking(Meter(progress, places(*(found for found in items if found.kind))), finite)
    done_ahead = overlapped(lambda found: _verify_ahead(found, finite), items, _lone_file, FIRST_READ)
    for found, ahead in zip(items, done_ahead, strict=True):
        for fault in found.faults:
            checking.fault(fault)
        if ahead:
            with checking.meter.section(places(found)):
                checking.merge(ahead)
        elif found.kind is not None:
            _verify_one(found, checking, is_alone=len(items) == 1)
        elif not found.faults:
            checking.skipped |= dict.fromkeys(found.files, found.note)

    checked = [without_secrets(file) for file in checking.files if file not in checking.skipped]
    reasons = {without_secrets(file): reason for file, reason in checking.skipped.items()}
    identified = list(map(without_keys, items))
    return Verification(
        list(checking.faults.values()), checked, list(reasons), reasons, identified, without_secrets(path)
    )


def _to_verify(given: Found, kind: str | None) -> list[Found]:
    if kind is None and Location(given.path).is_folder():
        return _contents.Contents(given).all
    try:
        found = _identify.look_at(given, kind)
    except UsageError:
        raise
    except (Error, PermissionError) as error:
        return [Found(given.path, None, files=(given.path,), faults=(error,))]
    return list(found.contents) if found.contents and kind in (None, FOLDER) else [found]


def _lone_file(found: Found) -> Location | None:
    return places(found)[0] if found.kind == RECORDS and len(found.files) == 1 else None


def _verify_ahead(found: Found, finite: bool) -> Checking | None:
    """Check a small remote file of records while others are waited for. Anything else is left for its turn."""
    file = _lone_file(found)
    if not (file and file.is_remote and file.known_stat and file.known_stat.size <= FIRST_READ):
        return None
    checking = Checking(Meter(), finite)
    _verify_one(found, checking, is_alone=False)
    return checking


def _verify_one(found: Found, checking: Checking, is_alone: bool) -> None:
    try:
        with checking.meter.section(places(found)), checking.caught(found.path, found.files):
            BY_KIND[found.kind or ""].verify(found, checking)
    except ImportError as error:  # A missing extra must not keep the rest of a folder from being checked.
        if is_alone:
            raise
        checking.skipped |= dict.fromkeys(found.files, str(error))
    checking.files |= dict.fromkeys(found.files or ([] if checking.files else [found.path]))
