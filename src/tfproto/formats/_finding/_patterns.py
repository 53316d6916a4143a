"""TensorFlow's language of file patterns."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from tfproto._io._location import Location, in_order
from tfproto._io._storage import DRAFT_PREFIX
from tfproto.formats._finding import _journal

T = TypeVar("T")
_ESCAPE_OR_SET = re.compile(r"\\(.)|\[([!^]?)(\]?(?:\\.|[^\]])*)\]|\[")


def is_pattern(text: str) -> bool:
    return any(character in text for character in "*?[")


def _is_literal(step: str) -> bool:
    return not is_pattern(step) and "\\" not in step


def _matcher(pattern: str, plain_brackets: bool) -> Callable[[str], bool]:
    """Return a test of names. As in a shell, only a dot matches a leading dot. Nothing matches a draft."""

    def respelled(match: re.Match[str]) -> str:
        if match[1]:
            return f"[{match[1]}]" if is_pattern(match[1]) else match[1]
        if plain_brackets or match[3] is None:
            return match[0].replace("[", "[[]")
        members = re.sub(r"\\(.)", r"\1", match[3])
        return f"[!{members}]" if match[2] else f"[{members}]"

    fits = re.compile(fnmatch.translate(_ESCAPE_OR_SET.sub(respelled, pattern))).match
    hidden = DRAFT_PREFIX if pattern.startswith(".") else "."
    return lambda name: not name.startswith(hidden) and bool(fits(name))


def name_test(step: str) -> Callable[[str], bool]:
    """Return a function that tells whether one step of a pattern would match a name."""
    tests = [_matcher(step, plain_brackets) for plain_brackets in (True, False)]
    return lambda name: any(test(name) for test in tests)


def matches(
    pattern: Location, children: Callable[[Location], list[Location]] = _journal.children
) -> list[Location]:
    """Return the sorted paths that a pattern names. Brackets are tried as themselves before as a pattern."""
    if stat := pattern.stat():
        return [Location(pattern, stat)]
    top, steps = pattern, list[str]()
    while is_pattern(top.bare) and top.parent != top:
        steps[:0] = filter(None, [top.name])
        top = top.parent
    if not steps:
        return []

    def ask(question: Callable[[Location], T], place: Location) -> T | None:
        try:
            return question(place)
        except PermissionError:
            if place == top or place.is_remote:
                raise
            return None  # As in TensorFlow and the shell, a pattern passes over lost+found and its like.

    def inside(folders: Iterable[Location], step: str) -> list[Location]:
        listed = [child for folder in folders for child in ask(children, folder) or ()]
        for plain_brackets in (True, False):
            fits = _matcher(step, plain_brackets)
            if fitting := [child for child in listed if fits(child.name)]:
                return fitting
        return []

    def may_be_folder(place: Location) -> bool:
        return place.listed is None or place.is_folder()

    found = [top]
    for step in steps:
        folders = list(filter(may_be_folder, found))
        if step == "**":
            found, seen = list(folders), set(map(Location.resolved, folders))
            while below := inside(folders, "*"):
                found += below
                real = {place.resolved(): place for place in below if place.is_folder()}
                folders = [real[place] for place in real.keys() - seen]
                seen.update(real)
        elif _is_literal(step):  # It needs no listing, which may be forbidden, and has no "..".
            found = [folder / step for folder in folders]
        else:
            found = inside(folders, step)
    if _is_literal(steps[-1]):
        found = [Location(place, stat) for place in found if (stat := ask(Location.stat, place))]
    files = [place for place in found if not place.is_folder()] if pattern.name else []
    folders = [] if steps[-1] == "**" and pattern.name else list(filter(Location.is_folder, found))
    # On an object store, an empty folder is only a marker.
    folders = [place for place in folders if ask(Location.names, place)]
    return in_order({place.text: place for place in [*folders, *files]}.values())
