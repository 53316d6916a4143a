"""Keep a merge from changing the messages that a Builder has handed out.

A merge appends to lists, and replaces the values of maps. It edits only singular message fields in place.
Copying each of those first would make a run of merges quadratic, so only those that were read are copied.
"""

from __future__ import annotations

import weakref
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from tfproto._facade import _fields


class Loan:
    """What has been handed out of one singular message field."""

    def __init__(self) -> None:
        self.read = False
        self.builders: weakref.WeakSet[Any] = weakref.WeakSet()
        self.within = Loans()


class Loans(dict[FieldDescriptor, Loan]):
    """The loans of one message."""

    def __missing__(self, field: FieldDescriptor) -> Loan:
        return self.setdefault(field, Loan())


def merge(message: Any, loans: Loans, source: Any) -> None:
    _release(message, loans, source)
    message.MergeFrom(source)


def _release(message: Any, loans: Loans, source: Any) -> None:
    for descriptor, incoming in source.ListFields() if loans else ():
        if loan := loans.get(descriptor):
            field = _fields.of(descriptor)
            held = field.read(message)
            # A Builder for the field has to go on writing through.
            if loan.read and not any(builder._message is held for builder in loan.builders):
                del loans[descriptor]
                field.replace(message, held)
            else:
                _release(held, loan.within, incoming)
