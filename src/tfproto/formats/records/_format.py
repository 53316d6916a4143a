"""TFRecord files, as a format."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._io._location import Location
from tfproto._wire import _unknown
from tfproto.errors import ChecksumError, DecodeError, Error, LimitError
from tfproto.formats._finding import _datasets, _journal, _listing, _partitions, _recognition, _shards
from tfproto.formats._finding._found import Found, message_class, places
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import MOST_LISTED, AlikeFaults, Checking
from tfproto.formats._protocol._format import (
    Capability,
    Contents,
    Job,
    ShardedFormat,
    Summary,
    Writer,
    is_descriptor,
)
from tfproto.formats._protocol._progress import Meter
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio import _compression
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats._saving import _shard_writer
from tfproto.formats.records import _reader, _writer

_SAMPLE = 32
_LARGEST_SAMPLED = 1 << 28


def compression_for(target: Location, job: Job) -> str | None:
    """Settle a job's compression, which the target's name tells unless the caller has."""
    job.options["compression"] = name = _compression.for_writing(target, job.options.get("compression"))
    return name


def _write(messages: Iterator[bytes], target: Location, job: Job) -> int:
    return _shard_writer.write(
        target, _writer.in_groups(messages), compression_for(target, job), job.options.get("shards")
    )


class RecordFormat(ShardedFormat):
    kind = _recognition.RECORDS
    reads: tuple[Capability, ...] = ("messages",)
    writers: Sequence[Writer] = (Writer("tfrecord", "messages", _write, "record", ("compression", "shards")),)
    usual_target = "tfrecord"
    reads_pipes = True

    def locate(self, file: File) -> Found | None:
        return _with_class(_recognition.locate_records(file), file)

    def locate_damaged(self, file: File) -> Found | None:
        return _with_class(_recognition.locate_damaged_records(file), file)

    def choose(self, contents: Contents) -> Found | None:
        dataset = super().choose(contents)
        if dataset is None:
            return None
        # One that is too empty or damaged to show its class says nothing against the others'.
        files = set(dataset.files)
        own = [found for found in self.among(contents.all) if found.files[0] in files]
        classes = {found.message for found in own if found.message or _has_records(found)}
        return replace(dataset, message=_common_class(classes))

    def named(self, file: File) -> Found:
        guess = _guess_class(file) if file.place.is_file() and not file.given.message else None
        return file.claim(self.kind, file.given.message or guess)

    def at(self, contents: Contents) -> Found:
        given = contents.given
        dataset = _datasets.records_at(contents.walk)
        files = (_listing.named_file(file, given) for file in places(dataset) if file.is_file())
        message = given.message or next(filter(None, map(_guess_class, files)), None)
        return replace(dataset, kind=self.kind, message=message)

    def shadowed(self, target: Location, writer: Writer, job: Job) -> list[Location]:
        if writer.name != "tfrecord" or is_descriptor(target):
            return []
        with suppress(
            PermissionError
        ):  # A writer may be allowed to add files to a folder that it cannot list.
            beside = _journal.children(target.parent)
            return [file for file in beside if _journal.belongs_to(file, target.name)]
        return []

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        if found.message is None and next(self.messages(found, job), None) is None:
            return iter(())
        if self._keeps_partitions(found, job):
            return _with_partitions(found, job.meter)
        return _reader.read(places(found), message_class(found), max_size=found.max_size)

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        if self._keeps_partitions(found, job):
            return (message.SerializeToString() for message in _with_partitions(found, job.meter))
        return records_of(found, job.meter)

    def _keeps_partitions(self, found: Found, job: Job) -> bool:
        """Spark takes a column out of the files when it deals rows among folders such as `year=2020`.

        Tell whether there are such columns, and the messages can take them back as features.
        """
        columns = {name for shard in _shards.of_found(found) for name, _ in shard.columns}
        if found.message in (tfproto.Example, tfproto.SequenceExample):
            return bool(columns)
        for column in sorted(columns):
            job.lose(f"column {column!r}", "left out, since it is only in the names of folders")
        return False

    def describe(self, found: Found, job: Job) -> Summary:
        return summary_of(records_of(found, job.meter), found)

    def verify(self, found: Found, checking: Checking) -> None:
        files = places(found)
        # Remote files are read in one call, so that the next ones are fetched meanwhile.
        groups = [files] if any(file.is_remote for file in files) else [[file] for file in files]
        for pending in groups:
            while pending:
                pending = _verify_up_to_fault(pending, found, checking)


def _verify_up_to_fault(files: list[Location], found: Found, checking: Checking) -> list[Location]:
    """Read files until one has a fault, report all of that file's faults, and return the files still to read."""
    if not files[0].is_file():  # A pipe can be read only once.
        _list_faults(files[0], found, checking)
        return files[1:]

    reached = None
    try:
        for batch in _batches(files, found.max_size, checking.meter):
            reached = batch.path
            if found.message:
                deque(_record_runs.parsed(batch, found.message), 0)
        return []
    except LimitError as error:  # Going on would mean expanding all of a record that is past the limit.
        error.reason += "; the rest of the file was not read"
        checking.fault(error)
        faulty = _position(error, files)
    except (Error, OSError) as error:
        faulty = _position(error, files)
        _list_faults(files[faulty], found, checking)
    # Remote files are all asked for first, so one can fail before those ahead of it are read.
    done = next((number + 1 for number, file in enumerate(files) if file.text == reached), 0)
    return files[done:faulty] + files[faulty + 1 :]


def _list_faults(file: Location, found: Found, checking: Checking) -> None:
    alike = AlikeFaults("record")

    def note(error: Error) -> None:
        # Each damaged record is a fault of its own. Intact records that do not parse have one cause: their class.
        alike.add(error, math.inf if isinstance(error, ChecksumError) else MOST_LISTED)

    with checking.caught(file.text):
        try:
            deque(_reader.read(file, found.message, on_error=note, max_size=found.max_size), 0)
        finally:  # These came before any fault that ended the reading.
            checking.report(alike)


def _position(error: Error | OSError, files: list[Location]) -> int:
    named = error.path if isinstance(error, Error) else error.filename
    return next((number for number, file in enumerate(files) if str(file) == named), 0)


def records_of(found: Found, meter: Meter) -> Iterator[bytes]:
    return chain.from_iterable(batch.records for batch in _batches(places(found), found.max_size, meter))


def _with_partitions(found: Found, meter: Meter) -> Iterator[Any]:
    """Yield Examples or SequenceExamples, with the columns of their folders where they have no such features."""
    for shard in _shards.of_found(found):
        for batch in _batches([shard.file], found.max_size, meter):
            for message in _record_runs.parsed(batch, message_class(found)):
                _partitions.add_features(message, shard.columns)
                yield message


def _batches(files: list[Location], max_size: int, meter: Meter) -> Iterator[Batch]:
    if meter and not any(file.is_remote for file in files):
        for file in files:
            with meter.reading(file) as source:
                yield from _record_runs.batches(source, max_size=max_size)
        return
    for batch in _record_runs.batches(files, max_size=max_size):  # In one call, they are fetched ahead.
        meter.add(batch.size())
        yield batch


def summary_of(messages: Iterator[bytes], found: Found) -> Summary:
    count = size = 0
    for message in messages:
        count, size = count + 1, size + len(message)
    name = found.message and found.message.DESCRIPTOR.full_name
    return {"type": name, "count": count, "bytes": size, "files": len(found.files), "features": []}


def _with_class(found: Found | None, file: File) -> Found | None:
    if found and not file.given.message:
        file.listing.prefetch(_guess_class)
    return found and replace(found, message=file.given.message or _guess_class(file))


def _has_records(found: Found) -> bool:
    return any(_recognition.sample(_listing.named_file(file), 1, _LARGEST_SAMPLED) for file in places(found))


def _common_class(classes: set[type[Message] | None]) -> type[Message] | None:
    if classes == {tfproto.Example, tfproto.SequenceExample}:
        return tfproto.SequenceExample  # On the wire, an Example is a case of this.
    return classes.pop() if len(classes) == 1 else None


@_listing.once_per_file
def _guess_class(file: File) -> type[Message] | None:
    """Return the class that explains every byte of a file's first records, and finds something in them."""
    sample = _recognition.sample(file, _SAMPLE, min(file.given.max_size, _LARGEST_SAMPLED))
    # The bytes of each may also pass for those of a later one, but not the other way round.
    tests: dict[type[Message], Any] = {
        tfproto.ExampleListWithContext: lambda each: any(map(_has_values, [each.context, *each.examples])),
        tfproto.PredictionLog: lambda log: any(part.ListFields() for _, part in log.ListFields()),
        tfproto.Example: lambda each: each.HasField("features"),
        tfproto.SequenceExample: lambda each: each.HasField("feature_lists"),
    }
    for cls, shows in tests.items():
        with suppress(DecodeError):
            if any(map(shows, [_whole(cls, record) for record in sample])):
                return cls
    return None


def _has_values(example: tfproto.Example) -> bool:
    return any(feature.WhichOneof("kind") for feature in example.features.feature.values())


def _whole(cls: type[Message], record: bytes) -> Message:
    message = _wire.parse(cls, record)
    if any(map(_unknown.of, [message, *_unknown.descendants(message)])):
        raise DecodeError("it has fields that the class lacks")
    return message
