"""Look at folders and patterns, local or at a URL."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from tfproto._io import _files
from tfproto._io._files import is_url, remote


def of(path: _files.Path) -> str:
    """Return a caller's path as the text that every function here takes. Use it in place of `os.fspath`."""
    return os.fspath(path)


def join(folder: str, *names: str) -> str:
    return os.path.join(folder, *names)


def parent(path: str) -> str:
    return os.path.dirname(path)


def name(path: str) -> str:
    """Return the last part of a path."""
    return os.path.basename(path)


def with_name(path: str, name: str) -> str:
    """Return the path of another file in the same folder."""
    return join(parent(path), name)


def relative(path: str, folder: str) -> str:
    """Return where a path lies within a folder, with "/" between the parts, or "." for the folder itself."""
    return os.path.relpath(path or ".", folder or ".").replace(os.sep, "/")


def size(path: str) -> int:
    return _files.RandomFile(path).size


def exists(path: str) -> bool:
    return _ask(path, "exists")


def is_folder(path: str) -> bool:
    return _ask(path, "isdir")


def is_file(path: str) -> bool:
    return _ask(path, "isfile")


def _ask(path: str, question: str) -> bool:
    system, inner = remote(path) if is_url(path) else (os.path, path)
    return bool(getattr(system, question)(inner))


def names(folder: str) -> list[str]:
    """Return the sorted names in a folder, or none if there is no such folder."""
    if not is_folder(folder or "."):
        return []
    if not is_url(folder):
        return sorted(os.listdir(folder or "."))
    system, inner = remote(folder)
    return sorted(
        name.rstrip("/").rpartition("/")[2] for name in system.ls(inner, detail=False) if name != inner
    )


def walk(folder: str) -> Iterator[str]:
    """Yield the path of every file under a folder, following links to folders once each."""
    if is_url(folder):
        system, inner = remote(folder)
        for name in sorted(system.find(inner)):
            yield os.path.join(folder, name.removeprefix(inner).lstrip("/"))
        return
    seen = set()
    for parent, children, files in os.walk(folder, onerror=_raise, followlinks=True):
        real = os.path.realpath(parent)
        children[:] = [] if real in seen else sorted(children)
        if real not in seen:
            yield from (os.path.join(parent, name) for name in sorted(files))
        seen.add(real)


def _raise(error: OSError) -> None:
    raise error


def make_folder(folder: str) -> None:
    system, inner = remote(folder) if is_url(folder) else (os, folder or ".")
    system.makedirs(inner, exist_ok=True)


def remove_folder(folder: str) -> None:
    """Remove a folder of our own making, with its contents."""
    if is_url(folder):
        for path in walk(folder):
            _files.remove(path)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def matches(pattern: str) -> list[str]:
    """Return the sorted paths that a pattern names. Brackets are tried as themselves before as a pattern."""
    if exists(pattern):
        return [pattern]
    if not glob.has_magic(pattern):
        return []
    for attempt in dict.fromkeys([pattern.replace("[", "[[]"), pattern]):
        if is_url(attempt):
            system, inner = remote(attempt)
            found = [system.unstrip_protocol(name) for name in system.glob(inner)]
        else:
            found = glob.glob(attempt, recursive=True)
        if found:
            return sorted(found)
    return []


def expand(paths: object) -> list[Any]:
    """Return the files that a path, a pattern or a list of them names. Other items pass through."""
    found: list[Any] = []
    items: Any = (
        paths
        if isinstance(paths, Iterable) and not _files.is_path(paths) and not hasattr(paths, "read")
        else [paths]
    )
    for item in items:
        if not _files.is_path(item):
            found.append(item)
        elif files := matches(os.fspath(item)):
            found += files
        else:
            raise _files.not_found(os.fspath(item))
    return found


def absolute(path: str) -> str:
    """Return a path that means the same in a process with another working directory."""
    return path if is_url(path) else os.path.join(os.getcwd(), path)
