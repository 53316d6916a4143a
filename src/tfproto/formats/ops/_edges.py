"""Follow the edges of the main graph or of one function."""

from __future__ import annotations

import graphlib
import re

from tfproto.formats.ops._nodes import Node, Port, Site
from tfproto.formats.ops._op_signature import Finding, sizing_attr
from tfproto.pb.tensorflow import FunctionDef

# A leading underscore is TensorFlow's own, in the graphs that it has rewritten.
_NODE_NAME = re.compile(r"[A-Za-z0-9._][A-Za-z0-9._/-]*(>[A-Za-z0-9.][A-Za-z0-9._/-]*)*")
_INDEXED = re.compile(r"(.+):([0-9]{1,18})", re.DOTALL)
_FIRST = Port(None, 0)


class Edges:
    """Collects `faults`, and notes in each Usage which outputs are read, since only an op list tells which exist."""

    def __init__(self, body: list[Node], function: FunctionDef | None, whole: Site) -> None:
        self.faults: list[tuple[Finding, Site]] = []
        self._in_function = function is not None
        self._arguments: dict[str, bool] = {}  # Whether each is a list.
        for argument in () if function is None else function.signature.input_arg:
            if argument.name in self._arguments:
                self.faults.append((Finding("function", f"two arguments are named {argument.name!r}"), whole))
            self._arguments[argument.name] = bool(sizing_attr(argument))
        self._nodes: dict[str, Node] = {}
        for node in body:
            self._add(node)
        self._follow_inputs(body)
        if function is not None:
            self._follow_results(function, whole)

    def _add(self, node: Node) -> None:
        name = node.site.node
        if name in self._nodes:
            self.faults.append((Finding("node_name", "another node has the same name"), node.site))
        elif name in self._arguments:
            self.faults.append((Finding("node_name", "an argument has the same name"), node.site))
        elif not _NODE_NAME.fullmatch(name):
            self.faults.append((Finding("node_name", "TensorFlow does not allow this name"), node.site))
        self._nodes.setdefault(name, node)

    def _follow_inputs(self, body: list[Node]) -> None:
        sources: dict[str, list[str]] = {}
        in_order = True  # If every node comes after its inputs, there is no cycle to look for.
        for site, inputs, colocated, _ in body:
            before = []
            for edge in inputs:
                source = self._follow(edge, site, "input")
                if source is not None and not _closes_a_loop(source.op, site.op):
                    before.append(source.node)
                    in_order = in_order and source.position < site.position
            sources.setdefault(site.node, before)
            for group in colocated:
                name = group.removeprefix(b"loc:@").decode(errors="replace")
                if group.startswith(b"loc:@") and name not in self._nodes:
                    message = f"it is to be placed with {name!r}, which names no node"
                    self.faults.append((Finding("edge", message, "_class"), site))
        if not in_order:
            try:
                graphlib.TopologicalSorter(sources).prepare()
            except graphlib.CycleError as error:
                first = min(self._nodes[name].site for name in error.args[1])
                self.faults.append((Finding("edge", "it depends on its own output"), first))

    def _follow_results(self, function: FunctionDef, whole: Site) -> None:
        for output in function.signature.output_arg:
            if output.name in function.ret:
                self._follow(function.ret[output.name], whole, "result")
            else:
                message = f"nothing is returned for output {output.name!r}"
                self.faults.append((Finding("function", message), whole))
        for name in function.signature.control_output:
            if function.control_ret.get(name) not in self._nodes:
                self.faults.append((Finding("edge", f"control result {name!r} names no node"), whole))

    def _follow(self, edge: str, reader: Site, role: str) -> Site | None:
        """Return the node that an edge comes from, if it comes from one."""
        name, port = _parse(edge, self._in_function)
        source = self._nodes.get(name)
        if name in self._arguments and (port is None or port.output is None):
            if port is None or not port.number or self._arguments[name]:
                return None
            fault = "indexes an argument that is one tensor"
        elif source is None:
            fault = "names no node"
        elif self._in_function and port is not None and port.output is None:
            fault = "does not name an output, as it must in a function"
        else:
            if port is not None:
                source.usage.readers[port].append(reader)
            return source.site
        self.faults.append((Finding("edge", f"{role} {edge!r} {fault}"), reader))
        return None


def _closes_a_loop(source: str, target: str) -> bool:
    return source in ("NextIteration", "RefNextIteration") and target in ("Merge", "RefMerge", "_XlaMerge")


def _parse(edge: str, in_function: bool) -> tuple[str, Port | None]:
    """Split `^node`, which takes no output, `name` or `name:1`; in a function also `node:output` or `node:output:1`."""
    if edge.startswith("^"):
        return edge[1:], None
    match = _INDEXED.fullmatch(edge) if ":" in edge else None
    if not in_function:
        return (match[1], Port(None, int(match[2]))) if match else (edge, _FIRST)
    name, _, output = (match[1] if match else edge).partition(":")
    return name, Port(output or None, int(match[2]) if match else None)
