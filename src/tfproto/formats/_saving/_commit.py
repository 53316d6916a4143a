"""Put several files in place together."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

from tfproto._io import _files, _local, _locks
from tfproto._io._files import Draft
from tfproto._io._location import Location, is_path
from tfproto._io._storage import hidden_name, naming
from tfproto.formats._finding import _journal, _shard_names
from tfproto.formats._saving import _claims

_MOST_OPEN = 64


class Save:
    """Makes the drafts of the files that are saved under one name. `saving` gives one.

    Their names say which name they are for, so the next save can remove what an interrupted one has left.
    """

    def __init__(self, prefix: Location, stack: ExitStack, may_remove: Callable[[str], bool]) -> None:
        self._prefix, self._stack, self._may_remove = prefix, stack, may_remove
        self._start = hidden_name(prefix.name, "-")
        self._made: set[str] = set()

    def token_of(self, draft: str) -> str:
        """Return the hex digits that tell a draft from the others."""
        return draft.removeprefix(self._start).removesuffix(".tmp")

    def unused_name(self) -> Location:
        return self._prefix.with_name(f"{self._start}{os.urandom(8).hex()}.tmp")

    def draft(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> Draft:
        if not self._made:
            self._prefix.storage.require_drafts(self._prefix)
        place = self.unused_name()
        draft = Draft(path, like, place, one_of_many=one_of_many)
        self._stack.callback(draft.discard)
        self._made.add(place.name)
        return draft

    def put(self, path: Location, data: bytes) -> None:
        draft = self.draft(path)
        draft.file.write(data)
        draft.commit()

    @contextmanager
    def committing(self) -> Iterator[set[str]]:
        """Keep other writers out while the drafts, which must be closed, are put in place. Give the folder's names."""
        with _claims.on_server(self._prefix):
            names = self._finish_journal()
            if not self._made <= names:
                reason = "Another writer has saved under this name meanwhile, and removed the drafts of"
                raise OSError(errno.ESTALE, reason, str(self._prefix))
            yield names
            self._remove_leftovers(names)

    def _finish_journal(self) -> set[str]:
        names = set(self._prefix.parent.names())
        if _journal.path_of(self._prefix).name not in names:
            return names
        _journal.finish(self._prefix, names)
        return set(self._prefix.parent.names())

    def _remove_leftovers(self, names: set[str]) -> None:
        for name in sorted(names - self._made):
            with suppress(OSError):
                if name.startswith(self._start) and self._may_remove(self.token_of(name)):
                    self._prefix.storage.remove(self._prefix.with_name(name), for_good=True)


@contextmanager
def saving(prefix: Location, may_remove: Callable[[str], bool] = lambda token: True) -> Iterator[Save]:
    """Make the folders, wait for this writer's turn, and in the end remove the drafts that were not committed.

    `may_remove` is given the token of each draft that another save has left, to remove whatever goes with it.
    """
    prefix = prefix.absolute()  # The caller's iterator may change the working directory.
    with _files.making_folders(prefix), _locks.on_disk(prefix), ExitStack() as stack:
        save = Save(prefix, stack, may_remove)
        if not prefix.is_remote:  # No other writer is alive, and we may need the room.
            save._remove_leftovers(save._finish_journal())
        yield save


def switch(files: Mapping[Location, Draft], index_path: Location, index: Draft) -> None:
    """Put in place files that nothing refers to yet, and then the index that does.

    Once the index's rename has begun it may have worked, whatever is raised, so from then on nothing is undone.
    """
    folder = index_path.parent
    replaces = index_path.exists()
    with ExitStack() as undo:
        for path, draft in files.items():
            draft.finish(sync=replaces)
            undo.callback(_remove_quietly, path)
            draft.commit(path)
        if replaces:
            folder.sync()
        undo.pop_all()
    index.commit(index_path)
    if replaces:
        folder.sync()


def _remove_quietly(path: Location) -> None:
    with suppress(OSError):
        path.remove()


@contextmanager
def writing_shards(prefix: Location, count: int | None) -> Iterator[list[BinaryIO]]:
    """Give the files of a dataset, which then take the place of the file and of every shard of that name.

    With a `count` of None, the dataset is one file that has the name itself.
    """
    with saving(prefix) as save:
        new_names = [prefix.name] if count is None else _shard_names.numbered(prefix.name, count)
        is_many = len(new_names) > _MOST_OPEN
        drafts = [save.draft(prefix.with_name(name), one_of_many=is_many) for name in new_names]
        prefix = prefix.absolute()
        yield [draft.file for draft in drafts]
        for draft in drafts:
            draft.finish(sync=False)
        with save.committing() as names:
            replaces = prefix.name in names or prefix.name in map(_shard_names.set_of, names)
            journal = save.draft(_journal.path_of(prefix))
            draft_names = [draft.path.name for draft in drafts]
            journal.file.write(_journal.contents(prefix.name, draft_names, one_file=count is None))
            for draft in (*drafts, journal):
                draft.finish(sync=replaces)
            for draft in drafts:
                draft.keep()  # The journal's rename may have worked whatever it raises.
            with naming(prefix):
                journal.commit()
            try:
                prefix.parent.sync()
                _journal.finish(prefix, names)
            except OSError as error:
                reason = "the new shards are saved, but only tfproto finds them until they are written again"
                raise OSError(error.errno, f"{error.strerror or error}; {reason}", str(prefix)) from None


@contextmanager
def writing_one_file(target: Any) -> Iterator[Any]:
    """Give a stream for a dataset that is one file. It takes the place of an old set of shards of that name."""
    if is_path(target) and _has_shards(Location(target)):
        with writing_shards(Location(target), None) as (file,):
            yield file
    else:
        with _files.writing(target, compress=False) as file:
            yield file


def _has_shards(path: Location) -> bool:
    # A job that writes its shards one by one would otherwise list their folder once for each.
    if not path.name or _shard_names.pattern_of(path.name):
        return False
    journal = _journal.path_of(path).name
    try:
        names = path.parent.names(starting_with=(path.name + "-", journal))
    except PermissionError:  # A writer may be allowed to add files to a folder that it cannot list.
        return False
    has_shards = journal in names or path.name in map(_shard_names.set_of, names)
    return has_shards and not path.is_folder()


def by_links(save: Save, folder: Location, contents: Mapping[str, bytes], scratch: Location) -> bool:
    """Replace several small files of a folder at one stroke. Return False, with nothing done, if there are no links.

    Each file becomes a link to its own bytes, by way of one link to a folder. Renaming that link changes them all.
    Then each becomes a plain file again. `scratch` is an unused path within `folder`.
    """
    storage = folder.storage
    if folder.is_remote:
        return False
    current, following = (scratch / "current"), (scratch / "following")
    storage.make_folder(scratch)
    if not _local.symlink("old", current):
        storage.remove_folder(scratch)
        return False
    paths = [(folder / name) for name in contents]
    for side in ("old", "new"):
        storage.make_folder(scratch / side)
        for number, (path, data) in enumerate(zip(paths, contents.values(), strict=True)):
            copy = scratch / side / str(number)
            with storage.create(copy, path) as file, storage.stream(path) as old:
                file.write(old.read() if side == "old" else data)
            copy.sync()
        (scratch / side).sync()
    scratch.sync()
    for number, path in enumerate(paths):
        _local.symlink(f"{current.relative_to(folder)}/{number}", following)
        storage.replace(following, path)
    folder.sync()
    _local.symlink("new", following)
    storage.replace(following, current)
    scratch.sync()
    for path, data in zip(paths, contents.values(), strict=True):
        save.put(path, data)
    folder.sync()
    storage.remove_folder(scratch)
    return True
