"""Spell messages and their values briefly, for `repr`, differences and errors."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tfproto._facade._dicts import Slot, slot_of
from tfproto._wire import _unknown

_SHOWN_KEYS = 50
_SHOWN_ITEMS = 8
_SHOWN_CHARACTERS = 60
_REPR_LENGTH = 600  # Once a repr is this long, it only closes its brackets.


def list_keys(entries: Mapping[Any, Any]) -> str:
    keys = sorted(entries)
    more = f" and {len(keys) - _SHOWN_KEYS:,} more" if len(keys) > _SHOWN_KEYS else ""
    return f"{keys[:_SHOWN_KEYS]}{more}"


def represent(message: Message) -> str:
    """Spell a message as a call of its constructor, with `...` where a long value is cut short."""
    return _message(message, _REPR_LENGTH)


def spell(value: Any, start: int = 0) -> str:
    """Spell any value of a field, briefly. A string is shown from `start` on."""
    if isinstance(value, (str, bytes)):
        end = start + _SHOWN_CHARACTERS
        return repr(value[start:end]) + ("..." if len(value) > end else "")
    if isinstance(value, _unknown.UnknownFields):
        return _unknown_fields(value, _REPR_LENGTH)
    return value.name if isinstance(value, enum.Enum) else repr(value)


# In each of these, `room` is how many more characters the whole repr has room for.


def _message(message: Any, room: int) -> str:
    text = type(message).__qualname__ + "("
    separator = ""
    for field, value in message.ListFields():
        if len(text) > room:
            return f"{text}{separator}...)"
        slot = slot_of(field)
        text += f"{separator}{slot.key}="
        separator = ", "
        if slot.is_list:
            text += _list(slot, value, room - len(text))
        elif slot.map_key is not None:
            text += _map(slot, value, room - len(text))
        else:
            text += _item(slot, value, room - len(text))
    if len(UnknownFieldSet(message)):
        text += separator + _unknown_fields(_unknown.of(message), room - len(text))
    return text + ")"


def _item(slot: Slot, value: Any, room: int) -> str:
    if slot.holds_messages:
        return _message(value, room)
    if slot.enum_names is not None:
        return repr(slot.enum_names.get(value, value))
    if isinstance(value, (str, bytes)) and len(value) > _SHOWN_CHARACTERS:
        return spell(value)
    return repr(value)


def _list(slot: Slot, items: Any, room: int) -> str:
    shown: list[str] = []
    for item in items[: _SHOWN_ITEMS + 1]:
        if room < 0 or len(shown) == _SHOWN_ITEMS:
            shown.append("...")
            break
        shown.append(_item(slot, item, room))
        room -= len(shown[-1]) + 2
    return f"[{', '.join(shown)}]"


def _map(slot: Slot, entries: Any, room: int) -> str:
    shown: list[str] = []
    for key in sorted(entries):
        if room < 0 or len(shown) == _SHOWN_ITEMS:
            shown.append("...")
            break
        heading = spell(key)
        shown.append(f"{heading}: {_item(slot, entries[key], room - len(heading))}")
        room -= len(shown[-1]) + 2
    return f"{{{', '.join(shown)}}}"


def _unknown_fields(fields: _unknown.UnknownFields, room: int) -> str:
    shown: list[str] = []
    for number, _, data in fields:
        if room < 0 or len(shown) == _SHOWN_ITEMS:
            shown.append("...")
            break
        is_group = isinstance(data, _unknown.UnknownFields)
        shown.append(f"{number}: {_unknown_fields(data, room - 12) if is_group else spell(data)}")
        room -= len(shown[-1]) + 2
    return f"<unknown {', '.join(shown)}>"
