"""Write linked nodes as the messages of a GraphDef."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfproto.errors import DecodeError
from tfproto.formats._arrays import _shapes
from tfproto.formats.graphs._dataflow import Node, Tensor, cannot_freeze, needed_nodes
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.graphs._variables import ARGUMENT, FrozenFunction
from tfproto.formats.ops import _arguments
from tfproto.formats.ops._names import COLOCATION_ATTR
from tfproto.pb.tensorflow import FunctionDef, GraphDef, NodeDef


def write_graph(fixed_names: Mapping[Node, str], graph: GraphDef) -> list[Node]:
    """Add some named nodes to a graph, with all that they need. Return the nodes in the order written."""
    nodes = needed_nodes(fixed_names)
    names = _unique_names(nodes, fixed_names)
    for node in nodes:
        if node.custom_outputs:
            raise cannot_freeze(node, "the model lacks the definition of this op, so its outputs are unknown")
        edges = [f"{names[source]}:{number}" if number else names[source] for source, number in node.inputs]
        _write_node(node, edges, names, graph.node.add())
    return nodes


def write_function(frozen: FrozenFunction, definitions: Definitions, function: FunctionDef) -> list[Node]:
    """Fill in a function, and return its nodes in the order in which they were written."""
    nodes = [node for node in needed_nodes(frozen.body.roots()) if node.op != ARGUMENT]
    names = _unique_names(nodes, {argument: argument.name for argument in frozen.arguments})

    def edge(tensor: Tensor) -> str:
        source, number = tensor
        if source.op == ARGUMENT:
            return names[source]
        if source.custom_outputs:
            return f"{names[source]}:{source.custom_outputs[number]}"
        place = _arguments.locate(definitions.outputs(source.proto) or [], number)
        if place is None:
            raise DecodeError(f"{source} has no output {number}")
        return f"{names[source]}:{place[0].name}:{place[1]}"

    _write_signature(frozen, function)
    for node in nodes:
        _write_node(node, map(edge, node.inputs), names, function.node_def.add())
    for output, result in zip(function.signature.output_arg, frozen.body.results, strict=True):
        function.ret[output.name] = edge(result)
    for effect in dict.fromkeys(frozen.body.effects):
        function.signature.control_output.append(names[effect])
        function.control_ret[names[effect]] = names[effect]
    return nodes


def _write_signature(frozen: FrozenFunction, function: FunctionDef) -> None:
    """Copy a function's signature and attrs, with a value in the place of each handle."""
    original, signature = frozen.original, function.signature
    signature.CopyFrom(original.signature)
    signature.name = frozen.name
    signature.ClearField("control_output")
    for name, value in original.attr.items():
        function.attr[name].CopyFrom(value)
    input_shapes = function.attr["_input_shapes"].list.shape[:] if "_input_shapes" in function.attr else []

    for position, variable in enumerate(frozen.passed):
        if variable and position < len(input_shapes):
            input_shapes[position].CopyFrom(_shapes.to_proto(variable.shape))
        if not variable and position in original.arg_attr:
            function.arg_attr[position].CopyFrom(original.arg_attr[position])
        if not variable and position in original.resource_arg_unique_id:
            function.resource_arg_unique_id[position] = original.resource_arg_unique_id[position]
    for arguments, handles in ((signature.input_arg, frozen.passed), (signature.output_arg, frozen.returned)):
        for argument, variable in zip(arguments, handles, strict=False):
            if variable:
                argument.type = variable.dtype
                argument.ClearField("handle_data")
                argument.ClearField("experimental_full_type")


def _write_node(node: Node, edges: Iterable[str], names: Mapping[Node, str], proto: NodeDef) -> None:
    proto.CopyFrom(node.proto)
    proto.name = names[node]
    proto.input[:] = [*edges, *(f"^{names[control]}" for control in dict.fromkeys(node.controls))]
    # Placement was for the machines that trained the model, and colocation mostly names its variables.
    proto.ClearField("device")
    if COLOCATION_ATTR in proto.attr:
        del proto.attr[COLOCATION_ATTR]


def _unique_names(nodes: list[Node], fixed_names: Mapping[Node, str]) -> dict[Node, str]:
    """Give each node its own name if that is free, and otherwise its name with a number."""
    names = dict(fixed_names)
    taken = set(names.values())
    clashing = []
    for node in sorted(nodes, key=lambda node: node.function is not None):  # The main graph's choose first.
        if node in names:
            continue
        if node.name in taken:
            clashing.append(node)
        else:
            names[node] = node.name
            taken.add(node.name)

    last_numbers: dict[str, int] = {}
    for node in clashing:
        number = last_numbers.get(node.name, 0) + 1
        while f"{node.name}_{number}" in taken:
            number += 1
        last_numbers[node.name] = number
        names[node] = f"{node.name}_{number}"
        taken.add(names[node])
    return names
