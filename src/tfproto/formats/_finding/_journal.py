"""A set of shards has no index to switch, so a journal says that some drafts are now the set.

It is JSON: the set's `name`, and its `drafts` in order. A shard is its draft while that is there, and then the file of
its own name. Every other shard of that name is old, whatever its count.
"""

from __future__ import annotations

import errno
import json
import re
from collections.abc import Collection

from tfproto._io import _files, _storage
from tfproto._io._location import Location
from tfproto._io._storage import DRAFT_PREFIX, hidden_name
from tfproto.errors import DecodeError

_ENDING = ".journal"
_OF_A_SAVE = re.compile(rf"({re.escape(DRAFT_PREFIX)}[0-9a-f]{{16}})(-[0-9a-f]{{16}}\.tmp|\.journal)")
_SHARD = re.compile(r"(.+)-[0-9]{5,}-of-[0-9]{5,}", re.DOTALL)
_MOST_LISTINGS = 10


def path_of(prefix: Location) -> Location:
    return prefix.with_name(hidden_name(prefix.name, _ENDING))


def shard_names(name: str, count: int) -> list[str]:
    return [f"{name}-{number:05d}-of-{count:05d}" for number in range(count)]


def set_of(shard: str) -> str:
    """Return the name that a shard's starts with, or nothing if it is no shard's."""
    return match[1] if (match := _SHARD.fullmatch(shard)) else ""


def contents(name: str, drafts: list[str]) -> bytes:
    return json.dumps({"name": name, "drafts": drafts}).encode()


def _read(journal: Location) -> tuple[str, dict[str, str]]:
    """Return the set's name, and the draft of each shard."""
    with _files.open_read(journal) as file:
        try:
            found = json.load(file)
            name, drafts = found["name"], found["drafts"]
            is_ours = hidden_name(name, _ENDING) == journal.name and "/" not in name and "\\" not in name
            if is_ours and all(map(_OF_A_SAVE.fullmatch, drafts)):
                return name, dict(zip(shard_names(name, len(drafts)), drafts, strict=True))
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
    raise DecodeError("the journal of a set of shards is damaged", path=journal)


def finish(prefix: Location, names: Collection[str]) -> None:
    """Carry out the journal, given the names in its folder. Other programs see a gap meanwhile, and no mixture."""
    journal = path_of(prefix)
    name, drafts = _read(journal)
    waiting = {shard: draft for shard, draft in drafts.items() if draft in names}
    for shard in sorted(names):
        if set_of(shard) == name and (shard in waiting or shard not in drafts):
            prefix.with_name(shard).remove()
    for shard, draft in waiting.items():
        prefix.storage.replace(prefix.with_name(draft), prefix.with_name(shard))
    prefix.parent.sync()
    journal.remove()


def followed(children: list[Location]) -> list[Location]:
    """Return the children of one folder as they will be when its journals are carried out."""
    for _ in range(_MOST_LISTINGS):
        saves = {match[1] for child in children if (match := _OF_A_SAVE.fullmatch(child.name))}
        if not saves:
            return children
        folder = children[0].parent
        journals = [child for child in children if child.name.removesuffix(_ENDING) in saves]
        # A listing takes time. It may have passed the place of a journal just before the old shards began to go.
        unsure = saves - {journal.name.removesuffix(_ENDING) for journal in journals}
        again = folder.stored_children() if unsure else children
        if not unsure or _shards_of(unsure, again) == _shards_of(unsure, children):
            try:
                for journal in journals:
                    children = _following(journal, children)
                return children
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
            again = folder.stored_children()
        children = again
    raise _storage.changed(folder)


def _shards_of(saves: set[str], children: list[Location]) -> list[object]:
    return [
        (child, child.listed)
        for child in children
        if hidden_name(set_of(child.name)) in saves or child.name.removesuffix(_ENDING) in saves
    ]


def _following(journal: Location, children: list[Location]) -> list[Location]:
    name, drafts = _read(journal)
    listed = {child.name: child.listed for child in children}
    kept = [child for child in children if set_of(child.name) != name]
    for shard, draft in drafts.items():
        path, stat = journal.with_name(shard), listed.get(draft)
        kept.append(Location(path, stat._replace(draft=draft) if stat else listed.get(shard) or path.stat()))
    return sorted(kept)
