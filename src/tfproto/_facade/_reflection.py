"""The methods that messages and Builders both have."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

from google.protobuf.descriptor import Descriptor, FieldDescriptor, OneofDescriptor

from tfproto._facade import _checks, _fields, _methods
from tfproto._wire import _unknown
from tfproto._wire._foreign import unwrap
from tfproto._wire._unknown import UnknownFields

if TYPE_CHECKING:
    from typing_extensions import Self as Self
elif sys.version_info >= (3, 11):
    from typing import Self
else:
    Self = TypeVar("Self")


class MessageOrBuilder:
    """The methods that tfproto's messages and Builders both have.

    A field or a oneof is given by its name or its descriptor. One that the message lacks is a ValueError.

    Example:
        >>> from tfproto import AttrValue
        >>> value = AttrValue(i=3)
        >>> value.has_field("i"), value.field("i"), value.oneof_field_descriptor("value").name
        (True, 3, 'i')
    """

    __slots__ = ()

    def descriptor_for_type(self) -> Descriptor:
        """Return the descriptor of this type of message."""
        return _descriptor(self)

    def field(self, field: str | FieldDescriptor) -> Any:
        """Return the value of a field or an extension."""
        return find_field(self, field).read(unwrap(self))

    def all_fields(self) -> dict[FieldDescriptor, Any]:
        """Return the fields that are set, in order of number."""
        return dict(unwrap(self).ListFields())

    def has_field(self, field: str | FieldDescriptor) -> bool:
        """Tell whether a field is set: for one without presence, whether it is not empty or zero."""
        found, message = find_field(self, field), unwrap(self)
        if found.repeated:
            return len(found.read(message)) > 0
        if found.descriptor.has_presence and not found.descriptor.is_extension:
            return message.HasField(found.name)
        return found.descriptor in dict(message.ListFields())

    def repeated_field(self, field: str | FieldDescriptor, index: int) -> Any:
        """Return an item of a repeated field."""
        found = find_field(self, field, "repeated")
        items = found.read(unwrap(self))
        return items[found.position(items, index)]

    def repeated_field_count(self, field: str | FieldDescriptor) -> int:
        """Return the number of items in a repeated field or a map."""
        found = find_field(self, field)
        if not found.repeated:
            raise TypeError(f"{found.label} is not a repeated field")
        return len(found.read(unwrap(self)))

    def has_oneof(self, oneof: str | OneofDescriptor) -> bool:
        """Tell whether any field of a oneof is set."""
        return MessageOrBuilder.oneof_field_descriptor(self, oneof) is not None

    def oneof_field_descriptor(self, oneof: str | OneofDescriptor) -> FieldDescriptor | None:
        """Return the field of a oneof that is set, or None."""
        name = unwrap(self).WhichOneof(find_oneof(self, oneof).name)
        return _descriptor(self).fields_by_name[name] if name else None

    def unknown_fields(self) -> UnknownFields:
        """Return the fields that were parsed but are not in the schema."""
        return _unknown.of(unwrap(self))

    def is_initialized(self) -> bool:
        """Tell whether every required field is set."""
        return unwrap(self).IsInitialized()

    def find_initialization_errors(self) -> list[str]:
        """Return the path of each required field that is not set."""
        return list(unwrap(self).FindInitializationErrors())  # type: ignore[attr-defined]

    def initialization_error_string(self) -> str:
        """Return the paths of the required fields that are not set, with commas between them."""
        return ", ".join(MessageOrBuilder.find_initialization_errors(self))


def public_names(cls: type) -> dict[str, Any]:
    """Return, by name, what `Message` or `Builder` gives to every class."""
    members = {**vars(MessageOrBuilder), **vars(cls)}
    return {name: member for name, member in members.items() if not name.startswith("_")}


def _descriptor(owner: Any) -> Descriptor:
    return type(owner).DESCRIPTOR  # type: ignore[no-any-return]


def find_field(owner: MessageOrBuilder, given: Any, *traits: str) -> _fields.Field:
    """Look up a field that must have some traits. A descriptor may come from another pool."""
    message = _descriptor(owner)
    is_extension = getattr(given, "is_extension", False)
    name = f"[{given.full_name}]" if is_extension else _member_name(message, given, "field")
    field = _checks.field_named(message, name)
    if traits and not _methods.traits(field).issuperset(traits):
        raise TypeError(f"{field.full_name} is not a {' '.join(traits)} field")
    return _fields.of(field)


def find_oneof(owner: MessageOrBuilder, given: Any) -> OneofDescriptor:
    message = _descriptor(owner)
    name = _member_name(message, given, "oneof")
    if name not in message.oneofs_by_name:
        raise ValueError(f"{message.full_name} has no oneof {name!r}")
    return message.oneofs_by_name[name]


def _member_name(message: Descriptor, given: Any, kind: str) -> str:
    if isinstance(given, str):
        return given
    if not hasattr(given, "containing_type"):
        raise TypeError(f"expected the name or descriptor of a {kind}, not {type(given).__name__}")
    # Another message's member keeps some of its scope, and so is not found.
    return str(given.full_name.removeprefix(f"{message.full_name}."))
