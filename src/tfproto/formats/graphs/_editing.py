"""Prune a graph, rename its nodes, and change its constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.message import Message

from tfproto import Builder
from tfproto._wire._foreign import copy
from tfproto.errors import DecodeError, UsageError
from tfproto.formats import tensors
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._coercion import about
from tfproto.formats._finding._layout import node_name
from tfproto.formats.graphs._dataflow import BRANCHING_OPS, LOOP_OPS
from tfproto.formats.graphs._library import Definitions, copy_needed_functions, function_references
from tfproto.formats.ops import _arguments, _graphs, _names, _releases
from tfproto.formats.ops._graphs import Graph
from tfproto.pb.tensorflow import DT_INT32, DT_INT64, FunctionDef, GraphDef, NodeDef


def prune(graph: Graph, outputs: str | Iterable[str]) -> GraphDef:
    """Return the part of a graph that some outputs need.

    A node is kept if an output depends on it through data or control inputs, or if a kept node is to be
    placed with it. The library keeps the functions that those nodes use.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model. It is not changed.
        outputs: Names of nodes or tensors, such as "logits" or "top_k:1".

    Raises:
        UsageError: There are no outputs, or one names no node or no output of its node.
        DecodeError: A node that is needed has an input that names no node.

    Examples:
        >>> nodes = [{"name": "a"}, {"name": "b", "input": ["^a"]}, {"name": "c", "input": ["a:1"]}]
        >>> [node.name for node in prune(GraphDef(node=nodes), ["b"]).node]
        ['a', 'b']
    """
    source = _graphs.graph_def(graph)
    nodes = {node.name: node for node in source.node}
    definitions = Definitions(source)
    pending = [find_output(name, nodes, definitions)[0] for name in output_names(outputs)]
    needed = set(pending)
    while pending:
        node = nodes[pending.pop()]
        colocated = [name for name in _colocated(node) if name in nodes]
        for name in (*map(node_name, node.input[:]), *colocated):
            if name not in nodes:
                raise DecodeError(f"node {node.name!r} has the input {name!r}, which names no node")
            if name not in needed:
                needed.add(name)
                pending.append(name)

    result = GraphDef(version=source.version)
    for name, node in nodes.items():
        if name in needed:
            result.node.add().CopyFrom(node)
    for field in ("versions", "debug_info"):
        if source.HasField(field):
            getattr(result, field).CopyFrom(getattr(source, field))
    copy_needed_functions(source, result)
    return result


def output_names(outputs: str | Iterable[str]) -> list[str]:
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    if not names:
        raise UsageError("no outputs were given, so nothing of the graph would be left")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"an output is the name of a node or a tensor, not {type(name).__name__}")
    return names


def find_output(name: str, nodes: Mapping[str, NodeDef], definitions: Definitions) -> tuple[str, int]:
    """Return the node and the output number that a caller's name, such as "top_k:1", stands for."""
    source, port = _names.parse_edge(name, in_function=False)
    if source not in nodes:
        raise _no_such_node(source, nodes)
    number = port.number or 0 if port else 0
    if ":" in name and (outputs := definitions.outputs(nodes[source])) is not None:
        count = _arguments.count(outputs)
        if count is not None and number >= count:
            raise UsageError(f"there is no tensor {name!r}: the number of outputs of {source!r} is {count}")
    return source, number


def _no_such_node(name: str, known: Iterable[str]) -> UsageError:
    return UsageError(f"the graph has no node {name!r}{_names.suggestion(name, known)}")


def _colocated(node: NodeDef) -> list[str]:
    if _names.COLOCATION_ATTR not in node.attr:
        return []
    return list(filter(None, map(_names.colocated_name, node.attr[_names.COLOCATION_ATTR].list.s)))


def rename(graph: Graph, names: Mapping[str, str]) -> GraphDef:
    """Return a copy of a graph in which some nodes or library functions have new names.

    Every mention follows: data and control inputs, colocation, a function's results, and calls.
    All names change at once, so two can be swapped.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model. It is not changed.
        names: From old name to new. An old name is that of a node in the main graph, of a function, or
            "function/node" for a node inside a function.

    Raises:
        UsageError: An old name is unknown, or a new one is taken or is not allowed by TensorFlow.

    Examples:
        >>> graph = GraphDef(node=[{"name": "a"}, {"name": "b", "input": ["a:1", "^a"]}])
        >>> list(rename(graph, {"a": "image"}).node[1].input)
        ['image:1', '^image']
    """
    if not isinstance(names, Mapping):
        raise TypeError(f"names is a mapping from old names to new ones, not {type(names).__name__}")
    result = copy(_graphs.graph_def(graph))
    index = _NodeIndex(result)
    new_function_names: dict[str, str] = {}
    new_node_names: dict[str | None, dict[str, str]] = {}  # By function, with None for the main graph.
    for old, new in names.items():
        if not isinstance(new, str) or not _names.NODE_NAME.fullmatch(new) or new.startswith("_"):
            raise UsageError(
                f"{old!r} cannot be renamed to {new!r}: a name has letters, digits and the characters "
                "'._/-', and starts with a letter, a digit or a dot"
            )
        if old in index.functions and old not in index.main:
            new_function_names[old] = new
        else:
            function, node = index.find(old)
            if function is not None:
                new = new.removeprefix(f"{function}/")
            new_node_names.setdefault(function, {})[node.name] = new

    for function, new_names in new_node_names.items():
        if function is None:
            _require_distinct(index.main, new_names)
            _rename_nodes(result.node, new_names)
        else:
            _rename_nodes_of_function(index.functions[function], new_names)
    if new_function_names:
        _require_distinct([*index.functions, *_releases.find(None).ops], new_function_names)
        _rename_functions(result, new_function_names)
    return result


class _NodeIndex:
    """Finds a node of the main graph by its name, and one of a function as "function/node"."""

    def __init__(self, graph: GraphDef) -> None:
        self.main = {node.name: node for node in graph.node}
        self.functions = _graphs.functions(graph)
        self._in_functions: dict[str, tuple[str, NodeDef]] = {}

    def find(self, name: str) -> tuple[str | None, NodeDef]:
        """Return the name of the function that the node is in, if any, and the node."""
        if not isinstance(name, str):
            raise TypeError(f"the name of a node is a string, not {type(name).__name__}")
        name = name.removesuffix(":0")
        if name in self.main:
            return None, self.main[name]
        if not self._in_functions:
            for function_name, function in self.functions.items():
                for node in function.node_def:
                    self._in_functions[f"{function_name}/{node.name}"] = function_name, node
        if name not in self._in_functions:
            raise _no_such_node(name, [*self.main, *self.functions, *self._in_functions])
        return self._in_functions[name]


def _require_distinct(existing: Iterable[str], new_names: Mapping[str, str]) -> None:
    taken = set(existing).difference(new_names)
    for old, new in new_names.items():
        if new in taken:
            raise UsageError(f"{old!r} cannot be renamed to {new!r}, because that name is taken")
        taken.add(new)


def _rename_nodes(nodes: Iterable[NodeDef], new_names: Mapping[str, str]) -> None:
    for node in nodes:
        if node.name in new_names:
            node.name = new_names[node.name]
        for position, edge in enumerate(node.input[:]):
            if node_name(edge) in new_names:
                node.input[position] = _renamed_edge(edge, new_names)
        if _names.COLOCATION_ATTR in node.attr:
            groups = node.attr[_names.COLOCATION_ATTR].list.s
            for position, name in enumerate(map(_names.colocated_name, groups[:])):
                if name is not None and name in new_names:
                    groups[position] = _names.COLOCATION_PREFIX + new_names[name].encode()


def _renamed_edge(edge: str, new_names: Mapping[str, str]) -> str:
    old = node_name(edge)
    return edge.replace(old, new_names.get(old, old), 1)


def _rename_nodes_of_function(function: FunctionDef, new_names: Mapping[str, str]) -> None:
    arguments = [argument.name for argument in function.signature.input_arg]
    _require_distinct([*arguments, *(node.name for node in function.node_def)], new_names)
    _rename_nodes(function.node_def, new_names)
    for results in (function.ret, function.control_ret):
        for key, edge in list(results.items()):
            results[key] = _renamed_edge(edge, new_names)


def _rename_functions(graph: GraphDef, new_names: Mapping[str, str]) -> None:
    def renamed(name: str) -> str:
        return new_names.get(name, name)

    for node in _graphs.nodes(graph):
        node.op = renamed(node.op)
        for reference in function_references(node.attr.values()):
            reference.name = renamed(reference.name)
    for function in graph.library.function:
        function.signature.name = renamed(function.signature.name)
    for entry in graph.library.gradient:
        entry.function_name = renamed(entry.function_name)
        entry.gradient_func = renamed(entry.gradient_func)
    for registered in graph.library.registered_gradients:
        registered.gradient_func = renamed(registered.gradient_func)


def set_constant(graph: Graph, name: str, value: Any) -> GraphDef:
    """Return a copy of a graph in which one Const node has a new value.

    The value is cast to the node's dtype, by the rules of `tensors.from_numpy`. It may have a new shape.
    If the change could affect other shapes, those recorded in the graph are removed, and TensorFlow infers them.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model. It is not changed.
        name: A Const node of the main graph, or "function/node" for one inside a function.
        value: A TensorProto, or anything that `tensors.from_numpy` takes.

    Raises:
        UsageError: There is no such node, or it is not a Const.
        ValueError: A value would wrap, truncate or overflow in the node's dtype.
        TypeError: The values are of another kind, such as strings for a constant of numbers.

    Examples:
        >>> graph = GraphDef(node=[{"name": "scale", "op": "Const", "attr": {"dtype": {"type": "DT_FLOAT"}}}])
        >>> tensors.to_numpy(set_constant(graph, "scale", [2, 3]).node[0].attr["value"].tensor)
        array([2., 3.], dtype=float32)
    """
    result = copy(_graphs.graph_def(graph))
    index = _NodeIndex(result)
    function, node = index.find(name)
    if node.op != "Const":
        constants = [each.name for each in index.main.values() if each.op == "Const"]
        advice = "" if function else _names.suggestion(name, constants)
        raise UsageError(f"node {name!r} is a {node.op}, and only a Const has a value to set{advice}")
    stored = node.attr["value"].tensor
    dtype = node.attr["dtype"].type or stored.dtype
    if not dtype:
        raise DecodeError(f"constant {name!r} has no dtype")
    if isinstance(value, (Message, Builder)):
        value = tensors.to_numpy(value)
    with about(f"constant {name!r}"):
        tensor = tensors.from_numpy(value, dtype)

    # A value can decide shapes too, as the target of a Reshape does. A float can do so through a Cast or a Range.
    may_be_a_size = dtype in (DT_INT32, DT_INT64) or not {"Cast", "Range"}.isdisjoint(_graphs.used(result))
    if may_be_a_size or _shapes.partial(tensor.tensor_shape) != _shapes.partial(stored.tensor_shape):
        _forget_shapes(result)
    node.attr["dtype"].type = dtype
    stored.CopyFrom(tensor)
    return result


def _forget_shapes(graph: GraphDef) -> None:
    """TensorFlow refuses a recorded shape that contradicts its own, and trusts one of a branch or a loop."""
    for node in _graphs.nodes(graph):
        if "_output_shapes" in node.attr:
            del node.attr["_output_shapes"]
        if node.op in (*BRANCHING_OPS, *LOOP_OPS) and "output_shapes" in node.attr:
            # The attr stays, since without it TensorFlow assumes that a loop keeps the shapes of its inputs.
            for shape in node.attr["output_shapes"].list.shape:
                shape.CopyFrom(_shapes.to_proto(None))
    for function in graph.library.function:
        if "_input_shapes" in function.attr:
            del function.attr["_input_shapes"]
        for argument in function.arg_attr.values():
            if "_output_shapes" in argument.attr:
                del argument.attr["_output_shapes"]
