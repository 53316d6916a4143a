"""What the two checkpoint versions have in common."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Protocol

from tfproto._facade import _message_files
from tfproto._io._files import RandomFile
from tfproto._io._location import Location
from tfproto.errors import UnsupportedError
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._shapes import Shape
from tfproto.formats.checkpoints._slices import Box
from tfproto.pb.tensorflow import VersionDef

FORMAT_VERSION = 1


class Piece(NamedTuple):
    """A stored slice, or a whole tensor."""

    box: Box
    place: Any
    """Where its store finds it."""


class Entry(NamedTuple):
    dtype: DType
    shape: Shape
    pieces: list[Piece]


class Store(Protocol):
    """The files of one checkpoint."""

    @property
    def header(self) -> Any: ...

    @property
    def names(self) -> Collection[str]:
        """In the order of their keys."""

    def describe(self, name: str) -> tuple[str, Shape, int | None] | None:
        """Return the dtype's name, shape and size of a tensor that is stored whole, or None to leave it to `entry`."""

    def entry(self, name: str) -> Entry: ...

    def position(self, piece: Piece) -> tuple[int, Any]:
        """Return the number of a piece's shard, and what sorts it into the order in which that is best read."""

    def require(self, piece: Piece, dtype: DType) -> None:
        """Raise unless the files are large enough for a piece. Comes before memory is taken for it."""

    def read(self, piece: Piece, dtype: DType, out: Array, wanted: Box) -> None:
        """Check a piece against its checksum, and copy into `out` what `wanted` has of it."""

    def scan(self, piece: Piece, dtype: DType) -> Iterator[Array]:
        """Yield a piece's numbers as flat runs, and check them against their checksum."""

    def close(self) -> None: ...


def refuse_lfs_file(file: RandomFile) -> None:
    _message_files.refuse_placeholder(file.read(0, min(file.size, 64)), file.path)


def check_versions(versions: VersionDef, path: Location) -> None:
    if versions.min_consumer > FORMAT_VERSION or FORMAT_VERSION in versions.bad_consumers:
        rule = f"min_consumer {versions.min_consumer}, bad_consumers {list(versions.bad_consumers)}"
        raise UnsupportedError(
            f"the checkpoint rules out readers of version {FORMAT_VERSION} ({rule})", path=path
        )


# A V2 key may be any bytes, and every key must come back as the same key.
def names_of(keys: Collection[bytes]) -> list[str]:
    return [key.decode("utf-8", "surrogateescape") for key in keys]


def key_of(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
