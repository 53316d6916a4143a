"""Describe what tfproto returns, for comparison with expected.json."""

import numpy as np

from tests import digests
from tfproto.formats import tensors


def is_variant(array):
    return array.dtype == object and array.size and not isinstance(array.flat[0], bytes)


def tensor(array):
    """A digest, or for variants what they are when written again."""
    assert array.flags.writeable
    return (
        digests.stored(tensors.from_numpy(array), tensors.to_numpy)
        if is_variant(array)
        else digests.digest(array)
    )


def opened(value):
    """A value as TensorFlow's ops open it."""
    if isinstance(value, np.ndarray):
        return opened(value.item()) if is_variant(value) else digests.digest(value)
    if isinstance(value, tensors.Ragged):
        return digests.ragged(value.splits, value.values)
    if isinstance(value, tensors.OptionalValue):
        return {"optional": list(map(opened, value.values)) if value.has_value else None}
    shape = value.element_shape and [-1 if size is None else size for size in value.element_shape]
    items = [np.zeros(shape, value.element_dtype) if item is None else item for item in value.items]
    shape = None if shape is None else list(shape)
    return {
        "list": {
            "element_dtype": value.element_dtype,
            "element_shape": shape,
            "items": list(map(opened, items)),
        }
    }
