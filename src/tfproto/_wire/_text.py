"""Messages as protobuf's text format and as JSON. The private pool is passed so that `Any` expands."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pool, json_format, text_format
from google.protobuf.message import Message

from tfproto._wire import M, _json_values, _text_syntax, _unknown
from tfproto._wire._foreign import class_in, contents_of
from tfproto.errors import DecodeError, LimitError, Remedy, UsageError

MAX_ANYS = 32
"""How deeply Anys may nest. Each level is parsed anew, and so takes the memory of all that it holds."""

_JSON_STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//.*|/\*[\s\S]*?(?:\*/|\Z)')
_GAP = r"(?:\s|(?:goo\.gle|go)/\w+\s|(?:#|//).*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
_FIRST_FIELD = re.compile(rf'\ufeff?{_GAP}(?:(?P<text>\w+)\s*[:{{<]|\{{{_GAP}"(?P<json>\w+)"\s*:)')
# protobuf 4 reads no other URL in an expanded Any.
_EXPANDABLE_URL = re.compile(r"(?:[A-Za-z_]\w*\.){2}[A-Za-z_]\w*/[\w.]+", re.ASCII)
_FAULTS = text_format.Error, json_format.Error, ValueError, TypeError, KeyError, OverflowError, RecursionError


def _pool_of(message: Message) -> Any:
    return message.DESCRIPTOR.file.pool


def to_text(message: Message, ignore_unknown: bool = False) -> str:
    """Return text. An Any that could not be read back from its expansion stays as its URL and bytes."""
    pool = _pool_of(message)
    for packed, contents in _anys_to_write(message, "text", ignore_unknown):
        is_sound = contents is not None and _EXPANDABLE_URL.fullmatch(packed.type_url)
        if not is_sound and class_in(packed, _pool_of(packed)):
            pool = descriptor_pool.DescriptorPool()
    try:
        return text_format.MessageToString(message, as_utf8=True, descriptor_pool=pool)
    except RecursionError:
        raise _too_deep(message) from None


def to_json(message: Message, indent: int | None = 2, ignore_unknown: bool = False) -> str:
    refusal = f"this {message.DESCRIPTOR.full_name} cannot be written as JSON"
    for packed, contents in _anys_to_write(message, "JSON", ignore_unknown):
        if contents is None and packed.ListFields():
            cause = "does not parse" if class_in(packed, _pool_of(packed)) else "is of an unknown type"
            raise UsageError(f"{refusal}: its Any {packed.type_url!r} {cause}; text and binary keep it whole")
    try:
        value = json_format.MessageToDict(message, descriptor_pool=_pool_of(message))
        return json.dumps(_json_values.settle(value, message.DESCRIPTOR, "write"), indent=indent)
    except RecursionError:
        raise _too_deep(message) from None
    except _FAULTS as error:
        raise UsageError(f"{refusal}: {error}") from None


def _anys_to_write(message: Message, form: str, ignore_unknown: bool) -> Iterator[tuple[Any, Message | None]]:
    """Yield each Any with its contents, if they parse. On the way, refuse the fields that would be lost."""
    waiting, lost = [(message, 0)], None
    while waiting:
        part, depth = waiting.pop()
        if not (ignore_unknown or lost) and (unknown := _unknown.of(part)):
            lost = f"field {unknown[0].field_number} of {part.DESCRIPTOR.full_name}"
        waiting += [(child, depth) for child in _unknown.children(part)]
        if part.DESCRIPTOR.full_name == "google.protobuf.Any":
            if depth == MAX_ANYS:
                raise LimitError(
                    f"a {message.DESCRIPTOR.full_name} has Anys nested more than {MAX_ANYS} deep"
                )
            contents = contents_of(part, _pool_of(part))
            yield part, contents
            if contents is not None:
                waiting.append((contents, depth + 1))
    if lost:
        raise UsageError(
            f"this {message.DESCRIPTOR.full_name} has unknown fields, such as {lost}, which {form} cannot hold",
            remedies=[Remedy("ignore_unknown", True, "to leave them out")],
        )


def _too_deep(message: Message | type[Message]) -> LimitError:
    return LimitError(f"a {message.DESCRIPTOR.full_name} is nested too deeply for text or JSON")


def format_by_start(cls: type[Message], text: str) -> str | None:
    """Return "text" or "json", if a file starts with a field of the class in that format."""
    match = _FIRST_FIELD.match(text, 0, 1 << 16)
    names = [name for field in cls.DESCRIPTOR.fields for name in (field.name, field.json_name)]
    return match.lastgroup if match and (match["text"] or match["json"]) in names else None


def _parse_text(message: Message, text: str, skip: bool) -> None:
    text_format.Parse(
        _text_syntax.for_python(text),
        message,
        descriptor_pool=_pool_of(message),
        allow_unknown_field=skip,
        allow_unknown_extension=skip,
    )


def _parse_json(message: Message, text: str, skip: bool) -> None:
    # A comment leaves its line breaks behind, so that errors give the right line.
    text = _JSON_STRING_OR_COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    value = _json_values.settle(
        json.loads(text, object_pairs_hook=_without_repeats), message.DESCRIPTOR, "skip" if skip else "read"
    )
    json_format.ParseDict(value, message, skip, _pool_of(message))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"duplicate key {key!r}")
        found[key] = value
    return found


def read(cls: type[M], text: str, format: str, ignore_unknown: bool) -> M:
    """Parse strictly and, if that fails, while skipping. So skipping is advised only where it works."""
    if not isinstance(text, str):
        raise TypeError(f"expected str, not {type(text).__name__}")
    text = text.removeprefix("\ufeff")
    form, fill = ("text", _parse_text) if format == "text" else ("JSON", _parse_json)

    def attempt(skip: bool) -> M:
        try:
            fill(message := cls(), text, skip)
        except _FAULTS as error:
            raise _translate(cls, form, error) from None
        return message

    try:
        return attempt(False)
    except LimitError:
        raise
    except DecodeError as error:
        unknown = error
    message = attempt(True)
    if _is_empty(message) and (message.ListFields() or not format_by_start(cls, text)):
        unknown.reason += "; it seems to be of another type"
    elif ignore_unknown:
        return message
    else:
        unknown.remedies = (Remedy("ignore_unknown", True, "to skip what a newer TensorFlow wrote"),)
    raise unknown


def _is_empty(message: Message) -> bool:
    """Tell whether a message has nothing, or only lists of messages that have nothing."""
    return all(
        not isinstance(value, Message)
        and field.message_type
        and all(isinstance(item, Message) and not item.ListFields() for item in value)
        for field, value in message.ListFields()
    )


def _translate(cls: type[Message], form: str, cause: Exception) -> DecodeError:
    detail = str(cause).partition("\n")[0].rstrip(".")
    if isinstance(cause, RecursionError) or "recursion depth" in detail:
        return _too_deep(cls)
    if len(detail) > 400:  # protobuf quotes the whole line, and a file may be one line.
        detail = f"{detail[:200]} ... {detail[-200:]}"
    return DecodeError(f"not a valid {cls.DESCRIPTOR.full_name} in {form} form: {detail}")
