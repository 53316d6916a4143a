"""One Mapping over both checkpoint versions, and saving."""

from __future__ import annotations

import functools
import math
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import ahead, fetched_once
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, located
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import Partitions, TensorInfo, Tensors
from tfproto.formats._finding._layout import MAX_DEPTH
from tfproto.formats._saving import _commit
from tfproto.formats.checkpoints._editing import _model_guard
from tfproto.formats.checkpoints._objects import _object_graph, _weights
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._roles import Roles
from tfproto.formats.checkpoints._objects._weights import Weights
from tfproto.formats.checkpoints._storage import _locate, _slices, _v1_files, _v2_reader, _v2_writer
from tfproto.formats.checkpoints._storage._entries import Entry, Piece
from tfproto.formats.checkpoints._storage._slices import Box
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import BundleHeaderProto, MetaGraphDef, SavedTensorSliceMeta

_WORTH_A_THREAD = 1 << 16  # Elements. For fewer, handing over costs more than reading.
_WORTH_A_REQUEST = 1 << 20


class Checkpoint(Tensors, AbstractContextManager["Checkpoint"]):
    """A checkpoint's tensors by name. Each is read, and checked against its checksum, when it is asked for.

    Threads may share it, and it can be forked and pickled.

    Attributes:
        prefix: What `open` found: a V2 prefix, or a V1 file or pattern.
        version: 1 or 2.
        header: A BundleHeaderProto, or for version 1 the SavedTensorSliceMeta of all shards.
    """

    def __init__(self, path: AnyPath, *, max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH) -> None:
        self._place = _locate.locate(Location(path))
        self.prefix = self._place.text
        self.version = 2 if _locate.is_bundle(self._place) else 1
        self._store = (
            _v2_reader.Bundle(self._place, max_size, functools.partial(Decoder, max_size, max_depth))
            if self.version == 2
            else _v1_files.SliceFiles(_locate.v1_files(self._place), max_size)
        )
        self._index = self._store.names
        self.header: BundleHeaderProto | SavedTensorSliceMeta = self._store.header
        self._closed = False

    def info(self, name: str) -> TensorInfo:
        """Describe a tensor without reading it."""
        store = self._store
        if isinstance(store, _v2_reader.Bundle) and name in store.names and (found := store.describe(name)):
            # Calling TensorInfo() would be half the cost of a listing.
            return tuple.__new__(TensorInfo, (name, *found, ()))
        dtype, shape, pieces = self._entry(name)
        boxes = [piece.box for piece in pieces]
        slices = () if boxes == [_slices.whole(shape)] else tuple(_slices.index_of(box)[:-1] for box in boxes)
        return TensorInfo(name, dtype.name, shape, dtype.nbytes(shape), slices)

    def read(self, name: str, index: Any = ...) -> Array:
        """Return `self[name][index]`, reading only the stored slices that it touches.

        The result is always an array, of rank 0 for a single element.
        """
        return self._read(name, self._entry(name), index)

    def _read(self, name: str, entry: Entry, index: Any = ...) -> Array:
        dtype, shape, _ = entry
        wanted, rest = (_slices.whole(shape), ()) if index is ... else _slices.select(index, shape)
        try:
            pieces = self._pieces(entry, wanted)
            out = _raw.allocate(_slices.shape_of(wanted), dtype)
            for piece in pieces:
                if isinstance(self._store, _v2_reader.Bundle) and dtype.is_numeric and piece.box == wanted:
                    self._store.read_into(piece, dtype, out)
                    continue
                for part, values in self._store.runs(piece, dtype):  # All must be read for the checksum.
                    _slices.paste(out, wanted, part, values)
        except Error as error:
            raise self._about(name, error) from None
        return out if index is ... else out[rest]

    def _pieces(self, entry: Entry, wanted: Box) -> list[Piece]:
        """Return the pieces that hold a box, once it is known that they hold all of it and fit in their files."""
        if self._closed:
            raise ValueError("the checkpoint is closed")
        dtype, shape, pieces = entry
        if len(pieces) != 1 or pieces[0].box != wanted:
            if all(wanted):
                _slices.check_cover(wanted, [piece.box for piece in pieces])
            if all(shape):  # An empty tensor has nothing to touch, but still has a checksum.
                pieces = [piece for piece in pieces if _slices.overlap(wanted, piece.box)]
        return [self._store.require(piece, dtype) for piece in pieces]

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a tensor's values as flat runs, in row-major order. Its checksum is known only after the last.

        Numbers in a V2 checkpoint take a few megabytes at a time, unless they are partitioned along an inner axis.
        """
        entry = dtype, shape, pieces = self._entry(name)
        whole = _slices.whole(shape)
        if not dtype.is_numeric or any(piece.box[1:] != whole[1:] for piece in pieces):
            yield self._read(name, entry).reshape(-1)
            return
        with located(self._place, f"tensor {name!r}"):
            for piece in sorted(self._pieces(entry, whole), key=lambda piece: [r.start for r in piece.box]):
                yield from (values for _, values in self._store.runs(piece, dtype))

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read tensors, by default all of them, on several threads."""
        if isinstance(names, str):
            raise TypeError("names is a list of names; for one tensor, use checkpoint[name]")
        entries = {name: self._entry(name) for name in (self if names is None else names)}
        is_slow = self._place.is_remote
        found: dict[str, Array] = {}

        def read_all(group: list[str]) -> None:
            found.update((name, self._read(name, entries[name])) for name in group)

        large, small = _groups(entries, _WORTH_A_REQUEST if is_slow else _WORTH_A_THREAD)
        if is_slow:  # A pool would wait for a stalled server, even after Ctrl-C.
            deque(ahead(read_all, [[], *large, *small], 8), 0)
        else:
            pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
            try:  # Small local reads hold the interpreter's lock, so threads would only take turns at them.
                deque(chain(map(read_all, small), pool.map(read_all, large)), 0)
            finally:
                pool.shutdown(cancel_futures=True)
        return {name: found[name] for name in entries}

    def weights(self, meta_graph: MetaGraphDef | None = None) -> Weights:
        """Return the model's weights, as a lazy mapping under the model's own names.

        Optimizer state, metrics, random-number state, counters and the object graph are left out.

        >>> prefix = save("memory://trained/model", {"w": [1.0, 2.0], "w/Adam": [0.0, 0.0], "global_step": 7})
        >>> list(open(prefix).weights())
        ['w']

        Args:
            meta_graph: The model's graph. By default that of its SavedModel or its .meta file, if any.

        Raises:
            DecodeError: The object graph or the model's graph is damaged.
        """
        return _weights.weights_of(self, self._roles(meta_graph))

    def _roles(self, meta_graph: MetaGraphDef | None = None) -> Roles:
        graphs = _model_guard.graphs(self._place) if meta_graph is None else [meta_graph]
        with located(self._place):
            return Roles({key: self.info(key) for key in self}, self.object_graph, graphs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "object_graph"}

    @fetched_once
    def object_graph(self) -> ObjectGraph | None:
        """Readable paths to the tensors, or None if the checkpoint was saved by name."""
        if _object_graph.KEY not in self:
            return None
        stored = self[_object_graph.KEY]
        with located(self._place, f"tensor {_object_graph.KEY!r}"):
            return _object_graph.parse(stored, self)

    def _entry(self, name: str) -> Entry:
        if name not in self:
            raise KeyError(f"no tensor {name!r} in {self._place}{self._suggestion(name)}")
        try:
            return self._store.entry(name)
        except Error as error:
            raise self._about(name, error) from None

    def _about(self, name: str, error: Error) -> Error:
        """What `located` does, without its cost for each of many small tensors."""
        error.reason = f"tensor {name!r}: {error.reason}"
        return error.at(self._place)

    def __getitem__(self, name: str) -> Array:
        return self.read(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self.read(name) if name in self else default

    def close(self) -> None:
        self._closed = True
        self._store.close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Checkpoint {self._place!r}, version {self.version}, {len(self)} tensors>"


def _groups(entries: dict[str, Entry], large: int) -> tuple[list[list[str]], list[list[str]]]:
    """Return each large tensor alone, largest first, and each shard's small ones in the order they are stored."""
    alone, shards = [], defaultdict(list)
    for name, (_, shape, pieces) in entries.items():
        if math.prod(shape) >= large or not pieces:
            alone.append((-math.prod(shape), name))
        else:
            shards[pieces[0].order[0]].append((pieces[0].order, name))
    return [[name] for _, name in sorted(alone)], [
        [name for _, name in sorted(each)] for each in shards.values()
    ]


def open(path: AnyPath, *, max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH) -> Checkpoint:
    """Open a checkpoint of either version, without reading its tensors.

        >>> prefix = save("memory://demo/opened/model", {"bias": [1, 2]})
        >>> with open(prefix) as checkpoint:
        ...     checkpoint.info("bias").shape, checkpoint["bias"].tolist()
        ((2,), [1, 2])

    Args:
        path: A prefix; an .index, .data or .meta file; a V1 shard or pattern; a SavedModel; or a
            training folder. It may be a URL.
        max_size: The most bytes in one table block, and that the variants of one tensor may expand to.
            It does not limit V2 tensors.
        max_depth: How deeply variants may nest.

    Raises:
        FileNotFoundError: There is no checkpoint, or a V1 shard is missing.
        UsageError: The path fits several checkpoints.
        DecodeError: The index is damaged.
    """
    return Checkpoint(path, max_size=max_size, max_depth=max_depth)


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
        prefix: The start of the files' names. Missing folders are made.
        tensors: Names with anything that `tensors.from_numpy` takes.
        version: 2, or 1 for the format of TensorFlow before 1.0.
        max_shard_size: Start a new data file before this many bytes are passed. A tensor is never split.

    Raises:
        UnsupportedError: The version cannot hold one of the tensors.
        ExistsError: The checkpoint would hide the one in a folder of that name, or take a SavedModel's own name.
        UsageError: The tensors are not those that their object graph names, or that their SavedModel restores.
    """
    pairs = iter(tensors.items() if isinstance(tensors, Mapping) else tensors)
    return write(Location(prefix), pairs, version, max_shard_size, {})


def write(
    place: Location,
    pairs: Iterator[tuple[str, Any]],
    version: int,
    max_shard_size: int | None,
    partitions: Partitions,
) -> str:
    """The one place where checkpoints are written. A V1 file holds its tensors whole."""
    place = _locate.prefix_to_write(place)
    if version not in (1, 2):
        raise ValueError(f"version must be 1 or 2, not {version!r}")
    if max_shard_size is not None and (version == 1 or max_shard_size < 1):
        raise ValueError("max_shard_size must be positive, and is for version 2 only")
    arrays = _model_guard.guarded(place, version, pairs, partitions)
    if version == 2:
        _v2_writer.write(place, arrays, max_shard_size, partitions)
    else:
        _v1_files.write(place, arrays)
        with _commit.saving(place):
            if _locate.is_bundle(place):  # Every reader would take the old V2 checkpoint over the new one.
                for path in (place, place.parent):
                    path.sync()
                _v2_reader.index_path(place).remove()
                _v2_writer.remove_shards(place)
    return place.text
