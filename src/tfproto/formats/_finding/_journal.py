"""The journal that switches a dataset from its old files to its new ones.

A set of shards has no index whose rename could switch it. So its writer first finishes every draft, and then saves a
journal that says that those drafts are now the dataset. Until the journal is carried out, readers follow it.

It is JSON: the dataset's `name`, its `drafts` in order, and `one_file` if the dataset is a file of that very name.
A new file is its draft while that is there, and then the file of its own name. Every other file of the dataset is old.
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
from tfproto.formats._finding import _shard_names

_ENDING = ".journal"
_OF_A_SAVE = re.compile(rf"({re.escape(DRAFT_PREFIX)}[0-9a-f]{{16}})(-[0-9a-f]{{16}}\.tmp|\.journal)")
_MOST_LISTINGS = 10


def path_of(prefix: Location) -> Location:
    return prefix.with_name(hidden_name(prefix.name, _ENDING))


def contents(name: str, drafts: list[str], *, one_file: bool) -> bytes:
    return json.dumps({"name": name, "drafts": drafts, "one_file": one_file}).encode()


def _read(journal: Location) -> tuple[str, dict[str, str]]:
    """Return the dataset's name, and the draft of each of its files."""
    with _files.open_read(journal) as file:
        try:
            fields = json.load(file)
            name, drafts = fields["name"], fields["drafts"]
            is_ours = hidden_name(name, _ENDING) == journal.name and "/" not in name and "\\" not in name
            if is_ours and all(map(_OF_A_SAVE.fullmatch, drafts)):
                files = [name] if fields.get("one_file") else _shard_names.numbered(name, len(drafts))
                return name, dict(zip(files, drafts, strict=True))
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
    raise DecodeError("the journal of a set of shards is damaged", path=journal)


def belongs_to(file: Location, dataset: str) -> bool:
    """Tell whether a file is one that writing a dataset of that name in its folder replaces."""
    if file.name == dataset:
        return file.is_file()
    return _shard_names.set_of(file.name) == dataset


def finish(prefix: Location, names: Collection[str]) -> None:
    """Carry out the journal, given the names in its folder. Other programs see a gap meanwhile, and no mixture."""
    journal = path_of(prefix)
    dataset, drafts = _read(journal)
    waiting = {name: draft for name, draft in drafts.items() if draft in names}
    for name in sorted(names):
        is_new = name in drafts and name not in waiting
        if name.startswith(dataset) and not is_new and belongs_to(prefix.with_name(name), dataset):
            prefix.with_name(name).remove()
    for name, draft in waiting.items():
        prefix.storage.replace(prefix.with_name(draft), prefix.with_name(name))
    prefix.parent.sync()
    journal.remove()


def children(folder: Location) -> list[Location]:
    """List a folder as it will be when its journals are carried out."""
    listed = folder.children()
    for _ in range(_MOST_LISTINGS):
        hidden = [child for child in listed if DRAFT_PREFIX in child.text]
        saves = {match[1] for child in hidden if (match := _OF_A_SAVE.fullmatch(child.name))}
        if not saves:
            return listed
        journals = [child for child in hidden if child.name.removesuffix(_ENDING) in saves]
        # A listing takes time. It may have passed the place of a journal just before the old shards began to go.
        unsure = saves - {journal.name.removesuffix(_ENDING) for journal in journals}
        again = folder.children() if unsure else listed
        if not unsure or _files_of(unsure, again) == _files_of(unsure, listed):
            try:
                for journal in journals:
                    listed = _following(journal, listed)
                return listed
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
            again = folder.children()
        listed = again
    raise _storage.changed(folder)


def _files_of(saves: set[str], listed: list[Location]) -> list[object]:
    """Return the shards and journals of some saves, with their versions."""
    return [
        (child, child.listed)
        for child in listed
        if hidden_name(_shard_names.set_of(child.name)) in saves or child.name.removesuffix(_ENDING) in saves
    ]


def _following(journal: Location, listed: list[Location]) -> list[Location]:
    dataset, drafts = _read(journal)
    stats = {child.name: child.listed for child in listed}
    kept = [child for child in listed if not belongs_to(child, dataset)]
    for name, draft in drafts.items():
        path = journal.with_name(name)
        if stat := stats.get(draft):
            kept.append(Location(path, stat._replace(draft=draft)))
        else:
            kept.append(Location(path, stats.get(name) or path.stat()))
    return sorted(kept)
