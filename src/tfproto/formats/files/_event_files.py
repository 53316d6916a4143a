"""Event logs, and the images and audio in them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from tfproto._io import _files
from tfproto._io._location import Location
from tfproto.formats import _recognise, events
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.files._found import Found, Kind, exists_error
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe
from tfproto.pb.tensorflow import Event

_BARS = "▁▂▃▄▅▆▇█"
_LOG_NAME = re.compile(r"events\.out\.tfevents\.\d+")
_LONGEST_STEM = 180  # In bytes. File systems allow 255.


def recognise(probe: Probe) -> Found | None:
    start = probe.record_start
    fits = start is not None and start.is_intact and _recognise.starts_event_log(Location(probe.path), start)
    return probe.holds(Kind.EVENTS, Event) if fits else None


def recognise_damaged(probe: Probe) -> Found | None:
    if probe.record_start:
        fits = _recognise.starts_event_log(Location(probe.path), probe.record_start)
    else:
        fits = bool(_LOG_NAME.match(probe.name)) and not _recognise.is_text(probe.head)
    return probe.holds(Kind.EVENTS, Event) if fits else None


def items(found: Found) -> Iterator[Event]:
    return events.read(found.path, purged=True, max_size=found.max_size)


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    overview = events.overview(found.path, max_size=found.max_size)
    columns, rows = overview.scalars, defaultdict(list)
    for row, key in enumerate(zip(columns["run"], columns["tag"], strict=True)):
        rows[key].append(row)
    scalars = []
    for (run, tag), numbers in sorted(rows.items()):
        ordered = np.array(numbers)[columns["step"][numbers].argsort(kind="stable")]
        steps, values = columns["step"][ordered], columns["value"][ordered]
        place = {
            "run": run,
            "tag": tag,
            "count": len(values),
            "first_step": int(steps[0]),
            "last_step": int(steps[-1]),
        }
        scalars.append(place | {"last_value": float(values[-1]), "sparkline": _sparkline(values)})
    stored = {name for tag in overview.tags for name in tag.stored_tags}
    return {
        "scalars": scalars,
        "other_tags": sorted(stored - {tag for _, tag in rows}),
        "tags": [
            {key: value for key, value in tag._asdict().items() if key != "stored_tags"}
            for tag in overview.tags
        ],
        "hparams": overview.hparams,
    }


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


def write_media(found: Found, folder: str, limit: int | None, force: bool) -> list[str]:
    written: list[str] = []
    repeats: dict[str, Iterator[int]] = defaultdict(count)
    for item in islice(events.media(found.path, max_size=found.max_size), limit):
        words = re.sub(r"[^\w=-]+", "_", f"{item.run}/{item.tag}").strip("_-") or item.kind
        stem = f"{words.encode()[-_LONGEST_STEM:].decode(errors='ignore')}_{item.step}_{item.index}"
        # Steps recur after a restart, and some file systems ignore case.
        repeat = next(repeats[stem.casefold()])
        path = (Location(folder) / ((f"{stem}.{repeat}" if repeat else stem) + item.extension)).text
        if not force and Location(path).exists():
            raise exists_error(path)
        if not written:
            Location(folder).make_folder()
        with _files.atomic_write(Location(path), follow_links=False) as file:
            file.write(item.data)
        written.append(path)
    return written
