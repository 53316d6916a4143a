"""Walk file descriptors."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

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


def declarations(
    parent: Any, scope: str, path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], str, Any]]:
    """Yield the source path, full name and descriptor of everything declared within a descriptor."""
    for step, name, part in children(parent, scope):
        yield path + step, name, part
        yield from declarations(part, name, path + step)


def messages(file: FileDescriptorProto) -> list[tuple[str, DescriptorProto]]:
    """Return every message of a file with its full name, nested ones and map entries too."""
    return [(name, m) for _, name, m in declarations(file, file.package) if isinstance(m, DescriptorProto)]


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
