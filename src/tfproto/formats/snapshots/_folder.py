"""A snapshot's folder: its metadata, its spec, and the shards of its current run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import attrgetter
from typing import Any

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._io import _files, _streams
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, TruncatedError, UnsupportedError, UsageError, located
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._finding import _other_kinds
from tfproto.formats._finding._layout import SNAPSHOT_METADATA, SNAPSHOT_SPEC
from tfproto.formats.snapshots import _data_files, _structure
from tfproto.formats.snapshots._structure import Spec
from tfproto.pb.tensorflow import StructuredValue
from tfproto.pb.tensorflow.data.experimental import SnapshotMetadataRecord

_SHARD = re.compile(r"\d{8,}\.shard")
_FILE = re.compile(r"\d{8,}\.snapshot")


@dataclass(frozen=True)
class Shard:
    """A picklable iterable of some of a snapshot's elements.

    Attributes:
        files: Its data files, in order.
    """

    files: tuple[str, ...]
    _version: int
    _dtypes: tuple[int, ...]
    _spec: Any
    _max_size: int

    def __iter__(self) -> Iterator[Any]:
        specs: list[Spec] = list(_structure.leaves(self._spec))
        for path in self.files:
            index = 0
            for columns in _data_files.columns(Location(path), self._version, self._dtypes, self._max_size):
                count = len(columns[0])
                fitting = list(map(_fitting, columns, specs))
                good = min(fitting, default=count)
                if self._spec is None:
                    yield from zip(*columns, strict=True)
                else:
                    yield from islice(_structure.nested(self._spec, iter(columns), count), good)
                if good < count:
                    reason = f"a component is not the {specs[fitting.index(good)]} of the spec"
                    raise DecodeError(reason, path=path, index=index + good)
                index += count


def _fitting(values: list[Any], spec: Spec) -> int:
    """Return how many values, from the first, fit their spec."""
    if spec.dtype == "variant" and spec.kind in ("dense", "variant"):
        return len(values)
    if spec.kind == "dense":
        shapes = list(map(attrgetter("shape"), values))
        wrong = [shapes.index(shape) for shape in set(shapes) if not _shapes.fits(shape, spec.shape)]
    else:
        kinds = map(attrgetter("kind", "dtype", "ragged_rank"), map(_structure.spec_of, values))
        wrong = [n for n, kind in enumerate(kinds) if kind != (spec.kind, spec.dtype, spec.ragged_rank)]
    return min(wrong, default=len(values))


class Snapshot(Iterable[Any]):
    """The elements of a saved dataset, shard after shard. It can be iterated many times.

    Attributes:
        path: The folder that holds the metadata.
        metadata: The stored SnapshotMetadataRecord.
        spec: The structure of an element, with a `Spec` for each component. Where none is saved it is a tuple
            with only the dtypes, and for file version 0, None.
        shards: The `Shard`s, in order.
    """

    def __init__(self, path: AnyPath, *, max_size: int = MAX_SIZE) -> None:
        place = _locate(Location(path))
        self.path = place.text
        self.metadata = read_metadata(place / SNAPSHOT_METADATA)
        dtypes, spec_path = tuple(self.metadata.dtype), (place / SNAPSHOT_SPEC)
        with located(place / SNAPSHOT_METADATA):
            self.spec: Any = tuple(Spec(_dtypes.stored(dtype).name) for dtype in dtypes) or None
        saved = None
        if not spec_path.is_file():  # A save that was stopped midway has left it in the run.
            spec_path = place / self.metadata.run_id / SNAPSHOT_SPEC
        if spec_path.is_file():
            with located(spec_path):
                self.spec = saved = _structure.decode_spec(_message_files.load(spec_path, StructuredValue))
                if tuple(spec.stored_dtype for spec in _structure.leaves(saved)) != dtypes:
                    raise DecodeError(f"the spec does not have the dtypes that {SNAPSHOT_METADATA} lists")
        self.shards = [
            Shard(files, self.metadata.version, dtypes, saved, max_size)
            for files in self._shard_files(saved is not None)
        ]

    def _shard_files(self, is_counted: bool) -> list[tuple[str, ...]]:
        run = (Location(self.path) / self.metadata.run_id).absolute()
        # An object store has no empty folders, so there an empty dataset has no run. Only `Dataset.save` says
        # that it is empty: the other kinds list no elements, however many they have.
        is_empty = is_counted and not self.metadata.num_elements and run.is_remote
        if not is_empty and not run.is_folder():
            raise self._incomplete(f"its run folder {self.metadata.run_id} is missing, or cannot be listed")
        if self.metadata.version < 2:
            return [(file,) for file in self._numbered_files(run)]
        shards = sorted(filter(_SHARD.fullmatch, run.names()), key=lambda name: (len(name), name))
        return [self._numbered_files((run / shard), at_least=1) for shard in shards]

    def _numbered_files(self, folder: Location, at_least: int = 0) -> tuple[str, ...]:
        present = set(filter(_FILE.fullmatch, folder.names()))
        names = [f"{number:08d}.snapshot" for number in range(max(len(present), at_least))]
        for name in names:
            if name not in present:
                raise self._incomplete(f"{folder.name}/{name} is missing")
        return tuple((folder / name).text for name in names)

    def _incomplete(self, reason: str) -> TruncatedError:
        return TruncatedError(f"the snapshot is incomplete: {reason}", path=self.path)

    def __iter__(self) -> Iterator[Any]:
        count, listed = 0, self.metadata.num_elements
        for element in chain.from_iterable(self.shards):
            count += 1
            yield element
        if count < listed:
            raise self._incomplete(f"it has {count:,} of its {listed:,} elements")
        if listed and count != listed:
            raise DecodeError(
                f"the snapshot has {count:,} elements, but its metadata lists {listed:,}", path=self.path
            )

    def __repr__(self) -> str:
        return f"<Snapshot {self.path!r}, version {self.metadata.version}, {len(self.shards)} shards>"


def _locate(path: Location) -> Location:
    """Return the folder at a path if it holds a snapshot's metadata, or else the one child that does."""
    if path.name in (SNAPSHOT_METADATA, SNAPSHOT_SPEC) and path.is_file():
        return path.parent
    if (path / SNAPSHOT_METADATA).is_file():
        return path
    found = [name for name in path.names() if (path / name / SNAPSHOT_METADATA).is_file()]
    if len(found) > 1:
        raise UsageError(f"it has several snapshots; open one of: {', '.join(found)}", path=path)
    if not found:
        raise path.not_found(f"No {SNAPSHOT_METADATA}, so no snapshot or an incomplete one, in")
    return path / found[0]


def read_metadata(path: Location) -> SnapshotMetadataRecord:
    with _files.reading(path) as file:
        data = _streams.read_whole(file, MAX_SIZE)
        _message_files.refuse_placeholder(data)
        if re.match(rb"(element_spec|compression): ", data):
            raise UnsupportedError("a distributed snapshot, from the tf.data service, cannot be read")
        if data[1:8] == bytes(7) and data[0] == len(data) - 8:  # TensorFlow 1 wrote it after its length.
            data = data[8:]
        metadata = _wire.parse(SnapshotMetadataRecord, data)
    if not metadata.finalized:
        raise TruncatedError(
            "the snapshot is not finalized: it is still being written, or its writer stopped", path=path
        )
    if metadata.version not in (0, 1, 2):
        raise UnsupportedError(f"unknown snapshot version {metadata.version}", path=path)
    if not re.fullmatch(r"[\w-][\w.-]{0,200}", metadata.run_id) or (metadata.version and not metadata.dtype):
        raise DecodeError("the metadata has no valid run id, or no dtypes", path=path)
    return metadata


def open(path: AnyPath, *, max_size: int = MAX_SIZE) -> Snapshot:
    """Open a saved dataset. Its compression is found from its content.

        >>> from tfproto.formats import snapshots
        >>> snapshots.save("memory://demo/squares", ((n, n * n) for n in range(3)))
        3
        >>> [int(square) for _, square in snapshots.open("memory://demo/squares")]
        [0, 1, 4]

    Args:
        path: The folder that was given to `Dataset.save`, `Dataset.snapshot` or the legacy op, or one within it.
        max_size: The most bytes in one stored record.

    Raises:
        TruncatedError: The snapshot is not finalized, or files are missing.
        UsageError: The folder has several snapshots.
    """
    with _other_kinds.explained(path, _other_kinds.SNAPSHOT):
        return Snapshot(path, max_size=max_size)
