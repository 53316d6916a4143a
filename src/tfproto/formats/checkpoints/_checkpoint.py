"""One mapping of tensors by name over both versions of checkpoint."""

from __future__ import annotations

import functools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto._io._prefetch import ahead, fetched_once
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, Remedy, UsageError, located
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding import _other_kinds
from tfproto.formats._finding._layout import MAX_DEPTH
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH, TensorSet, is_partial
from tfproto.formats.checkpoints._objects import _model_graphs, _object_graph, _weights
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._roles import Roles
from tfproto.formats.checkpoints._objects._weights import Weights
from tfproto.formats.checkpoints._storage import _locate, _slices, _v1_files, _v2_reader
from tfproto.formats.checkpoints._storage._entries import Entry, Piece
from tfproto.formats.checkpoints._storage._slices import Box
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import BundleHeaderProto, MetaGraphDef, SavedTensorSliceMeta

_WORTH_A_THREAD = 1 << 16  # Elements. For fewer, handing over costs more than reading.
_WORTH_A_REQUEST = 1 << 20
_THREADS = 8


class Checkpoint(TensorSet):
    """A checkpoint's tensors by name. Each is read, and checked against its checksum, when it is asked for.

    Threads may share it, and it can be forked and pickled.

    For the slots of a partitioned variable, TensorFlow may store one slice under each name, such as
    `kernel/part_0/Adam`. The value of such a tensor is that slice, and `info` tells where in the whole it lies.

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
        super().__init__(self._store.names)
        self.header: BundleHeaderProto | SavedTensorSliceMeta = self._store.header
        self._closed = False

    def info(self, name: str) -> TensorInfo:
        """Describe a tensor without reading it."""
        store = self._store
        if (
            isinstance(store, _v2_reader.Bundle)
            and name in store.names
            and (described := store.describe(name))
        ):
            dtype, shape, size = described
            # Calling TensorInfo() would be half the cost of a listing.
            return tuple.__new__(TensorInfo, (name, dtype.name, shape, size, ()))
        return _info_of(name, self._entry(name))

    def read(self, name: str, index: Any = ...) -> Array:
        """Return `self[name][index]`, reading only the stored slices that it touches.

        The result is always an array, of rank 0 for a single element. Where only one slice of a tensor is
        stored, the index counts in the whole shape.
        """
        return self._read(name, self._entry(name), index)

    def rows(self, name: str, count: int | None) -> Array:
        """Return the first rows of a tensor, or with None all of it."""
        info = self.info(name)
        if info.shape and not is_partial(info):
            return self.read(name, slice(count))
        return super().rows(name, count)

    def _read(self, name: str, entry: Entry, index: Any = ...) -> Array:
        if index is ...:
            wanted, index_within = _box_of_value(name, entry), None
        else:
            wanted, index_within = _slices.select(index, entry.shape)
        store, dtype = self._store, entry.dtype
        try:
            pieces = self._pieces(entry, wanted)
            out = _raw.allocate(_slices.shape_of(wanted), dtype)
            for piece in pieces:
                if isinstance(store, _v2_reader.Bundle) and dtype.is_numeric and piece.box == wanted:
                    store.read_into(piece, dtype, out)
                    continue
                for part, values in store.runs(piece, dtype):  # All must be read for the checksum.
                    _slices.paste(out, wanted, part, values)
        except Error as error:
            raise self._about(name, error) from None
        return out if index_within is None else out[index_within]

    def _pieces(self, entry: Entry, wanted: Box) -> list[Piece]:
        """Return the pieces that hold a box, once it is known that they hold all of it and fit in their files."""
        self._require_open()
        dtype, shape, pieces = entry
        if len(pieces) != 1 or pieces[0].box != wanted:
            if all(wanted):
                _slices.check_cover(wanted, [piece.box for piece in pieces])
            if all(shape):  # An empty tensor has nothing to touch, but still has a checksum.
                pieces = [piece for piece in pieces if _slices.overlap(wanted, piece.box)]
        return [self._store.require(piece, dtype) for piece in pieces]

    def _require_open(self) -> None:
        if self._closed:
            raise ValueError("the checkpoint is closed")

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a tensor's values as flat runs, in row-major order. Its checksum is known only after the last.

        Numbers in a V2 checkpoint take a few megabytes at a time, unless they are partitioned along an inner axis.
        """
        entry = self._entry(name)
        wanted = _box_of_value(name, entry)
        is_cut_within_rows = any(piece.box[1:] != wanted[1:] for piece in entry.pieces)
        if is_cut_within_rows or not entry.dtype.is_numeric:
            yield self._read(name, entry).reshape(-1)
            return
        with located(self._place, f"tensor {name!r}"):
            pieces = self._pieces(entry, wanted)
            for piece in sorted(pieces, key=lambda piece: [extent.start for extent in piece.box]):
                for _, values in self._store.runs(piece, entry.dtype):
                    yield values

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read tensors into a dict, by default all of them. Large ones are read on several threads."""
        names = self._names_to_load(names)
        self._require_open()
        arrays = self._store.read_small(names) if isinstance(self._store, _v2_reader.Bundle) else {}
        if entries := {name: self._entry(name) for name in names if name not in arrays}:
            arrays |= self._read_on_threads(entries)
        return {name: arrays[name] for name in names}

    def _read_on_threads(self, entries: dict[str, Entry]) -> dict[str, Array]:
        def read_group(names: list[str]) -> dict[str, Array]:
            return {name: self._read(name, entries[name]) for name in names}

        arrays: dict[str, Array] = {}
        if self._place.is_remote:  # A pool would wait for a stalled server, even after Ctrl-C.
            large, small = _groups(entries, _WORTH_A_REQUEST)
            for group in ahead(read_group, [[], *large, *small], _THREADS):  # It does the first item alone.
                arrays |= group
            return arrays

        large, small = _groups(entries, _WORTH_A_THREAD)
        pool = ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1))
        try:
            under_way = pool.map(read_group, large)
            for (
                names
            ) in small:  # These hold the interpreter's lock, so threads would only take turns at them.
                arrays |= read_group(names)
            for group in under_way:
                arrays |= group
        finally:
            pool.shutdown(cancel_futures=True)
        return arrays

    def stored_name(self, name: str) -> str:
        """Return the key of a tensor, given that key, its path in the object graph or its name as a weight.

        Raises:
            UsageError: There is no such tensor. The message suggests near names.
        """
        if name in self:
            return name
        if self.object_graph is not None and name in self.object_graph:
            return self.object_graph[name]
        weights = self.weights()
        if name in weights:
            return weights.info(name).name
        raise UsageError(self._no_such_tensor(name))

    def remedies(self, name: str) -> list[Remedy]:
        """Return the arguments with which a conversion would have no need of a tensor that it cannot carry."""
        return [Remedy("weights", True, "for the weights alone")] if name in self.weights().left_out else []

    def weights(self, meta_graph: MetaGraphDef | None = None) -> Weights:
        """Return the model's weights, as a lazy mapping under the model's own names.

        Optimizer state, metrics, random-number state, counters and the object graph are left out.

        >>> from tfproto.formats import checkpoints
        >>> tensors = {"w": [1.0, 2.0], "w/Adam": [0.0, 0.0], "global_step": 7}
        >>> list(checkpoints.open(checkpoints.save("memory://trained/model", tensors)).weights())
        ['w']

        Args:
            meta_graph: The model's graph. By default that of its SavedModel or its .meta file, if any.

        Raises:
            DecodeError: The object graph or the model's graph is damaged.
        """
        return _weights.weights_of(self, self._roles(meta_graph))

    def _roles(self, meta_graph: MetaGraphDef | None = None) -> Roles:
        graphs = _model_graphs.graphs_of(self._place) if meta_graph is None else [meta_graph]
        with located(self._place):
            return Roles({key: self.info(key) for key in self}, self.object_graph, graphs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "object_graph"}

    @fetched_once
    def object_graph(self) -> ObjectGraph | None:
        """Readable paths to the tensors, or None if the checkpoint was saved by name."""
        if OBJECT_GRAPH not in self:
            return None
        stored = self[OBJECT_GRAPH]
        with located(self._place, f"tensor {OBJECT_GRAPH!r}"):
            return _object_graph.parse(stored, self)

    def _entry(self, name: str) -> Entry:
        if name not in self:
            raise KeyError(self._no_such_tensor(name))
        try:
            return self._store.entry(name)
        except Error as error:
            raise self._about(name, error) from None

    def _no_such_tensor(self, name: str) -> str:
        return f"no tensor {name!r} in {self._place}{self._suggestion(name)}"

    def _about(self, name: str, error: Error) -> Error:
        """What `located` does, without its cost for each of many small tensors."""
        error.reason = f"tensor {name!r}: {error.reason}"
        return error.at(self._place)

    def __getitem__(self, name: str) -> Array:
        self._require_open()
        small = self._store.read_if_small(name) if isinstance(self._store, _v2_reader.Bundle) else None
        return self.read(name) if small is None else small

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:  # Mapping's own would first work out a suggestion for the KeyError.
            return default
        return self[name]

    def close(self) -> None:
        self._closed = True
        self._store.close()

    def __repr__(self) -> str:
        return f"<Checkpoint {self._place!r}, version {self.version}, {len(self)} tensors>"


def _info_of(name: str, entry: Entry) -> TensorInfo:
    dtype, shape, pieces = entry
    boxes = [piece.box for piece in pieces]
    slices = () if boxes == [_slices.whole(shape)] else tuple(_slices.index_of(box)[:-1] for box in boxes)
    return TensorInfo(name, dtype.name, shape, dtype.nbytes(shape), slices)


def _box_of_value(name: str, entry: Entry) -> Box:
    """Return all of a tensor, or its one slice if TensorFlow meant to store no more."""
    whole = _slices.whole(entry.shape)
    if len(entry.pieces) == 1 and entry.pieces[0].box != whole and is_partial(_info_of(name, entry)):
        return entry.pieces[0].box
    return whole


def _groups(entries: dict[str, Entry], large_count: int) -> tuple[list[list[str]], list[list[str]]]:
    """Return each large tensor alone, largest first, and each shard's small ones in the order they are stored."""
    large: list[str] = []
    small_by_shard: dict[int, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        if math.prod(entry.shape) >= large_count or not entry.pieces:
            large.append(name)
        else:
            small_by_shard[entry.pieces[0].order[0]].append(name)
    large.sort(key=lambda name: -math.prod(entries[name].shape))
    for names in small_by_shard.values():
        names.sort(key=lambda name: entries[name].pieces[0].order)
    return [[name] for name in large], list(small_by_shard.values())


def open(path: AnyPath, *, max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH) -> Checkpoint:
    """Open a checkpoint of either version, without reading its tensors.

        >>> from tfproto.formats import checkpoints
        >>> prefix = checkpoints.save("memory://demo/opened/model", {"bias": [1, 2]})
        >>> with checkpoints.open(prefix) as checkpoint:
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
    with _other_kinds.explained(path, _other_kinds.CHECKPOINT):
        return Checkpoint(path, max_size=max_size, max_depth=max_depth)
