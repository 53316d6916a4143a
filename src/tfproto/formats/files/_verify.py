"""Read every byte and checksum under a path."""

from __future__ import annotations

from dataclasses import dataclass, field

from google.protobuf.message import Message

from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import overlapped
from tfproto._io._storage import FIRST_READ
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, UsageError
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._recognition import RECORDS
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._progress import Meter, Progress
from tfproto.formats.files import _contents, _identify
from tfproto.formats.files._formats import BY_KIND, FOLDER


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
    """

    faults: list[Error | OSError]
    checked: list[str]
    skipped: list[str]
    reasons: dict[str, str] = field(repr=False)
    found: list[Found] = field(repr=False)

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
    else:
        items = _to_verify(_identify.as_given(path, message, ignore_unknown, max_size), kind)
    checking = Checking(Meter(progress, places(*(found for found in items if found.kind))), finite)
    are_sound = overlapped(lambda found: _is_sound(found, finite), items, _lone_file, FIRST_READ)
    for found, is_sound in zip(items, are_sound, strict=True):
        for fault in found.faults:
            checking.fault(fault)
        if is_sound:
            with checking.meter.section(places(found)):
                checking.files |= dict.fromkeys(found.files)
        elif found.kind is not None:
            _verify_one(found, checking, is_alone=len(items) == 1)
        elif not found.faults:
            checking.skipped |= dict.fromkeys(found.files, found.note)
    checked = [file for file in checking.files if file not in checking.skipped]
    return Verification(
        list(checking.faults.values()), checked, list(checking.skipped), checking.skipped, items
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


def _is_sound(found: Found, finite: bool) -> bool:
    """Check a small remote file of records while others are waited for. A faulty one is read again in its turn."""
    checking, file = Checking(Meter(), finite), _lone_file(found)
    if file and file.is_remote and file.known_stat and file.known_stat.size <= FIRST_READ:
        _verify_one(found, checking, is_alone=False)
    return bool(checking.files) and not (checking.faults or checking.skipped)


def _verify_one(found: Found, checking: Checking, is_alone: bool) -> None:
    try:
        with checking.meter.section(places(found)), checking.caught(found.path, found.files):
            BY_KIND[found.kind or ""].verify(found, checking)
    except ImportError as error:  # A missing extra must not keep the rest of a folder from being checked.
        if is_alone:
            raise
        checking.skipped |= dict.fromkeys(found.files, str(error))
    checking.files |= dict.fromkeys(found.files or ([] if checking.files else [found.path]))
