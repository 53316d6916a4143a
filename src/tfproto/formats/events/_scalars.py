"""The scalars of event logs as columns, alone or with a list of all else that was logged."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.events._reading import Reading
from tfproto.formats.events._run import Series
from tfproto.formats.events._selection import Logdirs, Tags
from tfproto.formats.events._summaries import HParam
from tfproto.formats.events._table import Table


class Tag(NamedTuple):
    """What one run logged of one kind under one tag.

    Attributes:
        run: The log's folder within the one that was read, or ".".
        tag: The name of the series.
        kind: "scalar", "histogram", "image", "audio", "text" or "hparams"; the name of another of
            TensorBoard's plugins, such as "pr_curves"; or "tensor" if the log does not say.
        count: How many summary values there are. One may hold several images.
        first_step: The lowest step.
        last_step: The highest step.
        stored_tags: The tag as the log spells it, with the suffixes that the writer added.
    """

    run: str
    tag: str
    kind: str
    count: int  # type: ignore[assignment]
    first_step: int
    last_step: int
    stored_tags: tuple[str, ...]


class Overview(NamedTuple):
    """What is in a folder of runs.

    Attributes:
        tags: Sorted by run, tag and kind.
        scalars: As `scalars` gives them.
        hparams: As `hparams` gives them.
    """

    tags: list[Tag]
    scalars: dict[str, Array]
    hparams: dict[str, dict[str, HParam]]


def scalars(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every scalar, as columns that `pandas.DataFrame` takes.

    The columns are `run` (the log's folder within `logdir`, or "."), `tag`, `step`, `wall_time` and
    `value` (float64), in the order written.

    Args:
        logdir: A folder of runs, one log or a glob pattern, or a list of those. They may be URLs. With a
            list, runs are named from the deepest folder that holds them all.
        tags: Glob patterns, such as `["train/*", "lr"]`. Only the tags that match one are read.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://scalars/train") as writer:
        ...     writer.scalar("loss", 0.5, step=1, wall_time=10)
        >>> {name: column.tolist() for name, column in events.scalars("memory://scalars").items()}
        {'run': ['train'], 'tag': ['loss'], 'step': [1], 'wall_time': [10.0], 'value': [0.5]}
    """
    return Table(Reading(logdir, max_size, purged, strict, tags), "scalar").columns("scalar")


def hparams(
    logdir: Logdirs, *, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, dict[str, HParam]]:
    """Return `{run: {name: value}}` for the runs that logged hyperparameters.

    A log stores every number as a float. If a run logged several different sets, its name gives the last,
    and the earlier ones are under `run#1`, `run#2` and so on. They are not joined, since they may be of
    different trials.

    The arguments and errors are as for `scalars`, where a set that does not parse is an odd value.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> from tfproto.pb.tensorboard.hparams import HParamsPluginData
        >>> start = HParamsPluginData()
        >>> start.session_start_info.hparams["rate"].number_value = 0.01
        >>> plugin = {"plugin_name": "hparams", "content": start.to_bytes()}
        >>> value = {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}}
        >>> with events.Writer("memory://hparams/trial") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.hparams("memory://hparams")
        {'trial': {'rate': 0.01}}
    """
    return Table(Reading(logdir, max_size, False, strict), "hparams").hparams


def overview(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> Overview:
    """Return each tag with its kind, the scalars and the hyperparameters, from one pass over the logs.

    The arguments and errors are as for `scalars`. The hyperparameters are given whatever `tags` is.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://overview/train") as writer:
        ...     for step in range(3):
        ...         writer.scalar("loss", 0.5, step)
        >>> [(each.run, each.tag, each.kind, each.count) for each in events.overview("memory://overview").tags]
        [('train', 'loss', 'scalar', 3)]
    """
    reading = Reading(logdir, max_size, purged, strict, tags)
    table = Table(reading, None)
    groups = {series: rows for series, rows in table.groups().items() if reading.tags.takes(series)}
    return Overview(tags_in(groups), table.columns("scalar"), table.hparams)


def tags_in(groups: dict[Series, Array]) -> list[Tag]:
    """Sum up the rows of each series, joining those whose tags differ only in a writer's suffix."""
    found = []
    for (run, tag, kind), group in groupby(sorted(groups), key=lambda series: series[:3]):
        spellings = {series.stored_tag: groups[series]["step"] for series in group}
        steps = np.concatenate(list(spellings.values()))
        found.append(Tag(run, tag, kind, len(steps), int(steps.min()), int(steps.max()), tuple(spellings)))
    return found
