"""Find the event logs in a folder, and read the records of one."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import closing

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.errors import DecodeError, IncompleteLogWarning, TruncatedError
from tfproto.formats._finding import _listing, _recognition
from tfproto.formats._finding._shards import Shard
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio import _scanner
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events._selection import Logdirs, logs_with_runs

_SMALL = 1 << 18


def log_files(path: Logdirs) -> list[str]:
    """Return the event logs that a path names, in the order in which the readers take them.

    Under a folder or a pattern, a log is known by its standard name or else by its content. A damaged
    log is still a log. A path that names one file gives that file, whatever it holds.

    Args:
        path: A file, folder or glob pattern, or a list of those. They may be URLs.

    Raises:
        FileNotFoundError: There is no log there.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://log_files/train") as writer:
        ...     pass
        >>> events.log_files("memory://log_files") == [writer.path]
        True
    """
    return [log.text for _, log in logs_with_runs(path)]


def whole_records(file: Location, max_size: int) -> Iterator[Batch]:
    # A sweep has many small logs, and setting up a stream takes longer than reading one. If its intact
    # records are not all of it, the stream finds out why.
    if file.listed and file.listed.kind == "file" and 0 < file.listed.size <= _SMALL:
        with closing(_files.RandomFile(file, pinned=False)) as opened:
            data = opened.read(0, opened.size) if opened.size <= _SMALL else b""
        records, end = _scanner.intact_records(data, 0, max_size)
        if 0 < end == len(data):
            yield Batch(records, file.text, 0, 0)
            return
    try:
        yield from _record_runs.batches(
            Shard(file if file.is_remote else Location(file.text)), max_size=max_size
        )
    except TruncatedError as error:
        # What a writer has just begun starts with a short length, and anything else is no part of a log.
        if (
            not error.offset
            and file.is_file()
            and any(_recognition.start_of(_listing.named_file(file)).data[4:8])
        ):
            raise DecodeError(
                "the file is too short for a log, and does not start as one", path=file
            ) from None
        warnings.warn(f"{error}; the events before it were read", IncompleteLogWarning, stacklevel=3)
