"""What `files.describe` says of event logs: each tag, and for a sweep each trial."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._protocol._format import Summary
from tfproto.formats.events._reading import Reading
from tfproto.formats.events._scalars import tags_in
from tfproto.formats.events._summaries import HParam
from tfproto.formats.events._table import Table

_BARS = "▁▂▃▄▅▆▇█"
_TIME = re.compile(r"\d{9,}\.\d+")  # PyTorch's name for the folder of a run's hyperparameters.


def describe(reading: Reading) -> Summary:
    table = Table(reading, None)
    groups, hparams = table.groups(), table.hparams
    scalars = []
    for series, rows in sorted(groups.items(), key=lambda item: item[0]):
        if series.kind == "scalar":
            scalars.append({"run": series.run, "tag": series.tag, **_facts_of(rows["step"], rows["value"])})
    tags = tags_in(groups)
    stored = {name for tag in tags for name in tag.stored_tags}
    logged_in = {tag.run for tag in tags if tag.kind != "hparams"}
    return {
        "scalars": scalars,
        "other_tags": sorted(stored - {each["tag"] for each in scalars}),
        "tags": [
            {key: value for key, value in tag._asdict().items() if key != "stored_tags"} for tag in tags
        ],
        "hparams": hparams,
        "sweep": _sweep(hparams, logged_in, scalars),
    }


def _facts_of(steps: Array, values: Array) -> Summary:
    return {
        "count": len(values),
        "first_step": int(steps[0]),
        "last_step": int(steps[-1]),
        "last_value": float(values[-1]),
        "sparkline": _sparkline(values),
    }


def _sparkline(values: Array, width: int = 16) -> str:
    """Draw the means of up to `width` stretches of values. A stretch with a NaN or an infinity is a `!`."""
    with np.errstate(all="ignore"):
        means = np.array([stretch.mean() for stretch in np.array_split(values, min(width, len(values)))])
        finite = means[np.isfinite(means)]
        levels = np.nan_to_num((means - finite.min()) / np.ptp(finite)) if finite.size else means
    return "".join(
        _BARS[round(level * 7)] if np.isfinite(mean) else "!"
        for mean, level in zip(means, levels, strict=True)
    )


def _sweep(
    hparams: dict[str, dict[str, HParam]], logged_in: set[str], scalars: list[Summary]
) -> list[Summary]:
    """Give each trial's hyperparameters and last scalars, if there are several trials.

    Keras logs a trial's scalars in folders below it, and PyTorch logs its hyperparameters in one. Both count
    as the trial's own.
    """
    lifted = _lifted_to_parents(hparams, logged_in)
    trials = {lifted.get(run, run): settings for run, settings in hparams.items()}
    if len(trials) < 2:
        return []

    def trial_of(run: str) -> str:
        if run in lifted:
            return lifted[run]
        for folder in [PurePosixPath(run), *PurePosixPath(run).parents[:-1]]:
            if folder.as_posix() in trials:
                return folder.as_posix()
        return run

    last_values: dict[str, dict[str, float]] = {name: {} for name in [*trials, *map(trial_of, logged_in)]}
    own_tags = {(each["run"], each["tag"]) for each in scalars}
    for each in scalars:
        run, column = each["run"], each["tag"]
        trial = trial_of(run)
        if run in lifted:
            column = f"hparams: {column}" if (trial, column) in own_tags else column
        elif run != trial:
            column = f"{run.removeprefix(trial + '/')}: {column}"
        last_values[trial][column] = each["last_value"]
    return [
        {"run": name, "hparams": trials.get(name, {}), "scalars": last_values[name]}
        for name in sorted(last_values)
    ]


def _lifted_to_parents(hparams: dict[str, dict[str, HParam]], logged_in: set[str]) -> dict[str, str]:
    """Return the runs whose hyperparameters are those of the folder above them, each with that folder.

    PyTorch's `add_hparams` makes a folder below the run, which it names after the time unless it is given a name.
    If it was called with different settings, each call is a trial of its own, and stays where it is.
    """
    by_parent = defaultdict(list)
    for run in hparams:
        by_parent[PurePosixPath(run).parent.as_posix()].append(run)
    lifted = {}
    for parent, runs in by_parent.items():
        are_times = all(_TIME.fullmatch(PurePosixPath(run).name) for run in runs)
        are_alike = len({repr(hparams[run]) for run in runs}) == 1
        is_only_child_of_run = len(runs) == 1 and parent in logged_in
        if parent not in hparams and ((are_times and are_alike) or is_only_child_of_run):
            lifted.update(dict.fromkeys(runs, parent))
    return lifted
