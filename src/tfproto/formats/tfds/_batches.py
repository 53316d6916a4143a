"""Turn records into values a batch at a time, and still tell which example a fault is in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from tfproto.errors import Error

T = TypeVar("T")

_BATCH_SIZE, _BATCH_LENGTH = 1 << 20, 1024


def in_batches(records: Iterable[bytes]) -> Iterator[tuple[list[bytes], range]]:
    """Yield lists of records, with their positions. Those before a fault come before its error."""
    batch: list[bytes] = []
    position = size = 0
    failure = None
    try:
        for record in records:
            batch.append(record)
            size += len(record)
            if size >= _BATCH_SIZE or len(batch) == _BATCH_LENGTH:
                yield batch, range(position, position + len(batch))
                batch, position, size = [], position + len(batch), 0
    except (Error, OSError) as error:
        failure = error
    if batch:
        yield batch, range(position, position + len(batch))
    if failure:
        raise failure


def locating_faults(
    convert: Callable[[list[bytes], Sequence[int]], Iterable[T]],
    records: list[bytes],
    positions: Sequence[int],
    source: str,
) -> Iterator[T]:
    """Yield the results of `convert`, which gives one for each record, in order.

    If it fails, the rest of the records are converted one by one, to find the one at fault.
    """
    done = 0
    try:
        for result in convert(records, positions):
            yield result
            done += 1
        return
    except Error as error:
        if len(records) == 1:
            error.path, error.index = source, positions[0]
            raise
    for number in range(done, len(records)):
        yield from locating_faults(convert, [records[number]], [positions[number]], source)
