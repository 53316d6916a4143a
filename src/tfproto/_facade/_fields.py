"""Check a value for a field of any kind, and store it. A dict for a message is checked field by field."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _checks, _values
from tfproto._wire import M
from tfproto._wire._descriptors import is_repeated, parts
from tfproto._wire._foreign import canonical_name, copy


class Field:
    """A field or an extension. Its checks give the value to store, or raise an error that has its whole path."""

    def __init__(self, descriptor: FieldDescriptor, takes: _checks.EnumValues = "known") -> None:
        self.descriptor = descriptor
        self.name: str = descriptor.name
        self.label: str = descriptor.full_name
        self.key, self.item = parts(descriptor)
        self.repeated = is_repeated(descriptor)
        self.oneof = descriptor.containing_oneof.name if descriptor.containing_oneof else None
        self._takes = takes
        self._form = _values.of(self.item)
        self.takes_none = bool(self._form and self._form.takes_none and not self.repeated)
        self.read: Callable[[Any], Any] = operator.attrgetter(self.name)
        if descriptor.is_extension:
            self.read = lambda message: message.Extensions[descriptor]

    @functools.cached_property
    def _check(self) -> _checks.Check:
        if self.item.message_type:
            return functools.partial(_new, _pool.class_of(self.item.message_type))
        check, form = _checks.checker(self.item, self._takes), self._form
        if form and self._takes != "numbers":
            check = functools.partial(lambda then, value: then(form.expand(value)), check)
        if self.item.enum_type:  # The few ways to spell each value are checked once.
            remembered = functools.lru_cache(typed=True)(check)
            return lambda value: (remembered if isinstance(value, (str, int)) else check)(value)
        return check

    @functools.cached_property
    def _check_key(self) -> _checks.Check:
        assert self.key
        return _checks.checker(self.key)

    def check(self, value: Any, place: Any = None) -> Any:
        """Check the value of a singular field, an item of a list, or a value of a map."""
        try:
            return self._check(value)
        except Exception as error:
            _checks.locate(error, self.label if place is None else f"{self.label}[{place!r}]")
            raise

    def check_key(self, key: Any) -> Any:
        return _labelled(f"a key of {self.label}", self._check_key, key)

    def check_whole(self, values: Any) -> Any:
        """Check a list or a map, and return it as the field of a scratch message."""
        scratch = _pool.class_of(self.descriptor.containing_type)()
        _labelled(self.label, self.put, scratch, values)
        return self.read(scratch)

    @functools.cached_property
    def put(self) -> Callable[[Any, Any], Any]:
        """Check a whole value as it goes into an empty field of a new message, which an error leaves half made."""
        name, read, check = self.name, self.read, self._check
        if self.key:
            return functools.partial(self._put_entries, bool(self.item.message_type))
        if self.repeated and self.item.message_type:
            return lambda message, values: _checks.each(functools.partial(_add, read(message)), values)
        if self.repeated:
            return lambda message, values: read(message).extend(_checks.each(check, values))
        if self.item.message_type:
            return lambda message, value: _fill(read(message), value).SetInParent()
        if self.descriptor.is_extension:
            return lambda message, value: operator.setitem(message.Extensions, self.descriptor, check(value))
        return lambda message, value: setattr(message, name, check(value))

    def _put_entries(self, of_messages: bool, message: Any, entries: Any) -> None:
        if type(entries) is not dict and not isinstance(entries, Mapping):
            raise _checks.wrong_type("a mapping", entries)
        container = self.read(message)
        for key, value in entries.items():
            try:
                if of_messages:
                    _fill(container[self._check_key(key)], value)
                else:
                    container[self._check_key(key)] = self._check(value)
            except Exception as error:
                _checks.locate(error, f"[{key!r}]")
                raise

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
        """Set an item or an entry. A message that was there is taken out whole, as the caller may still hold it."""
        if not self.item.message_type:
            container[place] = value
        elif self.key:
            self.remove(container, place)
            container[place].CopyFrom(value)
        else:
            del container[place]
            container.insert(place, value)

    def remove(self, entries: Any, key: Any) -> None:
        if key in entries:
            del entries[key]

    def clear(self, message: Any) -> None:
        if self.descriptor.is_extension:
            message.ClearExtension(self.descriptor)
        else:
            message.ClearField(self.name)

    def replace(self, message: Any, value: Any) -> None:
        """Check a whole value, then put it in place of the field's, which keeps its contents."""
        checked = self.check_whole(value) if self.repeated else self.check(value)
        self.clear(message)
        if self.repeated:
            self.extend(message, checked)
        else:
            self.put(message, checked)

    def extend(self, message: Any, checked: Any) -> None:
        container = self.read(message)
        if self.key:
            for key in checked:
                self.store(container, key, checked[key])
        else:
            container.extend(checked)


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
    """Return a new message, given a message, a Builder, a dict or a plain value.

    It is always a copy, since the argument may be the very message that is about to change.
    """
    return _labelled(cls.DESCRIPTOR.full_name, _new, cls, value)  # type: ignore[no-any-return]


def _labelled(label: str, check: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return check(*arguments)
    except Exception as error:
        _checks.locate(error, label)
        raise


def _new(cls: Any, value: Any) -> Any:
    return copy(value) if type(value) is cls else _fill(cls(), value)


def _add(items: Any, value: Any) -> None:
    _fill(items.add(), value)


@functools.cache
def _by_name(message: Descriptor) -> dict[str, Field]:
    return {field.name: of(field, "either") for field in message.fields}


def _fill(message: Any, value: Any) -> Any:
    """Fill an empty message in place, so that nothing is copied once for each level that it lies under."""
    if type(value) is not dict and (isinstance(value, Message) or not isinstance(value, Mapping)):
        form = _values.of(message.DESCRIPTOR)
        if not form or (hasattr(value, "DESCRIPTOR") and canonical_name(value) == canonical_name(message)):
            message.CopyFrom(value)
            return message
        value = form.expand(value)
    fields, several = _by_name(message.DESCRIPTOR), len(value) > 1
    for name, item in value.items():
        field = fields.get(name) or of(named(message.DESCRIPTOR, name), "either")
        if item is None and not field.takes_none:
            continue
        if several and field.oneof and (other := message.WhichOneof(field.oneof)):
            raise ValueError(f"the oneof {field.oneof} holds one field, not both {other} and {name}")
        try:
            field.put(message, item)
        except Exception as error:
            _checks.locate(error, f".{name}")
            raise
    return message
