"""Read a graph and its functions into linked nodes, and replace each call with the body of its function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tfproto.errors import DecodeError
from tfproto.formats.graphs._dataflow import Body, Node, Tensor, cannot_freeze, identity, needed_nodes
from tfproto.formats.graphs._library import Definitions
from tfproto.formats.ops import _arguments, _graphs
from tfproto.formats.ops._names import parse_edge
from tfproto.pb.tensorflow import FunctionDef, GraphDef, NodeDef

_CALLS = (*_graphs.CALLS, "BatchFunction")  # The last only gathers several requests into one call.
_V1_CONTROL_FLOW = ("Switch", "RefSwitch", "Enter", "RefEnter")


class Inliner:
    """Links nodes, and inlines the calls that some roots need.

    Attributes:
        has_v1_control_flow: Whether any Switch or Enter has been read. Among those, an edge also decides in
            which branch or loop iteration a node runs, so no edge is redundant.
    """

    def __init__(self, definitions: Definitions) -> None:
        self.has_v1_control_flow = False
        self._definitions = definitions
        self._callers: dict[Node, tuple[str, ...]] = {}  # For a call: the functions that it was inlined from.
        self._completions: dict[
            Node, Node
        ] = {}  # For an inlined call: what a control edge from it waits for.
        self._inlined_calls = 0
        # All instances of a function share its constants, which may be large. The key is the function and the node.
        self._shared_constants: dict[tuple[str, str], Node] = {}

    def read_graph(self, graph: GraphDef) -> dict[str, Node]:
        nodes = self._unlinked(graph.node, None)
        for node in nodes.values():
            for edge in node.proto.input[:]:
                name, port = parse_edge(edge, in_function=False)
                source = nodes.get(name) or _missing(edge)
                if port is None:
                    node.controls.append(source)
                else:
                    node.inputs.append(Tensor(source, port.number or 0))
        return nodes

    def read_function(self, function: FunctionDef, passed: Sequence[Tensor]) -> tuple[Body, list[Node]]:
        """Return a new instance of a function whose arguments are these tensors, and all its nodes."""
        signature = function.signature
        if len(passed) != len(signature.input_arg):
            takes = f"function {signature.name!r} takes {len(signature.input_arg)} inputs"
            raise DecodeError(f"{takes}, but a node passes {len(passed)}")
        arguments = {each.name: tensor for each, tensor in zip(signature.input_arg, passed, strict=True)}
        nodes = self._unlinked(function.node_def, signature.name)

        def control_source(name: str) -> Node:
            return arguments[name].node if name in arguments else nodes.get(name) or _missing(name)

        for node in nodes.values():
            for edge in node.proto.input[:]:
                if edge.startswith("^"):
                    node.controls.append(control_source(edge[1:]))
                else:
                    node.inputs += self._tensors(edge, nodes, arguments)
        results = []
        for output in signature.output_arg:
            results.append(self._tensors(function.ret.get(output.name, output.name), nodes, arguments)[0])
        effects = [control_source(name) for name in sorted(function.control_ret.values())]
        return Body(results, effects), list(nodes.values())

    def _unlinked(self, protos: Iterable[NodeDef], function: str | None) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        for proto in protos:
            name = proto.name
            if name in nodes:
                raise DecodeError(f"two nodes are named {name!r}")
            nodes[name] = Node(name, proto, function=function)
            if function and proto.op == "Const" and not proto.input and not self.has_v1_control_flow:
                nodes[name] = self._shared_constants.setdefault((function, name), nodes[name])
            if proto.op in _V1_CONTROL_FLOW:
                self.has_v1_control_flow = True
        return nodes

    def _tensors(self, edge: str, nodes: Mapping[str, Node], arguments: Mapping[str, Tensor]) -> list[Tensor]:
        """Return the tensors that a data input within a function stands for."""
        name, port = parse_edge(edge, in_function=True)
        if name in arguments:
            return [arguments[name]]
        if name not in nodes or port is None:
            return [Tensor(_missing(edge))]
        source = nodes[name]
        outputs = self._definitions.outputs(source.proto)
        if outputs is None:
            label = edge.partition(":")[2]
            if label not in source.custom_outputs:
                source.custom_outputs.append(label)
            return [Tensor(source, source.custom_outputs.index(label))]
        positions = _arguments.positions(outputs, port)
        return [Tensor(source, position) for position in positions] or [Tensor(_missing(edge))]

    def inline(self, roots: Iterable[Node]) -> list[Node]:
        """Inline every call that the roots need, and return the needed nodes in order."""
        return needed_nodes(roots, self._prepare)

    def _prepare(self, node: Node) -> None:
        self._expand(node)
        for position, tensor in enumerate(node.inputs):
            self._expand(tensor.node)
            if tensor.node in self._completions:
                if tensor.number >= len(tensor.node.inputs):
                    raise DecodeError(f"{node} reads output {tensor.number} of a call that has fewer")
                node.inputs[position] = tensor.node.inputs[tensor.number]
        for position, control in enumerate(node.controls):
            self._expand(control)
            node.controls[position] = self._completions.get(control, control)

    def _expand(self, call: Node) -> None:
        """If a node is a call, make it an IdentityN of the results of a new instance of its function."""
        function = self._called_function(call)
        if function is None:
            return
        name, callers = function.signature.name, self._callers.get(call, ())
        if name in callers:
            raise cannot_freeze(call, f"function {name!r} calls itself without end")
        require_concrete(call, function)

        passed, gate = self._entry(call, function)
        body, nodes = self.read_function(function, passed)
        self._inlined_calls += 1
        own = {node for node in nodes if node.op != "Const"}
        for node in nodes:
            if node.op in _CALLS or node.op in self._definitions.functions:
                self._callers[node] = (*callers, name)
            is_shared = node is self._shared_constants.get((name, node.name))
            if gate and not is_shared and not any(tensor.node in own for tensor in node.inputs):
                node.controls += gate
            if node.op in ("Enter", "RefEnter"):  # Each instance of a loop needs a frame of its own.
                node.editable().attr["frame_name"].s += b"/%d" % self._inlined_calls

        # Using any result of a call runs all its effects, such as assertions.
        completion = Node.new(f"{call.name}/done", "NoOp")
        completion.controls = [*body.effects, *gate]
        dtypes = [output.type for output in function.signature.output_arg]
        call.inputs, call.controls = [], []
        for number, (tensor, dtype) in enumerate(zip(body.results, dtypes, strict=True)):
            result = identity(f"{call.name}/result_{number}", tensor, dtype)
            result.function, result.controls = name, [completion]
            call.inputs.append(Tensor(result))
        if dtypes:
            call.become("IdentityN", T={"list": {"type": dtypes}})
        else:
            call.become("NoOp")
            call.controls = [completion]
        # A function from before TensorFlow 2 lists no effects. It is complete once its results are there.
        self._completions[call] = completion if body.effects else call

    def _called_function(self, node: Node) -> FunctionDef | None:
        functions = self._definitions.functions
        if node.op not in _CALLS:
            return functions.get(node.op)
        name = node.proto.attr["f"].func.name if "f" in node.proto.attr else ""
        if name not in functions:
            raise DecodeError(f"{node} calls function {name!r}, which is not in the library")
        return functions[name]

    def _entry(self, call: Node, function: FunctionDef) -> tuple[list[Tensor], list[Node]]:
        """Return the tensors to pass to an inlined function, and the nodes that all of its body must wait for."""
        if not self.has_v1_control_flow or len(call.inputs) != len(function.signature.input_arg):
            return call.inputs, call.controls
        # The body, with its constants, must run only in the branch and the iteration of the call. A control
        # edge from a Switch does not tell which branch is meant, so the edges come from Identity nodes.
        passed = []
        for tensor, argument in zip(call.inputs, function.signature.input_arg, strict=True):
            passed.append(Tensor(identity(f"{call.name}/{argument.name}", tensor, argument.type)))
        gate = Node.new(f"{call.name}/start", "NoOp")
        gate.controls = [*(tensor.node for tensor in passed), *call.controls]
        return passed, [gate]


def require_concrete(user: Node, function: FunctionDef) -> None:
    """Refuse a function whose dtypes depend on attrs. TensorFlow's Python never writes one."""
    signature = function.signature
    if not all(
        each.type and not _arguments.is_list(each) for each in (*signature.input_arg, *signature.output_arg)
    ):
        raise cannot_freeze(user, f"function {signature.name!r} is a template, whose dtypes depend on attrs")


MISSING = "<missing>"


def _missing(edge: str) -> Node:
    """Stand in for the source of a broken edge, which is an error only if the outputs need it."""
    return Node.new(edge, MISSING)


def simplify(nodes: Iterable[Node]) -> None:
    """Bypass the edges and Identity nodes that calls and variables needed, and that other runtimes trip over.

    The nodes are in order, and must have no Switch or Enter among them.
    """
    for node in nodes:
        node.controls = without_idle_nodes(node.controls)
        for position, tensor in enumerate(node.inputs):
            source = tensor.node
            # An IdentityN marks a custom gradient, such as that of swish, and a frozen graph is not trained.
            passes_on = source.op in ("Identity", "IdentityN") and tensor.number < len(source.inputs)
            if passes_on and source.function and not (source.controls or source.only_reads):
                node.inputs[position] = source.inputs[tensor.number]


def without_idle_nodes(controls: Iterable[Node]) -> list[Node]:
    """Replace each NoOp, and each node that only read variables, with the nodes that it waits for."""
    kept: dict[Node, None] = {}
    for control in controls:
        is_idle = control.op == "NoOp" or control.only_reads
        kept.update(dict.fromkeys(control.controls if is_idle else [control]))
    return list(kept)
