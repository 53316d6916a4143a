"""What a caller has asked for: which logs, what their runs are called, and which tags."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tfproto._io._location import AnyPath, Location, is_path
from tfproto.formats._finding._logs import logs_at
from tfproto.formats.events._run import Series

Logdirs: TypeAlias = AnyPath | Iterable[AnyPath]
Tags: TypeAlias = str | Iterable[str] | None


def paths_in(logdirs: Logdirs) -> list[Location]:
    if is_path(logdirs) or isinstance(logdirs, bytes) or not isinstance(logdirs, Iterable):
        return [Location(logdirs)]  # type: ignore[arg-type]
    paths = [Location(each) for each in logdirs]
    if not paths:
        raise ValueError("the list of folders is empty")
    return paths


class RunNames:
    """Names each run by the way to its folder from the deepest folder that holds all the given ones."""

    def __init__(self, folders: Sequence[Location]) -> None:
        self._root: Location | None = None  # Folders of different stores have none in common.
        if len(set(map(_store_of, folders))) == 1:
            height = max(folder.relative_to(folders[0]).split("/").count("..") for folder in folders)
            self._root = folders[0]
            for _ in range(height):
                self._root = self._root / ".."

    def of(self, log: Location) -> str:
        return str(log.parent) if self._root is None else log.parent.relative_to(self._root)


def _store_of(folder: Location) -> tuple[str, str] | None:
    """Return what a URL has besides its path, such as its scheme, or the archive that it looks into."""
    return (folder.url_parts.root, folder.url_parts.tail) if folder.url_parts else None


def logs_with_runs(logdirs: Logdirs) -> list[tuple[str, Location]]:
    """Return each log once, with the name of its run."""
    logs: list[Location] = []
    folders: list[Location] = []
    for path in paths_in(logdirs):
        found = logs_at(path)
        logs += found
        folders += [path] if path.is_folder() else [log.parent for log in found]
    names = RunNames(list(dict.fromkeys(folders)))
    distinct: dict[tuple[str, str], Location] = {}
    for log in logs:
        distinct.setdefault((names.of(log), log.name), log)
    return [(run, log) for (run, _), log in distinct.items()]


class TagFilter:
    """Glob patterns, in which `*` also matches `/`. A tag such as `accuracy[top1]` also matches itself."""

    def __init__(self, tags: Tags) -> None:
        self.takes_all = tags is None
        patterns = [tags] if isinstance(tags, str) else list(() if tags is None else tags)
        if not all(isinstance(pattern, str) for pattern in patterns):
            raise TypeError(f"tags is a list of glob patterns, such as ['train/*'], not {tags!r}")
        self._literal = set(patterns)
        self._compiled = [re.compile(fnmatch.translate(pattern)) for pattern in patterns]
        self._answers: dict[str, bool] = {}

    def takes(self, series: Series) -> bool:
        return self.takes_all or self._matches(series.tag) or self._matches(series.stored_tag)

    def chosen(self, values: list[tuple[Series, Any]]) -> list[tuple[Series, Any]]:
        return (
            values if self.takes_all else [(series, value) for series, value in values if self.takes(series)]
        )

    def _matches(self, tag: str) -> bool:
        if tag not in self._answers:
            self._answers[tag] = tag in self._literal or any(pattern.match(tag) for pattern in self._compiled)
        return self._answers[tag]
