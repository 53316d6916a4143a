"""Regroup the runs of records that files yield into batches of one size, and parse them.

A batch is parsed in one piece unless its records are large. It is then parsed in several pieces, whose results
are joined, so that it holds only the features that were asked for and not the records that they came from.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tfproto.errors import Error
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.examples._columns import Column, Decoder, RowError

T = TypeVar("T")

_PIECE_BYTES = 32 << 20
_LOCATED_AHEAD = 16  # Tiny records would make very many pieces, each with tables of its own.


@dataclass
class Piece:
    """Records that are parsed together.

    Attributes:
        runs: Each run of a file that it draws on, with the row at which that run's first record would be.
        located: The result of `Decoder.locate`, if the reading thread had time for it.
    """

    records: list[bytes] = field(default_factory=list)
    runs: list[tuple[Batch, int]] = field(default_factory=list)
    size: int = 0
    ends_batch: bool = False
    located: Any = None

    def error_for(self, fault: RowError) -> Error:
        """Return a row's error, with its file and its place there."""
        run, first_row = [each for each in self.runs if each[1] <= fault.row][-1]
        return run.locate(fault.error, fault.row - first_row)


class Grouping(Generic[T]):
    """One pass over a dataset. `add` may run on the thread that reads, while `batches` runs on the caller's.

    Args:
        batch_size: The records in each batch.
        decoder: Turns records into columns.
        finish: Makes the caller's kind of batch from columns and their records.
        join: Makes one such batch of several. It is None if a batch keeps all of its records' bytes anyway.
    """

    def __init__(
        self,
        batch_size: int,
        decoder: Decoder,
        finish: Callable[[dict[str, Column], list[bytes]], T],
        join: Callable[[list[T]], T] | None,
    ) -> None:
        self._batch_size = batch_size
        self._decoder = decoder
        self._finish = finish
        self._join = join
        self._open = Piece()
        self._rows_missing = batch_size
        self._pieces_made = 0
        self._pieces_started = 0
        self._parsed: list[T] = []  # The earlier pieces of the batch that is being parsed.

    def add(self, run: Batch, records: list[bytes]) -> deque[Piece]:
        """Take the records of a run, and return the pieces that they complete."""
        complete: deque[Piece] = deque()
        start = 0
        while start < len(records):
            piece = self._open
            taken = records[start : start + self._rows_missing]
            piece.runs.append((run, len(piece.records) - start))
            piece.records += taken
            start += len(taken)
            self._rows_missing -= len(taken)
            if not self._rows_missing:
                piece.ends_batch = True
                self._rows_missing = self._batch_size
                complete.append(self._close_piece())
            elif self._join:
                piece.size += sum(map(len, taken))
                if piece.size >= _PIECE_BYTES:
                    complete.append(self._close_piece())
        return complete

    def _close_piece(self) -> Piece:
        piece, self._open = self._open, Piece()
        # The reading thread takes on this work only while the parser is the one that is behind.
        if 0 < self._pieces_made - self._pieces_started <= _LOCATED_AHEAD:
            piece.located = self._decoder.locate(piece.records)
        self._pieces_made += 1
        return piece

    def batches(self, arriving: Iterator[deque[Piece]]) -> Iterator[T]:
        """Parse what `add` has returned. The records before a fault come first, as a short batch."""
        try:
            for piece in self._pieces(arriving):
                self._pieces_started += 1
                self._parse(piece)
                ends_batch = piece.ends_batch
                del piece  # The caller may keep a batch for long, and has no use for the records.
                if ends_batch:
                    yield self._take_batch()
        except Error:
            if self._parsed:
                yield self._take_batch()
            raise
        if self._parsed:
            yield self._take_batch()

    def _pieces(self, arriving: Iterator[deque[Piece]]) -> Iterator[Piece]:
        try:
            for pieces in arriving:
                while pieces:
                    yield pieces.popleft()
        except Error:
            yield self._open
            raise
        yield self._open

    def _parse(self, piece: Piece) -> None:
        """Parse a piece, or as much of it as comes before its first fault."""
        if not piece.records:
            return
        try:
            columns = self._decoder.decode(piece.records, piece.located)
            self._parsed.append(self._finish(columns, piece.records))
        except RowError as fault:
            self._parse(Piece(piece.records[: fault.row], piece.runs))
            raise piece.error_for(fault) from None

    def _take_batch(self) -> T:
        parsed, self._parsed = self._parsed, []
        if len(parsed) == 1:
            return parsed[0]
        assert self._join is not None
        return self._join(parsed)
