"""A checkpoint's weights, under the names that the model gave them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.checkpoints._objects._recorded_roles import WEIGHT
from tfproto.formats.checkpoints._objects._roles import Roles


class Weights(TensorSet):
    """A model's weights by name, from `Checkpoint.weights` or `Model.weights`. Each is read when asked for.

    >>> from tfproto.formats import checkpoints
    >>> tensors = {"w": [1.0, 2.0], "w/Adam": [0.0, 0.0], "global_step": 7}
    >>> weights = checkpoints.open(checkpoints.save("memory://weights/model", tensors)).weights()
    >>> list(weights), weights.parameter_count
    (['w'], 2)
    >>> weights.left_out
    {'global_step': 'counter', 'w/Adam': 'optimizer state'}

    Attributes:
        left_out: The stored name of every other tensor, with what it was taken for.
        reasons: The stored name of every tensor, weight or not, with why it was taken for that.
    """

    def __init__(
        self,
        tensors: TensorSet,
        keys: dict[str, str],
        left_out: dict[str, str],
        reasons: dict[str, str] | None = None,
    ) -> None:
        super().__init__(keys)
        self._tensors = tensors
        self._keys = keys
        self.left_out = left_out
        self.reasons = reasons or {}

    @property
    def parameter_count(self) -> int:
        """The number of elements in all the weights, trainable or not. No value is read for it."""
        return sum(math.prod(self.info(name).shape) for name in self)

    def info(self, name: str) -> TensorInfo:
        """Describe a weight without reading it. The result's `name` is the one that it is stored under."""
        return self._tensors.info(self._key(name))

    def scan(self, name: str) -> Iterator[Array]:
        """Yield a weight's values as flat runs, as `Checkpoint.scan` does."""
        return self._tensors.scan(self._key(name))

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read weights into a dict, by default all of them, as `Checkpoint.load` does."""
        keys = {name: self._key(name) for name in self._names_to_load(names)}
        arrays = self._tensors.load(keys.values())
        return {name: arrays[key] for name, key in keys.items()}

    def unreadable(self) -> dict[str, str]:
        """Return nothing, since all that is left out was left out on purpose."""
        return {}

    def close(self) -> None:
        """Close the checkpoint that holds the weights."""
        self._tensors.close()

    def _key(self, name: str) -> str:
        if name in self._keys:
            return self._keys[name]
        if name in self.left_out:
            raise KeyError(f"{name!r} is not among the weights ({self.left_out[name]})")
        raise KeyError(f"no weight {name!r}{self._suggestion(name)}")

    def __getitem__(self, name: str) -> Array:
        return self._tensors[self._key(name)]

    def __repr__(self) -> str:
        return f"<Weights, {len(self)} tensors, {self.parameter_count:,} parameters>"


def weights_of(checkpoint: TensorSet, roles: Roles) -> Weights:
    names = {key: name for key, name in roles.names.items() if roles.of[key].kind == WEIGHT}
    left_out = {key: role.kind for key, role in roles.of.items() if role.kind != WEIGHT}
    reasons = {key: role.why for key, role in roles.of.items()}
    return Weights(checkpoint, _unique(names, roles.paths), left_out, reasons)


def _unique(own_names: dict[str, str], paths: dict[str, str]) -> dict[str, str]:
    """Return each key under its own name if no other has that, or else its path, or else itself."""
    name_counts = Counter(own_names.values())
    path_counts = Counter(paths[key] for key in own_names)
    key_of_unique_name = {name: key for key, name in own_names.items() if name_counts[name] == 1}
    names = dict(own_names)
    displaced = [key for key, name in own_names.items() if name_counts[name] > 1]
    for key in displaced:  # The list grows as it is read.
        path = paths[key]
        is_path_free = path_counts[path] == 1 and path not in own_names
        names[key] = path if is_path_free else key
        # This may be another weight's own name. That weight then goes by its path too.
        if key_of_unique_name.get(names[key], key) != key:
            displaced.append(key_of_unique_name.pop(names[key]))
    return {name: key for key, name in names.items()}
