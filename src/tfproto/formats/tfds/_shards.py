"""The serialized Examples in a dataset's shards, in order or by position."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from tfproto._io._location import Location
from tfproto._io._prefetch import overlapped
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, UnsupportedError, require_extra
from tfproto.formats import records
from tfproto.formats.tfds._array_record import ArrayRecordFile
from tfproto.formats.tfds._info import Info, Shard
from tfproto.formats.tfds._splits import Span, cut


def require_readable(info: Info) -> None:
    """Refuse a dataset whose shards are in a format that we cannot read."""
    if info._file_format == "array_record":
        require_extra("array-record", "array_record")
    elif info._file_format != "tfrecord":
        reason = f"its shards are {info._file_format}, and only tfrecord and array_record shards are read"
        raise UnsupportedError(f"{reason}; tfds.info and `show` still describe it", path=info._path)


class ShardReader:
    """Reads the records of some spans, as one sequence. A shard is not opened until it is needed."""

    def __init__(self, info: Info, spans: list[Span], max_size: int = MAX_SIZE) -> None:
        require_readable(info)
        self._is_array_record = info._file_format == "array_record"
        self._spans = spans
        self._max_size = max_size
        self._starts = list(accumulate((span.stop - span.start for span in spans), initial=0))
        self._indexed: dict[Shard, records.RecordFiles[bytes] | ArrayRecordFile] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[bytes]:
        for span in self._spans:
            if self._is_array_record:
                yield from self._one_by_one(span)
            elif span.start and not span.shard.file.is_remote:
                yield from self._one_by_one(span)  # On a disk, an index costs less than the records it skips.
            else:
                yield from self._streamed(span)

    def _one_by_one(self, span: Span) -> Iterator[bytes]:
        file = self._index(span.shard)
        try:
            for index in range(span.start, span.stop):
                yield from file.__getitems__([index])
        finally:
            file.close()

    def _streamed(self, span: Span) -> Iterator[bytes]:
        """Read a TFRecord file without an index, which would take a second pass over it."""
        count = 0
        part = records.Part(span.shard.file.text)
        for record in records.read(part, compression=None, max_size=self._max_size):
            if span.start <= count < span.stop:
                yield record
            count += 1
            if count == span.stop < span.shard.length:
                return
        require_length(span.shard, count)

    def read(self, positions: Sequence[int]) -> list[bytes]:
        """Return the records at some positions, none of which is negative or out of range."""
        if isinstance(positions, range) and positions.step == 1 and len(positions) > 1:
            spans = cut(self._spans, positions)
            runs = self._fetch([(span.shard, range(span.start, span.stop)) for span in spans])
            return [record for run in runs for record in run]

        requests: dict[Shard, list[int]] = {}
        shards = []
        for position in positions:
            number = bisect_right(self._starts, position) - 1
            span = self._spans[number]
            requests.setdefault(span.shard, []).append(span.start + position - self._starts[number])
            shards.append(span.shard)
        answers = dict(zip(requests, map(iter, self._fetch(list(requests.items()))), strict=True))
        return [next(answers[shard]) for shard in shards]

    def _fetch(self, requests: Sequence[tuple[Shard, Sequence[int]]]) -> Iterator[list[bytes]]:
        """Yield the records at some indices of each shard. Requests to a server overlap."""

        def fetch(request: tuple[Shard, Sequence[int]]) -> list[bytes]:
            shard, indices = request
            return self._index(shard).__getitems__(indices)

        def file_of(request: tuple[Shard, Sequence[int]]) -> Location:
            return request[0].file

        return overlapped(fetch, requests, file_of)

    def _index(self, shard: Shard) -> records.RecordFiles[bytes] | ArrayRecordFile:
        file = self._indexed.get(shard)
        if file is None:
            if self._is_array_record:
                file = ArrayRecordFile(shard.file, self._max_size)
            else:
                file = records.open(shard.file, max_size=self._max_size)
            require_length(shard, len(file))
            self._indexed[shard] = file
        return file

    def close(self) -> None:
        for file in list(self._indexed.values()):
            file.close()


def require_length(shard: Shard, count: int) -> None:
    if count != shard.length:
        raise DecodeError(f"it has {count:,} records, and should have {shard.length:,}", path=shard.file)
