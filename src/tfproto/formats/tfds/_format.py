"""Prepared TFDS folders, as a format. A split is read as the Examples that it stores."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from tfproto import Example
from tfproto._io._location import Location
from tfproto.errors import DecodeError, UnsupportedError, UsageError
from tfproto.formats import records
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._layout import TFDS_INFO
from tfproto.formats._finding._listing import File, once_per_file
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Contents, Format, Job, Summary
from tfproto.formats.examples._format import table_of
from tfproto.formats.tfds._features import leaves
from tfproto.formats.tfds._folder import FEATURES, LABELS, Info, select, shards, version_in


@once_per_file
def _own_files(description: File) -> dict[File, None]:
    top = description.listing
    own = [file for file in top.wanted if file.name in (TFDS_INFO, FEATURES) or file.name.endswith(LABELS)]
    try:
        for shard in shards(Info(top.folder)):
            *folders, name = shard.relative_to(top.folder).split("/")
            with suppress(KeyError):
                own.append(reduce(lambda listing, part: listing.folders[part], folders, top).files[name])
    except UnsupportedError:  # Its shards are left to their own format.
        pass
    except DecodeError:  # Other tools use that name too, but have no features.json.
        own = own if FEATURES in top.files else []
    return dict.fromkeys(own)


def _parts(found: Found, job: Job) -> Iterator[records.Part]:
    stored, spans = select(Info(found.path), job.options.get("split"), found.max_size)
    return stored._parts(spans)


class TfdsFormat(Format):
    kind = "tfds"
    reads = ("messages", "rows")
    usual_target = "tfrecord"
    options = ("split",)

    def locate(self, file: File) -> Found | None:
        """A shard that is named, or that a pattern picks without the description, is only a record file."""
        found = None if file.is_named else file.listing.grouped(str, only_wanted=True).get(TFDS_INFO)
        own = _own_files(found[0]) if found else {}
        return file.claim(self.kind, Example, own, file.listing.folder) if file in own else None

    def choose(self, contents: Contents) -> Found | None:
        for found in self.among(contents.near) or self.among(contents.all):
            with suppress(FileNotFoundError, UsageError):
                if Location(found.path).resolved() == version_in(Location(contents.given.path)).resolved():
                    return replace(found, path=contents.given.path)
        return None

    def items(self, found: Found, job: Job, cls: Any = Example) -> Iterator[Any]:
        return (
            each for part in _parts(found, job) for each in records.read(part, cls, max_size=found.max_size)
        )

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        return self.items(found, job, None)

    def rows(self, found: Found, job: Job) -> Any:
        return table_of(list(_parts(found, job)), found, job)

    def describe(self, found: Found, job: Job) -> Summary:
        info = Info(found.path)
        summary = {"name": info.name, "version": info.version, "splits": info.splits}
        try:
            features = [
                {"name": each.key, "kind": each.kind, "dtype": each.dtype, "shape": each.lengths + each.shape}
                for each in leaves(info.features)
            ]
        except UnsupportedError as error:
            return summary | {"features": [], "labels": {}, "note": error.reason}
        return summary | {"features": features, "labels": info.labels, "note": ""}

    def verify(self, found: Found, checking: Checking) -> None:
        info = Info(found.path)
        with checking.caught(found.path, [(info._path / FEATURES).text]):
            _ = info.labels
        for shard, length in shards(info).items():
            with checking.caught(shard.text):
                stored = records.RecordFiles[Example]([shard], Example, found.max_size, [length])
                stored._offsets_of(0)  # Iteration would not look at a shard that should be empty.
                deque(stored, 0)
                checking.meter.add(shard.size())
