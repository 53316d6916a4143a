"""Name files and look at folders, alike for plain paths and URLs."""

from __future__ import annotations

import errno
import ntpath
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, Protocol, TypeAlias, TypeVar

from tfproto._io import _local, _patterns, _urls
from tfproto._io._storage import Storage
from tfproto.errors import require_extra, without_secrets

T = TypeVar("T")


class UPath(Protocol):
    """A path of universal_pathlib, which is a URL with storage options."""

    @property
    def protocol(self) -> str: ...

    @property
    def storage_options(self) -> Mapping[str, Any]: ...


AnyPath: TypeAlias = str | os.PathLike[str] | UPath
"""Whatever names a file: a path, a URL or a UPath."""

_LOCAL = _local.LocalStorage()


def storage(path: str) -> Storage:
    """Choose the back end. This is the one place that does."""
    if "://" not in path or path.startswith(_local.SCHEMES) or not _urls.parts_of(path):
        return _LOCAL
    require_extra("formats", "fsspec")
    from tfproto._io._remote import RemoteStorage

    return RemoteStorage()


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike)) or (
        hasattr(value, "storage_options") and hasattr(value, "joinpath")
    )


def of(path: AnyPath) -> str:
    """Return a caller's path as the text that every function here takes. Use it in place of `os.fspath`."""
    if isinstance(path, str):
        return path
    if is_path(path) and getattr(path, "protocol", "") not in ("", "file", "local"):
        return _urls.with_options(str(path), path.storage_options)  # type: ignore[union-attr]
    return os.fsdecode(path)  # type: ignore[arg-type]


def not_found(path: str, reason: str = "No such file or directory") -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, without_secrets(reason), without_secrets(path))


def _bare(path: str) -> tuple[str, ModuleType]:
    """Return a path without a URL's scheme and query, and the module that knows its separators."""
    parts = _urls.parts_of(path)
    return (parts.path, posixpath) if parts else (path, os.path)


def _moved(path: str, bare: str) -> str:
    parts = _urls.parts_of(path)
    return parts.at(bare) if parts else bare


def join(folder: str, *names: str) -> str:
    bare, rules = _bare(folder)
    return _moved(folder, rules.join(bare, *names))


def parent(path: str) -> str:
    bare, rules = _bare(path)
    return _moved(path, rules.dirname(bare))


def name(path: str) -> str:
    """Return the last part of a path."""
    bare, rules = _bare(path)
    return str(rules.basename(bare))


def with_name(path: str, new_name: str) -> str:
    """Return the path of another file in the same folder."""
    return _moved(path, _bare(path)[0].removesuffix(name(path)) + new_name)


def with_ending(path: str, ending: str) -> str:
    """Return a path whose name goes on with more text."""
    return with_name(path, name(path) + ending)


def relative(path: str, folder: str) -> str:
    """Return where a path lies within a folder, with "/" between the parts, or "." for the folder itself."""
    (inner, rules), outer = _bare(path), _bare(folder)[0]
    return str(rules.relpath(inner or ".", outer or ".").replace(rules.sep, "/"))


def absolute(path: str) -> str:
    """Return a path that means the same in a process with another working directory."""
    return storage(path).absolute(path)


def meanings(written: str, folder: str) -> list[str]:
    """Return where a path that was written in a file of a folder may lead, likeliest first.

    An absolute path goes stale when its folder is moved, and leads to the wrong files when it is copied. So
    unless it is still inside the folder, its ending is tried there first. It never leads to another server.
    """
    steps = re.split(r"[/\\]", _bare(written)[0])
    if not (_urls.parts_of(written) or ntpath.isabs(written) or written.startswith("/")):
        return [join(folder, written), join(folder, steps[-1])]
    place, above = storage(folder), written
    is_here = type(storage(written)) is type(place)
    while is_here and (above := parent(previous := above)) != previous:
        if _bare(place.resolved(above))[0] == _bare(place.resolved(folder))[0].rstrip("/"):
            return [join(folder, relative(written, above))]
    own_name = posixpath.basename(_bare(place.resolved(folder))[0].replace("\\", "/").rstrip("/"))
    starts = sorted(range(1, len(steps)), key=lambda start: (steps[start - 1] != own_name, -start))
    inside = [join(folder, *steps[start:]) for start in starts if ".." not in steps[start:]]
    return [*inside, written] if is_here and not place.is_slow else inside


def exists(path: str) -> bool:
    return storage(path).stat(path) is not None


def is_folder(path: str) -> bool:
    found = storage(path).stat(path)
    return found is not None and found.kind == "folder"


def is_file(path: str) -> bool:
    found = storage(path).stat(path)
    return found is not None and found.kind == "file"


def size(path: str) -> int:
    found = storage(path).stat(path)
    if found is None:
        raise not_found(path)
    return found.size


def names(folder: str) -> list[str]:
    """Return the sorted names in a folder, or none if there is no such folder."""
    return sorted({each for each, _ in storage(folder).entries(folder)})


def walk(folder: str, on_error: Callable[[OSError], object] | None = None) -> Iterator[str]:
    """Yield the path of every file under a folder, following links to folders once each.

    `on_error` is told of each folder that cannot be listed, and the walk then goes on.
    """
    place, pending, seen = storage(folder), [folder], set()
    while pending:
        current = pending.pop()
        real = place.resolved(current)
        if real not in seen:
            seen.add(real)
            try:
                entries = sorted(place.entries(current))
            except OSError as error:
                if on_error is None:
                    raise
                on_error(error)
                continue
            yield from (join(current, each) for each, is_nested in entries if not is_nested)
            pending += [join(current, each) for each, is_nested in reversed(entries) if is_nested]


def make_folder(folder: str) -> None:
    storage(folder).make_folder(folder)


def remove_folder(folder: str) -> None:
    """Remove a folder of our own making, with its contents."""
    storage(folder).remove_folder(folder)


def matches(pattern: str) -> list[str]:
    """Return the sorted paths that a pattern names. Brackets are tried as themselves before as a pattern."""
    if exists(pattern):
        return [pattern]
    top, steps = pattern, list[str]()
    while _patterns.is_pattern(_bare(top)[0]) and parent(top) != top:
        steps[:0] = filter(None, [name(top)])
        top = parent(top)
    if not steps:
        return []
    place = storage(top)

    def ask(question: Callable[[str], T], path: str) -> T | None:
        try:
            return question(path)
        except PermissionError:
            if path == top or place.is_slow:
                raise
            return None  # As in TensorFlow and the shell, a pattern passes over lost+found and its like.

    def inside(folders: Iterable[str], step: str) -> dict[str, bool]:
        listed = [(folder, *entry) for folder in folders for entry in ask(place.entries, folder) or ()]
        for plain_brackets in (True, False):
            fits = _patterns.matcher(step, plain_brackets)
            if fitting := {join(folder, each): is_nested for folder, each, is_nested in listed if fits(each)}:
                return fitting
        return {}

    found = {top: True}  # Each path, and whether it may be a folder.
    for step in steps:
        folders = [path for path, is_nested in found.items() if is_nested]
        if step == "**":
            found, seen = dict.fromkeys(folders, True), set(map(place.resolved, folders))
            while below := inside(folders, "*"):
                found |= below
                real = {place.resolved(path): path for path, is_nested in below.items() if is_nested}
                folders = [real[path] for path in real.keys() - seen]
                seen.update(real)
        elif _patterns.is_literal(step):  # It needs no listing, which may be forbidden, and has no "..".
            found = {join(folder, step): True for folder in folders}
        else:
            found = inside(folders, step)
    if _patterns.is_literal(steps[-1]):
        found = {path: stat.kind == "folder" for path in found if (stat := ask(place.stat, path))}
    files = [path for path, is_nested in found.items() if not is_nested]
    folders = [path for path, is_nested in found.items() if is_nested]
    if not name(pattern):  # It ends in a slash.
        files = []
    elif steps[-1] == "**":
        folders = []
    # On an object store, an empty folder is only a marker.
    return sorted(files + [path for path in folders if ask(place.entries, path) not in (None, [])])


def require_matches(pattern: str) -> list[str]:
    """Like `matches`, for a path or pattern that must name something."""
    if found := matches(pattern):
        return found
    raise not_found(pattern)
