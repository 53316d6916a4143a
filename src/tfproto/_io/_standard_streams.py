"""The process's standard input and output as places, on every system. Windows has no /dev/stdin."""

from __future__ import annotations

import errno
import io
import os
import sys
from typing import Any, BinaryIO

from tfproto._io._address import Address
from tfproto._io._local import LocalStorage
from tfproto._io._storage import Stat

STDIN = "<stdin>"
STDOUT = "<stdout>"


class StandardStreams(LocalStorage):
    """Gives `sys.stdin` to read and `sys.stdout` to write. Like a pipe, each is used once and in order."""

    def stat(self, path: Address) -> Stat:
        return Stat("other", 0)

    def stream(self, path: Address, *, at_once: bool = False) -> BinaryIO:
        return io.BufferedReader(_Borrowed(sys.stdin, path.text))

    def in_place(self, path: Address) -> BinaryIO:
        borrowed = _Borrowed(sys.stdout, path.text)
        sys.stdout.flush()  # What has been printed comes first.
        return io.BufferedWriter(borrowed)


class _Borrowed(io.RawIOBase):
    """The bytes of a standard stream, which stays open when this is closed."""

    def __init__(self, text_stream: Any, name: str) -> None:
        if text_stream is None:  # The process was started with it closed.
            raise OSError(errno.EBADF, os.strerror(errno.EBADF), name)
        self._stream = text_stream.buffer
        self.name = name

    def readable(self) -> bool:
        return self.name == STDIN

    def writable(self) -> bool:
        return self.name == STDOUT

    def readinto(self, buffer: Any) -> int:
        return self._stream.readinto1(buffer)  # type: ignore[no-any-return]

    def write(self, data: Any) -> int:
        count: int = self._stream.write(data)
        self._stream.flush()
        return count
