"""The private descriptor pool, and a class for each of its messages.

The pool is private so that tfproto imports beside TensorFlow, TensorBoard and others, which put
the same names in protobuf's default pool.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.internal import api_implementation
from google.protobuf.message import Message

PURE_PYTHON = api_implementation.Type() == "python"

POOL = descriptor_pool.DescriptorPool()

# By full name. Also what keeps the classes alive: upb would collect them, and our methods with them.
CLASSES: dict[str, Any] = {}


def load(files: tuple[bytes, ...]) -> None:
    """Add serialized file descriptors, each after its imports, and make their classes."""
    for serialized in files:
        file = POOL.AddSerializedFile(serialized)
        for descriptor in file.message_types_by_name.values():
            _make_class(descriptor, module_name(file.package), descriptor.name)
    if PURE_PYTHON:
        # This back end unpacks an Any to compare it, and looks for the type in the default pool.
        CLASSES["google.protobuf.Any"].__eq__ = _any_equals


def module_name(package: str) -> str:
    return f"tfproto.pb.{package}".rstrip(".")


def _make_class(descriptor: Descriptor, module: str, qualname: str) -> type[Message]:
    cls = CLASSES[descriptor.full_name] = message_factory.GetMessageClass(descriptor)
    cls.__module__ = module
    cls.__qualname__ = qualname
    cls.__reduce__ = _reduce  # type: ignore[method-assign,assignment]
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _make_class(nested, module, f"{qualname}.{nested.name}"))
    return cls


def _any_equals(self: Any, other: Any) -> Any:
    if type(other) is not type(self):
        return NotImplemented
    return self.type_url == other.type_url and self.value == other.value


def _reduce(self: Message) -> tuple[Any, ...]:
    return unpickle, (self.DESCRIPTOR.full_name, self.SerializePartialToString())


def unpickle(full_name: str, data: bytes) -> Any:
    """Restore a pickled message. Users' stored pickles name this function, so it cannot move."""
    return CLASSES[full_name].FromString(data)
