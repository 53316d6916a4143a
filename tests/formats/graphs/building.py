"""Small graphs that are written by hand."""

from tfproto import DT_FLOAT, GraphDef
from tfproto.formats.tensors import from_numpy


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": inputs, "attr": attrs}


def on_floats(name, op, *inputs, **attrs):
    return node(name, op, *inputs, T=DT_FLOAT, **attrs)


def placeholder(name):
    return node(name, "Placeholder", dtype=DT_FLOAT)


def const(name, value, dtype="float32", **attrs):
    tensor = from_numpy(value, dtype)
    return node(name, "Const", dtype={"type": tensor.dtype}, value=tensor, **attrs)


def call(name, function, *inputs):
    dtypes = [DT_FLOAT] * len(inputs)
    return node(name, "PartitionedCall", *inputs, Tin=dtypes, Tout=[DT_FLOAT], f={"func": {"name": function}})


def function(name, returns, *nodes, effects=()):
    """A function of one float, `a`."""
    signature = {
        "name": name,
        "input_arg": [{"name": "a", "type": DT_FLOAT}],
        "output_arg": [{"name": "out", "type": DT_FLOAT}],
        "control_output": effects,
    }
    control_ret = {each: each for each in effects}
    return {"signature": signature, "node_def": nodes, "ret": {"out": returns}, "control_ret": control_ret}


def graph(*nodes, functions=(), gradient=()):
    library = {"function": functions, "gradient": gradient}
    return GraphDef.from_dict({"node": nodes, "library": library, "versions": {"producer": 1000}})


def by_name(nodes):
    return {each.name: each for each in nodes}


def dense_parts(specs):
    """The tensors of one side of a signature, by their names in a frozen graph."""
    parts = {}
    for key, spec in specs.items():
        parts |= {f"{key}/{role}": part for role, part in spec.components.items()} or {key: spec}
    return parts
