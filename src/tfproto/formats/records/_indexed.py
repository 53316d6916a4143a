"""Reach records by position, by walking the headers of plain files."""

from __future__ import annotations

import functools
import operator
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, count, groupby
from typing import Any, TypeVar, overload

from tfproto import _kernel, _wire
from tfproto._io._files import OpenFiles, RandomFile
from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import overlapped
from tfproto._wire import MAX_SIZE, M
from tfproto.errors import ChecksumError, DecodeError, UnsupportedError
from tfproto.formats._finding import _other_kinds, _partitions, _sources
from tfproto.formats._finding._shards import Part, Shard, to_part
from tfproto.formats._recordio import _compression, _scanner
from tfproto.formats._recordio._crc import crc
from tfproto.formats._recordio._scanner import HEADER_SIZE, LENGTHS, OVERHEAD

T = TypeVar("T")

_CHECKSUM = struct.Struct("<I")
_HELD_BY_A_WALK = 1 << 24
_NEAR = 1 << 20  # Remote records that lie within so many bytes are fetched by one thread, which reads ahead.


def _compression_of(file: RandomFile) -> str | None:
    return _scanner.compression_of(file.read(0, min(file.size, _compression.HEAD_SIZE)))


def _index(file: RandomFile) -> tuple[array[int], array[int]]:
    """Return the offsets around the records, and their stored checksums. Headers are checked, but not the data."""
    offsets, checksums, size = array("q", [0]), array("I"), file.size
    data = file.read(0, min(size, 64))  # That is enough to tell a Git LFS pointer.
    data_start = 0  # Where `data` lies in the file.
    last_in_data = 0  # The last offset whose header is within `data`.
    offset = 0
    while offset < size:
        at = offset - data_start
        length = LENGTHS[data[at : at + HEADER_SIZE]]
        if length < 0:
            raise _scanner.header_fault(data[at:], offset).at(file.path, index=len(checksums), offset=offset)
        if offset + length + OVERHEAD > size:
            raise _scanner.cut_record(length).at(file.path, index=len(checksums), offset=offset)
        offset += length + OVERHEAD

        if offset > last_in_data:
            # After a large record, read only its checksum and the next header. Small ones are read in bulk.
            data_start = offset - _CHECKSUM.size
            wanted = file.run_size if length < file.long_gap else OVERHEAD
            data = file.read(data_start, min(wanted, size - data_start))
            last_in_data = data_start + len(data) - HEADER_SIZE
        offsets.append(offset)
        checksums.append(_CHECKSUM.unpack_from(data, offset - data_start - _CHECKSUM.size)[0])
    return offsets, checksums


def _index_of(path: Location) -> tuple[array[int], array[int]]:
    with closing(RandomFile(path)) as file, _other_kinds.explained(path, *_other_kinds.OF_RECORDS):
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
        # For each file, the offsets around its records and their checksums.
        self._offsets: list[array[int]] = []
        self._checksums: list[array[int]] = []
        for offsets, checksums in overlapped(_index_of, self._paths, Location, _HELD_BY_A_WALK):
            self._offsets.append(offsets)
            self._checksums.append(checksums)
        # The position of each file's first record, and last of all the total.
        self._firsts = list(accumulate(map(len, self._checksums), initial=0))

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
        return self.__getitems__((index,))[0]

    def __getitems__(self, indices: Iterable[int]) -> list[T]:
        """Return several records, as Grain and PyTorch's DataLoader ask for them. They are read in stored order."""
        indices, records = tuple(indices), None
        if _kernel.loops and self._paths and not self._paths[0].is_remote:
            records = _kernel.loops.records_at(indices, self, int(min(self._max_size, 1 << 62)), crc)
        records = records or self._fetch(list(map(self._position, indices)))
        return records if self._cls is None else list(map(self._parse, indices, records))

    def __iter__(self) -> Iterator[T]:
        position = 0
        while position < len(self):
            records: list[Any] = self._run(position, _NEAR)
            yield from records if self._cls is None else map(self._parse, count(position), records)
            position += len(records)

    def _position(self, index: int) -> int:
        total = self._firsts[-1]
        if not -total <= operator.index(index) < total:
            raise IndexError(f"index {index} is out of range for {total} records")
        return operator.index(index) % total

    def _region(self, position: int) -> tuple[int, int]:
        number = bisect_right(self._firsts, position) - 1
        return number, self._offsets[number][position - self._firsts[number]] // _NEAR

    def _file_with(self, position: int) -> tuple[RandomFile, int, array[int], array[int]]:
        """Return the file that has a record, the position of its first one, and its index. The kernel calls this."""
        number = bisect_right(self._firsts, position) - 1
        file = self._open_files.get(self._paths[number])
        return file, self._firsts[number], self._offsets[number], self._checksums[number]

    def _fetch(self, positions: list[int]) -> list[Any]:
        """The twin of the kernel's `records_at`, which also overlaps the requests to a server."""

        def fetch(neighbours: list[int]) -> dict[int, bytes]:
            return {position: self._run(position)[0] for position in neighbours}

        if len(positions) == 1:
            return self._run(positions[0])
        groups: list[list[int]] = [[]]  # `overlapped` does its first item alone, so that one is empty.
        for _, neighbours in groupby(sorted(set(positions)), self._region):
            groups.append(list(neighbours))
        by_position: dict[int, bytes] = {}
        for fetched in overlapped(fetch, groups, lambda group: self._paths[0] if group else None):
            by_position |= fetched
        return [by_position[position] for position in positions]

    def _run(self, position: int, reach: int = 0) -> list[bytes]:
        """Return a record, and the next ones within `reach` bytes for as long as they are what was indexed."""
        file, first, offsets, checksums = self._file_with(position)
        index, records, end = position - first, [], 0
        start, size = offsets[index], offsets[index + 1] - offsets[index]
        try:
            if size - OVERHEAD > self._max_size:
                raise _wire.too_large(size - OVERHEAD, self._max_size, "record")
            data = file.read(start, max(size, min(reach, file.size - start, offsets[-1] - start)))
            if _CHECKSUM.unpack_from(data, size - _CHECKSUM.size)[0] != checksums[index]:
                raise ChecksumError("a record has changed since the file was indexed; open it again")
            for record in _scanner.intact_records(data, 0, self._max_size)[0]:
                end += len(record) + OVERHEAD
                (checksum,) = _CHECKSUM.unpack_from(data, end - _CHECKSUM.size)
                if start + end != offsets[index + 1] or checksum != checksums[index]:
                    break
                records.append(record)
                index += 1
            if not records:
                raise ChecksumError("a record does not match its checksums")
        except DecodeError as error:
            raise error.at(file.path, index=index, offset=start) from None
        return records

    def _parse(self, index: int, record: bytes) -> Any:
        try:
            return _wire.parse(self._cls, record)
        except DecodeError as error:
            file, first, offsets, _ = self._file_with(position := self._position(index))
            raise error.at(file.path, index=position - first, offset=offsets[position - first]) from None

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
    return RecordFiles([shard.file for shard in _whole_files(path)], M, max_size)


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

    def parts_of(shard: Shard) -> list[Part]:
        with closing(RandomFile(shard.file)) as file:
            if file.size <= part_size or _compression_of(file):
                return [to_part(shard)]
            offsets = _index(file)[0]
        parts, first, count = [], 0, len(offsets) - 1
        while first < count:
            stop = min(bisect_left(offsets, offsets[first] + part_size), count)
            parts.append(to_part(shard._replace(start=offsets[first], stop=offsets[stop], first=first)))
            first = stop
        return parts

    shards = _whole_files(paths)
    # A part is read without the others, so this is the last chance to give a column one type in all of them.
    columns = _partitions.with_one_type_each([shard.columns for shard in shards], {})
    shards = [
        shard._replace(file=shard.file.absolute(), columns=own)
        for shard, own in zip(shards, columns, strict=True)
    ]
    return list(chain.from_iterable(overlapped(parts_of, shards, lambda shard: shard.file, _HELD_BY_A_WALK)))


def _whole_files(paths: object) -> list[Shard]:
    shards = _sources.resolve(paths)
    for shard in shards:
        if not (isinstance(shard, Shard) and shard.is_whole_file):
            given = "a part of one" if isinstance(shard, Shard) else type(shard).__name__
            raise TypeError(f"random access needs the path of a file, not {given}; use records.read")
        if not shard.file.is_file():
            reason = f"random access needs a regular file, which {shard.file} is not"
            raise ValueError(f"{reason}; for a pipe, use records.read")
    return shards
