"""What a checkpoint's object graph, and the graph of its model, say of its tensors."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfproto import _wire
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._layout import node_name
from tfproto.formats.checkpoints._objects._object_paths import (
    Node,
    Tree,
    children_of,
    partners,
    shortest_tree,
)
from tfproto.pb.tensorflow import MetaGraphDef, VariableDef

WEIGHT = "weight"
OPTIMIZER = "optimizer state"
METRIC = "metric"
RANDOM = "random-number state"
COPY = "second copy"

TRAINED = "_trainable_variables"
"""Where an optimizer of Keras 3 lists the model's variables. Their keys often lead through it."""


class Role(NamedTuple):
    """What a tensor is taken for, and why. A slot that is known by name, or a copy, has its variable's key."""

    kind: str
    why: str
    variable: str = ""


TRAINABLE = Role(WEIGHT, "the graph marks it trainable")
_UPDATED = Role(WEIGHT, "an optimizer trains it")
_COLLECTIONS = {
    "variables": None,
    "metric_variables": Role(METRIC, "the graph lists it among the metric variables"),
    "model_variables": Role(WEIGHT, "the graph lists it among the model variables"),
    "trainable_variables": TRAINABLE,
}
_APPLY = re.compile("(Resource)?(Sparse)?Apply[A-Z]")
# The children by which the optimizers of Keras 3, Keras 2 and TensorFlow 1 are known.
_OPTIMIZER_MARKS = (
    {"_trainable_variables_indices"},
    {"_iterations", "_variables"},
    {"iter", "decay"},
    {"beta1_power", "beta2_power"},
    {"current_loss_scale", "good_steps"},
)
_CONFUSION = {"true_positives", "false_positives", "true_negatives", "false_negatives", "total_cm"}
_METRIC_VARIABLES = {"total", "count", "intermediate_weights", *_CONFUSION}


def is_metric(variables: Collection[str]) -> bool:
    names = set(variables)
    return names <= _METRIC_VARIABLES and (bool(names & _CONFUSION) or {"total", "count"} <= names)


def in_graph(meta_graph: MetaGraphDef) -> dict[str, Role]:
    """Return, by key, the roles that a graph's collections and its optimizers' ops give to variables."""
    keys, listed = {}, {}
    for collection, role in _COLLECTIONS.items():
        for name, key in _collected(meta_graph, collection):
            keys[name] = key
            if role:
                listed[key] = role
    nodes = meta_graph.graph_def.node
    reads = {
        node.name: node_name(node.input[0])
        for node in nodes
        if node.op in ("Identity", "ReadVariableOp") and node.input
    }
    trained, used = [], []
    for node in nodes:
        if _APPLY.match(node.op):
            sources = [reads.get(name, name) for name in map(node_name, node.input)]
            trained += [keys.get(source, source) for source in sources[:1]]
            used += [keys.get(source, source) for source in sources[1:]]
    state = Role(OPTIMIZER, "an optimizer's op uses it, and does not train it")
    return dict.fromkeys(used, state) | listed | dict.fromkeys(trained, _UPDATED)


def _collected(meta_graph: MetaGraphDef, name: str) -> Iterator[tuple[str, str]]:
    """Yield the node and the checkpoint key of each variable in a collection."""
    if name not in meta_graph.collection_def:
        return
    collection = meta_graph.collection_def[name]
    for tensor in collection.node_list.value:
        yield node_name(tensor), node_name(tensor)
    for data in collection.bytes_list.value:
        variable = _wire.parse(VariableDef, data)
        node = node_name(variable.variable_name)
        yield node, variable.save_slice_info_def.full_name or node


def in_objects(
    nodes: Sequence[Node], variables: Mapping[int, TensorInfo], meta_graphs: Sequence[MetaGraphDef]
) -> tuple[dict[int, Role], Tree]:
    """Return the roles of objects, and the shortest way to each object that leads through no optimizer."""
    roles, trained = {}, {}
    metrics: set[int] = set()
    for meta_graph in meta_graphs:
        for number, partner in partners(nodes, meta_graph.object_graph_def.nodes).items():
            saved = meta_graph.object_graph_def.nodes[partner]
            if saved.variable.trainable:
                trained[number] = TRAINABLE
            elif saved.user_object.identifier == "_tf_keras_metric":
                metrics.add(number)
    for node in nodes:
        trained |= {slot.original_variable_node_id: _UPDATED for slot in node.slot_variables}
        for name, child in children_of(node).items():
            if name == TRAINED:
                trained |= dict.fromkeys(children_of(nodes[child]).values(), _UPDATED)
            elif name in ("metrics", "_metrics"):
                metrics.update(children_of(nodes[child]).values())
            elif name == "_state_var":
                roles[child] = Role(RANDOM, "a generator holds it")
    tree, slots = _model_tree(nodes, variables, trained), {}
    for number, node in enumerate(nodes):
        held = {name: child for name, child in children_of(node).items() if nodes[child].attributes}
        if number and number not in tree:
            roles[number] = Role(OPTIMIZER, "only an optimizer holds it")
            if trained.get(number) == TRAINABLE and number in variables and not variables[number].shape:
                del trained[number]  # Keras leaves the default mark on some of its optimizers' scalars.
        if number in metrics or is_metric(held):
            roles |= dict.fromkeys(held.values(), Role(METRIC, "a metric holds it"))
        for slot in node.slot_variables:
            slots[slot.slot_variable_node_id] = Role(OPTIMIZER, "the object graph lists it as a slot")
    return roles | trained | slots | dict(_second_copies(nodes, variables)), tree


def _model_tree(nodes: Sequence[Node], variables: Mapping[int, TensorInfo], trained: Collection[int]) -> Tree:
    def tree_without(optimizers: set[int]) -> Tree:
        return shortest_tree(nodes, lambda parent, name, child: not parent or parent not in optimizers)

    known, named = set[int](), set[int]()
    for number, node in enumerate(nodes):
        children = children_of(node)
        if node.slot_variables or any(marks <= children.keys() for marks in _OPTIMIZER_MARKS):
            known.add(number)
        named.update(child for name, child in children.items() if name.rpartition("_")[2] == "optimizer")
    # A layer may have such a name too. An optimizer's own arrays are not trained, and mirror those of the model.
    model, holders = tree_without(known | named), dict[int, int]()
    shapes = {(), *(info.shape for number, info in variables.items() if number in model)}
    for child, (parent, _) in tree_without(known).items():
        if child not in model:
            holders[child] = holders.get(parent, parent)
            if child in trained or (child in variables and variables[child].shape not in shapes):
                named.discard(holders[child])
    return tree_without(known | named)


def _second_copies(nodes: Sequence[Node], variables: Mapping[int, TensorInfo]) -> Iterator[tuple[int, Role]]:
    """Earlier releases of Keras 3 export each weight twice: in `variables`, and in `_all_variables`."""
    lists = children_of(nodes[0]) if nodes else {}
    if "variables" not in lists or "_all_variables" not in lists:
        return
    first, second = (
        set(children_of(nodes[lists[name]]).values()) for name in ("variables", "_all_variables")
    )
    originals: dict[object, list[str]] = defaultdict(list)
    for number in sorted((first ^ second) & variables.keys(), key=lambda each: (each in second, each)):
        info = variables[number]
        alike = originals[nodes[number].attributes[0].full_name, info.dtype, info.shape]
        if number in first:
            alike.append(info.name)
        elif alike:
            yield number, Role(COPY, f"Keras exported it beside {alike[0]}", alike.pop(0))
