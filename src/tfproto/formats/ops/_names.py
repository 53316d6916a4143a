"""The names of nodes, and the strings by which one node's input names another's output."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

# A leading underscore is TensorFlow's own, in the graphs that it has rewritten.
NODE_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9._/-]*(>[A-Za-z0-9.][A-Za-z0-9._/-]*)*")
COLOCATION_ATTR = "_class"
COLOCATION_PREFIX = b"loc:@"
_INDEXED = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)


class Port(NamedTuple):
    """What an edge takes from a node.

    In the main graph, `number` counts all the node's outputs. In a function, `output` names one of the op's
    output arguments and `number` counts within that. There, an edge without a number takes a whole list.
    """

    output: str | None
    number: int | None


_FIRST = Port(None, 0)


def parse_edge(edge: str, in_function: bool) -> tuple[str, Port | None]:
    """Split an input into the name of its source and the port. A control input, `^node`, has no port.

    The main graph has `node` and `node:1`. A function has `argument`, `node:output` and `node:output:1`.
    """
    if edge.startswith("^"):
        return edge[1:], None
    if ":" not in edge and not in_function:
        return edge, _FIRST
    return _parse_data_edge(edge, in_function)


@functools.lru_cache(maxsize=4096)  # The functions of a model repeat one another's names.
def _parse_data_edge(edge: str, in_function: bool) -> tuple[str, Port]:
    indexed = _INDEXED.fullmatch(edge)
    if not in_function:
        return (indexed[1], Port(None, int(indexed[2]))) if indexed else (edge, _FIRST)
    name, _, output = (indexed[1] if indexed else edge).partition(":")
    return name, Port(output or None, int(indexed[2]) if indexed else None)


def colocated_name(group: bytes) -> str | None:
    """Return the node that an entry of the attr `_class`, such as `loc:@kernel`, names."""
    if not group.startswith(COLOCATION_PREFIX):
        return None
    return group.removeprefix(COLOCATION_PREFIX).decode(errors="replace")


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of an error message, which offers the known names nearest to a wrong one."""
    names = list(known)
    without_scope = [each for each in names if each.lower().endswith(f"/{name.lower()}")]
    nearest = without_scope[:3] or difflib.get_close_matches(name, names)
    return f"; did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
