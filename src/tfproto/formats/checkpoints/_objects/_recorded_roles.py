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
    key_of_node: dict[str, str] = {}
    listed: dict[str, Role] = {}
    for collection, role in _COLLECTIONS.items():
        for name, key in _collected(meta_graph, collection):
            key_of_node[name] = key
            if role:
                listed[key] = role

    source_of_read = {}
    for node in meta_graph.graph_def.node:
        if node.op in ("Identity", "ReadVariableOp") and node.input:
            source_of_read[node.name] = node_name(node.input[0])

    # An op such as ApplyAdam takes the variable that it trains first, and then its slots and settings.
    trained: dict[str, Role] = {}
    used: dict[str, Role] = {}
    for node in meta_graph.graph_def.node:
        if not _APPLY.match(node.op):
            continue
        for position, tensor in enumerate(node.input):
            source = source_of_read.get(node_name(tensor), node_name(tensor))
            key = key_of_node.get(source, source)
            if position == 0:
                trained[key] = _UPDATED
            else:
                used[key] = Role(OPTIMIZER, "an optimizer's op uses it, and does not train it")
    return used | listed | trained  # Where they disagree, the later one wins.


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
    """Return the roles of objects, and the shortest way to each object that leads through no optimizer.

    Args:
        nodes: The objects of the checkpoint.
        variables: By the number of each object that is a variable, its tensor.
        meta_graphs: The graphs of the SavedModel, if there is one.
    """
    trained, metrics = _trained_and_metrics(nodes, meta_graphs)
    tree = _model_tree(nodes, variables, trained)
    roles: dict[int, Role] = {}
    for node in nodes:
        if generator_state := children_of(node).get("_state_var"):
            roles[generator_state] = Role(RANDOM, "a generator holds it")

    slots: dict[int, Role] = {}
    for number, node in enumerate(nodes):
        if number and number not in tree:
            roles[number] = Role(OPTIMIZER, "only an optimizer holds it")
            is_scalar = number in variables and not variables[number].shape
            if is_scalar and trained.get(number) == TRAINABLE:
                del trained[number]  # Keras leaves the default mark on some of its optimizers' scalars.
        held = {name: child for name, child in children_of(node).items() if nodes[child].attributes}
        if number in metrics or is_metric(held):
            for child in held.values():
                roles[child] = Role(METRIC, "a metric holds it")
        for slot in node.slot_variables:
            slots[slot.slot_variable_node_id] = Role(OPTIMIZER, "the object graph lists it as a slot")
    return roles | trained | slots | _second_copies(nodes, variables), tree  # The later one wins.


def _trained_and_metrics(
    nodes: Sequence[Node], meta_graphs: Sequence[MetaGraphDef]
) -> tuple[dict[int, Role], set[int]]:
    """Return the objects that are recorded as trainable or trained, and those that are recorded as metrics."""
    trained: dict[int, Role] = {}
    metrics: set[int] = set()
    for meta_graph in meta_graphs:
        for number, partner in partners(nodes, meta_graph.object_graph_def.nodes).items():
            saved = meta_graph.object_graph_def.nodes[partner]
            if saved.variable.trainable:
                trained[number] = TRAINABLE
            elif saved.user_object.identifier == "_tf_keras_metric":
                metrics.add(number)
    for node in nodes:
        for slot in node.slot_variables:
            trained[slot.original_variable_node_id] = _UPDATED
        for name, child in children_of(node).items():
            if name == TRAINED:
                trained |= dict.fromkeys(children_of(nodes[child]).values(), _UPDATED)
            elif name in ("metrics", "_metrics"):
                metrics.update(children_of(nodes[child]).values())
    return trained, metrics


def _model_tree(nodes: Sequence[Node], variables: Mapping[int, TensorInfo], trained: Collection[int]) -> Tree:
    """Return the objects that can be reached without looking inside an optimizer."""

    def tree_without(optimizers: set[int]) -> Tree:
        return shortest_tree(nodes, lambda parent, name, child: not parent or parent not in optimizers)

    known: set[int] = set()  # Optimizers that have slots, or the children that optimizers have.
    suspected: set[int] = set()  # Objects that are only named as optimizers.
    for number, node in enumerate(nodes):
        children = children_of(node)
        if node.slot_variables or any(marks <= children.keys() for marks in _OPTIMIZER_MARKS):
            known.add(number)
        for name, child in children.items():
            if name == "optimizer" or name.endswith("_optimizer"):
                suspected.add(child)

    # A layer may have such a name too. An optimizer's own arrays are not trained, and have the model's shapes.
    surely_model = tree_without(known | suspected)
    model_shapes = {(), *(info.shape for number, info in variables.items() if number in surely_model)}
    suspect_above: dict[int, int] = {}
    for child, (parent, _) in tree_without(known).items():
        if child in surely_model:
            continue
        suspect_above[child] = suspect_above.get(parent, parent)
        has_own_shape = child in variables and variables[child].shape not in model_shapes
        if child in trained or has_own_shape:
            suspected.discard(suspect_above[child])
    return tree_without(known | suspected)


def _second_copies(nodes: Sequence[Node], variables: Mapping[int, TensorInfo]) -> dict[int, Role]:
    """Earlier releases of Keras 3 export each weight twice: in `variables`, and in `_all_variables`."""
    lists = children_of(nodes[0]) if nodes else {}
    if "variables" not in lists or "_all_variables" not in lists:
        return {}
    first = set(children_of(nodes[lists["variables"]]).values()) & variables.keys()
    second = set(children_of(nodes[lists["_all_variables"]]).values()) & variables.keys()

    def description(number: int) -> object:
        return nodes[number].attributes[0].full_name, variables[number].dtype, variables[number].shape

    originals: dict[object, list[str]] = defaultdict(list)
    for number in sorted(first - second):
        originals[description(number)].append(variables[number].name)
    copies = {}
    for number in sorted(second - first):
        if unpaired := originals[description(number)]:
            key = unpaired.pop(0)
            copies[number] = Role(COPY, f"Keras exported it beside {key}", key)
    return copies
