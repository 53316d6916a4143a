"""Group logs into runs, and tell which series each summary value belongs to, as TensorBoard does."""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfproto._io._location import AnyPath, Location
from tfproto.errors import Error
from tfproto.formats._recordio import _record_runs
from tfproto.formats._recordio._scanner import Batch
from tfproto.formats.events import _logs
from tfproto.pb.tensorflow import DATA_CLASS_SCALAR, Event

_KIND_OF_FIELD = {"simple_value": "scalar", "histo": "histogram", "image": "image", "audio": "audio"}
_KIND_OF_PLUGIN = {"scalars": "scalar", "histograms": "histogram", "images": "image"}
_TF1_SUFFIXES = {kind: re.compile(rf"/{kind}(/\d+)?\Z") for kind in ("image", "audio")}
_MOST_NAMED = 5


class OddValueWarning(UserWarning):
    """Values were left out because they are not of their tag's kind, as a vector is not a scalar."""


class Series(NamedTuple):
    run: str
    tag: str
    kind: str
    stored_tag: str


class Run:
    """The logs of one folder, which share what they say about their tags."""

    def __init__(self, name: str, max_size: int) -> None:
        self.name = name
        self._max_size = max_size
        self._first_kinds: dict[str, str] = {}  # In the log that is being read.
        self._earlier_kinds: dict[str, str] = {}
        self._is_tensorflows = False

    def batches(self, file: Location) -> Iterator[Batch]:
        # A restarted program may log another kind under a tag, and then says so once in its new log.
        self._earlier_kinds |= self._first_kinds
        self._first_kinds = {}
        for batch in _logs.whole_records(file, self._max_size):
            if batch.first == 0:
                self._is_tensorflows = _is_tensorflows(next(_record_runs.parsed(batch, Event)))
            yield batch

    def kind_of(self, value: Any) -> str | None:
        field, described = value.WhichOneof("value"), value.metadata
        tag = value.tag or value.node_name
        return self.kind(tag, field, described.plugin_data.plugin_name, described.data_class)

    def kind(self, tag: str, field: str | None, plugin: str, data_class: int) -> str | None:
        """Return the kind of a value that is stored in `field`, or None if nothing has told it yet."""
        if field in _KIND_OF_FIELD:
            kind = _KIND_OF_FIELD[field]
        elif data_class == DATA_CLASS_SCALAR:
            kind = "scalar"
        elif plugin:
            kind = _KIND_OF_PLUGIN.get(plugin, plugin)
        elif field == "tensor" and (known := self._first_kinds.get(tag) or self._earlier_kinds.get(tag)):
            kind = known  # TF1's FileWriter keeps the metadata only of a tag's first value, even if reopened.
        else:
            return None
        if field in ("simple_value", "tensor", None):
            self._first_kinds.setdefault(tag, kind)
        return kind

    def series_of(self, value: Any, kind: str | None) -> Series:
        return self.series(value.tag or value.node_name, value.WhichOneof("value"), kind)

    def series(self, stored_tag: str, field: str | None, kind: str | None) -> Series:
        # Programs choose among scalars by their stored tags, so those stay as they are.
        tag = stored_tag if kind == "scalar" else stored_tag.removesuffix(f"/{kind}_summary")
        # PyTorch uses these fields too and adds nothing, so there "train/image" is the user's own name.
        if field in _TF1_SUFFIXES and self._is_tensorflows:
            tag = _TF1_SUFFIXES[field].sub("", stored_tag)
        return Series(self.name, tag or stored_tag, kind or "tensor", stored_tag)


def _is_tensorflows(first: Event) -> bool:
    """Tell whether TensorFlow began a log. Before it gave its name there, it alone used a whole second."""
    writer = first.source_metadata.writer
    return writer.startswith("tensorflow.") if writer else first.wall_time.is_integer()


def logs_by_run(logdir: AnyPath, max_size: int) -> list[tuple[Run, Location]]:
    place, max_size = Location(logdir), operator.index(max_size)
    files = _logs.logs_at(place)
    root = place if place.is_folder() else _common_folder(files)
    names = [file.parent.relative_to(root) for file in files]
    runs = {name: Run(name, max_size) for name in names}
    return [(runs[name], file) for name, file in zip(names, files, strict=True)]


def _common_folder(files: list[Location]) -> Location:
    shared = set.intersection(*(set(_ancestors(file)) for file in files))
    return next(folder for folder in _ancestors(files[0]) if folder in shared)


def _ancestors(path: Location) -> Iterator[Location]:
    while (parent := path.parent) != path:
        yield (path := parent)


class LeftOut:
    """Gathers the odd values of one reading, for one warning at its end."""

    def __init__(self) -> None:
        self._count = 0
        self._first: dict[Series, str] = {}

    def add(self, series: Series, step: int, error: Error) -> None:
        self._count += 1
        if series not in self._first:
            place = f"{series.kind} {series.tag!r} of run {series.run!r} at step {step}"
            self._first[series] = f"{place}: {error.reason}"

    def warn(self) -> None:
        if self._count:
            reasons = list(self._first.values())
            if len(reasons) > _MOST_NAMED:
                reasons[_MOST_NAMED:] = [f"and under {len(reasons) - _MOST_NAMED:,} more tags"]
            count = "1 value" if self._count == 1 else f"{self._count:,} values"
            warnings.warn(f"left out {count}: {'; '.join(reasons)}", OddValueWarning, stacklevel=4)
