"""Add to the end of a local file, all or nothing.

Before it touches the file, an append copies what it will add to a journal beside it. If the process is killed, the
journal stays. It lets the next append prove that the file's torn end is ours, and cut that off.
"""

from __future__ import annotations

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import IO, Any, NamedTuple

from tfproto._io import _files, _locks
from tfproto._io._location import Location, is_path
from tfproto._io._storage import hidden_name, naming
from tfproto._wire import _gzip
from tfproto.errors import DecodeError, UsageError, located

Check = Callable[[IO[bytes]], bytes | None]
"""Reads a file from where it stands to its end, and raises a DecodeError unless that is whole messages.

It returns any separator that has to come before another message, such as a last line's missing line break.
"""

_HELD_IN_MEMORY = 1 << 22
_BLOCK = 1 << 20
_TAIL = 1 << 12
_MOST_REMEMBERED = 1024


class _Mark(NamedTuple):
    """A length at which a file ended with a whole message, and a checksum of its last bytes then."""

    length: int
    checksum: int

    @classmethod
    def of(cls, file: IO[bytes], length: int) -> _Mark:
        """Make the mark of a file at some length, and leave the file at that position."""
        file.seek(max(length - _TAIL, 0))
        return cls(length, zlib.crc32(file.read(min(length, _TAIL))))

    def fits(self, file: IO[bytes]) -> bool:
        return _Mark.of(file, self.length) == self


# By device, inode and check: how far this process knows a file to be sound, and the file's time of change then.
_checked: dict[tuple[int, int, Check], tuple[_Mark, int]] = {}


@contextmanager
def appending(target: Any, check: Check) -> Iterator[Any]:
    """Give a stream whose bytes go to the file once all are there. So they may come from reading that file.

    Args:
        target: The file, which is made if it is missing.
        check: Refuses a file that is not fit to be added to. Pass the same function every time, since what it
            has passed is remembered.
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
        with _lock(path):  # Refuse the file before any message is taken from the caller's iterator.
            if path.exists():
                _make_sound(Location(target), check)
        yield added
        added.seek(0)
        with _lock(path):
            if path.exists():
                separator = _make_sound(path, check)
                _extend(path, separator, added, check)
            else:
                with _files.writing(path) as file:
                    shutil.copyfileobj(added, file)


def _lock(path: Location) -> AbstractContextManager[object]:
    """Appenders take turns, except on Windows, where a lock needs a package that the core does without."""
    return nullcontext() if sys.platform == "win32" else _locks.on_disk(path.resolved())


def _journal_of(path: Location) -> Location:
    real = path.resolved()
    return real.with_name(hidden_name(real.name, ".append"))


def _open(path: Location, mode: str) -> IO[bytes]:
    assert path.native is not None
    return open(path.native, mode)


def _make_sound(path: Location, check: Check) -> bytes | None:
    """Cut off the torn end of a killed append, check the file, and return the separator that it lacks."""
    with located(path), _open(path, "r+b") as file:
        try:
            separator = _check_new_part(file, check)
        except DecodeError:
            good_length = _length_before_torn_append(file, _journal_of(path))
            if good_length is None:
                raise
            file.truncate(good_length)
            file.seek(0)
            separator = check(file)
        if not separator:  # A file that is remembered is not checked again, and so gets no separator.
            _remember(file, check)
    return separator


def _check_new_part(file: IO[bytes], check: Check) -> bytes | None:
    """Check what this process has not checked before, so that a loop of appends takes linear time."""
    status = os.fstat(file.fileno())
    mark, changed = _checked.get((status.st_dev, status.st_ino, check), (None, 0))
    if mark and mark.fits(file):
        if status.st_size == mark.length and status.st_ctime_ns == changed:
            return None
        if status.st_size > mark.length:  # Another process has appended.
            with suppress(DecodeError):  # Only a check from the start can tell the fault's place.
                return check(file)
    file.seek(0)
    return check(file)


def _remember(file: IO[bytes], check: Check) -> None:
    status = os.fstat(file.fileno())
    if len(_checked) >= _MOST_REMEMBERED:
        _checked.clear()
    _checked[status.st_dev, status.st_ino, check] = _Mark.of(file, status.st_size), status.st_ctime_ns


def _length_before_torn_append(file: IO[bytes], journal_path: Location) -> int | None:
    """Return the length that a file had before the append in a journal, if it has gained only a part of that."""
    try:
        with _open(journal_path, "rb") as journal:
            mark = _Mark(*map(int, journal.readline(64).split()))
            if not mark.fits(file):
                return None
            while block := file.read(_BLOCK):
                if journal.read(len(block)) != block:
                    return None
            return mark.length if journal.read(1) else None
    except (FileNotFoundError, TypeError, ValueError):  # The journal is missing, or was itself cut short.
        return None


def _extend(path: Location, separator: bytes | None, added: IO[bytes], check: Check) -> None:
    """Write at a file's end, as another member if it holds gzip, and cut that off again on a failure."""
    with _open(path, "rb") as file:
        start = file.read(len(_gzip.MAGIC))
        mark = _Mark.of(file, os.fstat(file.fileno()).st_size)
    is_gzip = start == _gzip.MAGIC if start else _files.is_gzip_name(path)

    journal_path = _journal_of(path)
    journal_path.remove()  # An old one may be another user's.
    try:
        with naming(path), path.storage.create(journal_path, path) as journal:
            journal.write(b"%d %d\n" % mark)
            with gzip.GzipFile("", "wb", 6, journal, mtime=0) if is_gzip else nullcontext(journal) as stream:
                stream.write(separator or b"")
                shutil.copyfileobj(added, stream)
        with _open(journal_path, "rb") as source, _open(path, "a+b") as file:
            source.readline()
            shutil.copyfileobj(source, file)
            file.flush()
            _remember(file, check)
    except BaseException:
        os.truncate(str(path.native), mark.length)
        journal_path.remove()
        raise
    journal_path.remove()
