"""The objects of a `tf.train.Checkpoint`, and readable paths to their values."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping

from tfproto.errors import DecodeError
from tfproto.pb.tensorflow import TrackableObjectGraph

KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VARIABLE = "VARIABLE_VALUE"


def _suffixes(key: str, stored: list[str]) -> list[str]:
    """A table, for one, is stored as several tensors, whose names only start with its key."""
    first = bisect_left(stored, key)
    if stored[first : first + 1] == [key] or not key:
        return [""]
    return [name.removeprefix(key) for name in stored[first : bisect_left(stored, key + "\U0010ffff")]]


class ObjectGraph(Mapping[str, str]):
    """Maps readable paths, such as `model/dense/kernel`, to the names of their tensors in the checkpoint.

    An object has its shortest path. An optimizer's slot is `OPTIMIZER/SLOT/VARIABLE`, and a value
    that is not a variable ends in the name of its attribute.

    Attributes:
        proto: The stored graph.
        nodes: Its objects. The first is the root.
    """

    def __init__(self, proto: TrackableObjectGraph, names: Iterable[str]) -> None:
        self.proto = proto
        self.nodes = proto.nodes
        self._keys: dict[str, str] = {}
        paths, stored = self._paths(), sorted(names)
        for number, node in enumerate(self.nodes):
            for attribute in node.attributes:
                parts = [paths.get(number, ""), "" if attribute.name == _VARIABLE else attribute.name]
                path = "/".join(filter(None, parts))
                # A name may itself hold a slash, so two paths can read alike. Keys cannot.
                unusable = number not in paths or not path or path in self._keys
                key = attribute.checkpoint_key
                for suffix in _suffixes(key, stored):
                    self._keys[(key if unusable else path) + suffix] = key + suffix

    def _paths(self) -> dict[int, str]:
        paths, order = {0: ""}, [0][: len(self.nodes)]
        for number in order:  # Breadth first: the list grows as it is read.
            for child in self.nodes[number].children:
                if not 0 <= child.node_id < len(self.nodes):
                    raise DecodeError(f"the object graph refers to a missing node {child.node_id}")
                if child.node_id not in paths:
                    paths[child.node_id] = (
                        f"{paths[number]}/{child.local_name}" if number else child.local_name
                    )
                    order.append(child.node_id)
        for number in order:
            for slot in self.nodes[number].slot_variables:
                parts = [paths[number], slot.slot_name, paths.get(slot.original_variable_node_id)]
                paths.setdefault(slot.slot_variable_node_id, "/".join(filter(None, parts)))
        return paths

    def __getitem__(self, path: str) -> str:
        return self._keys[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"ObjectGraph({self._keys!r})"
