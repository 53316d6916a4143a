"""TFRecord files of Examples, which can also be read and written as rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

import tfproto
from tfproto import _wire
from tfproto._io._location import Location
from tfproto._wire import _unknown, _varint
from tfproto.errors import ColumnError, DecodeError, Error, Remedy, UsageError, require_extra
from tfproto.formats import examples, records
from tfproto.formats._finding import _listing
from tfproto.formats._finding._found import Found, message_class, places
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Job, Summary
from tfproto.formats._saving import _shard_writer
from tfproto.formats.examples import _finite, _tables, _writing
from tfproto.formats.examples._census import Census
from tfproto.formats.examples._columns import FEATURE_LISTS, RowError
from tfproto.formats.examples._features import DTYPES
from tfproto.formats.records._format import RecordFormat, compression_for, records_of, summary_of

_FEATURES_TAG = 0x0A
_RUN_SIZE = 1 << 20


def _write(rows: Any, target: Location, job: Job) -> int:
    rounded = set()

    def lose(error: ColumnError) -> None:
        try:
            if error.column not in rounded:
                job.lose(f"column {error.column!r}", "rounded to float32, which changes its large numbers")
        except Error as refusal:
            error.remedies = refusal.remedies
            raise error from None
        rounded.add(error.column)

    groups = _writing.serialized(_tables.tables_in(rows, lose))
    count = _shard_writer.write(target, groups, compression_for(target, job), job.options.get("shards"))
    for field in rows.schema:
        if re.search(r"(^|[ =])double", str(field.type)) and field.name not in rounded:
            job.notes.append(f"column {field.name!r} was rounded to float32, since an Example has no float64")
    return count


class ExampleFormat(RecordFormat):
    reads = ("messages", "rows")
    writers = (*RecordFormat.writers, replace(RecordFormat.writers[0], takes="rows", write=_write))

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        messages = super().items(found, job)
        return _without_lists(messages, found.path) if found.message is tfproto.Example else messages

    def rows(self, found: Found, job: Job) -> Any:
        require_extra("arrow", "pyarrow")
        if found.message is not tfproto.Example:
            remedy = Remedy("message", "Example", "if these are Examples")
            raise UsageError("only Examples convert to a table", path=found.path, remedies=[remedy])
        found = _listing.rereadable(found)
        _require_only_features(found)
        return table_of(found, found, job)  # With its files, it has the path below which folders are columns.

    def describe(self, found: Found, job: Job) -> Summary:
        return summary_with_features(records_of(found, job.meter), found)

    def verify(self, found: Found, checking: Checking) -> None:
        if not checking.finite:
            return super().verify(found, checking)
        found = _listing.rereadable(found)
        super().verify(found, checking)
        # A record that is not known to be anything else has features if it parses as an Example.
        if found.message is None or _finite.can_check(found.message):
            _finite.check_files(places(found), found.message or tfproto.Example, found.max_size, checking)


def table_of(paths: Any, found: Found, job: Job) -> Any:
    features = None
    if job.options.get("flat"):
        features = examples.infer(paths, max_size=found.max_size)
        for name, spec in features.items():
            # Not every pyarrow can read such a list of a fixed size back from Parquet.
            if isinstance(spec, examples.Fixed) and spec.shape and (spec.nullable or 0 in spec.shape):
                features[name] = examples.Variable(spec.dtype)
    return examples.read_arrow(paths, features, max_size=found.max_size)


def _without_lists(messages: Iterator[Any], path: str) -> Iterator[Any]:
    """The class was told from the first records, and a SequenceExample with no lists is an Example on the wire."""
    for index, example in enumerate(messages):
        if any(field.field_number == FEATURE_LISTS for field in _unknown.of(example)):
            remedies = [Remedy("message", "SequenceExample")]
            reason = "this record has feature lists, which an Example would hide"
            raise UsageError(reason, path=path, index=index, remedies=remedies)
        yield example


def _require_only_features(found: Found) -> None:
    """Refuse Examples if any has more than its features. Readers of columns would pass over the rest."""
    for file in places(found):
        for index, record in enumerate(records.read(file, max_size=found.max_size)):
            # Nearly always the first field, the features, spans the record, and there is no need to parse.
            with suppress(DecodeError):  # The reader of columns reports this, with its place.
                size, start = _varint.decode(record[1:11])
                if record[0] == _FEATURES_TAG and 1 + start + size == len(record):
                    continue
                parsed = _wire.parse(tfproto.SequenceExample, record)
                if parsed.feature_lists.feature_list or _unknown.of(parsed):
                    reason = (
                        "only Examples convert to Parquet, and this record has feature lists or other fields"
                    )
                    raise UsageError(reason, path=file, index=index)


def summary_with_features(messages: Iterator[bytes], found: Found) -> Summary:
    if found.message not in (tfproto.Example, tfproto.SequenceExample):
        return summary_of(messages, found)
    census = Census()

    def counted() -> Iterator[bytes]:
        while run := _next_run(messages):
            try:
                census.add(run)
            except RowError as fault:
                # The census reads both classes as SequenceExamples.
                asked = message_class(found).DESCRIPTOR.name
                fault.error.reason = fault.error.reason.replace("SequenceExample", asked)
                raise fault.error.at(found.path, index=census.records + fault.row) from None
            yield from run

    summary = summary_of(counted(), found)
    for (name, layout, kind), (count, least, most) in census.items():
        dtype = DTYPES[kind].name if kind else "none"
        if layout == FEATURE_LISTS:
            summary["type"], dtype = tfproto.SequenceExample.DESCRIPTOR.full_name, f"list of {dtype}"
        summary["features"].append(
            {"name": name, "dtype": dtype, "records": count, "min_length": least, "max_length": most}
        )
    summary["features"].sort(key=itemgetter("name", "dtype"))
    return summary


def _next_run(messages: Iterator[bytes]) -> list[bytes]:
    run, size = [], 0
    for message in messages:
        run.append(message)
        size += len(message) + 64
        if size >= _RUN_SIZE:
            break
    return run
