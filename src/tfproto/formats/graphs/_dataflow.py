"""A graph as linked Python objects, which freezing rewrites without copying any message that it leaves alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfproto._wire._foreign import copy
from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._shapes import PartialShape
from tfproto.pb.tensorflow import NodeDef

BRANCHING_OPS = ("If", "StatelessIf", "Case", "StatelessCase")
LOOP_OPS = ("While", "StatelessWhile")
LOOP_BACK_EDGES = ("NextIteration", "RefNextIteration")


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One node. The name and the inputs in `proto` are stale, and `proto` may belong to the caller's model."""

    name: str
    """The name that it would like. Writing adds a number if another node has it."""
    proto: NodeDef
    inputs: list[Tensor] = field(default_factory=list)
    controls: list[Node] = field(default_factory=list)
    function: str | None = None
    """The library function that it comes from."""
    only_reads: bool = False
    """Whether its only effect was to read variables. Those are now constants, so nothing need wait for it."""
    custom_outputs: list[str] = field(default_factory=list)
    """For an op without a definition: the outputs that its function names, such as `y:0`, in any order."""

    @classmethod
    def new(cls, name: str, op: str, inputs: Iterable[Tensor] = (), **attrs: Any) -> Node:
        """Make a node. Each attr is an AttrValue, or a dict of its fields."""
        return cls(name, NodeDef(op=op, attr=attrs), list(inputs))

    @property
    def op(self) -> str:
        return self.proto.op

    def become(self, op: str, **attrs: Any) -> None:
        """Change the op and all the attrs, and keep the edges."""
        self.proto = NodeDef(op=op, attr=attrs)

    def editable(self) -> NodeDef:
        """Return a copy of `proto`, which takes its place."""
        self.proto = copy(self.proto)
        return self.proto

    def __str__(self) -> str:
        place = f" in function {self.function!r}" if self.function else ""
        return f"node {self.name!r} ({self.op}){place}"


class Tensor(NamedTuple):
    """One output of a node, counted among all its outputs."""

    node: Node
    number: int = 0


class Body(NamedTuple):
    """What running a function gives: its results, and the nodes that run for their effects alone."""

    results: list[Tensor]
    effects: list[Node]

    def roots(self) -> list[Node]:
        return [*(tensor.node for tensor in self.results), *self.effects]


@dataclass(frozen=True)
class Variable:
    name: str
    """Its shared name if it has one, since all nodes with one shared name stand for the same variable."""
    node: str
    dtype: int
    shape: PartialShape
    is_resource: bool
    """Whether nodes pass a handle to it. Otherwise it is a reference variable of TensorFlow 1."""


def variable_of(node: Node) -> Variable:
    """Describe the variable that a node stands for."""
    attrs = node.proto.attr
    if "dtype" not in attrs:
        raise DecodeError(f"{node} has no dtype")
    shared_name = attrs["shared_name"].s.decode(errors="replace") if "shared_name" in attrs else ""
    # In the oldest op, Variable, a scalar shape may also mean an unknown one.
    has_shape = "shape" in attrs and (node.op != "Variable" or attrs["shape"].shape.dim)
    shape = _shapes.partial(attrs["shape"].shape) if has_shape else None
    return Variable(shared_name or node.name, node.name, attrs["dtype"].type, shape, node.op == "VarHandleOp")


def identity(name: str, tensor: Tensor, dtype: int) -> Node:
    return Node.new(name, "Identity", [tensor], T={"type": dtype})


def cannot_freeze(node: Node, reason: str) -> UnsupportedError:
    return UnsupportedError(f"cannot freeze {node}: {reason}")


def needed_nodes(roots: Iterable[Node], prepare: Callable[[Node], None] | None = None) -> list[Node]:
    """Return the roots and all that they depend on, each after its inputs apart from a loop's back edge.

    `prepare` is called once for each node, and may change its edges before they are followed.
    """

    def sources(node: Node) -> Iterator[Node]:
        if prepare is not None:
            prepare(node)
        return iter([*(tensor.node for tensor in node.inputs), *node.controls])

    order: list[Node] = []
    seen: set[Node] = set()
    starts = list(roots)
    for start in starts:  # The list grows, by each back edge that is met.
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, sources(start))]
        while stack:
            node, remaining = stack[-1]
            source = next(remaining, None)
            if source is None:
                order.append(node)
                stack.pop()
            elif source.op in LOOP_BACK_EDGES:
                starts.append(source)
            elif source not in seen:
                seen.add(source)
                stack.append((source, sources(source)))
    return order
