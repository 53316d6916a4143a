"""Turn shards and streams into runs of checked records, for each format that is kept in TFRecord files."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, TypeAlias, TypeVar

from tfproto import _wire
from tfproto._io import _files, _prefetch, _streams
from tfproto._io._location import Location
from tfproto._io._storage import FIRST_READ
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import DecodeError, TruncatedError
from tfproto.formats._finding import _other_kinds
from tfproto.formats._finding._shards import Part as Part
from tfproto.formats._finding._shards import Shard
from tfproto.formats._finding._sources import Sources as Sources
from tfproto.formats._finding._sources import resolve
from tfproto.formats._recordio import _compression, _read_ahead, _scanner
from tfproto.formats._recordio._compression import Report
from tfproto.formats._recordio._scanner import Batch, Scanner
from tfproto.formats._recordio._window import Window

T = TypeVar("T")
_TINY = 1 << 14  # Such a file is not worth preparing a thread for.


OnError: TypeAlias = Callable[[DecodeError], object] | None


def parsed(batch: Batch, cls: type[M], report: Report = _compression.throw) -> Iterator[M]:
    for number, record in enumerate(batch.records):
        try:
            message = cls.FromString(record)
        except _wire.PARSE_ERRORS as error:
            report(batch.locate(_wire.parse_error(cls, error, record), number))
        else:
            yield message


def batches(
    sources: Sources | Shard | Iterable[Shard],
    compression: str | None = "auto",
    report: Report = _compression.throw,
    max_size: int = MAX_SIZE,
) -> Iterator[Batch]:
    """Check the arguments now, and return an iterator over the records in runs, with their places."""
    compression = compression if compression == "auto" else _compression.checked_name(compression)
    return _scan_all(resolve(sources), compression, report, max_size)


def for_kernel(found: list[Any], max_size: int, stage: Callable[[Batch], T]) -> Generator[T, None, None]:
    """Yield `stage` of each batch of what `resolve` has returned. It runs on the thread that reads, if there is one.

    Large records may come as memoryviews, which the kernel takes as it does bytes.
    """
    return _scan_all(found, "auto", _compression.throw, max_size, stage)


def _file_of(source: Any) -> Location | None:
    return source.file if isinstance(source, Shard) else None


def _prefetched(source: Any) -> Any:
    """For a remote shard, return a stream that has fetched its start. For any other source, return None."""
    if not (isinstance(source, Shard) and source.file.is_remote):
        return None
    stream: Any = _files.open_read(source.file)
    stream.seek(source.start)
    stream.peek(1)
    return stream


def _scan_all(sources: list[Any], *arguments: Any) -> Generator[Any, None, None]:
    streams = _prefetch.overlapped(_prefetched, sources, _file_of, FIRST_READ)
    for source, opened in zip(sources, streams, strict=True):
        file = _file_of(source)
        explaining = _other_kinds.explained(file, *_other_kinds.OF_RECORDS) if file else nullcontext()
        with opened or nullcontext(), explaining:
            yield from _scan(source, opened, *arguments)


def _scan(
    source: Any,
    opened: Any,
    compression: str | None,
    report: Report,
    max_size: int,
    stage: Callable[[Batch], Any] | None = None,
) -> Iterator[Any]:
    """Yield the batches of one shard or stream, or what `stage` makes of each."""
    shard = source if isinstance(source, Shard) else None
    path = shard.file.text if shard else _streams.name_of(source)
    with _files.reading(opened or (shard.file if shard else source)) as stream:
        if shard and not shard.is_whole_file:
            stream.seek(shard.start)
            window = Window.over(stream, shard.start, lambda chunks: _up_to_stop(chunks, shard))
            scanner = Scanner(window, path, max_size, report, shard.first)
        else:
            scanner = Scanner(Window.over(stream), path, max_size, report)
            if compression == "auto":
                compression = _scanner.compression_of(scanner.window.peek(_compression.HEAD_SIZE))
            if compression:
                scanner.decompress(compression)

        scanned = scanner.batches(views=bool(stage))
        sized = ((stage(batch) if stage else batch, batch.size()) for batch in scanned)
        # A pipe or server may never answer, a caller's stream is not ours to run ahead in, and `report` expects
        # this thread.
        is_on_disk = shard and not opened and stream.seekable()
        if is_on_disk and stream.raw.stored_size > _TINY and report is _compression.throw:
            yield from _read_ahead.ahead(sized)
        else:
            yield from (item for item, _ in sized)

        if shard and shard.stop is not None and scanner.window.offset < shard.stop:
            reason = f"the file ends before byte {shard.stop:,}, so it has changed since it was indexed"
            report(TruncatedError(reason, path=path, index=scanner.index, offset=scanner.window.offset))


def _up_to_stop(chunks: Iterator[bytes], shard: Shard) -> Iterator[bytes]:
    offset = shard.start
    for chunk in chunks:
        yield chunk if shard.stop is None else chunk[: shard.stop - offset]
        offset += len(chunk)
        if shard.stop is not None and offset >= shard.stop:
            return
