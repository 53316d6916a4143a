"""Files of one message that is no model, and delimited streams, as formats."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sized
from contextlib import suppress
from itertools import islice
from typing import Any, get_args

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._facade import _delimited, _message_files, _other_framings, _text
from tfproto._io import _files
from tfproto._io._location import Location
from tfproto._wire import _unknown, _varint
from tfproto.errors import DecodeError, Remedy, UsageError
from tfproto.formats._finding import _listing, _message_classes
from tfproto.formats._finding._found import Found, message_class
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._format import Format, Job, Summary, Writer
from tfproto.formats._recordio import _other_formats
from tfproto.formats.examples import _finite
from tfproto.formats.examples._format import summary_with_features

ONE, STREAM = "message", "delimited"
_SAMPLE = 32
_BY_ENDING = {
    "fingerprint.pb": "tensorflow.FingerprintDef",
    ".xplane.pb": _message_classes.PROFILE,
    "keras_metadata.pb": "SavedMetadata",
}


def lose_unknown_fields(message: Message, format: str, job: Job, reported: set[str]) -> None:
    """Tell the job of each field that the schema lacks, unless it is in `reported`, to which it is added."""
    parts = (message, *_unknown.descendants(message))
    fields = {
        f"{part.DESCRIPTOR.full_name}.{each.field_number}" for part in parts for each in _unknown.of(part)
    }
    for name in sorted(fields - reported):
        reported.add(name)
        job.lose(repr(name), f"left out, since {format} cannot hold a field that the schema lacks")


def _write_one(format: Any, message: Message, target: Location, job: Job) -> int:
    if format != "binary":
        lose_unknown_fields(message, format, job, set())
    tfproto.save(message, target, format=format, ignore_unknown=True)
    return 1


class MessageFormat(Format):
    kind = ONE
    reads = ("message", "messages")
    writers = tuple(
        Writer(each, "message", functools.partial(_write_one, each), "message")
        for each in get_args(_message_files.Format)
    )

    def locate(self, file: File) -> Found | None:
        if not (file.is_named and file.given.message):
            if cls := _message_classes.class_of(file):
                return file.claim(ONE, cls)
            for ending, name in _BY_ENDING.items():
                if file.name.endswith(ending):
                    return file.claim(ONE, tfproto.find_message(name))
        if not (file.head and _has_given_class(file)):
            return None
        if found := _with_fixed_prefix(file):  # Its zeros would read as empty messages.
            return found
        kind, is_sure = _one_or_stream(file)
        return file.claim(kind, file.given.message) if is_sure else None

    def locate_damaged(self, file: File) -> Found | None:
        if not _has_given_class(file):
            return None
        return file.claim(_one_or_stream(file)[0], file.given.message)

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return iter([self.message(found, job)])

    def message(self, found: Found, job: Job) -> Message:
        cls, file = message_class(found), _listing.named_file(Location(found.path))
        format = _message_classes.format_and_class(file.place, _message_classes.head_of(file), [cls])[0]
        return tfproto.load(
            found.path, cls, format=format, ignore_unknown=found.ignore_unknown, max_size=found.max_size
        )

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        """A stream of one line of JSON is taken for one message, and so is an empty file, which has none."""
        if _message_classes.head_of(_listing.named_file(Location(found.path))):
            yield self.message(found, job).SerializeToString(deterministic=True)

    def describe(self, found: Found, job: Job) -> Summary:
        message = self.message(found, job)
        fields = {field.name: _count(value) for field, value in message.ListFields()}
        return {"type": message.DESCRIPTOR.full_name, "bytes": message.ByteSize(), "fields": fields}

    def verify(self, found: Found, checking: Checking) -> None:
        message, non_finite = self.message(found, Job()), NonFinite()
        if checking.finite and _finite.can_check(type(message)):
            _finite.add_message(non_finite, message, found.path, max_size=found.max_size)
        checking.report(non_finite)


def _write_stream(messages: Iterator[bytes], target: Location, job: Job) -> int:
    count = 0
    with _files.writing(target) as file:
        for message in messages:
            file.write(_varint.encode(len(message)) + message)
            count += 1
    return count


class DelimitedFormat(Format):
    kind = STREAM
    reads = ("messages",)
    reads_pipes = True
    writers = (Writer(STREAM, "messages", _write_stream, "message"),)

    def locate(self, file: File) -> Found | None:
        return (
            None  # Nothing marks a stream. It is told from one message once the caller has given the class.
        )

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return tfproto.read_delimited(found.path, message_class(found), max_size=found.max_size)

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        with job.meter.reading(Location(found.path)) as source:
            yield from _delimited.unparsed(source, found.max_size)

    def describe(self, found: Found, job: Job) -> Summary:
        return summary_with_features(self.messages(found, job), found)

    def verify(self, found: Found, checking: Checking) -> None:
        non_finite, is_watched = NonFinite(), checking.finite and _finite.can_check(found.message)
        with checking.meter.reading(Location(found.path)) as source:
            messages = tfproto.read_delimited(source, found.message or Empty, max_size=found.max_size)
            for index, message in enumerate(messages):
                if is_watched:
                    _finite.add_message(non_finite, message, found.path, index, found.max_size)
        checking.report(non_finite)


def _count(value: object) -> int:
    return len(value) if isinstance(value, Sized) and not isinstance(value, (str, bytes, Message)) else 1


def _has_given_class(file: File) -> bool:
    return file.given.message is not None and (file.is_named or file.name.endswith((".pb", ".pbtxt")))


@_listing.once_per_file
def _one_or_stream(file: File) -> tuple[str, bool]:
    """Work out whether a file is one message of the caller's class or a stream of them, and whether it reads so."""
    cls, max_size = message_class(file.given), file.given.max_size
    if _message_classes.format_and_class(file.place, _message_classes.head_of(file), [cls])[0] != "binary":
        return ONE, True
    sample: list[Message] = []
    is_intact = False
    with suppress(DecodeError):
        sample.extend(islice(tfproto.read_delimited(file.place, cls, max_size=max_size), _SAMPLE))
        is_intact = True
    fits_stream = bool(sample) and not any(
        _text.fit(cls, each.SerializePartialToString()).misfit for each in sample
    )
    if fits_stream and len(sample) == _SAMPLE:
        return STREAM, True
    whole, is_well_formed = None, False
    with suppress(DecodeError):
        data = _message_classes.contents_of(file.place, max_size)
        is_well_formed = _wire.parse(Empty, data) is not None
        whole = _message_files.parse_as(cls, data, "binary")
    if (
        whole is None
    ):  # A message of another class is likelier than a stream that is both cut and well formed.
        return (STREAM, is_intact) if fits_stream and (is_intact or not is_well_formed) else (ONE, False)
    if not (fits_stream and is_intact):
        return ONE, True
    one_is_odd, stream_is_odd = bool(_unknown.of(whole)), any(map(_unknown.of, sample))
    if one_is_odd == stream_is_odd:
        remedies = [Remedy("kind", ONE), Remedy("kind", STREAM)]
        raise UsageError("this reads as one message and as a stream", path=file.place, remedies=remedies)
    return STREAM if one_is_odd else ONE, True


def _with_fixed_prefix(file: File) -> Found | None:
    """Name a stream whose lengths have a fixed width, as `read_delimited` does."""
    if 0 not in file.head[:4]:
        return None
    head = file.read(_other_framings.LARGEST_FIXED_FRAME + 8)
    other = _other_framings.fixed_prefix(head, message_class(file.given))
    return file.claim(None, **_other_formats.facts(other)) if other else None
