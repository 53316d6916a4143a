"""Check a scalar for a field, alike on every protobuf back end, before anything is changed."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from google.protobuf.descriptor import FieldDescriptor

from tfproto import _pool
from tfproto._facade import _methods
from tfproto._facade._enums import Enum
from tfproto._io import _streams

Check = Callable[[Any], Any]
EnumValues = Literal["known", "numbers", "either"]
"""What an enum field takes: the names and numbers of its schema, any number, or all that the field can hold."""

_INTEGERS = {
    FieldDescriptor.CPPTYPE_INT32: ("int32", -(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_ENUM: ("int32", -(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_INT64: ("int64", -(2**63), 2**63 - 1),
    FieldDescriptor.CPPTYPE_UINT32: ("uint32", 0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_UINT64: ("uint64", 0, 2**64 - 1),
}


def checker(field: FieldDescriptor, takes: EnumValues = "known") -> Check:
    """Return a function that gives the value to store in a field, or raises TypeError or ValueError."""
    if field.enum_type:
        return lambda value: _enum(field, value, takes)
    return _SCALARS.get(_methods.python_type(field)) or functools.partial(_integer, field.cpp_type)


def limits(field: FieldDescriptor) -> tuple[int, int]:
    """Return the least and the greatest value of a field of integers."""
    return _INTEGERS.get(field.cpp_type, ("", 0, 0))[1:]


def field_named(message: Any, name: Any) -> FieldDescriptor:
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


def locate(error: Exception, step: str) -> None:
    """Put one more step, such as `.node` or `[3]`, before the path in an error that is on its way out."""
    if type(error) in (TypeError, ValueError):  # Any other comes from the caller's own iterator.
        error.args = (f"{step}{'' if vars(error).get('_located') else ': '}{error}",)
        vars(error)["_located"] = True


def items_of(values: Any) -> Iterable[Any]:
    """Check that a value can stand for a list, and return its items."""
    numpy = sys.modules.get("numpy")  # Whoever has one of its arrays has imported it.
    if numpy and type(values) is numpy.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return values.tolist()  # type: ignore[no-any-return]
    iterable = isinstance(values, Iterable) or hasattr(values, "__getitem__")
    # A string is never meant as its characters. Bytes may be meant as small numbers, but seldom are.
    if isinstance(values, (str, bytes, bytearray, Mapping)) or not iterable:
        raise wrong_type("an iterable of values", values)
    return values  # type: ignore[no-any-return]


def each(check: Check, values: Iterable[Any]) -> list[Any]:
    """Check each item of a list. An error has the item's index."""
    checked: list[Any] = []
    try:
        for value in values:
            checked.append(check(value))
    except Exception as error:
        locate(error, f"[{len(checked)}]")
        raise
    return checked


def wrong_type(expected: str, value: object) -> TypeError:
    return TypeError(f"expected {expected}, not {type(value).__name__}")


def is_bool(value: object) -> bool:
    return isinstance(value, bool) or (
        type(value).__module__ == "numpy" and type(value).__name__.startswith("bool")
    )


def _integer(cpp_type: int, value: Any) -> int:
    name, least, most = _INTEGERS[cpp_type]
    if type(value) is not int:
        if is_bool(value) or not hasattr(value, "__index__"):
            raise wrong_type(f"int ({name})", value)
        value = operator.index(value)
    if not least <= value <= most:
        raise ValueError(f"{value} is out of range for {name}")
    return value  # type: ignore[no-any-return]


def _enum(field: FieldDescriptor, value: Any, takes: EnumValues) -> int:
    enum = field.enum_type
    assert enum is not None
    if isinstance(value, Enum) and value.DESCRIPTOR.full_name != enum.full_name:
        raise TypeError(
            f"expected {enum.full_name}, not {value.name}, which is a {value.DESCRIPTOR.full_name}"
        )
    if takes == "numbers" or (takes == "either" and not enum.is_closed and not isinstance(value, str)):
        return _integer(field.cpp_type, value)
    if isinstance(value, str):
        known = enum.values_by_name.get(value)
    elif is_bool(value) or not hasattr(value, "__index__"):
        raise wrong_type(f"a number or name of {enum.full_name}", value)
    else:
        known = enum.values_by_number.get(_integer(field.cpp_type, value))
    if known is None:
        has_twin = not (enum.is_closed or isinstance(value, str))
        hint = "; the method ending in _value takes any number" if has_twin else ""
        raise ValueError(f"{value!r} is not a value of {enum.full_name}{hint}")
    return int(known.number)


def _float(value: Any) -> float:
    if type(value) is float:
        return value
    # NumPy's strings and complex numbers have a __float__, which parses or drops a part.
    lossy = isinstance(value, (str, bytes)) or "complex" in type(value).__name__
    if lossy or is_bool(value) or not hasattr(value, "__float__"):
        raise wrong_type("float", value)
    try:
        return float(value)
    except OverflowError:
        raise ValueError("the number is out of range for float") from None


def _bool(value: Any) -> bool:
    if not is_bool(value):
        raise wrong_type("bool", value)
    return bool(value)


def text(value: Any) -> str:
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, (str, bytes)):
        raise wrong_type("str", value)
    try:
        return (value.encode() if isinstance(value, str) else value).decode()
    except UnicodeError:
        raise ValueError("expected str, but the value is not valid UTF-8") from None


def _bytes(value: Any) -> bytes:
    if type(value) is bytes:
        return value
    # NumPy's scalars have buffers, but are not meant as bytes. Nor are its arrays of padded strings.
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    unmeant = getattr(value, "ndim", 1) == 0 or kind in ("S", "U", "T")
    data = None if unmeant and not isinstance(value, bytes) else _streams.as_bytes(value)
    if data is None:
        raise wrong_type("bytes", value)
    return data


_SCALARS: dict[type, Check] = {float: _float, bool: _bool, str: text, bytes: _bytes}
