"""The differences between two messages."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _enums, _plain
from tfproto._facade._builder import Builder
from tfproto._wire import _unknown
from tfproto._wire._descriptors import is_repeated, parts
from tfproto._wire._foreign import as_class, contents_of, copy, unwrap

_DEEPEST_ANY = 50  # The parser does not limit how deep Anys nest. Below this they are compared as bytes.


class Difference(NamedTuple):
    """A place at which two messages differ. `str` gives it on one line, with long values cut short.

    Attributes:
        path: Such as `node[250].attr['T'].type`. An extension, or the message in an Any, is its full
            name in brackets. Unknown fields are `<unknown 127>`, by their number.
        before: The value in the first message, or None if it has none there. It is a scalar, a member
            of an enum, a copy of a message, or `UnknownFields`.
        after: The same for the second message.
    """

    path: str
    before: Any
    after: Any

    def __str__(self) -> str:
        values, start = (self.before, self.after), 0
        if all(isinstance(value, (str, bytes)) for value in values):  # They may differ only past the cut.
            same = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, *values)))
            start = same - 10 if same > 50 else 0
        before, after = ("(absent)" if value is None else _plain.spell(value, start) for value in values)
        return f"{self.path}{f'[{start}:]' if start else ''}: {before} -> {after}"


def diff(a: Message | Builder[Any], b: Message | Builder[Any]) -> list[Difference]:
    """Return the differences between two messages of one type, in order of field number.

    Lists are compared by position, maps by key, and two Anys of one known type by their contents.
    NaN equals NaN. A field that cannot tell zero from unset is never absent.

    Args:
        a: A message of any package, or a Builder.
        b: Another.

    Raises:
        TypeError: The two are not of the same type of message.

    Example:
        >>> from tfproto import NodeDef, diff
        >>> for each in diff(NodeDef(op="Add", input=["x"]), NodeDef(op="Mul", input=["x", "y"])):
        ...     print(each)
        op: 'Add' -> 'Mul'
        input[1]: (absent) -> 'y'
    """
    a, b = unwrap(a), unwrap(b)
    cls = type(a if a.DESCRIPTOR.file.pool is _pool.pool() else b)
    return list(_messages("", as_class(a, cls), as_class(b, cls), 0))


def _messages(prefix: str, a: Any, b: Any, anys: int) -> Iterator[Difference]:
    if a == b:
        return
    ones, others = dict(a.ListFields()), dict(b.ListFields())
    if a.DESCRIPTOR.full_name == "google.protobuf.Any" and a.type_url == b.type_url and anys < _DEEPEST_ANY:
        one, other = (contents_of(each, _pool.pool()) for each in (a, b))
        if one is not None and other is not None:
            yield from _messages(f"{prefix}[{one.DESCRIPTOR.full_name}].", one, other, anys + 1)
            ones = others = {}
    for field in sorted({*ones, *others}, key=lambda field: field.number):
        name, item = prefix + _plain.name_of(field), parts(field)[1]
        for step, one, other in _pairs(field, ones, others):
            if item.message_type and one is not None and other is not None:
                yield from _messages(f"{name}{step}.", one, other, anys)
            elif not _same(one, other):
                yield Difference(name + step, _value(item, one), _value(item, other))
    before, after = _unknown_by_number(a), _unknown_by_number(b)
    for number in sorted({*before, *after}):
        if before.get(number) != after.get(number):
            yield Difference(f"{prefix}<unknown {number}>", before.get(number), after.get(number))


def _pairs(field: FieldDescriptor, *sides: dict[Any, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield each subscript of a field, with the two values there."""
    if parts(field)[0]:
        one, other = (side.get(field, {}) for side in sides)
        for key in sorted({*one, *other}):
            yield f"[{key!r}]", one.get(key), other.get(key)
    elif is_repeated(field):
        for index, (one, other) in enumerate(itertools.zip_longest(*(side.get(field, ()) for side in sides))):
            yield f"[{index}]", one, other
    else:
        one, other = (side.get(field, None if field.has_presence else field.default_value) for side in sides)
        yield "", one, other


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) and not (one and one == one):
        return repr(one) == repr(other)  # All NaNs are alike, and the two zeros are not.
    return bool(one == other)


def _value(field: FieldDescriptor, value: Any) -> Any:
    enum = field.enum_type
    if enum and value in enum.values_by_number and enum.file.pool is _pool.pool():
        return _enums.enum_class(enum)(value)
    return copy(value) if isinstance(value, Message) else value


def _unknown_by_number(message: Message) -> dict[int, _unknown.UnknownFields]:
    found: dict[int, list[_unknown.UnknownField]] = {}
    for field in _unknown.of(message):
        found.setdefault(field.field_number, []).append(field)
    return {number: _unknown.UnknownFields(fields) for number, fields in found.items()}
