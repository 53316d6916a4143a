"""Parquet files, as tables of Examples. Reading one needs the extra `arrow`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.errors import DecodeError, require_extra
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, UsageError
from tfproto.formats.files._meter import Meter, size_of
from tfproto.formats.files._probe import Probe

_MAGIC = b"PAR1"
_BATCH_SIZE = 1 << 23
_ROW_GROUP_SIZE = 1 << 25


def recognise(probe: Probe) -> Found | None:
    return probe.holds(Kind.PARQUET) if probe.head.startswith((_MAGIC + b"\x15", _MAGIC + b"\x19")) else None


def recognise_damaged(probe: Probe) -> Found | None:
    fits = probe.tail.endswith(b"\0" + _MAGIC) or probe.name.lower().endswith(".parquet")
    return probe.holds(Kind.PARQUET) if fits else None


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    require_extra("arrow", "pyarrow")
    import pyarrow.parquet

    with _files.open_read(Location(path)) as file:
        try:
            # With a buffer, a column is read as it is needed, and not a whole row group at once.
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise DecodeError(f"not a valid Parquet file: {str(error).strip()}", path=path) from None


def _record_batches(path: str, meter: Meter) -> Iterator[Any]:
    with _opened(path) as file:
        rows, stored = max(file.metadata.num_rows, 1), size_of([path])
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        row_size = max(sum(group.total_byte_size for group in groups) // rows, 1)
        for batch in file.iter_batches(batch_size=min(max(_BATCH_SIZE // row_size, 1), 8192)):
            meter.add(stored * batch.num_rows // rows)
            yield batch


def arrow_batches(found: Found, meter: Meter) -> Iterator[Any]:
    return chain.from_iterable(_record_batches(file, meter) for file in found.files)


def items(found: Found) -> Iterator[dict[str, Any]]:
    return (row for batch in arrow_batches(found, Meter()) for row in batch.to_pylist())


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    count = 0
    columns: dict[str, str] = {}
    for path in found.files:
        with _opened(path) as file:
            count += file.metadata.num_rows
            columns |= {field.name: str(field.type) for field in file.schema_arrow}
    listed = [{"name": name, "dtype": dtype} for name, dtype in columns.items()]
    return {"count": count, "bytes": size_of(found.files), "files": len(found.files), "columns": listed}


def verify(found: Found, checking: Checking) -> None:
    for path in found.files:
        with checking.caught(path):
            with _files.open_read(Location(path)) as file:
                if file.read(len(_MAGIC)) != _MAGIC:  # pyarrow looks only at the end.
                    raise DecodeError("not a valid Parquet file: it does not start with PAR1")
            for _ in _record_batches(path, checking.meter):
                pass


def write(file: BinaryIO, reader: Any, meter: Meter) -> int:
    """Write a RecordBatchReader, holding one row group at a time, and return the number of rows."""
    import pyarrow.parquet

    count, size, group = 0, 0, []
    with pyarrow.parquet.ParquetWriter(file, reader.schema, write_page_checksum=True) as writer:
        for batch in reader:
            if not batch.num_columns:
                raise UsageError(
                    "the Examples have no features, and Parquet cannot hold rows without columns"
                )
            group.append(batch)
            count, size = count + batch.num_rows, size + batch.nbytes
            meter.add(batch.nbytes)
            if size >= _ROW_GROUP_SIZE:
                writer.write_table(pyarrow.Table.from_batches(group))
                size, group = 0, []
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))
    return count
