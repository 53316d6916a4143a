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

FILE_NAME = re.compile(r".*\.(so(\.\d+)*|dylib|dll|pyd)")
_START = re.compile(rb"\n([\x01-\x7f])([\w/-][\w/.-]{0,120}\.proto)")


def scan(library: Path) -> Iterator[FileDescriptorProto]:
    """Yield the descriptors in a library."""
    with library.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [found.start() for found in _START.finditer(data) if found[1][0] == len(found[2])]
        yield from filter(None, (_descriptor_at(data, start) for start in starts))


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
