"""The objects of a `tf.train.Checkpoint`, and readable paths to their values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfproto._errors import DecodeError
from tfproto.pb.tensorflow import TrackableObjectGraph

KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VARIABLE = "VARIABLE_VALUE"


class ObjectGraph(Mapping[str, str]):
    """Maps readable paths, such as `model/dense/kernel`, to the names of their tensors in the checkpoint.

    An object has its shortest path. An optimizer's slot is `OPTIMIZER/SLOT/VARIABLE`, and a value
    that is not a variable ends in the name of its attribute.

    Attributes:
        proto: The stored graph.
        nodes: Its objects. The first is the root.
    """

    def __init__(self, proto: TrackableObjectGraph) -> None:
        self.proto = proto
        self.nodes = proto.nodes
        self._keys: dict[str, str] = {}
        paths = self._paths()
        for number, node in enumerate(self.nodes):
            for attribute in node.attributes:
                parts = [paths.get(number, ""), "" if attribute.name == _VARIABLE else attribute.name]
                path = "/".join(filter(None, parts))
                # A name may itself hold a slash, so two paths can read alike. Keys cannot.
                unusable = number not in paths or not path or path in self._keys
                self._keys[attribute.checkpoint_key if unusable else path] = attribute.checkpoint_key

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
