"""Op definitions, and the default values that they give to a node's attrs."""

from __future__ import annotations

import functools
from typing import Any, overload

from google.protobuf.message import Message

from tfproto import Builder
from tfproto._wire._foreign import as_class, copy
from tfproto.errors import Error, UsageError
from tfproto.formats.ops import _graphs, _releases
from tfproto.formats.ops._graphs import Graph, Ops
from tfproto.formats.ops._names import suggestion
from tfproto.formats.tensors import from_numpy, to_numpy
from tfproto.pb.tensorflow import AttrValue, GraphDef, MetaGraphDef, NodeDef, OpDef

_LARGEST_DEFAULT = 1 << 20  # Bytes. A tensor that is larger is not expanded to compare it with a default.


def get(name: str, release: str | None = None) -> OpDef:
    """Return the definition of one op: its inputs, its outputs, and its attrs with their defaults.

    Args:
        name: The op, such as "Conv2D".
        release: One of `releases()`, by default the newest.

    Raises:
        UsageError: The release is unknown, or it has no such op. The error suggests the nearest names.

    Examples:
        >>> [argument.name for argument in get("MatMul").input_arg]
        ['a', 'b']
    """
    runtime = _releases.find(release)
    if name in runtime.ops:
        return OpDef.FromString(runtime.ops[name])
    others = [each.name for each in _releases.by_release().values() if name in each.ops]
    advice = f"; it is in {others[0]} to {others[-1]}" if others else suggestion(name, runtime.ops)
    raise UsageError(f"TensorFlow {runtime.name} has no op {name!r}{advice}")


def attr(node: Message | Builder[Any], name: str) -> Any:
    """Return the value of a node's attr, or the op's default if the node leaves the attr out.

    A SavedModel leaves out every attr that has its default, so `node.attr` alone does not tell the value.

    Args:
        node: A NodeDef. It is not changed.
        name: The attr.

    Returns:
        A plain value, as `AttrValue.to_python` gives it.

    Raises:
        UsageError: The node leaves the attr out, and its op has no such attr, has no default for it, or
            is not one of TensorFlow's.

    Examples:
        >>> conv = NodeDef.from_dict({"name": "conv", "op": "Conv2D", "attr": {"padding": "SAME"}})
        >>> attr(conv, "padding"), attr(conv, "data_format"), attr(conv, "dilations")
        (b'SAME', b'NHWC', [1, 1, 1, 1])
    """
    node = as_class(node, NodeDef)
    if _has_value(node, name):
        return node.attr[name].to_python()
    lacks = f"node {node.name!r} has no attr {name!r}"
    declared = _newest_attrs(node.op)
    if declared is None:
        advice = suggestion(name, (each for each in node.attr if each != name))
        raise UsageError(
            f"{lacks}, and its op {node.op!r} is not TensorFlow's, so it has no defaults{advice}"
        )
    if name not in declared:
        advice = suggestion(name, declared) or f"; it has {', '.join(declared) or 'none'}"
        raise UsageError(f"{lacks}, and neither has its op {node.op!r}{advice}")
    if declared[name].HasField("default_value"):
        return declared[name].default_value.to_python()
    if name in node.attr and declared[name].type.startswith("list("):
        return []  # Early graphs leave an empty list unset.
    raise UsageError(f"{lacks}, and its op {node.op!r} has no default for it")


@functools.lru_cache(maxsize=4096)
def _newest_attrs(op: str) -> dict[str, OpDef.AttrDef] | None:
    serialized = _releases.find(None).ops.get(op)
    return None if serialized is None else {each.name: each for each in OpDef.FromString(serialized).attr}


def _has_value(node: NodeDef, name: str) -> bool:
    """Indexing `node.attr` with a name that it lacks adds an empty entry, which must not hide the default."""
    return name in node.attr and node.attr[name].WhichOneof("value") is not None


@overload
def add_default_attrs(graph: GraphDef, op_list: Ops = None) -> GraphDef: ...
@overload
def add_default_attrs(graph: MetaGraphDef, op_list: Ops = None) -> MetaGraphDef: ...
@overload
def add_default_attrs(graph: Graph, op_list: Ops = None) -> GraphDef | MetaGraphDef: ...
def add_default_attrs(graph: Graph, op_list: Ops = None) -> GraphDef | MetaGraphDef:
    """Return a copy of a graph in which every node, in the library too, spells out its default attrs.

    This undoes `strip_default_attrs`, for a reader that does not know the defaults. A node whose op is
    not in the op list stays as it is.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model, for which its MetaGraphDef is returned if it has one.
        op_list: The ops of the graph's producer. By default those stored in a MetaGraphDef, filled up
            from `registry()`.

    Examples:
        >>> graph = GraphDef(node=[{"name": "a", "op": "Cast"}])
        >>> add_default_attrs(graph).node[0].attr["Truncate"].to_python()
        False
    """
    result = copy(_graphs.holder(graph))
    defaults = _defaults_by_op(result, op_list)
    for node in _graphs.nodes(_graphs.graph_def(result)):
        for name, value in defaults.get(node.op, {}).items():
            if not _has_value(node, name):
                node.attr[name].CopyFrom(value)
    if isinstance(result, MetaGraphDef) and result.meta_info_def.stripped_default_attrs:
        result.meta_info_def.stripped_default_attrs = False
    return result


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
    result = copy(_graphs.holder(graph))
    defaults = _defaults_by_op(result, op_list)
    for node in _graphs.nodes(_graphs.graph_def(result)):
        for name, value in defaults.get(node.op, {}).items():
            if name in node.attr and _same_value(value, node.attr[name]):
                del node.attr[name]
    if isinstance(result, MetaGraphDef):
        result.meta_info_def.stripped_default_attrs = True
    return result


def _defaults_by_op(graph: GraphDef | MetaGraphDef, op_list: Ops) -> dict[str, dict[str, AttrValue]]:
    known = _graphs.producer_ops(graph) if op_list is None else _graphs.op_defs(op_list)
    library = _graphs.functions(_graphs.graph_def(graph))
    return {name: _defaults(op) for name, op in known.items() if name not in library}


def _defaults(op: OpDef) -> dict[str, AttrValue]:
    return {each.name: each.default_value for each in op.attr if each.HasField("default_value")}


def is_default(op: OpDef, name: str, value: AttrValue) -> bool:
    defaults = _defaults(op)
    return name in defaults and _same_value(defaults[name], value)


def _same_value(default: AttrValue, value: AttrValue) -> bool:
    if default.SerializeToString(deterministic=True) == value.SerializeToString(deterministic=True):
        return True
    if not (default.HasField("tensor") and value.HasField("tensor")):
        return False
    try:  # One tensor has many encodings, so both are encoded anew.
        first = from_numpy(to_numpy(default.tensor, max_size=_LARGEST_DEFAULT))
        second = from_numpy(to_numpy(value.tensor, max_size=_LARGEST_DEFAULT))
    except Error:
        return False
    return first == second
