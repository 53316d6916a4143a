"""Turn a model and its checkpoint into one GraphDef."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

from tfproto import _wire
from tfproto._io._location import AnyPath, Location
from tfproto.errors import LimitError, Remedy, UsageError, located
from tfproto.formats import models, ops
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.graphs import _folding, _writing
from tfproto.formats.graphs._dataflow import Node, Variable
from tfproto.formats.graphs._endpoints import EndpointChooser, Outputs, close_other_placeholders
from tfproto.formats.graphs._inlining import Inliner
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.graphs._loading import LoadedState
from tfproto.formats.graphs._variables import Freezer
from tfproto.formats.ops import _graphs
from tfproto.formats.tensors import from_numpy, to_numpy
from tfproto.pb.tensorflow import AttrValue, GraphDef, NodeDef, OpList

_TENSOR_OVERHEAD = 128  # Bytes allowed for a value's tags, lengths, dtype and shape.


def freeze(
    model: AnyPath | models.Model, *, signature: str | None = None, outputs: Outputs = None
) -> GraphDef:
    """Return one self-contained GraphDef that computes what a model's signature does.

    Function calls are inlined, variables become constants, and all that the outputs do not need is left out.
    The signature's inputs and outputs become nodes that are named after their keys.

    Args:
        model: The path or URL of a SavedModel, or of a .meta file beside its checkpoint, or an opened model.
            The checkpoint's prefix also stands for its .meta file. Of several tag sets, "serve" is taken.
            To take another, open the model with `models.open`.
        signature: The signature to freeze. By default "serving_default", or the only one.
        outputs: Some of the signature's output keys, or else names of nodes or tensors, which a model without
            a signature needs. A mapping from new names to those also renames them.

    Raises:
        UsageError: The signature or an output is unknown, or there is a choice to make.
        UnsupportedError: The outputs need a node that cannot be frozen, such as one that assigns a variable,
            or a table that needs initializing. The error names the node and the reason.
        LimitError: The result would be past protobuf's limit of 2 GiB.
        FileNotFoundError: The model, or the checkpoint of its variables, is not there.
        DecodeError: The graph or the checkpoint is damaged, or they do not belong together.

    Examples:
        >>> import numpy as np, tfproto
        >>> from tfproto.formats import checkpoints
        >>> scalar = {"dtype": np.float32, "shape": {"shape": []}}
        >>> meta_graph = tfproto.MetaGraphDef.from_dict({"graph_def": {"node": [
        ...     {"name": "w", "op": "VariableV2", "attr": scalar},
        ...     {"name": "y", "op": "Neg", "input": ["w"], "attr": {"T": np.float32}},
        ... ]}})
        >>> prefix = checkpoints.save("memory://freeze/model", {"w": np.float32(3)})
        >>> tfproto.save(meta_graph, "memory://freeze/model.meta")
        >>> [(node.name, node.op) for node in freeze("memory://freeze/model.meta", outputs=["y"]).node]
        [('w', 'Const'), ('y', 'Neg')]
    """
    if isinstance(model, models.Model):
        with located(model.path):
            return _freeze(model, signature, outputs)
    with _open(model) as opened, located(opened.path):
        return _freeze(opened, signature, outputs)


def _open(path: AnyPath) -> models.Model:
    try:
        every = models.open_all(path)
    except FileNotFoundError:
        prefix = Location(path)  # As in "model.ckpt-500", which is how TensorFlow 1 names a checkpoint.
        meta_file = prefix.parent / f"{prefix.name}.meta"
        if not meta_file.is_file():
            raise
        every = models.open_all(meta_file)
    serving = [model for model in every if len(every) == 1 or model.tags == ["serve"]]
    if not serving:
        choices = ", ".join(str(model.tags) for model in every)
        raise UsageError(
            f"it has the tag sets {choices}, and none is ['serve']; choose one with models.open(path, tags)",
            path=every[0].path,
        )
    return serving[0]


def _freeze(model: models.Model, signature: str | None, outputs: Outputs) -> GraphDef:
    producer_ops = model.meta_graph.meta_info_def.stripped_op_list.op if model.meta_graph else ()
    definitions = Definitions(model.graph, producer_ops)
    inliner = Inliner(definitions)
    nodes = inliner.read_graph(model.graph)
    state = LoadedState(model, nodes, inliner)
    endpoints = EndpointChooser(model, nodes, definitions).choose(signature, outputs)
    names = (endpoints.inputs or {}) | endpoints.outputs

    freezer = Freezer(definitions, inliner)
    needed = freezer.freeze(list(names))
    freezer.refuse_used_seeds(needed)
    state.refuse_other_state([node for node in needed if node not in (endpoints.inputs or ())], definitions)
    close_other_placeholders(needed, endpoints)
    _folding.fold_constants(needed, functools.partial(_small_value, freezer.constants, state))

    # The graph is written without its weights, so that adding the default attrs does not copy them.
    graph = GraphDef()
    if model.graph.HasField("versions"):
        graph.versions.CopyFrom(model.graph.versions)
    written = _writing.write_graph(names, graph)
    for function in freezer.functions.values():
        written += _writing.write_function(function, definitions, graph.library.function.add())
    graph = ops.add_default_attrs(graph, OpList(op=filter(None, map(definitions.op, ops.used(graph)))))

    constants = []
    for node, proto in zip(written, _graphs.nodes(graph), strict=True):
        if node in freezer.constants:
            constants.append((proto, freezer.constants[node]))
    _fill_in_values(constants, state, graph.ByteSize())
    return graph


def _small_value(variables: Mapping[Node, Variable], state: LoadedState, node: Node) -> Array | None:
    if node in variables:
        is_small = math.prod(state.shape(variables[node])) <= _folding.MOST_ELEMENTS
        return state.value(variables[node]) if is_small else None
    tensor = node.proto.attr.get("value", AttrValue()).tensor
    with located(subject=str(node)):
        return (
            to_numpy(tensor)
            if math.prod(_shapes.known(tensor.tensor_shape)) <= _folding.MOST_ELEMENTS
            else None
        )


def _fill_in_values(constants: list[tuple[NodeDef, Variable]], state: LoadedState, size: int) -> None:
    """Read the variables into their constants one at a time, given the size of the graph without them."""
    for _, variable in constants:
        size += _TENSOR_OVERHEAD + (_dtypes.stored(variable.dtype).nbytes(state.shape(variable)) or 0)
        _require_room(size, variable)
    for proto, variable in constants:
        tensor = from_numpy(state.value(variable), variable.dtype)
        if not _dtypes.stored(variable.dtype).is_numeric:  # The size of strings is known only now.
            size += tensor.ByteSize()
            _require_room(size, variable)
        proto.attr["value"].tensor.CopyFrom(tensor)


def _require_room(size: int, variable: Variable) -> None:
    if size > _wire.MAX_SIZE:
        raise LimitError(
            f"cannot freeze variable {variable.name!r}: with it the graph has {size:,} bytes, which is past "
            "protobuf's limit of 2 GiB for one message",
            remedies=[Remedy("outputs", ..., "to freeze a part of the model that needs fewer weights")],
        )
