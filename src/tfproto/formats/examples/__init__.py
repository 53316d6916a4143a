"""Example and SequenceExample as dicts, and TFRecord files of them as columns of NumPy or Arrow, both ways.

>>> from tfproto.formats import examples
>>> examples.to_dict(examples.from_dict({"label": 3}))["label"].tolist()
[3]
"""

from tfproto import _moved
from tfproto.formats.examples._arrow_reader import read_arrow
from tfproto.formats.examples._batches import Fixed, Variable, parse, read_batches
from tfproto.formats.examples._census import infer
from tfproto.formats.examples._dask import read_dask
from tfproto.formats.examples._features import from_dict, to_dict
from tfproto.formats.examples._writing import write, write_batches, write_rows
from tfproto.formats.tensors import Ragged

__all__ = [
    "Fixed",
    "Ragged",
    "Variable",
    "from_dict",
    "infer",
    "parse",
    "read_arrow",
    "read_batches",
    "read_dask",
    "to_dict",
    "write",
    "write_batches",
    "write_rows",
]
_moved.publish(globals())
