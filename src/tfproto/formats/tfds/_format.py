"""Prepared TFDS folders, as a format. A split is read as the Examples that it stores, or as a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tfproto import Example, _wire
from tfproto._io._location import Location
from tfproto.errors import DecodeError, LimitError, UnsupportedError, UsageError
from tfproto.formats import records
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._layout import TFDS_INFO
from tfproto.formats._finding._listing import File, once_per_file
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Contents, Format, Job, Summary
from tfproto.formats._rows._pyarrow import pyarrow
from tfproto.formats.examples._format import table_of
from tfproto.formats.tfds import _verify
from tfproto.formats.tfds._arrow import Table
from tfproto.formats.tfds._features import leaves
from tfproto.formats.tfds._info import FEATURES_FILE, LABELS_SUFFIX, Info, version_in
from tfproto.formats.tfds._shards import ShardReader, require_length
from tfproto.formats.tfds._splits import Span, spans_of


@once_per_file
def _own_files(description: File) -> dict[File, None]:
    """Return the listed files of the dataset that a dataset_info.json describes."""
    top = description.listing
    own = [
        file
        for file in top.wanted
        if file.name in (TFDS_INFO, FEATURES_FILE) or file.name.endswith(LABELS_SUFFIX)
    ]
    try:
        info = Info(top.folder)
    except DecodeError:  # Other tools use that name too, but have no features.json.
        return dict.fromkeys(own) if FEATURES_FILE in top.files else {}
    if info._file_format not in ("tfrecord", "array_record"):  # Such shards are left to their own format.
        return dict.fromkeys(own)
    for shards in info._shards.values():
        for shard in shards:
            *folders, name = shard.file.relative_to(top.folder).split("/")
            with suppress(KeyError):  # The shard is missing.
                listing = top
                for folder in folders:
                    listing = listing.folders[folder]
                own.append(listing.files[name])
    return dict.fromkeys(own)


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

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        info = Info(found.path)
        return iter(ShardReader(info, spans_of(info, job.options.get("split")), found.max_size))

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return _parsed(self.messages(found, job), found.path)

    def rows(self, found: Found, job: Job) -> Any:
        info, split = Info(found.path), job.options.get("split")
        try:
            table = Table(info, split, None, text=bool(job.options.get("flat")), max_size=found.max_size)
        except UnsupportedError:  # Without usable features, the columns are those that the Examples store.
            if info._file_format != "tfrecord":
                raise
            return table_of(_parts(spans_of(info, split)), found, job)

        def batches() -> Iterator[Any]:
            yield from table.batches()
            if table.empty_episodes:
                job.notes.append(
                    f"episodes with no steps have no rows, and there were {table.empty_episodes:,}"
                )

        return pyarrow.RecordBatchReader.from_batches(table.schema, batches())

    def describe(self, found: Found, job: Job) -> Summary:
        info = Info(found.path)
        missing = _verify.missing_shards(info)
        notes = [
            f"{len(files):,} of the {len(info._shards[split]):,} shards of {split} missing"
            for split, files in missing.items()
        ]
        features, labels = [], {}
        try:
            for leaf in leaves(info.features):
                shape = leaf.lengths + leaf.shape
                features.append({"name": leaf.key, "kind": leaf.kind, "dtype": leaf.dtype, "shape": shape})
            labels = info.labels
        except (UnsupportedError, LimitError) as error:
            notes.append(error.reason)
        return {
            "name": info.name,
            "version": info.version,
            "splits": info.splits,
            "missing_shards": {split: len(files) for split, files in missing.items()},
            "features": features,
            "labels": labels,
            "note": "; ".join(notes),
        }

    def verify(self, found: Found, checking: Checking) -> None:
        _verify.verify(Info(found.path), checking, found.max_size)


def _parsed(serialized: Iterator[bytes], path: str) -> Iterator[Any]:
    for index, record in enumerate(serialized):
        try:
            example = _wire.parse(Example, record)
        except DecodeError as error:
            raise error.at(path, index=index) from None
        yield example


def _parts(spans: Sequence[Span]) -> list[records.Part]:
    """Return the parts of TFRecord files that hold some spans."""
    parts = []
    for span in spans:
        if span.stop - span.start == span.shard.length:
            parts.append(records.Part(span.shard.file.text))
            continue
        single_records = records.split(span.shard.file, part_size=1)
        require_length(span.shard, len(single_records))
        parts.append(replace(single_records[span.start], stop=single_records[span.stop - 1].stop))
    return parts
