"""An object graph that is being edited, and the keys that follow from the edit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from tfproto.formats._protocol._tensor_sets import ATTRIBUTES
from tfproto.formats.checkpoints._editing._graph_names import GraphNames, escape
from tfproto.formats.checkpoints._objects._object_graph import SLOT
from tfproto.formats.checkpoints._objects._object_paths import Node, ObjectPath, Tree, paths_in, shortest_tree
from tfproto.pb.tensorflow import TrackableObjectGraph


class GraphEdit:
    """A copy of an object graph. `_graph_drop` and then `_graph_move` change it, and `finish` gives the result.

    Attributes:
        old: The graph as it is stored.
        nodes: The objects, under their old numbers. New ones are added at the end.
        slots: By the number of each slot, its optimizer, its name and its variable.
        pinned: For each object that was moved, its new parent and its name there.
    """

    def __init__(self, old: GraphNames) -> None:
        self.old, self.slots = old, dict(old.slots)
        self.nodes = TrackableObjectGraph(nodes=old.graph.nodes).nodes
        self.pinned: Tree = {}
        self._old_key_paths = self._key_paths(old.tree)
        self._had_values = self.holding_values()

    def set_own_name(self, key: str, name: str) -> None:
        """Change the name that a variable has for itself, which TensorFlow does not use to restore it."""
        for attribute in self.nodes[self.old.owners[key][0]].attributes:
            if attribute.checkpoint_key == key:
                attribute.full_name = name

    def cut(self, objects: set[int]) -> None:
        """Remove every reference to some objects."""
        self.unlink(lambda parent, name, child: child in objects)

    def unlink(self, is_gone: Callable[[int, str, int], bool]) -> None:
        for parent, node in enumerate(self.nodes):
            for place in reversed(range(len(node.children))):
                if is_gone(parent, node.children[place].local_name, node.children[place].node_id):
                    del node.children[place]

    def tree(self) -> Tree:
        """A moved object has its key where it was put, even if it is shared and has a shorter path."""

        def is_followed(parent: int, name: str, child: int) -> bool:
            return child not in self.pinned or self.pinned[child] == (parent, name)

        return shortest_tree(self.nodes, is_followed)

    def alive(self, tree: Tree) -> set[int]:
        """Return the objects of a tree, and the slots whose optimizer and variable are still in it."""
        objects = {0, *tree}
        slots = set()
        for number, (optimizer, _, variable) in self.slots.items():
            have_values = (
                self.nodes[number].attributes and variable in objects and self.nodes[variable].attributes
            )
            if optimizer in objects and have_values:
                slots.add(number)
        return objects | slots

    def holding_values(self) -> set[int]:
        """Return the objects that have anything to restore, themselves or beneath them."""
        parents = defaultdict(list)
        pending = []
        for number, node in enumerate(self.nodes):
            for child in node.children:
                parents[child.node_id].append(number)
            if node.attributes or node.slot_variables or node.registered_saver.name:
                pending.append(number)
        holding: set[int] = set()
        while pending:
            number = pending.pop()
            if number not in holding:
                holding.add(number)
                pending += parents[number]
        return holding

    def _key_paths(self, tree: Tree) -> dict[int, ObjectPath]:
        """Return how the keys of each object and slot start."""
        if not self.nodes:
            return {}
        paths = paths_in(tree, escape)
        for optimizer in list(paths):
            for slot in self.nodes[optimizer].slot_variables:
                if variable := paths.get(slot.original_variable_node_id):
                    path = ObjectPath(variable, SLOT, paths[optimizer], "/", escape(slot.slot_name))
                    paths.setdefault(slot.slot_variable_node_id, path)
        return paths

    def finish(self) -> tuple[TrackableObjectGraph, list[tuple[str, str]]]:
        """Return the new graph, and the old and the new key of each tensor that it keeps."""
        self._list_slots()
        holding = self.holding_values()
        self.cut(self._had_values - holding)  # An object goes with the last of its values.
        paths = self._key_paths(self.tree())
        new_numbers = {old: new for new, old in enumerate(sorted(paths))}

        result = TrackableObjectGraph()
        keys = []
        for number in new_numbers:
            node = result.nodes.add()
            node.CopyFrom(self.nodes[number])
            _renumber(node, new_numbers)
            if node.HasField("has_checkpoint_values"):
                node.has_checkpoint_values.value = number in holding
            for attribute in node.attributes:
                old = attribute.checkpoint_key
                if paths[number].fingerprint != self._old_key_paths[number].fingerprint:
                    name = old.partition(ATTRIBUTES)[2] or attribute.name
                    attribute.checkpoint_key = f"{paths[number]}{ATTRIBUTES}{name}"
                for stored in self.old.graph._keys[old]:
                    keys.append((stored, attribute.checkpoint_key + stored.removeprefix(old)))
        return result, keys

    def _list_slots(self) -> None:
        """Have each optimizer list the slots that it has now."""
        alive = self.alive(self.tree())
        for node in self.nodes:
            del node.slot_variables[:]
        for number, (optimizer, name, variable) in self.slots.items():
            if number in alive:
                self.nodes[optimizer].slot_variables.add(
                    original_variable_node_id=variable, slot_name=name, slot_variable_node_id=number
                )


def _renumber(node: Node, new_numbers: dict[int, int]) -> None:
    for child in node.children:
        child.node_id = new_numbers[child.node_id]
    for slot in node.slot_variables:
        slot.original_variable_node_id = new_numbers[slot.original_variable_node_id]
        slot.slot_variable_node_id = new_numbers[slot.slot_variable_node_id]
