"""A message as plain Python: the dict of `to_dict`, and the text of `repr`."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfproto import _kernel
from tfproto._wire import _unknown
from tfproto._wire._descriptors import is_repeated, parts
from tfproto.errors import DecodeError

_SHOWN_KEYS = 50
_SHOWN_ITEMS = 8
_SHOWN_CHARACTERS = 60
_REPR_LENGTH = 600  # Once a repr is this long, it only closes its brackets.
_SINGULAR, _LIST, _MAP = range(3)


class _Readers(dict[FieldDescriptor, tuple[str, int, Any]]):
    """For each field its key, its kind and what its items are, since descriptors are slow to ask.

    The last is None for scalars, the names by number for an enum, and the descriptor for messages.
    """

    def __missing__(self, field: FieldDescriptor) -> tuple[str, int, Any]:
        key, item = parts(field)
        kind = _MAP if key else _LIST if is_repeated(field) else _SINGULAR
        items: Any = item.message_type
        if item.enum_type:
            items = {number: value.name for number, value in item.enum_type.values_by_number.items()}
        return self.setdefault(field, (name_of(field), kind, items))


_READERS = _Readers()


def to_dict(message: Message) -> dict[str, Any]:
    try:
        return _kernel.loops.to_dict(message, _READERS) if _kernel.loops else _to_dict(message)
    except (TypeError, UnicodeDecodeError):  # In proto2, upb parses such a key, but cannot look it up.
        raise DecodeError("a map has a key that is not UTF-8") from None


def _to_dict(message: Message) -> dict[str, Any]:
    fields = {}
    for field, value in message.ListFields():
        name, kind, items = _READERS[field]
        if kind == _SINGULAR:
            fields[name] = value if items is None else _plain(value, items)
        elif kind == _LIST:  # A slice is a list, and is made much faster than by iterating.
            fields[name] = value[:] if items is None else [_plain(item, items) for item in value[:]]
        else:
            fields[name] = {key: _plain(value[key], items) for key in sorted(value)}
    return fields


def _plain(value: Any, items: Any) -> Any:
    if items is None:
        return value
    return items.get(value, value) if type(items) is dict else _to_dict(value)


def name_of(field: FieldDescriptor) -> str:
    return f"[{field.full_name}]" if field.is_extension else field.name


def list_keys(entries: Mapping[Any, Any]) -> str:
    keys = sorted(entries)
    more = f" and {len(keys) - _SHOWN_KEYS:,} more" if len(keys) > _SHOWN_KEYS else ""
    return f"{keys[:_SHOWN_KEYS]}{more}"


def represent(message: Message) -> str:
    """Spell a message as a call of its constructor, with `...` where a long value is cut short."""
    writer = _ReprWriter()
    writer.message(message)
    return writer.text


def spell(value: Any, start: int = 0) -> str:
    """Spell any value of a field, briefly. A string is shown from `start` on."""
    if isinstance(value, (str, bytes)):
        end = start + _SHOWN_CHARACTERS
        return repr(value[start:end]) + ("..." if len(value) > end else "")
    if isinstance(value, _unknown.UnknownFields):
        writer = _ReprWriter()
        writer.unknown(value)
        return writer.text
    return value.name if isinstance(value, enum.Enum) else repr(value)


class _ReprWriter:
    def __init__(self) -> None:
        self.text = ""

    def message(self, message: Message) -> None:
        fields: list[tuple[Any, Any]] = list(message.ListFields())
        if unknown := _unknown.of(message):
            fields.append((None, unknown))
        for field, value in self._within(f"{type(message).__qualname__}(", fields, ")"):
            if field is None:
                self.unknown(value)
                continue
            self.text += f"{name_of(field)}="
            key, item = parts(field)
            if key:
                for each in self._within("{", sorted(value), "}", _SHOWN_ITEMS):
                    self.text += f"{spell(each)}: "
                    self._value(item, value[each])
            elif is_repeated(field):
                for each in self._within("[", value, "]", _SHOWN_ITEMS):
                    self._value(item, each)
            else:
                self._value(item, value)

    def unknown(self, fields: _unknown.UnknownFields) -> None:
        for number, _, data in self._within("<unknown ", fields, ">", _SHOWN_ITEMS):
            self.text += f"{number}: "
            if isinstance(data, _unknown.UnknownFields):
                self.unknown(data)
            else:
                self.text += spell(data)

    def _value(self, field: FieldDescriptor, value: Any) -> None:
        if field.message_type:
            self.message(value)
        else:
            self.text += spell(_plain(value, _READERS[field][2]))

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
