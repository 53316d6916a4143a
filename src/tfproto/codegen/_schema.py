"""Walk file descriptors."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

_DECLARATIONS = {"message_type", "nested_type", "field", "oneof_decl", "extension"}
_DECLARATIONS |= {"enum_type", "value", "service", "method"}


def qualify(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def children(parent: Any, scope: str) -> Iterator[tuple[tuple[int, int], str, Any]]:
    """Yield the step of the source path, the full name and the descriptor of what a descriptor declares."""
    for field, parts in parent.ListFields():
        if field.name in _DECLARATIONS:
            for index, part in enumerate(parts):
                yield (field.number, index), qualify(scope, part.name), part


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
