"""Compute ahead of time the small tensors that depend only on constants.

Keras 3 reshapes each convolution's bias, and works out each batch normalization's scale, with ordinary nodes.
TensorFlow folds those when it loads a graph, but a runtime such as OpenCV needs a plain constant there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.graphs._dataflow import Node
from tfproto.formats.tensors import from_numpy

MOST_ELEMENTS = 1 << 14
"""Enough for one value for each channel. Larger weights are left alone, so that folding cannot swell a graph."""

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Maximum": np.maximum,
    "Sqrt": np.sqrt,
    "Rsqrt": lambda values: 1 / np.sqrt(values),
}
_FOLDED = {*_ARITHMETIC, "Reshape", "Squeeze", "ExpandDims"}


def fold_constants(nodes: Iterable[Node], small_value: Callable[[Node], Array | None]) -> None:
    """Make a Const of each node that can be computed here. The nodes are in order.

    `small_value` gives the value of a Const, or None if it has more than `MOST_ELEMENTS`.
    """
    for node in nodes:
        if node.op not in _FOLDED or node.controls:
            continue
        sources = [_constant_behind(tensor.node) for tensor in node.inputs]
        if not all(sources):
            continue
        operands = [small_value(source) for source in sources if source]
        if any(operand is None for operand in operands):
            continue
        try:
            value = _compute(node, operands)
        except (ValueError, TypeError):  # The node is faulty, which is for the runtime to report.
            continue
        if value is not None:
            tensor = from_numpy(value)
            node.become("Const", dtype={"type": tensor.dtype}, value={"tensor": tensor})
            node.inputs = []


def _constant_behind(node: Node) -> Node | None:
    """A constant with a control input may belong to a loop or a branch, so it does not count."""
    while node.op == "Identity" and node.inputs and not node.controls:
        node = node.inputs[0].node
    return node if node.op == "Const" and not node.controls else None


def _compute(node: Node, operands: list[Any]) -> Array | None:
    if node.op == "Reshape":
        values, shape = operands
        return np.reshape(values, shape)
    if node.op == "ExpandDims":
        values, axis = operands
        return np.expand_dims(values, axis.item())
    if node.op == "Squeeze":
        axes = node.proto.attr["squeeze_dims"].list.i if "squeeze_dims" in node.proto.attr else []
        (values,) = operands
        return np.asarray(values).squeeze(axis=tuple(axes) or None)
    # For these dtypes NumPy's arithmetic is TensorFlow's, to within rounding.
    if {operand.dtype for operand in operands} not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return None
    if math.prod(np.broadcast_shapes(*(operand.shape for operand in operands))) > MOST_ELEMENTS:
        return None
    with np.errstate(all="ignore"):
        return np.asarray(_ARITHMETIC[node.op](*operands), operands[0].dtype)
