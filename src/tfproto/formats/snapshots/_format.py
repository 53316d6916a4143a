"""Saved datasets and snapshots, as a format."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfproto._io._location import Location
from tfproto.formats._finding._found import Found, places
from tfproto.formats._finding._layout import SNAPSHOT_METADATA, SNAPSHOT_SPEC
from tfproto.formats._finding._listing import File, Listing
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._finite import NonFinite
from tfproto.formats._protocol._format import Contents, Format, Job, Summary, folders_between
from tfproto.formats.snapshots._folder import Snapshot
from tfproto.formats.snapshots._structure import Sparse
from tfproto.formats.tensors import Ragged


class SnapshotFormat(Format):
    kind = "snapshot"

    def locate(self, file: File) -> Found | None:
        """TensorFlow finds these two files by name, and nothing in them marks them."""
        names = (SNAPSHOT_METADATA, SNAPSHOT_SPEC)
        if file.name not in names or (file.is_named and file.given.message):
            return None
        if file.is_named:
            return file.claim(self.kind)
        own = [file.listing.files[name] for name in names if name in file.listing.files]
        data = [each for run in file.listing.folders.values() for each in _data_files(run)]
        return file.claim(self.kind, None, own + data, file.listing.folder)

    def choose(self, contents: Contents) -> Found | None:
        """Dataset.snapshot makes a folder within the one that it is given."""
        if not contents.is_folder:
            return None
        found = self.among(contents.near) or self.among(contents.all)
        near = [each for each in found if len(folders_between(each, contents)) < 2]
        return replace(near[0], path=contents.given.path) if len(near) == 1 else None

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return iter(Snapshot(found.path, max_size=found.max_size))

    def describe(self, found: Found, job: Job) -> Summary:
        snapshot = Snapshot(found.path, max_size=found.max_size)
        return {
            "version": snapshot.metadata.version,
            "shards": len(snapshot.shards),
            "elements": snapshot.metadata.num_elements or None,
            "components": [
                {"path": name, "spec": str(spec)} for name, spec in _named_leaves(snapshot.spec, "element")
            ],
        }

    def verify(self, found: Found, checking: Checking) -> None:
        snapshot, before = Snapshot(found.path, max_size=found.max_size), len(checking.faults)
        current = {Location(file): file for shard in snapshot.shards for file in shard.files}
        listed = {file.absolute(): file.text for file in places(found) if file.name.endswith(".snapshot")}
        checking.files |= dict.fromkeys((current | listed).values())
        checking.skipped |= {
            name: "it is of another run" for file, name in listed.items() if file not in current
        }
        non_finite = NonFinite()
        with checking.caught(snapshot.path, found.files):
            for element in snapshot:
                if checking.finite:
                    _add_element(non_finite, element, snapshot.path)
        if len(checking.faults) > before:  # The first fault hid any in later shards.
            for shard in snapshot.shards:
                with checking.caught(snapshot.path):
                    deque(shard, 0)
        checking.report(non_finite)


def _add_element(non_finite: NonFinite, element: Any, path: str) -> None:
    for name, component in _named_leaves(element, "element"):
        values = component.values if isinstance(component, (Ragged, Sparse)) else component
        if isinstance(values, np.ndarray):
            non_finite.add(name, values, path)


def _data_files(run: Listing) -> list[File]:
    """Return the data files in a run's folder, unless that is a snapshot of its own."""
    if SNAPSHOT_METADATA in run.files:
        return []
    shards = [each for name, each in run.folders.items() if name.endswith(".shard")]
    return [file for each in (run, *shards) for file in each.wanted if file.name.endswith(".snapshot")]


def _named_leaves(structure: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each component of a spec or an element, with a name such as `element['x'][0]`."""
    if isinstance(structure, (dict, tuple)):
        for key in structure if isinstance(structure, dict) else range(len(structure)):
            yield from _named_leaves(structure[key], f"{name}[{key!r}]")
    elif structure is not None:
        yield name, structure
