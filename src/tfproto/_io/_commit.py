"""Put several files in place together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from tfproto._io import _files


@contextmanager
def all_or_none(paths: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """Give a file for each path. None takes its name until all are complete."""
    with ExitStack() as stack:
        yield [stack.enter_context(_files.atomic_write(path)) for path in paths]
