"""The Python names that the schemas give rise to, and the check that no two of them clash."""

import ast
import importlib.util
import keyword
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message

from tfproto.codegen import BuildError

# The packages that `tfproto` re-exports. On a clash the first wins.
_TOP_LEVEL = ("tensorflow", "tensorflow.data", "tensorflow.data.experimental", "tensorflow.serving")


def exported(file: FileDescriptorProto) -> Iterator[str]:
    """Yield the names that a file adds to the module of its package."""
    yield from (message.name for message in file.message_type)
    for enum in file.enum_type:
        yield enum.name
        yield from (value.name for value in enum.value if not keyword.iskeyword(value.name))
    yield from (f"{service.name}Stub" for service in file.service)


def top_level(files: list[FileDescriptorProto]) -> dict[str, str]:
    """Map each name that `tfproto` re-exports to the package that it comes from."""
    return {
        name: package
        for package in reversed(_TOP_LEVEL)
        for file in files
        if file.package == package
        for name in exported(file)
    }


def refuse_clashes(scope: str, names: Iterable[str]) -> None:
    if clashes := sorted(name for name, count in Counter(names).items() if count > 1):
        raise BuildError(f"name clash in {scope}: {', '.join(clashes)} would mean two things")


class Facade:
    """What the generator needs of the run-time package, which cannot be imported before it is built."""

    def __init__(self, package: Path) -> None:
        self.table = _load(package / "_facade/_methods.py")
        self.message_methods = _public_methods(package / "_facade/_message.py", "MessageMethods")
        self.builder_methods = _public_methods(package / "_facade/_builder.py", "Builder")
        self.functions = [
            alias.asname
            for node in ast.parse((package / "__init__.py").read_bytes()).body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if alias.asname
        ]

    def check(self, message: Descriptor) -> None:
        """Raise a BuildError if the class or the Builder of a message would have a name twice."""
        fields = [field.name for field in message.fields]
        methods = list(self.table.methods(message))
        nested = [*message.nested_types_by_name, *message.enum_types_by_name, *message.enum_values_by_name]
        renamed = self.table.RENAMED.get(message.full_name, {})
        on_message = [renamed.get(name, name) for name in self.message_methods]
        on_message += [name for name, row, _ in methods if row.on_message]
        on_message += {"Builder", "DESCRIPTOR", *dir(Message)}
        refuse_clashes(message.full_name, fields + nested + on_message)
        on_builder = ["DESCRIPTOR", *self.builder_methods, *(name for name, _, _ in methods)]
        refuse_clashes(f"the Builder of {message.full_name}", fields + on_builder)


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("tfproto_codegen._methods", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _public_methods(path: Path, class_name: str) -> set[str]:
    (body,) = (
        n.body
        for n in ast.parse(path.read_bytes()).body
        if isinstance(n, ast.ClassDef) and n.name == class_name
    )
    return {node.name for node in body if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")}
