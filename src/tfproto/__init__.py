"""TensorFlow's protobuf messages, without TensorFlow.

    >>> from tfproto import OpDef, OpList
    >>> ops = OpList.new_builder().add_op(OpDef(name="Add")).build()
    >>> OpList.parse_from(ops.to_bytes()).op[0].name
    'Add'

The messages of the packages `tensorflow`, `tensorflow.data`, `tensorflow.data.experimental` and
`tensorflow.serving` are here, and every package is under `tfproto.pb`. The files that hold
them are read and written by `tfproto.formats`.
"""

import sys as _sys
import typing as _typing

from tfproto import pb as pb
from tfproto._facade import _message
from tfproto._facade._delimited import DelimitedDecoder as DelimitedDecoder
from tfproto._facade._delimited import aread_delimited as aread_delimited
from tfproto._facade._delimited import read_delimited as read_delimited
from tfproto._facade._delimited import read_delimited_batches as read_delimited_batches
from tfproto._facade._delimited import write_delimited as write_delimited
from tfproto._facade._message_files import load as load
from tfproto._facade._message_files import save as save
from tfproto._facade._parser import Parser as Parser
from tfproto._wire._foreign import convert as convert
from tfproto._wire._unknown import UnknownField as UnknownField
from tfproto._wire._unknown import UnknownFields as UnknownFields
from tfproto.errors import ChecksumError as ChecksumError
from tfproto.errors import DecodeError as DecodeError
from tfproto.errors import Error as Error
from tfproto.errors import LimitError as LimitError
from tfproto.errors import TruncatedError as TruncatedError
from tfproto.errors import UnsupportedError as UnsupportedError
from tfproto.pb._exports import *  # noqa: F403

__version__ = "0.1.0"

_message.install()

# Stored pickles name these modules by the places that they had in release 1.
for _old, _new in {
    "_errors": "errors",
    "_unknown": "_wire._unknown",
    "_framing": "_wire._framing",
    "_message": "_facade._parser",
    "_delimited": "_facade._delimited",
}.items():
    _sys.modules[f"tfproto.{_old}"] = _sys.modules[f"tfproto.{_new}"]

if not _typing.TYPE_CHECKING:  # Type checkers follow the imports, and cannot compute this.
    __all__ = [name for name in globals() if not name.startswith("_") and name != "errors"]
