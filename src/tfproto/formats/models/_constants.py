"""A graph's constants, and which of them are weights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tfproto.errors import DecodeError, located, without_secrets
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._layout import node_name
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.checkpoints import Weights
from tfproto.formats.checkpoints._objects._graph_constants import is_initial_value, users_of
from tfproto.formats.checkpoints._objects._saver import VARIABLE_OPS
from tfproto.formats.tensors import Decoder
from tfproto.pb.tensorflow import GraphDef, NodeDef, TensorProto

_INDEX_TYPES = ("int32", "int64", "uint32", "uint64", "bool")


class Constants(TensorSet):
    """The Const nodes of a graph by name, and those of its functions as `function/node`."""

    def __init__(self, graph: GraphDef, path: str, *, functions: bool = False) -> None:
        self._graph, self._path = graph, path
        nodes = {node.name: node for node in graph.node if node.op == "Const"}
        if functions:
            for function in graph.library.function:
                for node in function.node_def:
                    if node.op == "Const":
                        nodes[f"{function.signature.name}/{node.name}"] = node
        super().__init__(nodes)

    @contextmanager
    def _value(self, name: str) -> Iterator[TensorProto]:
        if name not in self:
            raise KeyError(f"no constant {name!r} in {without_secrets(self._path)}")
        with located(self._path, f"constant {name!r}"):
            if "value" not in self._index[name].attr:
                raise DecodeError("it has no value")
            yield self._index[name].attr["value"].tensor

    def info(self, name: str) -> TensorInfo:
        with self._value(name) as proto:
            dtype, shape = _dtypes.stored(proto.dtype), _shapes.known(proto.tensor_shape)
        return TensorInfo(name, dtype.name, shape, dtype.nbytes(shape), ())

    def read(self, name: str, decoder: Decoder | None = None) -> Array:
        with self._value(name) as proto:
            return (decoder or Decoder()).tensor(proto)

    __getitem__ = read

    def weights(self) -> Weights:
        users = users_of(self._graph.node)
        roles = {name: _role(self.info(name), users[name]) for name in self}
        for node in self._graph.node:
            if node.op in VARIABLE_OPS:
                roles[node.name] = "a variable, whose value is not in the graph", f"its op is {node.op}"
        left_out = {name: kind for name, (kind, _) in roles.items() if kind}
        reasons = {name: why for name, (_, why) in roles.items()}
        return Weights(self, {name: name for name in self if name not in left_out}, left_out, reasons)

    def __reduce__(self) -> tuple[object, ...]:
        return Constants, (self._graph, self._path)


def _role(info: TensorInfo, users: list[NodeDef]) -> tuple[str | None, str]:
    """Return what a constant is, or None for a weight, and why."""
    if info.nbytes is None:
        return "not numbers", f"its dtype is {info.dtype}"
    if is_initial_value(users):
        return "initial value", "it is only assigned to a variable"
    if _was_variable(info.name, users):
        is_counter = info.dtype in _INDEX_TYPES and not info.shape
        return "counter" if is_counter else None, f"it was a variable of {info.dtype} before freezing"
    if info.dtype in _INDEX_TYPES:
        return "shape, index or mask", f"it is a constant of {info.dtype}"
    if not info.shape:
        return "scalar", "it was no variable"
    return None, f"it is an array of {info.dtype}"


def _was_variable(name: str, users: Iterable[NodeDef]) -> bool:
    """Freezing turns the op that read a variable into an Identity, and keeps its name."""
    return any(
        user.op == "Identity"
        and (user.name == f"{name}/read" or user.name.rpartition("/")[2].startswith("ReadVariableOp"))
        and node_name(user.input[0]) == name
        for user in users
    )
