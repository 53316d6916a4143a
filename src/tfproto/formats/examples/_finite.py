"""Look for NaN and infinity in messages: Examples, those that hold some, and TensorProtos."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tfproto import _kernel, _wire
from tfproto._io._location import Location
from tfproto.errors import Error
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._reading import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.examples._columns import ONLY_FEATURES, Decoder, RowError
from tfproto.formats.examples._features import FLOATS
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import Example, SequenceExample, TensorProto

_RANKING_LIST = "tensorflow.serving.ExampleListWithContext"
_RUN = 1024


def can_check(cls: Any) -> bool:
    if cls is None:
        return False
    return cls in (Example, SequenceExample, TensorProto) or cls.DESCRIPTOR.full_name == _RANKING_LIST


def check_files(files: Iterable[Location], cls: Any, max_size: int, checking: Checking) -> None:
    """Report each feature of a dataset's TFRecord files once."""
    found = NonFinite()
    for file in files:
        with checking.caught(file.text):  # A record may parse as a tensor whose values cannot be read.
            for batch in _readable_batches(file, max_size):
                add_records(found, batch.records, cls, file, batch.first)
    checking.report(found)


def _readable_batches(file: Location, max_size: int) -> Iterator[Batch]:
    """Damage is for the check of the records to report."""
    with suppress(Error, OSError):
        yield from _record_runs.batches([file], report=lambda damage: None, max_size=max_size)


def add_records(found: NonFinite, records: list[bytes], cls: Any, path: object, first: int) -> None:
    # The class was told from the first records, and later ones may have feature lists too.
    cls = SequenceExample if cls is Example else cls
    for start in range(0, len(records), _RUN):
        run = records[start : start + _RUN]
        if cls is SequenceExample and _are_finite_examples(run):
            continue
        for index, record in enumerate(run, first + start):
            try:
                message = cls.FromString(record)
            except _wire.PARSE_ERRORS:
                continue
            add_message(found, message, path, index)


def add_message(
    found: NonFinite, message: Any, path: object, index: int | None = None, max_size: int = _wire.MAX_SIZE
) -> None:
    if isinstance(message, TensorProto):
        found.add("the tensor", to_numpy(message, max_size=max_size), path, index=index)
        return
    for subject, feature in _features_of(message):
        values = feature.float_list.value
        if not math.isfinite(sum(values)):  # No sum of finite float32s overflows a float64.
            found.add(subject, np.array(values), path, index=index)


def _are_finite_examples(records: list[bytes]) -> bool:
    """Clear the usual records at the kernel's speed. False means only that they need a closer look."""
    if not _kernel.loops:
        return False
    try:
        columns = Decoder(None, ONLY_FEATURES, arrow=True).decode(records)
    except RowError:
        return False
    return all(np.isfinite(column.values).all() for column in columns.values() if column.kind == FLOATS)


def _features_of(message: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(message, SequenceExample):
        maps = [message.context.feature]
        for name, steps in message.feature_lists.feature_list.items():
            for step in steps.feature:
                yield f"feature list {name!r}", step
    elif isinstance(message, Example):
        maps = [message.features.feature]
    else:
        maps = [example.features.feature for example in (message.context, *message.examples)]
    for features in maps:
        for name, feature in features.items():
            yield f"feature {name!r}", feature
