"""Example and SequenceExample as dicts, and TFRecord files of Examples as columns.

>>> from tfproto.formats import examples
>>> examples.to_dict(examples.from_dict({"label": 3}))["label"].tolist()
[3]
"""

from tfproto.formats.examples._batches import Fixed, Variable, read_batches
from tfproto.formats.examples._features import from_dict, to_dict
from tfproto.formats.tensors import Ragged

__all__ = ["Fixed", "Ragged", "Variable", "from_dict", "read_batches", "to_dict"]
