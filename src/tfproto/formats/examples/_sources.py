"""Go through files of Examples: once to find their features, and then in groups of one size."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from tfproto._io._location import Location, is_path
from tfproto.errors import Error
from tfproto.formats._finding import _datasets, _partitions
from tfproto.formats._finding._found import Found, places
from tfproto.formats._reading import _record_runs
from tfproto.formats._reading._record_runs import Sources
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.examples._columns import Column, Decoder, RowError, kinds_in
from tfproto.formats.examples._features import BYTES, FLOATS, INTS, from_dict

T = TypeVar("T")
Finish: TypeAlias = Callable[[dict[str, Column], list[bytes]], T]
"""Makes a batch of some records and their columns."""

_TYPES = {BYTES: str, FLOATS: float, INTS: int}
_RUN = 1024  # Where each record has names of its own, a run's columns take the square of this.
_LOCATED_AHEAD = 16  # Tiny records would make very many groups, each with tables of its own.


def check_batch_size(batch_size: int) -> None:
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}")


def can_read_twice(source: Any) -> bool:
    if isinstance(source, _record_runs.Part):
        source = source.path
    if is_path(source):
        return Location(source).is_file()
    with suppress(AttributeError):
        # A GzipFile claims to be seekable whatever it reads from.
        return bool(source.seekable() and getattr(source, "fileobj", source).seekable())
    return False


@dataclass
class _Group:
    records: list[bytes] = field(default_factory=list)
    places: list[tuple[Batch, int]] = field(default_factory=list)
    """Each batch that it draws on, with the row at which that batch's first record would be."""
    located: Any = None


class Dataset:
    """Files of Examples. Each record is read with the columns that the names of its folders hold."""

    def __init__(self, paths: Sources | Found, max_size: int, decoder: Decoder) -> None:
        self.sources: list[Any] = []
        self._max_size, self._decoder = max_size, decoder
        named = []
        for given in [paths.path] if isinstance(paths, Found) else _datasets.listed(paths):
            files = places(paths) if isinstance(paths, Found) else _record_runs.resolve(given)
            self.sources += files
            named += [(Location(given), file) for file in files if is_path(given)]
        types = {want.key.decode(): _TYPES[want.kind] for want in decoder.wanted or ()}
        # Two serialized messages in a row are one, with the features of both.
        self._prefixes: dict[str | None, bytes] = {
            file: from_dict(columns).SerializeToString()
            for file, columns in _partitions.columns_of(named, types).items()
        }

    def _records(self, batch: Batch) -> list[bytes]:
        prefix = self._prefixes.get(batch.path)
        return [prefix + record for record in batch.records] if prefix else batch.records

    def kinds(self) -> dict[str, int]:
        """Return the kind of every feature, sorted by name. Damage is left for reading to report, in its turn."""
        kinds: dict[str, int] = {}
        with suppress(Error):
            self.survey(lambda run: kinds.update({n: kinds.get(n) or k for n, k in kinds_in(run).items()}))
        return dict(sorted(kinds.items()))

    def survey(self, visit: Callable[[list[bytes]], object]) -> None:
        """Visit the records in short runs, and leave each stream that can be read twice where it was."""
        with ExitStack() as stack:
            for source in self.sources:
                if hasattr(source, "tell") and can_read_twice(source):
                    stack.callback(source.seek, source.tell())
            batches = _record_runs.for_kernel(self.sources, self._max_size, lambda batch: batch)
            for batch in stack.enter_context(closing(batches)):
                records = self._records(batch)
                for start in range(0, len(records), _RUN):
                    try:
                        visit(records[start : start + _RUN])
                    except RowError as fault:
                        raise batch.locate(fault.error, start + fault.row) from None

    def parsed(self, size: int, finish: Finish[T]) -> Iterator[T]:
        """Parse the records `size` at a time. Those before a fault come first, as a short group."""
        last, made, started = _Group(), 0, 0

        def regroup(batch: Batch) -> deque[_Group]:
            nonlocal last, made
            full, start, records = deque[_Group](), 0, self._records(batch)
            while start < len(records):
                last.places.append((batch, len(last.records) - start))
                stop = start + size - len(last.records)
                last.records += records[start:stop]
                start = stop
                if len(last.records) == size:
                    # The reading thread takes on this work only while the parser is the one that is behind.
                    if 0 < made - started <= _LOCATED_AHEAD:
                        last.located = self._decoder.locate(last.records)
                    full.append(last)
                    last, made = _Group(), made + 1
            return full

        with closing(_record_runs.for_kernel(self.sources, self._max_size, regroup)) as arriving:
            while True:
                try:
                    groups = next(arriving, None)
                except Error:
                    yield from self._up_to_fault(last, finish)
                    raise
                if groups is None:
                    break
                while groups:
                    started += 1
                    yield from self._up_to_fault(groups.popleft(), finish)
        yield from self._up_to_fault(last, finish)

    def _up_to_fault(self, group: _Group, finish: Finish[T]) -> Iterator[T]:
        if not group.records:
            return
        try:
            parsed = finish(self._decoder.decode(group.records, group.located), group.records)
        except RowError as fault:
            yield from self._up_to_fault(_Group(group.records[: fault.row], group.places), finish)
            batch, first_row = [place for place in group.places if place[1] <= fault.row][-1]
            raise batch.locate(fault.error, fault.row - first_row) from None
        del group  # The caller may keep a batch for long, and has no use for the records.
        yield parsed
