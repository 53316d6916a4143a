"""What goes into a model and what comes out: by its signatures, or by the shape of its graph."""

from __future__ import annotations

from dataclasses import dataclass, field

from tfproto.formats._arrays import _composites, _dtypes, _shapes
from tfproto.formats._arrays._shapes import PartialShape
from tfproto.formats._finding._layout import node_name
from tfproto.formats.checkpoints._objects._saver import VARIABLE_OPS
from tfproto.pb.tensorflow import GraphDef, NodeDef, SignatureDef, TensorInfo

_PLACEHOLDERS = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"}
_LEFT_BY_FREEZING = "unused_control_flow_input"  # TensorFlow leaves several of these for each loop.
_NO_RESULT = {"Const", "NoOp", "Assert", "MergeV2Checkpoints", *_PLACEHOLDERS, *VARIABLE_OPS}
_UPDATES = ("Assign", "Save", "Restore", "Apply", "ResourceApply", "InitializeTable", "LookupTableImport")
# For many other ops, the attr T is the type of an input only.
_RESULT_IS_T = {
    *("Identity", "Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Relu", "Relu6", "BiasAdd", "MatMul", "Conv2D"),
    *("Add", "AddV2", "Sub", "Mul", "RealDiv", "Mean", "Sum", "Reshape", "Squeeze", "Transpose", "ConcatV2"),
}
_LAST_AMBIGUOUS_PRODUCER = 21  # Until then, a placeholder of unknown rank was written like a scalar.


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model.

    Attributes:
        name: The tensor in the graph, or "" if it has components.
        dtype: TensorFlow's name for the type of the values, or None if the model does not say.
        shape: With None for an unknown size, or None for an unknown rank.
        kind: "dense", "sparse", "ragged" or "composite".
        components: The dense tensors that make up any other kind, by role.
    """

    name: str
    dtype: str | None
    shape: PartialShape
    kind: str = "dense"
    components: dict[str, TensorSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class Signature:
    """A way to call a model.

    Attributes:
        method_name: Such as "tensorflow/serving/predict".
        inputs: By key, in sorted order.
        outputs: Likewise.
    """

    method_name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


def signature(proto: SignatureDef) -> Signature:
    inputs, outputs = (
        {key: _spec(side[key]) for key in sorted(side)} for side in (proto.inputs, proto.outputs)
    )
    return Signature(proto.method_name, inputs, outputs)


def _dtype_name(number: int) -> str | None:
    return _dtypes.stored(number).name if number else None


def _spec(info: TensorInfo) -> TensorSpec:
    dtype, shape = _dtype_name(info.dtype), _shapes.partial(info.tensor_shape)
    if info.HasField("coo_sparse"):
        sparse, rank = info.coo_sparse, None if shape is None else len(shape)
        parts = {
            "indices": TensorSpec(sparse.indices_tensor_name, "int64", (None, rank)),
            "values": TensorSpec(sparse.values_tensor_name, dtype, (None,)),
            "dense_shape": TensorSpec(sparse.dense_shape_tensor_name, "int64", (rank,)),
        }
        return TensorSpec("", dtype, shape, "sparse", parts)
    if not info.HasField("composite_tensor"):
        return TensorSpec(info.name, dtype, shape)
    spec, components = info.composite_tensor.type_spec, list(map(_spec, info.composite_tensor.components))
    kind = _composites.KINDS.get(spec.type_spec_class, "composite")
    if kind == "ragged" and components:
        roles = ["values", *(f"splits_{level}" for level in range(len(components) - 1))]
    elif kind == "sparse" and len(components) == 3:
        roles = ["indices", "values", "dense_shape"]
    else:
        kind, roles = "composite", [str(number) for number in range(len(components))]
    shape = None
    if kind != "composite" and (state := _composites.state_of(spec)):
        dtype, shape = _dtype_name(state.dtype), state.shape
    return TensorSpec("", dtype, shape, kind, dict(zip(roles, components, strict=True)))


def placeholders(graph: GraphDef) -> dict[str, TensorSpec]:
    return {
        node.name: _node_spec(node, graph)
        for node in graph.node
        if node.op in _PLACEHOLDERS and _LEFT_BY_FREEZING not in node.name
    }


def results(graph: GraphDef) -> dict[str, TensorSpec]:
    """Return the nodes that compute something which no other node uses."""
    used = {node_name(tensor) for node in graph.node for tensor in node.input}
    return {
        node.name: _node_spec(node, graph)
        for node in graph.node
        if node.name not in used and node.op not in _NO_RESULT and not node.op.startswith(_UPDATES)
    }


def _node_spec(node: NodeDef, graph: GraphDef) -> TensorSpec:
    attrs = ["T"] if node.op in _RESULT_IS_T else ["dtype", "DstT", "output_type", "out_type"]
    dtype = next((_dtype_name(node.attr[name].type) for name in attrs if name in node.attr), None)
    shape = None
    if node.op in _PLACEHOLDERS and "shape" in node.attr:
        shape = _shapes.partial(node.attr["shape"].shape)
        if not shape and node.op == "Placeholder" and graph.versions.producer <= _LAST_AMBIGUOUS_PRODUCER:
            shape = None
    if shape is None and "_output_shapes" in node.attr:
        shape = next(map(_shapes.partial, node.attr["_output_shapes"].list.shape), None)
    return TensorSpec(f"{node.name}:0", dtype, shape)
