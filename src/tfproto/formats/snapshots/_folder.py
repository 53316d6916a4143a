"""A snapshot's folder: its metadata, its spec, and the shards of its current run."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._io import _files, _paths, _streams
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, Error, TruncatedError, UnsupportedError
from tfproto.formats import records
from tfproto.formats._shared import _compression, _dtypes, _shapes
from tfproto.formats._shared._arrays import about, as_array
from tfproto.formats.snapshots import _data_files, _structure
from tfproto.formats.snapshots._structure import Sparse, Spec
from tfproto.formats.tensors import Ragged
from tfproto.pb.tensorflow import StructuredValue
from tfproto.pb.tensorflow.data.experimental import SnapshotMetadataRecord

METADATA = "snapshot.metadata"
SPEC = "dataset_spec.pb"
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
        pack = tuple if self._spec is None else _structure.packer(self._spec)
        specs: list[Spec] = list(_structure.leaves(self._spec))
        for path in self.files:
            elements = _data_files.elements(path, self._version, self._dtypes, self._max_size)
            for index, values in enumerate(elements):
                for spec, value in zip(specs, values, strict=False):
                    if not _fits(value, spec):
                        raise DecodeError(
                            f"a component is not the {spec} of the spec", path=path, index=index
                        )
                yield pack(iter(values))


def _fits(value: Any, spec: Spec) -> bool:
    if spec.dtype == "variant" and spec.kind in ("dense", "variant"):
        return True
    if spec.kind == "dense":
        return value.shape == spec.shape or _shapes.fits(value.shape, spec.shape)
    found = _structure.spec_of(value)
    return (found.kind, found.dtype, found.ragged_rank) == (spec.kind, spec.dtype, spec.ragged_rank)


class Snapshot(Iterable[Any]):
    """The elements of a saved dataset, shard after shard. It can be iterated many times.

    Attributes:
        path: The folder that holds the metadata.
        metadata: The stored SnapshotMetadataRecord.
        spec: The structure of an element, with a `Spec` for each component. Where none is saved it is a tuple
            with only the dtypes, and for file version 0, None.
        shards: The `Shard`s, in order.
    """

    def __init__(self, path: _files.Path, *, max_size: int = MAX_SIZE) -> None:
        self.path = _locate(os.fspath(path))
        self.metadata = _read_metadata(os.path.join(self.path, METADATA))
        dtypes, spec_path = tuple(self.metadata.dtype), os.path.join(self.path, SPEC)
        try:
            self.spec: Any = tuple(Spec(_dtypes.stored(dtype).name) for dtype in dtypes) or None
        except Error as error:
            raise error.at(os.path.join(self.path, METADATA)) from None
        saved = None
        if _paths.is_file(spec_path):
            try:
                self.spec = saved = _structure.decode_spec(_message_files.load(spec_path, StructuredValue))
                if tuple(spec.stored_dtype for spec in _structure.leaves(saved)) != dtypes:
                    raise DecodeError(f"the spec does not have the dtypes that {METADATA} lists")
            except Error as error:
                raise error.at(spec_path) from None
        self.shards = [
            Shard(files, self.metadata.version, dtypes, saved, max_size) for files in self._shard_files()
        ]

    def _shard_files(self) -> list[tuple[str, ...]]:
        run = _paths.absolute(os.path.join(self.path, self.metadata.run_id))
        # An object store has no empty folders, so there an empty dataset has no run.
        if not _paths.is_folder(run) and (self.metadata.num_elements or not _files.is_url(run)):
            raise self._incomplete(f"its run folder {self.metadata.run_id} is missing")
        if self.metadata.version < 2:
            return [(file,) for file in self._numbered_files(run)]
        shards = sorted(filter(_SHARD.fullmatch, _paths.names(run)), key=lambda name: (len(name), name))
        return [self._numbered_files(os.path.join(run, shard), at_least=1) for shard in shards]

    def _numbered_files(self, folder: str, at_least: int = 0) -> tuple[str, ...]:
        present = set(filter(_FILE.fullmatch, _paths.names(folder)))
        names = [f"{number:08d}.snapshot" for number in range(max(len(present), at_least))]
        for name in names:
            if name not in present:
                raise self._incomplete(f"{os.path.basename(folder)}/{name} is missing")
        return tuple(os.path.join(folder, name) for name in names)

    def _incomplete(self, reason: str) -> TruncatedError:
        return TruncatedError(f"the snapshot is incomplete: {reason}", path=self.path)

    def __iter__(self) -> Iterator[Any]:
        count, listed = 0, self.metadata.num_elements
        for shard in self.shards:
            for element in shard:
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


def candidates(path: str) -> list[str]:
    """Return the folder at a path if it holds a snapshot's metadata, or else those of its children that do."""
    if os.path.basename(path) in (METADATA, SPEC) and _paths.is_file(path):
        return [os.path.dirname(path)]
    if _paths.is_file(os.path.join(path, METADATA)):
        return [path]
    children = (os.path.join(path, name) for name in _paths.names(path))
    return [child for child in children if _paths.is_file(os.path.join(child, METADATA))]


def _locate(path: str) -> str:
    found = candidates(path)
    if len(found) > 1:
        raise ValueError(
            f"{path} has several snapshots; open one of: {', '.join(map(os.path.basename, found))}"
        )
    if not found:
        raise _files.not_found(path, f"No {METADATA}, so no snapshot or an incomplete one, in")
    return found[0]


def _read_metadata(path: str) -> SnapshotMetadataRecord:
    with _streams.reading(path) as file:
        data = _streams.read_whole(file, MAX_SIZE)
        _message_files.refuse_lfs_pointer(data)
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


def open(path: _files.Path, *, max_size: int = MAX_SIZE) -> Snapshot:
    """Open a saved dataset. Its compression is found from its content.

    Args:
        path: The folder that was given to `Dataset.save`, `Dataset.snapshot` or the legacy op, or one within it.
        max_size: The most bytes in one stored record.

    Raises:
        TruncatedError: The snapshot is not finalized, or files are missing.
        ValueError: The folder has several snapshots.
    """
    return Snapshot(path, max_size=max_size)


def save(
    path: _files.Path, elements: Iterable[Any], *, compression: str | None = None, spec: Any = None
) -> int:
    """Write elements as a folder that `tf.data.Dataset.load` reads, and return how many there were.

    Args:
        path: The folder. A dataset that is already there stays whole until the new one is complete.
        elements: Arrays, `Ragged`s and `Sparse`s, nested in tuples and dicts. As in tf.data, a list is an array.
        compression: None, "GZIP", "ZLIB" or "SNAPPY". `Dataset.load` must be given the same.
        spec: A structure of `Spec`, to which dense values are cast. By default it is worked out from the elements.
    """
    path, compression = os.fspath(path), _compression.named(compression)
    metadata = SnapshotMetadataRecord(
        run_id=str(int.from_bytes(os.urandom(8), "little")), version=2, finalized=True
    )
    run = os.path.join(path, metadata.run_id)
    shard = os.path.join(run, "00000000.shard")
    _paths.make_folder(shard)
    try:
        with records.Writer(os.path.join(shard, "00000000.snapshot"), compression=compression) as writer:
            spec, metadata.num_elements = _write_elements(writer, elements, spec)
        metadata.dtype.extend(leaf.stored_dtype for leaf in _structure.leaves(spec))
        metadata.creation_timestamp = time.time_ns() // 1000
        # Both are written in full before either is renamed, and the metadata, which names the run, goes last.
        with (
            _files.atomic_write(os.path.join(path, METADATA)) as last,
            _files.atomic_write(os.path.join(path, SPEC)) as first,
        ):
            first.write(_structure.encode_spec(spec).SerializeToString())
            last.write(metadata.SerializeToString())
            last.flush()
    except BaseException:
        _paths.remove_folder(run)
        raise
    return metadata.num_elements


def _write_elements(writer: records.Writer, elements: Iterable[Any], given: Any) -> tuple[Any, int]:
    structure, specs, count = given, list(_structure.leaves(given)), 0
    if not all(isinstance(spec, Spec) for spec in specs):
        raise TypeError("spec must be a structure of snapshots.Spec")
    if any(spec.kind == "variant" for spec in specs):
        raise UnsupportedError("optional, dataset and TensorArray components can be read, but not saved")
    for element in elements:
        with about(f"element {count}"):
            structure = element if structure is None else structure
            if _structure.outline(element) != _structure.outline(structure):
                raise ValueError("it is not nested as the earlier elements or the spec are")
            for number, value in enumerate(_structure.leaves(element)):
                if not isinstance(value, (Ragged, Sparse)):
                    value = as_array(value, None if given is None else specs[number].dtype)[0]
                found = _structure.spec_of(value)
                if number == len(specs):
                    specs.append(found)
                elif found != specs[number]:
                    wider = _structure.widened(specs[number], found)
                    if given is None:
                        specs[number] = wider
                    elif found.kind == "dense" and wider != specs[number]:
                        raise ValueError(f"a component is {found}, but the spec has {specs[number]}")
                writer.write(_structure.to_proto(value))
        count += 1
    if not specs:
        raise ValueError("a dataset needs one component or more; with no elements, pass spec=")
    return _structure.packer(structure)(iter(specs)), count
