"""Drop and move the objects of an object graph, and work out the keys that follow from that."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tfproto.formats.checkpoints import _listed_slots
from tfproto.formats.checkpoints._object_graph import ATTRIBUTES, SLOT, VARIABLE, ObjectGraph, keys_of
from tfproto.formats.checkpoints._object_paths import (
    ObjectPath,
    Tree,
    children_of,
    paths_in,
    readable_paths,
    shortest_tree,
)
from tfproto.formats.checkpoints._training_state import TRAINED
from tfproto.pb.tensorflow import TrackableObjectGraph

# Keras also lists variables under these names. Being listed does not keep a dropped layer's variable.
_LISTS = {TRAINED, "variables", "trainable_variables", "non_trainable_variables", "_all_variables"}


def _escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def _unescaped_parts(path: str) -> list[str]:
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
        found = {name for name in names if name in self.given}
        found.update(pattern for pattern, glob in self._globs.items() if any(map(glob.match, names)))
        self.used |= found
        return found


class _Reference(NamedTuple):
    parent: int
    name: str
    child: int


class GraphEdit:
    """A copy of an object graph that is being edited: `drop`, `drop_listed_slots`, `rename`, then `finish`."""

    def __init__(self, graph: ObjectGraph, stored: Iterable[str]) -> None:
        self._graph, self._stored = graph, sorted(stored)
        self._proto = TrackableObjectGraph()
        self._proto.CopyFrom(graph.proto)
        self._nodes = self._proto.nodes
        self._old_tree = shortest_tree(self._nodes)
        self._old_keys = self._key_paths(self._old_tree)
        self._had_values = self._holding_values()
        self._pinned: Tree = {}
        self._old_children = functools.cache(lambda parent: children_of(graph.nodes[parent]))
        self._new_children = functools.cache(lambda parent: children_of(self._nodes[parent]))
        self._most_parts = 1 + max(
            (child.local_name.count("/") for node in self._nodes for child in node.children), default=0
        )
        self._slots = {
            slot.slot_variable_node_id: (optimizer, slot.slot_name, slot.original_variable_node_id)
            for optimizer, node in enumerate(self._nodes)
            for slot in node.slot_variables
        }
        self.owners = {
            key: number
            for number, node in enumerate(self._nodes)
            for attribute in node.attributes
            for key in [attribute.checkpoint_key, *keys_of(attribute, self._stored)]
        }
        """The object of each key that the graph names."""

    def drop(self, patterns: Patterns) -> list[str]:
        """Drop the topmost objects whose paths match, and then the tensors whose keys do.

        Return the keys of weights that go only because no object but a dropped optimizer held them.
        """
        dropped = self._matching_objects(patterns)
        of_objects = set(patterns.used)
        beneath = set(dropped)
        for child, (parent, _) in self._old_tree.items():
            if parent in beneath:
                beneath.add(child)
        paths = readable_paths(self._graph.nodes)
        for number, node in enumerate(self._nodes):
            covered = number in beneath or (number in self._slots and self._slots[number][2] in beneath)
            for attribute in list(node.attributes):
                keys = keys_of(attribute, self._stored) or [attribute.checkpoint_key]
                names = list(keys)
                if number in self._slots and number in paths:
                    names.append(str(paths[number]))
                elif attribute.name != VARIABLE and number in paths:
                    names += [str(paths[number] / key.rpartition(ATTRIBUTES)[2]) for key in keys]
                # Beneath a dropped object, a tensor stays if it has another holder, as a Keras 3 kernel
                # whose key starts with `optimizer/` does. Only a pattern of its own drops it.
                if patterns.matching(*names) - (of_objects if covered else set()):
                    node.attributes.remove(attribute)
        owned = self._owned()
        self._cut(dropped)
        self._cut(owned - self._owned())
        kept = shortest_tree(self._nodes)
        return [
            attribute.checkpoint_key
            for number, (parent, _) in self._old_tree.items()
            if parent and self._old_tree[parent][1] == TRAINED
            if number not in owned and number not in kept and number not in dropped
            for attribute in self._nodes[number].attributes
        ]

    def drop_listed_slots(self) -> bool:
        """Drop what Keras's optimizers keep for the dropped variables. Tell whether their lists have gaps."""
        old, new = self._graph.nodes, self._nodes
        kept = {each for each in shortest_tree(new) if new[each].attributes or not old[each].attributes}
        slots, has_gaps = _listed_slots.orphans(old, kept)
        self._cut(slots)
        return has_gaps

    def _matching_objects(self, patterns: Patterns) -> set[int]:
        """Return each object that a pattern matches without matching one above it."""
        dropped, seen = set(), {(0, False)}
        level: list[tuple[int, str, set[str]]] = [(0, "", set())] if self._nodes else []
        while level:
            parents, level = level, []
            for parent, start, above in parents:
                for child in self._nodes[parent].children:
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

    def _owned(self) -> set[int]:
        return set(shortest_tree(self._nodes, lambda parent, name, child: name not in _LISTS))

    def _cut(self, objects: set[int]) -> None:
        for node in self._nodes:
            for place in reversed(range(len(node.children))):
                if node.children[place].node_id in objects:
                    del node.children[place]

    def rename(self, renames: Mapping[str, str]) -> None:
        """Move objects all at once, so that two can swap places. Each source must be one that `knows`."""
        moves: dict[_Reference, tuple[str, list[str]]] = {}
        slots = {}
        alive = self._alive(shortest_tree(self._nodes))
        for old, new in renames.items():
            found, target = self._source(old), self._without_attribute(old, new)
            number = found if isinstance(found, int) else found.child
            if number not in alive:
                raise ValueError(f"{old!r} is both renamed and dropped")
            if isinstance(found, int):
                slots[number] = new, target
                continue
            if ATTRIBUTES in new:
                parts = _unescaped_parts(target)
            elif target.endswith("/" + found.name):  # The name may hold a slash.
                parts = [*target.removesuffix("/" + found.name).split("/"), found.name]
            else:
                parts = target.split("/")
            if not all(parts) or SLOT in new:
                raise ValueError(f"{new!r} cannot be the path of an object")
            if moves.setdefault(found, (new, parts))[1] != parts:
                raise ValueError(f"{old!r} is given two new names: {moves[found][0]!r} and {new!r}")
        self._detach(moves)
        holding = self._holding_values()
        for reference, (new, parts) in sorted(moves.items(), key=lambda move: len(move[1][1])):
            self._attach(reference, parts, new, holding)
        tree = self._tree()
        for reference, (new, _) in moves.items():
            if reference.child and reference.child not in tree:
                raise ValueError(f"{new!r} would put an object inside itself")
        paths, escaped = paths_in(tree), paths_in(tree, _escape)
        for number, (new, target) in slots.items():
            variable = self._slots[number][2]
            self._move_slot(number, new, target, str((escaped if SLOT in new else paths)[variable]))

    def knows(self, name: str) -> bool:
        return name in self.owners or name in self._graph or self._find(name) is not None

    def _source(self, name: str) -> _Reference | int:
        """Return the reference that a key or path names, or the node if it is a slot."""
        if name not in self.owners and (found := self._find(name)):
            return found
        number = self.owners[name if name in self.owners else self._graph[name]]
        if number in self._old_tree:
            return _Reference(*self._old_tree[number], number)
        if number in self._slots:
            return number
        raise ValueError(f"{name!r} belongs to no object that can be moved")

    def _find(self, path: str) -> _Reference | None:
        """Follow a path through the graph as it was. Names may hold slashes, or be escaped as in keys."""
        for parts in (path.split("/"), _unescaped_parts(path)):
            pending, tried = [(0, 0)] if self._graph.nodes else [], set()
            while pending:
                parent, start = pending.pop()
                for end, name, child in self._steps(self._old_children(parent), parts, start):
                    if end == len(parts):
                        return _Reference(parent, name, child)
                    if (child, end) not in tried:
                        tried.add((child, end))
                        pending.append((child, end))
        return None

    def _steps(
        self, children: dict[str, int], parts: list[str], start: int
    ) -> Iterator[tuple[int, str, int]]:
        """Yield each child whose name is one or more of the next parts, with where those end."""
        for end in range(start + 1, min(start + self._most_parts, len(parts)) + 1):
            if (name := "/".join(parts[start:end])) in children:
                yield end, name, children[name]

    def _without_attribute(self, old: str, new: str) -> str:
        """Return the object's part of a new name. The attribute's name is the class's, and cannot change."""
        if old in self.owners or (old in self._graph and not self._find(old)):
            attribute = self._graph.get(old, old).partition(ATTRIBUTES)[2] or VARIABLE
        else:
            attribute = VARIABLE
        path, is_key, given = new.partition(ATTRIBUTES)
        if is_key and given != attribute:
            raise ValueError(f"{new!r} must end in {ATTRIBUTES}{attribute}, or TensorFlow cannot restore it")
        return path if is_key or attribute == VARIABLE else path.removesuffix("/" + attribute)

    def _detach(self, references: Iterable[_Reference]) -> None:
        names = defaultdict(set)
        for reference in references:
            names[reference.parent].add(reference.name)
        for parent, gone in names.items():
            children = self._nodes[parent].children
            for place in reversed(range(len(children))):
                if children[place].local_name in gone:
                    del children[place]

    def _link(self, parent: int, name: str, child: int) -> None:
        children = self._nodes[parent].children
        if name in self._new_children(parent):
            children.remove(next(each for each in children if each.local_name == name))
        self._new_children(parent)[name] = child
        children.add(node_id=child, local_name=name)

    def _make(self, parts: list[str], new: str) -> int:
        """Return the object at a path, making those that are not there."""
        number = start = 0
        while start < len(parts):
            step = next(self._steps(self._new_children(number), parts, start), None)
            if step is None:
                self._nodes.add()
                step = start + 1, parts[start], len(self._nodes) - 1
                self._link(number, step[1], step[2])
            start, _, number = step
            if any(attribute.name == VARIABLE for attribute in self._nodes[number].attributes):
                raise ValueError(f"{new!r} would be inside the variable {'/'.join(parts[:start])!r}")
        return number

    def _attach(self, reference: _Reference, parts: list[str], new: str, holding: set[int]) -> None:
        parent = self._make(parts[:-1], new)
        if self._new_children(parent).get(parts[-1]) in holding:
            raise ValueError(f"{new!r} is already taken; rename or drop what is there")
        self._link(parent, parts[-1], reference.child)
        holding.add(reference.child)
        if self._old_tree.get(reference.child) == reference[:2]:
            self._pinned[reference.child] = parent, parts[-1]

    def _move_slot(self, number: int, new: str, target: str, variable: str) -> None:
        if target.startswith(variable + SLOT):
            parts = _unescaped_parts(target.removeprefix(variable + SLOT))
        elif SLOT not in target and target.endswith("/" + variable):
            parts = target.removesuffix("/" + variable).split("/")
        else:
            raise ValueError(f"{new!r} is not a slot of {variable!r}; a slot stays with its variable")
        self._slots[number] = self._make(parts[:-1], new), parts[-1], self._slots[number][2]

    def _tree(self) -> Tree:
        """A moved object has its key where it was put, even if it is shared and has a shorter path."""
        return shortest_tree(
            self._nodes, lambda parent, name, child: self._pinned.get(child, (parent, name)) == (parent, name)
        )

    def _alive(self, tree: Tree) -> set[int]:
        objects = {0, *tree}
        return objects | {
            number
            for number, (optimizer, _, variable) in self._slots.items()
            if optimizer in objects
            and variable in objects
            and self._nodes[number].attributes
            and self._nodes[variable].attributes
        }

    def _holding_values(self) -> set[int]:
        """Return the objects that have anything to restore, themselves or beneath them."""
        parents = defaultdict(list)
        for number, node in enumerate(self._nodes):
            for child in node.children:
                parents[child.node_id].append(number)
        order = [
            number
            for number, node in enumerate(self._nodes)
            if node.attributes or node.slot_variables or node.registered_saver.name
        ]
        holding = set(order)
        for number in order:  # The list grows as it is read.
            order += set(parents[number]) - holding
            holding.update(parents[number])
        return holding

    def _key_paths(self, tree: Tree) -> dict[int, ObjectPath]:
        paths = paths_in(tree, _escape)
        if not self._nodes:
            return paths
        for optimizer in list(paths):
            for slot in self._nodes[optimizer].slot_variables:
                if variable := paths.get(slot.original_variable_node_id):
                    path = ObjectPath(variable, SLOT, paths[optimizer], "/", _escape(slot.slot_name))
                    paths.setdefault(slot.slot_variable_node_id, path)
        return paths

    def finish(self) -> tuple[TrackableObjectGraph, list[tuple[str, str]]]:
        """Return the new graph, and the old and the new key of each tensor that it keeps."""
        alive = self._alive(self._tree())
        for node in self._nodes:
            del node.slot_variables[:]
        for number, (optimizer, name, variable) in self._slots.items():
            if number in alive:
                self._nodes[optimizer].slot_variables.add(
                    original_variable_node_id=variable, slot_name=name, slot_variable_node_id=number
                )
        holding = self._holding_values()
        self._cut(self._had_values - holding)
        tree = self._tree()
        paths, result, keys = self._key_paths(tree), TrackableObjectGraph(), []
        numbers = {old: new for new, old in enumerate(sorted(paths))} if self._nodes else {}
        for number in numbers:
            node = result.nodes.add()
            node.CopyFrom(self._nodes[number])
            if node.HasField("has_checkpoint_values"):
                node.has_checkpoint_values.value = number in holding
            for child in node.children:
                child.node_id = numbers[child.node_id]
            for slot in node.slot_variables:
                slot.original_variable_node_id = numbers[slot.original_variable_node_id]
                slot.slot_variable_node_id = numbers[slot.slot_variable_node_id]
            for attribute in node.attributes:
                old, stored = attribute.checkpoint_key, keys_of(attribute, self._stored)
                if paths[number].fingerprint != self._old_keys[number].fingerprint:
                    name = old.partition(ATTRIBUTES)[2] or attribute.name
                    attribute.checkpoint_key = f"{paths[number]}{ATTRIBUTES}{name}"
                keys += [(key, attribute.checkpoint_key + key.removeprefix(old)) for key in stored]
        return result, keys
