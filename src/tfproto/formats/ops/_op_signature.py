"""Check a node's attrs against the signature of its op, or of the function that it calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tfproto.formats._arrays import _dtypes
from tfproto.formats.ops import _arguments
from tfproto.formats.ops._arguments import Argument
from tfproto.formats.ops._nodes import Finding
from tfproto.pb.tensorflow import AttrValue, OpDef

# From an attr's type to the field of AttrValue, or of its list, that holds it. The other types name their fields.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
ANY_DTYPE = _arguments.REFERENCE
"""The last dtype, where a release does not limit it. No attr may hold a reference dtype."""


class OpSignature:
    def __init__(self, op: OpDef, noun: str = "op") -> None:
        self.op = op
        self.title = f"{noun} {op.name!r}"
        self.attrs = {attr.name: attr for attr in op.attr}
        self.required = [attr.name for attr in op.attr if not attr.HasField("default_value")]

    def check_attrs(self, values: Mapping[str, AttrValue], last_dtype: int) -> Iterator[Finding]:
        """Check the attrs that the op has. Whether it matters that a node has others is for the caller to say."""
        for name, value in values.items():
            if name not in self.attrs or value.HasField("placeholder"):
                continue
            if fault := _attr_fault(self.attrs[name], value, last_dtype):
                yield Finding("invalid_attr", f"attr {name!r} of {self.title} {fault}", name)
        for name in self.required:
            if name not in values:
                yield Finding("missing_attr", f"attr {name!r} is missing, and {self.title} requires it", name)

    def arguments(self, values: Mapping[str, AttrValue]) -> tuple[list[Argument], list[Argument]]:
        """Return a node's inputs and outputs. A faulty attr leaves them unknown, so it is reported only once."""
        sound = dict(values)
        for finding in self.check_attrs(values, ANY_DTYPE):
            sound[str(finding.attr)] = AttrValue(placeholder="unknown")
        inputs = _arguments.resolve(self.op, self.op.input_arg, sound)
        return inputs, _arguments.resolve(self.op, self.op.output_arg, sound)


def _attr_fault(attr: OpDef.AttrDef, value: AttrValue, last_dtype: int) -> str | None:
    is_list = attr.type.startswith("list(")
    element = attr.type.removeprefix("list(").removesuffix(")")
    field, held = _FIELDS.get(element, element), value.WhichOneof("value")
    if is_list:  # Early graphs leave an empty list unset.
        has_type = held in ("list", None) and all(each.name == field for each, _ in value.list.ListFields())
    else:
        has_type = held == field
    if not has_type:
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
                return f"is {spell(item)}, which is not among the allowed: {', '.join(map(spell, allowed))}"
    if field == "type":
        for item in items:
            if not 0 < item <= ANY_DTYPE:
                return "is not a valid dtype"
            if item > last_dtype:
                return f"is {spell(item)}, which this release does not have"
    return None


def spell(item: int | bytes) -> str:
    """Write a dtype or a string attr for people."""
    if isinstance(item, bytes):
        return repr(item.decode(errors="backslashreplace"))
    dtype = _dtypes.BY_NUMBER.get(item)
    if dtype is None:
        return f"dtype {item}"
    return dtype.name if dtype.number == item else f"{dtype.name}_ref"
