"""Turn variables into constants, and the handles that lead to them into values.

A handle is followed from its variable to each node that uses it, also into the branches of an If and the body
of a While. Each such function is written anew, with arguments that take the value in place of the handle.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tfproto.errors import DecodeError
from tfproto.formats._arrays import _shapes
from tfproto.formats.checkpoints._objects._saver import VARIABLE_OPS
from tfproto.formats.graphs import _inlining
from tfproto.formats.graphs._dataflow import (
    BRANCHING_OPS,
    LOOP_OPS,
    Body,
    Node,
    Tensor,
    Variable,
    cannot_freeze,
    identity,
    needed_nodes,
    variable_of,
)
from tfproto.formats.graphs._library import Definitions, function_references
from tfproto.formats.ops import _arguments
from tfproto.pb.tensorflow import DT_BOOL, DT_INT32, AttrValue, FunctionDef

Handles: TypeAlias = tuple[Variable | None, ...]
"""For each of some tensors: the variable that it was a handle to, if any."""

ARGUMENT = "_Arg"
_RETURN = "_Retval"

# The ops that hand a handle on, with how many of their outputs then are handles.
_FORWARDING = {
    **dict.fromkeys(["Identity", "StopGradient", "Snapshot", "Enter", "Exit", "NextIteration", "Merge"], 1),
    "Switch": 2,
}
_WRITING = ("Assign", "Apply", "Scatter", "CountUpTo", "Rng", "Stateful", "Destroy")  # Parts of ops' names.
# Even in inference, a recurrent layer of Keras 3 advances this variable to draw a dropout mask that it never uses.
_KERAS_SEED = "seed_generator_state"
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


class FrozenFunction(NamedTuple):
    name: str
    original: FunctionDef
    arguments: list[Node]
    passed: Handles
    body: Body
    returned: list[Variable | None]


class Freezer:
    """Rewrites the nodes that some outputs need.

    Attributes:
        constants: The nodes that were variables. Each is now a Const that still lacks its value.
        functions: The functions that the rewritten nodes use.
    """

    def __init__(self, definitions: Definitions, inliner: _inlining.Inliner) -> None:
        self.constants: dict[Node, Variable] = {}
        self.functions: dict[tuple[str, Handles], FrozenFunction] = {}
        self._definitions = definitions
        self._inliner = inliner
        self._handles: dict[Tensor, Variable] = {}
        self._function_names: set[str] = set()
        self._seed_updates: dict[str, Exception] = {}  # By variable: the refusal, should its value matter.

    def freeze(self, roots: Sequence[Node]) -> list[Node]:
        """Rewrite all that the roots need, and return the nodes that they need after that, in order."""
        for node in self._inliner.inline(roots):
            self._rewrite(node)
        if not self._inliner.has_v1_control_flow:
            _inlining.simplify(needed_nodes(roots))
        return needed_nodes(roots)

    def refuse_used_seeds(self, needed: Iterable[Node]) -> None:
        """Refuse a graph whose results depend on a seed that it advances, given the nodes that are left."""
        for node in needed:
            if node in self.constants and self.constants[node].name in self._seed_updates:
                raise self._seed_updates[self.constants[node].name]

    def _rewrite(self, node: Node) -> None:
        self._refuse_outside_state(node)
        op, handles = node.op, tuple(map(self._handles.get, node.inputs))
        if op in VARIABLE_OPS:
            variable = self.constants[node] = self._handles[Tensor(node)] = variable_of(node)
            node.become("Const", dtype={"type": variable.dtype})
        elif op == _RETURN:
            pass
        elif op in BRANCHING_OPS:
            self._rewrite_branches(node, _resources(handles))
        elif op in LOOP_OPS:
            self._rewrite_loop(node, _resources(handles))
        else:
            if any(handles):
                self._rewrite_user(node, handles)
            self._rewrite_other_functions(node)

    def _refuse_outside_state(self, node: Node) -> None:
        op = node.op
        if op == _inlining.MISSING:
            raise DecodeError(f"a node has the input {node.name!r}, which names no node or no output")
        if op in _PYTHON_OPS:
            raise cannot_freeze(node, "it calls Python code, which is not in the model")
        definition = self._definitions.op(op)
        is_shared = definition is not None and any(attr.name == "shared_name" for attr in definition.attr)
        if is_shared and "HashTable" in op:
            raise cannot_freeze(
                node,
                "it is a table that needs initializing, and a frozen graph has no step that could fill it; "
                "export a signature that takes the looked-up values as its input",
            )

    def _rewrite_user(self, node: Node, handles: Handles) -> None:
        """Rewrite a node that takes a handle, or a reference variable."""
        position, variable = next((position, each) for position, each in enumerate(handles) if each)
        op = node.op if variable.is_resource else node.op.removeprefix("Ref")
        dtype = {"type": variable.dtype}
        attrs = node.proto.attr

        if op in ("VarIsInitializedOp", "IsVariableInitialized"):
            node.controls.append(identity(f"{node.name}/variable", node.inputs.pop(), variable.dtype))
            node.become(
                "Const", dtype={"type": DT_BOOL}, value={"tensor": {"dtype": DT_BOOL, "bool_val": [True]}}
            )
        elif op in _FORWARDING and (variable.is_resource or op != node.op):
            self._forward(node, op, variable)
        elif not variable.is_resource:
            self._refuse_reference_inputs(node, handles)  # Any other node just reads the value.
        elif op == "IdentityN":
            self._retype(node, "T", handles)
            self._mark_outputs(node, handles)
        elif op in ("ReadVariableOp", "DisableCopyOnRead"):
            node.become("Identity", T=dtype)
            node.only_reads = True
        elif op == "VariableShape":
            node.become("Shape", T=dtype, out_type=attrs.get("out_type", {"type": DT_INT32}))
            node.only_reads = True
        elif op == "ResourceGatherNd":
            node.become("GatherNd", Tparams=dtype, Tindices=attrs.get("Tindices", {}))
            node.only_reads = True
        elif op == "ResourceGather":
            self._rewrite_gather(node, variable)
        elif op == "AssignVariableOp" and _KERAS_SEED in variable.name:
            self._seed_updates[variable.name] = _assigns(node, variable)
            node.become("NoOp")
            node.inputs = []
        elif any(part in op for part in _WRITING):
            raise _assigns(node, variable)
        else:
            reason = (
                f"input {position} is variable {variable.name!r}, and this op cannot take a constant there"
            )
            raise cannot_freeze(node, reason)

    def _forward(self, node: Node, op: str, variable: Variable) -> None:
        proto = node.editable()
        proto.op = op
        proto.attr["T"].type = variable.dtype
        _forget_handle_facts(node)
        self._mark_outputs(node, (variable,) * _FORWARDING[op])

    def _refuse_reference_inputs(self, node: Node, handles: Handles) -> None:
        definition = self._definitions.op(node.op)
        inputs = _arguments.resolve(definition, definition.input_arg, node.proto.attr) if definition else []
        for position, variable in enumerate(handles):
            if variable and _arguments.dtype_at(inputs, position) > _arguments.REFERENCE:
                raise _assigns(node, variable)

    def _rewrite_gather(self, node: Node, variable: Variable) -> None:
        """ResourceGather gathers along the first axis after the batch dimensions. GatherV2 must be told so."""
        attrs = node.proto.attr
        batch_dims = attrs["batch_dims"].i if "batch_dims" in attrs else 0
        value = {"tensor": {"dtype": DT_INT32, "tensor_shape": {}, "int_val": [batch_dims]}}
        axis = Node.new(f"{node.name}/axis", "Const", dtype={"type": DT_INT32}, value=value)
        if self._inliner.has_v1_control_flow:  # This puts the constant in the same loop as the indices.
            axis.controls.append(node.inputs[-1].node)
        node.inputs.append(Tensor(axis))
        node.become(
            "GatherV2",
            Tparams={"type": variable.dtype},
            Tindices=attrs.get("Tindices", {}),
            Taxis={"type": DT_INT32},
            batch_dims={"i": batch_dims},
        )
        node.only_reads = True

    def _rewrite_branches(self, node: Node, handles: Handles) -> None:
        passed = handles[1:]  # The first input chooses the branch.
        branches = self._rewrite_functions(node, passed)
        returned = branches[0].returned if branches else []
        for branch in branches:
            if _dtypes(branch.returned) != _dtypes(returned):
                raise cannot_freeze(node, "its branches return handles to different kinds of things")
        node.only_reads = any(passed) and not any(branch.body.effects for branch in branches)
        self._retype(node, "Tin", passed)
        self._retype(node, "Tout", returned)
        # Which variable comes out is decided at run time, so its shape is not known.
        unshaped = [each and replace(each, shape=None) for each in returned]
        self._reshape_outputs(node, unshaped)
        self._mark_outputs(node, unshaped)

    def _rewrite_loop(self, node: Node, handles: Handles) -> None:
        functions = self._rewrite_functions(node, handles)
        node.only_reads = any(handles) and not any(function.body.effects for function in functions)
        self._retype(node, "T", handles)
        self._reshape_outputs(node, handles)
        self._mark_outputs(node, handles)

    def _rewrite_other_functions(self, node: Node) -> None:
        """Keep the functions of an op such as MapDataset. No handle is passed to them."""
        if any(function_references(node.proto.attr.values())):
            self._rewrite_functions(node, None)

    def _rewrite_functions(self, node: Node, passed: Handles | None) -> list[FrozenFunction]:
        """Point each attr of a node that names a function at a frozen version of that function."""
        frozen = []
        for reference in function_references(node.editable().attr.values()):
            function = self._definitions.functions.get(reference.name)
            if function is not None:
                _inlining.require_concrete(node, function)
                handles = (None,) * len(function.signature.input_arg) if passed is None else passed
                frozen.append(self._frozen_function(function, handles))
                reference.name = frozen[-1].name
            elif reference.name and self._definitions.op(reference.name) is None:
                raise DecodeError(f"{node} names function {reference.name!r}, which is not in the library")
        return frozen

    def _frozen_function(self, function: FunctionDef, passed: Handles) -> FrozenFunction:
        key = function.signature.name, passed
        if key in self.functions:
            return self.functions[key]
        name = function.signature.name
        if name in self._function_names:  # It is used with other variables too.
            name = f"{function.signature.name}_frozen_{len(self._function_names)}"
        self._function_names.add(name)

        arguments = [Node.new(each.name, ARGUMENT) for each in function.signature.input_arg]
        body, _ = self._inliner.read_function(function, [Tensor(each) for each in arguments])
        for argument, variable in zip(arguments, passed, strict=False):
            self._mark_outputs(argument, [variable])
        # It is recorded before its body is rewritten, because a branch may call the function that it is in.
        frozen = self.functions[key] = FrozenFunction(name, function, arguments, passed, body, [])

        # One node takes all the results and effects, so that they follow the rewriting as any edge does.
        end = Node.new("end", _RETURN, body.results)
        end.controls = list(body.effects)
        self.freeze([end])
        body.results[:], body.effects[:] = end.inputs, end.controls
        frozen.returned.extend(map(self._handles.get, body.results))
        return frozen

    def _mark_outputs(self, node: Node, handles: Sequence[Variable | None]) -> None:
        for number, variable in enumerate(handles):
            if variable:
                self._handles[Tensor(node, number)] = variable

    def _retype(self, node: Node, attr: str, handles: Sequence[Variable | None]) -> None:
        if not any(handles):
            return
        dtypes = node.editable().attr[attr].list.type
        if len(dtypes) != len(handles):
            raise DecodeError(f"attr {attr!r} of {node} lists {len(dtypes)} dtypes, and not {len(handles)}")
        for position, variable in enumerate(handles):
            if variable:
                dtypes[position] = variable.dtype
        _forget_handle_facts(node)

    def _reshape_outputs(self, node: Node, handles: Sequence[Variable | None]) -> None:
        shapes = node.proto.attr.get("output_shapes", AttrValue()).list.shape
        for shape, variable in zip(shapes, handles, strict=False):
            if variable:
                shape.CopyFrom(_shapes.to_proto(variable.shape))


def _forget_handle_facts(node: Node) -> None:
    """Remove what a node's own copy of its message records of handles, such as that they are scalars."""
    node.proto.ClearField("experimental_type")
    for name in ("_output_shapes", "_read_only_resource_inputs", "_handle_dtypes", "_handle_shapes"):
        if name in node.proto.attr:
            del node.proto.attr[name]


def _resources(handles: Handles) -> Handles:
    """A reference variable that is passed to a function arrives there as a plain value."""
    return tuple(each if each and each.is_resource else None for each in handles)


def _dtypes(handles: Sequence[Variable | None]) -> list[int | None]:
    return [each.dtype if each else None for each in handles]


def _assigns(node: Node, variable: Variable) -> Exception:
    return cannot_freeze(
        node,
        f"it assigns variable {variable.name!r}, and a constant cannot change; "
        "freeze a signature or outputs that only read variables, such as those for inference",
    )
