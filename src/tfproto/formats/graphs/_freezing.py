"""Turn a model and its checkpoint into one GraphDef."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfproto import _wire
from tfproto._io._location import AnyPath
from tfproto.errors import DecodeError, LimitError, Remedy, UnsupportedError, UsageError, located
from tfproto.formats import checkpoints, models, ops
from tfproto.formats._finding._layout import node_name
from tfproto.formats.graphs import _restoring, _writing
from tfproto.formats.graphs._dataflow import Node, cannot_freeze, needed_nodes
from tfproto.formats.graphs._endpoints import EndpointChooser, Outputs, close_other_placeholders
from tfproto.formats.graphs._inlining import Inliner
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.graphs._restoring import Stored, Variable
from tfproto.formats.graphs._variables import Freezer
from tfproto.formats.ops import _graphs
from tfproto.formats.tensors import from_numpy
from tfproto.pb.tensorflow import AssetFileDef, GraphDef, MetaGraphDef, NodeDef, OpList

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
_TENSOR_OVERHEAD = 128  # Bytes allowed for a value's tags, lengths, dtype and shape.


def freeze(
    model: AnyPath | models.Model, *, signature: str | None = None, outputs: Outputs = None
) -> GraphDef:
    """Return one self-contained GraphDef that computes what a model's signature does.

    Function calls are inlined, variables become constants, and all that the outputs do not need is left out.
    The signature's inputs and outputs become nodes that are named after their keys.

    Args:
        model: The path or URL of a SavedModel, or of a .meta file beside its checkpoint, or an opened model.
            Of several tag sets, "serve" is taken. To take another, open the model with `models.open`.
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
        >>> scalar = {"dtype": np.float32, "shape": {"shape": []}}
        >>> meta_graph = MetaGraphDef.from_dict({"graph_def": {"node": [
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
    every = models.open_all(path)
    serving = [model for model in every if len(every) == 1 or model.tags == ["serve"]]
    if not serving:
        choices = ", ".join(str(model.tags) for model in every)
        raise UsageError(
            f"it has the tag sets {choices}, and none is ['serve']; choose one with models.open(path, tags)",
            path=every[0].path,
        )
    return serving[0]


def _freeze(model: models.Model, signature: str | None, outputs: Outputs) -> GraphDef:
    meta_graph = model.meta_graph or MetaGraphDef()
    definitions = Definitions(model.graph, meta_graph.meta_info_def.stripped_op_list.op)
    inliner = Inliner(definitions)
    nodes = inliner.read_graph(model.graph)
    loading = _Loading(meta_graph, nodes, inliner, definitions)
    endpoints = EndpointChooser(model, nodes, definitions).choose(signature, outputs)

    roots = [*(endpoints.inputs or ()), *endpoints.outputs]
    freezer = Freezer(definitions, inliner)
    freezer.freeze(roots)
    needed = needed_nodes(roots)
    loading.refuse_what_it_prepares(node for node in needed if node not in (endpoints.inputs or ()))
    close_other_placeholders(needed, endpoints)

    # The graph is written without its weights, so that adding the default attrs does not copy them.
    graph = GraphDef()
    if model.graph.HasField("versions"):
        graph.versions.CopyFrom(model.graph.versions)
    _writing.write_graph(needed, (endpoints.inputs or {}) | endpoints.outputs, graph)
    for function in freezer.functions.values():
        needed += _writing.write_function(function, definitions, graph.library.function.add())
    graph = ops.add_default_attrs(graph, OpList(op=filter(None, map(definitions.op, ops.used(graph)))))

    constants = []
    for node, proto in zip(needed, _graphs.nodes(graph), strict=True):
        if node in freezer.constants:
            variable = freezer.constants[node]
            constants.append((proto, variable, loading.stored(node, variable)))
    if constants:
        _fill_in_values(graph, constants, model)
    return graph


class _Loading:
    """What TensorFlow does to a model when it loads it, and what a frozen graph must do without."""

    def __init__(
        self, meta_graph: MetaGraphDef, nodes: Mapping[str, Node], inliner: Inliner, definitions: Definitions
    ) -> None:
        def needed_by(names: Iterable[str]) -> list[Node]:
            return inliner.inline(nodes[name] for name in map(node_name, names) if name in nodes)

        self._definitions = definitions
        restore_op = meta_graph.saver_def.restore_op_name
        self._restored = _restoring.restored_variables(needed_by([restore_op])) if restore_op else None

        initializing = needed_by(_init_ops(meta_graph))
        assigned = map(_restoring.assigned_variable, initializing)
        self._initialized = {variable.name for variable in assigned if variable}
        self._assets = {nodes[name] for name in map(node_name, _asset_tensors(meta_graph)) if name in nodes}

    def refuse_what_it_prepares(self, needed: Iterable[Node]) -> None:
        for node in needed:
            if node in self._assets:
                raise cannot_freeze(
                    node, "it is the path of an asset, a file that a frozen graph cannot hold"
                )

    def stored(self, node: Node, variable: Variable) -> Stored:
        """Return where a variable's value is in the checkpoint."""
        if variable.name in self._initialized:
            reason = "gets its value from the model's init op, as the path of an asset does"
        elif self._restored is None:
            return Stored(node.name)  # For a graph without a saver, TensorFlow makes one that goes by name.
        elif variable.name in self._restored:
            return self._restored[variable.name]
        else:
            reason = "is not restored by the model's saver"
        raise UnsupportedError(
            f"cannot freeze variable {node.name!r}: it {reason}, so the checkpoint lacks its value"
        )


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
    if "saved_model_assets" in meta_graph.collection_def:
        packed = meta_graph.collection_def["saved_model_assets"].any_list.value
        assets += [_wire.parse(AssetFileDef, each.value) for each in packed]
    return [asset.tensor_info.name for asset in assets]


def _fill_in_values(
    graph: GraphDef, constants: list[tuple[NodeDef, Variable, Stored]], model: models.Model
) -> None:
    """Read the variables into their constants, holding one at a time."""
    checkpoint = model.variables
    if not isinstance(checkpoint, checkpoints.Checkpoint):
        raise UsageError(
            f"the outputs need variable {constants[0][1].name!r}, and a bare GraphDef has no checkpoint; "
            "freeze the SavedModel or the .meta file instead"
        )
    size = graph.ByteSize()
    for _, variable, stored in constants:
        if stored.key not in checkpoint:
            raise DecodeError(
                f"variable {variable.name!r} needs the tensor {stored.key!r}, which the checkpoint lacks"
            )
        size += _restoring.stored_size(checkpoint, variable, stored) + _TENSOR_OVERHEAD
        _require_room(size, variable)

    for proto, variable, stored in constants:
        tensor = from_numpy(_restoring.read_value(checkpoint, variable, stored), variable.dtype)
        if not tensor.tensor_content:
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
