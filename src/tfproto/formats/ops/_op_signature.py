"""Check a node against the signature of its op, or of the function that it calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from tfproto.formats._arrays import _dtypes
from tfproto.pb.tensorflow import AttrValue, OpDef

Kind: TypeAlias = Literal[
    "unknown_op",
    "deprecated_op",
    "unknown_attr",
    "missing_attr",
    "invalid_attr",
    "inputs",
    "unknown_function",
    "node_name",
    "edge",
    "function",
    "version",
]

# From an attr's type to the field of AttrValue, or of its list, that holds it.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
ANY_DTYPE = 100  # Reference types come after this, and no attr may hold one.


class Finding(NamedTuple):
    """A problem, apart from where it is."""

    kind: Kind
    message: str
    attr: str | None = None
    mendable: bool = False


class OpSignature:
    def __init__(self, op: OpDef, noun: str = "op") -> None:
        self.op = op
        self.title = f"{noun} {op.name!r}"
        self.attrs = {attr.name: attr for attr in op.attr}
        self.required = [attr.name for attr in op.attr if not attr.HasField("default_value")]
        self._inputs = [sizing_attr(argument) for argument in op.input_arg]
        self.outputs = {argument.name: sizing_attr(argument) for argument in op.output_arg}

    def check_attrs(self, values: dict[str, AttrValue], last_dtype: int) -> Iterator[Finding]:
        """Check the attrs that the op has. Whether it matters that a node has others is for the caller to say."""
        for name, value in values.items():
            if name not in self.attrs or value.HasField("placeholder"):
                continue
            if fault := _attr_fault(self.attrs[name], value, last_dtype):
                yield Finding("invalid_attr", f"attr {name!r} of {self.title} {fault}", name)
        for name in self.required:
            if name not in values:
                yield Finding("missing_attr", f"attr {name!r} is missing, and {self.title} requires it", name)

    def input_count(self, values: dict[str, AttrValue]) -> int | None:
        return self._count(self._inputs, values)

    def output_count(self, values: dict[str, AttrValue], output: str | None = None) -> int | None:
        """Return how many tensors one output, or all, stand for, or None if the attrs do not tell."""
        return self._count(self.outputs.values() if output is None else [self.outputs[output]], values)

    def _count(self, sizing_attrs: Iterable[str], values: dict[str, AttrValue]) -> int | None:
        count = 0
        for name in sizing_attrs:
            attr = self.attrs.get(name)
            if attr is None:
                count += 1
                continue
            if name not in values and name in self.required:
                return None
            value = values.get(name, attr.default_value)
            if _attr_fault(attr, value):
                return None
            count += value.i if attr.type == "int" else len(value.list.type)
        return count


def sizing_attr(argument: OpDef.ArgDef) -> str:
    """Return the attr that makes an argument a list, or an empty string."""
    return argument.number_attr or argument.type_list_attr


def _attr_fault(attr: OpDef.AttrDef, value: AttrValue, last_dtype: int = ANY_DTYPE) -> str | None:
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
    if attr.has_minimum and is_list and len(items) < attr.minimum:
        return f"has length {len(items)}, below its minimum of {attr.minimum}"
    if attr.has_minimum and held == "i" and value.i < attr.minimum:
        return f"is {value.i}, below its minimum of {attr.minimum}"
    if field in ("type", "s") and attr.HasField("allowed_values"):
        allowed = getattr(attr.allowed_values.list, field)
        for item in items:
            if item not in allowed:
                return f"is {_spell(item)}, which is not among the allowed: {', '.join(map(_spell, allowed))}"
    if field == "type":
        for item in items:
            if not 0 < item <= ANY_DTYPE:
                return "is not a valid dtype"
            if item > last_dtype:
                return f"is {_spell(item)}, which this release does not have"
    return None


def _spell(item: int | bytes) -> str:
    if isinstance(item, bytes):
        return repr(item.decode(errors="backslashreplace"))
    dtype = _dtypes.BY_NUMBER.get(item)
    if dtype is None:
        return f"dtype {item}"
    return dtype.name if dtype.number == item else f"{dtype.name}_ref"
