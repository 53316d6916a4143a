"""Move the objects and slots of an object graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from tfproto.errors import UsageError
from tfproto.formats._protocol._tensor_sets import ATTRIBUTES, VARIABLE
from tfproto.formats.checkpoints._editing._graph_edit import GraphEdit
from tfproto.formats.checkpoints._editing._graph_names import Reference, escape, unescaped_parts
from tfproto.formats.checkpoints._objects._object_graph import SLOT
from tfproto.formats.checkpoints._objects._object_paths import children_of, paths_in, shortest_tree


class Mover:
    """Renames within a graph from which nothing more will be dropped."""

    def __init__(self, edit: GraphEdit) -> None:
        self._edit, self._old, self._nodes = edit, edit.old, edit.nodes
        self._children = functools.cache(lambda parent: children_of(edit.nodes[parent]))

    def rename(self, renames: Mapping[str, str]) -> None:
        """Move objects all at once, so that two can swap places. Each source must be one that the graph `knows`."""
        moves: dict[Reference, tuple[str, list[str]]] = {}
        slots = {}
        alive = self._edit.alive(shortest_tree(self._nodes))
        for old, new in renames.items():
            found, target = self._old.source(old), self._old.without_attribute(old, new)
            number = found if isinstance(found, int) else found.child
            if number not in alive:
                raise UsageError(f"{old!r} is both renamed and dropped")
            if isinstance(found, int):
                slots[number] = new, target
                continue
            if ATTRIBUTES in new:
                parts = unescaped_parts(target)
            elif target.endswith("/" + found.name):  # The name may hold a slash.
                parts = [*target.removesuffix("/" + found.name).split("/"), found.name]
            else:
                parts = target.split("/")
            if not all(parts) or SLOT in new:
                raise UsageError(f"{new!r} cannot be the path of an object")
            if moves.setdefault(found, (new, parts))[1] != parts:
                raise UsageError(f"{old!r} is given two new names: {moves[found][0]!r} and {new!r}")
        self._edit.unlink(lambda *reference: reference in moves)
        holding = self._edit.holding_values()
        for reference, (new, parts) in sorted(moves.items(), key=lambda move: len(move[1][1])):
            self._attach(reference, parts, new, holding)
        tree = self._edit.tree()
        for reference, (new, _) in moves.items():
            if reference.child and reference.child not in tree:
                raise UsageError(f"{new!r} would put an object inside itself")
        paths, escaped = paths_in(tree), paths_in(tree, escape)
        for number, (new, target) in slots.items():
            variable = self._edit.slots[number][2]
            self._move_slot(number, new, target, str((escaped if SLOT in new else paths)[variable]))

    def _link(self, parent: int, name: str, child: int) -> None:
        children = self._nodes[parent].children
        if name in self._children(parent):
            children.remove(next(each for each in children if each.local_name == name))
        self._children(parent)[name] = child
        children.add(node_id=child, local_name=name)

    def _make(self, parts: list[str], new: str) -> int:
        """Return the object at a path, making those that are not there."""
        number = start = 0
        while start < len(parts):
            step = next(self._old.steps(self._children(number), parts, start), None)
            if step is None:
                self._nodes.add()
                step = start + 1, parts[start], len(self._nodes) - 1
                self._link(number, step[1], step[2])
            start, _, number = step
            if any(attribute.name == VARIABLE for attribute in self._nodes[number].attributes):
                raise UsageError(f"{new!r} would be inside the variable {'/'.join(parts[:start])!r}")
        return number

    def _attach(self, reference: Reference, parts: list[str], new: str, holding: set[int]) -> None:
        parent = self._make(parts[:-1], new)
        if self._children(parent).get(parts[-1]) in holding:
            raise UsageError(f"{new!r} is already taken; rename or drop what is there")
        self._link(parent, parts[-1], reference.child)
        holding.add(reference.child)
        if self._old.tree.get(reference.child) == reference[:2]:
            self._edit.pinned[reference.child] = parent, parts[-1]

    def _move_slot(self, number: int, new: str, target: str, variable: str) -> None:
        if target.startswith(variable + SLOT):
            parts = unescaped_parts(target.removeprefix(variable + SLOT))
        elif SLOT not in target and target.endswith("/" + variable):
            parts = target.removesuffix("/" + variable).split("/")
        else:
            raise UsageError(f"{new!r} is not a slot of {variable!r}; a slot stays with its variable")
        self._edit.slots[number] = self._make(parts[:-1], new), parts[-1], self._edit.slots[number][2]
