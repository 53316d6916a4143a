"""What would stop one runtime from loading a graph."""

from __future__ import annotations

from dataclasses import dataclass

from tfproto.formats.ops import _graphs, _releases
from tfproto.formats.ops._graphs import Graph, Ops
from tfproto.formats.ops._nodes import Kind
from tfproto.formats.ops._runtime import Checker


@dataclass(frozen=True)
class Problem:
    """A reason why a runtime would refuse a graph.

    Attributes:
        kind: What sort of problem it is, such as "unknown_op".
        node: The node's name. It is empty for a problem of a whole function or graph.
        op: The node's op, or empty likewise.
        attr: The attr at fault, if it is one.
        function: The library function that the problem is in, or None.
        message: What is wrong, in words.
        mendable: Whether `strip_default_attrs` removes the cause.
    """

    kind: Kind
    node: str
    op: str
    attr: str | None
    function: str | None
    message: str
    mendable: bool = False

    def __str__(self) -> str:
        places = []
        if self.node or self.op:
            places.append(f"node {self.node!r}")
        if self.function:
            places.append(f"function {self.function!r}")
        return f"{' in '.join(places) or 'the graph'}: {self.message}"


def check(graph: Graph, op_list: Ops = None, *, release: str | None = None) -> list[Problem]:
    """Return what would stop a runtime from loading a graph, in any of its library functions too.

    `scope` tells what is and is not checked.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model.
        op_list: The ops of a runtime of your own.
        release: One of `releases()`, instead. With neither, the newest release is meant.

    Raises:
        ValueError: The release is unknown, or an op list is given too.

    Examples:
        >>> from tfproto import GraphDef
        >>> graph = GraphDef(node=[{"name": "none", "op": "DummyMemoryCache"}])
        >>> check(graph)
        []
        >>> print(*check(graph, release="2.1"))
        node 'none': op 'DummyMemoryCache' is not registered
    """
    runtime = _release(op_list, release)
    if op_list is None:
        ops = _releases.find(release).ops
    else:
        ops = {name: op.SerializeToString() for name, op in _graphs.op_defs(op_list).items()}
    checker = Checker(_graphs.holder(graph))
    problems = []
    for finding, sites in (*checker.check(ops, runtime), *checker.faults):
        for site in sites:
            kind, message, attr, mendable = finding
            problems.append(
                (site.position, Problem(kind, site.node, site.op, attr, site.function, message, mendable))
            )
    problems.sort(key=lambda pair: pair[0])
    return [problem for _, problem in problems]


def scope(op_list: Ops = None, *, release: str | None = None) -> tuple[list[str], list[str]]:
    """Return what `check` examines when given the same arguments, and what it does not.

    The arguments and errors are as for `check`.

    Examples:
        >>> checked, not_checked = scope(release="2.4")
        >>> not_checked
        ['kernels', 'devices', 'shapes', 'variables']
    """
    checked = ["ops", "attrs", "input counts", "node names", "edges", "dtypes", "function calls"]
    not_checked = ["kernels", "devices", "shapes", "variables"]
    if _release(op_list, release) is None:
        return checked, [*not_checked, "graph version"]
    return [*checked, "graph version"], not_checked


def _release(op_list: Ops, release: str | None) -> _releases.Release | None:
    if op_list is None:
        return _releases.find(release)
    if release is not None:
        raise ValueError("give an op list or a release, not both")
    if isinstance(op_list, str):
        raise TypeError(f"op_list must be an OpList; for a release, pass release={op_list!r}")
    return None
