"""ArrayRecord shards, read through Google's `array_record` package."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from tfproto import _wire
from tfproto._io import _files
from tfproto._io._file_pool import Lease
from tfproto._io._location import Location
from tfproto.errors import DecodeError, located

# What the package advises for random access: no reading ahead, and no threads, which a fork would lose.
_OPTIONS = "readahead_buffer_size:0,max_parallelism:0"
_BUFFER_SIZE = 1 << 15


class _OpenReader:
    """One of the package's readers. It takes only local files, so a remote shard is copied to a temporary one."""

    def __init__(self, file: Location) -> None:
        from array_record.python.array_record_module import ArrayRecordReader

        with _files.open_read(file) as stream:  # Unlike the package, this says why a file cannot be opened.
            path = file.native
            if path is None:
                descriptor, path = tempfile.mkstemp(".array_record")
                weakref.finalize(self, _remove_copy, path, os.getpid())
                with open(descriptor, "wb") as copy:
                    shutil.copyfileobj(stream, copy)
        self.reader: Any = ArrayRecordReader(path, _OPTIONS, file_reader_buffer_size=_BUFFER_SIZE)
        self.lock = threading.Lock()  # A reader has a position, so it serves one thread at a time.
        if not self.reader.ok():
            raise DecodeError("it is cut short, or is no ArrayRecord file", path=file)


def _remove_copy(path: str, process: int) -> None:
    if os.getpid() == process:
        os.remove(path)


class ArrayRecordFile:
    """The records of one shard, by position. Threads may share it, and it can be forked."""

    def __init__(self, file: Location, max_size: int) -> None:
        self._file = file
        self._max_size = max_size
        self._lease: Lease[_OpenReader] = Lease(is_remote=file.is_remote)

    def _open(self) -> _OpenReader:
        # A forked process opens its own, since the parent's shares its position in the file.
        return self._lease.get(os.getpid(), lambda: _OpenReader(self._file))

    def __len__(self) -> int:
        return int(self._open().reader.num_records())

    def __getitems__(self, indices: Iterable[int]) -> list[bytes]:
        opened = self._open()
        try:
            with opened.lock:
                found: list[bytes] = opened.reader.read(list(indices))
        except RuntimeError as error:
            self.close()  # A reader that has failed once fails for every record.
            raise DecodeError(f"it is damaged ({error})", path=self._file) from None
        largest = max(map(len, found), default=0)
        if largest > self._max_size:
            with located(self._file):
                raise _wire.too_large(largest, self._max_size, "record")
        return found

    def close(self) -> None:
        self._lease.close()
