"""Compare two sets of schemas, and flag what would break the wire format or tfproto's names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import _names, _schema
from tools.render import method_signature

_WIRE = " [BREAKS WIRE FORMAT]"
_NAME = " [BREAKS PUBLIC NAME]"


class _Member(NamedTuple):
    number: int | None
    type: str


@dataclass
class _Declaration:
    kind: str
    member_kind: str
    members: dict[str, _Member] = field(default_factory=dict)


def report(old: list[FileDescriptorProto], new: list[FileDescriptorProto]) -> list[str]:
    """Return one line for each message, field, enum, enum value, service or method that changed."""
    before, after = _declared_names(old), _declared_names(new)
    lines = []
    for name in sorted(before.keys() | after.keys()):
        if name not in before:
            lines.append(f"added {after[name].kind} {name}")
        elif name not in after:
            lines.append(f"removed {before[name].kind} {name}{_NAME}")
        else:
            lines += _member_changes(name, before[name], after[name])
    if not lines:  # An option or a reserved number may be all that changed.
        by_name = {file.name: file for file in old}
        lines += [
            f"changed {file.name}, but none of its fields" for file in new if file != by_name.get(file.name)
        ]
    exported_before, exported_after = _names.top_level(old), _names.top_level(new)
    for name, package in exported_before.items():
        if exported_after.get(name, package) != package:
            lines.append(f"moved tfproto.{name}: {package} -> {exported_after[name]}{_NAME}")
    return lines


def _declared_names(files: Iterable[FileDescriptorProto]) -> dict[str, _Declaration]:
    found = {}
    for file in files:
        for name, message in _schema.messages(file):
            if message.options.map_entry:
                continue
            found[name] = _Declaration("message", "field")
            for f in message.field:
                spelled = _schema.type_name(message, f).lstrip(".")
                if f.label == f.LABEL_REPEATED and not _schema.map_entry(message, f):
                    spelled = f"repeated {spelled}"
                elif f.label == f.LABEL_REQUIRED:
                    spelled = f"required {spelled}"
                elif f.proto3_optional:
                    spelled = f"optional {spelled}"
                elif f.HasField("oneof_index"):
                    spelled += f" in oneof {message.oneof_decl[f.oneof_index].name}"
                if f.HasField("default_value"):
                    spelled += f" with default {f.default_value!r}"
                found[name].members[f.name] = _Member(f.number, spelled)
        for name, enum in _schema.enums(file):
            found[name] = _Declaration(
                "enum", "enum value", {v.name: _Member(v.number, "") for v in enum.value}
            )
        for service in file.service:
            methods = {m.name: _Member(None, method_signature(m)) for m in service.method}
            found[_schema.qualify(file.package, service.name)] = _Declaration("service", "method", methods)
    return found


def _member_changes(scope: str, before: _Declaration, after: _Declaration) -> Iterator[str]:
    kind = after.member_kind
    by_number = {member.number: member for member in before.members.values() if member.number is not None}
    for name, old in before.members.items():
        new = after.members.get(name)
        if new is None:
            yield f"removed {kind} {scope}.{name}{_NAME}"
            continue
        if old.number != new.number:
            yield f"renumbered {kind} {scope}.{name}: {old.number} -> {new.number}{_WIRE}"
        if old.type != new.type:
            yield f"retyped {kind} {scope}.{name}: {old.type} -> {new.type}{_retyping_flag(old, new)}"
    for name, new in after.members.items():
        if name not in before.members:
            number = "" if new.number is None else f" = {new.number}"
            reused = new.number in by_number and by_number[new.number].type != new.type
            yield f"added {kind} {scope}.{name}{number}" + (f", reusing its number{_WIRE}" if reused else "")


def _retyping_flag(old: _Member, new: _Member) -> str:
    if new.type == f"optional {old.type}":
        return ""
    # Losing presence keeps the encoding, but takes has_x() away.
    return _NAME if old.type == f"optional {new.type}" else _WIRE
