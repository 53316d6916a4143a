"""Walk graphs, and the op lists that describe them."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import resources
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfproto._wire._foreign import Wrapper, as_class, canonical_name, copy, unwrap
from tfproto.errors import Error
from tfproto.formats.models import Model
from tfproto.formats.tensors import from_numpy, to_numpy
from tfproto.pb.tensorflow import AttrValue, FunctionDef, GraphDef, MetaGraphDef, NodeDef, OpDef, OpList

Graph: TypeAlias = "Message | Wrapper | Model"
"""A GraphDef, a MetaGraphDef or an opened model."""
Ops: TypeAlias = "Message | Wrapper | None"

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def registry() -> OpList:
    """Return the signatures of the ops of the TensorFlow release that tfproto's schemas come from."""
    return OpList.FromString(resources.files("tfproto.formats.ops").joinpath("registry.binpb").read_bytes())


def by_name(op_list: Ops) -> dict[str, OpDef]:
    return {op.name: op for op in (registry() if op_list is None else as_class(op_list, OpList)).op}


def producer_ops(graph: GraphDef | MetaGraphDef) -> dict[str, OpDef]:
    """Return the ops as a graph's producer knew them, as far as the graph says, and otherwise the registry's."""
    return by_name(None) | (
        by_name(graph.meta_info_def.stripped_op_list) if isinstance(graph, MetaGraphDef) else {}
    )


def holder(graph: Graph) -> GraphDef | MetaGraphDef:
    if isinstance(graph, Model):
        return graph.meta_graph or graph.graph
    if canonical_name(unwrap(graph)) == "tensorflow.MetaGraphDef":
        return as_class(graph, MetaGraphDef)
    return as_class(graph, GraphDef)


def graph_def(graph: Graph) -> GraphDef:
    found = holder(graph)
    return found.graph_def if isinstance(found, MetaGraphDef) else found


def functions(graph: GraphDef) -> dict[str, FunctionDef]:
    return {function.signature.name: function for function in graph.library.function}


def nodes(graph: GraphDef) -> Iterator[tuple[FunctionDef | None, NodeDef]]:
    """Yield every node, with the library function that it is in."""
    for node in graph.node:
        yield None, node
    for function in graph.library.function:
        for node in function.node_def:
            yield function, node


def used(graph: Graph) -> list[str]:
    """Return the sorted names of the ops in a graph and in all its library functions."""
    graph = graph_def(graph)
    return sorted({node.op for _, node in nodes(graph)} - functions(graph).keys())


def stripped_op_list(graph: Graph, op_list: Ops = None) -> OpList:
    """Return the op list that TensorFlow would store with a graph.

    Like TensorFlow's, it leaves out ops that occur only in branches and loops. `used` has them all.
    """
    graph, known = graph_def(graph), by_name(op_list)
    uncalled, names, pending = functions(graph), set(), list(graph.node)
    while pending:
        node = pending.pop()
        called = [node.attr["f"].func.name] if node.op in _CALLS and "f" in node.attr else []
        for name in (node.op, *called):
            names.add(name)
            if name in uncalled:
                pending += uncalled.pop(name).node_def
    stripped = OpList(op=[known[name] for name in sorted(names & known.keys() - functions(graph).keys())])
    for op in stripped.op:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    return stripped


def strip_default_attrs(graph: Graph, op_list: Ops = None) -> Any:
    """Return a copy of a GraphDef or MetaGraphDef without the attrs that have their default values.

    A runtime that predates those attrs can then load it. `op_list` is that of the graph's producer: by
    default the one stored in a MetaGraphDef, filled up from `registry()`.
    """
    stripped = copy(holder(graph))
    known = producer_ops(stripped) if op_list is None else by_name(op_list)
    library = functions(graph_def(stripped))
    for _, node in nodes(graph_def(stripped)):
        if node.op in known and node.op not in library:
            for name in [name for name in node.attr if is_default(known[node.op], name, node.attr[name])]:
                del node.attr[name]
    if isinstance(stripped, MetaGraphDef):
        stripped.meta_info_def.stripped_default_attrs = True
    return stripped


def is_default(op: OpDef, name: str, value: AttrValue) -> bool:
    for attr in op.attr:
        if attr.name == name:
            return attr.HasField("default_value") and _same(attr.default_value, value)
    return False


def _same(one: AttrValue, other: AttrValue) -> bool:
    if one.to_bytes(deterministic=True) == other.to_bytes(deterministic=True):
        return True
    if not (one.HasField("tensor") and other.HasField("tensor")):
        return False
    try:  # One tensor has many encodings. No default is large, so a large tensor is not expanded to find out.
        first, second = (from_numpy(to_numpy(value.tensor, max_size=1 << 20)) for value in (one, other))
    except Error:
        return False
    return first == second
