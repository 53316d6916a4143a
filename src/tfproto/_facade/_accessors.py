"""The bodies of the methods in the table of `_methods`. Each function makes one, for one field."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import FieldDescriptor, OneofDescriptor

from tfproto import _pool
from tfproto._facade import _enums, _methods, _plain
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
        target = Field(subject, "numbers" if "open" in row.needs else "known")
    method: Method = globals()[row.factory](target)
    doc = row.docstring(subject.name, _pool.COMMENTS.get(subject.full_name, ""))
    return _methods.present_as(method, module, qualname, doc)


def _builder_of(message: Any) -> Any:
    return type(message)._builder_class._of(message, root=False)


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
    return lambda self: unwrap(self).HasField(field.name)


def case(oneof: OneofDescriptor) -> Method:
    return lambda self: unwrap(self).WhichOneof(oneof.name)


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
    namespace: dict[str, Any] = {"checked": checked}
    plain = f"type(value) is {_methods.python_type(field.item).__name__}"
    if enum := field.item.enum_type:
        namespace |= {"known": frozenset(enum.values_by_number), "members": _enums.enum_class(enum)}
        plain = f"type(value) is members or {plain} and value in known"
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
        checked = field.check_items(values)
        getattr(self._message, field.name).extend(checked)
        return self

    return method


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
        items.insert(position, field.check({}))
        return _builder_of(items[position])

    return method


def item_child(field: Field) -> Method:
    def method(self: Any, index: Any) -> Any:
        items = getattr(self._message, field.name)
        return _builder_of(items[field.position(items, index)])

    return method


def item_children(field: Field) -> Method:
    return lambda self: [_builder_of(item) for item in getattr(self._message, field.name)]


def lookup(field: Field) -> Method:
    def method(self: Any, key: Any) -> Any:
        entries, key = getattr(unwrap(self), field.name), field.check_key(key)
        if key not in entries:
            raise KeyError(f"{field.label} has no key {key!r}; its keys are {_plain.list_keys(entries)}")
        return entries[key]

    return method


def put(field: Field) -> Method:
    def method(self: Any, key: Any, value: Any) -> Any:
        field.store(getattr(self._message, field.name), field.check_key(key), field.check(value))
        return self

    return method


def put_all(field: Field) -> Method:
    def method(self: Any, entries: Any) -> Any:
        for key, value in field.check_entries(entries):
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
