"""What the nodes of a graph refer to: the definitions of ops, and the functions of its library."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfproto.formats.ops import _arguments, _graphs, _releases
from tfproto.formats.ops._arguments import Argument
from tfproto.pb.tensorflow import AttrValue, GraphDef, NameAttrList, NodeDef, OpDef


class Definitions:
    """A graph's functions, and its ops as its producer knew them or else as the newest release does."""

    def __init__(self, graph: GraphDef, producer_ops: Iterable[OpDef] = ()) -> None:
        self.functions = _graphs.functions(graph)
        self.ops = {op.name: op for op in producer_ops}

    def op(self, name: str) -> OpDef | None:
        """Return the signature of an op or a function, or None for a custom op that the model does not describe."""
        if name in self.functions:
            return self.functions[name].signature
        if name not in self.ops:
            serialized = _releases.find(None).ops.get(name)
            if serialized is None:
                return None
            self.ops[name] = OpDef.FromString(serialized)
        return self.ops[name]

    def outputs(self, node: NodeDef) -> list[Argument] | None:
        op = self.op(node.op)
        return None if op is None else _arguments.resolve(op, op.output_arg, node.attr)


def function_references(values: Iterable[AttrValue]) -> Iterator[NameAttrList]:
    """Yield each mention of a function in some attrs, and in the attrs that those functions are given."""
    for value in values:
        for reference in _graphs.functions_in(value):
            yield reference
            yield from function_references(reference.attr.values())


def copy_needed_functions(source: GraphDef, target: GraphDef) -> None:
    """Give `target` the part of `source`'s library that its nodes use, with the gradients of that part."""
    functions = _graphs.functions(source)
    if not functions:
        return
    gradients = {entry.function_name: entry.gradient_func for entry in source.library.gradient}
    needed: set[str] = set()
    pending = _names_used_by(target.node)
    while pending:
        name = pending.pop()
        if name in functions and name not in needed:
            needed.add(name)
            pending |= _names_used_by(functions[name].node_def)
            if name in gradients:
                pending.add(gradients[name])

    library = source.library
    for name, function in functions.items():
        if name in needed:
            target.library.function.add().CopyFrom(function)
    for entry in library.gradient:
        if entry.function_name in needed:
            target.library.gradient.append(entry)
    for registered in library.registered_gradients:
        if registered.gradient_func in needed:
            target.library.registered_gradients.append(registered)


def _names_used_by(nodes: Iterable[NodeDef]) -> set[str]:
    """A node uses a function by naming it as its op, or in an attr."""
    names = set()
    for node in nodes:
        names.add(node.op)
        names.update(reference.name for reference in function_references(node.attr.values()))
    return names
