"""protobuf's enums, as Python's."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from google.protobuf.descriptor import EnumDescriptor, EnumValueDescriptor
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _methods


class Enum(enum.IntEnum):
    """The base of tfproto's enums: an IntEnum that also has the methods of protobuf's enum wrappers."""

    DESCRIPTOR: ClassVar[EnumDescriptor]
    if TYPE_CHECKING:  # Assigned here at run time, it would become a member.
        ValueType: TypeAlias = int

    def __str__(self) -> str:
        return int.__repr__(self)

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    @classmethod
    def Name(cls, number: int) -> str:
        """Return the name of a number. Raise ValueError if it has none."""
        return EnumTypeWrapper(cls.DESCRIPTOR).Name(number)

    @classmethod
    def Value(cls, name: str) -> int:
        """Return the number of a name. Raise ValueError if there is no such name."""
        return EnumTypeWrapper(cls.DESCRIPTOR).Value(name)

    @classmethod
    def keys(cls) -> list[str]:
        """Return the names, in the order of the schema."""
        return EnumTypeWrapper(cls.DESCRIPTOR).keys()

    @classmethod
    def values(cls) -> list[int]:
        """Return the numbers, in the order of the schema."""
        return EnumTypeWrapper(cls.DESCRIPTOR).values()

    @classmethod
    def items(cls) -> list[tuple[str, int]]:
        """Return each name with its number, in the order of the schema."""
        return EnumTypeWrapper(cls.DESCRIPTOR).items()


_RESERVED = {"DESCRIPTOR", "ValueType", "Name", "Value", "keys", "values", "items", "name", "value", "mro"}
_classes: dict[str, Any] = {}


def member_names(descriptor: EnumDescriptor) -> dict[str, str]:
    """Map the name of each value to that of its member, which differs where an Enum needs the name itself."""
    names = [value.name for value in descriptor.values]
    taken = {*names, *_RESERVED}
    return {
        name: _methods.claim(name, taken) if name in _RESERVED or name[0] == name[-1] == "_" else name
        for name in names
    }


def constants(descriptor: EnumDescriptor) -> list[EnumValueDescriptor]:
    """Return the values of a nested enum that its message has too: all but those such as `Clear`."""
    return [value for value in descriptor.values if not hasattr(Message, value.name)]


def enum_class(descriptor: EnumDescriptor) -> Any:
    """Return the class of an enum, which is made on the first call."""
    with _pool.LOCK:
        if descriptor.full_name not in _classes:
            _classes[descriptor.full_name] = _make_enum_class(descriptor)
        return _classes[descriptor.full_name]


def _make_enum_class(descriptor: EnumDescriptor) -> Any:
    names, full_name = member_names(descriptor), descriptor.full_name
    cls: Any = Enum(  # type: ignore[call-arg]
        descriptor.name,  # type: ignore[arg-type]
        [(names[value.name], value.number) for value in descriptor.values],
        module=_pool.module_of(descriptor.file),
        qualname=full_name.removeprefix(f"{descriptor.file.package}."),
    )
    cls.DESCRIPTOR, cls.ValueType = descriptor, int
    cls.__doc__ = _methods.class_docstring("enum", full_name, "Values", names, _pool.COMMENTS)
    return cls
