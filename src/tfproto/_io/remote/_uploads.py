"""Write a remote file, so that only success completes it."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfproto._io._address import Address
from tfproto._io._storage import HTTP
from tfproto._io.remote._errors import as_os_errors
from tfproto._io.remote._requests import request

_BUFFER_SIZE = 1 << 16


def create(url: Address, name: Address) -> BinaryIO:
    """Start an upload that is completed by closing it. Its errors name `name`."""
    return io.BufferedWriter(_Upload(url, name, completes_on_close=True), _BUFFER_SIZE)


@contextmanager
def uploading(url: Address) -> Iterator[BinaryIO]:
    """Start an upload that is completed only if the block succeeds, even if the block closes it."""
    upload = _Upload(url, url, completes_on_close=False)
    try:
        file = io.BufferedWriter(upload, _BUFFER_SIZE)
        yield file
        file.close()
        upload.complete()
    finally:
        upload.abort()


class _Upload(io.RawIOBase):
    def __init__(self, url: Address, name: Address, *, completes_on_close: bool) -> None:
        self._completes_on_close = completes_on_close
        self._name = name
        self._process = os.getpid()
        self._file: Any = None
        if url.protocol in HTTP:
            raise OSError(errno.EROFS, "Files cannot be written over HTTP", str(name))
        with request(url, name) as (system, path):
            self._file = system.open(path, "wb")
        # Otherwise fsspec would complete the upload when its file is garbage-collected.
        self._file._unclosable = not completes_on_close

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with as_os_errors(self._name):
            self._file.write(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self._completes_on_close:
                self.complete()

    def complete(self) -> None:
        if self._file is not None:
            with as_os_errors(self._name):
                self._file._unclosable = False
                self._file.close()
            self._file = None

    def abort(self) -> None:
        """Drop what was uploaded, unless the upload is complete or belongs to a parent process."""
        file, self._file = self._file, None
        super().close()
        if file is None:
            return
        if self._process == os.getpid():
            with suppress(Exception):  # It would hide the failure that led here.
                getattr(file, "discard", file.close)()
        with suppress(AttributeError):  # Not every store's file lets this be set.
            file.closed = True
