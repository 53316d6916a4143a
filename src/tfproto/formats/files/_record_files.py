"""TFRecord files and delimited streams."""

from __future__ import annotations

import functools
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf.message import Message

import tfproto
from tfproto import _wire
from tfproto._facade import _delimited
from tfproto._io._location import Location
from tfproto._wire import _unknown, _varint
from tfproto.errors import DecodeError, Error, LimitError, without_secrets
from tfproto.formats import _recognise, records
from tfproto.formats._recordio import _datasets
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, LossWarning, UsageError, message_class
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe

_SAMPLE = 32
_SAMPLE_SIZE = 1 << 20
_LARGEST_SAMPLED = 1 << 28
_FEATURES_TAG = 0x0A
_FEATURE_LISTS = 2
_DTYPE_OF_LIST = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


def recognise(probe: Probe) -> Found | None:
    start = probe.record_start
    if not probe.head or start is None or not start.is_intact:
        return None
    return probe.holds(Kind.RECORDS, probe.given.message or guess_class(probe))


def recognise_damaged(probe: Probe) -> Found | None:
    if probe.head:
        fits = probe.record_start is not None or _datasets.has_record_name(Location(probe.path))
    else:
        fits = _datasets.is_shard_name(Location(probe.path))
    return probe.holds(Kind.RECORDS, probe.given.message or guess_class(probe)) if fits else None


def guess_class(probe: Probe) -> type[Message] | None:
    """Return the class of a file's records, if the first few are Examples or Serving's logged requests."""
    sample = _sample(probe)
    with suppress(DecodeError):
        if sample and all(map(_is_logged_request, sample)):
            return tfproto.PredictionLog
    try:
        parsed = [_wire.parse(tfproto.SequenceExample, record) for record in sample]
    except DecodeError:
        return None
    parts = [part for each in parsed for part in (each, each.context, each.feature_lists)]
    if any(map(_unknown.of, parts)) or not any(sample):
        return None
    return (
        tfproto.SequenceExample if any(each.HasField("feature_lists") for each in parsed) else tfproto.Example
    )


def _sample(probe: Probe) -> list[bytes]:
    sample = list(islice(probe.record_start.records(), _SAMPLE)) if probe.record_start else []
    if (
        len(sample) == _SAMPLE
        or not probe.record_start
        or len(probe.record_start.data) < _recognise.HEAD_SIZE
    ):
        return sample
    longer: list[bytes] = []
    reader: Any = records.read(probe.path, max_size=min(probe.given.max_size, _LARGEST_SAMPLED))
    with suppress(Error):
        for record in islice(reader, _SAMPLE):
            longer.append(record)
            if sum(map(len, longer)) > _SAMPLE_SIZE:
                break
    return max(longer, sample, key=len)


def _is_logged_request(record: bytes) -> bool:
    log = _wire.parse(tfproto.PredictionLog, record)
    kind = log.WhichOneof("log_type")
    if kind is None or not getattr(log, kind).ListFields():
        return False
    return not any(map(_unknown.of, [log, *_unknown.descendants(log)]))


def payloads(found: Found, meter: Meter) -> Iterator[bytes]:
    for file in found.files:
        with meter.reading(file) as source:
            if found.kind is Kind.DELIMITED:
                yield from _delimited.unparsed(source, found.max_size)
            else:
                yield from records.read(source, max_size=found.max_size)


def items(found: Found) -> Iterator[Message]:
    if found.message is None and next(payloads(found, Meter()), None) is None:
        return iter(())
    cls = message_class(found)
    if found.kind is Kind.DELIMITED:
        return tfproto.read_delimited(found.path, cls, max_size=found.max_size)
    messages = records.read(found.files, cls, max_size=found.max_size)
    return _warning_of_lists(messages, found.path) if cls is tfproto.Example else messages


def _warning_of_lists(examples: Iterator[Message], path: str) -> Iterator[Message]:
    """The class was told from the first records, and a SequenceExample with no lists is an Example on the wire."""
    for index, example in enumerate(examples):
        has_lists = any(field.field_number == _FEATURE_LISTS for field in _unknown.of(example))
        if has_lists:
            reason = (
                f"record {index:,} has feature lists, which an Example hides; pass message=SequenceExample"
            )
            warnings.warn(f"{without_secrets(path)}: {reason}", LossWarning, stacklevel=2)
        yield example
        if has_lists:
            break
    yield from examples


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


def verify(found: Found, checking: Checking) -> None:
    for file in found.files:
        read = functools.partial(records.read, M=found.message, max_size=found.max_size)
        with checking.caught(file):
            # Salvage would expand all of a record that is past the limit, so it is used only after damage.
            if Location(file).is_file():
                try:
                    with checking.meter.reading(file) as source:
                        deque(read(source), 0)
                    continue
                except DecodeError as error:
                    if isinstance(error, LimitError):
                        error.reason += "; the rest of the file was not read"
                        raise
            deque(read(file, on_error=checking.fault), 0)


def verify_stream(found: Found, checking: Checking) -> None:
    if found.message is None:
        deque(payloads(found, checking.meter), 0)
        return
    with checking.meter.reading(found.path) as source:
        deque(tfproto.read_delimited(source, found.message, max_size=found.max_size), 0)


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    has_features = found.message in (tfproto.Example, tfproto.SequenceExample)
    count = size = 0
    features: dict[tuple[str, str], dict[str, Any]] = {}
    for record in payloads(found, meter):
        if has_features:
            try:
                _count_features(_wire.parse(tfproto.SequenceExample, record), features)
            except DecodeError as error:
                raise error.at(found.path, index=count) from None
        count, size = count + 1, size + len(record)
    has_lists = any(dtype.startswith("list of") for _, dtype in features)
    cls = tfproto.SequenceExample if has_lists else found.message
    return {
        "type": cls.DESCRIPTOR.full_name if cls else None,
        "count": count,
        "bytes": size,
        "files": len(found.files),
        "features": [features[key] for key in sorted(features)],
    }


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
