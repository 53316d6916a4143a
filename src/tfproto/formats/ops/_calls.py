"""Check a node that runs library functions, such as a call, a branch or a loop, against those functions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfproto.formats.ops import _arguments, _graphs
from tfproto.formats.ops._nodes import Finding, NodeGroup
from tfproto.formats.ops._op_signature import OpSignature
from tfproto.pb.tensorflow import NameAttrList


class _Convention(NamedTuple):
    """The attrs that list the dtypes which a node passes to a function, and those which it expects back."""

    passed: str
    expected: str | None
    """None for a loop's condition, which returns one tensor."""


_CALL = _Convention("Tin", "Tout")
# By op, without its prefix Stateful or Stateless, and by the attr that names the function.
_CONVENTIONS = {
    ("PartitionedCall", "f"): _CALL,
    ("If", "then_branch"): _CALL,
    ("If", "else_branch"): _CALL,
    ("Case", "branches"): _CALL,
    ("While", "cond"): _Convention("T", None),
    ("While", "body"): _Convention("T", "T"),
}


def check_calls(group: NodeGroup, library: Mapping[str, OpSignature]) -> Iterator[Finding]:
    """Yield each disagreement between the nodes and the library functions that their attrs name."""
    for attr, called, convention in _references(group):
        if convention is None or called.name not in library:
            continue
        function = library[called.name]
        takes, returns = map(_arguments.count, function.arguments(dict(called.attr.items())))
        passed = _dtype_count(group, convention.passed)
        expected = 1 if convention.expected is None else _dtype_count(group, convention.expected)
        if None not in (passed, takes) and passed != takes:
            yield Finding(
                "inputs", f"{function.title} takes {takes} inputs, but the node passes {passed}", attr
            )
        if None not in (expected, returns) and expected != returns:
            message = f"{function.title} has {returns} outputs, but the node expects {expected}"
            yield Finding("function", message, attr)


def missing_functions(group: NodeGroup, library: Mapping[str, OpSignature]) -> Iterator[tuple[str, str]]:
    """Yield each attr that names a function which the library lacks, with that name."""
    for attr, called, convention in _references(group):
        is_needed = called.name or convention  # Other ops take an empty name for no function.
        if is_needed and called.name not in library:
            yield attr, called.name


def _references(group: NodeGroup) -> Iterator[tuple[str, NameAttrList, _Convention | None]]:
    op = group.op.removeprefix("Stateless").removeprefix("Stateful")
    for attr, value in group.attrs.items():
        for called in _graphs.functions_in(value):
            yield attr, called, _CONVENTIONS.get((op, attr))


def _dtype_count(group: NodeGroup, attr: str) -> int | None:
    if attr not in group.attrs or attr in group.placeholders:
        return None
    return len(group.attrs[attr].list.type)
