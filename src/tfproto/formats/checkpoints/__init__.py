"""Read, write, edit and compare TensorFlow checkpoints: V2 bundles and V1 slice files.

>>> from tfproto.formats import checkpoints
>>> prefix = checkpoints.save("memory://demo/model", {"bias": [1, 2]})
>>> with checkpoints.open(prefix) as checkpoint:
...     checkpoint["bias"].tolist()
[1, 2]
"""

from tfproto import _moved
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats.checkpoints._checkpoint import Checkpoint, open
from tfproto.formats.checkpoints._diff import Difference, diff
from tfproto.formats.checkpoints._editing._edit import edit
from tfproto.formats.checkpoints._editing._save import save
from tfproto.formats.checkpoints._objects._object_graph import ObjectGraph
from tfproto.formats.checkpoints._objects._weights import Weights
from tfproto.formats.checkpoints._storage._locate import latest

__all__ = [
    "Checkpoint",
    "Difference",
    "ObjectGraph",
    "TensorInfo",
    "Weights",
    "diff",
    "edit",
    "latest",
    "open",
    "save",
]
_moved.publish(globals())
