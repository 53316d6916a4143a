"""Saved datasets and snapshots."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tfproto._io._location import Location
from tfproto.errors import Error
from tfproto.formats import _layout, snapshots
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, UsageError
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe


def recognise(probe: Probe) -> Found | None:
    """TensorFlow finds these two files by name, and nothing in them marks them."""
    fits = probe.name in (_layout.SNAPSHOT_METADATA, _layout.SNAPSHOT_SPEC)
    return probe.holds(Kind.SNAPSHOT) if fits and (probe.given.message is None or probe.is_listed) else None


def opened(found: Found) -> snapshots.Snapshot:
    try:
        return snapshots.open(found.path, max_size=found.max_size)
    except ValueError as error:
        if "several snapshots" not in str(error):
            raise
        raise UsageError(str(error)) from None


def data_files(folder: str) -> list[str]:
    """Return the data files of a snapshot's current run, as paths within its folder."""
    with suppress(Error, OSError):
        snapshot = snapshots.open(folder)
        root = Location(folder).absolute().text
        return [
            (Location(folder) / Location(file).relative_to(Location(root))).text
            for each in snapshot.shards
            for file in each.files
        ]
    return []


def items(found: Found) -> Iterator[Any]:
    return iter(opened(found))


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    snapshot = opened(found)
    return {
        "version": snapshot.metadata.version,
        "shards": len(snapshot.shards),
        "elements": snapshot.metadata.num_elements or None,
        "components": list(_components(snapshot.spec, "element")),
    }


def _components(spec: Any, path: str) -> Iterator[dict[str, str]]:
    if isinstance(spec, (dict, tuple)):
        for key in spec if isinstance(spec, dict) else range(len(spec)):
            yield from _components(spec[key], f"{path}[{key!r}]")
    elif spec is not None:
        yield {"path": path, "spec": str(spec)}


def verify(found: Found, checking: Checking) -> None:
    snapshot, before = opened(found), len(checking.faults)
    checking.files |= dict.fromkeys(data_files(snapshot.path))
    with checking.caught(snapshot.path):
        deque(snapshot, 0)
    if len(checking.faults) > before:  # The first fault hid any in later shards.
        for shard in snapshot.shards:
            with checking.caught(snapshot.path):
                deque(shard, 0)
