"""The bodies of the Builder methods in the table of `_methods`. Each function makes one, for one field."""

from __future__ import annotations

import keyword
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, OneofDescriptor

from tfproto import _pool
from tfproto._facade import _checks, _methods

Method = Callable[..., Any]

# setattr() would cost as much again as the assignment, so the plain case is compiled for each field.
# protobuf is left to judge only a value of the exact type, on which all its back ends agree.
_FAST_SETTER = """
def method(self, value):
    if {plain}:
        try:
            self._message.{name} = value
            return self
        except ValueError:
            pass
    return checked(self, value)
"""


class Field:
    """What the accessors need to know of a field."""

    def __init__(self, descriptor: FieldDescriptor, *, any_number: bool = False) -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.name
        self.label: str = descriptor.full_name
        key, self.item = _methods.parts(descriptor)
        self.check = _checks.checker(self.item, self.label, any_number=any_number)
        self.check_key = _checks.checker(key or self.item, f"a key of {self.label}")

    def position(self, items: Any, index: Any, *, inserting: bool = False) -> int:
        """Check an index, which counts from the end if it is negative."""
        if isinstance(index, bool) or not hasattr(index, "__index__"):
            raise TypeError(f"{self.label}: expected an int index, not {type(index).__name__}")
        index = operator.index(index)
        if not -len(items) <= index < len(items) + inserting:
            raise IndexError(f"{self.label}: index {index} is out of range for {len(items)} items")
        return int(index + len(items) if index < 0 else index)

    def new_item(self) -> Any:
        assert self.item.message_type
        return _pool.CLASSES[self.item.message_type.full_name]()

    def store(self, container: Any, place: Any, value: Any) -> None:
        if self.item.message_type:
            container[place].CopyFrom(value)
        else:
            container[place] = value


def _builder_of(message: Any) -> Any:
    return type(message).Builder._of(message, root=False)


def _present(parent: Any, field: Field) -> Any:
    """Return a singular message field, marked as set."""
    message = getattr(parent, field.name)
    message.SetInParent()
    if _pool.PURE_PYTHON and field.descriptor.containing_oneof:
        # Left as it is, a cleared member would take its oneof back whenever it is edited.
        message._SetListener(parent._listener_for_children)
    return message


def clear(field: Field | OneofDescriptor) -> Method:
    name = field.name

    def method(self: Any) -> Any:
        self._message.ClearField(name)
        return self

    return method


def has(field: Field) -> Method:
    return lambda self: self._message.HasField(field.name)


def case(oneof: OneofDescriptor) -> Method:
    return lambda self: self._message.WhichOneof(oneof.name)


def set_one(field: Field) -> Method:
    def checked(self: Any, value: Any) -> Any:
        value = field.check(value)
        if field.item.message_type:
            _present(self._message, field).CopyFrom(value)
        else:
            setattr(self._message, field.name, value)
        return self

    if field.item.message_type or keyword.iskeyword(field.name):
        return checked
    enum = field.item.enum_type
    known = frozenset(enum.values_by_number) if enum else None
    plain = f"type(value) is {_methods.python_type(field.item).__name__}" + " and value in known" * bool(enum)
    namespace: dict[str, Any] = {"checked": checked, "known": known}
    exec(_FAST_SETTER.format(plain=plain, name=field.name), namespace)
    return namespace["method"]  # type: ignore[no-any-return]


def merge(field: Field) -> Method:
    def method(self: Any, value: Any) -> Any:
        value = field.check(value)
        _present(self._message, field).MergeFrom(value)
        return self

    return method


def child(field: Field) -> Method:
    return lambda self: _builder_of(_present(self._message, field))


def add(field: Field) -> Method:
    def method(self: Any, /, *index_and_value: Any) -> Any:
        items = getattr(self._message, field.name)
        if len(index_and_value) == 1:
            items.append(field.check(index_and_value[0]))
        elif len(index_and_value) == 2:
            index, value = index_and_value
            items.insert(field.position(items, index, inserting=True), field.check(value))
        else:
            raise TypeError(f"{field.label}: expected a value, or an index and a value")
        return self

    return method


def add_all(field: Field) -> Method:
    def method(self: Any, values: Any) -> Any:
        # A string is never meant as its characters. Bytes may be meant as small numbers, but seldom are.
        if isinstance(values, (str, bytes, bytearray, Mapping)) or not _iterable(values):
            raise TypeError(f"{field.label}: expected an iterable of values, not {type(values).__name__}")
        checked = [field.check(value) for value in values]
        getattr(self._message, field.name).extend(checked)
        return self

    return method


def _iterable(values: object) -> bool:
    return isinstance(values, Iterable) or hasattr(values, "__getitem__")


def set_item(field: Field) -> Method:
    def method(self: Any, index: Any, value: Any) -> Any:
        items = getattr(self._message, field.name)
        field.store(items, field.position(items, index), field.check(value))
        return self

    return method


def remove_item(field: Field) -> Method:
    def method(self: Any, index: Any) -> Any:
        items = getattr(self._message, field.name)
        del items[field.position(items, index)]
        return self

    return method


def add_child(field: Field) -> Method:
    def method(self: Any, index: Any = None) -> Any:
        items = getattr(self._message, field.name)
        if index is None:
            return _builder_of(items.add())
        position = field.position(items, index, inserting=True)
        items.insert(position, field.new_item())
        return _builder_of(items[position])

    return method


def item_child(field: Field) -> Method:
    def method(self: Any, index: Any) -> Any:
        items = getattr(self._message, field.name)
        return _builder_of(items[field.position(items, index)])

    return method


def put(field: Field) -> Method:
    def method(self: Any, key: Any, value: Any) -> Any:
        field.store(getattr(self._message, field.name), field.check_key(key), field.check(value))
        return self

    return method


def put_all(field: Field) -> Method:
    def method(self: Any, entries: Any) -> Any:
        if not isinstance(entries, Mapping):
            raise TypeError(f"{field.label}: expected a mapping, not {type(entries).__name__}")
        for key, value in [(field.check_key(key), field.check(value)) for key, value in entries.items()]:
            field.store(getattr(self._message, field.name), key, value)
        return self

    return method


def remove_key(field: Field) -> Method:
    def method(self: Any, key: Any) -> Any:
        entries, key = getattr(self._message, field.name), field.check_key(key)
        if key in entries:
            del entries[key]
        return self

    return method


def contains(field: Field) -> Method:
    return lambda self, key: field.check_key(key) in getattr(self._message, field.name)


def key_child(field: Field) -> Method:
    return lambda self, key: _builder_of(getattr(self._message, field.name)[field.check_key(key)])
