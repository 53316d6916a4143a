"""A model's graphs, signatures and variables."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfproto._io import _files, _paths
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, Error
from tfproto.formats import checkpoints
from tfproto.formats._shared import _dtypes, _recognise, _shapes
from tfproto.formats._shared._dtypes import Array
from tfproto.formats._shared._layout import MODEL_FILES, VARIABLES
from tfproto.formats._shared._shapes import PartialShape
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, SavedModel, SignatureDef, TensorInfo, TypeSpecProto

if TYPE_CHECKING:
    from typing_extensions import Self


_VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a signature.

    Attributes:
        name: The tensor in the graph, or "" if it has components.
        dtype: TensorFlow's name for the type of the values, or None if it has none.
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
    method_name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]


class Model:
    """One graph of a model.

    Attributes:
        path: The file that holds the graph.
        proto: Everything in that file: a SavedModel, a MetaGraphDef or a GraphDef.
        meta_graph: The chosen MetaGraphDef, or None for a bare GraphDef.
        graph: Its GraphDef.
        tags: Its tags.
    """

    def __init__(
        self, path: str, proto: SavedModel | MetaGraphDef | GraphDef, meta_graph: MetaGraphDef | None
    ) -> None:
        self.path = path
        self.proto = proto
        self.meta_graph = meta_graph
        self.graph: GraphDef = (
            proto if isinstance(proto, GraphDef) else (meta_graph or MetaGraphDef()).graph_def
        )
        self.tags: list[str] = list(meta_graph.meta_info_def.tags) if meta_graph else []

    @functools.cached_property
    def signatures(self) -> dict[str, Signature]:
        """By key, in sorted order."""
        stored = self.meta_graph.signature_def if self.meta_graph else {}
        try:
            return {key: _signature(stored[key]) for key in sorted(stored)}
        except Error as error:
            raise error.at(self.path) from None

    @functools.cached_property
    def variables(self) -> Mapping[str, Array]:
        """The model's checkpoint, opened on first use. It is empty for a model that has no variables."""
        if isinstance(self.proto, GraphDef):
            return {}
        try:
            if isinstance(self.proto, SavedModel):
                return checkpoints.open(os.path.join(os.path.dirname(self.path), VARIABLES))
            return checkpoints.open(os.path.splitext(self.path)[0] + ".meta")
        except FileNotFoundError:
            if any(node.op in _VARIABLE_OPS for node in self.graph.node):
                raise
            return {}

    def constants(self, names: Iterable[str] | None = None, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
        """Return the values of the graph's own Const nodes, by default all of them, by name.

        `max_size` is the most bytes that their short value lists may expand to, all together.
        """
        nodes = {node.name: node for node in self.graph.node if node.op == "Const"}
        decoder, values = Decoder(max_size), {}
        for name in nodes if names is None else names:
            if name not in nodes:
                raise KeyError(f"no constant {name!r} in {self.path}")
            try:
                if "value" not in nodes[name].attr:
                    raise DecodeError("it has no value")
                values[name] = decoder.tensor(nodes[name].attr["value"].tensor)
            except Error as error:
                error.reason = f"constant {name!r}: {error.reason}"
                raise error.at(self.path) from None
        return values

    def close(self) -> None:
        if isinstance(variables := vars(self).pop("variables", None), checkpoints.Checkpoint):
            variables.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self.path!r}, tags {self.tags}, {len(self.graph.node)} nodes>"


def _signature(proto: SignatureDef) -> Signature:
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
    kind, roles, state = (
        "composite",
        list(map(str, range(len(components)))),
        spec.type_state.tuple_value.values,
    )
    if spec.type_spec_class == TypeSpecProto.RAGGED_TENSOR_SPEC and components:
        kind, roles = "ragged", ["values", *(f"splits_{level}" for level in range(len(components) - 1))]
    elif spec.type_spec_class == TypeSpecProto.SPARSE_TENSOR_SPEC and len(components) == 3:
        kind, roles = "sparse", ["indices", "values", "dense_shape"]
    shape = None
    if kind != "composite" and len(state) >= 2:
        dtype, shape = _dtype_name(state[1].tensor_dtype_value), _shapes.partial(state[0].tensor_shape_value)
    return TensorSpec("", dtype, shape, kind, dict(zip(roles, components, strict=True)))


def graph_file(folder: str) -> str | None:
    """Return the file of the SavedModel in a folder, if there is one."""
    return next(filter(_paths.is_file, (os.path.join(folder, name) for name in MODEL_FILES)), None)


def models_of(path: str, proto: Any) -> list[Model]:
    metas = (
        proto.meta_graphs
        if isinstance(proto, SavedModel)
        else [proto if isinstance(proto, MetaGraphDef) else None]
    )
    return [Model(path, proto, meta) for meta in metas]


def open_all(path: _files.Path, *, ignore_unknown: bool = False, max_size: int = MAX_SIZE) -> list[Model]:
    """Like `open`, but return a Model for each tag set."""
    path = os.fspath(path)
    if _paths.is_folder(path):
        file = graph_file(path)
        if file is None:
            versions = [name for name in _paths.names(path) if graph_file(os.path.join(path, name))]
            hint = f" (there are models in its folders {', '.join(versions)})" if versions else ""
            raise _files.not_found(path, f"No saved_model.pb or saved_model.pbtxt{hint} in")
        path = file
    proto = _recognise.load_any(path, _recognise.MODELS, ignore_unknown=ignore_unknown, max_size=max_size)
    if proto is None or not (found := models_of(path, proto)):
        raise DecodeError(
            "not a SavedModel, MetaGraphDef or GraphDef, or else one that is damaged", path=path
        )
    return found


def open(
    path: _files.Path,
    tags: str | Iterable[str] | None = None,
    *,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Model:
    """Open a model, in binary or text form. What it is is told by its content.

    Args:
        path: A SavedModel's folder or file, a MetaGraphDef, or a GraphDef. It may be a URL.
        tags: The exact tag set of the graph to use, as a list or "serve,gpu". Needed if there are several.
        ignore_unknown: Skip fields in text that the schema lacks.
        max_size: The most bytes that the file may have.

    Raises:
        ValueError: `tags` does not choose one graph. The error lists the tag sets.
    """
    return choose(open_all(path, ignore_unknown=ignore_unknown, max_size=max_size), tags)


def choose(found: list[Model], tags: str | Iterable[str] | None) -> Model:
    wanted = (
        None
        if tags is None
        else set(filter(None, map(str.strip, tags.split(","))))
        if isinstance(tags, str)
        else set(tags)
    )
    chosen = [model for model in found if wanted in (None, set(model.tags))]
    if not chosen or (wanted is None and len(chosen) > 1):
        problem = "has several tag sets" if wanted is None else f"has no tag set {sorted(wanted)}"
        raise ValueError(
            f"{found[0].path} {problem}; choose one of: {', '.join(str(model.tags) for model in found)}"
        )
    return chosen[0]
