"""Turn what a caller gives a reader of records into shards. Streams pass through."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from tfproto._io import _streams
from tfproto._io._location import AnyPath, Location, is_path, with_stats
from tfproto.errors import UsageError
from tfproto.formats._finding import _datasets, _listing, _other_kinds, _shards
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._recognition import EVENTS, RECORDS
from tfproto.formats._finding._shards import Part, Shard
from tfproto.formats._finding._walk import Walk

Source: TypeAlias = AnyPath | Part | Found | _streams.Input
Sources: TypeAlias = Source | Iterable[Source]

_BYTES = (bytes, bytearray, memoryview)


def resolve(sources: Any) -> list[Any]:
    """Return the shards and streams that a caller means. Shards pass through too, so nothing is looked up twice."""
    if isinstance(sources, _BYTES):
        raise TypeError("expected a path or a stream; for bytes in memory, pass io.BytesIO(data)")
    is_one = is_path(sources) or isinstance(sources, Shard) or hasattr(sources, "read")
    if is_one or not isinstance(sources, Iterable):
        sources = [sources]

    resolved: list[Any] = []
    for source in with_stats(Location(each) if is_path(each) else each for each in sources):
        if isinstance(source, Location):
            resolved += _at(source)
        elif isinstance(source, Found):
            resolved += _of(source)
        elif isinstance(source, Part):
            resolved.append(_shards.of_part(source))
        else:
            if not isinstance(source, (Shard, *_BYTES)):
                _streams.Reader(source)  # This refuses what is not a binary stream.
            resolved.append(source)
    return resolved


def _at(path: Location) -> list[Shard]:
    walk = Walk(path)
    if walk.is_file:
        return [Shard(_listing.with_growth(walk.path))]
    with _other_kinds.explained(path, *_other_kinds.OF_RECORDS):
        dataset = _datasets.records_at(walk)
    return _of(dataset)


def _of(found: Found) -> list[Shard]:
    if found.faults:
        raise found.faults[0]
    if found.kind not in (RECORDS, EVENTS):
        if found.contents:  # A folder that has records and more besides.
            return _at(Location(found.path))
        raise UsageError(f"it holds {found.kind or found.note}, and not records", path=found.path)
    # With its version known, a shard that is then replaced is an error, and no part of a mixture.
    files = with_stats(places(found))
    return _shards.below(Location(found.path), [_listing.with_growth(file) for file in files])
