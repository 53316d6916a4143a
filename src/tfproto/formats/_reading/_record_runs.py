"""Turn paths, streams and parts into runs of checked records, for each format that is kept in TFRecord files."""

from __future__ import annotations

import platform
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from tfproto import _wire
from tfproto._io import _files, _prefetch, _streams
from tfproto._io._location import AnyPath, Location, is_path
from tfproto._io._storage import FIRST_READ
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import DecodeError, TruncatedError
from tfproto.formats._finding import _datasets
from tfproto.formats._recordio import _compression, _read_ahead, _scanner
from tfproto.formats._recordio._compression import Report
from tfproto.formats._recordio._scanner import Batch, Scanner
from tfproto.formats._recordio._window import Window

T = TypeVar("T")
_TINY = 1 << 14  # Such a file is not worth preparing a thread for.


@dataclass(frozen=True)
class Part:
    """A picklable share of a dataset: a whole file, or whole records of a plain one. `split` makes them.

    Attributes:
        path: The file.
        start: The offset of the first record.
        stop: The offset after the last, or None for the end of the file.
        index: The position of the first record in its file.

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
    _machine: str | None = field(
        default=None, repr=False, compare=False
    )  # On which `_listed` holds, if only one.


def part_of(file: Location, start: int = 0, stop: int | None = None, index: int = 0) -> Part:
    """Return a part of the version that was listed. Another machine may have its own copy of a local file."""
    listed, machine = file.listed and tuple(file.listed), None if file.is_remote else platform.node()
    return Part(file.stored.text, start, stop, index, listed, machine)


Source: TypeAlias = AnyPath | Part | _streams.Input
Sources: TypeAlias = Source | Iterable[Source]
OnError: TypeAlias = Callable[[DecodeError], object] | None


def parsed(batch: Batch, cls: type[M], report: Report = _compression.throw) -> Iterator[M]:
    for number, record in enumerate(batch.records):
        try:
            message = cls.FromString(record)
        except _wire.PARSE_ERRORS as error:
            report(batch.locate(_wire.parse_error(cls, error), number))
        else:
            yield message


def batches(
    sources: Sources,
    compression: str | None = "auto",
    report: Report = _compression.throw,
    max_size: int = MAX_SIZE,
) -> Iterator[Batch]:
    """Check the arguments now, and return an iterator over the records in runs, with their places."""
    compression = compression if compression == "auto" else _compression.checked_name(compression)
    return _scan_all(resolve(sources), compression, report, max_size)


def resolve(sources: Sources) -> list[Any]:
    """Return the files, parts and streams that a caller means."""
    if isinstance(sources, (bytes, bytearray, memoryview)):
        raise TypeError("expected a path or a stream; for bytes in memory, pass io.BytesIO(data)")
    found = _datasets.record_files(sources)
    for source in found:
        if not (is_path(source) or isinstance(source, (Part, bytes, bytearray, memoryview))):
            _streams.Reader(source)  # Refuses what is not a binary stream.
    return found


def for_kernel(found: list[Any], max_size: int, stage: Callable[[Batch], T]) -> Generator[T, None, None]:
    """Yield `stage` of each batch of what `resolve` has returned. It runs on the thread that reads, if there is one.

    Large records may come as memoryviews, which the kernel takes as it does bytes.
    """
    return _scan_all(found, "auto", _compression.throw, max_size, stage)


def _place_of(source: Any) -> Any:
    if not isinstance(source, Part):
        return source
    return Location(source.path, source._listed if source._machine in (None, platform.node()) else None)


def _fetched(source: Any) -> Any:
    """If a source is remote, return a stream that has fetched its start."""
    if not (isinstance(place := _place_of(source), Location) and place.is_remote):
        return None
    file: Any = _files.open_read(place)
    file.seek(source.start if isinstance(source, Part) else 0)
    file.peek(1)
    return file


def _scan_all(found: list[Any], *arguments: Any) -> Generator[Any, None, None]:
    for source, opened in zip(
        found, _prefetch.overlapped(_fetched, found, _place_of, FIRST_READ), strict=True
    ):
        with opened or nullcontext():
            yield from _scan(source, opened, *arguments)


def _scan(
    source: Any,
    opened: Any,
    compression: str | None,
    report: Report,
    max_size: int,
    stage: Callable[[Batch], Any] | None = None,
) -> Iterator[Any]:
    part, source = source if isinstance(source, Part) else None, _place_of(source)
    path = source.text if is_path(source) else _streams.name_of(source)
    with _files.reading(opened or source) as stream:
        if part and (part.start or part.stop is not None):
            stream.seek(part.start)
            window = Window.over(stream, part.start, lambda chunks: _up_to_stop(chunks, part))
            scanner = Scanner(window, path, max_size, report, part.index)
        else:
            scanner = Scanner(Window.over(stream), path, max_size, report)
            if compression == "auto":
                compression = _scanner.compression_of(scanner.window.peek(_compression.HEAD_SIZE))
            if compression:
                scanner.decompress(compression)
        sized = (
            (stage(batch) if stage else batch, batch.size()) for batch in scanner.batches(views=bool(stage))
        )
        # A pipe or server may never answer, a caller's stream is not ours to run ahead in, and `report` expects
        # this thread.
        is_on_disk = is_path(source) and not opened and stream.seekable()
        if is_on_disk and stream.raw.stored_size > _TINY and report is _compression.throw:
            yield from _read_ahead.ahead(sized)
        else:
            yield from (item for item, _ in sized)
        if part and part.stop is not None and scanner.window.offset < part.stop:
            reason = f"the file ends before byte {part.stop:,}, so it has changed since it was indexed"
            report(TruncatedError(reason, path=path, index=scanner.index, offset=scanner.window.offset))


def _up_to_stop(chunks: Iterator[bytes], part: Part) -> Iterator[bytes]:
    offset = part.start
    for chunk in chunks:
        yield chunk if part.stop is None else chunk[: part.stop - offset]
        offset += len(chunk)
        if part.stop is not None and offset >= part.stop:
            return
