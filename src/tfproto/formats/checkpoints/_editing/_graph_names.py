"""Find the objects of an object graph that keys, paths and patterns name."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfproto.errors import UsageError
from tfproto.formats._protocol._tensor_sets import ATTRIBUTES, VARIABLE
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._object_paths import children_of


def escape(name: str) -> str:
    """Spell a child's name as TensorFlow does in a key."""
    return name.replace(".", "..").replace("/", ".S")


def unescaped_parts(path: str) -> list[str]:
    return [
        re.sub(r"\.([.S])", lambda match: "/" if match[1] == "S" else ".", part) for part in path.split("/")
    ]


class Patterns:
    """Glob patterns, which remember whether they were of use. Each also matches its own text."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.given = dict.fromkeys(patterns)
        self.used: set[str] = set()
        self._globs = {
            pattern: re.compile(fnmatch.translate(pattern))
            for pattern in self.given
            if set(pattern) & set("*?[")
        }

    def matching(self, *names: str) -> set[str]:
        """Return the patterns that match any of the names, and count them as used."""
        matching = self.given.keys() & names
        for pattern, glob in self._globs.items():
            if any(map(glob.match, names)):
                matching.add(pattern)
        self.used |= matching
        return matching


class Reference(NamedTuple):
    parent: int
    name: str
    child: int


class GraphNames:
    """An object graph as it is stored. `slots` has the optimizer, the name and the variable of each slot."""

    def __init__(self, graph: ObjectGraph) -> None:
        nodes = graph.nodes
        self.graph, self.tree, self.owners = graph, graph._tree, graph._owners
        self._children = functools.cache(lambda parent: children_of(nodes[parent]))
        self._most_parts = 1 + max(
            (child.local_name.count("/") for node in nodes for child in node.children), default=0
        )
        self.slots = {
            slot.slot_variable_node_id: (optimizer, slot.slot_name, slot.original_variable_node_id)
            for optimizer, node in enumerate(nodes)
            for slot in node.slot_variables
        }

    def key_at(self, path: str) -> str | None:
        """Return the key of the tensor at a path, which need not be the shortest one."""
        if reference := self._find(path):
            for attribute in self.graph.nodes[reference.child].attributes:
                if attribute.name == VARIABLE:
                    return attribute.checkpoint_key
        return self.graph.get(path)

    def knows(self, name: str) -> bool:
        return name in self.owners or name in self.graph or self._find(name) is not None

    def source(self, name: str) -> Reference | int:
        """Return the reference that a key or path names, or the node if it is a slot."""
        if name not in self.owners and (reference := self._find(name)):
            return reference
        number = self.owners[name if name in self.owners else self.graph[name]][0]
        if number in self.tree:
            return Reference(*self.tree[number], number)
        if number in self.slots:
            return number
        raise UsageError(f"{name!r} belongs to no object that can be moved")

    def _find(self, path: str) -> Reference | None:
        """Follow a path through the graph as it was. Names may hold slashes, or be escaped as in keys."""
        if not self.graph.nodes:
            return None
        for parts in (path.split("/"), unescaped_parts(path)):
            pending = [(0, 0)]  # An object, and how many parts lead to it.
            tried = set()
            while pending:
                parent, start = pending.pop()
                for end, name, child in self.steps(self._children(parent), parts, start):
                    if end == len(parts):
                        return Reference(parent, name, child)
                    if (child, end) not in tried:
                        tried.add((child, end))
                        pending.append((child, end))
        return None

    def steps(self, children: dict[str, int], parts: list[str], start: int) -> Iterator[tuple[int, str, int]]:
        """Yield each child whose name is one or more of the next parts, with where those end."""
        for end in range(start + 1, min(start + self._most_parts, len(parts)) + 1):
            if (name := "/".join(parts[start:end])) in children:
                yield end, name, children[name]

    def without_attribute(self, old: str, new: str) -> str:
        """Return the object's part of a new name. The attribute's name is the class's, and cannot change."""
        if old in self.owners or (old in self.graph and not self._find(old)):
            attribute = self.graph.get(old, old).partition(ATTRIBUTES)[2] or VARIABLE
        else:
            attribute = VARIABLE
        path, is_key, given = new.partition(ATTRIBUTES)
        if is_key and given != attribute:
            raise UsageError(f"{new!r} must end in {ATTRIBUTES}{attribute}, or TensorFlow cannot restore it")
        return path if is_key or attribute == VARIABLE else path.removesuffix("/" + attribute)

    def matching_objects(self, patterns: Patterns) -> set[int]:
        """Return each object that a pattern matches without matching one above it."""
        dropped = set()
        seen = {(0, False)}  # A shared object is visited twice at most: beneath a match, and not.
        # An object, its path, and the patterns that match it or one above it.
        level: list[tuple[int, str, set[str]]] = [(0, "", set())] if self.graph.nodes else []
        while level:
            parents, level = level, []
            for parent, start, above in parents:
                for child in self.graph.nodes[parent].children:
                    number, path = child.node_id, start + child.local_name
                    if not number:
                        continue
                    matched = above | patterns.matching(path, path + "/")
                    if matched != above:
                        dropped.add(number)
                    if (number, bool(matched)) not in seen:
                        seen.add((number, bool(matched)))
                        level.append((number, path + "/", matched))
        return dropped
