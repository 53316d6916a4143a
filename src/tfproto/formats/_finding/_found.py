"""What was found at a path."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, Remedy, UsageError, without_secrets


@dataclass(frozen=True)
class Found:
    """One thing that a path holds: a file, or several that belong together.

    It can stand for its path in other calls. A pickle of it leaves out the keys to its storage.

    Attributes:
        path: The path that was given. From `walk`, it is a file, a model's or snapshot's folder,
            a checkpoint's prefix, or the pattern of a set of shards.
        kind: What it is, as a `Kind`. From `walk`, it is None for a file that tfproto does not read.
        message: The class of its messages, if it has any and their content tells.
        files: The files that make it up.
        note: If it has no kind, the reason.
        may_be_data: Whether it has no kind because nothing could be told of it, as with bare protobuf.
        faults: What is already known to be wrong with it, such as a gap in a set of shards.
        contents: For a folder or pattern that had to be walked to be identified, what `walk` found.
        ignore_unknown: As given to `identify`, and used whenever it is read.
        max_size: Likewise.
        other_format: If it has no kind because it is in a well-known format of another tool, which.
    """

    path: str
    kind: str | None
    message: type[Message] | None = None
    files: tuple[str, ...] = field(default=(), repr=False)
    note: str = field(default="", repr=False)
    may_be_data: bool = field(default=False, repr=False)
    faults: tuple[Error | OSError, ...] = field(default=(), repr=False, compare=False)
    contents: tuple[Found, ...] = field(default=(), repr=False, compare=False)
    ignore_unknown: bool = field(default=False, repr=False)
    max_size: int = field(default=MAX_SIZE, repr=False)
    other_format: str = field(default="", repr=False)
    _listed: tuple[Location, ...] = field(default=(), repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(without_keys(self))


def without_keys(found: Found) -> Found:
    """Return a result whose paths have no storage options, password or signature, to be kept or shown."""
    return replace(
        found,
        path=without_secrets(found.path),
        files=tuple(map(without_secrets, found.files)),
        contents=tuple(map(without_keys, found.contents)),
        _listed=(),
    )


def places(*found: Found) -> list[Location]:
    """Return the files of some results, with what their listing said of each."""
    return [place for each in found for place in each._listed or map(Location, each.files)]


def with_files(found: Found, files: Iterable[Location], **changes: Any) -> Found:
    listed = tuple(files)
    return replace(found, files=tuple(file.text for file in listed), _listed=listed, **changes)


def message_class(found: Found) -> type[Message]:
    if found.message is None:
        remedy = Remedy("message", purpose="to name it")
        raise UsageError("the type of its messages is not known", path=found.path, remedies=[remedy])
    return found.message
