"""The shape of a field: single, a list or a map."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor


def is_repeated(field: Any) -> bool:
    """Tell whether a field is a list or a map. protobuf 7 has no `label`, and 5 no `is_repeated`."""
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def name_of(field: FieldDescriptor) -> str:
    """Return a field's name, or an extension's full name in brackets, as the text format has it."""
    return f"[{field.full_name}]" if field.is_extension else field.name


def parts(field: FieldDescriptor) -> tuple[FieldDescriptor | None, FieldDescriptor]:
    """Return the key and value fields of a map, or None and the field itself."""
    entry = field.message_type
    if entry and entry.GetOptions().map_entry:
        return entry.fields_by_name["key"], entry.fields_by_name["value"]
    return None, field
