"""The model that a checkpoint belongs to, and the guard that keeps a save from harming one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from tfproto._io._location import Location
from tfproto.errors import DecodeError, ExistsError, UsageError
from tfproto.formats import _message_classes, _saver
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import Partitions, TensorInfo
from tfproto.formats._layout import MODEL_FILES, STATE, V1_SHARD, VARIABLES, graph_file, model_around
from tfproto.formats.checkpoints import _object_graph
from tfproto.pb.tensorflow import MetaGraphDef, SavedModel

_UNCUT = re.compile("float16|float8|string|uint(16|32|64)|qu?int16")


def graphs(prefix: Location) -> list[MetaGraphDef]:
    """Return the graphs of the SavedModel whose variables are at a prefix, or that of its .meta file, if any."""
    file, inside = model_around(prefix)
    if file is None or inside != VARIABLES:
        file = prefix.with_name(V1_SHARD.sub("", prefix.name) + ".meta")
        if not file.is_file():
            return []
    cls = SavedModel if file.name in MODEL_FILES else MetaGraphDef
    found = _message_classes.load_any(file, [cls], ignore_unknown=True)
    if found is None:
        raise DecodeError(f"not a {cls.__name__}, so it cannot tell what its checkpoint holds", path=file)
    return list(found.meta_graphs) if cls is SavedModel else [found]


def guarded(
    prefix: Location, version: int, tensors: Iterator[tuple[str, Array, DType]], partitions: Partitions
) -> Iterator[tuple[str, Array, DType]]:
    """Refuse a prefix that would hide or replace a part of a model, and pass tensors on through `_restorable`."""
    if graph_file(prefix) or (prefix / STATE).is_file():
        inside = "variables/variables" if graph_file(prefix) else "NAME"
        reason = f"a checkpoint of this name would hide the one in the folder; save to {prefix / inside}"
        raise ExistsError(reason, path=prefix)
    model, inside = model_around(prefix)
    if model and (inside, version) != (VARIABLES, 2):
        reason = f"this name belongs to a SavedModel, whose only checkpoint is {VARIABLES}, of version 2"
        raise ExistsError(reason, path=prefix)
    return _restorable(prefix, graphs(prefix) if model else [], tensors, partitions)


def _restorable(
    prefix: Location,
    meta_graphs: list[MetaGraphDef],
    tensors: Iterator[tuple[str, Array, DType]],
    partitions: Partitions,
) -> Iterator[tuple[str, Array, DType]]:
    """Raise after the last tensor, and so before anything is replaced, if TensorFlow could not restore them."""
    stored, graph = {}, None
    for name, array, dtype in tensors:
        stored[name] = TensorInfo(name, dtype.name, array.shape, None, partitions.get(name, ()))
        if name == _object_graph.KEY:
            graph = array
        yield name, array, dtype
        del array  # Before the caller's iterator makes the next one.
    try:
        objects = None if graph is None else _object_graph.parse(graph, stored)
    except DecodeError as error:
        raise UsageError(f"TensorFlow could not read {_object_graph.KEY}: {error}", path=prefix) from None
    for problem in problems(meta_graphs, stored, objects):
        raise UsageError(
            f"TensorFlow could not load the result, because {problem}. checkpoints.edit changes values, "
            "and renames or drops tensors where no SavedModel needs them",
            path=prefix,
        )


def problems(
    meta_graphs: Iterable[MetaGraphDef],
    stored: Mapping[str, TensorInfo],
    objects: _object_graph.ObjectGraph | None,
) -> Iterator[str]:
    """Yield each reason why TensorFlow cannot restore a checkpoint, given each tensor's dtype and shape."""
    wanted = {pair: None for meta_graph in meta_graphs for pair in _saver.restored(meta_graph).items()}
    nodes, missing = (objects.nodes, objects.missing) if objects is not None else ([], [])
    named = {each.checkpoint_key for node in nodes for each in node.attributes}
    for key, (dtype, shape, is_sliced) in wanted:
        if (info := stored.get(key)) is None:
            yield f"the graph restores {key!r}, which its variables lack"
        elif dtype not in (None, info.dtype) or not _shapes.fits(info.shape, shape):
            asked, found = (dtype or "") + _shapes.spell(shape), info.dtype + _shapes.spell(info.shape)
            yield f"the graph restores {key!r} as {asked}, and its variables have {found}"
        elif is_sliced and not info.slices and _UNCUT.match(info.dtype):
            yield f"the graph restores {key!r} in slices, which TensorFlow cannot cut from a whole {info.dtype}"
        elif objects is not None and key not in named and key.endswith(_object_graph.VARIABLE):
            yield f"the graph restores {key!r}, which the object graph of its variables does not name"
    for key in missing:
        yield f"the object graph names a tensor that is missing: {key!r}"
