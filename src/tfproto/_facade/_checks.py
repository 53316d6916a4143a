"""Check a scalar for a field, alike on every protobuf back end, before anything is changed."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Literal

from google.protobuf.descriptor import FieldDescriptor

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
    return _SCALARS.get(_methods.python_type(field)) or (lambda value: _integer(field, value))


def with_label(check: Check, label: str) -> Check:
    """Return a check whose errors start with `label`."""

    def labelled(value: Any) -> Any:
        try:
            return check(value)
        except TypeError as error:
            raise TypeError(f"{label}: {error}") from None
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None

    return labelled


def _wrong_type(expected: str, value: object) -> TypeError:
    return TypeError(f"expected {expected}, not {type(value).__name__}")


def _is_bool(value: object) -> bool:
    return isinstance(value, bool) or (
        type(value).__module__ == "numpy" and type(value).__name__.startswith("bool")
    )


def _integer(field: FieldDescriptor, value: Any) -> int:
    name, least, most = _INTEGERS[field.cpp_type]
    if _is_bool(value) or not hasattr(value, "__index__"):
        raise _wrong_type(f"int ({name})", value)
    number = operator.index(value)
    if not least <= number <= most:
        raise ValueError(f"{number} is out of range for {name}")
    return number


def _enum(field: FieldDescriptor, value: Any, takes: EnumValues) -> int:
    enum = field.enum_type
    assert enum is not None
    if isinstance(value, Enum) and value.DESCRIPTOR.full_name != enum.full_name:
        raise TypeError(
            f"expected {enum.full_name}, not {value.name}, which is a {value.DESCRIPTOR.full_name}"
        )
    if takes == "numbers" or (takes == "either" and not enum.is_closed and not isinstance(value, str)):
        return _integer(field, value)
    if isinstance(value, str):
        known = enum.values_by_name.get(value)
    elif _is_bool(value) or not hasattr(value, "__index__"):
        raise _wrong_type(f"a number or name of {enum.full_name}", value)
    else:
        known = enum.values_by_number.get(_integer(field, value))
    if known is None:
        hint = (
            ""
            if enum.is_closed or isinstance(value, str)
            else "; the method ending in _value takes any number"
        )
        raise ValueError(f"{value!r} is not a value of {enum.full_name}{hint}")
    return int(known.number)


def _float(value: Any) -> float:
    # NumPy's strings and complex numbers have a __float__, which parses or drops a part.
    lossy = isinstance(value, (str, bytes)) or "complex" in type(value).__name__
    if lossy or _is_bool(value) or not hasattr(value, "__float__"):
        raise _wrong_type("float", value)
    try:
        return float(value)
    except OverflowError:
        raise ValueError("the number is out of range for float") from None


def _bool(value: Any) -> bool:
    if not _is_bool(value):
        raise _wrong_type("bool", value)
    return bool(value)


def _string(value: Any) -> str:
    if not isinstance(value, (str, bytes)):
        raise _wrong_type("str", value)
    try:
        return (value.encode() if isinstance(value, str) else value).decode()
    except UnicodeError:
        raise ValueError("expected str, but the value is not valid UTF-8") from None


def _bytes(value: Any) -> bytes:
    # NumPy's scalars have buffers, but are not meant as bytes.
    is_scalar = getattr(value, "ndim", 1) == 0 and not isinstance(value, bytes)
    data = None if is_scalar else _streams.as_bytes(value)
    if data is None:
        raise _wrong_type("bytes", value)
    return data


_SCALARS: dict[type, Check] = {float: _float, bool: _bool, str: _string, bytes: _bytes}
