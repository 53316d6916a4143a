"""Parquet files, as tables of Examples. Reading one needs the extra `arrow`."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any, BinaryIO

from tfproto._io import _files, _names
from tfproto._io._location import Location
from tfproto.errors import DecodeError, UsageError, require_extra
from tfproto.formats._finding import _shards
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._listing import File
from tfproto.formats._interchange import _row_groups
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._format import Job, ShardedFormat, Summary, Writer
from tfproto.formats._protocol._progress import Meter, size_of
from tfproto.formats._rows import _frames
from tfproto.formats._rows._pyarrow import pyarrow

_MAGIC = b"PAR1"
_ROW_GROUP_SIZE = 1 << 25


@contextmanager
def _opened(path: Location) -> Iterator[tuple[Any, BinaryIO]]:
    """Yield a ParquetFile, and the stream that it reads."""
    require_extra("arrow", "pyarrow")
    with _files.open_read(path) as file:
        try:
            yield _row_groups.opened(file, page_checksum_verification=True), file
        except DecodeError as error:
            raise error.at(path) from None
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise DecodeError(f"not a valid Parquet file: {str(error).strip()}", path=path) from None


def _batches(file: Any, stream: BinaryIO, path: Location, max_size: int, meter: Meter) -> Iterator[Any]:
    rows, stored = max(file.metadata.num_rows, 1), size_of([path])
    for batch in _row_groups.batches(file, stream, max_size):
        meter.add(stored * batch.num_rows // rows)
        yield batch


def _tables(path: Location, max_size: int, meter: Meter) -> Generator[Any, None, None]:
    """Yield a file's rows in parts, with a frame's index of keys as columns. The first part is empty."""
    with _opened(path) as (file, stream):
        parts = chain([[]], ([batch] for batch in _batches(file, stream, path, max_size, meter)))
        schema = file.schema_arrow
        yield from _frames.with_index((pyarrow.Table.from_batches(each, schema) for each in parts), schema)


def _common_schema(schemas: Iterable[Any]) -> Any:
    """Files that were written at different times may have more columns, or wider ones."""
    types: dict[str, Any] = {}
    for schema in schemas:
        for field in _frames.fields_of(schema):
            with _frames.about_column(field.name):
                both = [pyarrow.schema([types.get(field.name, field)]), pyarrow.schema([field])]
                types[field.name] = pyarrow.unify_schemas(both, promote_options="permissive")[0]
    return pyarrow.schema({name: field.type for name, field in types.items()})


def _conformed(table: Any, schema: Any, constants: dict[str, Any]) -> Any:
    arrays, names = [], set(table.column_names)
    for name, common in zip(schema.names, schema.types, strict=True):
        with _frames.about_column(name):
            values = table[name] if name in names else pyarrow.repeat(constants.get(name), len(table))
            arrays.append(values.cast(common))
    return pyarrow.table(arrays, schema=schema)


def _write(reader: Any, target: Location, job: Job) -> int:
    """Hold one row group at a time."""
    from pyarrow import parquet

    count, size, group = 0, 0, []
    with (
        _files.writing(target) as file,
        parquet.ParquetWriter(file, reader.schema, write_page_checksum=True) as writer,
    ):
        for batch in reader:
            if not batch.num_columns:
                raise UsageError(
                    "the Examples have no features, and Parquet cannot hold rows without columns"
                )
            group.append(batch)
            count, size = count + batch.num_rows, size + batch.nbytes
            job.meter.add(batch.nbytes)
            if size >= _ROW_GROUP_SIZE:
                writer.write_table(pyarrow.Table.from_batches(group))
                size, group = 0, []
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))
    return count


class ParquetFormat(ShardedFormat):
    kind = "parquet"
    reads = ("rows",)
    writers = (Writer(kind, "rows", _write, "row", ("flat",)),)

    def locate(self, file: File) -> Found | None:
        fits = file.head.startswith((_MAGIC + b"\x15", _MAGIC + b"\x19"))
        return file.claim_set(self.kind) if fits else None

    def locate_damaged(self, file: File) -> Found | None:
        fits = file.tail.endswith(b"\0" + _MAGIC) or _names.format_of(file.place) == self.kind
        return file.claim_set(self.kind) if fits else None

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return (row for batch in self.rows(found, job) for row in batch.to_pylist())

    def rows(self, found: Found, job: Job) -> Any:
        paths = places(found)
        constants = {
            shard.file.text: dict(shard.columns) for shard in _shards.of_found(found) if shard.columns
        }
        schemas = []
        for path in paths:
            with closing(_tables(path, found.max_size, Meter())) as tables:
                schemas.append(next(tables).schema)
        own = {name for each in schemas for name in each.names}
        for columns in constants.values():
            schemas.append(
                pyarrow.table({name: [columns[name]] for name in columns if name not in own}).schema
            )
        schema = _common_schema(schemas)
        batches = (
            batch
            for path in paths
            for table in _tables(path, found.max_size, job.meter)
            for batch in _conformed(table, schema, constants.get(path.text, {})).to_batches()
        )
        return pyarrow.RecordBatchReader.from_batches(schema, batches)

    def describe(self, found: Found, job: Job) -> Summary:
        count = 0
        columns: dict[str, str] = {}
        for path in places(found):
            with _opened(path) as (file, _):
                count += file.metadata.num_rows
                columns |= {field.name: str(field.type) for field in file.schema_arrow}
        listed = [{"name": name, "dtype": dtype} for name, dtype in columns.items()]
        return {"count": count, "bytes": size_of(places(found)), "files": len(found.files), "columns": listed}

    def verify(self, found: Found, checking: Checking) -> None:
        non_finite = NonFinite()
        for path in places(found):
            with checking.caught(path.text):
                with _files.open_read(path) as file:
                    if file.read(len(_MAGIC)) != _MAGIC:  # pyarrow looks only at the end.
                        raise DecodeError("not a valid Parquet file: it does not start with PAR1")
                with _opened(path) as (table, stream):
                    for batch in _batches(table, stream, path, found.max_size, checking.meter):
                        if checking.finite:
                            _add_floats(non_finite, batch, path)
        checking.report(non_finite)


def _add_floats(non_finite: NonFinite, batch: Any, path: Location) -> None:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for floats in _floats_in(column):
            non_finite.add(f"column {name!r}", floats, path)


def _floats_in(column: Any) -> Iterator[Any]:
    """Yield the floats of a column at any depth, without its nulls."""
    if isinstance(column, pyarrow.ExtensionArray):
        yield from _floats_in(column.storage)
    elif pyarrow.types.is_floating(column.type):
        yield column.drop_null().to_numpy()
    elif pyarrow.types.is_struct(column.type):
        for field in column.flatten():
            yield from _floats_in(field)
    elif pyarrow.types.is_map(column.type):
        yield from _floats_in(column.items)
    elif pyarrow.types.is_nested(column.type):
        yield from _floats_in(column.flatten())
