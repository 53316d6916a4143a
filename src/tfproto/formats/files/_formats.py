"""The one list of the formats."""

from __future__ import annotations

import enum
from typing import Any

from tfproto.formats._interchange._npz import NpzFormat
from tfproto.formats._interchange._parquet import ParquetFormat
from tfproto.formats._interchange._safetensors import SafetensorsFormat
from tfproto.formats._protocol._format import Capability, Format, Writer
from tfproto.formats.checkpoints._format import CheckpointFormat
from tfproto.formats.events._format import EventFormat
from tfproto.formats.examples._format import ExampleFormat
from tfproto.formats.files._bare_messages import DelimitedFormat, MessageFormat
from tfproto.formats.files._json_lines import JsonLinesFormat
from tfproto.formats.models._format import ModelFormat
from tfproto.formats.snapshots._format import SnapshotFormat
from tfproto.formats.tfds._format import TfdsFormat

# A file goes to the first that claims it, and so does a folder. A data file may hold anything, a log is also a
# record file, and a message needs no more than to parse.
FORMATS: list[Format] = [
    ModelFormat(),
    CheckpointFormat(),
    SnapshotFormat(),
    TfdsFormat(),
    EventFormat(),
    ExampleFormat(),
    SafetensorsFormat(),
    NpzFormat(),
    ParquetFormat(),
    DelimitedFormat(),
    JsonLinesFormat(),
    MessageFormat(),
]

FOLDER = "folder"
"""The kind of a folder or pattern that has no one chief thing in it."""
BY_KIND = {format.kind: format for format in FORMATS}


class _Name(str, enum.Enum):
    __str__ = str.__str__


Kind: Any = _Name("Kind", {name.upper(): name for name in (*BY_KIND, FOLDER)}, module="tfproto.formats.files")  # type: ignore[call-overload]
Kind.__doc__ = (
    'The kinds of file, as an enum. Each is equal to its name, such as "records", which may stand for it.'
)


def writers_for(source: Format) -> list[Writer]:
    """Return the best writer of each target that a format converts to. The first is the usual one."""
    found: dict[str, Writer] = {}
    capability: Capability
    for capability in source.reads:
        for writer in (each for format in FORMATS for each in format.writers if each.takes == capability):
            found.setdefault(writer.name, writer)
    return sorted(found.values(), key=lambda writer: writer.name != source.usual_target)


def targets(kind: str | None = None) -> list[str]:
    """Return the formats that `convert` can write.

        >>> from tfproto.formats import files
        >>> files.targets("records")
        ['tfrecord', 'delimited', 'jsonl', 'parquet']

    Args:
        kind: The kind of the source. By default, any.

    Raises:
        ValueError: There is no such kind.
    """
    sources = [format for format in FORMATS if kind is None or format.kind == Kind(kind)]
    return list(dict.fromkeys(writer.name for source in sources for writer in writers_for(source)))
