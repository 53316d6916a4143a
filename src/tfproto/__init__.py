"""TensorFlow's protobuf messages, without TensorFlow.

    >>> from tfproto import OpDef, OpList
    >>> ops = OpList.new_builder().add_op(OpDef(name="Add")).build()
    >>> OpList.parse_from(ops.to_bytes())
    OpList(op=[OpDef(name='Add')])

Messages
    Import a message, an enum or a constant by its name: `Example`, `GraphDef`, `PredictRequest`,
    `DataType`, `DT_FLOAT`. Those of the packages tensorflow, tensorflow.data,
    tensorflow.data.experimental and tensorflow.serving are here, and every package is under
    `tfproto.pb`. `find_message` looks one up, and `message_names` lists them all.

    `help(tfproto.TensorProto)` tells what a message's fields mean. `help(tfproto.Message)` and
    `help(tfproto.Builder)` list the methods that all messages and Builders have.

Reading and writing
    load, save                        One message in a file: binary, text or JSON.
    read_delimited, write_delimited   A stream of messages, as protobuf-java writes it.
    read_jsonl, write_jsonl           A stream of messages as JSON Lines.
    tfproto.formats                   Tensors, TFRecords, checkpoints, SavedModels and event logs.
    tfproto.serving                   Requests to TensorFlow Serving, from NumPy arrays.

Comparing
    diff                              Lists the places at which two messages differ. pytest shows them
                                      too, through a plugin (for which: PYTEST_DONT_REWRITE).

Other code
    convert                           Copies a message to or from TensorFlow's own class for it.
    tfproto.compat                    The same classes, under TensorFlow's `_pb2` module names.
    python -m tfproto.codegen         Compiles your own .proto files, which may import these.

Bad input raises a `DecodeError`, which names the file and the place in it.
"""

import os as _os
import sys as _sys
import typing as _typing

from tfproto import _moved, _pool
from tfproto import errors as errors
from tfproto._facade._builder import Builder as Builder
from tfproto._facade._builder import convert as convert
from tfproto._facade._classes import find_message as find_message
from tfproto._facade._classes import message_names as message_names
from tfproto._facade._classes import prepare as _prepare
from tfproto._facade._diff import Difference as Difference
from tfproto._facade._diff import diff as diff
from tfproto._facade._message import Message as Message
from tfproto._facade._parser import Parser as Parser
from tfproto._facade._reflection import MessageOrBuilder as MessageOrBuilder
from tfproto._io._streams import AsyncReadable as AsyncReadable
from tfproto._io._streams import AsyncWritable as AsyncWritable
from tfproto._io._streams import Readable as Readable
from tfproto._io._streams import Socket as Socket
from tfproto._io._streams import Writable as Writable
from tfproto._wire._unknown import UnknownField as UnknownField
from tfproto._wire._unknown import UnknownFields as UnknownFields
from tfproto.errors import ChecksumError as ChecksumError
from tfproto.errors import DecodeError as DecodeError
from tfproto.errors import Error as Error
from tfproto.errors import LimitError as LimitError
from tfproto.errors import TruncatedError as TruncatedError
from tfproto.errors import UnsupportedError as UnsupportedError

__version__ = "0.4.0"


def get_include() -> str:
    """Return the folder of tfproto's .proto files, to give to protoc as `-I`, for any language.

    Example:
        >>> import pathlib, tfproto
        >>> pathlib.Path(tfproto.get_include(), "tensorflow/core/framework/tensor.proto").is_file()
        True
    """
    return _os.path.join(_os.path.dirname(__file__), "pb", "_include")


_pool.ON_LOAD.append(_prepare)

_moved.install()

# These need the layer of files and URLs, which a program that only makes messages need not wait for.
_IMPORTED_ON_FIRST_USE = {
    "DelimitedDecoder": "tfproto._facade._delimited",
    "aread_delimited": "tfproto._facade._delimited",
    "awrite_delimited": "tfproto._facade._delimited",
    "read_delimited": "tfproto._facade._delimited",
    "read_delimited_batches": "tfproto._facade._delimited",
    "write_delimited": "tfproto._facade._delimited",
    "AsyncDelimitedReader": "tfproto._facade._delimited_readers",
    "DelimitedReader": "tfproto._facade._delimited_readers",
    "read_jsonl": "tfproto._facade._json_lines",
    "write_jsonl": "tfproto._facade._json_lines",
    "load": "tfproto._facade._message_files",
    "save": "tfproto._facade._message_files",
    "AnyPath": "tfproto._io._location",
    "UPath": "tfproto._io._location",
}
_IMPORTED_NOW = [name for name in globals() if not name.startswith("_") and name != "errors"]
_moved.publish({**globals(), "__all__": _IMPORTED_NOW})
# `import *` would hide a program's own `errors`, or the real UPath, of which ours is only the type.
_HAND_WRITTEN = [
    name for name in (*_IMPORTED_NOW, *_IMPORTED_ON_FIRST_USE) if name not in ("AnyPath", "UPath")
]

if _typing.TYPE_CHECKING:
    from tfproto import pb as pb
    from tfproto._facade._delimited import DelimitedDecoder as DelimitedDecoder
    from tfproto._facade._delimited import aread_delimited as aread_delimited
    from tfproto._facade._delimited import awrite_delimited as awrite_delimited
    from tfproto._facade._delimited import read_delimited as read_delimited
    from tfproto._facade._delimited import read_delimited_batches as read_delimited_batches
    from tfproto._facade._delimited import write_delimited as write_delimited
    from tfproto._facade._delimited_readers import AsyncDelimitedReader as AsyncDelimitedReader
    from tfproto._facade._delimited_readers import DelimitedReader as DelimitedReader
    from tfproto._facade._json_lines import read_jsonl as read_jsonl
    from tfproto._facade._json_lines import write_jsonl as write_jsonl
    from tfproto._facade._message_files import load as load
    from tfproto._facade._message_files import save as save
    from tfproto._io._location import AnyPath as AnyPath
    from tfproto._io._location import UPath as UPath
    from tfproto.pb._exports import *  # noqa: F403
else:
    # Nothing generated is imported until it is used. So the generator can import this package, too.

    def _generated():
        return _pool.imported("tfproto.pb._exports").PACKAGES

    def _import_file_functions():
        with _pool.LOCK:
            values = {
                name: getattr(_pool.imported(home), name) for name, home in _IMPORTED_ON_FIRST_USE.items()
            }
            _moved.publish({**values, "__name__": __name__, "__all__": values.keys() - {"AnyPath"}})
            globals().update(values)
        return values

    def __getattr__(name):
        if name == "pb":
            return _pool.imported("tfproto.pb")
        if name == "__all__":
            return ["pb", *_HAND_WRITTEN, *_generated()]
        if name in _IMPORTED_ON_FIRST_USE:
            return _import_file_functions()[name]
        if name.startswith("_") or name not in _generated():
            raise AttributeError(f"module 'tfproto' has no attribute {name!r}")
        globals()[name] = getattr(_pool.imported(f"tfproto.pb.{_generated()[name]}"), name)
        return globals()[name]

    def __dir__():
        import traceback

        # help() would load every schema and print each class in full. It has no other way to be told.
        if any(frame.f_code.co_name == "docmodule" for frame, _ in traceback.walk_stack(_sys._getframe())):
            return _HAND_WRITTEN
        return sorted({*globals(), *_IMPORTED_ON_FIRST_USE, *__getattr__("__all__")})
