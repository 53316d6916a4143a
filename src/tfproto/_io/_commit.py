"""Put several files in place together."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import BinaryIO

from tfproto._io import _files
from tfproto._io._files import Draft
from tfproto._io._location import Location
from tfproto._io._storage import DRAFT_PREFIX

_MOST_OPEN = 64


def alone(path: Location) -> AbstractContextManager[object]:
    """Wait until no other process or thread is committing under a name. An object store has no such locks."""
    digest = hashlib.sha256(path.name.encode(errors="surrogateescape")).hexdigest()[:16]
    return path.storage.lock(path.with_name(f"{DRAFT_PREFIX}{digest}.lock"))


class Drafts(ExitStack):
    """Makes drafts, and on exit removes those that were not committed."""

    def new(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> Draft:
        draft = Draft(path, like, one_of_many=one_of_many)
        self.callback(draft.discard)
        return draft


def switch(files: Mapping[Location, Draft], index_path: Location, index: Draft) -> None:
    """Put in place files that nothing refers to yet, and then the index that does.

    Once the index's rename has begun it may have worked, whatever is raised, so from then on nothing is undone.
    """
    storage, folder = index_path.storage, index_path.parent
    replaces = index_path.exists()
    with ExitStack() as undo:
        for path, draft in files.items():
            draft.finish(sync=replaces)
            undo.callback(_remove_quietly, path)
            draft.commit(path)
        if replaces:
            storage.sync(folder)
        undo.pop_all()
    index.commit(index_path)
    if replaces:
        storage.sync(folder)


def _remove_quietly(path: Location) -> None:
    with suppress(OSError):
        path.remove()


@contextmanager
def all_or_none(paths: Sequence[Location]) -> Iterator[list[BinaryIO]]:
    """Give a file for each shard of a set that has no index. None takes its name until all are complete.

    A failure while they are renamed is undone. No storage renames several files at once, so a kill at that
    moment leaves a set with a gap, which readers refuse, and never a whole one of old and new shards.
    """
    if len(paths) == 1:
        with _files.atomic_write(paths[0]) as file:
            yield [file]
        return
    storage, paths = paths[0].storage, list(map(Location.absolute, paths))
    with _files.making_folders(paths[0]), Drafts() as drafts:
        made = [drafts.new(path, one_of_many=len(paths) > _MOST_OPEN) for path in paths]
        yield [draft.file for draft in made]
        with alone(paths[0]), ExitStack() as undo:
            aside = {path: _files.draft_beside(path) for path in paths if path.exists()}
            for draft in made:
                draft.finish(sync=bool(aside))
            for path, hidden in aside.items():
                undo.callback(_put_back, hidden, path)
                storage.replace(path, hidden)
            for path, draft in zip(paths, made, strict=True):
                undo.callback(_remove_quietly, path)
                draft.commit()
            storage.sync(paths[0].parent)
            undo.pop_all()
    for hidden in aside.values():
        _remove_quietly(hidden)


def _put_back(hidden: Location, path: Location) -> None:
    with suppress(OSError):
        path.storage.replace(hidden, path)


def by_links(folder: Location, contents: Mapping[str, bytes], scratch: Location) -> bool:
    """Replace several small files of a folder at one stroke. Return False, with nothing done, if there are no links.

    Each file becomes a link to its own bytes, by way of one link to a folder. Renaming that link changes them all.
    Then each becomes a plain file again. `scratch` is an unused path within `folder`.
    """
    storage = folder.storage
    if storage.is_slow:
        return False
    current, following = (scratch / "current"), (scratch / "following")
    storage.make_folder(scratch)
    if not storage.symlink("old", current):
        storage.remove_folder(scratch)
        return False
    paths = [(folder / name) for name in contents]
    for side in ("old", "new"):
        storage.make_folder(scratch / side)
        for number, (path, data) in enumerate(zip(paths, contents.values(), strict=True)):
            copy = scratch / side / str(number)
            with storage.create(copy, path) as file, storage.stream(path) as old:
                file.write(old.read() if side == "old" else data)
            storage.sync(copy)
        storage.sync(scratch / side)
    storage.sync(scratch)
    for number, path in enumerate(paths):
        storage.symlink(f"{current.relative_to(folder)}/{number}", following)
        storage.replace(following, path)
    storage.sync(folder)
    storage.symlink("new", following)
    storage.replace(following, current)
    storage.sync(scratch)
    for path, data in zip(paths, contents.values(), strict=True):
        with _files.atomic_write(path, follow_links=False) as file:
            file.write(data)
    storage.sync(folder)
    storage.remove_folder(scratch)
    return True
