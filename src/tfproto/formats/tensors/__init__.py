"""TensorProto to and from NumPy.

>>> import numpy as np
>>> from tfproto.formats import tensors
>>> tensors.to_numpy(tensors.from_numpy(np.eye(2, dtype=np.int32))).tolist()
[[1, 0], [0, 1]]
"""

from tfproto import _moved
from tfproto.formats.tensors._codec import Decoder, from_numpy, to_numpy
from tfproto.formats.tensors._values import OptionalValue, Ragged, TensorList

__all__ = ["Decoder", "OptionalValue", "Ragged", "TensorList", "from_numpy", "to_numpy"]
_moved.publish(globals())
