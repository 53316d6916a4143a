"""Hold a surveyed graph against the op list of a runtime."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tfproto.formats.ops import _attrs, _graphs
from tfproto.formats.ops._nodes import Port, Site, Usage
from tfproto.formats.ops._op_signature import ANY_DTYPE, Finding, OpSignature
from tfproto.formats.ops._releases import Release
from tfproto.formats.ops._survey import Survey
from tfproto.pb.tensorflow import AttrValue, GraphDef, MetaGraphDef, OpDef

Findings: TypeAlias = Iterator[tuple[Finding, list[Site]]]

# For each attr that names functions to run: the attrs that list the dtypes passed and those expected back.
_CALLERS: dict[str, Mapping[str, tuple[str, str | None]]] = {
    "PartitionedCall": {"f": ("Tin", "Tout")},
    "If": {"then_branch": ("Tin", "Tout"), "else_branch": ("Tin", "Tout")},
    "Case": {"branches": ("Tin", "Tout")},
    "While": {"cond": ("T", None), "body": ("T", "T")},
}


class Checker:
    """Checks one graph against any number of runtimes, and each version of an op only once."""

    def __init__(self, holder: GraphDef | MetaGraphDef) -> None:
        self._holder = holder
        self._versions = _graphs.graph_def(holder).versions
        self._survey = Survey(_graphs.graph_def(holder))
        self._functions = {
            name: OpSignature(function.signature, "function")
            for name, function in self._survey.library.items()
        }
        self._checked: dict[object, list[tuple[Finding, list[Site]]]] = {}

        self.faults = [(finding, [site]) for finding, site in self._survey.faults]
        """What is wrong whatever the runtime."""
        self._not_in_library: list[tuple[str, str, list[Site]]] = []
        self._last_dtypes: dict[str, int] = {}
        for op, usages in self._survey.usages.items():
            for usage in usages.values():
                self.faults += self._check_calls(op, usage)
            values = [value for usage in usages.values() for value in usage.attrs.values()]
            self._last_dtypes[op] = max([0, *(n for each in values for n in (each.type, *each.list.type))])

    def check(self, ops: dict[str, bytes], release: Release | None) -> Findings:
        """Yield what is wrong, beside `faults`, with these ops. A release also has a graph version, and dtypes."""
        if release is not None:
            yield from self._check_version(release)
        for name in sorted(self._functions.keys() & ops.keys()):
            yield Finding("function", "an op has the same name"), [self._survey.site_of(name)]
        for attr, name, sites in self._not_in_library:
            if name not in ops:  # An op can stand in for a function.
                message = f"attr {attr!r} names function {name!r}, which is not in the library"
                yield Finding("unknown_function", message, attr), sites
        for op in self._survey.usages:
            if op not in self._functions:
                # Releases differ for an op only if its signature does, or if it is given a dtype that one lacks.
                last_dtype = min(release.last_dtype if release else ANY_DTYPE, self._last_dtypes[op])
                key = op, ops.get(op), last_dtype
                if key not in self._checked:
                    self._checked[key] = list(self._check_op(*key))
                yield from self._checked[key]

    def survives_stripping(self, ops: dict[str, bytes]) -> bool:
        """Tell whether the ops can do without all that stripping removes. An attr may have gained its default later."""
        for op in self._survey.usages.keys() & ops.keys() & self._producer_ops.keys():
            theirs = self._producer_ops[op]
            required = set(OpSignature(OpDef.FromString(ops[op])).required)
            for name in required.difference(OpSignature(theirs).required):
                values = (each.attrs[name] for each in self._survey.usages[op].values() if name in each.attrs)
                if any(_attrs.is_default(theirs, name, value) for value in values):
                    return False
        return True

    @functools.cached_property
    def _producer_ops(self) -> dict[str, OpDef]:
        return _graphs.producer_ops(self._holder)

    def _check_version(self, release: Release) -> Findings:
        ours = f"TensorFlow {release.name} has graph version {release.graph_version}"
        if self._versions.min_consumer > release.graph_version:
            message = f"{ours}, and the graph needs at least {self._versions.min_consumer}"
            yield Finding("version", message), [Site(-1)]
        if release.graph_version in self._versions.bad_consumers:
            yield Finding("version", f"{ours}, which the graph rules out"), [Site(-1)]

    def _check_op(self, name: str, serialized: bytes | None, last_dtype: int) -> Findings:
        usages = self._survey.usages[name].values()
        if serialized is None:
            sites = [site for usage in usages for site in usage.sites]
            yield Finding("unknown_op", f"op {name!r} is not registered"), sites
            return
        op = OpDef.FromString(serialized)
        signature, producer = OpSignature(op), self._versions.producer
        for usage in usages:
            if op.HasField("deprecation") and producer >= op.deprecation.version:
                message = (
                    f"op {name!r} is deprecated: it was removed in graph version {op.deprecation.version}, "
                    f"and this graph is version {producer}. {op.deprecation.explanation}"
                )
                yield Finding("deprecated_op", message), usage.sites
            for attr, value in usage.attrs.items():
                if attr not in signature.attrs:
                    yield self._unknown_attr(op, attr, value), usage.sites
            yield from _check_usage(signature, usage, last_dtype)

    def _unknown_attr(self, op: OpDef, name: str, value: AttrValue) -> Finding:
        mendable = _attrs.is_default(self._producer_ops.get(op.name, op), name, value)
        advice = "it has its default value, so stripping defaults mends this"
        if not mendable:
            advice = "the node relies on it"
        return Finding("unknown_attr", f"op {op.name!r} has no attr {name!r}; {advice}", name, mendable)

    def _check_calls(self, op: str, usage: Usage) -> Findings:
        if op in self._functions:
            yield from _check_usage(self._functions[op], usage, ANY_DTYPE)
        for attr, value in usage.attrs.items():
            passes = _CALLERS.get(op.removeprefix("Stateless").removeprefix("Stateful"), {}).get(attr)
            for called in _graphs.functions_in(value):
                function = self._functions.get(called.name)
                if function is None:
                    if called.name or passes:  # Some ops take an empty name for no function.
                        self._not_in_library.append((attr, called.name, usage.sites))
                elif passes:
                    passed, expected = (_dtype_count(usage, name) for name in passes)
                    given = dict(called.attr.items())
                    takes, returns = function.input_count(given), function.output_count(given)
                    if None not in (passed, takes) and passed != takes:
                        message = f"{function.title} takes {takes} inputs, but the node passes {passed}"
                        yield Finding("inputs", message, attr), usage.sites
                    if None not in (expected, returns) and expected != returns:
                        message = f"{function.title} has {returns} outputs, but the node expects {expected}"
                        yield Finding("function", message, attr), usage.sites


def _dtype_count(usage: Usage, attr: str | None) -> int | None:
    if attr is None:
        return 1  # The condition of a loop.
    if attr not in usage.attrs or usage.attrs[attr].HasField("placeholder"):
        return None
    return len(usage.attrs[attr].list.type)


def _check_usage(signature: OpSignature, usage: Usage, last_dtype: int) -> Findings:
    for finding in signature.check_attrs(usage.attrs, last_dtype):
        yield finding, usage.sites
    wanted = signature.input_count(usage.attrs)
    if None not in (wanted, usage.inputs) and wanted != usage.inputs:
        message = f"{signature.title} takes {wanted} inputs here, but the node has {usage.inputs}"
        yield Finding("inputs", message), usage.sites
    for port, readers in usage.readers.items():
        if fault := _port_fault(signature, usage, port):
            yield Finding("edge", f"it reads {fault}"), readers


def _port_fault(signature: OpSignature, usage: Usage, port: Port) -> str | None:
    if port.output is not None and port.output not in signature.outputs:
        return f"output {port.output!r} of {signature.title}, which has none of that name"
    count = signature.output_count(usage.attrs, port.output)
    if count is None or port.number is None or port.number < count:
        return None
    output = port.number if port.output is None else f"{port.output}:{port.number}"
    return f"output {output!r} of {signature.title}, which has {count} here"
