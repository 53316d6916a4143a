"""Walk a graph once, to find the faults in its structure and to gather its nodes into those that are alike.

What is left to check depends on the op list. It takes one look at each group, however large the graph is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tfproto.formats.ops import _graphs
from tfproto.formats.ops._edges import Edges
from tfproto.formats.ops._nodes import Node, Site, Usage
from tfproto.formats.ops._op_signature import Finding, sizing_attr
from tfproto.pb.tensorflow import AttrValue, FunctionDef, GraphDef, NodeDef


class Survey:
    def __init__(self, graph: GraphDef) -> None:
        self.library = _graphs.functions(graph)
        self.usages: dict[str, dict[object, Usage]] = defaultdict(dict)
        """By op."""
        self.faults: list[tuple[Finding, Site]] = []
        self._position = 0

        main = self._gather(graph.node, None)
        self.faults += Edges(main, None, Site(0)).faults
        for attr, _, site in _placeholders(main):
            message = f"attr {attr!r} is a placeholder, which only a function's nodes may have"
            self._fault(Finding("invalid_attr", message, attr), site)

        bodies = [(each, self._gather(each.node_def, each)) for each in graph.library.function]
        given = self._attrs_given_to_functions()
        for function, body in bodies:
            name = function.signature.name
            if function is not self.library[name] and function != self.library[name]:
                self._fault(Finding("function", "another function has the same name"), self.site_of(name))
            placeholders = _placeholders(body)
            if placeholders and name not in given:
                continue  # A template becomes a graph only when something calls it.
            self.faults += Edges(body, function, self.site_of(name)).faults
            bound = given.get(name, set()) | {attr.name for attr in function.signature.attr}
            for attr, placeholder, site in placeholders:
                if placeholder not in bound:
                    message = f"attr {attr!r} stands for {placeholder!r}, which the function is not given"
                    self._fault(Finding("invalid_attr", message, attr), site)
        for gradient in graph.library.gradient:
            for name in sorted({gradient.function_name, gradient.gradient_func} - self.library.keys()):
                message = f"the table of gradients names function {name!r}, which is not in the library"
                self._fault(Finding("unknown_function", message), Site(self._position))

    def site_of(self, function: str) -> Site:
        return Site(self._position, function)

    def _fault(self, finding: Finding, site: Site) -> None:
        self.faults.append((finding, site))

    def _gather(self, nodes: Iterable[NodeDef], function: FunctionDef | None) -> list[Node]:
        where = None if function is None else function.signature.name
        arguments = () if function is None else function.signature.input_arg
        lists = {each.name for each in arguments if sizing_attr(each)}
        body = []
        for node in nodes:
            op, inputs, values = node.op, node.input[:], node.attr
            site = Site(self._position, where, node.name, op)
            self._position += 1

            data = [name for name in inputs if not name.startswith("^")]
            if inputs[: len(data)] != data:
                self._fault(Finding("inputs", "a data input follows a control input"), site)
            # Within a function, `node:output` without an index, or an argument, can stand for many tensors.
            count: int | None = len(data)
            if function is not None and any(name.count(":") == 1 or name in lists for name in data):
                count = None

            attrs = {name: values[name] for name in sorted(values) if not name.startswith("_")}
            key = (count, *[_likeness(op, name, value) for name, value in attrs.items()])
            usage = self.usages[op].get(key)
            if usage is None:
                usage = self.usages[op][key] = Usage(attrs, count)
            usage.sites.append(site)
            colocated = values["_class"].list.s[:] if function is None and "_class" in values else []
            body.append(Node(site, inputs, colocated, usage))
        return body

    def _attrs_given_to_functions(self) -> dict[str, set[str]]:
        given: dict[str, set[str]] = {}
        for op, usages in self.usages.items():
            for usage in usages.values():
                if op in self.library:
                    given.setdefault(op, set()).update(usage.attrs)
                for value in usage.attrs.values():
                    for called in _graphs.functions_in(value):
                        given.setdefault(called.name, set()).update(called.attr)
        return given


def _likeness(op: str, name: str, value: AttrValue) -> object:
    if op == "Const" and name == "value" and value.HasField("tensor"):
        return name  # These may be large, no two need be equal, and a signature accepts any.
    return name, value.SerializeToString()


def _placeholders(body: list[Node]) -> list[tuple[str, str, Site]]:
    return [(*each, node.site) for node in body for each in node.usage.placeholders]
