"""Edit graphs, and freeze a model into one self-contained GraphDef. Nothing in a graph is ever executed.

>>> from tfproto import GraphDef
>>> from tfproto.formats import graphs
>>> graph = GraphDef(node=[{"name": "a", "op": "NoOp"}, {"name": "b", "op": "NoOp"}])
>>> [node.name for node in graphs.prune(graph, ["b"]).node]
['b']
"""

from tfproto.formats.graphs._editing import prune, rename, set_constant
from tfproto.formats.graphs._freezing import freeze

__all__ = ["freeze", "prune", "rename", "set_constant"]
