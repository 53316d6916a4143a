"""Tell from its content which of a few messages a file holds, and in which format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._facade._message_files import Format
from tfproto._io import _streams
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, OpList, SavedModel

MODELS: tuple[type[Message], ...] = (SavedModel, MetaGraphDef, GraphDef)

_SPACE = rb"(?:\s|(?:#|//)[^\r\n]*[\r\n])*"
_FIRST_FIELD = re.compile(rb'(?:\xef\xbb\xbf)?%b(?:([a-z]\w*)\s*[:{<]|\{%b"(\w+)"\s*:)' % (_SPACE, _SPACE))
_OP_NAME = re.compile(r"[\w>./-]+")
_SAMPLE = 20


def format_of(path: str, head: bytes) -> tuple[Format, str]:
    """Return a file's format and, for text and JSON, the name of its first field."""
    if match := _FIRST_FIELD.match(head[: 1 << 20]):
        return ("text", match[1].decode()) if match[1] else ("json", match[2].decode())
    return _message_files.format_of(path), ""


def load_any(
    path: str, classes: Sequence[type[Message]], *, ignore_unknown: bool = False, max_size: int = MAX_SIZE
) -> Any:
    """Return the message in a file, as the first of the classes that it fits, or None if it fits none."""
    with _streams.reading(path) as file:
        data = _streams.read_whole(file, max_size)
        _message_files.refuse_lfs_pointer(data)
        format, first = format_of(path, data)
        if format != "binary":
            text = _message_files.decode_text(data)
            for cls in classes:
                if any(first in (field.name, field.json_name) for field in cls.DESCRIPTOR.fields):
                    return _message_files.parse_text(cls, text, format, ignore_unknown)
            return None
        for cls in classes:
            try:
                message = _wire.parse(cls, data)
            except DecodeError as error:
                if type(error) is not DecodeError:
                    raise
                continue
            if _plausible(message):
                return message
    return None


def fits_schema(message: Any) -> bool:
    """Tell whether no field that the schema knows arrived with another wire type, as in another message's bytes."""
    return not any(
        field.field_number in message.DESCRIPTOR.fields_by_number for field in message.unknown_fields()
    )


def _plausible(message: Any) -> bool:
    if not fits_schema(message):
        return False
    if isinstance(message, SavedModel):
        return bool(message.meta_graphs) and all(meta.HasField("graph_def") for meta in message.meta_graphs)
    if isinstance(message, MetaGraphDef):
        return _plausible(message.graph_def)
    if isinstance(message, OpList):
        return bool(message.op) and all(
            fits_schema(op) and _OP_NAME.fullmatch(op.name) for op in message.op[:_SAMPLE]
        )
    nodes = message.node[:_SAMPLE]
    return bool(nodes or message.library.function) and all(
        fits_schema(node) and node.name and _OP_NAME.fullmatch(node.op) for node in nodes
    )
