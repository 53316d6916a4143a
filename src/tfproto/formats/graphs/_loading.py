"""What TensorFlow does to a model when it loads it: restore the variables, and then run the init op."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfproto import _wire
from tfproto.errors import DecodeError, UnsupportedError, UsageError
from tfproto.formats import checkpoints, models
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._finding._layout import node_name
from tfproto.formats._protocol._tensor_sets import VARIABLE
from tfproto.formats.checkpoints._objects import _object_paths, _saver
from tfproto.formats.graphs._dataflow import Node, Variable, cannot_freeze, needed_nodes, variable_of
from tfproto.formats.graphs._inlining import Inliner
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.ops._graphs import CALLS
from tfproto.pb.tensorflow import DT_RESOURCE, AssetFileDef, MetaGraphDef

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
_ASSET_COLLECTION = "saved_model_assets"


class _Stored(NamedTuple):
    """Where a variable's value is in the checkpoint."""

    key: str
    part: tuple[slice, ...] = ()
    """For a partition of a larger variable: its range on each axis."""


class LoadedState:
    """The values that a model's variables have once it is loaded, and the state that no constant can hold."""

    def __init__(self, model: models.Model, nodes: Mapping[str, Node], inliner: Inliner) -> None:
        def named(names: Iterable[str]) -> list[Node]:
            return [nodes[name] for name in map(node_name, names) if name in nodes]

        self._model = model
        self._meta_graph = meta_graph = model.meta_graph or MetaGraphDef()
        self._restored: dict[str, _Stored] = {}
        for wanted in _saver.restored(meta_graph):
            if wanted.variable in nodes:
                variable = variable_of(nodes[wanted.variable])
                self._restored[variable.name] = _Stored(wanted.key, _slices(wanted.part))

        initializing = inliner.inline(named(_init_ops(meta_graph)))
        self._initialized = _assigned_by(initializing)
        self._assets = set(named(_asset_tensors(meta_graph)))
        self._prepared = {*initializing, *needed_nodes(named([meta_graph.saver_def.restore_op_name]))}

    def refuse_other_state(self, nodes: Iterable[Node], definitions: Definitions) -> None:
        """Refuse a node that works only once the model has been loaded. The variables are constants by now."""
        for node in nodes:
            if node in self._assets:
                raise cannot_freeze(
                    node, "it is the path of an asset, a file that a frozen graph cannot hold"
                )
            if node in self._prepared and _is_resource(node, definitions):
                raise cannot_freeze(node, "it is a resource that needs initializing when the model is loaded")

    def shape(self, variable: Variable) -> tuple[int, ...]:
        """Return the shape of a variable's value without reading it, and check that TensorFlow would restore it."""
        stored = self._stored(variable)
        info, dtype = self._checkpoint(variable).info(stored.key), _dtypes.stored(variable.dtype)
        shape = info.shape
        if stored.part:
            shape = tuple(len(range(size)[part]) for size, part in zip(shape, stored.part, strict=False))
        has_rank = len(stored.part) in (0, len(info.shape))
        if not (info.dtype == dtype.name and has_rank and _shapes.fits(shape, variable.shape)):
            raise DecodeError(
                f"variable {variable.name!r} is {dtype.name}{_shapes.spell(variable.shape)}, but the tensor "
                f"{stored.key!r} is {info.dtype}{_shapes.spell(info.shape)}; is it this model's checkpoint?"
            )
        return shape

    def value(self, variable: Variable) -> Array:
        self.shape(variable)  # For its check.
        stored = self._stored(variable)
        return self._checkpoint(variable).read(stored.key, stored.part or ...)

    def _stored(self, variable: Variable) -> _Stored:
        cannot = f"cannot freeze variable {variable.name!r}"
        checkpoint = self._checkpoint(variable)
        if variable.name in self._initialized:
            raise UnsupportedError(
                f"{cannot}: the model's init op sets it, as for the path of an asset, so no checkpoint has its value"
            )
        if variable.name in self._restored:
            stored = self._restored[variable.name]
        elif not self._meta_graph.saver_def.restore_op_name:
            # For a graph without a saver, TensorFlow makes one that goes by the nodes' names.
            stored = _Stored(variable.node)
        elif variable.node in self._keys_of_captured:
            stored = _Stored(self._keys_of_captured[variable.node])
        else:
            raise UnsupportedError(f"{cannot}: the model's saver does not restore it from one stored tensor")
        if stored.key not in checkpoint:
            raise DecodeError(f"{cannot}: the checkpoint lacks the tensor {stored.key!r}")
        return stored

    @functools.cached_property
    def _keys_of_captured(self) -> dict[str, str]:
        """By node, the keys of the variables that the signatures capture, as `tf.saved_model.load` finds them.

        If a model of Keras 3 is given to `tf.saved_model.save`, its saver restores copies of those variables.
        """
        checkpoint, objects = self._model.variables, self._meta_graph.object_graph_def
        if not isinstance(checkpoint, checkpoints.Checkpoint) or checkpoint.object_graph is None:
            return {}
        stored_objects = checkpoint.object_graph.nodes
        keys_by_object = {}
        for stored, saved in _object_paths.partners(stored_objects, objects.nodes).items():
            for attribute in stored_objects[stored].attributes:
                if attribute.name == VARIABLE:
                    keys_by_object[saved] = attribute.checkpoint_key

        keys = {}
        for node in self._model.graph.node:
            function = node.attr["f"].func.name if node.op in CALLS and "f" in node.attr else ""
            if function in objects.concrete_functions:
                captured = objects.concrete_functions[function].bound_inputs
                inputs = [name for name in node.input if not name.startswith("^")]
                # What a function captures comes after its own arguments.
                for name, number in zip(reversed(inputs), reversed(captured), strict=False):
                    if number in keys_by_object:
                        keys[node_name(name)] = keys_by_object[number]
        return keys

    def _checkpoint(self, variable: Variable) -> checkpoints.Checkpoint:
        checkpoint = self._model.variables
        if not isinstance(checkpoint, checkpoints.Checkpoint):
            raise UsageError(
                f"cannot freeze variable {variable.name!r}: there is no checkpoint; "
                "freeze a SavedModel, or a .meta file that is beside its checkpoint"
            )
        return checkpoint


def _is_resource(node: Node, definitions: Definitions) -> bool:
    """Tell whether a node stands for state, such as a table. An anonymous one has no shared name, only a handle."""
    if "shared_name" in node.proto.attr:
        return True
    op = definitions.op(node.op)
    if op is None:
        return False
    may_be_shared = any(attr.name == "shared_name" for attr in op.attr)
    return may_be_shared or any(output.type == DT_RESOURCE for output in op.output_arg)


def _assigned_by(nodes: Iterable[Node]) -> set[str]:
    """Return the names of the variables that some nodes assign. The nodes are in order."""
    variables: dict[Node, str] = {}
    assigned = set()
    for node in nodes:
        target = variables.get(node.inputs[0].node) if node.inputs else None
        if node.op in _saver.VARIABLE_OPS:
            variables[node] = variable_of(node).name
        elif target and node.op == "Identity":
            variables[node] = target
        elif target and node.op.startswith(("Assign", "Scatter", "ResourceScatter")):
            assigned.add(target)
    return assigned


def _slices(text: str) -> tuple[slice, ...]:
    """Parse a slice such as "0,2:-", which has `start,length` or `-` for each axis."""
    if not text:
        return ()
    part = []
    for axis in text.split(":"):
        start, _, length = axis.partition(",")
        if axis == "-":
            part.append(slice(None))
        elif start.isdecimal() and length.isdecimal():
            part.append(slice(int(start), int(start) + int(length)))
        else:
            raise DecodeError(f"the restore op reads the slice {text!r}, which is malformed")
    return tuple(part)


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
