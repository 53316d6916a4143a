"""Open an Any, for the printers."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from tfproto._codec._faults import Fault
from tfproto._codec._schema import Schema
from tfproto._codec._wire_reader import reserialized
from tfproto.errors import DecodeError

# protobuf 4 reads no other URL in an expanded Any.
_EXPANDABLE_URL = re.compile(r"(?:[A-Za-z_]\w*\.){2}[A-Za-z_]\w*/[\w.]+", re.ASCII)


class Contents(NamedTuple):
    url: bytes
    schema: Schema
    data: bytes


def contents_for_json(schema: Schema, fields: dict[str, bytes]) -> Contents:
    """Given an Any's fields by name, return what it holds. JSON has no way to write one that cannot be opened."""
    url = fields.get("type_url", b"")
    held = schema.type_at(url.decode()) if b"/" in url else None
    cause = "is of an unknown type"
    if held is not None:
        try:
            return Contents(url, held, reserialized(held, fields.get("value", b"")))
        except DecodeError:
            cause = "does not parse"
    raise Fault(f"its Any {url.decode()!r} {cause}; text and binary keep it whole")


def contents_for_text(schema: Schema, fields: dict[str, bytes]) -> Contents | None:
    """Return None for an Any that could not be read back from its expansion, and so stays a URL and bytes."""
    if _EXPANDABLE_URL.fullmatch(fields.get("type_url", b"").decode()):
        with suppress(Fault):
            return contents_for_json(schema, fields)
    return None
