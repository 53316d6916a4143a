"""Walk graphs, and the op lists that describe them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeAlias, runtime_checkable

from google.protobuf.message import Message

from tfproto import Builder
from tfproto._wire._foreign import as_class, canonical_name, unwrap
from tfproto.formats.ops._releases import find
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


def op_defs(op_list: Message | Builder[Any]) -> dict[str, OpDef]:
    return {op.name: op for op in as_class(op_list, OpList).op}


def _newest_ops(names: Iterable[str]) -> dict[str, OpDef]:
    newest = find(None).ops
    return {name: OpDef.FromString(newest[name]) for name in names if name in newest}


def producer_ops(graph: GraphDef | MetaGraphDef) -> dict[str, OpDef]:
    """Return a graph's ops as its producer knew them, as far as the graph says, and otherwise the registry's."""
    known = _newest_ops(used(graph))
    if isinstance(graph, MetaGraphDef):
        known |= op_defs(graph.meta_info_def.stripped_op_list)
    return known


def holder(graph: Graph) -> GraphDef | MetaGraphDef:
    """Return the largest message that the caller's argument has: a MetaGraphDef, or else a GraphDef."""
    if isinstance(graph, Model):
        return graph.meta_graph or graph.graph
    if canonical_name(unwrap(graph)) == "tensorflow.MetaGraphDef":
        return as_class(graph, MetaGraphDef)
    return as_class(graph, GraphDef)


def graph_def(graph: Graph) -> GraphDef:
    message = holder(graph)
    return message.graph_def if isinstance(message, MetaGraphDef) else message


def functions(graph: GraphDef) -> dict[str, FunctionDef]:
    return {function.signature.name: function for function in graph.library.function}


def functions_in(value: AttrValue) -> list[NameAttrList]:
    return [value.func] if value.HasField("func") else value.list.func[:]


def nodes(graph: GraphDef) -> Iterator[NodeDef]:
    """Yield every node of the main graph and of the library's functions."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def used(graph: Graph) -> list[str]:
    """Return the sorted names of the ops in a graph and in all its library functions.

    The argument is as for `check`.

    Examples:
        >>> used(GraphDef(node=[{"name": "a", "op": "NoOp"}, {"name": "b", "op": "NoOp"}]))
        ['NoOp']
    """
    graph = graph_def(graph)
    return sorted({node.op for node in nodes(graph)} - functions(graph).keys())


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
    names = _ops_outside_branches(graph_def(graph))
    known = _newest_ops(names) if op_list is None else op_defs(op_list)
    stripped = OpList(op=[known[name] for name in sorted(names & known.keys())])
    for op in stripped.op:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    return stripped


def _ops_outside_branches(graph: GraphDef) -> set[str]:
    """Return the ops of the main graph, and of the functions that it reaches by plain calls."""
    library = functions(graph)
    unvisited = dict(library)
    ops = set()
    bodies = [graph.node]
    for body in bodies:  # The list grows as it is read.
        for node in body:
            op = node.op
            ops.add(op)
            called = node.attr["f"].func.name if op in CALLS and "f" in node.attr else op
            if called in unvisited:
                bodies.append(unvisited.pop(called).node_def)
    return ops - library.keys()
