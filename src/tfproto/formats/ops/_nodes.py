"""What is kept of a graph's nodes and edges once they have been read, and of the faults that are found."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tfproto.formats.ops._names import Port
from tfproto.pb.tensorflow import AttrValue

Kind: TypeAlias = Literal[
    "unknown_op",
    "deprecated_op",
    "unknown_attr",
    "missing_attr",
    "invalid_attr",
    "inputs",
    "dtype",
    "unknown_function",
    "node_name",
    "edge",
    "function",
    "version",
]


class Finding(NamedTuple):
    """A problem, apart from where it is."""

    kind: Kind
    message: str
    attr: str | None = None
    mendable: bool = False


class Site(NamedTuple):
    """Where a problem is. Without a node, it is in the function or the graph as a whole."""

    position: int
    """Its place in the order of all nodes, by which problems are sorted."""
    function: str | None = None
    node: str = ""
    op: str = ""


Located: TypeAlias = tuple[Finding, list[Site]]
"""A finding, with every place where it holds."""


@dataclass(eq=False)
class NodeGroup:
    """Nodes with the same op, attrs and number of inputs. An op's definition accepts either all or none."""

    op: str
    attrs: dict[str, AttrValue]
    input_count: int | None
    """How many data inputs each has, or None if one input may stand for many."""
    sites: list[Site] = field(default_factory=list)

    @functools.cached_property
    def placeholders(self) -> dict[str, str]:
        """For each attr that stands for an attr of the enclosing function: the name of that one."""
        return {
            name: value.placeholder for name, value in self.attrs.items() if value.HasField("placeholder")
        }


class Node(NamedTuple):
    site: Site
    inputs: list[str]
    colocation: list[bytes]
    group: NodeGroup


End: TypeAlias = NodeGroup | int
"""One end of a data edge: a node, or just the dtype of a function's argument or result."""

Link: TypeAlias = tuple[End, Port, End, int | None]
"""Data edges that are alike: their source, its port, their reader, and which of its inputs they are, if known."""
