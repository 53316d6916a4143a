"""Reach records by position, by walking the headers of plain files."""

from __future__ import annotations

import functools
import operator
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tfproto import _wire
from tfproto._io import _files, _paths
from tfproto._io._files import RandomFile
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import ChecksumError, DecodeError, UnsupportedError
from tfproto.formats._shared import _compression, _datasets, _scanner
from tfproto.formats._shared._scanner import HEADER_SIZE, LENGTHS, OVERHEAD
from tfproto.formats._shared._window import CHUNK
from tfproto.formats.records._reader import Part, read

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

_OPEN_FILES = 64
_SEEK_OVER = 1 << 14  # After a local record of this size, only the next header is read.


def _compression_of(file: RandomFile) -> str | None:
    return _scanner.compression_of(file.read(0, min(file.size, _compression.HEAD_SIZE)))


def _ends(file: RandomFile) -> Iterator[int]:
    """Yield the offset after each record, checking the headers but not the data."""
    data, base, offset, length, index = b"", 0, 0, 0, 0
    remote = _files.is_url(file.path)
    while offset < file.size:
        if offset + HEADER_SIZE > base + len(data):
            ahead = 16 * CHUNK if remote else CHUNK if length < _SEEK_OVER else HEADER_SIZE
            data, base = file.read(offset, min(ahead, file.size - offset)), offset
        length = LENGTHS[data[offset - base : offset - base + HEADER_SIZE]]
        if length < 0 or offset + length + OVERHEAD > file.size:
            fault = (
                _scanner.header_fault(data[offset - base :], offset)
                if length < 0
                else _scanner.cut_record(length)
            )
            raise fault.at(file.path, index=index, offset=offset)
        offset += length + OVERHEAD
        index += 1
        yield offset


class RecordFiles(Sequence[T]):
    """The records of plain TFRecord files, by position. It can be shared by threads, forked and pickled."""

    def __init__(self, paths: Iterable[str], cls: Any, max_size: int) -> None:
        self._paths = [_paths.absolute(path) for path in paths]
        self._cls = cls
        self._max_size = max_size
        self._offsets: list[array[int]] = []
        for path in self._paths:
            with closing(RandomFile(path)) as file:
                if compression := _compression_of(file):
                    remedy = "iterate with records.read, or make a plain copy: records.write(copy, records.read(path))"
                    raise UnsupportedError(f"a {compression} file has no random access; {remedy}", path=path)
                self._offsets.append(array("q", [0]))
                self._offsets[-1].extend(_ends(file))
        self._firsts = list(accumulate((len(offsets) - 1 for offsets in self._offsets), initial=0))

    @functools.cached_property
    def _file(self) -> functools._lru_cache_wrapper[RandomFile]:
        return functools.lru_cache(_OPEN_FILES)(RandomFile)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_file"}

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} records")
        position = operator.index(index) % len(self)
        number = bisect_right(self._firsts, position) - 1
        position -= self._firsts[number]
        start, stop = self._offsets[number][position : position + 2]
        try:
            if stop - start - OVERHEAD > self._max_size:
                raise _wire.too_large(stop - start - OVERHEAD, self._max_size, "record")
            stored = self._file(self._paths[number]).read(start, stop - start)
            record = stored[HEADER_SIZE : HEADER_SIZE - OVERHEAD]
            if _scanner.frame(record) != stored:
                raise ChecksumError("a record does not match its checksums")
            return record if self._cls is None else _wire.parse(self._cls, record)
        except DecodeError as error:
            raise error.at(self._paths[number], index=position, offset=start) from None

    def __iter__(self) -> Iterator[T]:
        parts = [Part(path, 0, offsets[-1]) for path, offsets in zip(self._paths, self._offsets, strict=True)]
        records: Iterator[Any] = read(parts, self._cls, max_size=self._max_size)
        return records

    def close(self) -> None:
        """Close the files. They are opened again if they are needed."""
        self._file.cache_clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it has no address in it.
        return f"RecordFiles({self._paths!r}, {len(self)} records)"


@overload
def open(
    path: _files.Path | Iterable[_files.Path], M: None = None, *, max_size: int = MAX_SIZE
) -> RecordFiles[bytes]: ...
@overload
def open(
    path: _files.Path | Iterable[_files.Path], M: type[M], *, max_size: int = MAX_SIZE
) -> RecordFiles[M]: ...
def open(
    path: _files.Path | Iterable[_files.Path], M: Any = None, *, max_size: int = MAX_SIZE
) -> RecordFiles[Any]:
    """Index plain TFRecord files, for `len`, indexing and slices. The index takes 8 bytes for each record.

    Args:
        path: A path, URL or glob pattern, or a list of them.
        M: A message class to parse each record as. By default records are `bytes`.
        max_size: The most bytes that one record may have.

    Raises:
        UnsupportedError: A file is compressed.
        DecodeError: A header is damaged, or a file is cut. Damaged data is found when its record is read.
    """
    if M is not None:
        _wire.check_class(M)
    return RecordFiles(_files_named(path), M, max_size)


def split(paths: _files.Path | Iterable[_files.Path], *, part_size: int = 128 << 20) -> list[Part]:
    """Divide files into parts that together hold each record once, for `read` and `examples.read_batches`.

    A plain file larger than `part_size` bytes is cut at record boundaries, which are found by walking
    its headers. Any other file is one part.
    """
    if part_size < 1:
        raise ValueError(f"part_size must be positive, not {part_size}")
    parts = []
    for path in map(_paths.absolute, _files_named(paths)):
        with closing(RandomFile(path)) as file:
            if file.size <= part_size or _compression_of(file):
                parts.append(Part(path))
                continue
            start = first = 0
            for count, end in enumerate(_ends(file), 1):
                if end - start >= part_size or end == file.size:
                    parts.append(Part(path, start, end, first))
                    start, first = end, count
    return parts


def _files_named(paths: object) -> list[str]:
    found = _datasets.record_files(paths)
    for path in found:
        if not isinstance(path, str):
            raise TypeError(
                f"random access needs the path of a file, not {type(path).__name__}; use records.read"
            )
        if not _paths.is_file(path):
            raise ValueError(
                f"random access needs a regular file, which {path} is not; for a pipe, use records.read"
            )
    return found
