"""Go through files of Examples: once to find their features, and then in groups of one size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar

from tfproto.errors import Error
from tfproto.formats._finding import _partitions, _sources
from tfproto.formats._finding._shards import Shard
from tfproto.formats._reading import _record_runs
from tfproto.formats._reading._record_runs import Sources
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.examples._columns import Decoder, RowError, kinds_in
from tfproto.formats.examples._features import BYTES, FLOATS, INTS, from_dict
from tfproto.formats.examples._grouping import Grouping

T = TypeVar("T")

_TYPES = {BYTES: str, FLOATS: float, INTS: int}
_RUN = 1024  # Where each record has names of its own, a run's columns take the square of this.


def check_batch_size(batch_size: int) -> None:
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be positive, not {batch_size}")


def can_read_twice(source: Any) -> bool:
    if isinstance(source, Shard):
        return source.file.is_file()
    with suppress(AttributeError):
        # A GzipFile claims to be seekable whatever it reads from.
        return bool(source.seekable() and getattr(source, "fileobj", source).seekable())
    return False


class Dataset:
    """Files of Examples. Each record is read with the columns that the names of its folders hold."""

    def __init__(self, paths: Sources, max_size: int, decoder: Decoder) -> None:
        self.sources = _sources.resolve(paths)
        self._max_size = max_size
        shards = [source for source in self.sources if isinstance(source, Shard) and source.columns]
        types = {want.key.decode(): _TYPES[want.kind] for want in decoder.wanted or ()}
        columns = _partitions.with_one_type_each([shard.columns for shard in shards], types)
        # Two serialized messages in a row are one, with the features of both.
        self._prefixes: dict[str | None, bytes] = {
            shard.file.text: from_dict(dict(own)).SerializeToString()
            for shard, own in zip(shards, columns, strict=True)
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

    def parsed(self, grouping: Grouping[T]) -> Iterator[T]:
        """Yield the batches that a grouping makes of the records."""
        arriving = _record_runs.for_kernel(
            self.sources, self._max_size, lambda batch: grouping.add(batch, self._records(batch))
        )
        with closing(arriving):
            yield from grouping.batches(arriving)
