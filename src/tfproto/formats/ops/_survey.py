"""Walk a graph once, to find the faults in its structure and to gather its nodes and edges into groups.

What is left to check depends on the op list. That takes one look at each group, however large the graph is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from tfproto.formats.ops import _arguments, _graphs
from tfproto.formats.ops._edges import Edges
from tfproto.formats.ops._names import COLOCATION_ATTR
from tfproto.formats.ops._nodes import Finding, Link, Node, NodeGroup, Site
from tfproto.pb.tensorflow import AttrValue, FunctionDef, GraphDef, NodeDef


class Survey:
    """What one walk finds.

    Attributes:
        library: The graph's functions, by name.
        groups: The groups of alike nodes, by op.
        links: The groups of alike data edges, each with the places of its readers.
        faults: What is wrong whatever the op list.
    """

    def __init__(self, graph: GraphDef) -> None:
        self.library = _graphs.functions(graph)
        self.groups: dict[str, list[NodeGroup]] = {}
        self.links: dict[Link, list[Site]] = defaultdict(list)
        self.faults: list[tuple[Finding, Site]] = []
        self._groups_by_key: dict[object, NodeGroup] = {}
        self._position = 0

        self._check_main_graph(self._read(graph.node, None))
        bodies = [(function, self._read(function.node_def, function)) for function in graph.library.function]
        given = self._attrs_given_to_functions()
        for function, nodes in bodies:
            self._check_function(function, nodes, given.get(function.signature.name))
        for gradient in graph.library.gradient:
            for name in sorted({gradient.function_name, gradient.gradient_func} - self.library.keys()):
                message = f"the table of gradients names function {name!r}, which is not in the library"
                self.faults.append((Finding("unknown_function", message), Site(self._position)))

    def site_of(self, function: str) -> Site:
        return Site(self._position, function)

    def _read(self, protos: Iterable[NodeDef], function: FunctionDef | None) -> list[Node]:
        function_name = None if function is None else function.signature.name
        arguments = () if function is None else function.signature.input_arg
        list_arguments = {each.name for each in arguments if _arguments.is_list(each)}
        nodes = []
        for proto in protos:
            op, inputs, values = proto.op, proto.input[:], proto.attr
            site = Site(self._position, function_name, proto.name, op)
            self._position += 1

            data = [name for name in inputs if name[:1] != "^"]
            if len(data) < len(inputs) and inputs[: len(data)] != data:
                self.faults.append((Finding("inputs", "a data input follows a control input"), site))
            # Within a function, `node:output` without an index, or an argument, can stand for many tensors.
            input_count: int | None = len(data)
            if function is not None and any(name.count(":") == 1 or name in list_arguments for name in data):
                input_count = None

            group = self._group(op, values, input_count)
            group.sites.append(site)
            # In a function, colocation may name a node of the graph that it was traced in.
            has_colocation = function is None and COLOCATION_ATTR in values
            nodes.append(
                Node(site, inputs, values[COLOCATION_ATTR].list.s[:] if has_colocation else [], group)
            )
        return nodes

    def _group(self, op: str, values: Mapping[str, AttrValue], input_count: int | None) -> NodeGroup:
        # An attr that starts with an underscore is a note for the runtime, which no op declares.
        names = sorted([name for name in values if name[:1] != "_"])
        contents: list[object] = []
        for name in names:
            value = values[name]
            if op == "Const" and name == "value" and value.HasField("tensor"):
                contents.append(value.tensor.dtype)  # The values may be large, and no check looks at them.
            else:
                contents.append(value.SerializeToString())
        key = (op, input_count, *names, *contents)
        group = self._groups_by_key.get(key)
        if group is None:
            group = self._groups_by_key[key] = NodeGroup(
                op, {name: values[name] for name in names}, input_count
            )
            self.groups.setdefault(op, []).append(group)
        return group

    def _check_main_graph(self, nodes: list[Node]) -> None:
        self.faults += Edges(nodes, None, Site(0), self.links).faults
        for site, attr, _ in _placeholders(nodes):
            message = f"attr {attr!r} is a placeholder, which only a function's nodes may have"
            self.faults.append((Finding("invalid_attr", message, attr), site))

    def _check_function(self, function: FunctionDef, nodes: list[Node], given: set[str] | None) -> None:
        """`given` has the attrs that the function's callers give it, or is None if it has no caller."""
        name = function.signature.name
        if function is not self.library[name] and function != self.library[name]:
            self.faults.append(
                (Finding("function", "another function has the same name"), self.site_of(name))
            )
        placeholders = list(_placeholders(nodes))
        if placeholders and given is None:
            return  # A template becomes a graph only when something calls it.
        self.faults += Edges(nodes, function, self.site_of(name), self.links).faults
        bound = {attr.name for attr in function.signature.attr}.union(given or ())
        for site, attr, placeholder in placeholders:
            if placeholder not in bound:
                message = f"attr {attr!r} stands for {placeholder!r}, which the function is not given"
                self.faults.append((Finding("invalid_attr", message, attr), site))

    def _attrs_given_to_functions(self) -> dict[str, set[str]]:
        given: dict[str, set[str]] = {}
        for group in self._groups_by_key.values():
            if group.op in self.library:
                given.setdefault(group.op, set()).update(group.attrs)
            for value in group.attrs.values():
                for called in _graphs.functions_in(value):
                    given.setdefault(called.name, set()).update(called.attr)
        return given


def _placeholders(nodes: list[Node]) -> Iterator[tuple[Site, str, str]]:
    """Yield each attr that is a placeholder, with its node and the name that it stands for."""
    for node in nodes:
        for attr, placeholder in node.group.placeholders.items():
            yield node.site, attr, placeholder
