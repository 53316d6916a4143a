"""Put several files in place together, so that wherever a save stops, a reader finds all old or all new data.

Each file is first written as a hidden draft. One rename then makes the drafts current: of an index that names them
(`switch`), or, for a set of shards, which has no index, of a journal (`writing_shards`).
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

from tfproto._io import _files, _locks
from tfproto._io._files import Draft
from tfproto._io._location import Location, is_path
from tfproto._io._storage import hidden_name, naming
from tfproto.formats._finding import _journal, _shard_names
from tfproto.formats._saving import _claims, _old_shards

_MOST_OPEN = 64  # A set of more shards than this keeps none of its drafts open.


class Save:
    """Makes the drafts of the files that are saved under one name. `saving` gives one.

    Their names say which name they are for, so the next save can remove what an interrupted one has left.
    """

    def __init__(self, prefix: Location, cleanup: ExitStack, may_remove: Callable[[str], bool]) -> None:
        self._prefix = prefix
        self._cleanup = cleanup
        self._may_remove = may_remove
        self._draft_prefix = hidden_name(prefix.name, "-")
        self._own_drafts: set[str] = set()

    def token_of(self, draft: str) -> str:
        """Return the hex digits that tell a draft from the others."""
        return draft.removeprefix(self._draft_prefix).removesuffix(".tmp")

    def unused_name(self) -> Location:
        return self._prefix.with_name(f"{self._draft_prefix}{os.urandom(8).hex()}.tmp")

    def draft(self, path: Location, like: Location | None = None, *, one_of_many: bool = False) -> Draft:
        """Start a draft of a file. It is removed when the save ends, unless it has been committed or kept."""
        if not self._own_drafts:
            self._prefix.storage.require_drafts(self._prefix)
        place = self.unused_name()
        draft = Draft(path, like, place, one_of_many=one_of_many)
        self._cleanup.callback(draft.discard)
        self._own_drafts.add(place.name)
        return draft

    def put(self, path: Location, data: bytes) -> None:
        """Write one small file, and put it in place at once."""
        draft = self.draft(path)
        draft.file.write(data)
        draft.commit()

    @contextmanager
    def committing(self) -> Iterator[set[str]]:
        """Keep other writers out while the drafts, which must be closed, are put in place. Give the folder's names."""
        with _claims.on_server(self._prefix):
            names = self._finish_journal()
            if not self._own_drafts <= names:
                reason = "Another writer has saved under this name meanwhile, and removed the drafts of"
                raise OSError(errno.ESTALE, reason, str(self._prefix))
            yield names
            self._remove_leftovers(names)

    def _finish_journal(self) -> set[str]:
        """Carry out any journal that an interrupted save has left, and return the names in the folder after that."""
        names = set(self._prefix.parent.names())
        if _journal.path_of(self._prefix).name not in names:
            return names
        _journal.finish(self._prefix, names)
        return set(self._prefix.parent.names())

    def _remove_leftovers(self, names: set[str]) -> None:
        """Remove the drafts of earlier saves under this name."""
        for name in sorted(names - self._own_drafts):
            with suppress(OSError):
                if name.startswith(self._draft_prefix) and self._may_remove(self.token_of(name)):
                    self._prefix.storage.remove(self._prefix.with_name(name), for_good=True)


@contextmanager
def saving(prefix: Location, may_remove: Callable[[str], bool] = lambda token: True) -> Iterator[Save]:
    """Make the folders, wait for this writer's turn, and in the end remove the drafts that were not committed.

    `may_remove` is given the token of each draft that another save has left, to remove whatever goes with it.
    """
    prefix = prefix.absolute()  # The caller's iterator may change the working directory.
    with _files.making_folders(prefix), _locks.on_disk(prefix), ExitStack() as cleanup:
        save = Save(prefix, cleanup, may_remove)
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
            try:
                _commit_by_journal(save, prefix, drafts, names, one_file=count is None)
            finally:
                _old_shards.forget_listing()


def _commit_by_journal(
    save: Save, prefix: Location, drafts: list[Draft], names: set[str], *, one_file: bool
) -> None:
    """Make some drafts the dataset by putting their journal in place, and then give them their own names."""
    journal = save.draft(_journal.path_of(prefix))
    draft_names = [draft.path.name for draft in drafts]
    journal.file.write(_journal.contents(prefix.name, draft_names, one_file=one_file))
    replaces_data = prefix.name in names or prefix.name in map(_shard_names.set_of, names)
    for draft in (*drafts, journal):
        draft.finish(sync=replaces_data)
    for draft in drafts:
        draft.keep()  # The journal's rename may have worked, whatever it raises.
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
    if is_path(target) and _old_shards.are_under(Location(target)):
        with writing_shards(Location(target), None) as (file,):
            yield file
    else:
        with _files.writing(target, compress=False) as file:
            yield file
