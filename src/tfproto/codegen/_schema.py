"""Walk file descriptors, and refuse the protobuf features that tfproto does not bind."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from google.protobuf.unknown_fields import UnknownFieldSet

from tfproto.codegen import BuildError


def qualify(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def messages(file: FileDescriptorProto) -> Iterator[tuple[str, DescriptorProto]]:
    """Yield every message of a file with its full name, nested ones and map entries too."""
    pending = [(file.package, message) for message in reversed(file.message_type)]
    while pending:
        scope, message = pending.pop()
        name = qualify(scope, message.name)
        yield name, message
        pending += [(name, nested) for nested in reversed(message.nested_type)]


def enums(file: FileDescriptorProto) -> Iterator[tuple[str, EnumDescriptorProto]]:
    """Yield every enum of a file with its full name."""
    for enum in file.enum_type:
        yield qualify(file.package, enum.name), enum
    for scope, message in messages(file):
        for enum in message.enum_type:
            yield qualify(scope, enum.name), enum


def map_entry(message: DescriptorProto, field: FieldDescriptorProto) -> DescriptorProto | None:
    """Return the entry type of a map field, or None for any other field."""
    for nested in message.nested_type:
        if nested.options.map_entry and field.type_name.endswith(f".{message.name}.{nested.name}"):
            return nested
    return None


def type_name(message: DescriptorProto, field: FieldDescriptorProto) -> str:
    """Spell a field's type as a .proto file does."""
    if entry := map_entry(message, field):
        return "map<{}, {}>".format(*(type_name(entry, part) for part in entry.field))
    return field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def refuse_unsupported(file: FileDescriptorProto) -> None:
    """Raise a BuildError that names the first unsupported feature in a file."""

    def refuse(feature: str, where: str) -> BuildError:
        return BuildError(f"{file.name}: {feature} are not supported ({where})")

    if file.syntax not in ("", "proto2", "proto3"):
        raise refuse("editions", f"syntax {file.syntax!r}")
    if file.extension:
        raise refuse("extensions", file.extension[0].name)
    parts: list[Any] = [file, *file.service]
    for service in file.service:
        parts += service.method
    for _, enum in enums(file):
        parts += [enum, *enum.value]
    for name, message in messages(file):
        if message.extension or message.extension_range:
            raise refuse("extensions", name)
        if any(field.type == field.TYPE_GROUP for field in message.field):
            raise refuse("groups", name)
        parts += [message, *message.field, *message.oneof_decl]
    for part in parts:
        if len(UnknownFieldSet(part.options)) or any(f.is_extension for f, _ in part.options.ListFields()):
            raise refuse("custom options", part.name)
