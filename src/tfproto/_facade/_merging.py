"""Merge into a message without changing the parts of it that a caller holds."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from tfproto._facade import _fields

BUILDERS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""The living Builders of singular fields, by the id of their message. Those go on writing through."""


def merge(message: Any, source: Any) -> None:
    _take_out_held(message, source)
    message.MergeFrom(source)


def _take_out_held(message: Any, source: Any) -> None:
    for descriptor, incoming in source.ListFields():
        field = _fields.of(descriptor)
        if not field.item.message_type:
            continue
        if field.key:  # The C++ back end would overwrite these values in place.
            for key in incoming:
                field.remove(field.read(message), key)
        elif not field.repeated:
            if _is_held(field, message) and id(field.read(message)) not in BUILDERS:
                field.replace(message, field.read(message))
            else:
                _take_out_held(field.read(message), incoming)


def _is_held(field: _fields.Field, message: Any) -> bool:
    """Tell whether a field's message has more references than one that nobody has seen.

    To copy it regardless would make a run of merges quadratic, in upb's memory as well as in time.
    """
    if sys.implementation.name != "cpython":
        return True
    unseen = type(message)()
    references, baseline = map(sys.getrefcount, [field.read(message), field.read(unseen)])
    return references > baseline
