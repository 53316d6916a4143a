"""Event logs as a format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from tfproto._io._location import Location
from tfproto.errors import Remedy
from tfproto.formats import events
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._finding import _logs, _recognition
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Contents, Format, Job, Summary
from tfproto.formats.records._format import RecordFormat
from tfproto.pb.tensorflow import Event

_BARS = "▁▂▃▄▅▆▇█"


class EventFormat(Format):
    kind = _recognition.EVENTS
    reads = ("messages",)
    usual_target = "tfrecord"

    def locate(self, file: File) -> Found | None:
        return _recognition.locate_log(file)

    def locate_damaged(self, file: File) -> Found | None:
        return _recognition.locate_damaged_log(file)

    def choose(self, contents: Contents) -> Found | None:
        """A folder is taken for the logs anywhere under it, and a pattern only if it matches nothing else."""
        logs, known = self.among(contents.all), [found for found in contents.all if found.kind]
        if not logs or not (contents.is_folder or logs == known):
            return None
        return replace(_logs.select(contents.walk, contents.all), message=Event)

    def named(self, file: File) -> Found:
        return file.claim(self.kind, Event)

    def at(self, contents: Contents) -> Found:
        logs = map(Location, events.log_files(contents.given.path))
        return with_files(contents.given, logs, kind=self.kind, message=Event)

    def items(self, found: Found, job: Job) -> Iterator[Event]:
        _lose_records(found, job)
        return events.read(found.path, purged=True, max_size=found.max_size)

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        _lose_records(found, job)
        runs = sorted({file.parent.relative_to(Location(found.path)) for file in places(found)})
        if len(runs) > 1:
            job.lose(
                f"which of {len(runs):,} runs ({runs[0]}, {runs[1]}) each event is of", "lost in one log"
            )
        return RecordFormat().messages(found, job)

    def describe(self, found: Found, job: Job) -> Summary:
        return _describe(events.overview(found.path, strict=False, max_size=found.max_size))

    def verify(self, found: Found, checking: Checking) -> None:
        RecordFormat().verify(found, checking)


def _lose_records(found: Found, job: Job) -> None:
    """A folder is taken for its logs, though the caller may have meant the records in it."""
    for each in found.contents:
        if each.kind == _recognition.RECORDS and each.message:
            remedies = [Remedy("kind", kind, f"for the {kind} alone") for kind in ("records", "events")]
            job.lose(str(Location(each.path)), "left out, since the folder is taken for its logs", *remedies)


def _describe(overview: events.Overview) -> Summary:
    columns, rows = overview.scalars, defaultdict(list)
    for row, key in enumerate(zip(columns["run"], columns["tag"], strict=True)):
        rows[key].append(row)
    scalars = []
    for (run, tag), numbers in sorted(rows.items()):
        ordered = np.array(numbers)[columns["step"][numbers].argsort(kind="stable")]
        steps, values = columns["step"][ordered], columns["value"][ordered]
        span = {"count": len(values), "first_step": int(steps[0]), "last_step": int(steps[-1])}
        last = {"last_value": float(values[-1]), "sparkline": _sparkline(values)}
        scalars.append({"run": run, "tag": tag, **span, **last})
    stored = {name for tag in overview.tags for name in tag.stored_tags}
    return {
        "scalars": scalars,
        "other_tags": sorted(stored - {tag for _, tag in rows}),
        "tags": [
            {key: value for key, value in tag._asdict().items() if key != "stored_tags"}
            for tag in overview.tags
        ],
        "hparams": overview.hparams,
        "sweep": _sweep(overview, scalars) if len(overview.hparams) > 1 else [],
    }


def _sweep(overview: events.Overview, scalars: list[Summary]) -> list[Summary]:
    """Give each run's hyperparameters and last scalars.

    Keras logs a trial's scalars in folders below it. As in TensorBoard, those count as the trial's own.
    """

    def trial_of(run: str) -> str:
        folders = (folder.as_posix() for folder in [PurePosixPath(run), *PurePosixPath(run).parents[:-1]])
        return next((folder for folder in folders if folder in overview.hparams), run)

    names = {*overview.hparams, *(trial_of(tag.run) for tag in overview.tags if tag.kind != "hparams")}
    rows: dict[str, Summary] = {
        run: {"run": run, "hparams": overview.hparams.get(run, {}), "scalars": {}} for run in sorted(names)
    }
    for each in scalars:
        trial = trial_of(each["run"])
        below = "" if trial == each["run"] else each["run"].removeprefix(f"{trial}/") + ": "
        rows[trial]["scalars"][below + each["tag"]] = each["last_value"]
    return list(rows.values())


def _sparkline(values: Array, width: int = 16) -> str:
    """Draw the means of up to `width` runs of values. A run with a NaN or infinity is a `!`."""
    with np.errstate(all="ignore"):
        means = np.array([run.mean() for run in np.array_split(values, min(width, len(values)))])
        finite = means[np.isfinite(means)]
        levels = np.nan_to_num((means - finite.min()) / np.ptp(finite)) if finite.size else means
    return "".join(
        _BARS[round(level * 7)] if np.isfinite(mean) else "!"
        for mean, level in zip(means, levels, strict=True)
    )
