"""Read records in order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, overload

from tfproto import _wire
from tfproto._wire import MAX_SIZE, M
from tfproto.formats._reading._record_runs import OnError, Sources, batches, parsed
from tfproto.formats._recordio import _compression
from tfproto.formats._recordio._compression import Report
from tfproto.formats._recordio._scanner import Batch


@overload
def read(
    path: Sources,
    M: None = None,
    *,
    compression: str | None = "auto",
    on_error: OnError = None,
    max_size: int = MAX_SIZE,
) -> Iterator[bytes]: ...
@overload
def read(
    path: Sources,
    M: type[M],
    *,
    compression: str | None = "auto",
    on_error: OnError = None,
    max_size: int = MAX_SIZE,
) -> Iterator[M]: ...
def read(
    path: Sources,
    M: Any = None,
    *,
    compression: str | None = "auto",
    on_error: OnError = None,
    max_size: int = MAX_SIZE,
) -> Iterator[Any]:
    """Iterate over the records of TFRecord files.

        >>> from tfproto.formats import records
        >>> records.write("memory://demo/five.tfrecord", [b"one", b"two"], compression="GZIP")
        2
        >>> list(records.read("memory://demo/five.tfrecord"))
        [b'one', b'two']

    Args:
        path: A path, URL, pattern, folder of shards, binary stream or `Part`, or a list of them.
        M: A message class to parse each record as. By default records are `bytes`.
        compression: "auto" to tell by each file's content, or None, "GZIP", "ZLIB" or "SNAPPY".
        on_error: Called with the error for each damaged span, after which reading goes on.
        max_size: The most bytes that one record may have.

    Raises:
        ChecksumError: Stored bytes are damaged. Like every error, it comes after the records before it.
        TruncatedError: A file ends inside a record.
    """
    if M is not None:
        _wire.check_class(M)
    report = on_error or _compression.throw
    return _items(batches(path, compression, report, max_size), M, report)


def _items(found: Iterator[Batch], cls: Any, report: Report) -> Iterator[Any]:
    for batch in found:
        yield from batch.records if cls is None else parsed(batch, cls, report)
