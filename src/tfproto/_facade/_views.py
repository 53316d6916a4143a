"""Private message types that read the same bytes in another shape, so that one protobuf call parses many."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message

from tfproto import _pool

PACKAGE = "tfproto.views"
_classes: dict[str, Any] = {}


def view(name: str, fields: Mapping[int, str]) -> Any:
    """Return the class of a private message, which is defined on the first call with its name.

    Args:
        name: An identifier.
        fields: By number, declarations such as "repeated bytes key". A type is a scalar type, the
            name of an earlier view, or the full name of a message in tfproto's pool.
    """
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

    with _pool.LOCK:
        if name not in _classes:
            file = FileDescriptorProto(name=f"tfproto/views/{name}.proto", package=PACKAGE, syntax="proto2")
            message = file.message_type.add(name=name)
            for number, declaration in fields.items():
                label, kind, field_name = declaration.split()
                field = message.field.add(name=field_name, number=number)
                field.label = field.LABEL_OPTIONAL if label == "optional" else field.LABEL_REPEATED
                if (scalar := f"TYPE_{kind.upper()}") in FieldDescriptorProto.Type.keys():  # noqa: SIM118
                    field.type = FieldDescriptorProto.Type.Value(scalar)
                else:
                    item = (_classes.get(kind) or _pool.class_named(kind)).DESCRIPTOR
                    field.type, field.type_name = field.TYPE_MESSAGE, f".{item.full_name}"
                    if item.file.name not in file.dependency:
                        file.dependency.append(item.file.name)
            added = _pool.add(file.name, _pool.Source(file.SerializeToString(), __name__, None))
            _classes[name] = _pool.class_of(added.message_types_by_name[name])
        return _classes[name]


def list_of(cls: type[Message]) -> Any:
    """Return the class of a message whose field 1, `item`, repeats `cls`; None if `cls` is not ours."""
    name = cls.DESCRIPTOR.full_name
    if cls.DESCRIPTOR.file.pool is not _pool.pool():
        return None
    return view("ListOf_" + name.replace("_", "_0").replace(".", "_1"), {1: f"repeated {name} item"})
