"""What a graph's saver asks of its checkpoint."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._finding._layout import node_name
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import MetaGraphDef, NodeDef

VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_RESTORE_OPS = {"Restore", "RestoreSlice", "RestoreV2"}  # The inputs are a file, the keys, and their slices.


class Wanted(NamedTuple):
    """A tensor that is restored, with the dtype and shape that it must have as far as is known.

    `part` is the slice that is read, such as `0,2:-` for two rows, or nothing for all of it.
    """

    key: str
    dtype: str | None
    shape: _shapes.PartialShape
    part: str = ""


def restored(meta_graph: MetaGraphDef) -> Iterator[Wanted]:
    """Yield what the graph's saver reads. Other restore ops may be for other checkpoints."""
    for body in _saver_bodies(meta_graph):
        shapes = dict(_assigned(body))
        for node in body.values():
            if node.op not in _RESTORE_OPS:
                continue
            keys, slices = (_strings(body, node.input[place : place + 1]) for place in (1, 2))
            numbers = node.attr["dtypes"].list.type if "dtypes" in node.attr else []
            for place, key in enumerate(keys):
                shape, part = shapes.get((node.name, str(place))), ""
                if any(slices[place : place + 1]):  # Such as "4 2 0,2:-": the whole shape, and a part.
                    *sizes, part = slices[place].split(" ")
                    shape = tuple(int(size) if size.isdecimal() else None for size in sizes)
                yield Wanted(
                    key, _dtypes.stored(numbers[place]).name if numbers[place:] else None, shape, part
                )


def _saver_bodies(meta_graph: MetaGraphDef) -> list[dict[str, NodeDef]]:
    """Return the nodes that the restore op needs, and those of each function that it calls, by name.

    In a function, the name of an argument gives the variable that is passed for it.
    """
    functions = {function.signature.name: function for function in meta_graph.graph_def.library.function}
    nodes = {node.name: node for node in meta_graph.graph_def.node}
    bodies: list[dict[str, NodeDef]] = [{}]
    pending = [node_name(meta_graph.saver_def.restore_op_name)]
    while pending:
        name = pending.pop()
        if name in nodes and name not in bodies[0]:
            bodies[0][name] = nodes[name]
            pending += map(node_name, nodes[name].input)
    for body in bodies:  # The list grows as it is read.
        for node in body.values():
            for called in (node.op, *(attr.func.name for attr in node.attr.values())):
                if function := functions.pop(called, None):
                    pairs = zip(function.signature.input_arg, map(body.get, node.input), strict=False)
                    passed = {arg.name: each for arg, each in pairs if each and each.op in VARIABLE_OPS}
                    bodies.append(passed | {each.name: each for each in function.node_def})
    return bodies


def _assigned(body: dict[str, NodeDef]) -> Iterator[tuple[tuple[str, str], _shapes.PartialShape]]:
    """Yield each output that is assigned to a variable as it is, with the shape of that variable."""
    for node in body.values():
        is_checked = node.op == "Assign" and (
            "validate_shape" not in node.attr or node.attr["validate_shape"].b
        )
        if len(node.input) > 1 and (is_checked or node.op == "AssignVariableOp"):
            variable, value = body.get(node_name(node.input[0])), node.input[1]
            if (between := body.get(node_name(value))) and between.op == "Identity" and between.input:
                value = between.input[0]
            if variable and variable.op in VARIABLE_OPS and "shape" in variable.attr:
                output = value.rpartition(":")[2] if ":" in value else "0"
                yield (node_name(value), output), _shapes.partial(variable.attr["shape"].shape)


def _strings(body: dict[str, NodeDef], inputs: list[str]) -> list[str]:
    node = body.get(node_name(inputs[0])) if inputs else None
    if not node or node.op != "Const" or "value" not in node.attr:
        return []
    values = to_numpy(node.attr["value"].tensor).flat
    return [value.decode(errors="surrogateescape") for value in values if isinstance(value, bytes)]
