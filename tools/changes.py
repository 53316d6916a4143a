"""Compare two sets of schemas, and flag what would break the wire format or tfproto's names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from tfproto.codegen import _names, _schema
from tools.render import method_signature

_WIRE = " [BREAKS WIRE FORMAT]"
_NAME = " [BREAKS PUBLIC NAME]"
_MEMBER_KINDS = {"message": "field", "map entry": "field", "enum": "enum value", "service": "method"}
_ALSO_READ_AS = {
    "bool": {"int32", "int64", "uint32", "uint64"},
    "enum": {"int32", "int64"},
    "int32": {"int64", "enum"},
    "uint32": {"int64", "uint64"},
    "sint32": {"sint64"},
    "string": {"bytes"},
    "message": {"bytes"},
}
"""The types that read every stored value of another, as the same value."""


class _Member(NamedTuple):
    number: int | None
    spelled: str = ""
    types: tuple[str, ...] = ()
    """The type of a field, or those of a method's request and response."""
    label: str = ""
    fixed: tuple[object, ...] = ()
    """What cannot change at all: a field's default and whether it is a group, and which way a method streams."""
    oneof: str = ""


@dataclass
class _Declaration:
    kind: str
    members: dict[str, _Member]


def report(old: list[FileDescriptorProto], new: list[FileDescriptorProto]) -> list[str]:
    """Return one line for each message, field, enum, enum value, service or method that changed."""
    lines = list(_Comparison(_declared_names(old), _declared_names(new)).lines())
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


def _declared_names(files: list[FileDescriptorProto]) -> dict[str, _Declaration]:
    found = {
        name: _Declaration("enum", {value.name: _Member(value.number) for value in enum.value})
        for file in files
        for _, name, enum in _schema.declarations(file, file.package)
        if isinstance(enum, EnumDescriptorProto)
    }
    for file in files:
        for name, message in _schema.messages(file):
            fields = {f.name: _field(message, f, found) for f in message.field}
            found[name] = _Declaration("map entry" if message.options.map_entry else "message", fields)
        for service in file.service:
            methods = {}
            for m in service.method:
                types = (m.input_type[1:], m.output_type[1:])
                streams = (m.client_streaming, m.server_streaming)
                methods[m.name] = _Member(None, method_signature(m), types, fixed=streams)
            found[_schema.qualify(file.package, service.name)] = _Declaration("service", methods)
    return found


def _field(message: DescriptorProto, f: FieldDescriptorProto, enums: dict[str, _Declaration]) -> _Member:
    spelled, label, oneof = _schema.type_name(message, f).lstrip("."), "", ""
    type_name = f.type_name[1:] or spelled
    if _schema.map_entry(message, f):
        label = "map"
    elif f.label != f.LABEL_OPTIONAL or f.proto3_optional:
        label = FieldDescriptorProto.Label.Name(f.label).removeprefix("LABEL_").lower()
        spelled = f"{label} {spelled}"
    elif f.HasField("oneof_index"):
        oneof = message.oneof_decl[f.oneof_index].name
        spelled += f" in oneof {oneof}"
    if f.type == f.TYPE_GROUP:
        spelled += " as a group"
    default = f.default_value
    if f.type == f.TYPE_ENUM and type_name in enums and label != "repeated":
        values = enums[type_name].members
        default = str(values[default or next(iter(values))].number)
    if default in ("0", "false") and type_name not in ("string", "bytes"):
        default = ""
    if default:
        spelled += f" with default {default!r}"
    return _Member(f.number, spelled, (type_name,), label, (default, f.type == f.TYPE_GROUP), oneof)


@dataclass
class _Comparison:
    before: dict[str, _Declaration]
    after: dict[str, _Declaration]

    def lines(self) -> Iterator[str]:
        for name in sorted(self.before.keys() | self.after.keys()):
            old, new = (_listed(side.get(name)) for side in (self.before, self.after))
            if old and new and old.kind == new.kind:
                yield from self._member_changes(name, old, new)
                continue
            if old:
                yield f"removed {old.kind} {name}{_NAME}"
            if new:
                yield f"added {new.kind} {name}"

    def _member_changes(self, scope: str, before: _Declaration, after: _Declaration) -> Iterator[str]:
        kind = _MEMBER_KINDS[after.kind]
        by_number = {member.number: member for member in before.members.values()} | {None: None}
        for name, old in before.members.items():
            new = after.members.get(name)
            if new is None:
                yield f"removed {kind} {scope}.{name}{_NAME}"
                continue
            if old.number != new.number:
                yield f"renumbered {kind} {scope}.{name}: {old.number} -> {new.number}{_WIRE}"
            flag = _name_flag(old, new) if self._reads(old, new, before, after) else _WIRE
            if old.spelled != new.spelled or flag == _WIRE:
                yield f"retyped {kind} {scope}.{name}: {old.spelled} -> {new.spelled}{flag}"
        for name, new in after.members.items():
            if name not in before.members:
                number = "" if new.number is None else f" = {new.number}"
                former = by_number.get(new.number)
                reused = former and not self._reads(former, new, before, after)
                flag = f", reusing its number{_WIRE}" if reused else ""
                yield f"added {kind} {scope}.{name}{number}{flag}"

    def _reads(
        self,
        old: _Member,
        new: _Member,
        before: _Declaration,
        after: _Declaration,
        seen: Iterable[object] = (),
    ) -> bool:
        """Tell whether whatever was stored through one member means the same when another reads it."""
        if old.fixed != new.fixed:
            return False
        narrowed = new.label in ("required", "map") or (
            old.label in ("repeated", "map") and new.label != "repeated"
        )
        if narrowed and old.label != new.label:
            return False
        # Of two fields that could be stored together, a oneof keeps only one.
        rivals = {each.number for each in after.members.values() if new.oneof and each.oneof == new.oneof}
        for each in before.members.values():
            if each.number in rivals - {old.number} and not (old.oneof and each.oneof == old.oneof):
                return False
        return all(self._reads_type(*pair, seen) for pair in zip(old.types, new.types, strict=True))

    def _reads_type(self, old: str, new: str, seen: Iterable[object]) -> bool:
        before, after = self.before.get(old), self.after.get(new)
        if not before or not after:
            wider = _ALSO_READ_AS.get(before.kind if before else old, ())
            return old == new or (after.kind if after else new) in wider
        if _MEMBER_KINDS[before.kind] != _MEMBER_KINDS[after.kind]:
            return False
        # A type's own changes have their own lines.
        if (old == new and _listed(before)) or (old, new) in seen:
            return True
        return all(
            name in after.members
            and member.number == after.members[name].number
            and self._reads(member, after.members[name], before, after, [*seen, (old, new)])
            for name, member in before.members.items()
        )


def _listed(declaration: _Declaration | None) -> _Declaration | None:
    """A map's entry has no lines of its own, since its field stands for it."""
    return None if declaration and declaration.kind == "map entry" else declaration


def _name_flag(old: _Member, new: _Member) -> str:
    """Flag a change that keeps the meaning of stored data, if it changes the attribute or takes methods away."""
    same_type = old.types == new.types or all(
        each.endswith(("int32", "int64")) for each in old.types + new.types
    )
    same_label = old.label == new.label or (old.label, new.label) in [("", "optional"), ("required", "")]
    same_map = old.label != "map" or old.spelled == new.spelled
    return "" if same_type and same_label and same_map and old.oneof in ("", new.oneof) else _NAME
