"""The one walk: what a path stands for, and the folders under it.

Datasets, event logs and `files.walk` all go through `Walk`, so they cannot disagree about which folders count.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from tfproto._io._location import Location
from tfproto._io._prefetch import fetched_once
from tfproto.formats._finding import _journal, _listing, _patterns, _shard_names
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._listing import Listing
from tfproto.formats._recordio import _other_formats


class Walk:
    """One look at a file, a folder, a pattern or a dataset's name. Each folder is listed once, when it is reached.

    Args:
        path: What the caller typed.
        given: What the caller said of the files, such as the class of their messages.
    """

    def __init__(self, path: Location, given: Found | None = None) -> None:
        self.path = Location(path, path.stat())
        self.given = given or Found(path.text, None)
        self.is_folder = self.path.listed is not None and self.path.is_folder()
        self.is_file = self.path.listed is not None and not self.is_folder
        self.is_pattern = self.path.listed is None and _patterns.is_pattern(path.bare)
        self._listed: dict[Location, list[Location]] = {}
        self._pending: list[Listing] = []

    @property
    def has_more(self) -> bool:
        """Whether `steps` has met folders that it has not yet yielded."""
        return bool(self._pending)

    @property
    def picks_by_name(self) -> bool:
        """Whether the path says something of its files' names, as `train-*` does. A folder and `folder/*` do not."""
        return not self.is_folder and bool(self.path.name.strip("*?."))

    @fetched_once
    def matches(self) -> list[Location]:
        """The files and folders that the path itself names, in order."""
        if self.path.listed:
            return [self.path]
        if self.is_pattern:
            if matches := _patterns.matches(self.path, self._children):
                return _without_drafts(matches, self.path)
            if (
                "*" in self.path.bare or "?" in self.path.bare
            ):  # With only brackets, it may be a dataset's name.
                return []
        return self._files_of_dataset()

    def _children(self, folder: Location) -> list[Location]:
        if folder not in self._listed:
            self._listed[folder] = _journal.children(folder)
        return self._listed[folder]

    def _files_of_dataset(self) -> list[Location]:
        """Return the shards that were written under the path, such as data/train-00000-of-00002 for data/train."""
        try:
            neighbours = self._children(self.path.parent) if self.path.name else []
        except PermissionError:
            return []
        return [file for file in neighbours if _journal.belongs_to(file, self.path.name)]

    def steps(self, enter: Callable[[str], bool] = _listing.any_name) -> Iterator[Listing | Found]:
        """Yield the matched files, folder by folder, and then each folder at or under the matches.

        A folder that is not looked into is yielded as a `Found`, which says why.

        Args:
            enter: Tells by its name whether to go into a folder that lies within another.
        """
        pending = self._pending
        if self.is_folder:
            pending.append(Listing(self.path, self.given))
        else:
            yield from self._parents.values()
            for folder in reversed(list(filter(Location.is_folder, self.matches))):
                pending.append(self._listing_of(folder))

        seen: set[Location] = set()
        while pending:
            listing = pending.pop()
            real = listing.folder.resolved()
            if (
                real in seen
            ):  # Links may lead in a circle, and `logs/**/` matches a folder and those within it.
                continue
            seen.add(real)
            if passed_over := self._passed_over(listing):
                yield passed_over
                continue
            pending += [each for name, each in reversed(listing.folders.items()) if enter(name)]
            yield listing
            listing.let_go_of_folders()

    def listings(self, enter: Callable[[str], bool] = _listing.any_name) -> Iterator[Listing]:
        """Like `steps`, for a reader, which must not go on without a folder that cannot be listed."""
        for step in self.steps(enter):
            if isinstance(step, Listing):
                yield step
            elif step.faults:
                raise step.faults[0]

    @fetched_once
    def _parents(self) -> dict[Location, Listing]:
        listings = _listing.of_matches(self.matches, self.given, self._children, self._would_match)
        return {listing.folder: listing for listing in listings}

    def _listing_of(self, folder: Location) -> Listing:
        # A SavedModel's file claims the files in the folder beside it, so both must see the same listing.
        return self._parents[folder.parent].folders.get(folder.name) or Listing(folder, self.given)

    @fetched_once
    def _would_match(self) -> Callable[[str], bool]:
        if self.is_pattern:
            return _patterns.name_test(self.path.name)
        return lambda name: not self.is_file

    def _passed_over(self, listing: Listing) -> Found | None:
        folder = listing.folder
        if folder != self.path and (folder.name == ".git" or _listing.is_draft_folder(folder.name)):
            return Found(folder.text, None, files=(folder.text,), note="another tool's own folder")
        try:
            other = _other_formats.of_folder(listing.files)
        except OSError as error:
            return Found(folder.text, None, note="it cannot be read", faults=(error,))
        return (
            Found(folder.text, None, files=(folder.text,), **_other_formats.facts(other)) if other else None
        )

    @fetched_once
    def _matched(self) -> dict[Location, Location]:
        """Each match, under the name that its files give as their parent, which has no slash at its end."""
        return {(match / "_").parent if match.is_folder() else match: match for match in self.matches}

    def match_for(self, file: Location) -> Location | None:
        """Return the match whose dataset a file is in: the file itself, or the folder above it and its partitions.

        Other folders within a folder are other datasets, such as `train` and `eval`, so their files give None.
        """
        if file in self._matched:
            return file
        folder = file.parent
        while folder not in self._matched and _shard_names.is_partition(folder.name):
            folder = folder.parent
        return self._matched.get(folder)


def _without_drafts(matches: list[Location], pattern: Location) -> list[Location]:
    """Leave out what a wildcard has reached within a job's folder of drafts, as that of `data/**` may."""
    spelled = pattern.bare.split("/")

    @functools.cache
    def is_among_drafts(folder: str) -> bool:
        return any(_listing.is_draft_folder(step) and step not in spelled for step in folder.split("/"))

    return [match for match in matches if not is_among_drafts(match.bare.rpartition("/")[0])]
