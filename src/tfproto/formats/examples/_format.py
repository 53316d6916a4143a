"""TFRecord files of Examples, which can also be read and written as rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import tfproto
from tfproto import _wire
from tfproto._io._location import Location
from tfproto._wire import _unknown, _varint
from tfproto.errors import DecodeError, Error, Remedy, UnsupportedError, UsageError, require_extra
from tfproto.formats import _listing, examples, records
from tfproto.formats._format import Job, Summary
from tfproto.formats._found import Found, places, with_files
from tfproto.formats.records._format import RecordFormat, compression_for, records_of, summary_of

_FEATURES_TAG = 0x0A
_FEATURE_LISTS = 2
_DTYPE_OF_LIST = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


def _write(rows: Any, target: Location, job: Job) -> int:
    compression = compression_for(target, job)
    try:
        return examples.write(target, rows, compression=compression)
    except (TypeError, ValueError) as error:
        raise error if isinstance(error, Error) else UnsupportedError(str(error)) from None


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
        self.lose_partitions(found, job)
        found = with_files(
            found, (file if file.is_file() else _listing.spooled(file) for file in places(found))
        )
        require_only_features(found)
        return examples.read_arrow(places(found), max_size=found.max_size)

    def describe(self, found: Found, job: Job) -> Summary:
        return summary_with_features(records_of(found, job.meter), found)


def _without_lists(messages: Iterator[Any], path: str) -> Iterator[Any]:
    """The class was told from the first records, and a SequenceExample with no lists is an Example on the wire."""
    for index, example in enumerate(messages):
        if any(field.field_number == _FEATURE_LISTS for field in _unknown.of(example)):
            remedies = [Remedy("message", "SequenceExample")]
            reason = "this record has feature lists, which an Example would hide"
            raise UsageError(reason, path=path, index=index, remedies=remedies)
        yield example


def require_only_features(found: Found) -> None:
    """Refuse Examples if any has more than its features. Readers of columns would pass over the rest."""
    for file in found.files:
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
    features: dict[tuple[str, str], dict[str, Any]] = {}

    def counted() -> Iterator[bytes]:
        for index, message in enumerate(messages):
            try:
                _count_features(_wire.parse(tfproto.SequenceExample, message), features)
            except DecodeError as error:
                raise error.at(found.path, index=index) from None
            yield message

    summary = summary_of(counted(), found)
    if any(dtype.startswith("list of") for _, dtype in features):
        summary["type"] = tfproto.SequenceExample.DESCRIPTOR.full_name
    return summary | {"features": [features[key] for key in sorted(features)]}


def _count_features(
    example: tfproto.SequenceExample, features: dict[tuple[str, str], dict[str, Any]]
) -> None:
    present = []
    for name, feature in example.context.feature.items():
        kind = feature.WhichOneof("kind")
        length = len(getattr(feature, kind).value) if kind else 0
        present.append((name, _DTYPE_OF_LIST.get(kind or "", "none"), length))
    for name, steps in example.feature_lists.feature_list.items():
        kind = next(filter(None, (step.WhichOneof("kind") for step in steps.feature)), None)
        present.append((name, f"list of {_DTYPE_OF_LIST.get(kind or '', 'none')}", len(steps.feature)))
    for name, dtype, length in present:
        seen = features.get((name, dtype))
        if seen is None:
            seen = {"name": name, "dtype": dtype, "records": 0, "min_length": length, "max_length": length}
            features[name, dtype] = seen
        seen["records"] += 1
        seen["min_length"] = min(seen["min_length"], length)
        seen["max_length"] = max(seen["max_length"], length)
