"""Find each variable's value in the checkpoint, by following the model's own restore op."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tfproto.errors import DecodeError
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._shapes import PartialShape
from tfproto.formats.graphs._dataflow import Node, Tensor
from tfproto.formats.tensors import to_numpy

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_ASSIGN_OPS = ("Assign", "AssignVariableOp")
_RESTORE_OPS = ("Restore", "RestoreSlice", "RestoreV2")  # The inputs are a file, the keys, and their slices.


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


class Stored(NamedTuple):
    """Where a variable's value is in the checkpoint."""

    key: str
    part: tuple[slice, ...] = ()
    """For a partition of a larger variable: its range on each axis."""
    casts: bool = False
    """Whether the restore op casts the stored tensor, as it may for bfloat16."""
    reshapes: bool = False
    """Whether the restore op gives the stored tensor the variable's shape."""


def assigned_variable(node: Node) -> Variable | None:
    """Return the variable that a node assigns to, if it is a plain assignment."""
    if node.op not in _ASSIGN_OPS or len(node.inputs) != 2:
        return None
    target = _through_identities(node.inputs[0]).node
    return variable_of(target) if target.op in VARIABLE_OPS else None


def restored_variables(restoring: Iterable[Node]) -> dict[str, Stored]:
    """Given the nodes that the restore op needs, return where it reads each variable from, by name."""
    restored = {}
    strings: dict[Node, list[list[str]]] = {}  # One op often restores all variables.
    for node in restoring:
        variable = assigned_variable(node)
        if variable is None:
            continue
        value = _through_identities(node.inputs[1])
        conversion = value.node.op
        if conversion in ("Cast", "Reshape") and value.node.inputs:
            value = _through_identities(value.node.inputs[0])
        source = value.node
        if source.op not in _RESTORE_OPS or len(source.inputs) < 2:
            continue
        if source not in strings:
            strings[source] = [_strings(tensor) for tensor in source.inputs[1:]]
        keys, *others = strings[source]
        slices = others[0] if others else [""] * len(keys)
        if value.number < min(len(keys), len(slices)):
            key, part = keys[value.number], _part(slices[value.number])
            restored[variable.name] = Stored(key, part, conversion == "Cast", conversion == "Reshape")
    return restored


def _through_identities(tensor: Tensor) -> Tensor:
    seen = set()
    while tensor.node.op == "Identity" and tensor.node.inputs and tensor.node not in seen:
        seen.add(tensor.node)
        tensor = tensor.node.inputs[0]
    return tensor


def _strings(tensor: Tensor) -> list[str]:
    node = _through_identities(tensor).node
    if node.op != "Const" or "value" not in node.proto.attr:
        return []
    values = to_numpy(node.proto.attr["value"].tensor).flat
    return [value.decode(errors="surrogateescape") for value in values if isinstance(value, bytes)]


def _part(text: str) -> tuple[slice, ...]:
    """Parse a slice such as "4 2 0,2:-": the whole shape, and then `start,length` or `-` for each axis."""
    if not text:
        return ()
    part = []
    for axis in text.rpartition(" ")[2].split(":"):
        start, _, length = axis.partition(",")
        if axis == "-":
            part.append(slice(None))
        elif start.isdecimal() and length.isdecimal():
            part.append(slice(int(start), int(start) + int(length)))
        else:
            raise DecodeError(f"the restore op reads the slice {text!r}, which is malformed")
    return tuple(part)
