"""The strings that TensorFlow adds to a TF2 checkpoint for its own use, which other formats keep too."""

from __future__ import annotations

from tfproto.errors import UsageError
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._protocol._format import Job
from tfproto.formats._protocol._tensor_sets import ATTRIBUTES, OBJECT_GRAPH, VARIABLE, TensorSet


def is_bookkeeping_name(name: str) -> bool:
    """Tell whether a key is that of the object graph, or of an attribute such as Keras's OBJECT_CONFIG_JSON."""
    return name == OBJECT_GRAPH or (ATTRIBUTES in name and not name.endswith(VARIABLE))


def is_bookkeeping(name: str, info: TensorInfo) -> bool:
    return info.dtype == "string" and not info.shape and is_bookkeeping_name(name)


def refuse_choosing_weights(tensors: TensorSet, job: Job, path: str) -> None:
    """An ordinary safetensors or npz file is all weights, but a copy of a whole TF2 checkpoint is not."""
    if job.weights and OBJECT_GRAPH in tensors:
        tensors.close()
        reason = (
            "it holds a whole TF2 checkpoint; convert it to a .ckpt first, to choose the weights from that"
        )
        raise UsageError(reason, path=path)
