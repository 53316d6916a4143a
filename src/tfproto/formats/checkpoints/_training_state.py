"""Tell what training left in a checkpoint from the model's weights: by name, by graph, and by object."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from tfproto import _wire
from tfproto.formats._layout import node_name
from tfproto.formats.checkpoints._info import TensorInfo
from tfproto.formats.checkpoints._object_graph import SLOT
from tfproto.formats.checkpoints._object_paths import Node, Tree, shortest_tree
from tfproto.pb.tensorflow import MetaGraphDef, VariableDef

OPTIMIZER = "optimizer state"
METRIC = "metric"
RANDOM = "random-number state"
COUNTER = "counter"

TRAINED = "_trainable_variables"
"""Where an optimizer of Keras 3 lists the model's variables. Their keys often lead through it."""

_NUMBERED = r"(_\d+)?"  # TensorFlow makes a name unique with a number.
_OPTIMIZERS = (
    "(Adadelta|Adafactor|Adagrad|AdagradDA|Adam|AdamW|Adamax|AdaMax|Ftrl|LAMB|Lion|Momentum|Nadam"
    "|ProximalAdagrad|RMSProp|RMSprop|SGD)"
)
_SLOT_NAME = re.compile(
    f"({_OPTIMIZERS}(Optimizer)?|ExponentialMovingAverage|adam_m|adam_v"
    f"|m|v|vhat|accumulator|linear|momentum|rms|mg|accum_grad|accum_var){_NUMBERED}"
)
_AVERAGE = re.compile(f"(.*)/ExponentialMovingAverage{_NUMBERED}")
_OPTIMIZER_SCOPE = re.compile(f"training{_NUMBERED}/{_OPTIMIZERS}{_NUMBERED}/")
_OPTIMIZER_SCALAR = re.compile(
    f"(.*/)?({_OPTIMIZERS}{_NUMBERED}/[^/]+|(beta[12]_power|learning_rate|current_loss_scale){_NUMBERED})"
)
_RANDOM_STATE = re.compile(f"(.*/)?(StateVar|_state_var|seed_generator_state){_NUMBERED}")
_COUNTER = re.compile(f"step|epoch|(.*/)?global_step{_NUMBERED}")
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


def _is_metric(variables: Collection[str]) -> bool:
    names = set(variables)
    return names <= _METRIC_VARIABLES and (bool(names & _CONFUSION) or {"total", "count"} <= names)


def by_name(variables: Sequence[tuple[str, TensorInfo]]) -> dict[str, str]:
    """Given variables with their own names, return by key what each is that is not a weight."""
    scopes = defaultdict(set)
    for name, _ in variables:
        scope, _, last = name.rpartition("/")
        scopes[scope].add(last)
    metrics = {scope for scope, names in scopes.items() if _is_metric(names)}
    reasons = {}
    for name, info in variables:
        scope, _, last = name.rpartition("/")
        is_integer = info.dtype in ("int32", "int64", "uint32", "uint64")
        if info.nbytes is None:
            reasons[info.name] = "not numbers"
        elif is_integer and _RANDOM_STATE.fullmatch(name):
            reasons[info.name] = RANDOM
        elif SLOT in info.name or _OPTIMIZER_SCOPE.match(name):
            reasons[info.name] = OPTIMIZER
        elif scope in metrics:
            reasons[info.name] = METRIC
        elif last == "count" and "variance" in scopes[scope]:
            continue  # Keras has a Normalization layer's count among its weights.
        elif not info.shape and (is_integer or _COUNTER.fullmatch(name)):
            reasons[info.name] = COUNTER
    return reasons


def _runs(parts: list[str]) -> Iterator[str]:
    """Yield each run of a name's parts that leaves out the last, the longest first."""
    for length in range(len(parts) - 1, 0, -1):
        for start in range(len(parts) - length):
            yield "/".join(parts[start : start + length])


def named_slots(tensors: Mapping[str, TensorInfo]) -> dict[str, str]:
    """Return the variable of each slot in a checkpoint that was saved by name.

    A slot has its variable's shape, and a name such as `dense/kernel/Adam` or `train/dense/kernel/m`.
    """
    slots = {}
    for name, info in tensors.items():
        parts = name.split("/")
        if _SLOT_NAME.fullmatch(parts[-1]):
            for run in _runs(parts):
                if run in tensors and tensors[run].shape == info.shape:
                    slots[name] = run
                    break
    return slots


def by_graph(tensors: Mapping[str, TensorInfo], meta_graph: MetaGraphDef) -> dict[str, str]:
    """Return what is not a weight in a checkpoint that was saved by name. The graph may be empty."""
    slots, keys = named_slots(tensors), {}
    collections = defaultdict(set)
    for collection in ("variables", "trainable_variables", "model_variables", "metric_variables"):
        for node, key in _collected(meta_graph, collection):
            keys[node] = key
            collections[collection].add(key)
    trainable = collections["trainable_variables"] | collections["model_variables"]
    applied = {keys.get(node, node) for node in _optimizer_inputs(meta_graph)}
    reasons = {}
    for key, info in tensors.items():
        if key in trainable:
            continue
        owner = key.rpartition("/")[0]
        if key in collections["metric_variables"]:
            reasons[key] = METRIC
        elif (
            key in applied
            or key in slots
            or (owner in trainable and owner in tensors and tensors[owner].shape == info.shape)
            or (not info.shape and _OPTIMIZER_SCALAR.fullmatch(key))
        ):
            reasons[key] = OPTIMIZER
    return reasons | by_name(list(tensors.items()))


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


def _optimizer_inputs(meta_graph: MetaGraphDef) -> set[str]:
    """Return the nodes that optimizers' ops use, other than the variables that they train."""
    nodes = meta_graph.graph_def.node
    reads = {
        node.name: node_name(node.input[0])
        for node in nodes
        if node.op in ("Identity", "ReadVariableOp") and node.input
    }
    trained, used = set(), set()
    for node in nodes:
        if _APPLY.match(node.op):
            sources = [reads.get(name, name) for name in map(node_name, node.input)]
            trained.update(sources[:1])
            used.update(sources[1:])
    return used - trained


def model_tree(nodes: Sequence[Node]) -> Tree:
    """Return the shortest way to each object that leads through no optimizer."""
    optimizers = set()
    for number, node in enumerate(nodes):
        names = {child.local_name for child in node.children}
        if node.slot_variables or any(marks <= names for marks in _OPTIMIZER_MARKS):
            optimizers.add(number)
        for child in node.children:
            if child.local_name.rpartition("_")[2] == "optimizer":
                optimizers.add(child.node_id)
    optimizers.discard(0)
    return shortest_tree(nodes, lambda parent, name, child: parent not in optimizers)


def by_object(nodes: Sequence[Node], tree: Tree) -> dict[int, str]:
    """Return, by node, what each object is that an optimizer, a metric or a generator holds."""
    model, reasons = set(tree), {}
    listed_metrics: set[int] = set()
    for node in nodes:
        for child in node.children:
            if child.local_name == TRAINED:
                model.update(item.node_id for item in nodes[child.node_id].children)
            elif child.local_name in ("metrics", "_metrics"):
                listed_metrics.update(item.node_id for item in nodes[child.node_id].children)
            elif child.local_name == "_state_var":
                reasons[child.node_id] = RANDOM
    own_names = {attribute.full_name for node in nodes for attribute in node.attributes}
    for number, node in enumerate(nodes):
        for attribute in node.attributes:
            average = _AVERAGE.fullmatch(attribute.full_name)
            if average and average[1] in own_names:
                reasons[number] = OPTIMIZER
        variables = {
            child.local_name: child.node_id for child in node.children if nodes[child.node_id].attributes
        }
        if number and number not in model:
            reasons[number] = OPTIMIZER
        if number in listed_metrics or _is_metric(variables):
            reasons.update(dict.fromkeys(variables.values(), METRIC))
        reasons.update({slot.slot_variable_node_id: OPTIMIZER for slot in node.slot_variables})
    return reasons
