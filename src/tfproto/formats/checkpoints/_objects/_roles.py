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
    """The one judge of what is a weight.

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
        self.names, self.paths = ({key: key for key in tensors} for _ in range(2))
        for meta_graph in meta_graphs:
            self._recorded |= _recorded_roles.in_graph(meta_graph)
        if graph is not None:
            self._read_objects(graph, meta_graphs)
        self._scopes: dict[str, set[str]] = defaultdict(set)
        for name in self.names.values():
            scope, _, last = name.rpartition("/")
            self._scopes[scope].add(last)
        self._metrics = {scope for scope, names in self._scopes.items() if _recorded_roles.is_metric(names)}
        self._has_moments = any(key.endswith(("/m", "/vr")) for key in tensors)
        self.of = {key: self._decide(key) for key in tensors}

    def _read_objects(self, graph: ObjectGraph, meta_graphs: Sequence[MetaGraphDef]) -> None:
        owners = [(key, *owner) for key, owner in graph._owners.items() if key in self._tensors]
        variables = {n: self._tensors[key] for key, n, each in owners if each.name == VARIABLE}
        roles, tree = _recorded_roles.in_objects(graph.nodes, variables, meta_graphs)
        paths = graph._paths | paths_in(tree)
        self._recorded[OBJECT_GRAPH] = Role("object graph", "TensorFlow keeps it under this key")
        for key, number, attribute in owners:
            if number in roles:
                self._recorded[key] = roles[number]
            elif attribute.name != VARIABLE:
                self._recorded[key] = Role("not a variable", f"it is the attribute {attribute.name}")
            self.names.pop(key, None)  # To put it in the order of the objects.
            if key not in self._recorded or self._recorded[key].kind == WEIGHT:
                if 0 < len(paths.get(number, "")) <= len(key) + _LONGEST_DETOUR:
                    self.paths[key] = str(paths[number])
                unnamed = _UNNAMED.fullmatch(attribute.full_name)
                self.names[key] = self.paths[key] if unnamed else attribute.full_name

    def _decide(self, key: str) -> Role:
        info, recorded = self._tensors[key], self._recorded.get(key)
        if recorded and recorded.kind == OPTIMIZER and self._is_by_name:
            return recorded._replace(variable=next(self._named_in(key), ""))
        if recorded and recorded.kind != WEIGHT:
            return recorded
        if info.nbytes is None:
            return Role("not numbers", f"its dtype is {info.dtype}")
        # The mark of a trainable variable is the default, and three kinds are known to have it wrongly: the
        # slots of Mesh TensorFlow, the optimizers' variables of early Keras, and counters of integers.
        mesh, name = _MESH_SLOT.fullmatch(key), self.names[key]
        if recorded in (None, TRAINABLE) and mesh and self._fits(key, mesh[1]):
            return _slot_of(mesh[1])
        is_counter = not info.shape and info.dtype in _INTEGERS and _COUNTER.fullmatch(name)
        if recorded and not (recorded == TRAINABLE and (is_counter or _OPTIMIZER_SCOPE.match(key))):
            return recorded
        slots = (_slot_of(variable) for variable in self._may_be_slot_of(key) if self._fits(key, variable))
        return next(slots, None) or self._by_name(name, info)

    def _may_be_slot_of(self, key: str) -> Iterator[str]:
        """A slot has a name such as `dense/kernel/Adam` or `train/dense/kernel/m`, or any beneath a trained one."""
        *parts, last = key.split("/")
        if _SLOT.fullmatch(last) and not self._only_looks_like_a_slot(key):
            yield from self._named_in(key)
        for scope in ("/".join(parts[start:]) for start in range(len(parts) if self._is_by_name else 0)):
            if scope in self._recorded and self._recorded[scope].kind == WEIGHT:
                yield scope

    def _only_looks_like_a_slot(self, key: str) -> bool:
        """No slot has slots, as `attn/v` does in `attn/v/Adam`. No optimizer has only `v`, without `m` or `vr`."""
        has_slots = any(_SLOT.fullmatch(last) and "Average" not in last for last in self._scopes.get(key, ()))
        return has_slots or (key.endswith("/v") and not self._has_moments)

    def _named_in(self, key: str) -> Iterator[str]:
        """Yield each variable whose name is a run of a key's parts, the last part aside. The longest is first."""
        parts = key.split("/")
        for length in range(len(parts) - 1, 0, -1):
            runs = ("/".join(parts[start : start + length]) for start in range(len(parts) - length))
            yield from (run for run in runs if run in self._tensors)

    def _fits(self, slot: str, variable: str) -> bool:
        """A slot has its variable's shape. Adafactor's may lack one axis."""
        if variable not in self._tensors:
            return False
        shape, whole = self._tensors[slot].shape, self._tensors[variable].shape
        factored = (whole[:axis] + whole[axis + 1 :] for axis in range(len(whole)))
        return shape == whole or bool(_FACTORED.search(slot) and shape in factored)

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
