"""A file that is being recognised."""

from __future__ import annotations

import functools
from contextlib import closing
from dataclasses import replace

from google.protobuf.message import Message

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.formats import _recognise
from tfproto.formats.files._found import Found, Kind


class Probe:
    """Reads each piece of evidence once, however many kinds ask for it.

    Attributes:
        given: The file, with what the caller said of it.
        is_listed: Whether it was met in a folder or pattern, and not asked for by name.
    """

    def __init__(self, given: Found, is_listed: bool) -> None:
        self.given = given
        self.is_listed = is_listed
        self.path = given.path
        self.name = Location(given.path).name
        self.head = _recognise.head_of(Location(given.path))

    @functools.cached_property
    def record_start(self) -> _recognise.RecordStart | None:
        return _recognise.record_start(Location(self.path), self.head)

    @functools.cached_property
    def tail(self) -> bytes:
        with closing(_files.RandomFile(Location(self.path), pinned=False)) as file:
            size = min(file.size, 256)
            return file.read(file.size - size, size)

    @functools.cached_property
    def neighbours(self) -> list[str]:
        """The names of the other files in its folder."""
        return [name for name in Location(Location(self.path).parent.text).names() if name != self.name]

    def holds(self, kind: Kind, message: type[Message] | None = None) -> Found:
        return replace(self.given, kind=kind, message=message, files=(self.path,))
