"""Decide what each tensor of a checkpoint is: by what was recorded, and by its name only where nothing was."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH, VARIABLE
from tfproto.formats.checkpoints._objects import _object_graph, _recorded_roles
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._object_paths import paths_in
from tfproto.formats.checkpoints._objects._recorded_roles import (
    METRIC,
    OPTIMIZER,
    RANDOM,
    TRAINABLE,
    WEIGHT,
    Role,
)
from tfproto.pb.tensorflow import MetaGraphDef

_NUMBERED = r"(_\d+)?"  # TensorFlow makes a name unique with a number.
_OPTIMIZERS = (
    "(Adadelta|Adafactor|Adagrad|AdagradDA|Adam|AdamW|Adamax|AdaMax|Ftrl|LAMB|Lion|Momentum|Nadam"
    "|ProximalAdagrad|RMSProp|RMSprop|SGD)"
)
_SLOT = re.compile(
    f"({_OPTIMIZERS}(Optimizer)?|ExponentialMovingAverage|(adam_|adafactor_)?(m|v|vr|vc)"
    f"|vhat|accumulator|linear|momentum|rms|mg|accum_grad|accum_var){_NUMBERED}"
)
_FACTORED = re.compile(f"(Adafactor(Optimizer)?|v[rc]){_NUMBERED}$")
_MESH_SLOT = re.compile("(.+)(_slot_(m|v|vr|vc)|_momentum_v|/adam_[mv])")
_AVERAGE = re.compile(f"(.*)/ExponentialMovingAverage{_NUMBERED}")
_OPTIMIZER_SCOPE = re.compile(f"training{_NUMBERED}/{_OPTIMIZERS}{_NUMBERED}/")
_OPTIMIZER_SCALAR = re.compile(
    f"(.*/)?({_OPTIMIZERS}{_NUMBERED}/[^/]+|(beta[12]_power|learning_rate|current_loss_scale){_NUMBERED})"
)
_RANDOM_STATE = re.compile(f"(.*/)?(StateVar|_state_var|seed_generator_state){_NUMBERED}")
_COUNTER = re.compile(f"step|epoch|(.*/)?(global_step|{_OPTIMIZERS}/iterations){_NUMBERED}")
_UNNAMED = re.compile(f"(Variable{_NUMBERED})?")
_INTEGERS = ("int32", "int64", "uint32", "uint64")
# TensorFlow spells a path out in its key. One far longer than that could take quadratic memory.
_LONGEST_DETOUR = 1024


def _slot_of(variable: str) -> Role:
    return Role(OPTIMIZER, f"it is named and shaped as a slot of {variable}", variable)


class Roles:
    """Decides what each tensor of a checkpoint is, for everything that tells weights from the rest.

    Attributes:
        of: The role of every key.
        names: The name that the model gave to each tensor that no record rules out as a weight.
        paths: The object path of each of those, or else its key.
    """

    def __init__(
        self,
        tensors: Mapping[str, TensorInfo],
        graph: ObjectGraph | None,
        meta_graphs: Sequence[MetaGraphDef],
    ) -> None:
        self._tensors, self._is_by_name = tensors, graph is None
        self._recorded: dict[str, Role] = {}
        self.names = {key: key for key in tensors}
        self.paths = dict(self.names)
        for meta_graph in meta_graphs:
            self._recorded |= _recorded_roles.in_graph(meta_graph)
        if graph is not None:
            self._read_objects(graph, meta_graphs)
        # For each scope, the last parts of the names in it: `kernel` and `bias` for `dense`.
        self._scopes: dict[str, set[str]] = defaultdict(set)
        for name in self.names.values():
            scope, _, last = name.rpartition("/")
            self._scopes[scope].add(last)
        self._metrics = {scope for scope, names in self._scopes.items() if _recorded_roles.is_metric(names)}
        self._has_moments = any(key.endswith(("/m", "/vr")) for key in tensors)
        self.of = {key: self._decide(key) for key in tensors}

    def _read_objects(self, graph: ObjectGraph, meta_graphs: Sequence[MetaGraphDef]) -> None:
        owners = {key: owner for key, owner in graph._owners.items() if key in self._tensors}
        variables = {}
        for key, (number, attribute) in owners.items():
            if attribute.name == VARIABLE:
                variables[number] = self._tensors[key]
        roles, model_tree = _recorded_roles.in_objects(graph.nodes, variables, meta_graphs)
        paths = graph._paths | paths_in(
            model_tree
        )  # A path through the model beats one through an optimizer.

        self._recorded[OBJECT_GRAPH] = Role("object graph", "TensorFlow keeps it under this key")
        for key, (number, attribute) in owners.items():
            if number in roles:
                self._recorded[key] = roles[number]
            elif attribute.name != VARIABLE:
                self._recorded[key] = Role("not a variable", f"it is the attribute {attribute.name}")
            del self.names[key]  # If it is added again, it is in the order of the objects.
            if key in self._recorded and self._recorded[key].kind != WEIGHT:
                continue
            if 0 < len(paths.get(number, "")) <= len(key) + _LONGEST_DETOUR:
                self.paths[key] = str(paths[number])
            is_unnamed = _UNNAMED.fullmatch(attribute.full_name)
            self.names[key] = self.paths[key] if is_unnamed else attribute.full_name

    def _decide(self, key: str) -> Role:
        info, recorded = self._tensors[key], self._recorded.get(key)
        if recorded and recorded.kind == OPTIMIZER and self._is_by_name:
            return recorded._replace(variable=next(self._variables_named_in(key), ""))
        if recorded and recorded.kind != WEIGHT:
            return recorded
        if info.nbytes is None:
            return Role("not numbers", f"its dtype is {info.dtype}")
        if recorded and recorded != TRAINABLE:
            return recorded

        # Variables are trainable by default, and three kinds are known to have that mark wrongly: the slots of
        # Mesh TensorFlow, the optimizers' variables of early Keras, and counters of integers.
        mesh_slot = _MESH_SLOT.fullmatch(key)
        if mesh_slot and self._has_shape_of_slot(key, mesh_slot[1]):
            return _slot_of(mesh_slot[1])
        name = self.names[key]
        is_counter = not info.shape and info.dtype in _INTEGERS and _COUNTER.fullmatch(name)
        if recorded and not is_counter and not _OPTIMIZER_SCOPE.match(key):
            return recorded

        for variable in self._may_be_slot_of(key):
            if self._has_shape_of_slot(key, variable):
                return _slot_of(variable)
        return self._by_name(name, info)

    def _may_be_slot_of(self, key: str) -> Iterator[str]:
        """Yield the variables whose slot a key may be, going by names alone.

        A slot has a name such as `dense/kernel/Adam` or `train/dense/kernel/m`. In a checkpoint that was saved by
        name, it may have any name beneath that of a variable which is recorded as a weight.
        """
        *parts, last = key.split("/")
        if _SLOT.fullmatch(last) and not self._only_looks_like_a_slot(key):
            yield from self._variables_named_in(key)
        if self._is_by_name and self._recorded:
            for start in range(len(parts)):
                scope = "/".join(parts[start:])
                if scope in self._recorded and self._recorded[scope].kind == WEIGHT:
                    yield scope

    def _only_looks_like_a_slot(self, key: str) -> bool:
        """Tell a weight such as an attention layer's `v` from the slot that Adam names `v`.

        A slot has no slots of its own, so `attn/v` is a weight if there is an `attn/v/Adam`. And every optimizer
        that has a slot `v` also has one named `m` or `vr`.
        """
        has_slots = any(_SLOT.fullmatch(last) and "Average" not in last for last in self._scopes.get(key, ()))
        return has_slots or (key.endswith("/v") and not self._has_moments)

    def _variables_named_in(self, key: str) -> Iterator[str]:
        """Yield each variable whose name is a run of a key's parts, the last part aside. The longest is first."""
        parts = key.split("/")[:-1]
        for length in range(len(parts), 0, -1):
            for start in range(len(parts) - length + 1):
                name = "/".join(parts[start : start + length])
                if name in self._tensors:
                    yield name

    def _has_shape_of_slot(self, slot: str, variable: str) -> bool:
        """A slot has its variable's shape. Adafactor's may lack one axis."""
        if variable not in self._tensors:
            return False
        shape, whole = self._tensors[slot].shape, self._tensors[variable].shape
        if shape == whole:
            return True
        without_one_axis = [whole[:axis] + whole[axis + 1 :] for axis in range(len(whole))]
        return bool(_FACTORED.search(slot)) and shape in without_one_axis

    def _by_name(self, name: str, info: TensorInfo) -> Role:
        scope, _, last = name.rpartition("/")
        if info.dtype in _INTEGERS and _RANDOM_STATE.fullmatch(name):
            return Role(RANDOM, "it is named as a generator's state")
        if self._is_by_name:
            is_state = not info.shape and bool(_OPTIMIZER_SCALAR.fullmatch(name))
        else:
            outer, _, variable = scope.rpartition("/")
            is_state = bool(_AVERAGE.fullmatch(name)) and variable in self._scopes.get(outer, ())
        if is_state or _object_graph.SLOT in info.name or _OPTIMIZER_SCOPE.match(name):
            return Role(OPTIMIZER, "it is named as an optimizer's")
        if scope in self._metrics:
            return Role(METRIC, "it and its neighbours are named as a metric's")
        if last == "count" and "variance" in self._scopes[scope]:
            return Role(WEIGHT, "it is named as the count of a Normalization layer")
        if not info.shape and info.dtype in _INTEGERS:
            return Role("counter", "it is a scalar integer")
        if not info.shape and _COUNTER.fullmatch(name):
            return Role("counter", "it is a scalar with a counter's name")
        return Role(WEIGHT, "nothing marks it as anything else")
