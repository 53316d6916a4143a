"""Checkpoints of both versions, and their state files."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error
from tfproto.formats import _layout, _recognise, checkpoints
from tfproto.formats.files import _tensor_sets
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, UsageError
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe
from tfproto.formats.files._tensor_sets import Selection, Stored, TensorSet
from tfproto.pb.tensorflow import BundleHeaderProto


def recognise(probe: Probe) -> Found | None:
    if _layout.DATA_SUFFIX.search(probe.name):
        # A data file has no header. Without an index, train.data-00000-of-00002 may be a shard of records.
        index = Location(probe.path).with_name(_layout.DATA_SUFFIX.sub(_layout.INDEX, probe.name)).text
        fits = Location(index).is_file() or not (probe.record_start and probe.record_start.is_intact)
    elif probe.name == _layout.STATE and b"model_checkpoint_path" in probe.head:
        fits = probe.given.message is None or probe.is_listed
    else:
        fits = probe.tail.endswith(_layout.TABLE_MAGIC)
    return probe.holds(Kind.CHECKPOINT) if fits else None


def recognise_damaged(probe: Probe) -> Found | None:
    if probe.name == _layout.STATE and probe.given.message is None:
        fits = not probe.head or any(map(_layout.DATA_SUFFIX.search, probe.neighbours))
    elif probe.name.endswith(_layout.INDEX) and not _recognise.is_checkpoint_part(
        Location(probe.path), probe.head
    ):
        # Other tools keep an index beside each record file, under that file's name.
        if probe.is_listed and any(probe.head):
            return None  # If it is a checkpoint's after all, the data files lead to it.
        stem = probe.name.removesuffix(_layout.INDEX)
        others = [name for name in probe.neighbours if name.startswith(stem)]
        has_data = any(_layout.DATA_SUFFIX.match(name, len(stem)) for name in others)
        fits = has_data or not (others or any(probe.head))
    else:
        is_open = probe.given.message is None or probe.is_listed
        fits = is_open and _recognise.is_checkpoint_part(Location(probe.path), probe.head)
    return probe.holds(Kind.CHECKPOINT) if fits else None


def prefix_of(file: str) -> str:
    """Return the name under which a file and the others of its checkpoint are opened."""
    name = Location(file).name
    if name.endswith(_layout.INDEX) or _layout.DATA_SUFFIX.search(name):
        return Location(file).with_name(_layout.DATA_SUFFIX.sub("", name).removesuffix(_layout.INDEX)).text
    if name == _layout.STATE:
        with suppress(Error, OSError), checkpoints.open(file) as named:
            if (
                Location(Location(named.prefix).parent.text).relative_to(Location(Location(file).parent.text))
                == "."
            ):
                return Location(file).with_name(Location(named.prefix).name).text
    return Location(file).with_name(_layout.V1_SHARD.sub(r"-?????-of-\1", name)).text


def files_at(prefix: str) -> list[str]:
    """Return the files of any checkpoint that has a prefix, whether or not they make up a whole one."""
    own = (
        re.escape(_layout.V1_SHARD.sub("", Location(prefix).name)) + r"(\.index|(\.data)?-\d{5,}-of-\d{5,})?"
    )
    names = (name for name in Location(Location(prefix).parent.text).names() if re.fullmatch(own, name))
    return [
        file for file in (Location(prefix).with_name(name).text for name in names) if Location(file).is_file()
    ]


def opened(found: Found) -> checkpoints.Checkpoint:
    try:
        return checkpoints.open(found.path, max_size=found.max_size)
    except ValueError as error:
        if "several checkpoints" not in str(error):
            raise
        raise UsageError(str(error)) from None


def tensors(found: Found, selection: Selection) -> TensorSet:
    return selected(opened(found), selection)


def selected(checkpoint: checkpoints.Checkpoint, selection: Selection) -> TensorSet:
    return Stored(checkpoint.weights() if selection.weights else checkpoint, checkpoint)


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    with opened(found) as checkpoint:
        report = {
            "path": checkpoint.prefix,
            "version": checkpoint.version,
            "tensors": _tensor_sets.listing(Stored(checkpoint, checkpoint)),
            "parameters": None,
        }
        # The index can be listed without the object graph, which is in a data file.
        with suppress(Error, OSError):
            report["parameters"] = checkpoint.weights().parameter_count
        return report


def verify(found: Found, checking: Checking) -> None:
    with opened(found) as checkpoint:
        read_through(checkpoint, checking)
        unread = set(found.files).difference(_files_of(checkpoint))
    checking.skipped |= {
        file: "no index names it"
        for file in sorted(unread)
        if _layout.DATA_SUFFIX.search(Location(file).name)
    }


def read_through(checkpoint: checkpoints.Checkpoint, checking: Checking) -> None:
    prefix = checkpoint.prefix
    if Location(prefix).absolute().text in checking.prefixes:
        return
    checking.prefixes.add(Location(prefix).absolute().text)
    checking.files |= dict.fromkeys(_files_of(checkpoint))
    checking.read_tensors(Stored(checkpoint, checkpoint), prefix)
    with checking.caught(prefix):
        graph = checkpoint.object_graph
        if graph is not None:
            for key in graph.missing:
                checking.fault(
                    DecodeError(f"the object graph names a tensor that is missing: {key!r}", path=prefix)
                )


def _files_of(checkpoint: checkpoints.Checkpoint) -> list[str]:
    """Return the files that a checkpoint reads. An earlier save may have left others under its prefix."""
    name = Location(checkpoint.prefix).name
    if isinstance(checkpoint.header, BundleHeaderProto):
        count = checkpoint.header.num_shards
        own = re.escape(name) + rf"(\.index|\.data-\d+-of-{count:05d})"
    else:
        own = re.escape(name).replace(r"\?" * 5, r"\d{5}")
    return [file for file in files_at(checkpoint.prefix) if re.fullmatch(own, Location(file).name)]
