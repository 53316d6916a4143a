"""One message in one file: binary, text or JSON."""

from __future__ import annotations

import io
import os
from typing import Any, Literal, TypeAlias

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade._builder import Builder
from tfproto._io import _files, _streams
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE, M
from tfproto._wire._foreign import unwrap
from tfproto.errors import DecodeError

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
_LFS_POINTER = b"version https://git-lfs"


def format_of(path: AnyPath, given: Format | None = None) -> Format:
    if given not in (None, "binary", "text", "json"):
        raise ValueError(f"format must be 'binary', 'text' or 'json', not {given!r}")
    return given or _EXTENSIONS.get(os.path.splitext(Location(path).name)[1].lower(), "binary")


def refuse_lfs_pointer(head: bytes, path: object = None) -> None:
    if head.startswith(_LFS_POINTER):
        raise DecodeError("this is a Git LFS pointer, not the file itself; run `git lfs pull`", path=path)


def load(
    path: AnyPath,
    cls: type[M],
    *,
    format: Format | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> M:
    """Read the message in a file.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.pbtxt")
        >>> tfproto.load("memory://demo/op.pbtxt", tfproto.OpDef)
        OpDef(name='Add')

    Args:
        path: A path or URL.
        cls: The class of the message.
        format: By default "text" for .pbtxt, .txtpb, .textproto, .prototxt, .config and .txt,
            "json" for .json, and otherwise "binary". Text and JSON are UTF-8.
        ignore_unknown: Skip fields in text or JSON that the schema lacks. Binary files keep theirs.
        max_size: The most bytes that the file may have.

    Raises:
        DecodeError: The file does not hold such a message.
    """
    _wire.check_class(cls)
    format = format_of(path, format)
    with _files.reading(path) as file:
        data = _streams.read_whole(file, max_size)
        refuse_lfs_pointer(data)
        if format == "binary":
            try:
                return _wire.parse(cls, data)
            except DecodeError as error:
                error.reason += "; it was read as binary, so for text or JSON pass format="
                raise
        return parse_text(cls, decode_text(data), format, ignore_unknown)


def decode_text(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise DecodeError("not UTF-8 text; save it as UTF-8, or pass format=", offset=error.start) from None


def parse_text(cls: type[M], text: str, format: Format, ignore_unknown: bool) -> M:
    from tfproto._wire import _text

    return (_text.from_text if format == "text" else _text.from_json)(cls, text, ignore_unknown)


def save(message: Message | Builder[Any], path: AnyPath, *, format: Format | None = None) -> None:
    """Write a message to a file, in the format that `load` would expect. A failure leaves the old file.

        >>> import tfproto
        >>> tfproto.save(tfproto.OpDef(name="Add"), "memory://demo/op.json")

    Args:
        message: A message of any package, or a Builder.
        path: A path or URL.
        format: As for `load`. Text and JSON cannot hold unknown fields; binary keeps them.

    Raises:
        OSError: The file cannot be written.
    """
    message, format = unwrap(message), format_of(path, format)
    if format == "binary":
        data = message.SerializeToString(deterministic=True)
    else:
        from tfproto._wire import _text

        data = (_text.to_text(message) if format == "text" else _text.to_json(message) + "\n").encode()
    with _files.writing(path) as file:
        file.write(data)
