"""Write tables, batches or rows as TFRecord files of Examples."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from tfproto._io import _names
from tfproto._io._location import AnyPath, is_path
from tfproto._io._streams import Socket, Writable
from tfproto._wire import MAX_SIZE
from tfproto.errors import ColumnError, LimitError
from tfproto.formats._saving import _shard_writer
from tfproto.formats.examples import _columns, _rows, _tables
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
            iterable of such tables, or of the batches that `read_batches` gives. A column in a dict is a list,
            array, `Ragged` or series with an item for each row.
        compression: "GZIP", "ZLIB" or "SNAPPY". By default there is none, or GZIP if the name ends in `.gz`.
        shards: Write this many files, named like `path-00000-of-00004`. The rows are dealt to them in turn.

    Raises:
        ColumnError: An Example cannot hold a column's type or values, as with ids and times that float32 would
            change; the columns differ in length, or in their pandas index; or `data` is an iterable of plain
            dicts, which could be rows for `write_rows` or batches for `write_batches`. This is both a
            `ValueError` and a `TypeError`.
        UsageError: The name is that of another format, such as `train.parquet`.
        LimitError: A row is too large for protobuf.

    Example:
        >>> from tfproto.formats import examples, records
        >>> examples.write("memory://write/train", {"id": [1, 2, 3], "name": ["a", None, "c"]}, shards=2)
        3
        >>> [list(examples.to_dict(record)) for record in records.read("memory://write/train-00001-of-00002")]
        [['id']]
    """
    return _write(path, serialized(_tables.tables_in(data)), compression, shards)


def write_batches(
    path: AnyPath | Writable | Socket,
    batches: Iterable[Mapping[str, Any] | ArrowStream],
    *,
    compression: str | None = None,
    shards: int | None = None,
) -> int:
    """Write a table that comes in batches, holding one at a time, and return how many rows there were.

    Args:
        path: A path or URL, or a binary stream.
        batches: Dicts of columns, or tables of pyarrow, polars or pandas. A column has the same type in each.
        compression: As for `write`.
        shards: As for `write`.

    Raises:
        ColumnError: As for `write`, or a column's type changes from one batch to another.

    Example:
        >>> from tfproto.formats import examples
        >>> batches = ({"id": [start, start + 1]} for start in (0, 2))
        >>> examples.write_batches("memory://write/batches.tfrecord", batches)
        4
    """
    if isinstance(batches, Mapping) or hasattr(type(batches), "columns"):
        raise TypeError("expected an iterable of batches; to write one table, use examples.write")
    return _write(path, serialized(_tables.tables_in_batches(batches)), compression, shards)


def write_rows(
    path: AnyPath | Writable | Socket,
    rows: Iterable[Mapping[str, Any]],
    *,
    compression: str | None = None,
    shards: int | None = None,
) -> int:
    """Write an Example for each dict, and return how many there were.

    Each feature gets one type: if it has integers in some rows and floats in others, they all become floats.
    That is known only at the last row, so the Examples wait in a temporary file until then.

    Args:
        path: A path or URL, or a binary stream.
        rows: Dicts as `from_dict` takes them. Their keys may differ, and None is a missing feature.
        compression: As for `write`.
        shards: As for `write`.

    Raises:
        ColumnError: An Example cannot hold a value, or a feature has both numbers and strings.

    Example:
        >>> from tfproto.formats import examples
        >>> rows = [{"ids": [101, 7, 102], "weight": 1}, {"ids": [101, 102], "weight": 0.5}]
        >>> examples.write_rows("memory://write/rows.tfrecord", rows)
        2
        >>> examples.infer("memory://write/rows.tfrecord")
        {'ids': Variable('int64'), 'weight': Fixed('float32', (), default=None)}
    """
    if _tables.is_table(rows):
        raise TypeError(
            "expected an iterable of rows; to write a table or a dict of columns, use examples.write"
        )
    return _write(path, _rows.serialized(rows), compression, shards)


def _write(path: Any, groups: Iterator[list[bytes]], compression: str | None, shards: int | None) -> int:
    if is_path(path):
        _names.format_to_write(path, "tfrecord")
    return _shard_writer.write(path, groups, compression, shards)


def serialized(tables: Iterator[Table]) -> Iterator[list[bytes]]:
    """Yield the rows of tables as groups of records."""
    kinds: dict[str, int] = {}
    step_kinds: dict[str, int] = {}
    for table in tables:
        if not table.size:
            continue
        for name, column in table.columns.items():
            _require_same_kind(kinds, name, column.kind)
        for name, (steps, _) in table.feature_lists.items():
            _require_same_kind(step_kinds, name, steps.kind)
        yield from _groups(table)


def _require_same_kind(kinds: dict[str, int], name: str, kind: int) -> None:
    if kind and kinds.setdefault(name, kind) != kind:
        was, now = DTYPES[kinds[name]].name, DTYPES[kind].name
        raise ColumnError(
            f"column {name!r} changes from {was} to {now}, so no reader could parse it; "
            "cast it to one type in every batch",
            column=name,
        )


def _groups(table: Table) -> Iterator[list[bytes]]:
    columns = {name.encode(): column for name, column in table.columns.items()}
    start, step = 0, 1
    while start < table.size:
        stop = min(start + step, table.size)
        group = _columns.encode(columns, start, stop)
        if table.feature_lists:
            for row in range(
                start, stop
            ):  # Two serialized messages in a row are one, with the fields of both.
                group[row - start] += _columns.encode_feature_lists(table.feature_lists, row)
        sizes = list(map(len, group))
        if max(sizes) > MAX_SIZE:
            raise LimitError(
                f"a row of {max(sizes):,} bytes is past protobuf's limit of 2 GiB for one message"
            )
        yield group
        start = stop
        step = max(1, min(16 * step, _GROUP_BYTES * len(group) // sum(sizes)))
