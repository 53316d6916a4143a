"""Go through a message's JSON beside its schema, and settle what protobuf's own mapping leaves to chance."""

from __future__ import annotations

import base64
import math
import re
from typing import Any, Literal

from google.protobuf.descriptor import FieldDescriptor

from tfproto._wire._descriptors import is_repeated, parts

Use = Literal["write", "read", "skip"]
"""What the JSON is for. To skip is to read, and leave out what is unknown."""

_FLOAT_MAX = 2.0**128 - 2.0**104
_ROUNDS_TO_INFINITY = 2.0**128 - 2.0**103
_NO_OBJECT = re.compile(r"google\.protobuf\.(\w*Value|Struct|Duration|Timestamp|FieldMask)")


def settle(value: Any, descriptor: Any, use: Use) -> Any:
    """Return a message's JSON with its maps in order. Raise ValueError for what protobuf would misread."""
    name = descriptor.full_name
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return _single(value, descriptor.fields[0], use)
    if _NO_OBJECT.fullmatch(name):
        return _in_order(value)
    if not isinstance(value, dict):
        raise ValueError(f"expected an object for {name}")
    if name == "google.protobuf.Any" and "@type" in value:
        try:
            descriptor = descriptor.file.pool.FindMessageTypeByName(str(value["@type"]).rpartition("/")[2])
        except KeyError:
            raise ValueError(f"an Any holds the unknown type {value['@type']!r}") from None
        if descriptor.full_name == name or _NO_OBJECT.fullmatch(descriptor.full_name):
            return {**value, "value": settle(value["value"], descriptor, use)}
    fields = _fields_by_key(descriptor)
    given = [fields[key].name for key in value if key in fields and not fields[key].is_extension]
    if len(set(given)) < len(given):
        raise ValueError(f"duplicate key: {name}.{max(given, key=given.count)} is given under both its names")
    return {
        key: item if key not in fields or item is None else _whole(item, fields[key], use)
        for key, item in value.items()
    }


def _fields_by_key(descriptor: Any) -> dict[str, Any]:
    fields = {key: field for field in descriptor.fields for key in (field.name, field.json_name)}
    if descriptor.extension_ranges:
        fields |= {f"[{each.full_name}]": each for each in descriptor.file.pool.FindAllExtensions(descriptor)}
    return fields


def _whole(value: Any, field: Any, use: Use) -> Any:
    key, item = parts(field)
    if key and isinstance(value, dict):
        keys = sorted(value, key=None if key.type in (key.TYPE_STRING, key.TYPE_BOOL) else float)
        return {each: _element(value[each], item, use) for each in keys}
    if is_repeated(field) and isinstance(value, list):
        return [_element(each, field, use) for each in value]
    return None if use == "skip" and _is_new_name(value, field) else _single(value, field, use)


def _element(value: Any, field: Any, use: Use) -> Any:
    if _is_new_name(value, field):  # To skip it would move the elements after it.
        raise ValueError(f"{field.full_name} has {value!r}, which {field.enum_type.full_name} lacks")
    return _single(value, field, use)


def _is_new_name(value: Any, field: Any) -> bool:
    is_name = field.enum_type and isinstance(value, str) and not re.fullmatch(r"-?[0-9]+", value)
    return bool(is_name) and value not in field.enum_type.values_by_name


def _single(value: Any, field: Any, use: Use) -> Any:
    if field.message_type:
        return settle(value, field.message_type, use)
    if field.type == FieldDescriptor.TYPE_BYTES and use != "write":
        # protobuf decodes the URL-safe alphabet, and Python is to drop the other's two signs from that.
        if isinstance(value, str) and _is_base64(safe := value.replace("+", "-").replace("/", "_")):
            return safe
        raise ValueError(f"{field.full_name} holds bytes, which JSON gives as base64, not as {value!r}")
    if _would_change(value, field):
        raise ValueError(f"{field.full_name} cannot hold {value!r}")
    if field.type == FieldDescriptor.TYPE_FLOAT and _FLOAT_MAX < abs(number := float(value)) < math.inf:
        # The shortest digits of the largest float lie just above it, where protobuf refuses them.
        return math.copysign(_FLOAT_MAX, number) if abs(number) < _ROUNDS_TO_INFINITY else number
    return value


def _would_change(value: Any, field: Any) -> bool:
    """protobuf would read true as 1, an enum's 1.5 as 1, and "1e999" as infinity."""
    if isinstance(value, bool):
        return bool(field.type != field.TYPE_BOOL)
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return isinstance(value, str) and "inf" not in value.lower() and math.isinf(float(value))
    return bool(field.enum_type) and isinstance(value, float) and not value.is_integer()


def _is_base64(text: str) -> bool:
    """Padding is optional. A decoder drops all that is not base64, so the text must come back from it."""
    try:
        again = base64.urlsafe_b64encode(base64.urlsafe_b64decode(text + "==")).decode()
    except ValueError:
        return False
    return text in (again, again.rstrip("="))


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value)}
    return [_in_order(item) for item in value] if isinstance(value, list) else value
