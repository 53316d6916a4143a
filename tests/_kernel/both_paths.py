"""Run a function with the kernel and without it."""

import numpy as np

import tfproto
from tfproto import _kernel
from tfproto.formats.tensors import Ragged


def comparable(value):
    """Return a value in a form for `==`, which keeps dtypes and order, and takes NaN for itself."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, repr(value.tolist())
    if isinstance(value, Exception):
        return type(value), str(value)
    if isinstance(value, tfproto.Example):
        return str(value), value.HasField("features")
    if isinstance(value, (dict, Ragged)):
        return comparable(list((value if isinstance(value, dict) else vars(value)).items()))
    return list(map(comparable, value)) if isinstance(value, (list, tuple)) else value


def outcome(function, errors):
    try:
        return comparable(function())
    except errors as error:
        return comparable(error)


def agree(function, errors=tfproto.Error):
    """Assert that the two paths give the same result or the same error, and return it."""
    compiled, loops = outcome(function, errors), _kernel.loops
    _kernel.loops = None
    try:
        plain = outcome(function, errors)
    finally:
        _kernel.loops = loops
    assert compiled == plain, (compiled, plain)
    return plain
