"""Tell which files in a listing are records, and which are event logs."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import NamedTuple

from tfproto import _wire
from tfproto._facade import _message_files, _text
from tfproto._io import _files
from tfproto.errors import DecodeError, UnsupportedError
from tfproto.formats._finding import _layout, _listing, _shard_names
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._listing import File
from tfproto.formats._recordio import _compression, _other_formats, _scanner
from tfproto.formats._recordio._window import Window
from tfproto.pb.tensorflow import Event

RECORDS, EVENTS = "records", "events"
_LARGEST_BLOCK = 1 << 26
_WALL_TIME = b"\x09"  # The tag of an Event's first field.


class Start(NamedTuple):
    """The first bytes of a file, expanded if it is compressed."""

    data: bytes
    is_broken: bool = False
    """Whether it has the magic number of gzip or zlib, and then does not expand."""

    @property
    def has_header(self) -> bool:
        return _scanner.LENGTHS[self.data[: _scanner.HEADER_SIZE]] >= 0


@_listing.once_per_file
def start_of(file: File) -> Start:
    compression, data = _scanner.compression_of(file.head), b""
    if compression is None:
        return Start(file.head)
    with (
        io.BytesIO(file.head)
        if len(file.head) < _listing.HEAD_SIZE
        else _files.open_read(file.place) as stream
    ):
        stored = Window(iter(lambda: stream.read(1 << 16), b""))
        try:
            for chunk in _compression.expand(stored, compression, _LARGEST_BLOCK):
                data += chunk[: _listing.HEAD_SIZE]
                if len(data) >= _listing.HEAD_SIZE:
                    break
        except (DecodeError, UnsupportedError):
            # Snappy has no magic number, so what does not expand is not known to be snappy at all.
            return Start(data or file.head, is_broken=compression != _compression.SNAPPY)
    return Start(data)


def _short_records(file: File) -> list[bytes]:
    return _scanner.intact_records(start_of(file).data, 0, _listing.HEAD_SIZE)[0]


def sample(file: File, count: int, max_size: int) -> list[bytes]:
    """Return up to so many records from a file's start. Damage ends the sample, and so does a megabyte."""
    records = _short_records(file)
    if len(records) >= count or len(start_of(file).data) < _listing.HEAD_SIZE:
        return records[:count]
    records = []
    with _files.open_read(file.place) as stream, suppress(DecodeError, UnsupportedError):
        scanner = _scanner.Scanner(Window.over(stream), None, max_size, _compression.throw)
        if compression := _scanner.compression_of(file.head):
            scanner.decompress(compression)
        for batch in scanner.batches():
            records += batch.records
            if len(records) >= count or sum(map(len, records)) > 1 << 20:
                break
    return records[:count]


def has_log_name(name: str) -> bool:
    return "tfevents" in name.lower() and not _listing.is_companion(name)


def has_standard_log_name(name: str) -> bool:
    """Tell whether a name is one that writers give, and not that of a note or an export beside the log."""
    return name.startswith("events.out.tfevents.") and not name.endswith(
        (".txt", ".csv", ".json", ".crc", ":Zone.Identifier")
    )


def locate_log(file: File) -> Found | None:
    """Claim a record file whose first record is an Event. Its name counts only where that leaves it open."""
    if has_standard_log_name(file.name) and not _listing.is_companion(file.name):
        return file.claim(EVENTS, Event)  # If it holds anything else, it is a destroyed log.
    if _listing.is_companion(file.name) or not start_of(file).has_header:
        return None
    has_time = start_of(file).data[_scanner.HEADER_SIZE :].startswith(_WALL_TIME)
    first = sample(file, 1, _LARGEST_BLOCK) if has_time else _short_records(file)
    if not first:
        return file.claim(EVENTS, Event) if has_log_name(file.name) else None
    try:
        event = _wire.parse(Event, first[0])
    except DecodeError:
        return None
    # The debugger's files lie beside logs, and parse as Events with a time, but never with a summary.
    is_likely = has_log_name(file.name) or (event.wall_time and event.HasField("summary"))
    is_log = event.file_version.startswith("brain.Event:") or (
        is_likely and not _text.fit(Event, bytes(first[0])).misfit
    )
    return file.claim(EVENTS, Event) if is_log else None


def locate_damaged_log(file: File) -> Found | None:
    """Claim what has a log's name and no sound start. Notes about logs, and other formats, are not that."""
    is_named_so = has_log_name(file.name) and not start_of(file).has_header
    is_other = _listing.is_text(start_of(file).data) or _other_formats.of_file(start_of(file).data)
    if is_named_so and (not is_other or _message_files.placeholder(file.head)):
        return file.claim(EVENTS, Event)
    return None


def locate_records(file: File) -> Found | None:
    """Claim the set of a file that starts with a length and its checksum."""
    is_tensors = _layout.has_index(file.name, file.listing.files)
    return file.claim_set(RECORDS) if not is_tensors and start_of(file).has_header else None


def locate_damaged_records(file: File) -> Found | None:
    """Claim what is named as records, is empty, or may be a destroyed shard among sound ones."""
    return file.claim_set(RECORDS) if _may_be_records(file) else None


def _may_be_records(file: File) -> bool:
    name, start = file.name, start_of(file)
    if _shard_names.has_record_name(name):
        return True
    is_like_the_others = file.extension and file.extension in file.listing.kinds.get(RECORDS, ())
    if _shard_names.has_other_extension(name) and not is_like_the_others:
        return False
    if name == _layout.STATE or _layout.DATA_SUFFIX.search(name):  # It is a checkpoint's.
        return False
    if not start.data:
        return _is_set_of_empty_shards(file)
    if start.is_broken:
        return True

    # Nothing about the file itself says that it is records, so only its neighbours can.
    is_among_records = RECORDS in file.listing.kinds or _shard_names.is_partition(file.listing.folder.name)
    if file.is_named or not is_among_records or file.tail.endswith(_layout.TABLE_MAGIC):
        return False
    if _listing.is_text(start.data):
        return bool(_message_files.placeholder(file.head))
    is_other_format = _other_formats.of_file(start.data) or _compression.foreign(file.head)
    return _shard_names.is_shard_name(name) or not is_other_format


def _is_set_of_empty_shards(file: File) -> bool:
    """An empty shard in a set of text files is no shard of records, so the whole set must be empty."""
    is_compressed = bool(file.head)  # It has bytes, which expand to none.
    if not (is_compressed or _shard_names.is_shard_name(file.name)):
        return False
    return file is file.shards[0] and not any(start_of(each).data for each in file.shards)
