"""The ops that a graph needs, and whether a runtime has them.

>>> from tfproto import GraphDef
>>> from tfproto.formats import ops
>>> [problem.op for problem in ops.check(GraphDef(node=[{"name": "a", "op": "MyCustomOp"}]))]
['MyCustomOp']
"""

from tfproto.formats.ops._check import Problem, check
from tfproto.formats.ops._graphs import registry, strip_default_attrs, stripped_op_list, used

__all__ = ["Problem", "check", "registry", "strip_default_attrs", "stripped_op_list", "used"]
