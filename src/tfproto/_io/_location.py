"""A place where a file or folder may be, and the questions that can be put to its storage."""

from __future__ import annotations

import os
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from tfproto._io import _local
from tfproto._io._address import Address, AnyPath, UPath, is_path
from tfproto._io._backend import Storage
from tfproto._io._prefetch import overlapped
from tfproto._io._standard_streams import STDIN, STDOUT, StandardStreams
from tfproto._io._storage import Stat
from tfproto.errors import require_extra

__all__ = ["AnyPath", "Location", "UPath", "in_order", "is_path", "with_stats"]

_LOCAL = _local.LocalStorage()
_STANDARD_STREAMS = StandardStreams()


class Location(Address):
    """An immutable path or URL that knows its storage. Make one where a caller's path comes in."""

    __slots__ = ()

    @property
    def storage(self) -> Storage:
        """The back end. This is the one place that chooses it."""
        if not self.is_remote:
            return _STANDARD_STREAMS if self.text in (STDIN, STDOUT) else _LOCAL
        require_extra("formats", "fsspec")
        from tfproto._io.remote._fsspec import RemoteStorage

        return RemoteStorage()

    def resolved(self) -> Location:
        """Return the one name of a place that links may give several."""
        return Location(self.text if self.is_remote else os.path.realpath(self.os_path))

    def stat(self) -> Stat | None:
        return self.listed or self.storage.stat(self)

    def exists(self) -> bool:
        return self.stat() is not None

    def is_folder(self) -> bool:
        stat = self.stat()
        return stat is not None and stat.kind == "folder"

    def is_file(self) -> bool:
        stat = self.stat()
        return stat is not None and stat.kind == "file"

    def size(self) -> int:
        stat = self.known_stat or self.storage.stat(self)
        if stat is None:
            raise self.not_found()
        return max(stat.size, 0)

    def children(self) -> list[Location]:
        """List a folder, in order of name. A file has no children. A link that leads nowhere is not `listed`."""
        entries = sorted(self.storage.entries(self), key=lambda entry: entry[0])
        prefix = self._path_module.join(self.bare, "")
        return [self._with_path(prefix + name, stat) for name, stat in entries]

    def names(self, starting_with: tuple[str, ...] = ("",)) -> list[str]:
        """Return the sorted names in a folder, or only those with one of some prefixes."""
        return sorted(self.storage.names(self, starting_with))

    def remove_folder(self) -> None:
        """Remove a folder of our own making, with its contents."""
        self.storage.remove_folder(self)

    def remove(self) -> None:
        """Remove a file, if it is there."""
        self.storage.remove(self)

    def sync(self) -> None:
        """Make a file's bytes, or a folder's names, outlast a power cut."""
        if not self.is_remote:
            _local.sync(self)


def in_order(places: Iterable[Location]) -> list[Location]:
    """Sort places by path. Comparing their strings is several times as fast as comparing them."""
    return sorted(places, key=attrgetter("text"))


def with_stats(places: Iterable[Any]) -> list[Any]:
    """Take the size and version of each remote file whose listing gave none. Other items pass through."""
    places = list(places)
    numbers = [
        number
        for number, place in enumerate(places)
        if isinstance(place, Location) and place.is_remote and not place.known_stat
    ]
    unknown = [places[number] for number in numbers]
    for number, place in zip(numbers, overlapped(_with_stat, unknown, lambda place: place), strict=True):
        places[number] = place
    return places


def _with_stat(place: Location) -> Location:
    try:
        stat = place.storage.stat(place.stored)
    except PermissionError:  # Whoever reads the file will get this error.
        return place
    if stat and place.listed:
        stat = stat._replace(draft=place.listed.draft, may_grow=place.listed.may_grow)
    return Location(place, stat)
