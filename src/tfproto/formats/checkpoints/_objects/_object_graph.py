"""The objects of a `tf.train.Checkpoint`, and readable paths to their values."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from tfproto import _wire
from tfproto.errors import DecodeError
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._protocol._tensor_sets import VARIABLE
from tfproto.formats.checkpoints._objects._object_paths import ObjectPath, paths_in, shortest_tree
from tfproto.pb.tensorflow import TrackableObjectGraph

Attribute: TypeAlias = TrackableObjectGraph.TrackableObject.SerializedTensor
SLOT = "/.OPTIMIZER_SLOT/"
_TABLE_HALVES = {"-keys": "-values", "-values": "-keys"}


def _keys_of(attribute: Attribute, stored: list[str]) -> list[str]:
    """Return those of the sorted keys that hold an attribute. A table has two, which only start with its key."""
    key = attribute.checkpoint_key
    first = bisect_left(stored, key)
    if stored[first : first + 1] == [key]:
        return [key]
    if attribute.name == VARIABLE or not key:
        return []
    return stored[first : bisect_left(stored, key + "\U0010ffff")]


class ObjectGraph(Mapping[str, str]):
    """Maps readable paths, such as `model/dense/kernel`, to the names of their tensors in the checkpoint.

    An object has its shortest path. An optimizer's slot is `OPTIMIZER/SLOT/VARIABLE`, and a value
    that is not a variable ends in the name of its attribute.

    >>> from tfproto import TrackableObjectGraph
    >>> proto = TrackableObjectGraph()
    >>> _ = proto.nodes.add().children.add(node_id=1, local_name="bias")
    >>> _ = proto.nodes.add().attributes.add(name="VARIABLE_VALUE", checkpoint_key="b")
    >>> dict(ObjectGraph(proto, ["b"])), ObjectGraph(proto, []).missing
    ({'bias': 'b'}, ['b'])

    Args:
        proto: The stored graph.
        names: The names of the checkpoint's tensors.

    Attributes:
        proto: The stored graph.
        nodes: Its objects. The first is the root.
        missing: The tensors that the graph names and the checkpoint lacks. TensorFlow cannot restore those.

    Raises:
        DecodeError: An object refers to one that is not there.
    """

    def __init__(self, proto: TrackableObjectGraph, names: Iterable[str]) -> None:
        self.proto = proto
        self.nodes = proto.nodes
        self.missing: list[str] = []
        for node in self.nodes:
            for child in node.children:
                if not 0 <= child.node_id < len(self.nodes):
                    raise DecodeError(f"the object graph refers to a missing node {child.node_id}")
        self._tree = shortest_tree(self.nodes)
        self._paths = self._paths_with_slots()
        # By the fingerprint of each tensor's path, that path and the tensor's key.
        self._entries: dict[tuple[int, int], tuple[ObjectPath, str]] = {}
        # For the key that an attribute gives, the keys that are stored. They differ only for a table.
        self._keys: dict[str, list[str]] = {}
        # For a key of either kind, the number of its object, and its attribute.
        self._owners: dict[str, tuple[int, Attribute]] = {}
        stored = sorted(names)
        for number, node in enumerate(self.nodes):
            for attribute in node.attributes:
                self._add_attribute(number, attribute, _keys_of(attribute, stored))

    def _paths_with_slots(self) -> dict[int, ObjectPath]:
        paths = paths_in(self._tree)
        if not self.nodes:
            return paths
        for optimizer in list(paths):
            for slot in self.nodes[optimizer].slot_variables:
                variable = paths.get(slot.original_variable_node_id, "")
                paths.setdefault(slot.slot_variable_node_id, paths[optimizer] / slot.slot_name / variable)
        return paths

    def _add_attribute(self, number: int, attribute: Attribute, stored_keys: list[str]) -> None:
        key = attribute.checkpoint_key
        self._keys[key] = stored_keys
        for each in (key, *stored_keys):
            self._owners[each] = number, attribute

        suffixes = [stored_key.removeprefix(key) for stored_key in stored_keys]
        if not suffixes:
            self.missing.append(key)
        elif len(suffixes) == 1 and suffixes[0] in _TABLE_HALVES:
            self.missing.append(key + _TABLE_HALVES[suffixes[0]])

        path = self._paths.get(number)
        if path is not None and attribute.name != VARIABLE:
            path /= attribute.name
        for suffix in suffixes:
            entry = ObjectPath(path or key, suffix)
            # A name may itself hold a slash, so two paths can read alike. Keys cannot.
            if entry.fingerprint in self._entries:
                entry = ObjectPath(key, suffix)
            self._entries[entry.fingerprint] = entry, key + suffix

    def __getitem__(self, path: str) -> str:
        entry = self._entries.get(ObjectPath(path).fingerprint) if isinstance(path, str) else None
        if entry is None or str(entry[0]) != path:
            raise KeyError(path)
        return entry[1]

    def __iter__(self) -> Iterator[str]:
        return (str(path) for path, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<ObjectGraph, {len(self.nodes)} objects, {len(self)} tensors>"


def parse(stored: Array, names: Iterable[str]) -> ObjectGraph:
    """Return the graph in the tensor named OBJECT_GRAPH."""
    if stored.shape or not isinstance(stored.item(), bytes):
        raise DecodeError("the object graph is not a scalar string")
    return ObjectGraph(_wire.parse(TrackableObjectGraph, stored.item()), names)
