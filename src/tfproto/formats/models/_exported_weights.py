"""All the numbers that another runtime needs of a model: its weights, and the large constants of its graph."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator

from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.checkpoints._objects._graph_constants import computed_with
from tfproto.formats.models._constants import Constants
from tfproto.formats.models._model import Model
from tfproto.formats.tensors import Decoder


class ExportedWeights(TensorSet):
    """A model's weights under their own names, and then its large numeric constants under their nodes' names.

    Attributes:
        string_constants: The large constants that are not exported, such as a vocabulary.
    """

    def __init__(self, model: Model, max_size: int) -> None:
        in_use = computed_with(model.graph)
        large = {name: info for name, info in model.constants_left_out().items() if name in in_use}
        numeric = {name: info for name, info in large.items() if info.nbytes}
        self.string_constants = [info for info in large.values() if info.dtype == "string"]
        self._weights = model.weights()
        self._constants = TensorSet(_without_repeats(numeric, model, self._weights, max_size))
        super().__init__(dict.fromkeys([*self._weights, *self._constants]))

    def _holder(self, name: str) -> TensorSet:
        return self._constants if name in self._constants else self._weights

    def info(self, name: str) -> TensorInfo:
        return self._holder(name).info(name)

    def __getitem__(self, name: str) -> Array:
        return self._holder(name)[name]

    def scan(self, name: str) -> Iterator[Array]:
        return self._holder(name).scan(name)

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        names = self._names_to_load(names)
        weights = self._weights.load([name for name in names if name not in self._constants])
        return {name: weights[name] if name in weights else self._constants[name] for name in names}

    def close(self) -> None:
        self._weights.close()


def _without_repeats(
    large: dict[str, TensorInfo], model: Model, weights: TensorSet, max_size: int
) -> dict[str, Array]:
    """Read some constants of a model's graph, apart from those that only repeat others.

    A constant may repeat a weight, as that of Keras's Normalization layer does. And TensorFlow traces a
    function several times, each time with its own copy of the function's constants.
    """
    sizes = {_dtype_and_size(info) for info in large.values()}
    of_weights = set()
    for name in weights:
        if (size := _dtype_and_size(weights.info(name))) in sizes:
            of_weights.add((size, _digest(weights.scan(name))))

    constants = Constants(model.graph, model.path, functions=True)
    top_level = {node.name for node in model.graph.node}
    decoder = Decoder(max_size)
    arrays, of_constants = {}, set()
    for name, info in large.items():
        array = constants.read(name, decoder)
        content = _dtype_and_size(info), _digest([array])
        is_traced_again = name not in top_level and (content, info.shape) in of_constants
        if content not in of_weights and not is_traced_again:
            arrays[name] = array
            of_constants.add((content, info.shape))
    return arrays


def _dtype_and_size(info: TensorInfo) -> tuple[str, int]:
    return info.dtype, math.prod(info.shape)


def _digest(runs: Iterable[Array]) -> bytes:
    digest = hashlib.sha256()
    for run in runs:
        digest.update(_raw.stored_bytes(run).data)
    return digest.digest()
