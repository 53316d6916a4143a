"""TensorFlow's protobuf messages, without TensorFlow.

    >>> from tfproto import OpDef, OpList
    >>> ops = OpList.new_builder().add_op(OpDef(name="Add")).build()
    >>> OpList.parse_from(ops.to_bytes()).op[0].name
    'Add'

The messages of the packages `tensorflow`, `tensorflow.data`, `tensorflow.data.experimental` and
`tensorflow.serving` are here, and every package is under `tfproto.pb`. The files that hold
them are read and written by `tfproto.formats`.
"""

import typing as _typing

from tfproto import _message
from tfproto import pb as pb
from tfproto._delimited import DelimitedDecoder as DelimitedDecoder
from tfproto._delimited import aread_delimited as aread_delimited
from tfproto._delimited import read_delimited as read_delimited
from tfproto._delimited import read_delimited_batches as read_delimited_batches
from tfproto._delimited import write_delimited as write_delimited
from tfproto._errors import ChecksumError as ChecksumError
from tfproto._errors import DecodeError as DecodeError
from tfproto._errors import Error as Error
from tfproto._errors import LimitError as LimitError
from tfproto._errors import TruncatedError as TruncatedError
from tfproto._errors import UnsupportedError as UnsupportedError
from tfproto._foreign import convert as convert
from tfproto._message import Parser as Parser
from tfproto._storage import load as load
from tfproto._storage import save as save
from tfproto._unknown import UnknownField as UnknownField
from tfproto._unknown import UnknownFields as UnknownFields
from tfproto.pb._exports import *  # noqa: F403

__version__ = "0.1.0"

_message.install()

if not _typing.TYPE_CHECKING:  # Type checkers follow the imports, and cannot compute this.
    __all__ = [name for name in globals() if not name.startswith("_")]
