"""Paths through an object graph, kept in memory that is linear in the size of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tfproto.pb.tensorflow import SavedObject, TrackableObjectGraph

Node: TypeAlias = TrackableObjectGraph.TrackableObject
Tree: TypeAlias = dict[int, tuple[int, str]]
"""The parent of each object, and its name there. Parents come first, and the root is left out."""

_PRIME = 2**255 - 19


class ObjectPath:
    """Text that refers to its pieces, since spelling out every path of a deep graph takes quadratic memory.

    Its `fingerprint` is the size of the text, and its bytes as a number modulo a prime. That follows from
    the fingerprints of the pieces, so paths are compared and looked up without being spelled.
    """

    __slots__ = ("_pieces", "fingerprint")

    def __init__(self, *pieces: ObjectPath | str) -> None:
        self._pieces = pieces
        size = number = 0
        for piece in pieces:
            if isinstance(piece, str):
                data = piece.encode(errors="surrogatepass")
                length, value = len(data), int.from_bytes(data, "big")
            else:
                length, value = piece.fingerprint
            size, number = size + length, (number * pow(256, length, _PRIME) + value) % _PRIME
        self.fingerprint: tuple[int, int] = size, number

    def __truediv__(self, rest: ObjectPath | str) -> ObjectPath:
        return ObjectPath(self, "/", rest) if self and rest else ObjectPath(self, rest)

    def __len__(self) -> int:
        return self.fingerprint[0]

    def __str__(self) -> str:
        backwards, pending = [], list(self._pieces)
        while pending:
            piece = pending.pop()
            if isinstance(piece, str):
                backwards.append(piece)
            else:
                pending += piece._pieces
        return "".join(reversed(backwards))


def children_of(node: Node | SavedObject) -> dict[str, int]:
    return {child.local_name: child.node_id for child in node.children}


def shortest_tree(
    nodes: Sequence[Node | SavedObject], follow: Callable[[int, str, int], bool] | None = None
) -> Tree:
    """Find objects breadth first, as TensorFlow does when it makes their keys.

    Args:
        nodes: The objects of a graph.
        follow: Given a parent, a name and a child, tells whether that reference counts.
    """
    tree: Tree = {}
    order = [0] if nodes else []
    for parent in order:  # The list grows as it is read.
        for reference in nodes[parent].children:
            name, child = reference.local_name, reference.node_id
            if child and child not in tree and (follow is None or follow(parent, name, child)):
                tree[child] = parent, name
                order.append(child)
    return tree


def paths_in(tree: Tree, spell: Callable[[str], str] = str) -> dict[int, ObjectPath]:
    paths = {0: ObjectPath()}
    for child, (parent, name) in tree.items():
        paths[child] = paths[parent] / spell(name)
    return paths


def partners(nodes: Sequence[Node | SavedObject], others: Sequence[Node | SavedObject]) -> dict[int, int]:
    """Pair the objects of two graphs by their paths, as TensorFlow does when it loads a SavedModel."""
    children = functools.cache(lambda number: children_of(others[number]))
    partner_of = {0: 0} if nodes and others else {}
    for child, (parent, name) in shortest_tree(nodes).items():
        if parent in partner_of:
            partner = children(partner_of[parent]).get(name, 0)
            if 0 < partner < len(others):
                partner_of[child] = partner
    return partner_of
