"""Tell what a path holds, by its content."""

from __future__ import annotations

import atexit
import enum
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import tfproto
from tfproto import _pool
from tfproto._facade import _delimited, _message_files
from tfproto._io import _files, _paths
from tfproto.errors import DecodeError
from tfproto.formats import checkpoints, models, records
from tfproto.formats._shared import _layout, _recognise

_HEAD = 1 << 20
_SAMPLE = 32
RECORD_NAME = re.compile(r"\.(tfrecords?|tfrec|tfr|record)\b", re.IGNORECASE)
_TABLE_START = re.compile(rb"\x00\x00[\x80-\xff]{0,4}[\x01-\x7f][\x08\x0a]")
_NPZ_START = re.compile(rb"PK\x03\x04.{26}[^\x00]{0,1000}?\.npy", re.DOTALL)
_SAFETENSORS_START = re.compile(rb'....\x00{4}\{\s*["}]', re.DOTALL)


class Kind(str, enum.Enum):
    CHECKPOINT = "checkpoint"
    MODEL = "model"
    RECORDS = "records"
    EVENTS = "events"
    SNAPSHOT = "snapshot"
    MESSAGE = "message"
    DELIMITED = "delimited"
    SAFETENSORS = "safetensors"
    NPZ = "npz"


_EXTENSIONS = {
    ".index": Kind.CHECKPOINT,
    ".meta": Kind.MODEL,
    ".safetensors": Kind.SAFETENSORS,
    ".npz": Kind.NPZ,
}


class Unrecognised(ValueError):
    """The caller must say what a path holds."""


@dataclass
class Source:
    """A path, what it holds, and the class of its messages if that is known."""

    path: str
    kind: Kind
    cls: Any = None
    ignore_unknown: bool = False
    loaded: Any = None
    """The message of a file that had to be parsed to be recognised."""

    def message(self) -> Any:
        if self.kind is Kind.MODEL:
            return self.models()[0].proto
        if self.loaded is None:
            format = _recognise.format_of(self.path, _head(self.path), [self.known_class()])[0]
            self.loaded = tfproto.load(
                self.path, self.known_class(), format=format, ignore_unknown=self.ignore_unknown
            )
        return self.loaded

    def models(self, tags: str | None = None) -> list[models.Model]:
        """Return the graph that has a tag set, or with none given every graph."""
        if tags is None:
            return models.open_all(self.path, ignore_unknown=self.ignore_unknown)
        return [models.open(self.path, tags, ignore_unknown=self.ignore_unknown)]

    def payloads(self) -> Iterator[bytes]:
        """Iterate over the messages of a stream, record file or log without parsing them."""
        if self.kind is Kind.DELIMITED:
            return _delimited.payloads(self.path)
        return records.read(log_files(self.path) if self.kind is Kind.EVENTS else self.path)

    def known_class(self) -> Any:
        if self.cls is None:
            raise Unrecognised(f"{self.path}: name the type of its messages with --type")
        return self.cls


def message_class(name: str) -> Any:
    """Find a message by its full name, or by the end of it."""
    first, *nested = name.split(".")
    found: Any = getattr(tfproto, first, None)
    for part in nested:
        found = getattr(found, part, None)
    if isinstance(found, type) and hasattr(found, "Builder"):
        return found
    names = [full for full in _pool.CLASSES if full == name] or [
        f for f in _pool.CLASSES if f.endswith(f".{name}")
    ]
    if len(names) != 1:
        raise ValueError(
            f"--type {name} could be any of: {', '.join(names)}" if names else f"no message is named {name!r}"
        )
    return _pool.CLASSES[names[0]]


def recognise(
    path: str, type_name: str | None = None, kind: Kind | None = None, ignore_unknown: bool = False
) -> Source:
    path = "/dev/stdin" if path == "-" else path
    is_pipe = _paths.exists(path) and not (_paths.is_file(path) or _paths.is_folder(path))
    if is_pipe and kind not in (Kind.RECORDS, Kind.DELIMITED):
        path = _spooled(path)
    source = Source(
        path, kind or Kind.MESSAGE, message_class(type_name) if type_name else None, ignore_unknown
    )
    if kind is None:
        if _paths.is_folder(path):
            source.kind = _of_folder(path)
        elif _paths.is_file(path):
            source.kind = _of_file(source)
        else:
            source.kind = _of_pattern(source)
    if source.kind is Kind.RECORDS and source.cls is None:
        source.cls = _class_of_records(_head(_paths.expand(path)[0]))
    return source


def _spooled(pipe: str) -> str:
    """A pipe can be read only once, and recognising it takes several reads, so copy it to a temporary file."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    with open(pipe, "rb") as source, open(os.path.join(folder.name, os.path.basename(pipe)), "wb") as copy:
        shutil.copyfileobj(source, copy)
    return copy.name


def _head(path: str) -> bytes:
    if not _paths.is_file(path):
        return b""
    with _files.open_read(path) as file:
        return file.read(_HEAD)


def is_saved_model(folder: str) -> bool:
    return any(_paths.is_file(_paths.join(folder, name)) for name in _layout.MODEL_FILES)


def log_files(path: str) -> list[str]:
    found: list[str] = []
    for match in _paths.expand(path):
        found += filter(_recognise.is_event_log, _paths.walk(match)) if _paths.is_folder(match) else [match]
    return found


def _of_folder(path: str) -> Kind:
    if is_saved_model(path):
        return Kind.MODEL
    if _layout.STATE in _paths.names(path) or any(
        name.endswith(_layout.INDEX) or _recognise.is_table(_paths.join(path, name))
        for name in _paths.names(path)
    ):
        return Kind.CHECKPOINT
    if any(
        _paths.is_file(_paths.join(path, name, _layout.SNAPSHOT_METADATA))
        for name in ["", *_paths.names(path)]
    ):
        return Kind.SNAPSHOT
    if log_files(path):
        return Kind.EVENTS
    raise Unrecognised(f"{path}: no model, snapshot, checkpoint or event log is in this folder")


def _of_pattern(source: Source) -> Kind:
    try:
        checkpoints.open(source.path).close()
    except FileNotFoundError as error:
        found = _paths.matches(source.path)
        if not found:
            raise (_files.not_found(source.path) if error.filename == source.path else error) from None
        kind = recognise(found[0]).kind
        if kind not in (Kind.RECORDS, Kind.EVENTS):
            raise Unrecognised(
                f"{source.path}: a pattern must name record files, event logs or one checkpoint"
            ) from None
        return kind
    return Kind.CHECKPOINT


def _of_file(source: Source) -> Kind:
    path, head = source.path, _head(source.path)
    name = os.path.basename(path)
    _message_files.refuse_lfs_pointer(head, path)
    if _recognise.is_table(path) or _layout.DATA_SUFFIX.search(name):
        return Kind.CHECKPOINT
    if source.cls is None and name in (_layout.STATE, _layout.SNAPSHOT_METADATA, _layout.SNAPSHOT_SPEC):
        return Kind.CHECKPOINT if name == _layout.STATE else Kind.SNAPSHOT
    if head.startswith(b"PK"):
        if not _NPZ_START.match(head) and not name.lower().endswith(".npz"):
            raise Unrecognised(f"{path}: this is a zip archive, but not an npz file")
        return Kind.NPZ
    faults: list[DecodeError] = []
    first = next(_salvaged(head, faults), None)
    # Records within another file's bytes do not make it a record file: they must start at its first byte.
    if head and (not faults or (isinstance(faults[0], tfproto.TruncatedError) and len(head) >= 12)):
        with suppress(DecodeError):
            if _recognise.has_log_name(name) or tfproto.Event.parse_from(
                first or b""
            ).file_version.startswith("brain."):
                return Kind.EVENTS
        return Kind.RECORDS
    if _SAFETENSORS_START.match(head):
        return Kind.SAFETENSORS
    if source.cls is None and _TABLE_START.match(head):  # One that has lost its footer.
        return Kind.CHECKPOINT
    if source.cls in (None, *_recognise.MODELS):
        classes = [source.cls] if source.cls else [*_recognise.MODELS, tfproto.OpList]
        with suppress(tfproto.LimitError) if kind_by_name(name) or first is not None else nullcontext():
            source.loaded = _recognise.load_any(path, classes, ignore_unknown=source.ignore_unknown)
        if source.loaded is not None:
            source.cls = type(source.loaded)
            return Kind.MODEL if source.cls in _recognise.MODELS else Kind.MESSAGE
    # The content fits nothing, so the file is empty, damaged or bare protobuf. Only now does its name count.
    if kind := kind_by_name(name):
        return kind
    if first is not None and not (source.cls and _reads_as_message(source)):
        return Kind.RECORDS
    if source.cls is None:
        state = "cannot tell what this holds" if head else "the file is empty"
        raise Unrecognised(f"{path}: {state}; for a bare protobuf message or stream, pass --type")
    return _message_or_stream(source, head)


def kind_by_name(name: str) -> Kind | None:
    if _recognise.has_log_name(name):
        return Kind.EVENTS
    if name in _layout.MODEL_FILES:
        return Kind.MODEL
    return _EXTENSIONS.get(os.path.splitext(name)[1].lower()) or (
        Kind.RECORDS if RECORD_NAME.search(name) else None
    )


def _salvaged(head: bytes, faults: list[DecodeError]) -> Iterator[bytes]:
    return records.read(io.BytesIO(head), on_error=faults.append, max_size=1 << 31)


def _class_of_records(head: bytes) -> Any:
    try:
        sample = [
            tfproto.SequenceExample.parse_from(record) for record in islice(_salvaged(head, []), _SAMPLE)
        ]
    except DecodeError:
        return None
    parts = [part for each in sample for part in (each, each.context, each.feature_lists)]
    if any(part.unknown_fields() for part in parts) or not any(each.ByteSize() for each in sample):
        return None
    return tfproto.SequenceExample if any(each.has_feature_lists() for each in sample) else tfproto.Example


def _reads_as_message(source: Source) -> bool:
    try:
        return _recognise.fits_schema(source.message())
    except DecodeError:
        return False


def _message_or_stream(source: Source, head: bytes) -> Kind:
    if _recognise.format_of(source.path, head, [source.cls])[0] != "binary":
        return Kind.MESSAGE
    sample: list[Any] = []
    intact = False
    with suppress(DecodeError):
        sample.extend(islice(tfproto.read_delimited(source.path, source.cls), _SAMPLE))
        intact = True
    as_stream = bool(sample) and all(map(_recognise.fits_schema, sample))
    if as_stream and len(sample) == _SAMPLE:
        return Kind.DELIMITED
    if not _reads_as_message(source):
        return Kind.DELIMITED if as_stream else Kind.MESSAGE
    if not (as_stream and intact):
        return Kind.MESSAGE
    strange = bool(source.message().unknown_fields()), any(each.unknown_fields() for each in sample)
    if strange[0] == strange[1]:
        raise Unrecognised(
            f"{source.path}: this reads as one message and as a stream; pass --as message or --as delimited"
        )
    return Kind.DELIMITED if strange[0] else Kind.MESSAGE
