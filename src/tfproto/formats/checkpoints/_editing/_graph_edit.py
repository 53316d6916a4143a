"""An object graph that is being edited, and the keys that follow from the edit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from tfproto.formats._protocol._tensor_sets import ATTRIBUTES
from tfproto.formats.checkpoints._editing._graph_names import GraphNames, escape
from tfproto.formats.checkpoints._objects._object_graph import SLOT
from tfproto.formats.checkpoints._objects._object_paths import ObjectPath, Tree, paths_in, shortest_tree
from tfproto.pb.tensorflow import TrackableObjectGraph


class GraphEdit:
    """A copy of an object graph. `_graph_drop` and then `_graph_move` change it, and `finish` gives the result."""

    def __init__(self, old: GraphNames) -> None:
        self.old, self.slots = old, dict(old.slots)
        self.nodes = TrackableObjectGraph(nodes=old.graph.nodes).nodes
        self.pinned: Tree = {}
        self._old_keys = self._key_paths(old.tree)
        self._had_values = self.holding_values()

    def set_own_name(self, key: str, name: str) -> None:
        """Change the name that a variable has for itself, which TensorFlow does not use to restore it."""
        for attribute in self.nodes[self.old.owners[key][0]].attributes:
            if attribute.checkpoint_key == key:
                attribute.full_name = name

    def cut(self, objects: set[int]) -> None:
        self.unlink(lambda parent, name, child: child in objects)

    def unlink(self, is_gone: Callable[[int, str, int], bool]) -> None:
        for parent, node in enumerate(self.nodes):
            for place in reversed(range(len(node.children))):
                if is_gone(parent, node.children[place].local_name, node.children[place].node_id):
                    del node.children[place]

    def tree(self) -> Tree:
        """A moved object has its key where it was put, even if it is shared and has a shorter path."""
        return shortest_tree(
            self.nodes, lambda parent, name, child: self.pinned.get(child, (parent, name)) == (parent, name)
        )

    def alive(self, tree: Tree) -> set[int]:
        objects = {0, *tree}
        return objects | {
            number
            for number, (optimizer, _, variable) in self.slots.items()
            if optimizer in objects
            and variable in objects
            and self.nodes[number].attributes
            and self.nodes[variable].attributes
        }

    def holding_values(self) -> set[int]:
        """Return the objects that have anything to restore, themselves or beneath them."""
        parents = defaultdict(list)
        for number, node in enumerate(self.nodes):
            for child in node.children:
                parents[child.node_id].append(number)
        order = [
            number
            for number, node in enumerate(self.nodes)
            if node.attributes or node.slot_variables or node.registered_saver.name
        ]
        holding = set(order)
        for number in order:  # The list grows as it is read.
            order += set(parents[number]) - holding
            holding.update(parents[number])
        return holding

    def _key_paths(self, tree: Tree) -> dict[int, ObjectPath]:
        paths = paths_in(tree, escape)
        for optimizer in list(paths) if self.nodes else ():
            for slot in self.nodes[optimizer].slot_variables:
                if variable := paths.get(slot.original_variable_node_id):
                    path = ObjectPath(variable, SLOT, paths[optimizer], "/", escape(slot.slot_name))
                    paths.setdefault(slot.slot_variable_node_id, path)
        return paths

    def finish(self) -> tuple[TrackableObjectGraph, list[tuple[str, str]]]:
        """Return the new graph, and the old and the new key of each tensor that it keeps."""
        alive = self.alive(self.tree())
        for node in self.nodes:
            del node.slot_variables[:]
        for number, (optimizer, name, variable) in self.slots.items():
            if number in alive:
                self.nodes[optimizer].slot_variables.add(
                    original_variable_node_id=variable, slot_name=name, slot_variable_node_id=number
                )
        holding = self.holding_values()
        self.cut(self._had_values - holding)
        tree = self.tree()
        paths, result, keys = self._key_paths(tree), TrackableObjectGraph(), []
        numbers = {old: new for new, old in enumerate(sorted(paths))} if self.nodes else {}
        for number in numbers:
            node = result.nodes.add()
            node.CopyFrom(self.nodes[number])
            if node.HasField("has_checkpoint_values"):
                node.has_checkpoint_values.value = number in holding
            for child in node.children:
                child.node_id = numbers[child.node_id]
            for slot in node.slot_variables:
                slot.original_variable_node_id = numbers[slot.original_variable_node_id]
                slot.slot_variable_node_id = numbers[slot.slot_variable_node_id]
            for attribute in node.attributes:
                old, stored = attribute.checkpoint_key, self.old.graph._keys[attribute.checkpoint_key]
                if paths[number].fingerprint != self._old_keys[number].fingerprint:
                    name = old.partition(ATTRIBUTES)[2] or attribute.name
                    attribute.checkpoint_key = f"{paths[number]}{ATTRIBUTES}{name}"
                keys += [(key, attribute.checkpoint_key + key.removeprefix(old)) for key in stored]
        return result, keys
