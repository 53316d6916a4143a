"""Write the images and audio of logs as files, all or none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from tfproto._io import _files
from tfproto._io._files import Draft
from tfproto._io._location import Location
from tfproto._io._storage import draft_name, naming
from tfproto.errors import ExistsError, Remedy
from tfproto.formats.events._contents import Media

_LONGEST_STEM = 180  # In bytes. File systems allow 255.


def write(items: Iterable[Media], folder: Location, force: bool) -> list[str]:
    """No file takes its name until all are complete. Without any, the folder is not made."""
    made: dict[Location, Draft] = {}
    repeats: Counter[str] = Counter()
    with ExitStack() as cleanup:
        for item in items:
            words = re.sub(r"[^\w=-]+", "_", f"{item.run}/{item.tag}").strip("_-") or item.kind
            stem = f"{words.encode()[-_LONGEST_STEM:].decode(errors='ignore')}_{item.step}_{item.index}"
            repeat = repeats[stem.casefold()]  # Steps may recur, and some file systems ignore case.
            repeats[stem.casefold()] += 1
            path = folder / ((f"{stem}.{repeat}" if repeat else stem) + item.extension)
            if path.is_folder():
                raise ExistsError("it is a folder", path=path)
            if (replaces := path.exists()) and not force:
                raise ExistsError("it exists", path=path, remedies=[Remedy("force", True, "to replace it")])
            if not made:
                cleanup.enter_context(_files.making_folders(path))
            made[path] = Draft(path)
            cleanup.callback(made[path].discard)
            with naming(path):
                made[path].file.write(item.data)
            made[path].finish(sync=replaces)
        _put_in_place(made)
    return [path.text for path in made]


def _put_in_place(drafts: dict[Location, Draft]) -> None:
    aside = {path: path.with_name(draft_name()) for path in drafts if path.exists()}
    with ExitStack() as undo:
        for path, draft in drafts.items():
            undo.callback(_restore, path, aside.get(path))
            if path in aside:
                path.storage.replace(path, aside[path])
            draft.commit()
        undo.pop_all()
    for old in aside.values():
        with suppress(OSError):  # The new files are all in place, so this is no failure.
            old.remove()


def _restore(path: Location, old: Location | None) -> None:
    with suppress(OSError):  # It would hide the failure that led here.
        if old is None:
            path.remove()
        else:
            path.storage.replace(old, path)
