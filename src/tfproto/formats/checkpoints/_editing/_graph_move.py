"""Move the objects and slots of an object graph."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple

from tfproto.errors import UsageError
from tfproto.formats._protocol._tensor_sets import ATTRIBUTES, VARIABLE
from tfproto.formats.checkpoints._editing._graph_edit import GraphEdit
from tfproto.formats.checkpoints._editing._graph_names import Reference, escape, unescaped_parts
from tfproto.formats.checkpoints._objects._object_graph import SLOT
from tfproto.formats.checkpoints._objects._object_paths import children_of, paths_in, shortest_tree


class _Move(NamedTuple):
    """An object's new name, as the caller gave it, and as the names of the steps that lead to it."""

    given: str
    parts: list[str]


def _parts_of(new: str, path: str, old_name: str) -> list[str]:
    """Split the path of a new name, which is `new` without its attribute."""
    if ATTRIBUTES in new:
        parts = unescaped_parts(path)
    elif path.endswith("/" + old_name):  # The name may hold a slash.
        parts = [*path.removesuffix("/" + old_name).split("/"), old_name]
    else:
        parts = path.split("/")
    if not all(parts) or SLOT in new:
        raise UsageError(f"{new!r} cannot be the path of an object")
    return parts


class Mover:
    """Renames within a graph from which nothing more will be dropped."""

    def __init__(self, edit: GraphEdit) -> None:
        self._edit, self._old, self._nodes = edit, edit.old, edit.nodes
        self._children = functools.cache(lambda parent: children_of(edit.nodes[parent]))

    def rename(self, renames: Mapping[str, str]) -> None:
        """Move objects all at once, so that two can swap places. Each source must be one that the graph `knows`."""
        moves, slot_moves = self._resolve(renames)
        self._edit.unlink(lambda *reference: reference in moves)
        holding = self._edit.holding_values()
        # A parent is put in place before anything is moved into it.
        for reference, move in sorted(moves.items(), key=lambda item: len(item[1].parts)):
            self._attach(reference, move.parts, move.given, holding)

        tree = self._edit.tree()
        for reference, move in moves.items():
            if reference.child and reference.child not in tree:
                raise UsageError(f"{move.given!r} would put an object inside itself")
        paths, key_paths = paths_in(tree), paths_in(tree, escape)
        for number, (new, target) in slot_moves.items():
            variable = self._edit.slots[number][2]
            variable_path = key_paths[variable] if SLOT in new else paths[variable]
            self._move_slot(number, new, target, str(variable_path))

    def _resolve(
        self, renames: Mapping[str, str]
    ) -> tuple[dict[Reference, _Move], dict[int, tuple[str, str]]]:
        """Return the references to move, and for each slot its new name, as given and without its attribute."""
        moves: dict[Reference, _Move] = {}
        slot_moves = {}
        alive = self._edit.alive(shortest_tree(self._nodes))
        for old, new in renames.items():
            source, target = self._old.source(old), self._old.without_attribute(old, new)
            number = source if isinstance(source, int) else source.child
            if number not in alive:
                raise UsageError(f"{old!r} is both renamed and dropped")
            if isinstance(source, int):
                slot_moves[number] = new, target
                continue
            move = _Move(new, _parts_of(new, target, source.name))
            if moves.setdefault(source, move).parts != move.parts:
                raise UsageError(f"{old!r} is given two new names: {moves[source].given!r} and {new!r}")
        return moves, slot_moves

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
                self._link(number, parts[start], len(self._nodes) - 1)
                start, number = start + 1, len(self._nodes) - 1
            else:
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
