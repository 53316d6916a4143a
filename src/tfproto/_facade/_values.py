"""The table of the plain Python values that stand for a message or an enum, such as `(None, 3)` for a shape.

Builders, `from_dict`, `from_python` and the stubs are all made from it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _checks, _enums
from tfproto._wire._foreign import canonical_name, copy
from tfproto.errors import UsageError

DTYPE_TAG = "tensorflow"
"""The key under which a NumPy dtype's metadata names a dtype that NumPy lacks."""

_FLOATS = {"float16": "half", "float32": "float", "float64": "double"}
_ATTR_FIELDS = {
    "tensorflow.DataType": "type",
    "tensorflow.TensorShapeProto": "shape",
    "tensorflow.TensorProto": "tensor",
    "tensorflow.NameAttrList": "func",
}
_JSON_FIELDS = {"google.protobuf.Struct": "struct_value", "google.protobuf.ListValue": "list_value"}


class Form(NamedTuple):
    expand: Callable[[Any], Any]
    """Spells a plain value as the schema does: as a dict of fields, a name or a number. That is checked next."""
    takes: str = ""
    """The annotation of the plain values. A full name in braces stands for that class, or its Builder."""
    to_python: Callable[[Any], Any] | None = None
    """With this, the class has `from_python` and `to_python`."""
    gives: str = ""
    takes_none: bool = False
    """Whether None means unknown. Elsewhere a dict's None leaves its field unset."""
    is_plain_dict: Callable[[Any], bool] | None = None
    """Tells whether a dict is a plain value. Without this, a dict's keys are the message's fields."""


def enum_name(dtype: str) -> str:
    """Return DataType's name for a dtype that TensorFlow's Python calls "float32" or "int8_ref"."""
    base = dtype.removesuffix("_ref")
    return f"DT_{_FLOATS.get(base, base)}{dtype[len(base) :]}".upper()


def _is_dtype(value: Any) -> bool:
    numpy = sys.modules.get("numpy")  # Whoever has one of its dtypes has imported it.
    if isinstance(value, type):
        return numpy is not None and issubclass(value, numpy.generic)
    return hasattr(value, "as_datatype_enum") or (numpy is not None and isinstance(value, numpy.dtype))


def _dtype(value: Any) -> Any:
    if _is_dtype(value):
        if hasattr(value, "as_datatype_enum"):  # TensorFlow's own.
            return value.as_datatype_enum
        dtype = sys.modules["numpy"].dtype(value)
        # TensorFlow's quantized types are records with one field, which has their name.
        quantized = dtype.names[0] if len(dtype.names or ()) == 1 and dtype.names[0][0] == "q" else None
        usual = "string" if dtype.kind in "OSUT" else dtype.name
        value = (dtype.metadata or {}).get(DTYPE_TAG) or quantized or usual
    if not (isinstance(value, str) and value.islower()):
        return value
    if enum_name(value) not in _pool.pool().FindEnumTypeByName("tensorflow.DataType").values_by_name:
        raise ValueError(f"{value!r} is not a dtype of tensorflow.DataType, as 'float32' and 'DT_FLOAT' are")
    return enum_name(value)


def _wrapper(value: Any) -> dict[str, Any]:
    if value is None:
        raise _checks.wrong_type("a wrapper or its value", value)
    return {"value": value}


def _shape(value: Any) -> dict[str, Any]:
    if value is None or getattr(value, "rank", 0) is None:  # The latter is TensorFlow's TensorShape(None).
        return {"unknown_rank": True}
    if not isinstance(value, Iterable) or isinstance(value, (str, bytes, bytearray, Set)):
        raise _checks.wrong_type("tensorflow.TensorShapeProto, a sequence of sizes or None", value)
    return {"dim": value}


def _dim(size: Any) -> dict[str, Any]:
    if hasattr(size, "__index__") and size.__index__() < -1:
        raise ValueError(f"{size} is not a size; None or -1 is an unknown one")
    return {"size": size}


def shape_to_python(shape: Any) -> tuple[int | None, ...] | None:
    """Return the sizes as a tuple, with None for an unknown one, or None if the rank is unknown."""
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def _attr_item(value: Any) -> tuple[str, Any]:
    """Return the field of an AttrValue, or of its list, that holds a value, and what it holds."""
    if isinstance(value, (str, bytes, bytearray, memoryview)):
        return "s", _checks.text(value).encode() if isinstance(value, str) else value
    if hasattr(value, "DESCRIPTOR"):
        if name := _ATTR_FIELDS.get(canonical_name(value)):
            return name, value
    elif _is_dtype(value):
        return "type", value
    elif not hasattr(value, "__len__"):  # An array may mean a tensor.
        if _checks.is_bool(value):
            return "b", value
        if hasattr(value, "__index__") or hasattr(value, "__float__"):
            return "i" if hasattr(value, "__index__") else "f", value
    hint = "; give a shape as {'shape': ...}" if value is None else ""
    raise TypeError(
        f"expected tensorflow.AttrValue or a value that it can hold, not {type(value).__name__}{hint}"
    )


def _attr(value: Any) -> dict[str, Any]:
    if not isinstance(value, Sequence) or isinstance(value, (str, bytes, bytearray, memoryview)):
        return dict([_attr_item(value)])
    items = _checks.each(_attr_item, value)
    names = {name for name, _ in items}
    if names == {"i", "f"}:
        names = {"f"}
    if len(names) > 1:
        raise TypeError(f"an attr's list holds one kind of value, not both {' and '.join(sorted(names)[:2])}")
    return {"list": {name: [item for _, item in items] for name in names}}


def _attr_to_python(attr: Any) -> Any:
    """Return the value as TensorFlow's `Operation.get_attr` does, with a DataType member for a dtype.

    It is bytes, an int, a float, a bool, a DataType, a copy of a TensorShapeProto, TensorProto or
    NameAttrList, or a list of one of them. A placeholder gives its name as a str.

    Raises:
        ValueError: The attr is empty, as one that a node lacks reads; `tfproto.formats.ops.attr` gives the
            op's default for that. Or its list holds several kinds of value, or DataType lacks a dtype's number.
    """

    def plain(field: Any, value: Any) -> Any:
        if field.enum_type:
            return _enums.enum_class(field.enum_type)(value)
        return copy(value) if isinstance(value, Message) else value

    kind = attr.WhichOneof("value")
    if kind is None:
        raise UsageError(
            "this attr has no value. A graph may leave out the attrs that have their defaults, so use"
            " tfproto.formats.ops.attr(node, name), which gives the op's default"
        )
    if kind != "list":
        return plain(*attr.ListFields()[0])
    lists = attr.list.ListFields()
    if len(lists) > 1:
        raise ValueError(f"the attr's list holds both {lists[0][0].name} and {lists[1][0].name}")
    return [plain(field, item) for field, items in lists for item in items]


def _timestamp(value: Any) -> dict[str, Any]:
    if not isinstance(value, _pool.imported("datetime").datetime):
        raise _checks.wrong_type("google.protobuf.Timestamp or a datetime", value)
    timestamp = _pool.class_named("google.protobuf.Timestamp")()
    timestamp.FromDatetime(value)
    return {"seconds": timestamp.seconds, "nanos": timestamp.nanos}


def _duration(value: Any) -> dict[str, Any]:
    if not isinstance(value, _pool.imported("datetime").timedelta):
        raise _checks.wrong_type("google.protobuf.Duration or a timedelta", value)
    duration = _pool.class_named("google.protobuf.Duration")()
    duration.FromTimedelta(value)
    return {"seconds": duration.seconds, "nanos": duration.nanos}


def _json_value(value: Any) -> Any:
    """Spell a value such as JSON has as the fields of a google.protobuf.Value."""
    if value is None:
        return {"null_value": 0}
    if _checks.is_bool(value):
        return {"bool_value": value}
    if isinstance(value, str):
        return {"string_value": value}
    if hasattr(value, "DESCRIPTOR") and (name := _JSON_FIELDS.get(value.DESCRIPTOR.full_name)):
        return {name: value}
    if isinstance(value, Mapping):
        return {"struct_value": _struct(value)}
    if isinstance(value, (list, tuple)):
        return {"list_value": _list_value(value)}
    if hasattr(value, "__float__"):
        return {"number_value": value}
    raise _checks.wrong_type("None, a bool, a number, a str, a list or a dict", value)


def _struct(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise _checks.wrong_type("google.protobuf.Struct or a dict", value)
    return {"fields": {key: _json_value(item) for key, item in value.items()}}


def _is_plain_struct(value: Mapping[Any, Any]) -> bool:
    """Tell a dict of a Struct's contents from what `to_dict` gives, such as {"fields": {"a": {"bool_value": True}}}."""
    if value.keys() != {"fields"} or not isinstance(value["fields"], Mapping):
        return True
    kinds = _pool.class_named("google.protobuf.Value").DESCRIPTOR.fields_by_name
    for item in value["fields"].values():
        is_dict_of_value = isinstance(item, dict) and len(item) <= 1 and all(key in kinds for key in item)
        if not (is_dict_of_value or hasattr(item, "DESCRIPTOR")):
            return True
    return False


def _list_value(value: Any) -> dict[str, Any]:
    return {"values": _checks.each(_json_value, _checks.items_of(value))}


_DTYPE = "_runtime.DTypeLike"
_ATTR = (
    f"_b.str | _b.bytes | _t.SupportsFloat | {_DTYPE}"
    " | {tensorflow.TensorShapeProto} | {tensorflow.TensorProto} | {tensorflow.NameAttrList}"
)
WRAPPER = Form(_wrapper)

# By the full name of a message, an enum or a field.
TABLE: Mapping[str, Form] = {
    "tensorflow.DataType": Form(_dtype, _DTYPE),
    "tensorflow.TensorShapeProto": Form(
        _shape,
        "_abc.Iterable[_t.SupportsIndex | None] | None",
        shape_to_python,
        "_b.tuple[_b.int | None, ...] | None",
        takes_none=True,
    ),
    "tensorflow.TensorShapeProto.Dim": Form(_dim, "_b.int | None"),
    "tensorflow.TensorShapeProto.Dim.size": Form(
        lambda size: -1 if size is None else size, "None", takes_none=True
    ),
    "tensorflow.AttrValue": Form(_attr, f"{_ATTR} | _abc.Sequence[{_ATTR}]", _attr_to_python, "_t.Any"),
    "google.protobuf.Timestamp": Form(_timestamp, "_datetime.datetime"),
    "google.protobuf.Duration": Form(_duration, "_datetime.timedelta"),
    "google.protobuf.Struct": Form(_struct, "_abc.Mapping[_b.str, _t.Any]", is_plain_dict=_is_plain_struct),
    "google.protobuf.ListValue": Form(_list_value, "_abc.Iterable[_t.Any]"),
}


def of(declared: Any) -> Form | None:
    """Return the form of a message or an enum, or of the items of a field."""
    declared = getattr(declared, "message_type", None) or getattr(declared, "enum_type", None) or declared
    is_wrapper = hasattr(declared, "fields") and declared.file.name == "google/protobuf/wrappers.proto"
    return WRAPPER if is_wrapper else TABLE.get(declared.full_name)


def checker(field: Any, takes: _checks.EnumValues) -> _checks.Check:
    """Like `_checks.checker`, for a field of scalars that may take plain values too."""
    check_scalar, form = _checks.checker(field, takes), of(field)

    def check(value: Any) -> Any:
        return check_scalar(form.expand(value) if form and takes != "numbers" else value)

    if not field.enum_type:
        return check if form else check_scalar
    remembered = functools.lru_cache(typed=True)(check)  # The few numbers of an enum are checked once.
    return lambda value: remembered(value) if isinstance(value, int) else check(value)
