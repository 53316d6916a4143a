"""The constants that a graph computes with, and the weights of which they are copies.

Keras's Normalization layer keeps its mean in a variable, but computes with a reshaped copy. In a SavedModel
that copy is a constant of the graph, and nothing reads the variable.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._finding._layout import node_name
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.checkpoints._objects import _saver
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, NodeDef, TensorInfo, TensorProto


def users_of(nodes: Iterable[NodeDef]) -> dict[str, list[NodeDef]]:
    """Return, by the name of each node, the nodes that take it as an input."""
    users = defaultdict(list)
    for node in nodes:
        for tensor in node.input:
            users[node_name(tensor)].append(node)
    return users


def is_initial_value(users: Sequence[NodeDef]) -> bool:
    """Tell whether the nodes that use a constant only assign it to variables."""
    return bool(users) and all(user.op in ("Assign", "AssignVariableOp") for user in users)


def computed_with(graph: GraphDef) -> dict[str, TensorProto]:
    """Return every constant but the initial values of variables. One in a function is named `function/node`."""
    bodies = {"": graph.node}
    for function in graph.library.function:
        bodies[f"{function.signature.name}/"] = function.node_def
    constants = {}
    for prefix, nodes in bodies.items():
        users = users_of(nodes)
        for node in nodes:
            if node.op == "Const" and "value" in node.attr and not is_initial_value(users[node.name]):
                constants[prefix + node.name] = node.attr["value"].tensor
    return constants


def copied_weights(weights: TensorSet, meta_graph: MetaGraphDef) -> dict[str, str]:
    """Return the weights that no signature reads, and whose values a constant has, each with that constant."""
    needed = _needed_by_signatures(meta_graph)
    restored = list(_saver.restored(meta_graph))
    read_keys = {wanted.key for wanted in restored if wanted.variable in needed}
    can_tell_what_is_read = bool(needed and restored)

    unread = [name for name in weights if weights.info(name).name not in read_keys]
    unread = [name for name in unread if "float" in weights.info(name).dtype]
    if not unread:
        return {}
    constants_by_size = _float_constants_by_size(meta_graph.graph_def)
    copies = {}
    for name in unread:
        constants = constants_by_size.get(math.prod(weights.info(name).shape))
        if not constants:
            continue
        values = weights[name].reshape(-1)
        if not can_tell_what_is_read and np.all(values == values[:1]):
            continue  # A bias of zeros may well equal some constant by chance.
        for constant, proto in constants.items():
            if _is_copy(to_numpy(proto).reshape(-1), values):
                copies[name] = constant
                break
    return copies


def _float_constants_by_size(graph: GraphDef) -> dict[int, dict[str, TensorProto]]:
    by_size: dict[int, dict[str, TensorProto]] = defaultdict(dict)
    for name, proto in computed_with(graph).items():
        dtype = _dtypes.BY_NUMBER.get(proto.dtype)
        if dtype and "float" in dtype.name:
            by_size[math.prod(_shapes.known(proto.tensor_shape))][name] = proto
    return by_size


def _is_copy(constant: Array, values: Array) -> bool:
    """With mixed precision, the copy was cast to the dtype that the layer computes in."""
    with np.errstate(all="ignore"):
        return values.astype(constant.dtype).tobytes() == constant.tobytes()


def _needed_by_signatures(meta_graph: MetaGraphDef) -> dict[str, NodeDef]:
    outputs: list[str] = []
    for key, signature in meta_graph.signature_def.items():
        if not key.startswith("__saved_model_"):
            for output in signature.outputs.values():
                outputs += _tensors_in(output)
    return _saver.needed_nodes(meta_graph.graph_def, outputs)


def _tensors_in(output: TensorInfo) -> Iterator[str]:
    """Yield the names of the tensors that make up a dense, sparse or composite output. Some are empty."""
    yield output.name
    yield output.coo_sparse.values_tensor_name
    for component in output.composite_tensor.components:
        yield from _tensors_in(component)
