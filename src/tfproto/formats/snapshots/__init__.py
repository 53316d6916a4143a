"""Read the folders that `Dataset.save`, `Dataset.snapshot` and the legacy snapshot op write, and write the first kind.

>>> from tfproto.formats import snapshots
>>> snapshots.save("memory://demo/saved", ({"x": [i, i]} for i in range(2)))
2
>>> [element["x"].tolist() for element in snapshots.open("memory://demo/saved")]
[[0, 0], [1, 1]]
"""

from tfproto import _moved
from tfproto.formats.snapshots._folder import Shard, Snapshot, open
from tfproto.formats.snapshots._saving import save
from tfproto.formats.snapshots._structure import Sparse, Spec, named_tuple

__all__ = ["Shard", "Snapshot", "Sparse", "Spec", "named_tuple", "open", "save"]
_moved.publish(globals())
named_tuple.__module__ = __name__
