"""The bodies of the methods in the table of `_methods`. Each function makes one, for one field."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, OneofDescriptor

from tfproto import _pool
from tfproto._facade import _enums, _fields, _methods, _repr
from tfproto._facade._fields import Field
from tfproto._wire._foreign import unwrap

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


def make(
    module: str, qualname: str, row: _methods.Method, subject: FieldDescriptor | OneofDescriptor
) -> Method:
    """Return the method that a row of the table gives for a field or oneof."""
    target: object = subject
    if isinstance(subject, FieldDescriptor):
        target = _fields.of(subject, "numbers" if "open" in row.needs else "known")
    method: Method = globals()[row.factory](target)
    comment = _pool.COMMENTS.get(subject.full_name, "")
    if isinstance(subject, FieldDescriptor):
        comment = _methods.field_docstring(subject, comment)
    doc = row.docstring(subject.name, comment)
    return _methods.present_as(method, module, qualname, doc)


def _builder_of(message: Any) -> Any:
    return type(message)._builder_class._of(message, is_part=True)


def clear(field: Field | OneofDescriptor) -> Method:
    name = field.name

    def method(self: Any) -> Any:
        self._message.ClearField(name)
        return self

    return method


def has(field: Field) -> Method:
    return lambda self: unwrap(self).HasField(field.name)


def case(oneof: OneofDescriptor) -> Method:
    return lambda self: unwrap(self).WhichOneof(oneof.name)


def set_one(field: Field) -> Method:
    def checked(self: Any, value: Any) -> Any:
        if field.holds_messages:
            field.replace(self._message, value)
        else:
            setattr(self._message, field.name, field.check(value))
        return self

    if field.holds_messages or keyword.iskeyword(field.name):
        return checked
    namespace: dict[str, Any] = {"checked": checked}
    plain = f"type(value) is {_methods.python_type(field.item).__name__}"
    if enum := field.item.enum_type:
        namespace |= {"known": frozenset(enum.values_by_number), "members": _enums.enum_class(enum)}
        plain = f"type(value) is members or {plain} and value in known"
    exec(_FAST_SETTER.format(plain=plain, name=field.name), namespace)
    return namespace["method"]  # type: ignore[no-any-return]


def merge(field: Field) -> Method:
    def method(self: Any, value: Any) -> Any:
        source = type(self._message)()
        field.replace(source, value)
        self._message.MergeFrom(source)
        return self

    return method


def child(field: Field) -> Method:
    def method(self: Any) -> Any:
        message = field.read(self._message)
        message.SetInParent()
        if _pool.PURE_PYTHON and field.oneof:
            # Left as it is, a cleared member would take its oneof back whenever it is edited.
            message._SetListener(self._message._listener_for_children)
        return _builder_of(message)

    return method


def add(field: Field) -> Method:
    def method(self: Any, /, *index_and_value: Any) -> Any:
        if len(index_and_value) == 1:
            field.append(self._message, index_and_value[0])
        elif len(index_and_value) == 2:
            items = field.read(self._message)
            index, value = index_and_value
            position = field.position(items, index, inserting=True)
            items.insert(position, field.check(value, position))
        else:
            raise TypeError(f"{field.label}: expected a value, or an index and a value")
        return self

    return method


def add_all(field: Field) -> Method:
    def method(self: Any, values: Any) -> Any:
        field.add_all(self._message, values)
        return self

    return method


def set_items(field: Field) -> Method:
    def method(self: Any, index: Any, value: Any = ...) -> Any:
        if value is ...:  # The one argument is all of the values.
            field.replace(self._message, index)
        else:
            items = field.read(self._message)
            position = field.position(items, index)
            field.store(items, position, field.check(value, position))
        return self

    return method


def set_entries(field: Field) -> Method:
    def method(self: Any, entries: Any) -> Any:
        field.replace(self._message, entries)
        return self

    return method


def remove_item(field: Field) -> Method:
    def method(self: Any, index: Any) -> Any:
        items = field.read(self._message)
        del items[field.position(items, index)]
        return self

    return method


def add_child(field: Field) -> Method:
    def method(self: Any, index: Any = None) -> Any:
        items = field.read(self._message)
        if index is None:
            return _builder_of(items.add())
        position = field.position(items, index, inserting=True)
        items.insert(position, field.check({}))
        return _builder_of(items[position])

    return method


def item_child(field: Field) -> Method:
    def method(self: Any, index: Any) -> Any:
        items = field.read(self._message)
        return _builder_of(items[field.position(items, index)])

    return method


def item_children(field: Field) -> Method:
    return lambda self: [_builder_of(item) for item in field.read(self._message)]


def lookup(field: Field) -> Method:
    def method(self: Any, key: Any) -> Any:
        entries, key = field.read(unwrap(self)), field.check_key(key)
        if key not in entries:
            raise KeyError(f"{field.label} has no key {key!r}; its keys are {_repr.list_keys(entries)}")
        return entries[key]

    return method


def put(field: Field) -> Method:
    def method(self: Any, key: Any, value: Any) -> Any:
        field.store(field.read(self._message), field.check_key(key), field.check(value, key))
        return self

    return method


def put_all(field: Field) -> Method:
    def method(self: Any, entries: Any) -> Any:
        field.add_all(self._message, entries)
        return self

    return method


def remove_key(field: Field) -> Method:
    def method(self: Any, key: Any) -> Any:
        field.remove(field.read(self._message), field.check_key(key))
        return self

    return method


def contains(field: Field) -> Method:
    return lambda self, key: field.check_key(key) in field.read(self._message)


def key_child(field: Field) -> Method:
    return lambda self, key: _builder_of(field.read(self._message)[field.check_key(key)])
