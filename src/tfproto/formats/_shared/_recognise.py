"""Tell what a file holds from its content. The formats, folder walks and the command all ask here."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._facade._message_files import Format
from tfproto._io import _files, _paths, _streams
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.formats._shared import _compression, _layout, _scanner
from tfproto.formats._shared._window import Window
from tfproto.pb.tensorflow import Event, GraphDef, MetaGraphDef, OpList, SavedModel

MODELS: tuple[type[Message], ...] = (SavedModel, MetaGraphDef, GraphDef)
HEAD_SIZE = 1 << 16

_SPACE = rb"\s*(?:(?:#|//)[^\r\n]*[\r\n]\s*)*"
_FIRST_FIELD = re.compile(rb'(?:\xef\xbb\xbf)?%b(?:([a-z]\w*)\s*[:{<]|\{\s*"(\w+)"\s*:)' % _SPACE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_OP_NAME = re.compile(r"[\w>./-]+")
_SAMPLE = 20
# A length below 2**32, and a checksum that is not zero.
_LIKELY_HEADER = re.compile(rb"(?=.{4}\x00{4}(?!\x00{4}))", re.DOTALL)
_LARGEST_BLOCK = 1 << 26
_COMPANION = re.compile(r"_SUCCESS|\._.*|\.tfproto-.*|.*\.crc|\.DS_Store|.*:Zone\.Identifier", re.DOTALL)

_OTHER_FORMATS = {
    "a TFLite model": rb"....TFL3",
    "an HDF5 file": rb"\x89HDF\r\n\x1a\n",
    "a zip archive": rb"PK(?:\x03\x04|\x05\x06)",
    "a tar archive": rb".{257}ustar[\x00 ]",
    "a Parquet file": rb"PAR1[\x15\x19]",
    "a NumPy array": rb"\x93NUMPY",
}


def is_companion(path: str) -> bool:
    """Tell whether a file is one that Hadoop, an operating system or a write of ours leaves beside the data."""
    return bool(_COMPANION.fullmatch(_paths.name(path)))


def head_of(path: str) -> bytes:
    with closing(_files.RandomFile(path)) as file:
        return file.read(0, min(file.size, HEAD_SIZE))


def is_text(head: bytes) -> bool:
    return bool(head) and not _CONTROL.search(head)


def other_format(head: bytes) -> str | None:
    """Name the format, not TensorFlow's own, whose magic number a file starts with."""
    return next((name for name, magic in _OTHER_FORMATS.items() if re.match(magic, head, re.DOTALL)), None)


def is_table(path: str) -> bool:
    """Tell whether a file ends as a V2 checkpoint's index and a V1 checkpoint do."""
    if not _paths.is_file(path):
        return False
    with closing(_files.RandomFile(path)) as file:
        size = len(_layout.TABLE_MAGIC)
        return file.size >= size and file.read(file.size - size, size) == _layout.TABLE_MAGIC


class RecordStart(NamedTuple):
    """The first bytes of a TFRecord file, expanded if it is compressed."""

    data: bytes
    is_intact: bool
    """If not, other evidence speaks for records, and the file may yet be something that contains some."""

    def records(self) -> Iterator[bytes]:
        """Yield the whole, undamaged records."""
        offset = 0
        while (start := _next_header(self.data, offset)) is not None:
            record = _record_at(self.data, start)
            if record is not None:
                yield record
            offset = start + (1 if record is None else len(record) + _scanner.OVERHEAD)


def record_start(path: str, head: bytes) -> RecordStart | None:
    """Return the start of a file if it holds records, even with its first bytes damaged, and otherwise None."""
    if not head or _is_header(head):
        return RecordStart(head, True)
    if is_text(head) or other_format(head):
        return None
    if compression := _scanner.compression_of(head):
        data, failed = _expanded_start(path, compression)
        if _is_header(data) or not (data or failed):
            return RecordStart(data, True)
        if is_text(data) or other_format(data):
            return None
        if _shows_records(data) or (failed and _is_surely_compressed(path, head, compression)):
            return RecordStart(data, False)
    if data := _behind_damaged_magic(head):
        return RecordStart(data, False)
    return RecordStart(head, False) if _shows_records(head) or _has_far_header(path, head) else None


def _is_header(data: bytes, offset: int = 0) -> bool:
    header = data[offset : offset + _scanner.HEADER_SIZE]
    return header == _scanner.header_of(int.from_bytes(header[:8], "little"))


def _next_header(data: bytes, offset: int) -> int | None:
    starts = (match.start() for match in _LIKELY_HEADER.finditer(data, offset))
    return next((start for start in starts if _is_header(data, start)), None)


def _record_at(data: bytes, offset: int) -> bytes | None:
    """Return the record after a header, if the checksum of its data bears out the length there."""
    start = offset + _scanner.HEADER_SIZE
    end = start + int.from_bytes(data[offset : offset + 8], "little")
    record = data[start:end]
    return record if data[end : end + 4] == _scanner.frame(record)[-4:] else None


def _shows_records(data: bytes) -> bool:
    """Look past a first header that is damaged: for its data, for another header, or for one wrong byte."""
    if _record_at(data, 0) is not None or _next_header(data, 1) is not None:
        return True
    if data[4:8].count(0) < 3:
        return False
    mended = (
        data[:place] + bytes([byte]) + data[place + 1 : 12] for place in range(8) for byte in range(256)
    )
    return any(map(_is_header, mended))


def _has_far_header(path: str, head: bytes) -> bool:
    """Tell whether the first length, whose checksum is damaged, leads beyond the head to a header or the end."""
    end = int.from_bytes(head[:8], "little") + _scanner.OVERHEAD
    with closing(_files.RandomFile(path)) as file:
        if not len(head) < end <= file.size:
            return False
        return end == file.size or _is_header(file.read(end, min(file.size - end, _scanner.HEADER_SIZE)))


def _expanded_start(path: str, compression: str) -> tuple[bytes, bool]:
    """Return the first expanded bytes, and whether the compressed data was found to be damaged."""
    data = b""
    with _files.open_read(path) as file:
        stored = Window(iter(lambda: file.read(HEAD_SIZE), b""))
        try:
            for chunk in _compression.expand(stored, compression, _LARGEST_BLOCK):
                data += chunk[:HEAD_SIZE]
                if len(data) >= HEAD_SIZE:
                    break
        except DecodeError:
            return data, True
    return data, False


def _is_surely_compressed(path: str, head: bytes, compression: str) -> bool:
    """Many files start as zlib or snappy data might, so a failure to expand them is not yet damage."""
    if compression != _compression.SNAPPY:
        return head.startswith((b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"))
    end = 4 + int.from_bytes(head[:4], "big")
    with closing(_files.RandomFile(path)) as file:
        if end >= file.size:
            return end == file.size
        return _scanner.compression_of(file.read(end, min(file.size - end, 64))) == compression


def _behind_damaged_magic(head: bytes) -> bytes:
    """Return the records that follow where the header of gzip or zlib should be, if there are any."""
    for header_size in (10, 2):
        with suppress(zlib.error):
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(head[header_size:], HEAD_SIZE)
            if _is_header(data):
                return data
    return b""


def is_event_log(path: str) -> bool:
    """Tell whether a file is an event log, whatever its name. One that is cut or damaged still is."""
    if is_companion(path) or not _paths.is_file(path):
        return False
    head = head_of(path)
    start = record_start(path, head)
    if start is None:  # A log may have been cut, or be read, within its first header.
        return has_log_name(path) and len(head) < _scanner.HEADER_SIZE and not any(head[1:8])
    return starts_event_log(path, start)


def has_log_name(path: str) -> bool:
    return "tfevents" in _paths.name(path).lower()


def starts_event_log(path: str, start: RecordStart) -> bool:
    """Tell whether a record file's records are Events. Its name counts only where they leave that open."""
    first = next(start.records(), None)
    if first is None:
        return has_log_name(path) or b"brain.Event:" in start.data[:48]
    try:
        event = _wire.parse(Event, first)
    except DecodeError:
        return False
    if event.file_version.startswith("brain.Event:"):
        return True
    return fits_schema(event) and (has_log_name(path) or bool(event.wall_time and event.WhichOneof("what")))


def format_of(
    path: str, head: bytes, classes: Sequence[type[Message]]
) -> tuple[Format, type[Message] | None]:
    """Return a message file's format and, for text and JSON, the first class that has its first field."""
    match = _FIRST_FIELD.match(head, 0, 1 << 20)
    if not match:
        return _message_files.format_of(path), None
    format: Format = "text" if match[1] else "json"
    first = (match[1] or match[2]).decode()
    for cls in classes:
        if any(first in (field.name, field.json_name) for field in cls.DESCRIPTOR.fields):
            return format, cls
    # Binary starts like text by chance: 0a, a size of 97 to 122, 0a, a length of 58 read as "x\n:".
    return format if is_text(head[:HEAD_SIZE]) else "binary", None


def load_any(
    path: str, classes: Sequence[type[Message]], *, ignore_unknown: bool = False, max_size: int = MAX_SIZE
) -> Any:
    """Return the message in a file, as the first of the classes that it fits, or None if it fits none."""
    with _streams.reading(path) as file:
        data = _streams.read_whole(file, max_size)
        _message_files.refuse_lfs_pointer(data)
        format, found = format_of(path, data, classes)
        if format != "binary" and (found or data.startswith((b"\xff\xfe", b"\xfe\xff"))):
            text = _message_files.decode_text(data)  # Of UTF-16, this says how to save the file.
            return found and _message_files.parse_text(found, text, format, ignore_unknown)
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
