"""The scalars of event logs as columns, alone or with a list of all else that was logged."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tfproto._io._location import AnyPath
from tfproto._wire import MAX_SIZE
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.events import _runs
from tfproto.formats.events._runs import Series
from tfproto.formats.events._summaries import HParam
from tfproto.formats.events._tally import Tallied, Tally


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


def scalars(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every scalar, as columns that `pandas.DataFrame` takes.

    The columns are `run` (the log's folder within `logdir`, or "."), `tag`, `step`, `wall_time` and
    `value` (float64), in the order written. A value that is not one real number is left out, with an
    `OddValueWarning`.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://scalars/train") as writer:
        ...     writer.scalar("loss", 0.5, step=1, wall_time=10)
        >>> {name: column.tolist() for name, column in events.scalars("memory://scalars").items()}
        {'run': ['train'], 'tag': ['loss'], 'step': [1], 'wall_time': [10.0], 'value': [0.5]}
    """
    tally = Tally(_runs.logs_by_run(logdir, max_size), only_scalars=True)
    return _scalar_columns(list(tally.series), tally.found)


def overview(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> Overview:
    """Return each tag with its kind, the scalars and the hyperparameters, from one pass over the logs.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto.formats import events
        >>> with events.Writer("memory://overview/train") as writer:
        ...     for step in range(3):
        ...         writer.scalar("loss", 0.5, step)
        >>> [(each.run, each.tag, each.kind, each.count) for each in events.overview("memory://overview").tags]
        [('train', 'loss', 'scalar', 3)]
    """
    tally = Tally(_runs.logs_by_run(logdir, max_size), only_scalars=False)
    series, found = list(tally.series), tally.found
    is_scalar = np.array([each.kind == "scalar" for each in series], bool)
    return Overview(
        _tags(series, found), _scalar_columns(series, found.where(is_scalar[found.series])), tally.hparams
    )


def _scalar_columns(series: list[Series], found: Tallied) -> dict[str, Array]:
    return {
        "run": _raw.objects([each.run for each in series])[found.series],
        "tag": _raw.objects([each.tag for each in series])[found.series],
        "step": found.steps,
        "wall_time": found.wall_times,
        "value": found.numbers,
    }


def _tags(series: list[Series], found: Tallied) -> list[Tag]:
    counts = np.bincount(found.series, minlength=len(series))
    steps_of = np.split(found.steps[found.series.argsort(kind="stable")], counts.cumsum())
    spellings: dict[tuple[str, str, str], dict[str, Array]] = defaultdict(dict)
    for each, steps in zip(series, steps_of[:-1], strict=True):
        if len(steps):
            spellings[each.run, each.tag, each.kind][each.stored_tag] = steps
    tags = []
    for key in sorted(spellings):
        steps = np.concatenate(list(spellings[key].values()))
        tags.append(Tag(*key, len(steps), int(steps.min()), int(steps.max()), tuple(sorted(spellings[key]))))
    return tags
