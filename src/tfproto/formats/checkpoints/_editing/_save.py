"""Write tensors as a checkpoint, or as the safetensors or npz file that the target's name asks for."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from tfproto._io import _names
from tfproto._io._location import AnyPath, Location
from tfproto.errors import Remedy, UnsupportedError, UsageError, located
from tfproto.formats._arrays._info import Partitions
from tfproto.formats._interchange import _npz, _safetensors
from tfproto.formats._protocol._format import Job
from tfproto.formats._protocol._tensor_sets import TensorSet, is_partial
from tfproto.formats._saving import _commit
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._editing import _model_guard
from tfproto.formats.checkpoints._storage import _locate, _v1_files, _v2_reader, _v2_writer

CHECKPOINT = "checkpoint"
_FILE_WRITERS = {"safetensors": _safetensors.write, "npz": _npz.write}


def save(
    prefix: AnyPath,
    tensors: Mapping[str, Any] | Iterable[tuple[str, Any]],
    *,
    version: int = 2,
    max_shard_size: int | None = None,
) -> str:
    """Write a checkpoint, holding one tensor at a time, and return its prefix.

    However the save ends, the prefix opens as the whole old checkpoint or the whole new one.

        >>> save("memory://demo/saved/model", {"bias": [1.0, 2.0], "step": 7})
        'memory://demo/saved/model'

    Args:
        prefix: The start of the files' names. Missing folders are made. A name that ends in .safetensors or
            .npz gets one file of that format, which `files.open_tensors` reads.
        tensors: Names with anything that `tensors.from_numpy` takes.
        version: 2, or 1 for the format of TensorFlow before 1.0.
        max_shard_size: Start a new data file before this many bytes are passed. A tensor is never split.

    Raises:
        UnsupportedError: The format cannot hold one of the tensors.
        ExistsError: The checkpoint would hide the one in a folder of that name, or take a SavedModel's own name.
        UsageError: The name is that of another format, such as `model.h5`. Or the tensors are not those that
            their object graph names, or that their SavedModel needs.
    """
    target = Location(prefix)
    format = format_for(target, version, max_shard_size)
    if format == CHECKPOINT:
        pairs = tensors.items() if isinstance(tensors, Mapping) else tensors
        return write_checkpoint(target, pairs, version, max_shard_size, _partial_slots(tensors))
    if isinstance(tensors, Mapping):
        return write_file(target, format, tensors if isinstance(tensors, TensorSet) else TensorSet(tensors))
    # A file's header describes every tensor, so those of an iterator wait in a temporary checkpoint.
    with tempfile.TemporaryDirectory() as folder:
        temporary = write_checkpoint(Location(folder) / "tensors", tensors, 2, None, {})
        with Checkpoint(temporary) as waiting:
            return write_file(target, format, waiting)


def _partial_slots(tensors: object) -> Partitions:
    """Return the tensors of which a checkpoint has only one slice. They cannot be written whole, as others are."""
    if not isinstance(tensors, Checkpoint):
        return {}
    return {info.name: info for info in map(tensors.info, tensors) if is_partial(info)}


def format_for(target: Location, version: int | None, max_shard_size: int | None) -> str:
    """Return "checkpoint", "safetensors" or "npz", as the target's name says, or refuse the name."""
    if _names.format_of(target) not in (None, CHECKPOINT):
        _model_guard.check_prefix(target, 2)  # For a name such as saved_model.pb, its refusal says more.
    format = _names.format_to_write(target, CHECKPOINT, *_FILE_WRITERS)
    if format != CHECKPOINT and (version not in (None, 2) or max_shard_size is not None):
        reason = f"version and max_shard_size are for checkpoints, and this name means one {format} file"
        raise UsageError(reason, path=target)
    return format


def write_file(target: Location, format: str, tensors: TensorSet) -> str:
    """Write a safetensors or npz file, and return its path."""
    for name in tensors:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be str, not {type(name).__name__}")
    with located(target):
        _FILE_WRITERS[format](tensors, target, Job())
    return target.text


def write_checkpoint(
    target: Location,
    tensors: Iterable[tuple[str, Any]],
    version: int,
    max_shard_size: int | None,
    partitions: Partitions,
    *,
    strict: bool | None = None,
    source: Location | None = None,
) -> str:
    """Write a checkpoint, whatever its name says, and return its prefix. A V1 file holds its tensors whole.

    Every checkpoint is written here. `partitions`, `strict` and `source` are as for `_model_guard.guarded`.
    """
    prefix = _locate.prefix_to_write(target)
    if version not in (1, 2):
        raise ValueError(f"version must be 1 or 2, not {version!r}")
    if max_shard_size is not None and (version == 1 or max_shard_size < 1):
        raise ValueError("max_shard_size must be positive, and is for version 2 only")
    arrays = _model_guard.guarded(prefix, version, tensors, partitions, strict, source)
    if version == 2:
        _v2_writer.write(prefix, arrays, max_shard_size, partitions)
        return prefix.text

    for name, info in partitions.items():
        if is_partial(info):
            reason = f"tensor {name!r}: only one slice of it is stored, and a V1 file is written with whole tensors"
            raise UnsupportedError(reason, remedies=[Remedy("version", 2, "to write a V2 checkpoint")])
    if prefix.is_remote and _locate.is_bundle(prefix):
        prefix.storage.require_drafts(prefix)  # The V2 checkpoint has to be removed afterwards.
    _v1_files.write(prefix, arrays)
    with _commit.saving(prefix):
        if _locate.is_bundle(prefix):  # Every reader would take the old V2 checkpoint over the new one.
            prefix.sync()
            prefix.parent.sync()
            _v2_reader.index_path(prefix).remove()
            _v2_writer.remove_shards(prefix)
    return prefix.text
