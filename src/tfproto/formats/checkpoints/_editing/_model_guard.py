"""Keep a save from harming a model, and from writing a checkpoint that TensorFlow cannot restore."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tfproto._io._location import Location
from tfproto.errors import DecodeError, ExistsError, Remedy, UsageError
from tfproto.formats._arrays._coercion import as_named_array
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._info import Partitions, TensorInfo
from tfproto.formats._finding._layout import STATE, VARIABLES, graph_file, model_around
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._objects import _graph_constants, _model_graphs, _object_graph
from tfproto.formats.checkpoints._storage import _locate
from tfproto.pb.tensorflow import MetaGraphDef


class _CopiedWeight(NamedTuple):
    """A weight that a SavedModel does not read, because its graph has the same values in a constant."""

    name: str
    constant: str
    values: Array


def check_prefix(prefix: Location, version: int) -> bool:
    """Refuse a prefix that would hide or replace a part of a model. Tell whether it is a SavedModel's own."""
    is_model_folder = graph_file(prefix) is not None
    if is_model_folder or (prefix / STATE).is_file():
        advised = prefix / (VARIABLES if is_model_folder else "NAME")
        reason = f"a checkpoint of this name would hide the one in the folder; save to {advised}"
        raise ExistsError(reason, path=prefix)
    model, inside = model_around(prefix)
    if model and (inside, version) != (VARIABLES, 2):
        reason = f"this name belongs to a SavedModel, whose only checkpoint is {VARIABLES}, of version 2"
        raise ExistsError(reason, path=prefix)
    return model is not None


def guarded(
    prefix: Location,
    version: int,
    tensors: Iterable[tuple[str, Any]],
    partitions: Partitions,
    strict: bool | None,
    source: Location | None = None,
) -> Iterator[tuple[str, Array, DType]]:
    """Check the prefix, and return the tensors as arrays, to be taken one at a time.

    The iterator raises before it ends, and so before anything is replaced, if the result would not work.

    Args:
        prefix: Where the checkpoint will be.
        version: 1 or 2.
        tensors: The caller's names and values.
        partitions: Those that will be stored in slices.
        strict: False lets a weight change although the graph has a copy of it. None if the caller cannot choose.
        source: The checkpoint that the tensors are an edit of.
    """
    meta_graphs = _model_graphs.graphs_of(prefix) if check_prefix(prefix, version) else []
    copied = {} if strict is False else _copied_weights(prefix, meta_graphs, source)

    def checked() -> Iterator[tuple[str, Array, DType]]:
        infos: dict[str, TensorInfo] = {}
        graph = None
        for name, value in tensors:
            _check_name(name, infos)
            array, dtype = as_named_array(name, value)
            infos[name] = partitions.get(name) or TensorInfo(name, dtype.name, array.shape, None, ())
            if name == OBJECT_GRAPH:
                graph = array
            if name in copied:
                _refuse_change(copied[name], array, prefix, strict)
            yield name, array, dtype
            del array, value  # Before the caller's iterator makes the next one.
        _check_restorable(prefix, meta_graphs, infos, graph)

    return checked()


def _check_name(name: object, earlier: dict[str, TensorInfo]) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a tensor's name must be str, not {type(name).__name__}")
    if name in earlier:
        raise ValueError(f"the name {name!r} is given twice")
    if name[:1] in ("", "\0"):
        raise ValueError(f"{name!r} cannot name a tensor")


def _check_restorable(
    prefix: Location, meta_graphs: list[MetaGraphDef], infos: dict[str, TensorInfo], graph: Array | None
) -> None:
    try:
        objects = None if graph is None else _object_graph.parse(graph, infos)
    except DecodeError as error:
        raise UsageError(f"TensorFlow could not read {OBJECT_GRAPH}: {error}", path=prefix) from None
    if problem := next(_model_graphs.restore_problems(meta_graphs, infos, objects), None):
        raise UsageError(
            f"TensorFlow could not load the result, because {problem}. checkpoints.edit changes values, "
            "and renames or drops tensors where no SavedModel needs them",
            path=prefix,
        )


def _copied_weights(
    prefix: Location, meta_graphs: list[MetaGraphDef], source: Location | None
) -> dict[str, _CopiedWeight]:
    """Return, by key, the weights of a SavedModel that its graphs have copies of.

    They are found among its present variables. A new model's folder has none yet, and perhaps no graph either,
    so there the model that is being edited stands in for it.
    """
    copied: dict[str, _CopiedWeight] = {}
    is_models_prefix = f"{prefix.parent.name}/{prefix.name}" == VARIABLES
    if source and is_models_prefix and not (meta_graphs and _locate.is_bundle(prefix)):
        prefix = source
        if not meta_graphs and model_around(source)[0]:
            meta_graphs = _model_graphs.graphs_of(source)
    if not meta_graphs:
        return copied
    # A save may be what mends variables that are missing or damaged.
    with suppress(FileNotFoundError, DecodeError), Checkpoint(prefix) as present:
        for meta_graph in meta_graphs:
            weights = present.weights(meta_graph)
            for name, constant in _graph_constants.copied_weights(weights, meta_graph).items():
                copied[weights.info(name).name] = _CopiedWeight(name, constant, weights[name])
    return copied


def _refuse_change(weight: _CopiedWeight, new: Array, prefix: Location, strict: bool | None) -> None:
    if new.tobytes() == weight.values.tobytes():
        return
    raise UsageError(
        f"changing {weight.name!r} would not change the model's results, because its graph computes with a copy "
        f"in the constant {weight.constant!r}. Export the model again with the new value, or freeze it and use "
        "graphs.set_constant",
        path=prefix,
        remedies=[Remedy("strict", False, "to change only the variable")] if strict else [],
    )
