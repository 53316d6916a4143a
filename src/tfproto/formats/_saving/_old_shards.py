"""Tell whether a name that is about to be written as one file has a set of shards to replace."""

from __future__ import annotations

import time
from typing import NamedTuple

from tfproto._io._location import Location
from tfproto._io._storage import DRAFT_PREFIX
from tfproto.formats._finding import _journal, _shard_names

# A disk cannot be listed by prefix, so a program that writes many files to one folder would take quadratic time.
# A large folder's listing is therefore kept for a few times as long as it took, which is some milliseconds.
_LARGE_FOLDER = 256
_KEPT_FOR = 10


class _Listed(NamedTuple):
    folder: Location
    sets_and_drafts: set[str]
    expires: float


_latest: _Listed | None = None


def are_under(path: Location) -> bool:
    """Tell whether there are shards of this name, or the journal of some."""
    if not path.name or _shard_names.pattern_of(path.name):  # It is itself a shard.
        forget_listing()
        return False
    journal = _journal.path_of(path).name
    try:
        if path.is_remote:
            found = _sets_and_drafts(path.parent.names(starting_with=(path.name + "-", journal)))
        else:
            found = _on_disk(path.absolute().parent)
    except PermissionError:  # A writer may be allowed to add files to a folder that it cannot list.
        return False
    return (path.name in found or journal in found) and not path.is_folder()


def forget_listing() -> None:
    """Note that this process has written a shard, which a kept listing does not show."""
    global _latest
    _latest = None


def _on_disk(folder: Location) -> set[str]:
    global _latest
    latest, start = _latest, time.monotonic()
    if latest and latest.folder == folder and start < latest.expires:
        return latest.sets_and_drafts
    names = folder.names()
    found = _sets_and_drafts(names)
    if len(names) >= _LARGE_FOLDER:
        now = time.monotonic()
        _latest = _Listed(folder, found, now + _KEPT_FOR * (now - start))
    return found


def _sets_and_drafts(names: list[str]) -> set[str]:
    sets = {_shard_names.set_of(name) for name in names if "-of-" in name}
    return sets | {name for name in names if name.startswith(DRAFT_PREFIX)}
