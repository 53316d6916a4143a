"""Call TensorFlow Serving with NumPy arrays, and write its warmup files. Needs the extra `serving`.

`Client` and `AsyncClient` make the calls. `predict_request` and `outputs` are for a stub of your own.

>>> import numpy as np
>>> from tfproto import serving
>>> request = serving.predict_request("half_plus_two", {"x": np.float32([1, 2, 5])})
>>> serving.write_warmup("memory://models/half_plus_two/1", [request])
1
"""

from tfproto.errors import require_extra as _require_extra

_require_extra("serving")

# ruff: noqa: E402
from tfproto import _moved
from tfproto.serving._client import AsyncClient, Client
from tfproto.serving._requests import outputs, predict_request
from tfproto.serving._warmup import read_warmup, write_warmup

__all__ = ["AsyncClient", "Client", "outputs", "predict_request", "read_warmup", "write_warmup"]
_moved.publish(globals())
