"""Say what a path holds, and which call opens it, when it has been given to the reader of another kind."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tfproto._io._location import AnyPath, Location
from tfproto._wire import _lines
from tfproto.errors import DecodeError, Error, LimitError, UnsupportedError
from tfproto.formats._finding import _layout, _listing, _message_classes, _recognition, _shard_names
from tfproto.formats._finding._listing import File, Listing


class Kind(NamedTuple):
    description: str
    opened_by: str


CHECKPOINT = Kind("a checkpoint", "checkpoints.open")
MODEL = Kind("a model", "models.open")
RECORDS = Kind("TFRecord data", "records.read")
EVENTS = Kind("an event log", "events.scalars or events.read")
SNAPSHOT = Kind("a saved tf.data dataset", "snapshots.open")
TFDS = Kind("a TFDS dataset", "tfds.open")
JSON_LINES = Kind("JSON Lines", "tfproto.read_jsonl")
OF_RECORDS = (RECORDS, EVENTS)
"""What the readers of records read."""

# These start with a magic number: an npz file is a zip archive of .npy files.
_BY_START = {
    rb"PAR1[\x15\x19]": Kind("a Parquet file", "files.read"),
    rb"PK\x03\x04.{26}[^\x00]*?\.npy": Kind("a NumPy archive", "files.open_tensors"),
    rb'.{4}\x00{4}\{ *"': Kind("a safetensors file", "files.open_tensors"),
}


@contextmanager
def explained(path: AnyPath, *own: Kind) -> Iterator[None]:
    """If a reader fails because its path holds a kind other than its `own`, have the error say so."""
    try:
        yield
    except FileNotFoundError as error:
        if error.strerror and _is_about(path, error.filename) and (other := _other_kind(Location(path), own)):
            # This takes the place of any vaguer hint, and goes before the "in" or "under" that leads to the path.
            hint = f" (this is {other.description}; open it with {other.opened_by})"
            error.strerror = re.sub(r"( \(.*\))?( in| under)?$", hint + r"\2", error.strerror, count=1)
        raise
    except (DecodeError, UnsupportedError) as error:
        has_read_some = error.index or isinstance(error, LimitError)
        if has_read_some or not _is_about(path, error.path):
            raise
        if not (other := _other_kind(Location(path), own)):
            raise
        # The file is not damaged, so it is no ChecksumError or TruncatedError.
        kind = DecodeError if isinstance(error, DecodeError) else UnsupportedError
        reason = f"this is {other.description}, not {own[0].description}; open it with {other.opened_by}"
        raise kind(reason, path=Location(path)) from None


def _is_about(path: AnyPath, named: str | None) -> bool:
    """Tell whether an error is about the path itself, and not about a file within or beside it."""
    return named in (None, str(Location(path)), str(Location(path).absolute()))


def _other_kind(path: Location, own: tuple[Kind, ...]) -> Kind | None:
    kind = None
    with suppress(Error, OSError):  # The reader's own error is the one to report.
        if path.is_folder():
            kind = _of_folder(Listing(path))
        elif path.is_file():
            kind = _of_file(_listing.named_file(path))
        elif path.with_ending(_layout.INDEX).is_file():
            kind = CHECKPOINT
    return None if kind in own else kind


def _of_folder(listing: Listing) -> Kind | None:
    names = listing.files
    if any(name in names for name in _layout.MODEL_FILES):
        return MODEL
    if _layout.SNAPSHOT_METADATA in names:
        return SNAPSHOT
    if _layout.TFDS_INFO in names:
        return TFDS
    if any(_layout.has_index(name, names) for name in names):
        return CHECKPOINT
    for name, file in names.items():
        if file.place.is_file() and (_shard_names.is_shard_name(name) or _recognition.has_log_name(name)):
            return _of_file(file)
    return None


def _of_file(file: File) -> Kind | None:
    if _layout.has_index(file.name, file.listing.files) or file.tail.endswith(_layout.TABLE_MAGIC):
        return CHECKPOINT
    if _recognition.start_of(file).has_header:
        return EVENTS if _recognition.locate_log(file) else RECORDS
    for magic, kind in _BY_START.items():
        if re.match(magic, file.head, re.DOTALL):
            return kind
    if _lines.is_json_lines(_message_classes.head_of(file)):
        return JSON_LINES
    return MODEL if _message_classes.class_of(file) in _message_classes.MODELS else None
