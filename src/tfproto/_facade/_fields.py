"""Check a value for a field of any kind, and store it in a Builder's message."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from tfproto import _pool
from tfproto._facade import _checks, _dicts
from tfproto._wire import M
from tfproto._wire._descriptors import is_repeated, parts
from tfproto._wire._foreign import copy


class Field:
    """A field or an extension. Its checks give the value to store, or raise an error that has its whole path."""

    def __init__(self, descriptor: FieldDescriptor, takes: _checks.EnumValues = "known") -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.name
        self.label: str = descriptor.full_name
        self.key, self.item = parts(descriptor)
        self.repeated = is_repeated(descriptor)
        self.oneof = descriptor.containing_oneof.name if descriptor.containing_oneof else None
        self.holds_messages = self.item.message_type is not None
        self._takes = takes
        self.read: Callable[[Any], Any] = operator.attrgetter(self.name)
        if descriptor.is_extension:
            self.read = lambda message: message.Extensions[descriptor]

    @functools.cached_property
    def _slot(self) -> _dicts.Slot:
        return _dicts.Slot(self.descriptor, self._takes)

    @functools.cached_property
    def _check(self) -> _checks.Check:
        if self.holds_messages:
            return functools.partial(_dicts.new_message, self._slot.schema())
        return self._slot.checked

    def check(self, value: Any, place: Any = None) -> Any:
        """Check the value of a singular field, an item of a list, or a value of a map."""
        try:
            return self._check(value)
        except Exception as error:
            _checks.locate(error, self.label if place is None else f"{self.label}[{place!r}]")
            raise

    def check_key(self, key: Any) -> Any:
        assert self._slot.map_key is not None
        try:
            return self._slot.map_key.checked(key)
        except Exception as error:
            _checks.locate(error, f"a key of {self.label}")
            raise

    def append(self, message: Any, value: Any) -> None:
        """Check an item, and add it to a list."""
        if type(value) is dict:
            self._add(message, self._encode(_dicts.encode_item, value))
        else:
            self.read(message).append(self.check(value))

    def add_all(self, message: Any, values: Any) -> None:
        """Check items or entries, and add them to a list or a map."""
        self._add(message, self._encode(_dicts.encode_field, values))

    def replace(self, message: Any, value: Any) -> None:
        """Check a whole value, then put it in place of the field's, which keeps its contents."""
        if self.holds_messages and not self.repeated and type(value) is not dict:
            checked = self.check(value)
            self.clear(message)
            self.read(message).CopyFrom(checked)
            self.read(message).SetInParent()
            return
        encoding = self._encode(_dicts.encode_field, value)
        if not encoding.is_plain:
            encoding.merge_into(type(message)())  # If this fails, nothing has changed yet.
        self.clear(message)
        encoding.merge_into(message)

    def _encode(self, encode: Callable[[_dicts.Slot, Any], _dicts.Encoding], value: Any) -> _dicts.Encoding:
        try:
            return encode(self._slot, value)
        except Exception as error:
            _checks.locate(error, self.label)
            raise

    def _add(self, message: Any, encoding: _dicts.Encoding) -> None:
        if encoding.is_plain and not self.key:
            encoding.merge_into(message)
            return
        scratch = type(message)()
        encoding.merge_into(scratch)
        added, container = self.read(scratch), self.read(message)
        if self.key:
            for key in added:
                self.store(container, key, added[key])
        else:
            container.extend(added)

    def position(self, items: Any, index: Any, *, inserting: bool = False) -> int:
        """Check an index, which counts from the end if it is negative."""
        if isinstance(index, bool) or not hasattr(index, "__index__"):
            raise TypeError(f"{self.label}: expected an int index, not {type(index).__name__}")
        index, count = operator.index(index), len(items)
        last = count if inserting else count - 1
        if not -count <= index <= last:
            raise IndexError(f"{self.label}: index {index} is out of range for {count} items")
        return int(index + count if index < 0 else index)

    def store(self, container: Any, place: Any, value: Any) -> None:
        """Set an item or an entry. A message that was there keeps its contents, if the caller still holds it."""
        if not self.holds_messages:
            container[place] = value
        elif self.key:
            self.remove(container, place)
            container[place].CopyFrom(value)
        elif _is_held(container, place):
            # protobuf cannot assign to an item of such a list, and these two steps each move all the later items.
            del container[place]
            container.insert(place, value)
        else:
            container[place].CopyFrom(value)

    def remove(self, entries: Any, key: Any) -> None:
        if key in entries:
            del entries[key]

    def clear(self, message: Any) -> None:
        if self.descriptor.is_extension:
            message.ClearExtension(self.descriptor)
        else:
            message.ClearField(self.name)


def _is_held(items: Any, index: int) -> bool:
    """Tell whether anything but this function may refer to a message in a list."""
    if _pool.PURE_PYTHON:
        return True
    # The other back ends make a Python object for an item on demand, and keep no reference to it themselves.
    item = items[index]
    unseen = type(item)()
    return sys.getrefcount(item) > sys.getrefcount(unseen)


@functools.cache
def of(descriptor: FieldDescriptor, takes: _checks.EnumValues = "known") -> Field:
    return Field(descriptor, takes)


def to_message(cls: type[M], value: Any) -> M:
    """Return a new message, given a message, a Builder, a dict or a plain value.

    It is always a copy, since the argument may be the very message that is about to change.
    """
    try:
        return _dicts.new_message(_dicts.schema_of(cls.DESCRIPTOR), value)  # type: ignore[no-any-return, arg-type]
    except Exception as error:
        _checks.locate(error, cls.DESCRIPTOR.full_name)
        raise


def with_fields(message: M, fields: dict[str, Any]) -> M:
    """Return a copy of a message in which some fields are replaced."""
    descriptor: Any = message.DESCRIPTOR
    try:
        encoding = _dicts.encode_fields(_dicts.schema_of(descriptor), fields)
    except Exception as error:
        _checks.locate(error, descriptor.full_name)
        raise
    changed = copy(message)
    for name in fields:
        of(_checks.field_named(descriptor, name)).clear(changed)
    encoding.merge_into(changed)
    return changed
