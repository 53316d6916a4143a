"""Follow the references between a graph's nodes."""

from __future__ import annotations

from tfproto.formats._layout import node_name
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import MetaGraphDef, NodeDef

VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
_RESTORE_OPS = {"Restore", "RestoreSlice", "RestoreV2"}  # The second input of each is what to read.


def restored_keys(meta_graph: MetaGraphDef) -> set[str]:
    """Return the keys that the graph's saver reads. Other restore ops may be for other checkpoints."""
    graph = meta_graph.graph_def
    functions = {function.signature.name: function for function in graph.library.function}
    nodes = {node.name: node for node in graph.node}
    needed: dict[str, NodeDef] = {}
    pending = [node_name(meta_graph.saver_def.restore_op_name)]
    while pending:
        name = pending.pop()
        if name in nodes and name not in needed:
            needed[name] = nodes[name]
            pending += map(node_name, nodes[name].input)
    keys: set[str] = set()
    bodies = [needed]
    for body in bodies:  # The list grows as it is read.
        for node in body.values():
            for called in (node.op, *(attr.func.name for attr in node.attr.values())):
                if function := functions.pop(called, None):
                    bodies.append({each.name: each for each in function.node_def})
            if node.op in _RESTORE_OPS and len(node.input) > 1:
                names = body.get(node_name(node.input[1]))
                if names and names.op == "Const" and "value" in names.attr:
                    values = to_numpy(names.attr["value"].tensor).flat
                    keys.update(
                        key.decode(errors="surrogateescape") for key in values if isinstance(key, bytes)
                    )
    return keys
