"""Add to the end of a local file, all or nothing."""

from __future__ import annotations

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tfproto._io import _files, _locks
from tfproto._io._location import Location, is_path
from tfproto._wire import _gzip
from tfproto.errors import UsageError

_HELD_IN_MEMORY = 1 << 22


@contextmanager
def appending(target: Any, check: Callable[[Location], object]) -> Iterator[Any]:
    """Give a stream whose bytes go to the file once all are there. So they may come from reading that file.

    Args:
        target: The file, which is made if it is missing.
        check: Raises if the file is not fit to be added to.
    """
    if not is_path(target) or Location(target).native is None:
        place = Location(target) if is_path(target) else None
        raise UsageError("only a local file, given by its path, can be appended to", path=place)
    path = Location(Location(target).absolute().text)
    if path.exists() and not path.is_file():  # A pipe or device has no end to check.
        with _files.writing(path) as device:
            yield device
        return
    with (
        _files.making_folders(path),
        tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY, dir=path.parent.native) as added,
    ):
        with _turn(path):
            if checked := path.stat():
                check(Location(target))
        yield added
        added.seek(0)
        with _turn(path):
            found = path.stat()
            if found and found != checked:
                check(path)
            with _extending(path) if found else _files.writing(path) as file:
                shutil.copyfileobj(added, file)


def _turn(path: Location) -> AbstractContextManager[object]:
    """Appenders take turns, except on Windows, where a lock needs a package that the core does without."""
    return nullcontext() if sys.platform == "win32" else _locks.on_disk(path.resolved())


@contextmanager
def _extending(path: Location) -> Iterator[Any]:
    """Write at a file's end, as another member if it holds gzip, and cut that off again on a failure."""
    name: Any = path.native
    size = os.path.getsize(name)
    file = open(name, "a+b")  # noqa: SIM115
    try:
        with file:
            file.seek(0)
            is_gzip = file.read(len(_gzip.MAGIC)) == _gzip.MAGIC if size else _files.is_gzip_name(path)
            file.seek(0, os.SEEK_END)
            with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip else nullcontext(file) as stream:
                yield stream
    except BaseException:
        os.truncate(name, size)
        raise
