"""Identify, summarise, verify, compare and convert whatever a path holds. This is all that the `tfproto` command does.

>>> from tfproto.formats import checkpoints, files
>>> prefix = checkpoints.save("memory://files/run/model", {"bias": [1.0, 2.0]})
>>> print(files.identify("memory://files/run").kind)
checkpoint
>>> files.verify("memory://files").faults
[]

Attributes:
    STDIN: A path that stands for `sys.stdin`, as `-` does for the command.
    STDOUT: Likewise for `sys.stdout`, as the target of `convert`.
"""

from tfproto import _moved
from tfproto._io._standard_streams import STDIN, STDOUT
from tfproto.errors import LossWarning, UnrecognisedError, UsageError
from tfproto.formats._finding._found import Found
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.files._convert import Conversion, convert
from tfproto.formats.files._diff import Comparison, diff
from tfproto.formats.files._formats import Kind, targets
from tfproto.formats.files._identify import identify, identify_all, missing_shards, walk
from tfproto.formats.files._inspect import describe, graphs, open_tensors, read, read_tensor, write_media
from tfproto.formats.files._verify import Verification, verify, verify_all

__all__ = [
    "STDIN",
    "STDOUT",
    "Comparison",
    "Conversion",
    "Found",
    "Kind",
    "LossWarning",
    "TensorSet",
    "UnrecognisedError",
    "UsageError",
    "Verification",
    "convert",
    "describe",
    "diff",
    "graphs",
    "identify",
    "identify_all",
    "missing_shards",
    "open_tensors",
    "read",
    "read_tensor",
    "targets",
    "verify",
    "verify_all",
    "walk",
    "write_media",
]
_moved.publish(globals())
