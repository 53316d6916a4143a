"""Write groups of records to one file, or deal them to a set of shards."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tfproto._io import _streams
from tfproto._io._location import Location, is_path
from tfproto.errors import UsageError
from tfproto.formats._recordio import _compression, _scanner
from tfproto.formats._saving import _commit


def write(path: Any, groups: Iterable[list[bytes]], compression: str | None, shards: int | None) -> int:
    """Write all or nothing, and return how many records there were."""
    compression = _compression.for_writing(path, compression)
    if shards is None:
        with _commit.writing_one_file(path) as file:
            return _deal(groups, [file], compression)
    if operator.index(shards) < 1:
        raise UsageError(f"shards must be positive, not {shards}")
    if not is_path(path):
        raise TypeError("shards are files, so they need a path rather than a stream")
    prefix = Location(path)
    if not prefix.name:
        raise UsageError(f"shards need a name to start with, such as {(prefix / 'train')}")
    with _commit.writing_shards(prefix, shards) as files:
        return _deal(groups, files, compression)


def _deal(groups: Iterable[list[bytes]], files: Sequence[Any], compression: str | None) -> int:
    """Write the records to the files in turn. They go a group at a time, which `records.Writer` cannot do."""
    compressors = [_compression.Compressor(compression) for _ in files]
    count = 0
    for group in groups:
        for first in range(min(len(files), len(group))):
            number = (count + first) % len(files)
            if data := compressors[number].compress(_scanner.frames(group[first :: len(files)])):
                _streams.write_all(files[number], data)
        count += len(group)
    for file, compressor in zip(files, compressors, strict=True):
        _streams.write_all(file, compressor.flush(final=True))
    return count
