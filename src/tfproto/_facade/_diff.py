"""The differences between two messages."""

from __future__ import annotations

import itertools
import operator
from array import array
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _alignment, _enums, _repr
from tfproto._facade._builder import Builder
from tfproto._wire import _unknown
from tfproto._wire._descriptors import is_repeated, name_of, parts
from tfproto._wire._foreign import as_class, contents_of, copy, unwrap

_DEEPEST_ANY = 50  # The parser does not limit how deep Anys nest. Below this they are compared as bytes.


class Difference(NamedTuple):
    """A place at which two messages differ. `str` gives it on one line, with long values cut short.

    Attributes:
        path: Such as `node[250].attr['T'].type`. An extension, or the message in an Any, is its full
            name in brackets. Unknown fields are `<unknown 127>`, by their number. An index counts in the
            first message, except for an item that only the second has. For an item that has moved among
            the others, the path ends in `<index>`, and the values are its two positions.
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
        before, after = ("(absent)" if value is None else _repr.spell(value, start) for value in values)
        return f"{self.path}{f'[{start}:]' if start else ''}: {before} -> {after}"


def diff(a: Message | Builder[Any], b: Message | Builder[Any]) -> list[Difference]:
    """Return the differences between two messages of one type, in order of field number.

    Lists are aligned, so that one inserted item is one difference. Their items are matched by `name` where
    the names are unique. Maps are compared by key, and two Anys of one known type by their contents.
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
        yield from _field(prefix + name_of(field), field, ones.get(field), others.get(field), anys)
    before, after = _unknown_by_number(a), _unknown_by_number(b)
    for number in sorted({*before, *after}):
        if before.get(number) != after.get(number):
            yield Difference(f"{prefix}<unknown {number}>", before.get(number), after.get(number))


def _field(path: str, field: FieldDescriptor, one: Any, other: Any, anys: int) -> Iterator[Difference]:
    """Compare a field's two values. One that is not set is None."""
    key, item = parts(field)
    if key:
        one, other = one or {}, other or {}
        for each in sorted({*one, *other}):
            yield from _items(f"{path}[{each!r}]", item, one.get(each), other.get(each), anys)
    elif is_repeated(field):
        # A slice is a list, and is made much faster than by iterating.
        yield from _lists(path, item, one[:] if one else [], other[:] if other else [], anys)
    else:
        unset = None if field.has_presence else field.default_value
        yield from _items(path, item, unset if one is None else one, unset if other is None else other, anys)


def _items(path: str, field: FieldDescriptor, one: Any, other: Any, anys: int) -> Iterator[Difference]:
    if field.message_type and one is not None and other is not None:
        yield from _messages(f"{path}.", one, other, anys)
    elif not _same(one, other):
        yield Difference(path, _value(field, one), _value(field, other))


def _lists(path: str, field: FieldDescriptor, a: list[Any], b: list[Any], anys: int) -> Iterator[Difference]:
    names_a, names_b = _unique_names(field, a), _unique_names(field, b)
    moved: set[_alignment.Pair] = set()
    if names_a is None or names_b is None:
        pairs = _alignment.unequal_pairs(_keys(field, a), _keys(field, b))
    else:
        pairs, moved = _alignment.pairs_by_name(names_a, names_b)

    are_messages, are_plain = bool(field.message_type), not (field.message_type or field.enum_type)
    for i, j in pairs:
        one = None if i is None else a[i]
        other = None if j is None else b[j]
        if moved and (i, j) in moved:
            yield Difference(f"{path}[{i}].<index>", i, j)
        if are_messages and one is not None and other is not None and one == other:
            continue
        place = f"{path}[{j if i is None else i}]"
        if are_plain and (one == one or other == other):  # Their keys differ, and they are not two NaNs.
            yield Difference(place, one, other)
        else:
            yield from _items(place, field, one, other, anys)


def _unique_names(field: FieldDescriptor, items: list[Any]) -> list[str] | None:
    """Return the names of a list's messages, if they have a field `name` and no two agree in it."""
    name = field.message_type.fields_by_name.get("name") if field.message_type else None
    if name is None or name.type != name.TYPE_STRING or is_repeated(name):
        return None
    names = [item.name for item in items]
    return names if len(set(names)) == len(names) and all(names) else None


def _keys(field: FieldDescriptor, items: list[Any]) -> Sequence[Hashable]:
    """Return something hashable for each item of a list, which is equal only where the items are the same."""
    if field.message_type:
        return [item.SerializePartialToString(deterministic=True) for item in items]
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):  # Their bits tell 0.0 from -0.0.
        return array("q", array("d", items).tobytes())
    return items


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
