"""The events of logs as messages, and the values of a live run as they arrive."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, OddValueWarning
from tfproto.formats.events import _following, _summaries
from tfproto.formats.events._reading import Entry, Odd, Reading, trimmed_events
from tfproto.formats.events._selection import Logdirs, TagFilter, Tags
from tfproto.pb.tensorflow import Event


class Value(NamedTuple):
    """One value that a run has logged.

    Attributes:
        run: The log's folder within the one that is followed, or ".".
        tag: The name of the series.
        step: The step of training.
        wall_time: The seconds since 1970.
        kind: As for `Tag`.
        value: For "scalar", "histogram", "image", "audio" and "text", what `scalars`, `histograms`, `images`,
            `audio` and `texts` give in one row. For "hparams" it is a dict, and for any other kind the
            `Summary.Value` message.
    """

    run: str
    tag: str
    step: int
    wall_time: float
    kind: str
    value: Any


def read(
    path: Logdirs,
    *,
    tags: Tags = None,
    purged: bool = False,
    follow: bool = False,
    poll_interval: float = 0.25,
    max_size: int = MAX_SIZE,
) -> Iterator[Event]:
    """Iterate over the events of a log file, or of all the logs under a folder, in order of path.

    A half-written last record ends a file with an `IncompleteLogWarning`.

    Args:
        path: A file, folder or glob pattern, or a list of those. They may be URLs.
        tags: Glob patterns. Give only the summaries that have a tag which matches one, with only those values.
        purged: Keep the summaries that a restart of the run has purged. Without this, the logs are first
            searched for restarts, and so read twice. Following gives every event, as none can be taken back.
        follow: Never end: wait for more events, for the rest of a half-written one, and for new files.
            A log may be deleted meanwhile. One that is replaced is read from its start, unless the new
            file goes on from where the old one ended. The function `follow` also tells each value's run.
        poll_interval: The seconds between looks, when following.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there. When following, an empty folder will do.
        DecodeError: A log is damaged, or is cut while it is followed. The events before that are given first.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://read_events") as writer:
        ...     writer.scalar("loss", 0.5, step=7)
        >>> [event.WhichOneof("what") for event in events.read("memory://read_events")]
        ['file_version', 'summary']
    """
    if not follow:
        return Reading(path, max_size, purged, tags=tags).events()
    wanted = TagFilter(tags)
    return trimmed_events(_following.entries(path, wanted, poll_interval, max_size), wanted)


def follow(
    logdir: Logdirs,
    *,
    tags: Tags = None,
    strict: bool = True,
    poll_interval: float = 0.25,
    max_size: int = MAX_SIZE,
) -> Iterator[Value]:
    """Iterate over the values that runs have logged, and then wait for more. This never ends by itself.

    New logs and new runs are found as they appear. Nothing is purged, so after a restart a step may come again.

    Args:
        logdir: A folder of runs, one log or a glob pattern, or a list of those. They may be URLs. Under a
            pattern, runs are named from the folder that comes before its first wildcard.
        tags: Glob patterns, such as `["train/*", "lr"]`. Only the tags that match one are given.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning` for each tag.
        poll_interval: The seconds between looks for more.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is nothing at a path. An empty folder will do.
        DecodeError: A log is damaged or cut, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://follow/train") as writer:
        ...     writer.scalar("loss", 0.5, step=7, wall_time=10)
        >>> next(events.follow("memory://follow", tags=["loss"]))
        Value(run='train', tag='loss', step=7, wall_time=10.0, kind='scalar', value=0.5)
    """
    return _values(_following.entries(logdir, TagFilter(tags), poll_interval, max_size), strict)


def _values(entries: Iterator[Entry], strict: bool) -> Iterator[Value]:
    warned = set()
    for file, position, event, values in entries:
        for series, value in values:
            try:
                items = _summaries.plain_values(series.kind, value, strict)
            except Error as error:
                odd = Odd(file, position, series, event.step, error.reason)
                if strict:
                    raise odd.error() from None
                if series not in warned:
                    warned.add(series)
                    warnings.warn(f"left out {odd}", OddValueWarning, stacklevel=2)
                continue
            for item in items:
                yield Value(series.run, series.tag, event.step, event.wall_time, series.kind, item)
