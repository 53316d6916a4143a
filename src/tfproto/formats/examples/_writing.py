"""Write tables as TFRecord files of Examples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from tfproto._io._location import AnyPath
from tfproto._io._streams import Socket, Writable
from tfproto._wire import MAX_SIZE
from tfproto.errors import ColumnError, LimitError
from tfproto.formats._saving import _shard_writer
from tfproto.formats.examples import _columns, _tables
from tfproto.formats.examples._features import DTYPES
from tfproto.formats.examples._tables import Table

# Rows are serialized in groups of about this size, which stay in the processor's cache.
_GROUP_BYTES = 1 << 18


class ArrowStream(Protocol):
    """A table of pyarrow, polars, pandas, or any other library that can export Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def write(
    path: AnyPath | Writable | Socket,
    data: Mapping[str, Any] | ArrowStream | Iterable[Mapping[str, Any] | ArrowStream],
    *,
    compression: str | None = None,
    shards: int | None = None,
) -> int:
    """Write a table as a TFRecord file with an Example for each row, and return how many there were.

    Integers and bools become int64, floats are rounded to float32, and `str` becomes UTF-8. A null is a missing
    feature. Nothing appears under the name, or the names of the shards, unless all is written.

    Args:
        path: A path or URL, or a binary stream.
        data: A dict of columns; a table of pyarrow, polars or pandas, which needs the extra `arrow`; or an
            iterator of those. A column in a dict is a list, array, `Ragged` or series with an item for each row.
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, or GZIP if the name ends in `.gz`.
        shards: Write this many files, named like `path-00000-of-00004`. The rows are dealt to them in turn.

    Raises:
        ColumnError: An Example cannot hold a column's type or values, as with ids and times that float32 would
            change; the columns differ in length; or `data` is a list of dicts that could also be rows.
            This is both a `ValueError` and a `TypeError`.
        LimitError: A row is too large for protobuf.

    Example:
        >>> from tfproto.formats import examples, records
        >>> examples.write("memory://write/train", {"id": [1, 2, 3], "name": ["a", None, "c"]}, shards=2)
        3
        >>> [list(examples.to_dict(record)) for record in records.read("memory://write/train-00001-of-00002")]
        [['id']]
    """
    return _shard_writer.write(path, serialized(_tables.tables_in(data)), compression, shards)


def serialized(tables: Iterator[Table]) -> Iterator[list[bytes]]:
    kinds: dict[str, int] = {}
    for columns, size in tables:
        for name, column in columns.items():
            if column.kind and size and kinds.setdefault(name, column.kind) != column.kind:
                was, now = DTYPES[kinds[name]].name, DTYPES[column.kind].name
                reason = f"column {name!r} changes from {was} to {now}, so no reader could parse it"
                raise ColumnError(reason, column=name)
        by_key = {name.encode(): column for name, column in columns.items()}
        start, step = 0, 1
        while start < size:
            group = _columns.encode(by_key, start, min(start + step, size))
            sizes = list(map(len, group))
            if max(sizes) > MAX_SIZE:
                raise LimitError(
                    f"a row of {max(sizes):,} bytes is past protobuf's limit of 2 GiB for one message"
                )
            yield group
            start += len(group)
            step = max(1, min(16 * step, _GROUP_BYTES * len(group) // sum(sizes)))
