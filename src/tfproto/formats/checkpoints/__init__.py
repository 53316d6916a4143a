"""Read and write TensorFlow checkpoints: V2 bundles and V1 slice files.

>>> from tfproto.formats import checkpoints
>>> prefix = checkpoints.save("memory://demo/model", {"bias": [1, 2]})
>>> with checkpoints.open(prefix) as checkpoint:
...     checkpoint["bias"].tolist()
[1, 2]
"""

from tfproto.formats.checkpoints._checkpoint import Checkpoint, TensorInfo, open, save
from tfproto.formats.checkpoints._locate import latest
from tfproto.formats.checkpoints._object_graph import ObjectGraph

__all__ = ["Checkpoint", "ObjectGraph", "TensorInfo", "latest", "open", "save"]
