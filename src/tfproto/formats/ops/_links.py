"""Check a data edge against the definitions of the ops at its two ends."""

from __future__ import annotations

from typing import NamedTuple

from tfproto.formats.ops import _arguments
from tfproto.formats.ops._arguments import REFERENCE, UNKNOWN, Argument
from tfproto.formats.ops._names import Port
from tfproto.formats.ops._nodes import Finding
from tfproto.formats.ops._op_signature import spell


class Resolved(NamedTuple):
    """The tensors that a group of nodes takes and gives, under one definition of their op."""

    title: str
    inputs: list[Argument]
    outputs: list[Argument]


def check_link(
    source: Resolved | int, port: Port, reader: Resolved | int, position: int | None
) -> Finding | None:
    """Each end is a node, or else just a dtype: that of a function's argument or result, or UNKNOWN."""
    if isinstance(source, int):
        given, origin = source, "the function's argument"
    elif fault := _port_fault(source, port):
        return Finding("edge", f"it reads {fault}")
    else:
        given, origin = _dtype_of_port(source, port), source.title
    if position is None:
        return None

    if isinstance(reader, int):
        # A function returns a reference as its value.
        wanted, given, demand = reader % REFERENCE, given % REFERENCE, f"result {position} is declared as"
    else:
        wanted, demand = (
            _arguments.dtype_at(reader.inputs, position),
            f"input {position} of {reader.title} must be",
        )
    # A reference can be read as its value, whereas a value cannot stand for a reference.
    if UNKNOWN in (given, wanted) or wanted in (given, given % REFERENCE):
        return None
    return Finding("dtype", f"{demand} {spell(wanted)}, but {origin} gives {spell(given)}")


def _outputs_of_port(source: Resolved, port: Port) -> list[Argument]:
    return [output for output in source.outputs if port.output in (None, output.name)]


def _port_fault(source: Resolved, port: Port) -> str | None:
    outputs = _outputs_of_port(source, port)
    if port.output is not None and not outputs:
        return f"output {port.output!r} of {source.title}, which has none of that name"
    count = _arguments.count(outputs)
    if count is None or port.number is None or port.number < count:
        return None
    output = port.number if port.output is None else f"{port.output}:{port.number}"
    return f"output {output!r} of {source.title}, which has {count} here"


def _dtype_of_port(source: Resolved, port: Port) -> int:
    return (
        UNKNOWN if port.number is None else _arguments.dtype_at(_outputs_of_port(source, port), port.number)
    )
