"""Walk graphs, and the op lists that describe them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias, overload, runtime_checkable

from google.protobuf.message import Message

from tfproto import Builder
from tfproto._wire._foreign import as_class, canonical_name, copy, unwrap
from tfproto.errors import Error
from tfproto.formats.ops._releases import find, registry
from tfproto.formats.tensors import from_numpy, to_numpy
from tfproto.pb.tensorflow import (
    AttrValue,
    FunctionDef,
    GraphDef,
    MetaGraphDef,
    NameAttrList,
    NodeDef,
    OpDef,
    OpList,
)


@runtime_checkable
class Model(Protocol):
    """An opened model."""

    graph: GraphDef
    meta_graph: MetaGraphDef | None


Graph: TypeAlias = Message | Builder[Any] | Model
"""A GraphDef, a MetaGraphDef or an opened model."""
Ops: TypeAlias = Message | Builder[Any] | None

CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def op_defs(op_list: Ops) -> dict[str, OpDef]:
    return {op.name: op for op in (registry() if op_list is None else as_class(op_list, OpList)).op}


def producer_ops(graph: GraphDef | MetaGraphDef) -> dict[str, OpDef]:
    """Return a graph's ops as its producer knew them, as far as the graph says, and otherwise the registry's."""
    newest = find(None).ops
    known = {name: OpDef.FromString(newest[name]) for name in used(graph) if name in newest}
    if isinstance(graph, MetaGraphDef):
        known |= op_defs(graph.meta_info_def.stripped_op_list)
    return known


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


def functions_in(value: AttrValue) -> list[NameAttrList]:
    return [value.func] if value.HasField("func") else value.list.func[:]


def nodes(graph: GraphDef) -> Iterator[tuple[FunctionDef | None, NodeDef]]:
    """Yield every node, with the library function that it is in."""
    for node in graph.node:
        yield None, node
    for function in graph.library.function:
        for node in function.node_def:
            yield function, node


def used(graph: Graph) -> list[str]:
    """Return the sorted names of the ops in a graph and in all its library functions.

    The argument is as for `check`.

    Examples:
        >>> used(GraphDef(node=[{"name": "a", "op": "NoOp"}, {"name": "b", "op": "NoOp"}]))
        ['NoOp']
    """
    graph = graph_def(graph)
    return sorted({node.op for _, node in nodes(graph)} - functions(graph).keys())


def stripped_op_list(graph: Graph, op_list: Ops = None) -> OpList:
    """Return the op list that TensorFlow would store with a graph.

    Like TensorFlow's, it leaves out ops that occur only in branches and loops. `used` has them all.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model.
        op_list: Where the signatures are taken from. By default `registry()`.

    Examples:
        >>> [op.name for op in stripped_op_list(GraphDef(node=[{"name": "a", "op": "NoOp"}])).op]
        ['NoOp']
    """
    graph, known = graph_def(graph), op_defs(op_list)
    uncalled, names, pending = functions(graph), set(), list(graph.node)
    while pending:
        node = pending.pop()
        called = [node.attr["f"].func.name] if node.op in CALLS and "f" in node.attr else []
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


@overload
def strip_default_attrs(graph: GraphDef, op_list: Ops = None) -> GraphDef: ...
@overload
def strip_default_attrs(graph: MetaGraphDef, op_list: Ops = None) -> MetaGraphDef: ...
@overload
def strip_default_attrs(graph: Graph, op_list: Ops = None) -> GraphDef | MetaGraphDef: ...
def strip_default_attrs(graph: Graph, op_list: Ops = None) -> GraphDef | MetaGraphDef:
    """Return a copy of a GraphDef or MetaGraphDef without the attrs that have their default values.

    A runtime that predates those attrs can then load it.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model, for which its MetaGraphDef is returned if it has one.
        op_list: The ops of the graph's producer. By default those stored in a MetaGraphDef, filled up
            from `registry()`.

    Examples:
        >>> node = {"name": "a", "op": "Cast", "attr": {"DstT": {"type": 1}, "Truncate": {"b": False}}}
        >>> list(strip_default_attrs(GraphDef.from_dict({"node": [node]})).node[0].attr)
        ['DstT']
    """
    stripped = copy(holder(graph))
    known = producer_ops(stripped) if op_list is None else op_defs(op_list)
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
            return attr.HasField("default_value") and _same_value(attr.default_value, value)
    return False


def _same_value(one: AttrValue, other: AttrValue) -> bool:
    if one.to_bytes(deterministic=True) == other.to_bytes(deterministic=True):
        return True
    if not (one.HasField("tensor") and other.HasField("tensor")):
        return False
    try:  # One tensor has many encodings. No default is large, so a large tensor is not expanded to find out.
        first, second = (from_numpy(to_numpy(value.tensor, max_size=1 << 20)) for value in (one, other))
    except Error:
        return False
    return first == second
