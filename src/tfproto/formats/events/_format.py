"""Event logs as a format."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tfproto._io._location import Location
from tfproto.errors import Error, IncompleteLogWarning, OddValueWarning, Remedy
from tfproto.formats import events
from tfproto.formats._finding import _logs, _recognition
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._listing import File, rereadable
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._format import Contents, Format, Job, Summary
from tfproto.formats.events import _description
from tfproto.formats.events._reading import Reading
from tfproto.formats.events._table import Table
from tfproto.formats.records._format import RecordFormat
from tfproto.pb.tensorflow import Event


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
        return _description.describe(Reading(found.path, found.max_size, purged=False, strict=False))

    def verify(self, found: Found, checking: Checking) -> None:
        if checking.finite:
            found = rereadable(found)
        RecordFormat().verify(found, checking)
        for file in places(found) if checking.finite else ():
            _check_finite(file, found.max_size, checking)


def _lose_records(found: Found, job: Job) -> None:
    """A folder is taken for its logs, though the caller may have meant the records in it."""
    for each in found.contents:
        if each.kind == _recognition.RECORDS and each.message:
            remedies = [Remedy("kind", kind, f"for the {kind} alone") for kind in ("records", "events")]
            job.lose(str(Location(each.path)), "left out, since the folder is taken for its logs", *remedies)


def _check_finite(file: Location, max_size: int, checking: Checking) -> None:
    """Report each scalar and histogram that is not finite, even where a restart has purged it."""
    found = NonFinite()
    # The check of the records reports any damage, and an odd value is no fault of the file.
    with suppress(Error, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore", IncompleteLogWarning)
        warnings.simplefilter("ignore", OddValueWarning)
        groups = Table(Reading(file, max_size, purged=True, strict=False), None).groups()
        for series, rows in groups.items():
            if series.kind == "scalar":
                first = int(rows["step"][np.isfinite(rows["value"]).argmin()])
                found.add(f"scalar {series.tag!r}", rows["value"], file, step=first)
        if any(series.kind == "histogram" for series in groups):
            columns = events.histograms(file, purged=True, strict=False, max_size=max_size)
            for tag, step, buckets in zip(columns["tag"], columns["step"], columns["value"], strict=True):
                found.add(f"histogram {tag!r}", buckets, file, step=int(step))
    checking.report(found)
