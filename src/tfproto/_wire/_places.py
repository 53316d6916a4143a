"""Name a place in a message's wire bytes for an error, as in `node[1].attr['T'].type`."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf import message

from tfproto._wire._descriptors import is_repeated, parts
from tfproto._wire._spans import LENGTH_DELIMITED, MALFORMED, START_GROUP, Buffer, Span, spans

# The pure-Python back end lets the last two escape, where upb raises the first.
PARSE_ERRORS = (message.DecodeError, UnicodeDecodeError, RecursionError)
_FIELDS_IN_A_TRIAL = 1000
_MOST_STEPS = 110  # No parser goes deeper than 100 messages.
_LONGEST_KEY = 80


def path_to(descriptor: Any, data: Buffer, offset: int) -> str:
    """Return the path of the innermost field that holds an offset, or that is unfinished there."""
    path, start, end = "", 0, len(data)
    is_in_named_entry = False
    for _ in range(_MOST_STEPS):
        earlier: Counter[int] = Counter()
        for span in spans(data, start, end):
            if span.end > offset:
                break
            earlier[span.number] += 1
        else:
            break
        field = _field_of(descriptor, span)
        if field is None:
            break
        is_in_any = field.full_name == "google.protobuf.Any.value"
        inner = _type_in_any(descriptor, data[start : span.start]) if is_in_any else field.message_type
        if is_in_any and inner:
            path += f"[{inner.full_name}]"
        elif not is_in_named_entry:
            path += f"[{field.full_name}]" if field.is_extension else f".{field.name}"
        key = _key_of_entry(field, data, span)
        is_in_named_entry = key is not None
        if key is not None:
            path += f"[{key!r:.{_LONGEST_KEY}}]"
        elif is_repeated(field) and not _is_packed(field, span):
            path += f"[{earlier[span.number]}]"
        if inner is None:
            break
        descriptor, start, end = inner, span.value_start, span.value_end
    return path.removeprefix(".")


def _class_of(descriptor: Any) -> Any:
    from google.protobuf.message_factory import GetMessageClass  # Whoever has a descriptor has imported it.

    return GetMessageClass(descriptor)


def _field_of(descriptor: Any, span: Span) -> Any:
    if span.wire_type == MALFORMED:
        return None
    field = descriptor.fields_by_number.get(span.number)
    if field is None and descriptor.extension_ranges:
        with suppress(KeyError):
            field = descriptor.file.pool.FindExtensionByNumber(descriptor, span.number)
    return field


def _is_packed(field: Any, span: Span) -> bool:
    holds_numbers = not field.message_type and field.type not in (field.TYPE_STRING, field.TYPE_BYTES)
    return holds_numbers and span.wire_type == LENGTH_DELIMITED


def _type_in_any(descriptor: Any, earlier_fields: Buffer) -> Any:
    """Return the descriptor that an Any's URL names, if the URL comes before its value."""
    with suppress(KeyError, *PARSE_ERRORS):
        url = _class_of(descriptor).FromString(bytes(earlier_fields)).type_url
        return descriptor.file.pool.FindMessageTypeByName(url.rpartition("/")[2])
    return None


def _key_of_entry(field: Any, data: Buffer, entry: Span) -> str | int | None:
    """Return the key of a map's entry, if the field is a map and the key is there and sound."""
    if parts(field)[0] is None:
        return None
    for span in spans(data, entry.value_start, entry.value_end):
        if span.number == 1 and span.end <= entry.value_end:
            with suppress(*PARSE_ERRORS):
                key = _class_of(field.message_type).FromString(bytes(data[span.start : span.end])).key
                return key  # type: ignore[no-any-return]
    return None


def parses(descriptor: Any, data: Buffer) -> bool:
    """Tell whether protobuf takes some bytes as a message of a type."""
    try:
        _class_of(descriptor).FromString(data)
    except PARSE_ERRORS:
        return False
    return True


def has_stray_tag(data: Buffer) -> bool:
    """Tell whether a message's own fields are interrupted by bytes that start no field."""
    return any(span.wire_type == MALFORMED for span in spans(data, 0, len(data)))


def first_fault(descriptor: Any, data: Buffer) -> str | None:
    """Say where bytes that protobuf has refused first go wrong, and how. protobuf itself tells neither."""
    data = memoryview(data).cast("B")
    inner, start, end = descriptor, 0, len(data)
    for _ in range(_MOST_STEPS):
        span = _first_refused_field(inner, data, start, end)
        if span is None:
            return None
        field = _field_of(inner, span)
        is_nested = span.wire_type in (LENGTH_DELIMITED, START_GROUP) and field and field.message_type
        if not is_nested or span.end > end:
            path = path_to(descriptor, data, span.start)
            return f"byte {span.start:,}{', ' if path else ''}{path}: {_cause(field, span, end)}"
        inner, start, end = field.message_type, span.value_start, span.value_end
    return None


def _first_refused_field(descriptor: Any, data: memoryview, start: int, end: int) -> Span | None:
    """protobuf is the judge. It is shown many fields at a time, and then those of the batch that it refuses."""
    fields = spans(data, start, end)
    while batch := list(islice(fields, _FIELDS_IN_A_TRIAL)):
        if batch[-1].end <= end and parses(descriptor, data[batch[0].start : batch[-1].end]):
            continue
        for span in batch:
            if span.end > end or not parses(descriptor, data[span.start : span.end]):
                return span
    return None


def _cause(field: Any, span: Span, end: int) -> str:
    if span.wire_type == MALFORMED:
        return "no field can start with these bytes"
    subject = "this field" if field else f"field {span.number}"
    if span.end > end:
        return f"{subject} is cut short, or its length is wrong"
    if field and field.type == field.TYPE_STRING:
        return "this string is not UTF-8"
    return f"{subject} is malformed"
