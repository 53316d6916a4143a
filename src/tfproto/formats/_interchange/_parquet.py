"""Parquet files, as tables of Examples. Reading one needs the extra `arrow`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.errors import DecodeError, UsageError, require_extra
from tfproto.formats._checking import Checking
from tfproto.formats._format import Job, ShardedFormat, Summary, Writer
from tfproto.formats._found import Found, places
from tfproto.formats._listing import File
from tfproto.formats._meter import Meter, size_of

_MAGIC = b"PAR1"
_BATCH_SIZE = 1 << 23
_ROW_GROUP_SIZE = 1 << 25


@contextmanager
def _opened(path: Location) -> Iterator[Any]:
    require_extra("arrow", "pyarrow")
    import pyarrow.parquet

    with _files.open_read(path) as file:
        try:
            # With a buffer, a column is read as it is needed, and not a whole row group at once.
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise DecodeError(f"not a valid Parquet file: {str(error).strip()}", path=path) from None


def _record_batches(path: Location, meter: Meter) -> Iterator[Any]:
    with _opened(path) as file:
        rows, stored = max(file.metadata.num_rows, 1), size_of([path])
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_size = max(sum(group.total_byte_size for group in groups) // rows, 1)
        for batch in file.iter_batches(batch_size=min(max(_BATCH_SIZE // row_size, 1), 8192)):
            meter.add(stored * batch.num_rows // rows)
            yield batch


def _write(reader: Any, target: Location, job: Job) -> int:
    """Hold one row group at a time."""
    import pyarrow.parquet

    count, size, group = 0, 0, []
    with (
        _files.writing(target) as file,
        pyarrow.parquet.ParquetWriter(file, reader.schema, write_page_checksum=True) as writer,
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


def _is_named(name: str) -> bool:
    return name.lower().endswith(".parquet")


class ParquetFormat(ShardedFormat):
    kind = "parquet"
    reads = ("rows",)
    writers = (Writer(kind, "rows", _write, _is_named, "row"),)

    def locate(self, file: File) -> Found | None:
        return (
            file.claim_set(self.kind) if file.head.startswith((_MAGIC + b"\x15", _MAGIC + b"\x19")) else None
        )

    def locate_damaged(self, file: File) -> Found | None:
        return (
            file.claim_set(self.kind) if file.tail.endswith(b"\0" + _MAGIC) or _is_named(file.name) else None
        )

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return (row for batch in self.rows(found, job) for row in batch.to_pylist())

    def rows(self, found: Found, job: Job) -> Any:
        self.lose_partitions(found, job)
        with _opened(places(found)[0]) as file:
            schema = file.schema_arrow
        import pyarrow

        batches = chain.from_iterable(_record_batches(path, job.meter) for path in places(found))
        return pyarrow.RecordBatchReader.from_batches(schema, batches)

    def describe(self, found: Found, job: Job) -> Summary:
        count = 0
        columns: dict[str, str] = {}
        for path in places(found):
            with _opened(path) as file:
                count += file.metadata.num_rows
                columns |= {field.name: str(field.type) for field in file.schema_arrow}
        listed = [{"name": name, "dtype": dtype} for name, dtype in columns.items()]
        return {"count": count, "bytes": size_of(places(found)), "files": len(found.files), "columns": listed}

    def verify(self, found: Found, checking: Checking) -> None:
        for path in places(found):
            with checking.caught(path.text):
                with _files.open_read(path) as file:
                    if file.read(len(_MAGIC)) != _MAGIC:  # pyarrow looks only at the end.
                        raise DecodeError("not a valid Parquet file: it does not start with PAR1")
                for _ in _record_batches(path, checking.meter):
                    pass
