"""The shard, which is what every reader of records takes, and `Part`, its public form."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfproto._io._location import Location
from tfproto.formats._finding import _partitions
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._partitions import Columns


class Shard(NamedTuple):
    """A file of a dataset, or some whole records of it.

    Attributes:
        file: Where it is. Its `listed` is the version that was found, and reading another version is an error.
        start: The offset of the first record.
        stop: The offset after the last record, or None for the end of the file.
        first: The position of the first record in its file.
        columns: The values that the names of its folders hold, such as `year=2020`.
    """

    file: Location
    start: int = 0
    stop: int | None = None
    first: int = 0
    columns: Columns = ()

    @property
    def is_whole_file(self) -> bool:
        return self.start == 0 and self.stop is None


def below(top: Location, files: Sequence[Location]) -> list[Shard]:
    """Return a shard for each of the files that a folder or pattern has led to."""
    columns = _partitions.columns_below(top, files)
    return [Shard(file, columns=own) for file, own in zip(files, columns, strict=True)]


def of_found(found: Found) -> list[Shard]:
    return below(Location(found.path), places(found))


@dataclass(frozen=True)
class Part:
    """A picklable share of a dataset: a whole file, or whole records of a plain one. `split` makes them.

    Attributes:
        path: The file.
        start: The offset of the first record.
        stop: The offset after the last, or None for the end of the file.
        index: The position of the first record in its file.

    A part from `split` also remembers its file's version, the keys to its storage, and the columns in the names of
    its folders, such as `year=2020`.

    Example:
        >>> from tfproto.formats import records
        >>> records.write("memory://part/a.tfrecord", [b"one", b"two"])
        2
        >>> list(records.read(records.Part("memory://part/a.tfrecord", start=19, index=1)))
        [b'two']
    """

    path: str
    start: int = 0
    stop: int | None = None
    index: int = 0
    _listed: tuple[Any, ...] | None = field(default=None, repr=False, compare=False)
    # The one machine on which `_listed` holds. Another may have its own copy of a local file.
    _machine: str | None = field(default=None, repr=False, compare=False)
    _columns: Columns = field(default=(), repr=False, compare=False)


def to_part(shard: Shard) -> Part:
    file = shard.file
    listed = tuple(file.listed) if file.listed else None
    machine = None if file.is_remote else platform.node()
    return Part(file.stored.text, shard.start, shard.stop, shard.first, listed, machine, shard.columns)


def of_part(part: Part) -> Shard:
    listed = part._listed if part._machine in (None, platform.node()) else None
    return Shard(Location(part.path, listed), part.start, part.stop, part.index, part._columns)
