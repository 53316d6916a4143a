"""Tell what a file holds from its content. The formats, folder walks and the command all ask here."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._facade._message_files import Format
from tfproto._io import _files, _streams
from tfproto._io._location import Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError
from tfproto.formats import _layout
from tfproto.formats._recordio import _compression, _scanner, _snappy
from tfproto.formats._recordio._window import Window
from tfproto.pb.tensorflow import Event, GraphDef, MetaGraphDef, OpList, SavedModel

MODELS: tuple[type[Message], ...] = (SavedModel, MetaGraphDef, GraphDef)
HEAD_SIZE = 1 << 16

_SPACE = rb"\s*(?:(?:#|//)[^\r\n]*[\r\n]\s*)*"
_FIRST_FIELD = re.compile(rb'(?:\xef\xbb\xbf)?%b(?:([a-z]\w*)\s*[:{<]|\{\s*"(\w+)"\s*:)' % _SPACE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_ZLIB_MAGIC = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_OP_NAME = re.compile(r"[\w>./-]+")
_SAMPLE = 20
# Four bytes into a header, a length below 2**32 has four zeros, and its checksum follows.
_LIKELY_HEADER = re.compile(rb"\x00(?=\x00{3}(?!\x00{4}))")
_LARGEST_BLOCK = 1 << 26
_COMPANION = re.compile(
    r"_SUCCESS|_(?:started|committed)_\w+|\._.*|\.tfproto-.*|.*\.crc|\.DS_Store|.*:Zone\.Identifier",
    re.DOTALL,
)
_DRAFT_FOLDER = re.compile(r"_temporary|beam-temp-.*|\.temp-beam.*", re.DOTALL)

_OTHER_FORMATS = {
    "a TFLite model": rb"....TFL3",
    "an HDF5 file": rb"\x89HDF\r\n\x1a\n",
    "a Keras model (.keras)": rb"PK\x03\x04.{26}(?:metadata\.json|config\.json|model\.weights\.h5)",
    "a zip archive": rb"PK(?:\x03\x04|\x05\x06)",
    "a tar archive": rb".{257}ustar[\x00 ]",
    "a Parquet file": rb"PAR1[\x15\x19]",
    "a NumPy array": rb"\x93NUMPY",
    "an image": rb"\xff\xd8\xff[\xdb\xe0-\xef]|\x89PNG\r\n|GIF8[79]a",
    "a Python pickle": rb"\x80[\x02-\x05][\x95\x8a}\]c(]",
}

# How files start, for those that cannot be parsed because they are cut or damaged further on.
_SIZE = rb"[\x80-\xff]{0,4}[\x01-\x7f]"
_NODE = rb"\x0a%b\x0a%b[\w./>-]{1,999}\x12[\x01-\x60]_?[A-Z][\w>]+[\x1a\x22\x2a]" % (_SIZE, _SIZE)
_OPS = rb"\x0a%b\x0a%b_?[A-Z][\w>]+[\x12\x1a\x22]%b\x0a%b\w+[\x12\x18\x22]" % ((_SIZE,) * 4)
_META = rb"(?:\x0a%b(?:\x0a%b[ -~]{1,99}?)?\x12%b%b|(?:\x0a.{1,200}?)?\x12%b%b)"
_META %= (_SIZE, _SIZE, _SIZE, _OPS, _SIZE, _NODE)
_STARTS: dict[type[Message], bytes] = {
    GraphDef: _NODE,
    OpList: _OPS,
    SavedModel: rb"\x08\x01\x12%b%b" % (_SIZE, _META),
    MetaGraphDef: _META,
}
_TEXT_OP = re.compile(rb'\bop"?\s*(?::\s*["\'\[]|:?\s*[{<])')
_TEXT_BLOCK = re.compile(rb"[{<]|:\s*[{<\[]")
_TABLE_START = re.compile(rb"\x00\x00%b(?:\x08.{1,5}\x1a|\x0a%b[\x0a\x12])" % (_SIZE, _SIZE), re.DOTALL)


def is_companion(path: Location) -> bool:
    """Tell whether a file is one that Hadoop, an operating system or a write of ours leaves beside the data."""
    return bool(_COMPANION.fullmatch(path.name))


def is_draft_folder(name: str) -> bool:
    """Tell whether a folder is where Hadoop or Beam keeps attempts at shards, which may be cut or repeat others."""
    return bool(_DRAFT_FOLDER.fullmatch(name))


def head_of(path: Location) -> bytes:
    with closing(_files.RandomFile(path, pinned=False)) as file:
        return file.read(0, min(file.size, HEAD_SIZE))


def is_text(head: bytes) -> bool:
    return bool(head) and not _CONTROL.search(head)


def other_format(head: bytes) -> str | None:
    """Name the format, not TensorFlow's own, whose magic number a file starts with."""
    return next((name for name, magic in _OTHER_FORMATS.items() if re.match(magic, head, re.DOTALL)), None)


def graph_file(folder: Location) -> Location | None:
    """Return the file that makes a folder a SavedModel, if it has one."""
    return next(filter(Location.is_file, ((folder / name) for name in _layout.MODEL_FILES)), None)


def is_table(path: Location) -> bool:
    """Tell whether a file ends as a V2 checkpoint's index and a V1 checkpoint do."""
    if not path.is_file():
        return False
    with closing(_files.RandomFile(path, pinned=False)) as file:
        size = len(_layout.TABLE_MAGIC)
        return file.size >= size and file.read(file.size - size, size) == _layout.TABLE_MAGIC


def is_checkpoint_part(path: Location, head: bytes) -> bool:
    """Tell whether a file is a table, even one that has lost its footer, or is named as a V2 data file."""
    return bool(_layout.DATA_SUFFIX.search(path.name) or _TABLE_START.match(head)) or is_table(path)


class RecordStart(NamedTuple):
    """The first bytes of a TFRecord file, expanded if it is compressed."""

    data: bytes
    is_intact: bool
    """If not, other evidence speaks for records, and the file may yet be something that contains some."""

    @property
    def is_empty(self) -> bool:
        """An empty file, plain or compressed, is a shard of records as much as one of anything else."""
        return self.is_intact and not self.data

    def records(self) -> Iterator[bytes]:
        """Yield the whole, undamaged records."""
        offset = 0
        while (start := _next_header(self.data, offset)) is not None:
            record = _record_at(self.data, start)
            if record is not None:
                yield record
            offset = start + (1 if record is None else len(record) + _scanner.OVERHEAD)


def record_start(path: Location, head: bytes) -> RecordStart | None:
    """Return the start of a file if it holds records, even with its first bytes damaged, and otherwise None."""
    if not head or _is_header(head):
        return RecordStart(head, True)
    if is_text(head) or other_format(head) or _compression.foreign(head):
        return None
    # The scanner knows zlib by expanding its start, which damage there prevents.
    if compression := _compression.ZLIB if head.startswith(_ZLIB_MAGIC) else _scanner.compression_of(head):
        data, failed = _expanded_start(path, compression)
        if _is_header(data) or not (data or failed):
            return RecordStart(data, True)
        if failed and _is_surely_compressed(path, head, compression):
            return RecordStart(data, False)
        if is_text(data) or other_format(data):
            return None
        if _shows_records(data):
            return RecordStart(data, False)
    if data := _behind_damaged_magic(head):
        return RecordStart(data, False)
    return RecordStart(head, False) if _shows_records(head) or _has_far_header(path, head) else None


def _is_header(data: bytes, offset: int = 0) -> bool:
    header = data[offset : offset + _scanner.HEADER_SIZE]
    return header == _scanner.header_of(int.from_bytes(header[:8], "little"))


def _next_header(data: bytes, offset: int) -> int | None:
    starts = (match.start() - 4 for match in _LIKELY_HEADER.finditer(data, offset + 4))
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


def _has_far_header(path: Location, head: bytes) -> bool:
    """Tell whether the first length, whose checksum is damaged, leads beyond the head to a header or the end."""
    end = int.from_bytes(head[:8], "little") + _scanner.OVERHEAD
    with closing(_files.RandomFile(path, pinned=False)) as file:
        if not len(head) < end <= file.size:
            return False
        return end == file.size or _is_header(file.read(end, min(file.size - end, _scanner.HEADER_SIZE)))


def _expanded_start(path: Location, compression: str) -> tuple[bytes, bool]:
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


def _is_surely_compressed(path: Location, head: bytes, compression: str) -> bool:
    """Many files start as zlib or snappy data might, so a failure to expand them is not yet damage."""
    if compression != _compression.SNAPPY:
        return head.startswith((b"\x1f\x8b", *_ZLIB_MAGIC))
    end = 4 + int.from_bytes(head[:4], "big")
    with closing(_files.RandomFile(path, pinned=False)) as file:
        if end >= file.size:  # A block that was cut still starts with a literal, which has a record's length.
            return end == file.size or bool(re.match(rb"%b..{1,3}\x00" % _SIZE, head[4:], re.DOTALL))
        return _scanner.compression_of(file.read(end, min(file.size - end, 64))) == compression


def _behind_damaged_magic(head: bytes) -> bytes:
    """Return the records that follow where the header of gzip, zlib or a snappy block should be, if there are any."""
    for header_size in (10, 2):
        with suppress(zlib.error):
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(head[header_size:], HEAD_SIZE)
            if _is_header(data):
                return data
    for size in (len(head) - 4, int.from_bytes(head[2:4], "big")):
        with suppress(DecodeError):
            data = _snappy.expand(head[4 : 4 + size], _LARGEST_BLOCK)
            if _is_header(data):
                return data
    return b""


def is_event_log(path: Location) -> bool:
    """Tell whether a file is an event log, whatever its name. One that is cut or damaged still is."""
    if is_companion(path) or not path.is_file():
        return False
    head = head_of(path)
    start = record_start(path, head)
    if start is None:  # A log may have been cut, or be read, within its first header.
        return has_log_name(path) and len(head) < _scanner.HEADER_SIZE and not any(head[1:8])
    return starts_event_log(path, start)


def has_log_name(path: Location) -> bool:
    return "tfevents" in path.name.lower()


def starts_event_log(path: Location, start: RecordStart) -> bool:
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
    # The debugger's files lie beside logs, and parse as Events with a time, but never with a summary.
    return fits_schema(event) and (has_log_name(path) or bool(event.wall_time and event.HasField("summary")))


def format_and_class(
    path: Location, head: bytes, classes: Sequence[type[Message]]
) -> tuple[Format, type[Message] | None]:
    """Return a message file's format and, for text and JSON, the first class that has its first field."""
    match = _FIRST_FIELD.match(head, 0, 1 << 20)
    if not match:
        may_be_text = not head or is_text(head[:HEAD_SIZE]) or head.startswith(_UTF_16)
        return _message_files.format_of(path) if may_be_text else "binary", None
    format: Format = "text" if match[1] else "json"
    first = (match[1] or match[2]).decode()
    for cls in classes:
        if any(first in (field.name, field.json_name) for field in cls.DESCRIPTOR.fields):
            return format, cls
    # Binary starts like text by chance: 0a, a size of 97 to 122, 0a, a length of 58 read as "x\n:".
    return format if is_text(head[:HEAD_SIZE]) else "binary", None


def class_by_start(path: Location, head: bytes) -> type[Message] | None:
    """Return the class of a model or an OpList whose first bytes are unmistakable. The rest may be damaged."""
    found = format_and_class(path, head, (*MODELS, OpList))[1]
    if found is None:
        return next((cls for cls, start in _STARTS.items() if re.match(start, head, re.DOTALL)), None)
    # YAML and JSON of other kinds may well start with `version` or `node`.
    first = _FIRST_FIELD.match(head)
    opens_block = first is not None and _TEXT_BLOCK.match(head, first.end() - 1)
    return found if _TEXT_OP.search(head) and (opens_block or found is SavedModel) else None


def is_broken_graph(path: Location, head: bytes, max_size: int) -> bool:
    """Tell whether a file has a graph's nodes in it, or its name and first tags, yet is no protobuf message at all."""
    starts_so = path.name.endswith((".pb", ".meta")) and re.match(rb"\x0a%b[\x0a\x12]" % _SIZE, head)
    if is_text(head) or not (starts_so or re.search(_NODE, head)):
        return False
    with _files.reading(path) as file:
        data = _streams.read_whole(file, max_size)
    with suppress(DecodeError):
        _wire.parse(Empty, data)  # With no fields, it takes any message that is well formed.
        return False
    return True


def load_any(
    path: Location,
    classes: Sequence[type[Message]],
    *,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Any:
    """Return the message in a file, as the first of the classes that it fits, or None if it fits none."""
    with _files.reading(path) as file:
        data = _streams.read_whole(file, max_size)
        _message_files.refuse_lfs_pointer(data)
        format, found = format_and_class(path, data, classes)
        if format != "binary" and (found or data.startswith(_UTF_16)):
            text = _message_files.decode_text(data)  # Of UTF-16, this says how to save the file.
            return found and _message_files.parse_text(found, text, format, ignore_unknown)
        for cls in classes:
            try:
                message = _wire.parse(cls, data)
            except DecodeError as error:
                if type(error) is not DecodeError:
                    raise
                continue
            if is_plausible(message):
                return message
    return None


def fits_schema(message: Any) -> bool:
    """Tell whether no field that the schema knows arrived with another wire type, as in another message's bytes."""
    return not any(
        field.field_number in message.DESCRIPTOR.fields_by_number for field in message.unknown_fields()
    )


def is_plausible(message: Any) -> bool:
    if not fits_schema(message):
        return False
    if isinstance(message, SavedModel):
        return bool(message.meta_graphs) and all(
            meta.HasField("graph_def") and fits_schema(meta.graph_def) for meta in message.meta_graphs
        )
    if isinstance(message, MetaGraphDef):
        return is_plausible(message.graph_def)
    if isinstance(message, OpList):
        return bool(message.op) and all(
            fits_schema(op) and _OP_NAME.fullmatch(op.name) for op in message.op[:_SAMPLE]
        )
    nodes = message.node[:_SAMPLE]
    return bool(nodes or message.library.function) and all(
        fits_schema(node) and node.name and _OP_NAME.fullmatch(node.op) for node in nodes
    )
