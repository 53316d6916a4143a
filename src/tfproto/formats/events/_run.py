"""What a run's logs say about one another, which decides the series that each summary value belongs to."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tfproto.formats.events._summaries import may_be
from tfproto.pb.tensorflow import DATA_CLASS_SCALAR, Event

_KIND_OF_FIELD = {"simple_value": "scalar", "histo": "histogram", "image": "image", "audio": "audio"}
_KIND_OF_PLUGIN = {"scalars": "scalar", "histograms": "histogram", "images": "image"}
_TF1_SUFFIXES = {kind: re.compile(rf"/{kind}(/\d+)?\Z") for kind in ("image", "audio")}


class Label(NamedTuple):
    """What a value says of itself. `field` is the one that holds it, and `kind` is None if it states none."""

    tag: str
    field: str | None
    kind: str | None


def label_of(value: Any) -> Label:
    field = value.WhichOneof("value")
    kind = _KIND_OF_FIELD.get(field)
    if kind is None:
        described = value.metadata
        plugin = "scalars" if described.data_class == DATA_CLASS_SCALAR else described.plugin_data.plugin_name
        kind = _KIND_OF_PLUGIN.get(plugin, plugin) or None
    return Label(value.tag or value.node_name, field, kind)


class Series(NamedTuple):
    """The values of one kind that a run logs under one tag. `tag` is `stored_tag` without a writer's suffix."""

    run: str
    tag: str
    kind: str
    stored_tag: str

    @property
    def can_be_purged(self) -> bool:
        """Hyperparameters belong to no step, and TensorBoard still shows them after any restart."""
        return self.kind != "hparams"

    def __str__(self) -> str:
        return f"{self.kind} {self.tag!r} of run {self.run!r}"


class Run:
    """The logs of one folder, which are read in order."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._first_kinds: dict[str, str] = {}  # In the log that is being read.
        self._earlier_kinds: dict[str, str] = {}
        self._plain_scalars: dict[str, Series] = {}  # By tag, in the log that is being read.
        self._is_tensorflows = False

    def start_log(self, first: Event) -> None:
        # A restarted program may log another kind under a tag, and then says so once in its new log.
        self._earlier_kinds |= self._first_kinds
        self._first_kinds = {}
        self._plain_scalars = {}
        # Before TensorFlow gave its name here, it alone used a whole second.
        writer = first.source_metadata.writer
        self._is_tensorflows = writer.startswith("tensorflow.") if writer else first.wall_time.is_integer()

    def values_in(self, event: Event) -> list[tuple[Series, Any]]:
        """Return each summary value of the next event, with its series."""
        found = []
        for value in event.summary.value:
            # Most values are plain numbers, whose series follows from their tag alone.
            tag = value.tag if value.HasField("simple_value") else ""
            series = self._plain_scalars.get(tag) or self.series(label_of(value), value)
            if tag:
                self._plain_scalars[tag] = series
            found.append((series, value))
        return found

    def series(self, label: Label, value: Any) -> Series:
        stored_tag, field, kind = label
        if kind is None:
            kind = self._inherited_kind(label, value)
        elif field in ("simple_value", "tensor", None):
            self._first_kinds.setdefault(stored_tag, kind)
        if kind == "scalar":  # Programs choose among scalars by their stored tags, so those stay as they are.
            tag = stored_tag
        elif field in _TF1_SUFFIXES and self._is_tensorflows:
            # PyTorch uses these fields too and adds nothing, so there "train/image" is the user's own name.
            tag = _TF1_SUFFIXES[field].sub("", stored_tag)
        else:
            tag = stored_tag.removesuffix(f"/{kind}_summary")
        return Series(self.name, tag or stored_tag, kind, stored_tag)

    def _inherited_kind(self, label: Label, value: Any) -> str:
        """TF1's FileWriter keeps the metadata only of a tag's first value, even if reopened or given another kind."""
        kind = self._first_kinds.get(label.tag) or self._earlier_kinds.get(label.tag)
        return kind if kind and label.field == "tensor" and may_be(kind, value.tensor) else "tensor"

    def is_settled(self, label: Label) -> bool:
        """Tell whether nothing later in the log can give such a value another kind."""
        return label.kind is not None or label.tag in self._first_kinds
