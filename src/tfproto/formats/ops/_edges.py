"""Follow the edges of the main graph or of one function."""

from __future__ import annotations

import graphlib

from tfproto.formats.ops import _arguments, _names
from tfproto.formats.ops._nodes import End, Finding, Link, Node, Site
from tfproto.pb.tensorflow import FunctionDef, OpDef


class Edges:
    """Finds the faults in names and edges that need no op list.

    Only an op list tells which outputs exist and what their dtypes are, so each data edge is also added to
    `links`, with the place of its reader, to be checked later.
    """

    def __init__(
        self, nodes: list[Node], function: FunctionDef | None, whole: Site, links: dict[Link, list[Site]]
    ) -> None:
        self.faults: list[tuple[Finding, Site]] = []
        self._links = links
        self._in_function = function is not None
        self._arguments: dict[str, OpDef.ArgDef] = {}
        self._nodes: dict[str, Node] = {}

        for argument in () if function is None else function.signature.input_arg:
            if argument.name in self._arguments:
                self.faults.append((Finding("function", f"two arguments are named {argument.name!r}"), whole))
            self._arguments[argument.name] = argument
        for node in nodes:
            self._add(node)
        self._follow_inputs(nodes)
        for node in nodes:
            if node.colocation:
                self._check_colocation(node)
        if function is not None:
            self._follow_results(function, whole)

    def _add(self, node: Node) -> None:
        name = node.site.node
        if name in self._nodes:
            self.faults.append((Finding("node_name", "another node has the same name"), node.site))
        elif name in self._arguments:
            self.faults.append((Finding("node_name", "an argument has the same name"), node.site))
        elif not _names.NODE_NAME.fullmatch(name):
            self.faults.append((Finding("node_name", "TensorFlow does not allow this name"), node.site))
        self._nodes.setdefault(name, node)

    def _follow_inputs(self, nodes: list[Node]) -> None:
        sources: dict[str, list[str]] = {}
        in_order = True  # If every node comes after its inputs, there is no cycle to look for.
        for site, inputs, _, group in nodes:
            before = []
            has_positions = group.input_count is not None
            for position, edge in enumerate(inputs):
                source = self._follow(edge, site, group, position if has_positions else None)
                if source is not None and not _closes_a_loop(source.op, site.op):
                    before.append(source.node)
                    in_order = in_order and source.position < site.position
            sources.setdefault(site.node, before)
        if not in_order:
            self._look_for_a_cycle(sources)

    def _look_for_a_cycle(self, sources: dict[str, list[str]]) -> None:
        try:
            graphlib.TopologicalSorter(sources).prepare()
        except graphlib.CycleError as error:
            first = min(self._nodes[name].site for name in error.args[1])
            self.faults.append((Finding("edge", "it depends on its own output"), first))

    def _check_colocation(self, node: Node) -> None:
        for name in map(_names.colocated_name, node.colocation):
            if name is not None and name not in self._nodes:
                message = f"it is to be placed with {name!r}, which names no node"
                self.faults.append((Finding("edge", message, _names.COLOCATION_ATTR), node.site))

    def _follow_results(self, function: FunctionDef, whole: Site) -> None:
        for position, output in enumerate(function.signature.output_arg):
            if output.name in function.ret:
                self._follow(function.ret[output.name], whole, output.type, position)
            else:
                message = f"nothing is returned for output {output.name!r}"
                self.faults.append((Finding("function", message), whole))
        for name in function.signature.control_output:
            if function.control_ret.get(name) not in self._nodes:
                self.faults.append((Finding("edge", f"control result {name!r} names no node"), whole))

    def _follow(self, edge: str, site: Site, reader: End, position: int | None) -> Site | None:
        """Check one edge, and return the node that it comes from, if it comes from one."""
        name, port = _names.parse_edge(edge, self._in_function)
        if name in self._arguments and (port is None or port.output is None):
            argument = self._arguments[name]
            if port is not None and port.number and not _arguments.is_list(argument):
                self._broken(edge, site, "indexes an argument that is one tensor")
            elif port is not None:
                self._links[argument.type, port, reader, position].append(site)
            return None

        source = self._nodes.get(name)
        if source is None:
            self._broken(edge, site, "names no node")
            return None
        if port is not None:
            if self._in_function and port.output is None:
                self._broken(edge, site, "does not name an output, as it must in a function")
                return None
            self._links[source.group, port, reader, position].append(site)
        return source.site

    def _broken(self, edge: str, site: Site, fault: str) -> None:
        role = "input" if site.node or site.op else "result"
        self.faults.append((Finding("edge", f"{role} {edge!r} {fault}"), site))


def _closes_a_loop(source: str, target: str) -> bool:
    return source in ("NextIteration", "RefNextIteration") and target in ("Merge", "RefMerge", "_XlaMerge")
