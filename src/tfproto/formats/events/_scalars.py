"""The scalars of event logs, as columns."""

from __future__ import annotations

import os
import re
import struct
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto import _wire
from tfproto._io import _files, _paths
from tfproto._wire import MAX_SIZE, _varint
from tfproto.errors import DecodeError, Error
from tfproto.formats._shared import _dtypes, _raw, _typed_fields
from tfproto.formats._shared._dtypes import Array
from tfproto.formats._shared._scanner import Batch
from tfproto.formats.events._logs import complete, log_files
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import DATA_CLASS_SCALAR, Event

# An event as writers encode it: its time, its step unless that is 0, and its summary.
_USUAL = re.compile(rb"\x09(.{8})(?:\x10([\x80-\xff]{0,8}[\x00-\x7f]))?(\x2a.{4,400})", re.DOTALL)
_FLOAT = struct.Struct("<f")
_DOUBLE = struct.Struct("<d")
_PROBE = b"\x11\x22\x33\x44"


def scalars(logdir: _files.Path, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every scalar in a folder of runs, or in one file, as columns that `pandas.DataFrame` takes.

    The columns are `run` (the file's folder within `logdir`, or "."), `tag`, `step`, `wall_time` and
    `value` (float64), in the order written. TF1's `simple_value` and TF2's tensors both count.
    """
    logdir = os.fspath(logdir)
    files = log_files(logdir)
    root = logdir if _paths.is_folder(logdir) else os.path.commonpath(list(map(os.path.dirname, files)))
    columns = _Columns()
    runs: list[str] = []
    scalar_tags: dict[str, set[str]] = defaultdict(set)
    for file in files:
        run = os.path.relpath(os.path.dirname(file) or ".", root or ".").replace(os.sep, "/")
        reader = _FileReader(columns, scalar_tags[run])
        for batch in complete(file, max_size):
            reader.add(batch)
        runs += [run] * (len(columns.tags) - len(runs))
    return {
        "run": _raw.objects(runs),
        "tag": _raw.objects(columns.tags),
        "step": _typed_fields.decode_varints(columns.steps),
        "wall_time": np.frombuffer(columns.times, "<f8"),
        "value": np.array(columns.values),
    }


class _Columns:
    def __init__(self) -> None:
        self.tags: list[str] = []
        self.steps = bytearray()  # As varints.
        self.times = bytearray()  # As little-endian doubles.
        self.values = array("d")


class _FileReader:
    """Adds the scalars of one file to the columns.

    A tag's summaries usually differ only in the four bytes of their value. Once protobuf has shown that
    changing those bytes changes the value and nothing else, such a summary is read without parsing it.
    """

    def __init__(self, columns: _Columns, scalar_tags: set[str]) -> None:
        self._columns = columns
        self._scalar_tags = scalar_tags
        self._templates: dict[bytes, str] = {}  # From a summary without its value, to its tag.
        self._from_end = 4  # Where the value starts in all of them.

    def add(self, batch: Batch) -> None:
        columns, templates = self._columns, self._templates
        tags, steps, times, values = columns.tags, columns.steps, columns.times, columns.values
        for number, match in enumerate(map(_USUAL.fullmatch, batch.records)):
            if match:
                time, step, summary = match.groups()
                start = len(summary) - self._from_end
                if start > 0 and (tag := templates.get(summary[:start] + summary[start + 4 :])):
                    tags.append(tag)
                    steps += step or b"\0"
                    times += time
                    values.extend(_FLOAT.unpack_from(summary, start))
                    continue
            try:
                event = _wire.parse(Event, batch.records[number])
                found = list(self._scalars_of(event))
            except DecodeError as error:
                raise batch.locate(error, number) from None
            for tag, value in found:
                tags.append(tag)
                steps += _varint.encode(event.step)
                times += _DOUBLE.pack(event.wall_time)
                values.append(value)
            if match and len(found) == 1 and len(templates) < 1 << 16:
                self._learn(summary, *found[0])

    def _learn(self, summary: bytes, tag: str, value: float) -> None:
        with np.errstate(over="ignore"):
            stored = np.array(value).astype("<f4").tobytes()
        start = len(summary) - self._from_end if self._templates else summary.rfind(stored)
        if start <= 0 or summary[start : start + 4] != stored or not set(stored).isdisjoint(_PROBE):
            return
        probe = summary[:start] + _PROBE + summary[start + 4 :]
        try:
            event = _wire.parse(Event, probe)
            only_summary = Event(summary=event.summary).SerializeToString() == probe
            found = [item.tag for item in event.summary.value] == [tag] and list(self._scalars_of(event))
        except DecodeError:
            return
        if only_summary and found == [(tag, *_FLOAT.unpack(_PROBE))]:
            self._from_end = len(summary) - start
            self._templates[summary[:start] + summary[start + 4 :]] = tag

    def _scalars_of(self, event: Event) -> Iterator[tuple[str, float]]:
        for item in event.summary.value:
            kind, tag = item.WhichOneof("value"), sys.intern(item.tag or item.node_name)
            if kind == "simple_value":
                yield tag, item.simple_value
            elif kind == "tensor":
                # Writers may give the metadata only with a tag's first value.
                plugin = item.metadata.plugin_data.plugin_name
                is_scalar = plugin == "scalars" or item.metadata.data_class == DATA_CLASS_SCALAR
                if is_scalar:
                    self._scalar_tags.add(tag)
                if is_scalar or (not plugin and tag in self._scalar_tags):
                    try:
                        yield tag, _number(item.tensor)
                    except Error as error:
                        raise DecodeError(f"scalar {tag!r}: {error.reason}") from None


def _number(tensor: Any) -> float:
    value = to_numpy(tensor, max_size=1024)
    if value.size != 1 or value.dtype.kind in "Oc":
        raise DecodeError(
            f"it is {_dtypes.of_numpy(value.dtype).name}{list(value.shape)}, not one real number"
        )
    return float(value.item())
