"""Reach records by position, by walking the headers of plain files."""

from __future__ import annotations

import functools
import io
import operator
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, groupby
from typing import Any, TypeVar, overload

from tfproto import _wire
from tfproto._io._files import OpenFiles, RandomFile, overlapped
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import ChecksumError, DecodeError, UnsupportedError
from tfproto.formats._recordio import _compression, _datasets, _scanner
from tfproto.formats._recordio._scanner import HEADER_SIZE, LENGTHS, OVERHEAD
from tfproto.formats.records._reader import Part, read

T = TypeVar("T")

_CHECKSUM = struct.Struct("<I")
_HELD_BY_A_WALK = 1 << 24
_NEAR = 1 << 20  # Remote records that lie within so many bytes are fetched by one thread, which reads ahead.


def _compression_of(file: RandomFile) -> str | None:
    return _scanner.compression_of(file.read(0, min(file.size, _compression.HEAD_SIZE)))


def _index(file: RandomFile) -> tuple[array[int], array[int]]:
    """Return the offsets around the records, and their stored checksums. Headers are checked, but not the data."""
    offsets, checksums, size = array("q", [0]), array("I"), file.size
    data, base, offset = file.read(0, min(size, 64)), 0, 0  # Enough to tell a Git LFS pointer.
    last = 0  # The last offset whose header is in `data`.
    while offset < size:
        length = LENGTHS[data[offset - base : offset - base + HEADER_SIZE]]
        if length < 0 or offset + length + OVERHEAD > size:
            fault = (
                _scanner.header_fault(data[offset - base :], offset)
                if length < 0
                else _scanner.cut_record(length)
            )
            raise fault.at(file.path, index=len(checksums), offset=offset)
        offset += length + OVERHEAD
        if offset > last:
            base = offset - _CHECKSUM.size
            data = file.read(base, min(file.run_size if length < file.long_gap else OVERHEAD, size - base))
            last = base + len(data) - HEADER_SIZE
        offsets.append(offset)
        checksums.append(_CHECKSUM.unpack_from(data, offset - base - _CHECKSUM.size)[0])
    return offsets, checksums


def _index_of(path: Location) -> tuple[array[int], array[int]]:
    with closing(RandomFile(path)) as file:
        if compression := _compression_of(file):
            remedy = (
                "iterate with records.read, or make a plain copy: records.write(copy, records.read(path))"
            )
            raise UnsupportedError(f"a {compression} file has no random access; {remedy}", path=path)
        return _index(file)


class RecordFiles(Sequence[T]):
    """The records of plain TFRecord files, by position. `open` makes one.

    Threads may share it, and it can be forked and pickled. It knows the checksum of every record, so if a file
    is replaced, it gives the records that it indexed or a ChecksumError, and never the new ones.
    """

    def __init__(self, paths: Iterable[Location], cls: Any, max_size: int) -> None:
        self._paths = [path.absolute() for path in paths]
        self._cls = cls
        self._max_size = max_size
        self._offsets: list[array[int]] = []
        self._checksums: list[array[int]] = []
        for offsets, checksums in overlapped(_index_of, self._paths, Location, _HELD_BY_A_WALK):
            self._offsets.append(offsets)
            self._checksums.append(checksums)
        self._firsts = list(accumulate((len(offsets) - 1 for offsets in self._offsets), initial=0))

    @functools.cached_property
    def _open_files(self) -> OpenFiles:
        return OpenFiles(next(iter(self._paths), Location("")), pinned=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_open_files"}

    def __len__(self) -> int:
        return self._firsts[-1]

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self._record(self._position(index))

    def __getitems__(self, indices: Iterable[int]) -> list[T]:
        """Return several records, as Grain and PyTorch's DataLoader ask for them. They are read in stored order."""
        positions = list(map(self._position, indices))
        runs = [sorted(set(positions))]
        if any(path.is_remote for path in self._paths[:1]):
            runs = [[], *(list(run) for _, run in groupby(runs[0], self._region))]
        found: dict[int, T] = {}
        for records in overlapped(self._records, runs, lambda run: run and self._paths[0]):
            found |= records
        # A message is mutable, so one that is asked for twice is read twice.
        return [
            found.pop(position) if position in found else self._record(position) for position in positions
        ]

    def _records(self, positions: list[int]) -> dict[int, T]:
        return {position: self._record(position) for position in positions}

    def _region(self, position: int) -> tuple[int, int]:
        number = bisect_right(self._firsts, position) - 1
        return number, self._offsets[number][position - self._firsts[number]] // _NEAR

    def _position(self, index: int) -> int:
        count = self._firsts[-1]
        if not -count <= operator.index(index) < count:
            raise IndexError(f"index {index} is out of range for {count} records")
        return operator.index(index) % count

    def _record(self, position: int) -> Any:
        number = bisect_right(self._firsts, position) - 1
        position -= self._firsts[number]
        start = self._offsets[number][position]
        try:
            stored = self._stored(number, position, position + 1)
            record = stored[HEADER_SIZE : HEADER_SIZE - OVERHEAD]
            if _scanner.frame(record) != stored:
                raise ChecksumError("a record does not match its checksums")
            return record if self._cls is None else _wire.parse(self._cls, record)
        except DecodeError as error:
            raise error.at(self._paths[number], index=position, offset=start) from None

    def _stored(self, number: int, first: int, stop: int) -> bytes:
        """Return the frames of some of a file's records, as far as they have the checksums that were indexed."""
        offsets = self._offsets[number]
        start, size = offsets[first], offsets[stop] - offsets[first]
        if stop == first + 1 and size - OVERHEAD > self._max_size:
            raise _wire.too_large(size - OVERHEAD, self._max_size, "record")
        file = self._open_files.get(self._paths[number])
        file.require(start, offsets[first + 1] - start)
        data = file.read(start, min(size, file.size - start))
        for position, checksum in enumerate(self._checksums[number][first:stop], first):
            end = offsets[position + 1] - start
            if end > len(data) or _CHECKSUM.unpack_from(data, end - _CHECKSUM.size)[0] != checksum:
                if position == first:
                    raise ChecksumError("a record has changed since the file was indexed; open it again")
                return data[: offsets[position] - start]
        return data

    def __iter__(self) -> Iterator[T]:
        for number in range(len(self._paths)):
            stream = _Frames(self, number)
            yield from read(stream, self._cls, compression=None, max_size=self._max_size)

    def close(self) -> None:
        """Close the files. They are opened again if they are needed."""
        self._open_files.close()

    def __enter__(self) -> RecordFiles[T]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint, so it has no address in it.
        return f"RecordFiles({self._paths!r}, {len(self)} records)"


class _Frames(io.RawIOBase):
    """One of the files as a stream, which holds only what was indexed."""

    def __init__(self, source: RecordFiles[Any], number: int) -> None:
        self.name = source._paths[number].text
        self._source = source
        self._number = number
        self._next = 0

    def read(self, size: int = -1) -> bytes:
        """Return whole frames: one, or as many as fit in `size` bytes."""
        first, offsets = self._next, self._source._offsets[self._number]
        if first == len(offsets) - 1:
            return b""
        stop = max(first + 1, bisect_right(offsets, offsets[first] + size) - 1)
        try:
            data = self._source._stored(self._number, first, stop)
        except DecodeError as error:
            raise error.at(self.name, index=first, offset=offsets[first]) from None
        self._next = bisect_left(offsets, offsets[first] + len(data))
        return data


@overload
def open(
    path: AnyPath | Iterable[AnyPath], M: None = None, *, max_size: int = MAX_SIZE
) -> RecordFiles[bytes]: ...
@overload
def open(path: AnyPath | Iterable[AnyPath], M: type[M], *, max_size: int = MAX_SIZE) -> RecordFiles[M]: ...
def open(path: AnyPath | Iterable[AnyPath], M: Any = None, *, max_size: int = MAX_SIZE) -> RecordFiles[Any]:
    """Index plain TFRecord files, for `len`, indexing and slices. The index takes 12 bytes for each record.

        >>> from tfproto.formats import records
        >>> records.write("memory://demo/three.tfrecord", [b"a", b"b", b"c"])
        3
        >>> source = records.open("memory://demo/three.tfrecord")
        >>> len(source), source[-1], source[:2]
        (3, b'c', [b'a', b'b'])

    Args:
        path: A path, URL, pattern or folder of shards, or a list of them.
        M: A message class to parse each record as. By default records are `bytes`.
        max_size: The most bytes that one record may have.

    Raises:
        UnsupportedError: A file is compressed.
        DecodeError: A header is damaged, or a file is cut. Damaged data is found when its record is read.
    """
    if M is not None:
        _wire.check_class(M)
    return RecordFiles(_files_named(path), M, max_size)


def split(paths: AnyPath | Iterable[AnyPath], *, part_size: int = 128 << 20) -> list[Part]:
    """Divide files into parts that together hold each record once, for `read` and `examples.read_batches`.

    A plain file larger than `part_size` bytes is cut at record boundaries, which are found by walking
    its headers. Any other file is one part.

        >>> from tfproto.formats import records
        >>> records.write("memory://demo/four.tfrecord", [b"a", b"b", b"c", b"d"])
        4
        >>> [list(records.read(part)) for part in records.split("memory://demo/four.tfrecord", part_size=30)]
        [[b'a', b'b'], [b'c', b'd']]

    Args:
        paths: A path, URL, pattern or folder of shards, or a list of them.
        part_size: About how many bytes each part has.

    Raises:
        DecodeError: A header is damaged, or a file is cut.
    """
    if part_size < 1:
        raise ValueError(f"part_size must be positive, not {part_size}")
    parts = []
    for path in map(Location.absolute, _files_named(paths)):
        # Another machine may have another inode for a local file.
        name, listed = path.stored.text, path.listed if path.is_remote else None
        with closing(RandomFile(path)) as file:
            if file.size <= part_size or _compression_of(file):
                parts.append(Part(name, _listed=listed))
                continue
            offsets, first = _index(file)[0], 0
        while first < len(offsets) - 1:
            stop = min(bisect_left(offsets, offsets[first] + part_size), len(offsets) - 1)
            parts.append(Part(name, offsets[first], offsets[stop], first, listed))
            first = stop
    return parts


def _files_named(paths: object) -> list[Location]:
    found = _datasets.record_files(paths)
    for path in found:
        if not isinstance(path, Location):
            raise TypeError(
                f"random access needs the path of a file, not {type(path).__name__}; use records.read"
            )
        if not path.is_file():
            raise ValueError(
                f"random access needs a regular file, which {path} is not; for a pipe, use records.read"
            )
    return found
