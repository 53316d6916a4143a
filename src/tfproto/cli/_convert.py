"""`tfproto convert`: write one file's contents in another format."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Iterable
from typing import Any

import tfproto
from tfproto._facade import _message_files
from tfproto._io import _files, _paths
from tfproto._wire import _unknown, _varint
from tfproto.cli import _exchange
from tfproto.cli._kinds import RECORD_NAME, Kind, Source
from tfproto.cli._terminal import progress, warn
from tfproto.formats import records


class Target(str, enum.Enum):
    BINARY = "binary"
    TEXT = "text"
    JSON = "json"
    DELIMITED = "delimited"
    TFRECORD = "tfrecord"
    V1 = "v1"
    V2 = "v2"
    SAFETENSORS = "safetensors"
    NPZ = "npz"


_MESSAGES = (Target.BINARY, Target.TEXT, Target.JSON)
_STREAMS = (Target.DELIMITED, Target.TFRECORD)
_TENSORS = (Target.V2, Target.V1, Target.SAFETENSORS, Target.NPZ)
# The first of each is the default.
_TARGETS: dict[Kind, tuple[Target, ...]] = {
    Kind.MESSAGE: _MESSAGES,
    Kind.MODEL: _MESSAGES + _TENSORS,
    Kind.RECORDS: _STREAMS,
    Kind.EVENTS: _STREAMS,
    Kind.DELIMITED: _STREAMS[::-1],
    Kind.CHECKPOINT: _TENSORS,
    Kind.SAFETENSORS: _TENSORS,
    Kind.NPZ: _TENSORS,
    Kind.SNAPSHOT: (),
}
_COMPRESSIONS = {".gz": "GZIP", ".zz": "ZLIB"}


def _by_name(path: str, possible: tuple[Target, ...]) -> Target | None:
    """Return the format that a name asks for, or None if its extension means one that we do not write."""
    name = os.path.basename(path).lower()
    extension = os.path.splitext(name)[1]
    if extension in (".safetensors", ".npz"):
        return Target(extension[1:])
    if _message_files.format_of(name) != "binary":
        return Target(_message_files.format_of(name))
    if RECORD_NAME.search(name):
        return Target.TFRECORD
    if extension in (".ckpt", ".index") or re.search(r"\.ckpt-\d+$", name):
        return Target.V2
    is_ours = extension in (".pb", ".binpb", ".bin", ".meta", ".delimited") or not re.fullmatch(
        r"\.[a-z]\w*", extension
    )
    return next(iter(possible), None) if is_ours else None


def convert(
    source: Source, path: str, target: Target | None, compression: str | None, force: bool, strict: bool
) -> None:
    possible = _TARGETS[source.kind]
    target = target or _by_name(path, possible)
    if target is None or target not in possible:
        choices = ", ".join(each.value for each in possible) or "nothing"
        raise ValueError(f"{source.path} holds {source.kind.value}, which converts --to: {choices}")
    if _paths.is_folder(path):
        raise ValueError(f"{path} is a folder; name a file or a prefix within it")
    if compression and target is not Target.TFRECORD:
        raise ValueError("--compression is for TFRecord files")
    is_checkpoint = target in (Target.V1, Target.V2)
    path = path.removesuffix(".index") if is_checkpoint else path
    if not force and (_paths.is_file(path) or (is_checkpoint and _paths.is_file(path + ".index"))):
        raise ValueError(f"{path} exists; pass --force to replace it")

    def lost(name: str, why: str) -> None:
        if strict:
            raise tfproto.UnsupportedError(f"{name!r} would be {why}; nothing was written")
        warn(f"{name!r} was {why}")

    if target in _TENSORS:
        _exchange.write(path, target.value, progress(_exchange.read(source, lost), "Converting"), lost)
    elif target in _STREAMS:
        _write_stream(path, target, progress(source.payloads(), "Converting"), compression)
    else:
        message, format = source.message(), target.value
        for name in _unknown_fields(message) if target is not Target.BINARY else ():
            lost(name, f"left out, since {format} cannot hold a field that the schema lacks")
        tfproto.save(message, path, format=format)  # type: ignore[arg-type]


def _write_stream(path: str, target: Target, payloads: Iterable[bytes], compression: str | None) -> None:
    if target is Target.TFRECORD:
        records.write(
            path, payloads, compression=compression or _COMPRESSIONS.get(os.path.splitext(path)[1].lower())
        )
        return
    with _files.atomic_write(path) as file:
        for payload in payloads:
            file.write(_varint.encode(len(payload)) + payload)


def _unknown_fields(message: Any) -> list[str]:
    parts = (message, *_unknown.descendants(message))
    return sorted(
        {f"{part.DESCRIPTOR.full_name}.{field.field_number}" for part in parts for field in _unknown.of(part)}
    )
