"""Op definitions, the ops that a graph needs, and which releases of TensorFlow have them.

>>> from tfproto import GraphDef
>>> from tfproto.formats import ops
>>> [problem.op for problem in ops.check(GraphDef(node=[{"name": "a", "op": "MyCustomOp"}]))]
['MyCustomOp']
"""

from tfproto import _moved
from tfproto.formats.ops._attrs import add_default_attrs, attr, get, strip_default_attrs
from tfproto.formats.ops._check import Problem, check, scope
from tfproto.formats.ops._compatibility import Compatibility, compatibility, supported
from tfproto.formats.ops._graphs import stripped_op_list, used
from tfproto.formats.ops._releases import registry, releases

__all__ = [
    "Compatibility",
    "Problem",
    "add_default_attrs",
    "attr",
    "check",
    "compatibility",
    "get",
    "registry",
    "releases",
    "scope",
    "strip_default_attrs",
    "stripped_op_list",
    "supported",
    "used",
]
_moved.publish(globals())
