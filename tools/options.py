"""Give names to the custom options of a descriptor, which protobuf keeps as unknown fields."""

import importlib
from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

from tfproto.codegen import BuildError

_DESCRIPTOR = descriptor_pb2.DESCRIPTOR.name


class CustomOptions:
    """The options that a set of files declares. Of two files with one name, the later counts."""

    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        self._files = {file.name: file for file in files if not file.name.startswith("google/protobuf/")}
        self._pool = DescriptorPool()
        self._loaded: set[str] = set()

    def resolved(self, file: FileDescriptorProto) -> Any:
        """Return a copy of a descriptor whose custom options are extensions, which `ListFields` lists."""
        try:
            for name in (_DESCRIPTOR, file.name):
                self._load(name)
        except (TypeError, KeyError, ImportError) as error:
            raise BuildError(f"{file.name} does not fit the other files in protos/: {error}") from None
        classes = message_factory.GetMessageClassesForFiles([_DESCRIPTOR, file.name], self._pool)
        return classes[file.DESCRIPTOR.full_name].FromString(file.SerializeToString())

    def _load(self, name: str) -> None:
        if name in self._loaded:
            return
        self._loaded.add(name)
        if name.startswith("google/protobuf/"):
            module = importlib.import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        else:
            file = self._files[name]
        for imported in file.dependency:
            self._load(imported)
        self._pool.AddSerializedFile(file.SerializeToString())
