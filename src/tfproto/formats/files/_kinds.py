"""The one table of the kinds of file. A new kind needs a name in `Kind` and a row here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto.formats._recordio import _datasets
from tfproto.formats.files import (
    _bare_messages,
    _checkpoint_files,
    _event_files,
    _model_files,
    _npz,
    _parquet,
    _record_files,
    _safetensors,
    _snapshot_files,
    _tensor_sets,
)
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe
from tfproto.formats.files._tensor_sets import Selection, TensorSet

Test: TypeAlias = Callable[[Probe], Found | None]

MESSAGE_FORMATS = ("binary", "text", "json")
TENSOR_FORMATS = ("v2", "v1", "safetensors", "npz")


@dataclass(frozen=True, kw_only=True)
class Row:
    """What can be done with one kind of file. None stands for what cannot.

    Attributes:
        recognise: Tests a file's content. Every row's is tried before any row's `recognise_damaged`.
        recognise_damaged: Tests weaker evidence, the name included, for a file that is empty or starts badly.
        group: Gives the path that a file is listed under, together with all others that get the same.
        items: Iterates over its parsed messages, elements or rows.
        message: Loads the one message that it is.
        payloads: Iterates over its messages without parsing them.
        table: Iterates over its Arrow record batches.
        targets: The formats that it converts to. The first is the default.
    """

    recognise: Test | None = None
    recognise_damaged: Test | None = None
    group: Callable[[str], str | None] | None = None
    describe: Callable[[Found, Meter, str | None], dict[str, Any]]
    verify: Callable[[Found, Checking], None]
    items: Callable[[Found], Iterator[Any]] | None = None
    message: Callable[[Found], Message] | None = None
    payloads: Callable[[Found, Meter], Iterator[bytes]] | None = None
    table: Callable[[Found, Meter], Iterator[Any]] | None = None
    tensors: Callable[[Found, Selection], TensorSet] | None = None
    targets: tuple[str, ...] = ()


def _shard_set(file: str) -> str | None:
    pattern = _datasets.shard_set(Location(file))
    return pattern.text if pattern else None


def _tensors_of(found: Found) -> TensorSet:
    read = ROWS[found.kind].tensors
    assert read is not None
    return read(found, Selection())


def _list_tensors(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    with _tensors_of(found) as tensors:
        return {"tensors": _tensor_sets.listing(tensors), "metadata": tensors.metadata}


def _read_tensors(found: Found, checking: Checking) -> None:
    with _tensors_of(found) as tensors:
        checking.read_tensors(tensors, found.path)


# The order matters where two tests could pass: a log is also a record file, and a data file may hold anything.
ROWS: dict[Kind | None, Row] = {
    Kind.CHECKPOINT: Row(
        recognise=_checkpoint_files.recognise,
        recognise_damaged=_checkpoint_files.recognise_damaged,
        group=_checkpoint_files.prefix_of,
        describe=_checkpoint_files.describe,
        verify=_checkpoint_files.verify,
        tensors=_checkpoint_files.tensors,
        targets=TENSOR_FORMATS,
    ),
    Kind.SNAPSHOT: Row(
        recognise=_snapshot_files.recognise,
        group=lambda file: Location(file).parent.text or ".",
        describe=_snapshot_files.describe,
        verify=_snapshot_files.verify,
        items=_snapshot_files.items,
    ),
    Kind.EVENTS: Row(
        recognise=_event_files.recognise,
        recognise_damaged=_event_files.recognise_damaged,
        describe=_event_files.describe,
        verify=_record_files.verify,
        items=_event_files.items,
        payloads=_record_files.payloads,
        targets=("delimited", "tfrecord"),
    ),
    Kind.RECORDS: Row(
        recognise=_record_files.recognise,
        recognise_damaged=_record_files.recognise_damaged,
        group=_shard_set,
        describe=_record_files.describe,
        verify=_record_files.verify,
        items=_record_files.items,
        payloads=_record_files.payloads,
        targets=("delimited", "tfrecord", "parquet"),
    ),
    Kind.SAFETENSORS: Row(
        recognise=_safetensors.recognise,
        recognise_damaged=_safetensors.recognise_damaged,
        describe=_list_tensors,
        verify=_read_tensors,
        tensors=_safetensors.tensors,
        targets=TENSOR_FORMATS,
    ),
    Kind.NPZ: Row(
        recognise=_npz.recognise,
        recognise_damaged=_npz.recognise_damaged,
        describe=_list_tensors,
        verify=_npz.verify,
        tensors=_npz.tensors,
        targets=TENSOR_FORMATS,
    ),
    Kind.PARQUET: Row(
        recognise=_parquet.recognise,
        recognise_damaged=_parquet.recognise_damaged,
        group=_shard_set,
        describe=_parquet.describe,
        verify=_parquet.verify,
        items=_parquet.items,
        table=_parquet.arrow_batches,
        targets=("tfrecord",),
    ),
    Kind.MODEL: Row(
        recognise=_model_files.recognise,
        recognise_damaged=_model_files.recognise_damaged,
        group=_model_files.place_of,
        describe=_model_files.describe,
        verify=_model_files.verify,
        message=_model_files.whole_message,
        tensors=_model_files.tensors,
        targets=MESSAGE_FORMATS + TENSOR_FORMATS,
    ),
    Kind.MESSAGE: Row(
        recognise=_bare_messages.recognise,
        recognise_damaged=_bare_messages.recognise_damaged,
        describe=_bare_messages.describe,
        verify=_bare_messages.verify,
        message=_bare_messages.whole_message,
        targets=MESSAGE_FORMATS,
    ),
    Kind.DELIMITED: Row(
        describe=_record_files.describe,
        verify=_record_files.verify_stream,
        items=_record_files.items,
        payloads=_record_files.payloads,
        targets=("tfrecord", "delimited"),
    ),
    # `describe` and `verify` go through the contents of any folder, and this kind has nothing besides.
    Kind.FOLDER: Row(describe=lambda found, meter, tags: {}, verify=lambda found, checking: None),
}


def targets(kind: Kind | str | None = None) -> list[str]:
    """Return the formats that `convert` can write.

        >>> from tfproto.formats import files
        >>> files.targets("records")
        ['delimited', 'tfrecord', 'parquet']

    Args:
        kind: The kind of the source. By default, any.

    Raises:
        ValueError: There is no such kind.
    """
    rows = ROWS.values() if kind is None else [ROWS[Kind(kind)]]
    return list(dict.fromkeys(target for row in rows for target in row.targets))
