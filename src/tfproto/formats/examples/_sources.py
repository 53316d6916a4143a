"""Go through files of Examples: once to find their features, and then in groups of one size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from tfproto._io import _files, _paths
from tfproto.errors import DecodeError, Error
from tfproto.formats._shared import _record_runs
from tfproto.formats._shared._scanner import Batch
from tfproto.formats.examples import _columns
from tfproto.formats.examples._columns import RowError

T = TypeVar("T")


def check_batch_size(batch_size: int) -> None:
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}")


def can_read_twice(source: Any) -> bool:
    if isinstance(source, _record_runs.Part):
        source = source.path
    if _files.is_path(source):
        return _paths.is_file(_paths.of(source))
    with suppress(AttributeError):
        # A GzipFile claims to be seekable whatever it reads from.
        return bool(source.seekable() and getattr(source, "fileobj", source).seekable())
    return False


def survey(sources: list[Any], max_size: int) -> dict[str, int]:
    """Return the kind of every feature, sorted by name, and leave each stream where it was.

    Damage ends the survey quietly. It is reported when reading reaches it, after the records before it.
    """
    kinds: dict[str, int] = {}
    streams = [(source, source.tell()) for source in sources if hasattr(source, "tell")]
    with suppress(Error):
        for batch in _record_runs.scan(sources, max_size=max_size, views=True):
            for name, kind in _columns.kinds_in(batch.records).items():
                kinds[name] = kinds.get(name) or kind
    for stream, position in streams:
        stream.seek(position)
    return dict(sorted(kinds.items()))


def parsed_groups(
    sources: list[Any], size: int, max_size: int, parse: Callable[[list[bytes]], T]
) -> Iterator[T]:
    """Parse the records `size` at a time. Those before a fault come first, as a short group."""
    batches = _record_runs.scan(sources, max_size=max_size, views=True)
    records: list[bytes] = []
    places: list[
        tuple[Batch, int]
    ] = []  # Each batch in the group, with the row at which its first record would be.
    while True:
        try:
            batch = next(batches, None)
        except DecodeError:
            yield from _up_to_fault(records, places, parse)
            raise
        if batch is None:
            yield from _up_to_fault(records, places, parse)
            return
        start = 0
        while start < len(batch.records):
            places.append((batch, len(records) - start))
            stop = start + size - len(records)
            records += batch.records[start:stop]
            start = stop
            if len(records) == size:
                yield from _up_to_fault(records, places, parse)
                records, places = [], []


def _up_to_fault(
    records: list[bytes], places: list[tuple[Batch, int]], parse: Callable[[list[bytes]], T]
) -> Iterator[T]:
    if not records:
        return
    try:
        parsed = parse(records)
    except RowError as found:
        fault = found
    else:
        yield parsed
        return
    yield from _up_to_fault(records[: fault.row], places, parse)
    batch, first_row = [place for place in places if place[1] <= fault.row][-1]
    raise batch.locate(fault.error, fault.row - first_row)
