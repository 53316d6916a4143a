"""A message as plain Python: the dict of `to_dict`, and the text of `repr`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfproto._facade import _methods

_SHOWN_KEYS = 50
_SHOWN_ITEMS = 8
_SHOWN_CHARACTERS = 60
_REPR_LENGTH = 600  # Once a repr is this long, it only closes its brackets.


def to_dict(message: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        key, item = _methods.parts(field)
        if key:
            value = {each: _plain(item, value[each]) for each in sorted(value)}
        elif not _methods.is_repeated(field):
            value = _plain(item, value)
        elif item.message_type or item.enum_type:
            value = [_plain(item, each) for each in value]
        else:
            value = list(value)
        fields[_name(field)] = value
    return fields


def _name(field: FieldDescriptor) -> str:
    return f"[{field.full_name}]" if field.is_extension else field.name


def _plain(field: FieldDescriptor, value: Any) -> Any:
    if field.message_type:
        return to_dict(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value


def list_keys(entries: Mapping[Any, Any]) -> str:
    keys = sorted(entries)
    more = f" and {len(keys) - _SHOWN_KEYS:,} more" if len(keys) > _SHOWN_KEYS else ""
    return f"{keys[:_SHOWN_KEYS]}{more}"


def represent(message: Message) -> str:
    """Spell a message as a call of its constructor, with `...` where a long value is cut short."""
    writer = _ReprWriter()
    writer.message(message)
    return writer.text


class _ReprWriter:
    def __init__(self) -> None:
        self.text = ""

    def message(self, message: Message) -> None:
        for field, value in self._within(f"{type(message).__qualname__}(", message.ListFields(), ")"):
            self.text += f"{_name(field)}="
            key, item = _methods.parts(field)
            if key:
                for each in self._within("{", sorted(value), "}", _SHOWN_ITEMS):
                    self._value(key, each)
                    self.text += ": "
                    self._value(item, value[each])
            elif _methods.is_repeated(field):
                for each in self._within("[", value, "]", _SHOWN_ITEMS):
                    self._value(item, each)
            else:
                self._value(item, value)

    def _value(self, field: FieldDescriptor, value: Any) -> None:
        if field.message_type:
            self.message(value)
        elif isinstance(value, (str, bytes)) and len(value) > _SHOWN_CHARACTERS:
            self.text += f"{value[:_SHOWN_CHARACTERS]!r}..."
        else:
            self.text += repr(_plain(field, value))

    def _within(self, start: str, items: Iterable[Any], end: str, limit: int | None = None) -> Iterator[Any]:
        """Write brackets and commas, and yield each item that there is room for."""
        self.text += start
        for index, item in enumerate(items):
            if index:
                self.text += ", "
            if index == limit or len(self.text) > _REPR_LENGTH:
                self.text += "..."
                break
            yield item
        self.text += end
