"""What the two checkpoint versions have in common."""

from __future__ import annotations

from typing import Any, NamedTuple

from tfproto._facade import _message_files
from tfproto._io._files import RandomFile
from tfproto.errors import UnsupportedError
from tfproto.formats._arrays._dtypes import DType
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats.checkpoints._storage._slices import Box
from tfproto.pb.tensorflow import VersionDef

FORMAT_VERSION = 1


class Piece(NamedTuple):
    """A stored slice, or a whole tensor."""

    box: Box
    order: tuple[int, Any]
    """The number of its shard, and what sorts it into the order in which that is best read."""
    place: Any
    """Where its store finds it."""


class Entry(NamedTuple):
    dtype: DType
    shape: Shape
    pieces: list[Piece]


def refuse_lfs_file(file: RandomFile) -> None:
    _message_files.refuse_placeholder(file.read(0, min(file.size, 64)), file.path)


def check_versions(versions: VersionDef) -> None:
    if versions.min_consumer > FORMAT_VERSION or FORMAT_VERSION in versions.bad_consumers:
        rule = f"min_consumer {versions.min_consumer}, bad_consumers {list(versions.bad_consumers)}"
        raise UnsupportedError(f"the checkpoint rules out readers of version {FORMAT_VERSION} ({rule})")


# A V2 key may be any bytes, and every key must come back as the same key.
def name_of(key: bytes) -> str:
    return key.decode("utf-8", "surrogateescape")


def key_of(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
