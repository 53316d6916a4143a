"""What TensorFlow does to a model when it loads it: restore the variables, and then run the init op."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from tfproto import _wire
from tfproto.errors import DecodeError, UnsupportedError, UsageError
from tfproto.formats import checkpoints, models
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._finding._layout import node_name
from tfproto.formats.graphs import _restoring
from tfproto.formats.graphs._dataflow import Node, cannot_freeze
from tfproto.formats.graphs._inlining import Inliner
from tfproto.formats.graphs._restoring import Stored, Variable
from tfproto.pb.tensorflow import AssetFileDef, MetaGraphDef

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
_ASSET_COLLECTION = "saved_model_assets"


class LoadedState:
    """The values that a model's variables have once it is loaded, and the state that no constant can hold."""

    def __init__(self, model: models.Model, nodes: Mapping[str, Node], inliner: Inliner) -> None:
        def named(names: Iterable[str]) -> list[Node]:
            return [nodes[name] for name in map(node_name, names) if name in nodes]

        self._model = model
        meta_graph = model.meta_graph or MetaGraphDef()
        restore_op = meta_graph.saver_def.restore_op_name
        restoring = inliner.inline(named([restore_op]))
        initializing = inliner.inline(named(_init_ops(meta_graph)))

        self._restored = _restoring.restored_variables(restoring) if restore_op else None
        assigned = map(_restoring.assigned_variable, initializing)
        self._initialized = {variable.name for variable in assigned if variable}
        self._assets = set(named(_asset_tensors(meta_graph)))
        self._prepared = {*restoring, *initializing}

    def refuse_other_state(self, nodes: Iterable[Node]) -> None:
        """Refuse a node that works only once the model has been loaded. The variables are constants by now."""
        for node in nodes:
            if node in self._assets:
                raise cannot_freeze(
                    node, "it is the path of an asset, a file that a frozen graph cannot hold"
                )
            if node in self._prepared and "shared_name" in node.proto.attr:
                raise cannot_freeze(node, "it is a resource that needs initializing when the model is loaded")

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """Return the shape of a variable's value without reading it, and check that TensorFlow would restore it."""
        stored = self._stored(variable)
        info, dtype = self._checkpoint(variable).info(stored.key), _dtypes.stored(variable.dtype)
        shape = info.shape
        if stored.part:
            shape = tuple(len(range(size)[part]) for size, part in zip(shape, stored.part, strict=False))
        if stored.reshapes and variable.shape is not None and _size(variable.shape) == _size(shape):
            shape = tuple(size or 0 for size in variable.shape)
        has_dtype = info.dtype == dtype.name or stored.casts
        has_rank = len(stored.part) in (0, len(info.shape))
        if not (has_dtype and has_rank and _shapes.fits(shape, variable.shape)):
            raise DecodeError(
                f"variable {variable.name!r} is {dtype.name}{_shapes.spell(variable.shape)}, but the tensor "
                f"{stored.key!r} is {info.dtype}{_shapes.spell(info.shape)}; the checkpoint is not this model's"
            )
        return shape

    def value(self, variable: Variable) -> Array:
        shape, stored = self.shape(variable), self._stored(variable)
        value = self._checkpoint(variable).read(stored.key, stored.part or ...).reshape(shape)
        return value.astype(_dtypes.stored(variable.dtype).numpy) if stored.casts else value

    def _stored(self, variable: Variable) -> Stored:
        cannot = f"cannot freeze variable {variable.name!r}"
        if variable.name in self._initialized:
            raise UnsupportedError(
                f"{cannot}: the model's init op sets it, as for the path of an asset, so no checkpoint has its value"
            )
        if self._restored is None:  # For a graph without a saver, TensorFlow makes one that goes by name.
            stored = Stored(variable.node)
        elif variable.name in self._restored:
            stored = self._restored[variable.name]
        else:
            raise UnsupportedError(
                f"{cannot}: the model's saver leaves it out, so no checkpoint has its value"
            )
        if stored.key not in self._checkpoint(variable):
            raise DecodeError(f"{cannot}: the checkpoint lacks the tensor {stored.key!r}")
        return stored

    def _checkpoint(self, variable: Variable) -> checkpoints.Checkpoint:
        checkpoint = self._model.variables
        if not isinstance(checkpoint, checkpoints.Checkpoint):
            raise UsageError(
                f"cannot freeze variable {variable.name!r}: there is no checkpoint; "
                "freeze a SavedModel, or a .meta file that is beside its checkpoint"
            )
        return checkpoint


def _size(shape: Iterable[int | None]) -> int:
    return math.prod(-1 if size is None else size for size in shape)


def _init_ops(meta_graph: MetaGraphDef) -> list[str]:
    names: list[str] = []
    if _INIT_SIGNATURE in meta_graph.signature_def:
        names += [info.name for info in meta_graph.signature_def[_INIT_SIGNATURE].outputs.values()]
    for collection in _INIT_COLLECTIONS:
        if collection in meta_graph.collection_def:
            names += meta_graph.collection_def[collection].node_list.value
    return names


def _asset_tensors(meta_graph: MetaGraphDef) -> list[str]:
    assets = list(meta_graph.asset_file_def)
    if _ASSET_COLLECTION in meta_graph.collection_def:  # TensorFlow 1 lists them here.
        packed = meta_graph.collection_def[_ASSET_COLLECTION].any_list.value
        assets += [_wire.parse(AssetFileDef, each.value) for each in packed]
    return [asset.tensor_info.name for asset in assets]
