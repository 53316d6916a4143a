"""What is kept of a graph's nodes once they have been read."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tfproto.pb.tensorflow import AttrValue


class Site(NamedTuple):
    """Where a problem is. Without a node, it is in the function or the graph as a whole."""

    position: int
    function: str | None = None
    node: str = ""
    op: str = ""


class Port(NamedTuple):
    """What an edge takes from a node. Outputs have names only within functions, where the index may be left out."""

    output: str | None
    number: int | None


@dataclass
class Usage:
    """Nodes of one op that no signature can tell apart."""

    attrs: dict[str, AttrValue]
    inputs: int | None
    """How many data inputs each has, or None if one input may stand for many."""
    sites: list[Site] = field(default_factory=list)
    readers: dict[Port, list[Site]] = field(default_factory=lambda: defaultdict(list))

    @functools.cached_property
    def placeholders(self) -> list[tuple[str, str]]:
        return [(name, each.placeholder) for name, each in self.attrs.items() if each.HasField("placeholder")]


class Node(NamedTuple):
    site: Site
    inputs: list[str]
    colocated: list[bytes]
    usage: Usage
