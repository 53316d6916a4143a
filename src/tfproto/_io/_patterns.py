"""TensorFlow's language of file patterns, for one name at a time."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable

from tfproto._io._storage import DRAFT_PREFIX

_ESCAPE_OR_SET = re.compile(r"\\(.)|\[([!^]?)(\]?(?:\\.|[^\]])*)\]|\[")


def is_pattern(text: str) -> bool:
    return any(character in text for character in "*?[")


def is_literal(step: str) -> bool:
    return not is_pattern(step) and "\\" not in step


def matcher(pattern: str, plain_brackets: bool) -> Callable[[str], bool]:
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
