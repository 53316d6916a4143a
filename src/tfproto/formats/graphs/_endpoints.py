"""Choose the inputs and outputs of a frozen graph, and give them their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tfproto.errors import Remedy, UsageError
from tfproto.formats import models
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats.graphs._dataflow import Node, Tensor, cannot_freeze, identity, needed_nodes
from tfproto.formats.graphs._editing import find_output, output_names
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.models import TensorSpec
from tfproto.formats.ops import _arguments, _names
from tfproto.pb.tensorflow import AttrValue, TensorProto

Outputs: TypeAlias = str | Iterable[str] | Mapping[str, str] | None

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
# A node that needs one of these serves to save or initialize the variables, and is no result of the model.
_HOUSEKEEPING_OPS = {
    *("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice"),
    *("VarIsInitializedOp", "IsVariableInitialized"),
}


class Endpoints(NamedTuple):
    """The nodes that a caller feeds and fetches, with their names."""

    inputs: dict[Node, str] | None
    """None if no signature was chosen. Then every placeholder is an input, under its own name."""
    outputs: dict[Node, str]


class EndpointChooser:
    """Finds the nodes for a caller's `signature` and `outputs`, and adds any that the graph lacks."""

    def __init__(self, model: models.Model, nodes: dict[str, Node], definitions: Definitions) -> None:
        self._model = model
        self._nodes = nodes
        self._protos = {name: node.proto for name, node in nodes.items()}
        self._definitions = definitions
        self._signatures = {
            key: signature
            for key, signature in model.signatures.items()
            if not key.startswith("__saved_model_")
        }

    def choose(self, signature: str | None, outputs: Outputs) -> Endpoints:
        wanted: dict[str, str] | None = None  # From the name in the frozen graph to the name in the model.
        if outputs is not None:
            names = output_names(outputs)
            wanted = dict(outputs) if isinstance(outputs, Mapping) else {name: name for name in names}
        key = self._signature_key(signature, wanted)
        if key is not None:
            return self._of_signature(key, wanted)

        fetched: dict[Node, str] = {}
        for name, source in (wanted or self._only_result()).items():
            tensor = self._tensor(source)
            if name == source:
                fetched[tensor.node] = tensor.node.name
            else:
                fetched[self._named_output(name, tensor, None)] = _node_name(name)
        return self._checked(Endpoints(None, fetched))

    def _signature_key(self, key: str | None, wanted: Mapping[str, str] | None) -> str | None:
        """Return the signature to freeze, or None if the outputs are nodes of the graph."""
        keys = list(self._signatures)
        if key is not None:
            if key not in keys:
                advice = _names.suggestion(key, keys) or f"; it has {keys or 'none'}"
                raise UsageError(f"the model has no signature {key!r}{advice}")
            return key
        if "serving_default" in keys:
            keys = ["serving_default"]
        if wanted is not None:
            names = set(wanted.values())
            matching = [each for each in keys if names & self._signatures[each].outputs.keys()]
            # A name that is neither a key nor a node is reported together with the signature's outputs.
            if matching or len(keys) > 1 or all(map(self._is_node, names)):
                keys = matching
        if len(keys) > 1:
            remedy = Remedy("signature", ..., f"with one of {', '.join(keys)}")
            raise UsageError("the model has several signatures, and none is the default", remedies=[remedy])
        return keys[0] if keys else None

    def _is_node(self, name: str) -> bool:
        return _names.parse_edge(name, in_function=False)[0] in self._nodes

    def _only_result(self) -> dict[str, str]:
        """Return the one node whose result nothing uses, apart from those that only look after variables."""
        results = []
        for name in self._model.outputs:
            if not any(node.op in _HOUSEKEEPING_OPS for node in needed_nodes([self._nodes[name]])):
                results.append(name)
            if len(results) > 5:
                break
        if len(results) != 1:
            examples = f", such as {' or '.join(map(repr, results[:5]))}" if results else ""
            remedy = Remedy("outputs", ..., f"with the nodes to compute{examples}")
            raise UsageError("the model has no signature that says what its outputs are", remedies=[remedy])
        return {results[0]: results[0]}

    def _of_signature(self, key: str, wanted: Mapping[str, str] | None) -> Endpoints:
        signature = self._signatures[key]
        assert self._model.meta_graph is not None
        defaults = self._model.meta_graph.signature_def[key].defaults

        fed: dict[Tensor, Node] = {}
        inputs: dict[Node, str] = {}
        for name, spec in _dense_parts(signature.inputs).items():
            tensor = self._tensor(spec.name)
            if tensor in fed:
                raise UsageError(f"signature {key!r} has two inputs for the one tensor {spec.name!r}")
            fed[tensor] = self._placeholder(tensor, spec, defaults.get(name))
            inputs[fed[tensor]] = _node_name(name)

        outputs: dict[Node, str] = {}
        for name, spec in _dense_parts(self._output_specs(key, wanted)).items():
            tensor = self._tensor(spec.name)
            if name == spec.name and tensor not in fed:
                outputs[tensor.node] = tensor.node.name  # The tensor already goes by this name.
            elif tensor in fed and inputs[fed[tensor]] == _node_name(name):
                outputs[fed[tensor]] = _node_name(name)  # The signature returns an input under the same key.
            else:
                outputs[self._named_output(name, tensor, spec)] = _node_name(name)

        # Whatever read a tensor that the signature feeds now reads its placeholder.
        for node in (*self._nodes.values(), *outputs):
            node.inputs = [Tensor(fed[tensor]) if tensor in fed else tensor for tensor in node.inputs]
        return self._checked(Endpoints(inputs, outputs))

    def _output_specs(self, key: str, wanted: Mapping[str, str] | None) -> dict[str, TensorSpec]:
        """Return the outputs of a signature, or the wanted ones of them and of the nodes, by their new names."""
        signature = self._signatures[key]
        specs: dict[str, TensorSpec] = {}
        for name, source in (wanted or {each: each for each in signature.outputs}).items():
            if source in signature.outputs:
                specs[name] = signature.outputs[source]
            elif self._is_node(source):
                specs[name] = TensorSpec(source, None, None)
            else:
                advice = _names.suggestion(source, [*signature.outputs, *self._nodes])
                raise UsageError(
                    f"{source!r} is neither a node nor among the outputs of signature {key!r}, which are "
                    f"{list(signature.outputs)}{advice}"
                )
        return specs

    def _tensor(self, name: str) -> Tensor:
        node, number = find_output(name, self._protos, self._definitions)
        return Tensor(self._nodes[node], number)

    def _dtype(self, tensor: Tensor, spec: TensorSpec | None) -> int:
        outputs = self._definitions.outputs(tensor.node.proto) or []
        dtype = _arguments.dtype_at(outputs, tensor.number) % _arguments.REFERENCE
        if not dtype and spec is not None and spec.dtype is not None:
            dtype = _dtypes.BY_NAME[spec.dtype].number
        return dtype

    def _placeholder(self, tensor: Tensor, spec: TensorSpec, default: TensorProto | None) -> Node:
        """Return the node to feed for an input. A signature may feed any tensor, not only a placeholder."""
        node = tensor.node
        if node.op in PLACEHOLDERS and default is None:
            return node
        dtype = {"type": self._dtype(tensor, spec)}
        shape = {"shape": _shapes.to_proto(spec.shape or None)}  # No stated shape reads as a scalar.
        if node.op not in PLACEHOLDERS:
            node = Node.new(node.name, "Placeholder", dtype=dtype, shape=shape)
        if default is not None:
            node.become("PlaceholderWithDefault", dtype=dtype, shape=shape)
            node.inputs = [
                Tensor(Node.new(f"{node.name}/default", "Const", dtype=dtype, value={"tensor": default}))
            ]
        return node

    def _named_output(self, name: str, tensor: Tensor, spec: TensorSpec | None) -> Node:
        dtype = self._dtype(tensor, spec)
        if not dtype and self._definitions.outputs(tensor.node.proto) != []:
            raise cannot_freeze(tensor.node, "the model does not tell the dtype of this output")
        if not dtype:  # It is an op without outputs, which a signature may name for its effect.
            node = Node.new(name, "NoOp")
            node.controls.append(tensor.node)
            return node
        node = identity(name, tensor, dtype)
        shapes = tensor.node.proto.attr.get("_output_shapes", AttrValue()).list.shape
        if tensor.number < len(shapes):
            node.proto.attr["_output_shapes"].list.shape.append(shapes[tensor.number])
        return node

    def _checked(self, endpoints: Endpoints) -> Endpoints:
        owners: dict[str, Node] = {}
        for node, name in (*(endpoints.inputs or {}).items(), *endpoints.outputs.items()):
            if owners.setdefault(name, node) is not node:
                remedy = Remedy("outputs", {f"{name}_output": name}, "to give the output another name")
                raise UsageError(f"two inputs or outputs would both be the node {name!r}", remedies=[remedy])
        return endpoints


def close_other_placeholders(nodes: Iterable[Node], endpoints: Endpoints) -> None:
    """Leave the signature's inputs as the only placeholders."""
    if endpoints.inputs is None:
        return
    for node in nodes:
        if node.op in PLACEHOLDERS and node not in endpoints.inputs:
            if not node.inputs:
                raise cannot_freeze(node, "the outputs need it, and it is not an input of the signature")
            node.become("Identity", T=node.proto.attr.get("dtype", {}))


def _dense_parts(specs: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    """Name the parts of a sparse or ragged tensor after its key, as in `ids/values`."""
    parts = {}
    for key, spec in specs.items():
        if spec.kind == "dense":
            parts[key] = spec
        else:
            parts |= _dense_parts({f"{key}/{role}": part for role, part in spec.components.items()})
    return parts


def _node_name(key: str) -> str:
    """A key may be any text, whereas a node's name has few characters and may not start with them all."""
    name = re.sub(r"[^A-Za-z0-9._/-]", "_", key.removesuffix(":0"))
    return name if re.match(r"[A-Za-z0-9.]", name) else f"key{name}"
