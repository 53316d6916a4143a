"""Tell the class of a file of bare protobuf, by parsing it as each class that is usually kept so."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._facade import _message_files, _text
from tfproto._facade._message_files import Format
from tfproto._io import _files
from tfproto._io._location import Location
from tfproto._wire import MAX_SIZE, _unknown, _varint
from tfproto.errors import DecodeError, LimitError
from tfproto.formats._finding import _listing, _recognition
from tfproto.formats._finding._listing import File
from tfproto.formats._recordio import _scanner
from tfproto.pb.tensorflow import FingerprintDef, GraphDef, MetaGraphDef, NodeDef, OpList, SavedModel

MODELS: tuple[type[Message], ...] = (SavedModel, MetaGraphDef, GraphDef)
PROFILE = "tensorflow.profiler.XSpace"

_FIRST_TAGS = (b"\x08", b"\x0a", b"\x12", b"\x18", b"\x22")
_LONG_HEAD = 1 << 16
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_OP_NAME = re.compile(r"[\w>./-]+")
_SAMPLE = 20
_VARINT, _LENGTH_DELIMITED = 0, 2


def contents_of(path: Location, max_size: int) -> bytes:
    with _files.reading(path) as file:
        return _message_files.read_contents(file, max_size)


def head_of(file: File) -> bytes:
    """Return enough of a file's start, expanded if it is gzip, to get past the comments in text."""
    if file.head.startswith(b"\x1f\x8b"):
        return _recognition.start_of(file).data
    is_long_text = len(file.head) == _listing.HEAD_SIZE and _listing.is_text(file.head)
    return file.read(_LONG_HEAD) if is_long_text else file.head


def format_and_class(
    path: Location, head: bytes, classes: Sequence[type[Message]]
) -> tuple[Format, type[Message] | None]:
    """Return a message file's format and, for text and JSON, the first class that has its first field."""
    head = head[:_LONG_HEAD]
    for cls in classes:
        if format := _message_files.format_by_start(cls, head):
            return format, cls
    may_be_text = not head or _listing.is_text(head) or head.startswith(_UTF_16)
    return _message_files.format_of(path) if may_be_text else "binary", None


@_listing.once_per_file
def class_of(file: File) -> type[Message] | None:
    """Return the class of a model, a list of ops, a fingerprint or a profile."""
    if _scanner.LENGTHS[file.head[: _scanner.HEADER_SIZE]] >= 0:
        return None  # It is a record file, whose first length may look like a field's tag.
    head, classes = head_of(file), [*MODELS, OpList]
    format, cls = format_and_class(file.place, head, classes)
    if cls is None and (_listing.is_text(head) or not head.startswith(_FIRST_TAGS)):
        return None
    with suppress(DecodeError):
        # Text is slow to parse, and its first blocks tell as much as all of it.
        blocks = head[: head.rfind(b"\n}\n") + 1] if format == "text" and cls is GraphDef else b""
        data = blocks + b"}" if blocks else contents_of(file.place, file.given.max_size)
        classes += [FingerprintDef, tfproto.find_message(PROFILE)]
        message = _parse_any(data, format, [cls] if cls else classes, ignore_unknown=True)
        if message is not None and _is_plausible(message):
            return type(message)
    return None


def is_broken_model(file: File, is_named_so: bool) -> bool:
    """Tell whether a file is named as protobuf, but is neither a message of any class nor a stream of them.

    Text is that only if it starts as a model's does, since other classes may use more syntax than we know.
    """
    name, head = file.name.lower().removesuffix(".gz"), head_of(file)
    is_binary_name = is_named_so or name.endswith(".pb")
    is_text_name = name.endswith(".pbtxt") or (name.endswith(".json") and b'"op"' in head)
    if not (head and (is_binary_name or is_text_name)):
        return False
    format, cls = format_and_class(file.place, head, MODELS)
    if cls and file.is_named:  # Reading it will tell the caller what is wrong with it.
        return True
    if cls is None and _listing.is_text(head) and (is_text_name or re.search(rb"[a-z]\w*\s*{", head)):
        return False
    try:
        data = contents_of(file.place, file.given.max_size)
        _message_files.parse_as(cls or Empty, data, format if cls else "binary", ignore_unknown=True)
    except LimitError:
        return True
    except DecodeError:
        with suppress(DecodeError):
            return not sum(1 for _ in tfproto.read_delimited(file.place, Empty, max_size=file.given.max_size))
        return True
    return False


def has_graph_nodes(file: File) -> bool:
    """Tell whether a binary file starts with a graph's nodes, though as a whole it does not parse as a model."""
    if not head_of(file).startswith(_FIRST_TAGS) or _listing.is_text(head_of(file)):
        return False
    data = head_of(file) if file.head.startswith(b"\x1f\x8b") else file.read(_LONG_HEAD)
    for _ in MODELS:  # A SavedModel has its MetaGraphDef in field 2, and that has its GraphDef there too.
        nodes = list(islice(_fields_numbered(1, data), _SAMPLE))
        sound = [node for node in map(_as_node, nodes) if node]
        if 2 * len(sound) >= len(nodes) and any(node.attr for node in sound):
            return True
        data = next(_fields_numbered(2, data), b"")
    return False


def _fields_numbered(number: int, data: bytes) -> Iterator[bytes]:
    """Yield the contents of a message's fields of one number, up to any damage. The last may be cut short."""
    position = 0
    with suppress(DecodeError):
        while position < len(data):
            tag, position = _varint.decode(data, position)
            value, position = _varint.decode(data, position)
            if tag & 7 == _LENGTH_DELIMITED:
                if tag >> 3 == number:
                    yield data[position : position + value]
                position += value
            elif tag & 7 != _VARINT:
                return


def _as_node(data: bytes) -> NodeDef | None:
    with suppress(DecodeError):
        node = _wire.parse(NodeDef, data)
        if node.name and _OP_NAME.fullmatch(node.op) and not _unknown.of(node):
            return node
    return None


def load_any(
    path: Location,
    classes: Sequence[type[Message]],
    *,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Any:
    """Return the message in a file, as the first of the classes that it fits, or None if it fits none."""
    with _files.reading(path) as file:
        data = _message_files.read_contents(file, max_size)
        _message_files.refuse_placeholder(data)
        format, cls = format_and_class(path, data, classes)
        if format != "binary" and data.startswith(_UTF_16):
            _text.parsing().as_utf8(data)  # This says how to save the file.
        return _parse_any(data, format if cls else "binary", [cls] if cls else classes, ignore_unknown)


def _parse_any(data: bytes, format: Format, classes: Sequence[type[Message]], ignore_unknown: bool) -> Any:
    if format != "binary":
        return _message_files.parse_as(classes[0], data, format, ignore_unknown)
    for cls in classes:
        try:
            message = _message_files.parse_as(cls, data, format)
        except DecodeError as error:
            if type(error) is not DecodeError:
                raise
        else:
            if _is_plausible(message):
                return message
    return None


def _is_plausible(message: Any) -> bool:
    """Many bytes parse as any class. Tell whether a message has what every real one of its class has."""
    return bool(_TESTS[message.DESCRIPTOR.name](message))


def _is_graph(graph: GraphDef) -> bool:
    nodes = graph.node[:_SAMPLE]
    return bool(nodes or graph.library.function) and all(
        node.name and _OP_NAME.fullmatch(node.op) for node in nodes
    )


def _is_op_list(ops: OpList) -> bool:
    """An ApiDefs has the same outline, but its arguments have no types."""
    first = ops.op[:_SAMPLE]
    arguments = [each for op in first for each in (*op.input_arg, *op.output_arg)]
    has_types = all(each.type or each.type_attr or each.type_list_attr for each in arguments)
    return bool(arguments) and has_types and all(_OP_NAME.fullmatch(op.name) for op in first)


def _is_fingerprint(each: FingerprintDef) -> bool:
    has_hashes = min(each.saved_model_checksum, each.graph_def_program_hash) >> 32
    return bool(has_hashes and each.version.producer and not _unknown.of(each))


_TESTS: dict[str, Callable[[Any], object]] = {
    "SavedModel": lambda model: (
        model.meta_graphs and all(each.HasField("graph_def") for each in model.meta_graphs)
    ),
    "MetaGraphDef": lambda meta: _is_graph(meta.graph_def),
    "GraphDef": _is_graph,
    "OpList": _is_op_list,
    "FingerprintDef": _is_fingerprint,
    "XSpace": lambda space: any(
        plane.name.startswith(("/host:", "/device:", "Task Environment")) for plane in space.planes
    ),
}
