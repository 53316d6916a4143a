"""One message in one file: binary, text or JSON."""

from __future__ import annotations

import io
import os
import re
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade._builder import Builder
from tfproto._io import _files, _streams
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE, M, _fit, _gzip, _unknown
from tfproto._wire._foreign import unwrap
from tfproto.errors import DecodeError, LimitError, Remedy

Format: TypeAlias = Literal["binary", "text", "json"]

_EXTENSIONS: dict[str, Format] = {
    ".pbtxt": "text",
    ".txtpb": "text",
    ".textproto": "text",
    ".prototxt": "text",
    ".config": "text",
    ".txt": "text",
    ".json": "json",
}
LFS_POINTER = "a Git LFS pointer"
_PLACEHOLDERS = {
    LFS_POINTER: rb"version https://git-lfs",
    "an HTML page": rb"(?:\xef\xbb\xbf)?(?:\s*<!doctype html|<html[\s>])",
}
# What people keep in files of their own, and so mistake for one another. Much reads as the last.
_USUAL_CLASSES = (
    *("tensorflow.SavedModel", "tensorflow.GraphDef", "tensorflow.MetaGraphDef", "tensorflow.OpList"),
    *("tensorflow.Example", "tensorflow.SequenceExample", "tensorflow.TensorProto", "tensorflow.Event"),
    *("xla.HloProto", "xla.HloModuleProto", "tensorflow.ConfigProto"),
)


def format_of(path: AnyPath, given: Format | None = None) -> Format:
    if given not in (None, "binary", "text", "json"):
        raise ValueError(f"format must be 'binary', 'text' or 'json', not {given!r}")
    name = Location(path).name.lower().removesuffix(".gz")
    return given or _EXTENSIONS.get(os.path.splitext(name)[1], "binary")


def placeholder(head: bytes) -> str | None:
    """Name what a failed download or checkout leaves in place of a file, if that is how a file starts."""
    return next((name for name, start in _PLACEHOLDERS.items() if re.match(start, head, re.IGNORECASE)), None)


def refuse_placeholder(head: bytes, path: object = None) -> None:
    if name := placeholder(head):
        advice = "run `git lfs pull`" if name == LFS_POINTER else "download it again"
        raise DecodeError(f"this is {name}, not the file itself; {advice}", path=path)


def read_contents(file: Any, max_size: int) -> bytes:
    """Return all of a message's file, expanded if it is compressed with gzip."""
    data = _streams.read_whole(file, max_size)
    if not data.startswith(_gzip.MAGIC):  # No message starts so, in any format.
        return data
    return _streams.read_whole(_pool.imported("gzip").GzipFile(fileobj=io.BytesIO(data)), max_size)


def load(
    path: AnyPath,
    cls: type[M],
    *,
    format: Format | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> M:
    """Read the message in a file, which may be compressed with gzip.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.pbtxt")
        >>> tfproto.load("memory://demo/op.pbtxt", tfproto.OpDef)
        OpDef(name='Add')

    Args:
        path: A path or URL.
        cls: The class of the message.
        format: By default "text" for .pbtxt, .txtpb, .textproto, .prototxt, .config and .txt,
            "json" for .json, and otherwise "binary". A further .gz does not count.
            Text and JSON are UTF-8.
        ignore_unknown: Skip fields in text or JSON that the schema lacks. Binary files keep theirs.
        max_size: The most bytes that the file may have, both as it is stored and expanded.

    Raises:
        DecodeError: The file does not hold such a message, or plainly holds one of another class.
    """
    _wire.check_class(cls)
    _wire.check_limit(max_size)
    format = format_of(path, format)
    with _files.reading(path) as file:
        return parse_file(cls, read_contents(file, max_size), format, ignore_unknown)


def parse_file(cls: type[M], data: bytes, format: Format, ignore_unknown: bool = False) -> M:
    """As `parse_as`, but an error also tells which format or class the contents do have."""
    refuse_placeholder(data)
    try:
        message = parse_as(cls, data, format, ignore_unknown)
    except DecodeError as error:
        if not isinstance(error, LimitError):
            _explain(error, cls, data, format)
        raise
    # What is odd may be a newer TensorFlow's, unless another class explains the file better.
    if format == "binary" and _fit.is_doubtful(message):
        doubt = DecodeError(f"not a valid {cls.DESCRIPTOR.full_name}: its fields are those of another type")
        if _explain(doubt, cls, data, format):
            raise doubt
    return message


def parse_as(cls: type[M], data: bytes, format: Format, ignore_unknown: bool = False) -> M:
    """Parse a file's contents. Those that are plainly of another class are a DecodeError too."""
    if format != "binary":
        return parse_text(cls, decode_text(data), format, ignore_unknown)
    message = _wire.parse(cls, data)
    if misfit := _fit.misfit(message):
        raise DecodeError(f"not a valid {cls.DESCRIPTOR.full_name}: {misfit}")
    return message


def _explain(error: DecodeError, cls: type[Message], data: bytes, format: Format) -> bool:
    """Add to an error the format or the class that the data does have. Tell whether one was found."""
    with _pool.LOCK:
        from tfproto._wire import _text

    head = data[: 1 << 16].decode(errors="replace")
    actual = _text.format_by_start(cls, head) or (_reads_whole(cls, data, "binary") and "binary")
    if actual == format:
        return False
    if actual:
        error.reason = f"it was read as {format}, but holds a {cls.DESCRIPTOR.full_name} as {actual}"
        error.remedies, error.offset = (Remedy("format", actual),), None
        return True
    for name in _USUAL_CLASSES:
        if _reads_whole(_pool.class_named(name), data, format):
            error.reason += f"; it reads as a {name}"
            return True
    return False


def _reads_whole(cls: type[Message], data: bytes, format: Format) -> bool:
    with suppress(DecodeError):
        message = parse_as(cls, data, format)
        return bool(data) and not (_fit.is_doubtful(message) or any(map(_unknown.of, _fit.sample(message))))
    return False


def decode_text(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise DecodeError("not UTF-8 text; save it as UTF-8", offset=error.start) from None


def parse_text(cls: type[M], text: str, format: Format, ignore_unknown: bool) -> M:
    with _pool.LOCK:
        from tfproto._wire import _text

    return _text.read(cls, text, format, ignore_unknown)


def save(
    message: Message | Builder[Any],
    path: AnyPath,
    *,
    format: Format | None = None,
    ignore_unknown: bool = False,
) -> None:
    """Write a message to a file, in the format that `load` would expect. A failure leaves the old file.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.json")

    Args:
        message: A message of any package, or a Builder.
        path: A path or URL. If it ends in .gz, the file is compressed.
        format: As for `load`.
        ignore_unknown: Leave out the unknown fields, which text and JSON cannot hold. Binary keeps them.

    Raises:
        UsageError: The format cannot hold all of the message.
        OSError: The file cannot be written.
    """
    data = serialize_as(unwrap(message), format_of(path, format), ignore_unknown)
    with _files.writing(path) as file:
        file.write(data)


def serialize_as(message: Message, format: Format, ignore_unknown: bool = False) -> bytes:
    """Return a file's contents. Raise UsageError if the format cannot hold all of the message."""
    if format == "binary":
        return message.SerializeToString(deterministic=True)
    return (as_text(message, format, ignore_unknown) + ("\n" if format == "json" else "")).encode()


def as_text(message: Message, format: Format, ignore_unknown: bool, indent: int | None = 2) -> str:
    with _pool.LOCK:
        from tfproto._wire import _text

    if format == "text":
        return _text.to_text(message, ignore_unknown)
    return _text.to_json(message, indent, ignore_unknown)
