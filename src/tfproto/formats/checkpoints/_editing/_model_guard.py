"""The model that a checkpoint belongs to, and the guard that keeps a save from harming one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from tfproto._io._location import Location
from tfproto.errors import DecodeError, ExistsError, UsageError
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._coercion import about, as_array
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import Partitions, TensorInfo
from tfproto.formats._finding import _message_classes
from tfproto.formats._finding._layout import MODEL_FILES, STATE, V1_SHARD, VARIABLES, graph_file, model_around
from tfproto.formats.checkpoints._objects import _object_graph, _saver
from tfproto.formats.checkpoints._objects._object_paths import Node, partners, paths_in, shortest_tree
from tfproto.pb.tensorflow import MetaGraphDef, SavedModel, SavedObject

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
    prefix: Location, version: int, tensors: Iterator[tuple[str, Any]], partitions: Partitions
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
    tensors: Iterator[tuple[str, Any]],
    partitions: Partitions,
) -> Iterator[tuple[str, Array, DType]]:
    """Yield arrays. Raise after the last, and so before anything is replaced, if TensorFlow could not restore them."""
    stored, graph = dict[str, TensorInfo](), None
    for name, value in tensors:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be str, not {type(name).__name__}")
        if name in stored:
            raise ValueError(f"the name {name!r} is given twice")
        if name[:1] in ("", "\0"):
            raise ValueError(f"{name!r} cannot name a tensor")
        with about(f"tensor {name!r}"):
            array, dtype = as_array(value)
        stored[name] = TensorInfo(name, dtype.name, array.shape, None, partitions.get(name, ()))
        if name == _object_graph.KEY:
            graph = array
        yield name, array, dtype
        del array, value  # Before the caller's iterator makes the next one.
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
    for meta_graph in meta_graphs:
        for wanted in _saver.restored(meta_graph):
            yield from _misfits(wanted, stored)
        yield from _of_objects(meta_graph.object_graph_def.nodes, stored, objects)
    for key in () if objects is None else objects.missing:
        yield f"the object graph names a tensor that is missing: {key!r}"


def _misfits(wanted: _saver.Wanted, stored: Mapping[str, TensorInfo]) -> Iterator[str]:
    key, dtype, shape, part = wanted
    if (info := stored.get(key)) is None:
        yield f"the graph restores {key!r}, which its variables lack"
    elif dtype not in (None, info.dtype) or not _shapes.fits(info.shape, shape):
        asked, found = (dtype or "") + _shapes.spell(shape), info.dtype + _shapes.spell(info.shape)
        yield f"the graph restores {key!r} as {asked}, and its variables have {found}"
    elif _UNCUT.match(info.dtype):
        whole = [f"0,{size}" for size in info.shape]
        extents = [
            full if each in ("", "-") else each
            for full, each in zip_longest(whole, part.split(":"), fillvalue="")
        ]
        held = [[f"{each.start},{each.stop - each.start}" for each in index] for index in info.slices]
        if whole and extents not in (held or [whole]):
            how = "in slices other than the stored ones" if part else "whole from slices"
            yield f"the graph restores {key!r} {how}, which TensorFlow cannot do for {info.dtype}"


def _of_objects(
    saved: Sequence[SavedObject], stored: Mapping[str, TensorInfo], objects: _object_graph.ObjectGraph | None
) -> Iterator[str]:
    """Python's loader uses no saver. It looks for each object of the model at the same path in the checkpoint."""
    for child in (child.node_id for node in saved for child in node.children):
        if not 0 <= child < len(saved):
            yield f"the model refers to a missing object {child}"
            return
    nodes = [] if objects is None else objects.nodes
    found = {number: nodes[partner] for number, partner in partners(saved, nodes).items()}
    for number, path in paths_in(shortest_tree(saved)).items() if saved else ():
        variable, node = saved[number].variable, found.get(number, Node())
        if (variable.dtype or saved[number].saveable_objects) and not (
            node.attributes or node.registered_saver.name
        ):
            yield f"the object graph of its variables has nothing for the model's object {str(path)!r}"
        for attribute in node.attributes:
            if variable.dtype and attribute.name == _object_graph.VARIABLE:
                dtype, shape = _dtypes.stored(variable.dtype).name, _shapes.partial(variable.shape)
                yield from _misfits(_saver.Wanted(attribute.checkpoint_key, dtype, shape), stored)
