"""Check each node of a graph against the signature of its op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tfproto.formats._shared import _dtypes
from tfproto.formats.ops import _graphs
from tfproto.formats.ops._graphs import Graph, Ops
from tfproto.pb.tensorflow import AttrValue, FunctionDef, NodeDef, OpDef

Kind: TypeAlias = Literal[
    "unknown_op", "deprecated_op", "unknown_attr", "missing_attr", "invalid_attr", "inputs"
]

# From an attr's type to the field of AttrValue, or of its list, that holds it.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


@dataclass(frozen=True)
class Problem:
    """A reason why a runtime would refuse a node.

    Attributes:
        attr: The attr at fault, if it is one.
        function: The library function that the node is in, or None.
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
        return (
            f"node {self.node!r}{f' in function {self.function!r}' if self.function else ''}: {self.message}"
        )


def check(graph: Graph, op_list: Ops = None) -> list[Problem]:
    """Return what would stop a runtime from loading a graph, in any of its library functions too.

    Args:
        graph: A GraphDef, a MetaGraphDef or an opened model.
        op_list: The runtime's ops. By default `registry()`.
    """
    holder, graph = _graphs.holder(graph), _graphs.graph_def(graph)
    known, library, producer = _graphs.by_name(op_list), _graphs.functions(graph), graph.versions.producer
    signature_of = functools.cache(lambda name: _Signature(known[name]))
    producer_ops = functools.cache(lambda: _graphs.producer_ops(holder))

    problems = []
    for function, node in _graphs.nodes(graph):
        if node.op in library:
            continue
        findings: Any = [("unknown_op", None, f"op {node.op!r} is not registered", False)]
        if node.op in known:
            findings = signature_of(node.op).check(node, function, producer, producer_ops)
        where = function.signature.name if function else None
        problems += [Problem(kind, node.name, node.op, attr, where, *rest) for kind, attr, *rest in findings]
    return problems


class _Signature:
    def __init__(self, op: OpDef) -> None:
        self._op = op
        self._attrs = {attr.name: attr for attr in op.attr}
        self._required = [attr.name for attr in op.attr if not attr.HasField("default_value")]
        self._sizing_attrs = [argument.number_attr or argument.type_list_attr for argument in op.input_arg]

    def check(
        self,
        node: NodeDef,
        function: FunctionDef | None,
        producer: int,
        producer_ops: Callable[[], dict[str, OpDef]],
    ) -> Iterator[tuple[Kind, str | None, str, bool]]:
        op, values = self._op, dict(node.attr.items())
        if op.HasField("deprecation") and producer >= op.deprecation.version:
            since = (
                f"was removed in graph version {op.deprecation.version}, and this graph is version {producer}"
            )
            yield (
                "deprecated_op",
                None,
                f"op {op.name!r} is deprecated: it {since}. {op.deprecation.explanation}",
                False,
            )
        unusable = set()
        for name in sorted(values):
            if name.startswith("_"):
                continue
            if name not in self._attrs:
                mendable = _graphs.is_default(producer_ops().get(op.name, op), name, values[name])
                advice = (
                    "it has its default value, so stripping defaults mends this"
                    if mendable
                    else "the node relies on it"
                )
                yield "unknown_attr", name, f"op {op.name!r} has no attr {name!r}; {advice}", mendable
            elif values[name].HasField("placeholder"):
                unusable.add(name)
            elif fault := _attr_fault(self._attrs[name], values[name]):
                unusable.add(name)
                yield "invalid_attr", name, f"attr {name!r} of op {op.name!r} {fault}", False
        for name in self._required:
            if name not in values:
                unusable.add(name)
                yield "missing_attr", name, f"attr {name!r} is missing, and op {op.name!r} requires it", False

        inputs = node.input[:]
        data = [name for name in inputs if not name.startswith("^")]
        if inputs[: len(data)] != data:
            yield "inputs", None, "a data input follows a control input", False
        if unusable.isdisjoint(self._sizing_attrs):
            wanted = sum(self._length(name, values) for name in self._sizing_attrs)
            if len(data) != wanted and not (function and _may_name_lists(data, function)):
                yield (
                    "inputs",
                    None,
                    f"op {op.name!r} takes {wanted} inputs here, but the node has {len(data)}",
                    False,
                )

    def _length(self, name: str, values: dict[str, AttrValue]) -> int:
        if name not in self._attrs:
            return 1
        value = values.get(name, self._attrs[name].default_value)
        return value.i if self._attrs[name].type == "int" else len(value.list.type)


def _may_name_lists(inputs: list[str], function: FunctionDef) -> bool:
    """Within a function, `node:output` without an index, or an argument, can stand for many tensors."""
    lists = {each.name for each in function.signature.input_arg if each.number_attr or each.type_list_attr}
    return any(name.count(":") == 1 or name in lists for name in inputs)


def _attr_fault(attr: OpDef.AttrDef, value: AttrValue) -> str | None:
    is_list = attr.type.startswith("list(")
    element = attr.type[5:-1] if is_list else attr.type
    field, held = _FIELDS.get(element, element), value.WhichOneof("value")
    if is_list:  # Early graphs leave an empty list unset.
        right = held in ("list", None) and all(each.name == field for each, _ in value.list.ListFields())
    else:
        right = held == field
    if not right:
        return f"must be of type {attr.type}"
    items = getattr(value.list, field, ()) if is_list else [getattr(value, field)]
    if (
        attr.has_minimum
        and (is_list or field == "i")
        and (size := len(items) if is_list else value.i) < attr.minimum
    ):
        return f"{'has length' if is_list else 'is'} {size}, below its minimum of {attr.minimum}"
    if field in ("type", "s") and attr.HasField("allowed_values"):
        allowed = getattr(attr.allowed_values.list, field)
        for item in items:
            if item not in allowed:
                return f"is {_spell(item)}, which is not among the allowed: {', '.join(map(_spell, allowed))}"
    if field == "type" and not all(0 < item <= 100 for item in items):
        return "is not a valid dtype"
    return None


def _spell(item: int | bytes) -> str:
    if isinstance(item, bytes):
        return repr(item.decode(errors="backslashreplace"))
    dtype = _dtypes.BY_NUMBER.get(item)
    return dtype.name + "_ref" * (dtype.number != item) if dtype else f"dtype {item}"
