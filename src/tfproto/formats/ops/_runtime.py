"""Hold a surveyed graph against the op list of a runtime."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tfproto.formats.ops import _arguments, _attrs, _calls, _graphs
from tfproto.formats.ops._links import Resolved, check_link
from tfproto.formats.ops._nodes import End, Finding, Link, Located, NodeGroup, Site
from tfproto.formats.ops._op_signature import ANY_DTYPE, OpSignature, spell
from tfproto.formats.ops._releases import Release
from tfproto.formats.ops._survey import Survey
from tfproto.pb.tensorflow import AttrValue, GraphDef, MetaGraphDef, OpDef

_WHOLE_GRAPH = [Site(-1)]


class Checker:
    """Checks one graph against any number of runtimes.

    Most ops are the same in most releases, so the findings for each definition of an op are remembered.

    Attributes:
        faults: What is wrong whatever the runtime.
    """

    def __init__(self, holder: GraphDef | MetaGraphDef) -> None:
        self._holder = holder
        self._versions = _graphs.graph_def(holder).versions
        self._survey = Survey(_graphs.graph_def(holder))
        self._functions = {
            name: OpSignature(function.signature, "function")
            for name, function in self._survey.library.items()
        }
        self._findings: dict[object, list[Located]] = {}
        self._signatures: dict[bytes, OpSignature] = {}
        self._resolved: dict[tuple[NodeGroup, OpSignature], Resolved] = {}

        self._links_by_ops: dict[tuple[str, str], list[Link]] = defaultdict(list)
        for link in self._survey.links:
            source, _, reader, _ = link
            self._links_by_ops[_op_of(source), _op_of(reader)].append(link)

        self.faults: list[Located] = [(finding, [site]) for finding, site in self._survey.faults]
        self._missing_functions: list[tuple[str, str, list[Site]]] = []
        self._highest_dtypes: dict[str, int] = {}
        for op, groups in self._survey.groups.items():
            self._highest_dtypes[op] = max(map(_highest_dtype, groups))
            for group in groups:
                self.faults += [(finding, group.sites) for finding in self._check_without_ops(group)]
                for attr, name in _calls.missing_functions(group, self._functions):
                    self._missing_functions.append((attr, name, group.sites))

    def check(self, ops: Mapping[str, bytes], release: Release | None) -> Iterator[Located]:
        """Yield what is wrong, beside `faults`, with these ops. A release also has a graph version, and dtypes."""
        if release is not None:
            yield from self._check_version(release)
        for name in sorted(self._functions.keys() & ops.keys()):
            yield Finding("function", "an op has the same name"), [self._survey.site_of(name)]
        for attr, name, sites in self._missing_functions:
            if name not in ops:  # An op can stand in for a function.
                message = f"attr {attr!r} names function {name!r}, which is not in the library"
                yield Finding("unknown_function", message, attr), sites

        for op in self._survey.groups:
            if op in self._functions:
                continue
            # Releases differ for an op only if its definition does, or if it is given a dtype that one lacks.
            last_dtype = min(release.last_dtype if release else ANY_DTYPE, self._highest_dtypes[op])
            key: object = (op, ops.get(op), last_dtype)
            if key not in self._findings:
                self._findings[key] = list(self._check_op(op, self._signature(op, ops), last_dtype))
            yield from self._findings[key]

        for (source_op, reader_op), links in self._links_by_ops.items():
            key = (source_op, ops.get(source_op), reader_op, ops.get(reader_op))
            if key not in self._findings:
                self._findings[key] = list(self._check_links(links, ops))
            yield from self._findings[key]

    def survives_stripping(self, ops: Mapping[str, bytes]) -> bool:
        """Tell whether the ops can do without all that stripping removes. An attr may have gained its default later."""
        for op, producers in self._producer_ops.items():
            signature = self._signature(op, ops)
            if signature is None:
                continue
            for name in signature.required:
                for group in self._survey.groups.get(op, ()):
                    if name in group.attrs and _attrs.is_default(producers, name, group.attrs[name]):
                        return False
        return True

    @functools.cached_property
    def _producer_ops(self) -> dict[str, OpDef]:
        return _graphs.producer_ops(self._holder)

    def _signature(self, op: str, ops: Mapping[str, bytes]) -> OpSignature | None:
        if op in self._functions:
            return self._functions[op]
        if op not in ops:
            return None
        if ops[op] not in self._signatures:
            self._signatures[ops[op]] = OpSignature(OpDef.FromString(ops[op]))
        return self._signatures[ops[op]]

    def _resolve(self, group: NodeGroup, signature: OpSignature) -> Resolved:
        if (group, signature) not in self._resolved:
            self._resolved[group, signature] = Resolved(signature.title, *signature.arguments(group.attrs))
        return self._resolved[group, signature]

    def _check_without_ops(self, group: NodeGroup) -> Iterator[Finding]:
        if group.op in self._functions:
            yield from self._check_group(group, self._functions[group.op], ANY_DTYPE)
        yield from _calls.check_calls(group, self._functions)
        if group.op == "Const" and "dtype" in group.attrs and "value" in group.attrs:
            declared, value = group.attrs["dtype"].type, group.attrs["value"]
            if declared and value.HasField("tensor") and value.tensor.dtype != declared:
                message = (
                    f"its value is {spell(value.tensor.dtype)}, but its attr 'dtype' is {spell(declared)}"
                )
                yield Finding("dtype", message, "value")

    def _check_version(self, release: Release) -> Iterator[Located]:
        has = f"TensorFlow {release.name} has graph version {release.graph_version}"
        if self._versions.min_consumer > release.graph_version:
            message = f"{has}, and the graph needs at least {self._versions.min_consumer}"
            yield Finding("version", message), _WHOLE_GRAPH
        if release.graph_version in self._versions.bad_consumers:
            yield Finding("version", f"{has}, which the graph rules out"), _WHOLE_GRAPH

    def _check_op(self, name: str, signature: OpSignature | None, last_dtype: int) -> Iterator[Located]:
        producer = self._versions.producer
        for group in self._survey.groups[name]:
            if signature is None:
                yield Finding("unknown_op", f"op {name!r} is not registered"), group.sites
                continue
            op = signature.op
            if op.HasField("deprecation") and producer >= op.deprecation.version:
                message = (
                    f"op {name!r} is deprecated: it was removed in graph version {op.deprecation.version}, "
                    f"and this graph is version {producer}. {op.deprecation.explanation}"
                )
                yield Finding("deprecated_op", message), group.sites
            for attr, value in group.attrs.items():
                if attr not in signature.attrs:
                    yield self._unknown_attr(op, attr, value), group.sites
            for finding in self._check_group(group, signature, last_dtype):
                yield finding, group.sites

    def _unknown_attr(self, op: OpDef, name: str, value: AttrValue) -> Finding:
        mendable = _attrs.is_default(self._producer_ops.get(op.name, op), name, value)
        advice = (
            "it has its default value, so stripping defaults mends this"
            if mendable
            else "the node relies on it"
        )
        return Finding("unknown_attr", f"op {op.name!r} has no attr {name!r}; {advice}", name, mendable)

    def _check_group(self, group: NodeGroup, signature: OpSignature, last_dtype: int) -> Iterator[Finding]:
        yield from signature.check_attrs(group.attrs, last_dtype)
        wanted = _arguments.count(self._resolve(group, signature).inputs)
        if None not in (wanted, group.input_count) and wanted != group.input_count:
            message = f"{signature.title} takes {wanted} inputs here, but the node has {group.input_count}"
            yield Finding("inputs", message)

    def _check_links(self, links: list[Link], ops: Mapping[str, bytes]) -> Iterator[Located]:
        def resolved(end: End) -> Resolved | int:
            if isinstance(end, int):
                return end
            signature = self._signature(end.op, ops)
            return _arguments.UNKNOWN if signature is None else self._resolve(end, signature)

        for link in links:
            source, port, reader, position = link
            if finding := check_link(resolved(source), port, resolved(reader), position):
                yield finding, self._survey.links[link]


def _op_of(end: End) -> str:
    return end.op if isinstance(end, NodeGroup) else ""


def _highest_dtype(group: NodeGroup) -> int:
    highest = 0
    for value in group.attrs.values():
        highest = max(highest, value.type, *value.list.type)
    return highest
