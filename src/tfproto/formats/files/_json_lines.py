"""JSON Lines of messages, as a format."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._facade import _json_lines, _text
from tfproto._io import _files, _names
from tfproto._io._location import Location
from tfproto._wire import _lines
from tfproto.errors import DecodeError, Error, LimitError, UsageError, located
from tfproto.formats._finding import _message_classes
from tfproto.formats._finding._found import Found, message_class, places
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._format import Format, Job, Summary, Writer
from tfproto.formats._protocol._progress import size_of
from tfproto.formats._recordio import _compression
from tfproto.formats.examples import _finite
from tfproto.formats.examples._format import summary_with_features
from tfproto.formats.files._bare_messages import lose_unknown_fields

JSON_LINES = "jsonl"
_STARTS_AS_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_MOST_NAMED = 10
_SAMPLED_LINES = 32
_SAMPLED_BYTES = 1 << 20


def _write(messages: Iterator[bytes], target: Location, job: Job) -> int:
    count = 0
    lost_fields: set[str] = set()
    with _files.writing(target) as file:
        for data in messages:
            assert job.source is not None
            cls = message_class(job.source)
            try:
                file.write(_line_of(_wire.parse(cls, data), job, lost_fields) + b"\n")
            except Error as error:
                raise error.at(index=count) from None
            count += 1
    return count


def _line_of(message: Message, job: Job, lost_fields: set[str]) -> Any:
    to_json = _text.printing().to_json
    with suppress(UsageError):  # Looking for unknown fields is slow, so the printer is left to notice them.
        return to_json(message, indent=None)
    lose_unknown_fields(message, JSON_LINES, job, lost_fields)
    return to_json(message, indent=None, ignore_unknown=True)


class JsonLinesFormat(Format):
    kind = JSON_LINES
    reads = ("messages",)
    reads_pipes = True
    usual_target = "tfrecord"
    writers = (Writer(JSON_LINES, "messages", _write, "message"),)

    def locate(self, file: File) -> Found | None:
        """Claim only a file that the caller named. An export or a log of metrics must not change what its folder is."""
        if not file.is_named or _compression.foreign(file.head):
            return None
        stated = _names.format_of(file.place)
        if stated == JSON_LINES:
            return self.named(file)
        if not _STARTS_AS_OBJECT.match(_message_classes.head_of(file)):
            return None
        lines = _first_lines(file)
        if _lines.is_json_lines(b"\n".join(lines[:2])):
            return file.claim(self.kind, file.given.message or _guess_class(lines))
        # One line is also one message in JSON, and is taken for that if the name or the caller's class allows.
        if len(lines) == 1 and not (stated or file.given.message) and (cls := _guess_class(lines)):
            return file.claim(self.kind, cls)
        return None

    def named(self, file: File) -> Found:
        if file.given.message or not file.place.is_file():  # A pipe cannot be sampled and then read.
            return file.claim(self.kind, file.given.message)
        return file.claim(self.kind, _guess_class(_first_lines(file)))

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        # An empty file needs no class, and there is no use in asking for that of one which is not JSON.
        if found.message is None and next(_checked_lines(found, job), None) is None:
            return
        cls = message_class(found)
        with job.meter.reading(Location(found.path)) as source:
            yield from tfproto.read_jsonl(
                source, cls, ignore_unknown=found.ignore_unknown, max_size=found.max_size
            )

    def messages(self, found: Found, job: Job) -> Iterator[bytes]:
        for message in self.items(found, job):
            yield message.SerializeToString(deterministic=True)

    def describe(self, found: Found, job: Job) -> Summary:
        contents = self.messages(found, job) if found.message else _checked_lines(found, job)
        summary = summary_with_features(contents, found)
        return summary | {"bytes": size_of(places(found)) or summary["bytes"]}

    def verify(self, found: Found, checking: Checking) -> None:
        non_finite, is_watched = NonFinite(), checking.finite and _finite.can_check(found.message)
        bad_lines = 0
        with checking.meter.reading(Location(found.path)) as source:
            for index, (number, line) in enumerate(_json_lines.unparsed(source, found.max_size)):
                try:
                    message = _parse_line(line, number, found)
                except DecodeError as error:
                    bad_lines += 1
                    if bad_lines <= _MOST_NAMED:
                        checking.fault(error.at(found.path, index=index))
                    continue
                if is_watched:
                    _finite.add_message(non_finite, message, found.path, index, found.max_size)
        if bad_lines > _MOST_NAMED:
            checking.fault(DecodeError(f"{bad_lines:,} lines in all do not parse", path=found.path))
        checking.report(non_finite)


def _checked_lines(found: Found, job: Job) -> Iterator[bytes]:
    with located(found.path), job.meter.reading(Location(found.path)) as source:
        for number, line in _json_lines.unparsed(source, found.max_size):
            _parse_line(line, number, found)
            yield line


def _parse_line(line: bytes, number: int, found: Found) -> Any:
    """Without a class, all that can be checked is that a line is JSON."""
    parsing = _text.parsing()
    if found.message:
        return parsing.parse(
            found.message, line, "json", ignore_unknown=found.ignore_unknown, first_line=number
        )
    try:
        # Python refuses to read an integer of thousands of digits as an int.
        return json.loads(parsing.as_utf8(line, number).decode("utf-8-sig"), parse_int=float)
    except json.JSONDecodeError as error:
        raise DecodeError(f"not valid JSON at line {number}, column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise LimitError(f"line {number} is nested too deeply") from None


def _first_lines(file: File) -> list[bytes]:
    """Return a sample of a file's lines. Damage ends the sample, and is left for the reader to report."""
    lines: list[bytes] = []
    with suppress(DecodeError), _json_lines.unparsed(file.place, file.given.max_size) as reader:
        for _, line in reader:
            lines.append(line)
            is_large = len(lines) >= 2 and sum(map(len, lines)) > _SAMPLED_BYTES
            if is_large or len(lines) == _SAMPLED_LINES:
                break
    return lines


def _guess_class(lines: list[bytes]) -> type[Message] | None:
    """Return the class that most lines fit, among those that record files and logs hold."""
    classes: list[type[Message]] = [
        tfproto.Example,
        tfproto.SequenceExample,
        tfproto.ExampleListWithContext,
        tfproto.PredictionLog,
        tfproto.Event,
    ]
    counts = {cls: sum(_fits(cls, line) for line in lines) for cls in classes}
    best = max(classes, key=counts.__getitem__)
    return best if counts[best] else None


def _fits(cls: type[Message], line: bytes) -> bool:
    try:
        message = _text.parsing().parse(cls, line, "json")
    except DecodeError:
        return False
    if cls is tfproto.Event:  # Anybody's log of metrics may have a line such as {"step": 1}.
        return bool(message.WhichOneof("what"))
    return bool(message.ListFields())
