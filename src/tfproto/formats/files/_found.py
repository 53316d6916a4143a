"""What was found at a path."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, UnsupportedError, without_secrets
from tfproto.errors import UsageError as UsageError
from tfproto.formats._recordio import _datasets


class UnrecognisedError(UsageError, UnsupportedError):
    """A path holds nothing that tfproto reads. If it holds a well-known format, the message names that."""


class LossWarning(UserWarning):
    """Something could not be carried over into the format that was asked for."""


class Kind(str, enum.Enum):
    """The kinds of file. Each is equal to its name, such as "records", which may be passed in its place."""

    CHECKPOINT = "checkpoint"
    MODEL = "model"
    RECORDS = "records"
    EVENTS = "events"
    SNAPSHOT = "snapshot"
    MESSAGE = "message"
    DELIMITED = "delimited"
    SAFETENSORS = "safetensors"
    NPZ = "npz"
    PARQUET = "parquet"
    FOLDER = "folder"

    __str__ = str.__str__


@dataclass(frozen=True)
class Found:
    """One thing that a path holds: a file, or several that belong together.

    Attributes:
        path: The path that was given. From `walk`, it is a file, a model's or snapshot's folder,
            a checkpoint's prefix, or the pattern of a set of shards.
        kind: What it is. From `walk`, it is None for a file that tfproto does not read.
        message: The class of its messages, if it has any and their content tells.
        files: The files that make it up.
        note: If it has no kind, the reason.
        may_be_data: Whether it has no kind because nothing could be told of it, as with bare protobuf.
        faults: What is already known to be wrong with it, such as a gap in a set of shards.
        contents: For a folder or pattern that had to be walked to be identified, what `walk` found.
        ignore_unknown: As given to `identify`, and used whenever it is read.
        max_size: Likewise.
    """

    path: str
    kind: Kind | None
    message: type[Message] | None = None
    files: tuple[str, ...] = field(default=(), repr=False)
    note: str = field(default="", repr=False)
    may_be_data: bool = field(default=False, repr=False)
    faults: tuple[Error | OSError, ...] = field(default=(), repr=False, compare=False)
    contents: tuple[Found, ...] = field(default=(), repr=False, compare=False)
    ignore_unknown: bool = field(default=False, repr=False)
    max_size: int = field(default=MAX_SIZE, repr=False)


def message_class(found: Found) -> type[Message]:
    if found.message is None:
        raise UsageError("name the type of its messages with message=", path=found.path)
    return found.message


def passed_over(found: Found) -> dict[str, str]:
    """Return what a folder or pattern has that is not read, though it may be part of the dataset, with the reason."""
    reasons = {}
    for each in found.contents:
        if found.kind is Kind.EVENTS and each.kind is Kind.RECORDS and each.message:
            reasons[each.path] = "the folder was taken for its logs; pass kind='records' for its records"
        is_unread = each.may_be_data or each.note.endswith("unsupported")
        if (
            found.kind in (Kind.RECORDS, Kind.PARQUET)
            and is_unread
            and _datasets.is_shard_name(Location(each.path))
        ):
            reasons[each.path] = each.note
    return {without_secrets(path): reason for path, reason in reasons.items()}


def exists_error(path: str) -> FileExistsError:
    return FileExistsError(f"{without_secrets(path)} exists; pass force=True to replace it")
