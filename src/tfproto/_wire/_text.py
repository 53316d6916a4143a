"""Messages as protobuf's text format and as JSON. The private pool is passed so that `Any` expands."""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import json_format, text_format
from google.protobuf.message import Message

from tfproto._wire import M
from tfproto.errors import DecodeError, LimitError

_JSON_STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//.*|/\*[\s\S]*?(?:\*/|\Z)')
_UNKNOWN_FIELD = "has no field named"
_SKIP_HINT = "If a newer TensorFlow wrote it, ignore_unknown=True skips such fields."


def _pool_of(message: Message | type[Message]) -> Any:
    return message.DESCRIPTOR.file.pool


def to_text(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=True, descriptor_pool=_pool_of(message))


def to_json(message: Message, indent: int | None = 2) -> str:
    try:
        return json_format.MessageToJson(message, indent=indent, descriptor_pool=_pool_of(message))
    except (TypeError, json_format.Error) as error:  # An Any of a type that we do not have.
        raise ValueError(f"this {message.DESCRIPTOR.full_name} cannot be written as JSON: {error}") from None


def from_text(cls: type[M], text: str, ignore_unknown: bool) -> M:
    pool = _pool_of(cls)
    try:
        return text_format.Parse(
            _without_bom(text), cls(), descriptor_pool=pool, allow_unknown_field=ignore_unknown
        )
    except (text_format.ParseError, ValueError, OverflowError, RecursionError) as error:
        raise _translate(cls, "text", error) from None


def from_json(cls: type[M], text: str, ignore_unknown: bool) -> M:
    # A comment leaves its line breaks behind, so that errors give the right line.
    text = _JSON_STRING_OR_COMMENT.sub(
        lambda match: match[1] or " " + "\n" * match[0].count("\n"), _without_bom(text)
    )
    try:
        message = json_format.Parse(text, cls(), ignore_unknown, descriptor_pool=_pool_of(cls))
    except (json_format.ParseError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _translate(cls, "JSON", error) from None
    # protobuf takes `[]` and `""` for an empty message. Only the well-known types have other JSON forms.
    if not text.lstrip().startswith("{") and cls.DESCRIPTOR.file.package != "google.protobuf":
        raise DecodeError(f"not a valid {cls.DESCRIPTOR.full_name} in JSON form: expected an object")
    return message


def _without_bom(text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"expected str, not {type(text).__name__}")
    return text.removeprefix("\ufeff")


def _translate(cls: type[Message], form: str, cause: Exception) -> DecodeError:
    name, detail = cls.DESCRIPTOR.full_name, str(cause).partition("\n")[0]
    if isinstance(cause, RecursionError) or "recursion depth" in detail:
        return LimitError(f"a {name} in {form} form is nested too deeply")
    if len(detail) > 400:  # protobuf quotes the whole line, and a file may be one line.
        detail = f"{detail[:200]} ... {detail[-200:]}"
    hint = f" {_SKIP_HINT}" if _UNKNOWN_FIELD in detail else ""
    return DecodeError(f"not a valid {name} in {form} form: {detail}{hint}")
