"""The graphs of the model that a checkpoint belongs to, and whether TensorFlow can restore it into them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from tfproto._io._location import Location
from tfproto.errors import DecodeError
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding import _message_classes
from tfproto.formats._finding._layout import MODEL_FILES, V1_SHARD, VARIABLES, model_around
from tfproto.formats._protocol._tensor_sets import VARIABLE
from tfproto.formats.checkpoints._objects import _saver
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._object_paths import Node, partners, paths_in, shortest_tree
from tfproto.pb.tensorflow import MetaGraphDef, SavedModel, SavedObject

# TensorFlow restores these dtypes only in exactly the slices that were stored.
_NOT_RESLICED = re.compile("float16|float8|string|uint(16|32|64)|qu?int16")


def graphs_of(prefix: Location) -> list[MetaGraphDef]:
    """Return the graphs of the SavedModel whose variables are at a prefix, or that of its .meta file, if any."""
    file, inside = model_around(prefix)
    if file is None or inside != VARIABLES:
        file = prefix.with_name(V1_SHARD.sub("", prefix.name) + ".meta")
        if not file.is_file():
            return []
    cls = SavedModel if file.name in MODEL_FILES else MetaGraphDef
    message = _message_classes.load_any(file, [cls], ignore_unknown=True)
    if message is None:
        raise DecodeError(f"not a {cls.__name__}, so it cannot tell what its checkpoint holds", path=file)
    return list(message.meta_graphs) if cls is SavedModel else [message]


def restore_problems(
    meta_graphs: Iterable[MetaGraphDef], stored: Mapping[str, TensorInfo], objects: ObjectGraph | None
) -> Iterator[str]:
    """Yield each reason why TensorFlow cannot restore a checkpoint, given each tensor's dtype and shape."""
    for meta_graph in meta_graphs:
        for wanted in _saver.restored(meta_graph):
            yield from _problems_of_tensor(wanted, stored)
        yield from _problems_of_objects(meta_graph.object_graph_def.nodes, stored, objects)
    if objects is not None:
        for key in objects.missing:
            yield f"the object graph names a tensor that is missing: {key!r}"


def _problems_of_tensor(wanted: _saver.Wanted, stored: Mapping[str, TensorInfo]) -> Iterator[str]:
    info = stored.get(wanted.key)
    if info is None:
        yield f"the graph restores {wanted.key!r}, which its variables lack"
    elif wanted.dtype not in (None, info.dtype) or not _shapes.fits(info.shape, wanted.shape):
        asked = (wanted.dtype or "") + _shapes.spell(wanted.shape)
        present = info.dtype + _shapes.spell(info.shape)
        yield f"the graph restores {wanted.key!r} as {asked}, and its variables have {present}"
    elif _NOT_RESLICED.match(info.dtype) and info.shape and not _is_stored_slice(wanted.part, info):
        how = "in slices other than the stored ones" if wanted.part else "whole from slices"
        yield f"the graph restores {wanted.key!r} {how}, which TensorFlow cannot do for {info.dtype}"


def _is_stored_slice(part: str, info: TensorInfo) -> bool:
    """Tell whether a slice such as `0,2:-`, with a start and a length for each axis, was stored as one piece."""
    whole = [f"0,{size}" for size in info.shape]
    asked = []
    for whole_axis, extent in zip_longest(whole, part.split(":"), fillvalue=""):
        asked.append(whole_axis if extent in ("", "-") else extent)
    if not info.slices:
        return asked == whole
    return any(asked == [f"{each.start},{each.stop - each.start}" for each in index] for index in info.slices)


def _problems_of_objects(
    saved: Sequence[SavedObject], stored: Mapping[str, TensorInfo], objects: ObjectGraph | None
) -> Iterator[str]:
    """Python's loader uses no saver. It looks for each object of the model at the same path in the checkpoint."""
    if not saved:
        return
    for saved_object in saved:
        for child in saved_object.children:
            if not 0 <= child.node_id < len(saved):
                yield f"the model refers to a missing object {child.node_id}"
                return
    nodes = [] if objects is None else objects.nodes
    partner_of = partners(saved, nodes)
    for number, path in paths_in(shortest_tree(saved)).items():
        variable = saved[number].variable
        node = nodes[partner_of[number]] if number in partner_of else Node()
        needs_values = variable.dtype or saved[number].saveable_objects
        if needs_values and not (node.attributes or node.registered_saver.name):
            yield f"the object graph of its variables has nothing for the model's object {str(path)!r}"
        for attribute in node.attributes:
            if variable.dtype and attribute.name == VARIABLE:
                dtype, shape = _dtypes.stored(variable.dtype).name, _shapes.partial(variable.shape)
                yield from _problems_of_tensor(_saver.Wanted(attribute.checkpoint_key, dtype, shape), stored)
