"""A checkpoint's weights, under the names that the model gave them."""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Protocol

from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error
from tfproto.formats import _recognise
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._layout import V1_SHARD
from tfproto.formats.checkpoints import _object_graph, _training_state
from tfproto.formats.checkpoints._info import TensorInfo
from tfproto.formats.checkpoints._object_graph import ObjectGraph
from tfproto.formats.checkpoints._object_paths import children_of, paths_in, readable_paths
from tfproto.pb.tensorflow import MetaGraphDef

_UNNAMED = re.compile(r"(Variable(_\d+)?)?")
# TensorFlow spells a path out in its key. One far longer than that could take quadratic memory.
_LONGEST_DETOUR = 1024


class Tensors(Protocol):
    """Where weights are stored: a checkpoint, or the constants of a graph."""

    def __iter__(self) -> Iterator[str]: ...

    def info(self, name: str) -> TensorInfo: ...

    def read(self, name: str) -> Array: ...

    def scan(self, name: str) -> Iterator[Array]: ...


class Weights(Mapping[str, Array]):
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
    """

    def __init__(self, tensors: Tensors, keys: dict[str, str], left_out: dict[str, str]) -> None:
        self._tensors = tensors
        self._keys = keys
        self.left_out = left_out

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

    def _key(self, name: str) -> str:
        if name in self._keys:
            return self._keys[name]
        if name in self.left_out:
            raise KeyError(f"{name!r} is not among the weights ({self.left_out[name]})")
        near = difflib.get_close_matches(str(name), list(self._keys)[:2000])
        hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise KeyError(f"no weight {name!r}{hint}")

    def __getitem__(self, name: str) -> Array:
        return self._tensors.read(self._key(name))

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    # Mapping's comparison would read every tensor, and then fail on the arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Weights, {len(self)} tensors, {self.parameter_count:,} parameters>"


def weights_of(
    checkpoint: Tensors, prefix: Location, graph: ObjectGraph | None, meta_graph: MetaGraphDef | None
) -> Weights:
    """Choose and name the weights among a checkpoint's tensors."""
    tensors = {key: checkpoint.info(key) for key in checkpoint}
    if graph is not None:
        names, reasons = _of_objects(graph, tensors)
    else:
        try:
            reasons = _training_state.by_graph(tensors, meta_graph or _meta_graph_beside(prefix))
        except Error as error:
            raise error.at(prefix) from None
        names = {key: key for key in tensors if key not in reasons}
    return Weights(checkpoint, names, {key: reasons[key] for key in tensors if key in reasons})


def _meta_graph_beside(prefix: Location) -> MetaGraphDef:
    path = prefix.with_name(V1_SHARD.sub("", prefix.name) + ".meta")
    if not path.is_file():
        return MetaGraphDef()
    found: MetaGraphDef | None = _recognise.load_any(path, [MetaGraphDef], ignore_unknown=True)
    if found is None:
        raise DecodeError("not a MetaGraphDef; without this file, weights are told by their names", path=path)
    return found


def _of_objects(graph: ObjectGraph, tensors: dict[str, TensorInfo]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the key of each weight by its name, and the reason for each other key."""
    tree, stored = _training_state.model_tree(graph.nodes), sorted(tensors)
    held = _training_state.by_object(graph.nodes, tree)
    held |= dict.fromkeys(_second_copies(graph, tensors), "second copy")
    object_paths = readable_paths(graph.nodes) | paths_in(tree)
    reasons, own_names, paths = {_object_graph.KEY: "object graph"}, {}, {}
    for number, node in enumerate(graph.nodes):
        for attribute in node.attributes:
            for key in _object_graph.keys_of(attribute, stored):
                if number in held:
                    reasons[key] = held[number]
                elif attribute.name != _object_graph.VARIABLE:
                    reasons[key] = "not a variable"
                else:
                    path = object_paths.get(number, "")
                    paths[key] = str(path) if 0 < len(path) <= len(key) + _LONGEST_DETOUR else key
                    unnamed = _UNNAMED.fullmatch(attribute.full_name)
                    own_names[key] = paths[key] if unnamed else attribute.full_name
    for key in tensors:  # Such as those that a registered saver wrote.
        if key not in reasons and key not in paths:
            own_names[key] = paths[key] = key
    reasons |= _training_state.by_name([(name, tensors[key]) for key, name in own_names.items()])
    return _unique({key: name for key, name in own_names.items() if key not in reasons}, paths), reasons


def _second_copies(graph: ObjectGraph, tensors: dict[str, TensorInfo]) -> Iterator[int]:
    """Earlier releases of Keras 3 export each weight twice: in `variables`, and in `_all_variables`."""
    lists = children_of(graph.nodes[0]) if graph.nodes else {}
    if "variables" not in lists or "_all_variables" not in lists:
        return
    first, second = (
        {child.node_id for child in graph.nodes[lists[name]].children}
        for name in ("variables", "_all_variables")
    )

    def described(numbers: set[int]) -> Iterator[tuple[int, object]]:
        for number in sorted(numbers):
            for attribute in graph.nodes[number].attributes:
                if info := tensors.get(attribute.checkpoint_key):
                    yield number, (attribute.full_name, info.dtype, info.shape)

    originals = Counter(description for _, description in described(first - second))
    for number, description in described(second - first):
        if originals[description]:
            originals[description] -= 1
            yield number


def _unique(own_names: dict[str, str], paths: dict[str, str]) -> dict[str, str]:
    """Return each key under its own name if no other has that, or else its path, or else itself."""
    counts, path_counts = Counter(own_names.values()), Counter(paths[key] for key in own_names)
    owners = {name: key for key, name in own_names.items() if counts[name] == 1}
    names = dict(own_names)
    displaced = [key for key, name in own_names.items() if counts[name] > 1]
    for key in displaced:  # The list grows as it is read: one's path may be another's own name.
        path = paths[key]
        names[key] = path if path_counts[path] == 1 and path not in own_names else key
        if owners.get(names[key], key) != key:
            displaced.append(owners.pop(names[key]))
    return {name: key for key, name in names.items()}
