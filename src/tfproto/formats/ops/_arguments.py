"""The tensors that a node takes and gives, as its op's arguments and its attrs decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tfproto.formats.ops._names import Port
from tfproto.pb.tensorflow import AttrValue, OpDef

REFERENCE = 100
"""A reference dtype, such as that of a TensorFlow 1 variable, is its base plus this."""
UNKNOWN = 0
"""DT_INVALID, which here stands for a dtype that the attrs do not tell."""


class Argument(NamedTuple):
    """One input or output argument of an op, which may stand for a list of tensors."""

    name: str
    length: int | None
    """How many tensors it stands for, or None if the attrs do not tell."""
    dtypes: Sequence[int]
    """One dtype for each tensor, or one for them all."""

    def dtype(self, number: int) -> int:
        return self.dtypes[number if len(self.dtypes) > 1 else 0]


def resolve(op: OpDef, declared: Iterable[OpDef.ArgDef], attrs: Mapping[str, AttrValue]) -> list[Argument]:
    """Return an op's input or output arguments, as they are for a node that has these attrs."""
    arguments = []
    for argument in declared:
        length: int | None = 1
        dtypes: list[int] = [argument.type]
        if argument.type_list_attr:
            value = _value(op, argument.type_list_attr, attrs)
            dtypes = list(value.list.type)
            length = len(dtypes) if value.WhichOneof("value") == "list" else None
        elif argument.type_attr:
            dtypes = [_value(op, argument.type_attr, attrs).type]
        if argument.number_attr:
            value = _value(op, argument.number_attr, attrs)
            length = value.i if value.HasField("i") and value.i >= 0 else None
        if argument.is_ref:
            dtypes = [dtype + REFERENCE if dtype else UNKNOWN for dtype in dtypes]
        arguments.append(Argument(argument.name, length, dtypes))
    return arguments


def _value(op: OpDef, name: str, attrs: Mapping[str, AttrValue]) -> AttrValue:
    if name not in attrs:
        return next((attr.default_value for attr in op.attr if attr.name == name), AttrValue())
    if attrs[name].WhichOneof("value") is None:  # Early graphs leave an empty list unset.
        return AttrValue(list={})
    return attrs[name]


def is_list(argument: OpDef.ArgDef) -> bool:
    return bool(argument.number_attr or argument.type_list_attr)


def count(arguments: Iterable[Argument]) -> int | None:
    """Return how many tensors the arguments stand for, or None if that is not known."""
    total = 0
    for argument in arguments:
        if argument.length is None:
            return None
        total += argument.length
    return total


def locate(arguments: Iterable[Argument], position: int) -> tuple[Argument, int] | None:
    """Return the argument that holds the tensor at a position among them all, and its number in there."""
    for argument in arguments:
        if argument.length is None:
            return None
        if position < argument.length:
            return argument, position
        position -= argument.length
    return None


def positions(arguments: Iterable[Argument], port: Port) -> range:
    """Return the positions, among all the tensors, of those that an edge in a function takes, if it has any."""
    start = 0
    for argument in arguments:
        if argument.length is None:
            break
        if argument.name == port.output:
            whole = range(start, start + argument.length)
            return whole if port.number is None else whole[port.number : port.number + 1]
        start += argument.length
    return range(0)


def dtype_at(arguments: Iterable[Argument], position: int) -> int:
    place = locate(arguments, position)
    return UNKNOWN if place is None else place[0].dtype(place[1])
