"""Write records."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from google.protobuf.message import Message

from tfproto._io import _files, _streams
from tfproto._wire._foreign import Wrapper, unwrap
from tfproto.formats._shared import _compression, _scanner

if TYPE_CHECKING:
    from typing_extensions import Self

Item: TypeAlias = "_streams.BytesLike | Message | Wrapper"


class Writer:
    """Writes a TFRecord file, which appears under its name only when the writer is closed without an error.

    Args:
        path: A path or URL, or a binary stream, which is written as records come and left open.
        compression: None, "GZIP", "ZLIB" or "SNAPPY". The file's name has no say.
    """

    def __init__(self, path: _files.Path | _streams.Output, *, compression: str | None = None) -> None:
        self._compressor = _compression.Compressor(_compression.named(compression))
        self._draft = _files.Draft(os.fspath(path)) if isinstance(path, (str, os.PathLike)) else None
        self._stream: Any = self._draft.file if self._draft else path
        self._write = _streams.write_method(self._stream)
        self._unclosed = weakref.finalize(self, _abandon, self._draft, str(path), os.getpid())
        self._failed = False

    def write(self, item: Item) -> None:
        """Add one record: bytes, a message or a Builder."""
        if type(item) is not bytes:
            if isinstance(item, (bytes, bytearray, memoryview)):
                item = bytes(memoryview(item))
            elif isinstance(item, (Message, Wrapper)):
                item = unwrap(item).SerializeToString()
            else:
                raise TypeError(f"a record is bytes or a message, not {type(item).__name__}")
        self._check_open()
        self._put(self._compressor.compress(_scanner.frame(item)))

    def flush(self) -> None:
        """Pass what has been written on to the stream or temporary file."""
        self._check_open()
        self._put(self._compressor.flush(final=False))
        getattr(self._stream, "flush", bool)()

    def close(self) -> None:
        """Finish the file and put it in place."""
        if self._failed:
            raise ValueError("an earlier write failed, so the file was not kept")
        if self._unclosed.alive:
            try:
                self._put(self._compressor.flush(final=True))
                if self._draft:
                    self._draft.commit()
            finally:
                self._discard()

    def _check_open(self) -> None:
        if not self._unclosed.alive:
            raise ValueError("the writer is closed")

    def _put(self, data: bytes) -> None:
        try:
            if data and (written := self._write(data)) != len(data):
                _streams.finish_write(self._stream, data, written)
        except BaseException:
            self._failed = True
            self._discard()
            raise

    def _discard(self) -> None:
        self._unclosed.detach()
        if self._draft:
            self._draft.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.close()
        else:
            self._discard()


def _abandon(draft: _files.Draft | None, path: str, process: int) -> None:
    if draft and os.getpid() == process:  # A forked child must leave its parent's file alone.
        draft.discard()
        warnings.warn(
            f"{path} was not written, because its Writer was never closed", RuntimeWarning, stacklevel=1
        )


def write(
    path: _files.Path | _streams.Output, items: Iterable[Item], *, compression: str | None = None
) -> int:
    """Write a TFRecord file from bytes or messages, and return how many there were. See `Writer`."""
    count = 0
    with Writer(path, compression=compression) as writer:
        for item in items:
            writer.write(item)
            count += 1
    return count
