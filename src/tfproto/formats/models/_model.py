"""One graph of a model, with its signatures, variables and weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import PurePosixPath

from tfproto._io._location import Location
from tfproto._io._prefetch import fetched_once
from tfproto._wire import MAX_SIZE
from tfproto.errors import located, without_secrets
from tfproto.formats import checkpoints
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._finding._layout import VARIABLES
from tfproto.formats.checkpoints._objects import _saver
from tfproto.formats.models import _signatures
from tfproto.formats.models._constants import Constants
from tfproto.formats.models._signatures import Signature, TensorSpec
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, SavedModel


class Model(AbstractContextManager["Model"]):
    """One graph of a model, from `open` or `open_all`. Closing it closes its variables.

    >>> import tfproto
    >>> from tfproto.formats import models, tensors
    >>> graph = tfproto.GraphDef()
    >>> _ = graph.node.add(name="x", op="Placeholder")
    >>> graph.node.add(name="w", op="Const").attr["value"].tensor.CopyFrom(tensors.from_numpy([2.0, 3.0]))
    >>> _ = graph.node.add(name="y", op="Mul", input=["x", "w"])
    >>> tfproto.save(graph, "memory://model/frozen.pb")
    >>> model = models.open("memory://model/frozen.pb")
    >>> list(model.inputs), list(model.outputs), model.weights().parameter_count
    (['x'], ['y'], 2)
    >>> model.constants()["w"].tolist(), model.constants_left_out(), model.missing_variables()
    ([2.0, 3.0], {}, [])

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

    @fetched_once
    def signatures(self) -> dict[str, Signature]:
        """By key, in sorted order."""
        stored = self.meta_graph.signature_def if self.meta_graph else {}
        with located(self.path):
            return {key: _signatures.signature(stored[key]) for key in sorted(stored)}

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        """Those of the default or only signature. Without one, the graph's placeholders by node name."""
        signature = self._main_signature()
        return signature.inputs if signature else _signatures.placeholders(self.graph)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        """Those of the default or only signature. Without one, the nodes whose results nothing uses."""
        signature = self._main_signature()
        return signature.outputs if signature else _signatures.results(self.graph)

    def _main_signature(self) -> Signature | None:
        keys = [key for key in self.signatures if not key.startswith("__saved_model_")]
        return self.signatures.get(keys[0] if len(keys) == 1 else "serving_default")

    @fetched_once
    def variables(self) -> Mapping[str, Array]:
        """The model's checkpoint, opened on first use. It is empty for a model that has no variables.

        Raises:
            FileNotFoundError: The graph has variables, and their checkpoint is not there.
        """
        if isinstance(self.proto, GraphDef):
            return {}
        if isinstance(self.proto, SavedModel):
            location = Location(self.path).parent / VARIABLES
        else:
            location = Location(self.path).with_name(PurePosixPath(Location(self.path).name).stem + ".meta")
        try:
            return checkpoints.open(location)
        except FileNotFoundError:
            if any(node.op in _saver.VARIABLE_OPS for node in self.graph.node):
                raise
            return {}

    def missing_variables(self) -> list[str]:
        """Return the keys that the graph restores and its checkpoint lacks. With any, TensorFlow cannot load it.

        Raises:
            DecodeError: The checkpoint's index is damaged.
        """
        keys = {wanted.key for wanted in _saver.restored(self.meta_graph or MetaGraphDef())}
        try:
            return sorted(key for key in keys if key not in self.variables)
        except FileNotFoundError:
            return sorted(keys)

    def weights(self) -> checkpoints.Weights:
        """Return the model's weights, as a lazy mapping under its own names.

        They are chosen among the variables as `Checkpoint.weights` does. In a frozen graph they are the
        numeric constants that were variables, and any other arrays of floats, or of integers under 32 bits.

        Raises:
            FileNotFoundError: The graph has variables, and their checkpoint is not there.
        """
        if isinstance(self.variables, checkpoints.Checkpoint):
            weights = self.variables.weights(self.meta_graph)
            if weights or any(node.op in _saver.VARIABLE_OPS for node in self.graph.node):
                return weights
        return Constants(self.graph, self.path).weights()

    def constants(self, names: Iterable[str] | None = None, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
        """Return the values of the graph's own Const nodes, by name.

        Args:
            names: The nodes to read. By default all of them.
            max_size: The most bytes that their short value lists may expand to, all together.

        Raises:
            KeyError: There is no constant by one of the names.
            DecodeError: A value is damaged, or they are past `max_size`.
        """
        constants, decoder = Constants(self.graph, self.path), Decoder(max_size)
        return {name: constants.read(name, decoder) for name in (constants if names is None else names)}

    def constants_left_out(self, min_elements: int = 1024) -> dict[str, checkpoints.TensorInfo]:
        """Describe the large constants that `weights` leaves out, such as a table that a function captured.

        One inside a function is named `function/node`. No value is read.

        Args:
            min_elements: The fewest elements that count as large.

        Raises:
            FileNotFoundError: The graph has variables, and their checkpoint is not there.
        """
        constants, weights = Constants(self.graph, self.path, functions=True), self.weights()
        found = (constants.info(name) for name in constants if name not in weights)
        return {info.name: info for info in found if math.prod(info.shape) >= min_elements}

    def close(self) -> None:
        """Close the variables' files. They are opened again if they are used."""
        if isinstance(variables := vars(self).pop("variables", None), checkpoints.Checkpoint):
            variables.close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {without_secrets(self.path)!r}, tags {self.tags}, {len(self.graph.node)} nodes>"
