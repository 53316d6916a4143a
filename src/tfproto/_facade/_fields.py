"""Check a value for a field of any kind, and store it. A dict for a message is checked field by field."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _checks, _methods
from tfproto._wire import M
from tfproto._wire._foreign import copy_as

WRAPPERS = "google/protobuf/wrappers.proto"


class Field:
    """A field or an extension. Its checks give the value to store, or raise an error that names the field."""

    def __init__(self, descriptor: FieldDescriptor, takes: _checks.EnumValues = "known") -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.name
        self.label: str = descriptor.full_name
        self.key, self.item = _methods.parts(descriptor)
        self._takes = takes

    @functools.cached_property
    def check(self) -> _checks.Check:
        """Check the value of a singular field, an item of a list, or a value of a map."""
        if self.item.message_type:
            check: _checks.Check = functools.partial(to_message, _pool.class_of(self.item.message_type))
        else:
            check = _checks.checker(self.item, self._takes)
        return _checks.with_label(check, self.label)

    @functools.cached_property
    def check_key(self) -> _checks.Check:
        assert self.key
        return _checks.with_label(_checks.checker(self.key), f"a key of {self.label}")

    def check_items(self, values: Any) -> list[Any]:
        iterable = isinstance(values, Iterable) or hasattr(values, "__getitem__")
        # A string is never meant as its characters. Bytes may be meant as small numbers, but seldom are.
        if isinstance(values, (str, bytes, bytearray, Mapping)) or not iterable:
            raise TypeError(f"{self.label}: expected an iterable of values, not {type(values).__name__}")
        return list(map(self.check, values))

    def check_entries(self, entries: Any) -> list[tuple[Any, Any]]:
        if not isinstance(entries, Mapping):
            raise TypeError(f"{self.label}: expected a mapping, not {type(entries).__name__}")
        return [(self.check_key(key), self.check(value)) for key, value in entries.items()]

    def position(self, items: Any, index: Any, *, inserting: bool = False) -> int:
        """Check an index, which counts from the end if it is negative."""
        if isinstance(index, bool) or not hasattr(index, "__index__"):
            raise TypeError(f"{self.label}: expected an int index, not {type(index).__name__}")
        index = operator.index(index)
        last = len(items) if inserting else len(items) - 1
        if not -len(items) <= index <= last:
            raise IndexError(f"{self.label}: index {index} is out of range for {len(items)} items")
        return int(index + len(items) if index < 0 else index)

    def store(self, container: Any, place: Any, value: Any) -> None:
        if self.item.message_type:
            container[place].CopyFrom(value)
        else:
            container[place] = value

    def read(self, message: Any) -> Any:
        return (
            message.Extensions[self.descriptor]
            if self.descriptor.is_extension
            else getattr(message, self.name)
        )

    def clear(self, message: Any) -> None:
        if self.descriptor.is_extension:
            message.ClearExtension(self.descriptor)
        else:
            message.ClearField(self.name)

    def replace(self, message: Any, value: Any) -> None:
        """Check a whole value, then put it in place of the field's."""
        if self.key:
            entries = self.check_entries(value)
            self.clear(message)
            for key, item in entries:
                self.store(self.read(message), key, item)
        elif _methods.is_repeated(self.descriptor):
            items = self.check_items(value)
            self.clear(message)
            self.read(message).extend(items)
        elif self.item.message_type:
            item = self.check(value)
            self.read(message).SetInParent()
            self.read(message).CopyFrom(item)
        elif self.descriptor.is_extension:
            message.Extensions[self.descriptor] = self.check(value)
        else:
            setattr(message, self.name, self.check(value))


@functools.cache
def of(descriptor: FieldDescriptor, takes: _checks.EnumValues = "known") -> Field:
    return Field(descriptor, takes)


def named(message: Any, name: Any) -> FieldDescriptor:
    """Find a field by its name, or an extension by its full name in brackets, as the text format has it."""
    if not isinstance(name, str):
        raise TypeError(f"expected the name of a field of {message.full_name}, not {type(name).__name__}")
    field: FieldDescriptor | None = message.fields_by_name.get(name)
    if field:
        return field
    if name.startswith("[") and name.endswith("]"):
        with suppress(KeyError):
            extension: FieldDescriptor = _pool.pool().FindExtensionByName(name[1:-1])
            if extension.containing_type is message:
                return extension
    raise ValueError(f"{message.full_name} has no field {name!r}")


def to_message(cls: type[M], value: Any) -> M:
    """Return a new message, given a message, a Builder, a dict, or the plain value of a wrapper.

    It is always a copy, since the argument may be the very message that is about to change.
    """
    if not isinstance(value, Message):
        if isinstance(value, Mapping):
            return _from_dict(cls, value)
        if cls.DESCRIPTOR.file.name == WRAPPERS and value is not None and not hasattr(value, "DESCRIPTOR"):
            return _from_dict(cls, {"value": value})
    return copy_as(value, cls)


def _from_dict(cls: type[M], fields: Mapping[Any, Any]) -> M:
    message = cls()
    for name, value in fields.items():
        field = named(cls.DESCRIPTOR, name)
        if value is None:
            continue
        if field.containing_oneof and (other := message.WhichOneof(field.containing_oneof.name)):
            raise ValueError(
                f"{field.containing_oneof.full_name} holds one field, not both {other} and {name}"
            )
        of(field, "either").replace(message, value)
    return message
