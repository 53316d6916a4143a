"""What a graph's saver asks of its checkpoint."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._finding._layout import node_name
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, NodeDef

VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_RESTORE_OPS = {"Restore", "RestoreSlice", "RestoreV2"}  # The inputs are a file, the keys, and their slices.

Body: TypeAlias = dict[str, NodeDef]
"""Nodes by name. In a function, the name of an argument gives the variable that is passed for it."""


class Wanted(NamedTuple):
    """A tensor that is restored.

    Attributes:
        key: Its name in the checkpoint.
        dtype: The dtype that it must have, if that is known.
        shape: The shape that it must have, as far as that is known.
        part: The slice that is read, such as `0,2:-` for two rows, or nothing for all of it.
        variable: The node of the variable that it is assigned to, if that is known.
    """

    key: str
    dtype: str | None
    shape: _shapes.PartialShape
    part: str = ""
    variable: str = ""


class _Target(NamedTuple):
    """A variable that a restored tensor is assigned to. If it does not keep its shape, it takes the tensor's."""

    variable: NodeDef
    keeps_shape: bool


def restored(meta_graph: MetaGraphDef) -> Iterator[Wanted]:
    """Yield what the graph's saver reads. Other restore ops may be for other checkpoints."""
    for body in _saver_bodies(meta_graph):
        variables = _assigned_variables(body)
        for node in body.values():
            if node.op in _RESTORE_OPS:
                yield from _restored_by(node, body, variables)


def _restored_by(node: NodeDef, body: Body, variables: dict[tuple[str, str], _Target]) -> Iterator[Wanted]:
    keys, slices = _string_input(node, 1, body), _string_input(node, 2, body)
    dtypes = node.attr["dtypes"].list.type if "dtypes" in node.attr else []
    for output, key in enumerate(keys):
        dtype = _dtypes.stored(dtypes[output]).name if output < len(dtypes) else None
        variable, keeps_shape = variables.get((node.name, str(output)), (None, False))
        shape, part = None, ""
        if output < len(slices) and slices[output]:  # Such as "4 2 0,2:-": the whole shape, and a part.
            *sizes, part = slices[output].split(" ")
            shape = tuple(int(size) if size.isdecimal() else None for size in sizes)
        elif variable is not None and keeps_shape and "shape" in variable.attr:
            shape = _shapes.partial(variable.attr["shape"].shape)
        yield Wanted(key, dtype, shape, part, "" if variable is None else variable.name)


def needed_nodes(graph: GraphDef, tensors: Iterable[str]) -> Body:
    """Return the nodes of some tensors, and all that they depend on."""
    nodes = {node.name: node for node in graph.node}
    needed: Body = {}
    pending = [node_name(tensor) for tensor in tensors]
    while pending:
        name = pending.pop()
        if name in nodes and name not in needed:
            needed[name] = nodes[name]
            pending += map(node_name, nodes[name].input)
    return needed


def _saver_bodies(meta_graph: MetaGraphDef) -> list[Body]:
    """Return the nodes that the restore op needs, and those of each function that it calls."""
    unseen = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    bodies = [needed_nodes(meta_graph.graph_def, [meta_graph.saver_def.restore_op_name])]
    for body in bodies:  # The list grows as it is read.
        for node in body.values():
            for called in (node.op, *(attr.func.name for attr in node.attr.values())):
                if called not in unseen:
                    continue
                function = unseen.pop(called)
                inner: Body = {}
                for argument, tensor in zip(function.signature.input_arg, node.input, strict=False):
                    if tensor in body and body[tensor].op in VARIABLE_OPS:
                        inner[argument.name] = body[tensor]
                bodies.append(inner | {each.name: each for each in function.node_def})
    return bodies


def _assigned_variables(body: Body) -> dict[tuple[str, str], _Target]:
    """Return the variable to which an output is assigned as it is, by that output's node and number."""
    variables = {}
    for node in body.values():
        if node.op not in ("Assign", "AssignVariableOp") or len(node.input) < 2:
            continue
        keeps_shape = (
            node.op != "Assign" or "validate_shape" not in node.attr or node.attr["validate_shape"].b
        )
        variable, value = body.get(node_name(node.input[0])), node.input[1]
        between = body.get(node_name(value))
        if between is not None and between.op == "Identity" and between.input:
            value = between.input[0]
        if variable is not None and variable.op in VARIABLE_OPS:
            output = value.rpartition(":")[2] if ":" in value else "0"
            variables[node_name(value), output] = _Target(variable, keeps_shape)
    return variables


def _string_input(node: NodeDef, position: int, body: Body) -> list[str]:
    """Return the strings of one of a node's inputs, or nothing unless that input is a constant."""
    source = body.get(node_name(node.input[position])) if position < len(node.input) else None
    if source is None or source.op != "Const" or "value" not in source.attr:
        return []
    values = to_numpy(source.attr["value"].tensor).flat
    return [value.decode(errors="surrogateescape") for value in values if isinstance(value, bytes)]
