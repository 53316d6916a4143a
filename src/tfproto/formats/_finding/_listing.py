"""A folder that is listed once, and whose files the formats then claim."""

from __future__ import annotations

import atexit
import functools
import os
import re
import shutil
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message

from tfproto._io import _files, _prefetch
from tfproto._io._location import Location, with_stats
from tfproto._io._prefetch import fetched_once
from tfproto._io._storage import FIRST_READ
from tfproto.errors import Error, TruncatedError, UnsupportedError
from tfproto.formats._finding import _journal, _shard_names
from tfproto.formats._finding._found import Found, places, with_files

HEAD_SIZE = 1 << 10
_MOST_MISSING = (
    100_000  # A name may claim any count of shards. No more than this are tried against a pattern.
)
_TAIL_SIZE = 8
_HEAD, _TAIL = attrgetter("head"), attrgetter("tail")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_COMPANION = re.compile(
    r"_SUCCESS|_(?:started|committed)_\w+|.*\.crc"  # Hadoop's markers and checksums
    r"|_(?:common_)?metadata"  # The footers of a folder of Parquet files, without their rows
    r"|\._.*|\.DS_Store|.*:Zone\.Identifier"  # macOS and Windows
    r"|\.tfproto-.*",  # Our own drafts, locks and journals
    re.DOTALL,
)
_DRAFT_FOLDER = re.compile(r"_temporary|beam-temp-.*|\.temp-beam.*|\.tfproto-.*", re.DOTALL)

T = TypeVar("T")
Children: TypeAlias = Callable[[Location], list[Location]]
Locate: TypeAlias = Callable[["File"], Found | None]


def any_name(name: str) -> bool:
    return True


def is_companion(name: str) -> bool:
    """Tell whether a file is one that Hadoop, an operating system or a write of ours leaves beside the data."""
    return bool(_COMPANION.fullmatch(name))


def is_beside_data(name: str) -> bool:
    """Tell whether a file is never part of a dataset. TF-Agents describes each shard in a record file named .spec."""
    return is_companion(name) or name.endswith(".spec")


def is_draft_folder(name: str) -> bool:
    """Tell whether a folder is where Hadoop or Beam keeps attempts at shards, which may be cut or repeat others."""
    return bool(_DRAFT_FOLDER.fullmatch(name))


def with_growth(place: Location) -> Location:
    """Tell the storage what it means if a listed file is longer by the time that it is read.

    A log grows, even where each longer version is a new file. A shard never does, though a new one may be given
    the inode of the old.
    """
    name = place.name
    if place.listed and ("tfevents" in name or "-of-" in name):
        return Location(place, place.listed._replace(may_grow="tfevents" in name))
    return place


def is_text(head: bytes) -> bool:
    return bool(head) and not _CONTROL.search(head)


class File:
    """A file in a listing. Each piece of evidence is read once, however many formats ask for it.

    Attributes:
        given: What the caller said of the files: the class of their messages, and the limits.
        is_named: Whether the caller asked for this very file, and did not meet it in a folder or pattern.
    """

    def __init__(self, place: Location, listing: Listing) -> None:
        self.name, self.listing = place.name, listing
        self.place = (
            with_growth(place) if "tfevents" in self.name else place
        )  # A live log is looked into too.
        self.given, self.is_named = listing.given, listing.is_named
        self.is_claimed = False
        self.evidence: dict[object, Any] = {}

    @property
    def extension(self) -> str:
        return os.path.splitext(self.name)[1]

    def read(self, size: int) -> bytes:
        """Return up to so many bytes from its start, or with a negative size from its end."""
        try:
            with closing(_files.RandomFile(self.place, pinned=False)) as file:
                count = min(file.size, abs(size))
                return file.read(0 if size > 0 else file.size - count, count)
        except UnsupportedError:  # Its server can only stream it, so its end is out of reach.
            with _files.open_read(self.place) as stream:
                return stream.read(max(size, 0))

    @fetched_once
    def head(self) -> bytes:
        return self.read(HEAD_SIZE)

    @fetched_once
    def tail(self) -> bytes:
        if len(self.head) < HEAD_SIZE:
            return self.head[-_TAIL_SIZE:]
        self.listing.prefetch(_TAIL)
        return vars(self).get("tail") or self.read(-_TAIL_SIZE)

    @property
    def shards(self) -> list[File]:
        """The files of its set that were asked for. A file that is in no set is alone in this."""
        pattern = _shard_names.pattern_of(self.name)
        return self.listing.grouped(_shard_names.pattern_of, only_wanted=True)[pattern] if pattern else [self]

    def claim(
        self,
        kind: str | None,
        message: type[Message] | None = None,
        files: Iterable[File] | None = None,
        path: Location | None = None,
        **facts: Any,
    ) -> Found:
        """Take this file, or some that belong with it, for one thing at a path. Nothing else will claim them."""
        taken = [file for file in ([self] if files is None else files) if not file.is_claimed]
        for file in taken:
            file.is_claimed = True
        self.listing.kinds.setdefault(kind, set()).add(self.extension)
        where = (path or self.place).text or "."
        return with_files(
            self.given, (file.place for file in taken), path=where, kind=kind, message=message, **facts
        )

    def claim_set(self, kind: str, message: type[Message] | None = None) -> Found:
        """Take its whole set of shards, whatever the others hold, so that their damage is reported."""
        shards, pattern = self.shards, _shard_names.pattern_of(self.name)
        path = self.place.with_name(pattern) if pattern and len(shards) > 1 else None
        return self.claim(kind, message, shards, path, faults=self.listing.gaps(self.name))


def once_per_file(work_out: Callable[[File], T]) -> Callable[[File], T]:
    """Have a file keep what a function makes of it."""

    @functools.wraps(work_out)
    def kept(file: File) -> T:
        if work_out not in file.evidence:
            file.evidence[work_out] = work_out(file)
        return file.evidence[work_out]  # type: ignore[no-any-return]

    return kept


def named_file(place: Location, given: Found | None = None) -> File:
    """Return a file that the caller named. Its folder is listed only if its neighbours are asked for."""
    return Listing(place.parent, given, [place], is_named=True).wanted[0]


class Listing:
    """The files and folders in one folder.

    Args:
        folder: The folder.
        given: What the caller said of its files.
        matches: The files to claim, if not all. The others still count as their neighbours.
        is_named: Whether the caller asked for the one match itself.
        children: Lists a folder, perhaps from what a walk has already seen.
        would_match: Tells whether the caller's pattern asks for a name. By default every name is asked for.

    Attributes:
        kinds: Those that its files have been claimed as so far, each with the extensions of those files.
    """

    def __init__(
        self,
        folder: Location,
        given: Found | None = None,
        matches: Sequence[Location] | None = None,
        *,
        is_named: bool = False,
        children: Children = _journal.children,
        would_match: Callable[[str], bool] = any_name,
    ) -> None:
        self._list, self._would_match = children, would_match
        self.folder, self.given, self.is_named = folder, given or Found(folder.text, None), is_named
        self.kinds: dict[str | None, set[str]] = {}
        self._matches = None if matches is None else [File(place, self) for place in matches]
        self._groups: dict[object, dict[str, list[File]]] = {}
        self._prefetched: set[object] = set()
        self._gaps: dict[str, tuple[TruncatedError, ...]] = {}

    @fetched_once
    def _children(self) -> list[Location]:
        try:
            return self._list(self.folder)
        except PermissionError:
            if self._matches is None:
                raise
            return []  # A file may be open to a caller who cannot see its neighbours.

    @fetched_once
    def files(self) -> dict[str, File]:
        """Everything in it that is no folder, by name."""
        matched = {file.name: file for file in self._matches or ()}
        files = {}
        for place in self._children:
            if not place.is_folder():
                files[place.name] = matched.get(place.name) or File(place, self)
        return files | matched

    @fetched_once
    def folders(self) -> dict[str, Listing]:
        """The folders in it, by name. Each is listed when it is first looked into."""
        return {each.name: Listing(each, self.given) for each in self._children if each.is_folder()}

    def let_go_of_folders(self) -> None:
        """Keep the folders in it no longer, so that a walk does not hold the whole tree."""
        del self.folders

    @property
    def wanted(self) -> list[File]:
        return list(self.files.values()) if self._matches is None else self._matches

    def grouped(
        self, key: Callable[[str], str | None], *, only_wanted: bool = False
    ) -> dict[str, list[File]]:
        """Return its files by what a function makes of their names. That is worked out once for each function."""
        if (key, only_wanted) not in self._groups:
            groups = self._groups[key, only_wanted] = defaultdict(list)
            for file in self.wanted if only_wanted else self.files.values():
                if (shared := key(file.name)) is not None:
                    groups[shared].append(file)
        return self._groups[key, only_wanted]

    def gaps(self, name: str) -> tuple[TruncatedError, ...]:
        """Return an error if the caller asked for a shard of a file's set that the folder lacks."""
        pattern = _shard_names.pattern_of(name)
        if pattern is None or self.is_named:
            return ()
        if pattern not in self._gaps:
            self._gaps[pattern] = ()
            # The neighbours are looked at only if the files that were asked for are not the whole set.
            if any(self._missing(pattern, only_wanted=True)):
                missing = islice(self._missing(pattern, only_wanted=False), _MOST_MISSING)
                if any(map(self._would_match, missing)):
                    reason = _shard_names.gap(self._names_in_set(pattern, only_wanted=False))
                    self._gaps[pattern] = (TruncatedError(reason, path=self.folder / pattern),)
        return self._gaps[pattern]

    def _names_in_set(self, pattern: str, only_wanted: bool) -> list[str]:
        return [file.name for file in self.grouped(_shard_names.pattern_of, only_wanted=only_wanted)[pattern]]

    def _missing(self, pattern: str, only_wanted: bool) -> Iterator[str]:
        return _shard_names.missing(self._names_in_set(pattern, only_wanted))

    def prefetch(self, work_out: Callable[[File], object]) -> None:
        """On a server, have the files named as records keep some evidence all at once. A shard speaks for its set."""

        def fetch(file: File) -> None:
            with suppress(Error, OSError):  # Whoever needs it will ask again, and be told why.
                (file.place,) = with_stats([file.place])
                work_out(file)

        if self.folder.is_remote and work_out not in self._prefetched:
            self._prefetched.add(work_out)
            named = [file for file in self.wanted if _shard_names.has_record_name(file.name)]
            files = [file for file in named if file is file.shards[0]]
            deque(_prefetch.overlapped(fetch, files, lambda file: file.place, FIRST_READ), 0)

    def claims(self, *rounds: Sequence[Locate]) -> Iterator[Found]:
        """In each round, offer each file that is still unclaimed to one function after another."""
        self.prefetch(_HEAD)
        for functions in rounds:
            for file in self.wanted:
                if file.is_claimed:
                    continue
                for locate in functions:
                    if found := locate(file):
                        yield found
                        break


def of_matches(
    matches: Iterable[Location],
    given: Found | None = None,
    children: Children = _journal.children,
    would_match: Callable[[str], bool] = any_name,
) -> list[Listing]:
    """Return a listing for each folder that some paths lie in, in which only those that are files are wanted."""
    by_folder: dict[object, list[Location]] = defaultdict(list)
    for match in matches:
        by_folder[match.parent if match.is_remote else os.path.dirname(match.text)].append(match)
    listings = []
    for in_folder in by_folder.values():
        files = [match for match in in_folder if not match.is_folder()]
        listings.append(
            Listing(in_folder[0].parent, given, files, children=children, would_match=would_match)
        )
    return listings


def rereadable(found: Found) -> Found:
    """Return the same files, with a copy in place of each pipe."""
    files = places(found)
    are_pipes = [file.exists() and not file.is_file() for file in files]
    if not any(are_pipes):
        return found
    return with_files(
        found, (spooled(file) if is_pipe else file for file, is_pipe in zip(files, are_pipes, strict=True))
    )


def spooled(pipe: Location) -> Location:
    """Return a copy of a pipe, which can itself be read only once. The copy lasts as long as the process."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = Location(folder.name) / pipe.name.strip("<>")  # Windows allows no file to be named <stdin>.
    with _files.open_read(pipe) as source, _files.open_write(path) as copy:
        shutil.copyfileobj(source, copy)
    return path
