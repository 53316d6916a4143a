"""Find the schemas that TensorFlow has only in its C++ libraries.

protoc's C++ output embeds each file's serialized descriptor, which starts with the file's name
and is followed by a NUL.
"""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from tfproto._wire import _varint

FILE_NAME = re.compile(r"libtensorflow_(cc|framework)\.(so\.\d+|\d+\.dylib)")

# The libraries also hold the schemas of gRPC, Envoy and others, under other folders.
_START = re.compile(rb"\n([\x01-\x7f])((?:tensorflow|tsl|xla)/[\w/-]+\.proto)")
_TEST_ONLY = re.compile(r"/testdata/|/test\.proto$|_test\.proto$")


def scan(library: Path) -> Iterator[FileDescriptorProto]:
    """Yield the descriptors of TensorFlow, XLA and TSL in a library, but for those that only tests use."""
    with library.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [found.start() for found in _START.finditer(data) if found[1][0] == len(found[2])]
        for start in starts:
            file = _descriptor_at(data, start)
            if file and not _TEST_ONLY.search(file.name):
                yield file


def _descriptor_at(data: mmap.mmap, start: int) -> FileDescriptorProto | None:
    """Return None where the name is not the start of a descriptor."""
    end = start
    try:
        while tag := data[end]:  # Every field of a FileDescriptorProto has a tag of one byte.
            number, size = _varint.decode(data[end + 1 : end + 11])
            end += 1 + size
            if tag & 7 == 2:
                end += number
        file = FileDescriptorProto.FromString(data[start:end])
    except (DecodeError, IndexError):
        return None
    return file if file != FileDescriptorProto(name=file.name) else None
