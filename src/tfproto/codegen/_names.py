"""The Python names that the schemas give rise to."""

import keyword
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tfproto
from tfproto._facade import _methods
from tfproto.codegen import _schema

# The packages that `tfproto` re-exports. On a clash the first wins.
_TOP_LEVEL = ("tensorflow", "tensorflow.data", "tensorflow.data.experimental", "tensorflow.serving")
_SUBMODULES = ("cli", "codegen", "compat", "errors", "formats", "pb", "runtime_v1", "serving")
_SERVICE_NAMES = {"stub": "{}Stub", "servicer": "{}Servicer", "adder": "add_{}Servicer_to_server"}


class Symbol(NamedTuple):
    """A name in a generated module."""

    name: str
    """What the module calls it."""
    usual_name: str
    """What protoc's modules call it, which differs only after a clash."""
    file: str
    function: str
    """The function of `runtime_v1` that gives its value."""
    arguments: tuple[Any, ...]

    @property
    def of_service(self) -> bool:
        return self.function in _SERVICE_NAMES


def declarable(*dotted_names: str) -> bool:
    """Tell whether source code can spell some names. At run time getattr() reaches the others."""
    parts = (part for name in dotted_names for part in name.split("."))
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)


def module_name(file_name: str, package: str = "") -> str:
    """Return the name of the module that protoc makes of a file, under a Python package if one is given."""
    return _schema.qualify(
        package, file_name.removesuffix(".proto").replace("-", "_").replace("/", ".") + "_pb2"
    )


def symbols(files: list[FileDescriptorProto], *, services: bool = True, types: bool = True) -> list[Symbol]:
    """Return the names of a module that holds some files. A made-up name gives way to one from a schema."""
    found = [symbol for file in files for symbol in _declared(file) if types]
    taken = {symbol.name for symbol in found}
    for file in files:
        if types:
            for extension in file.extension:
                usual = f"{extension.name.upper()}_FIELD_NUMBER"
                arguments: tuple[str, ...] = (_schema.qualify(file.package, extension.name),)
                found.append(
                    Symbol(_methods.claim(usual, taken), usual, file.name, "extension_number", arguments)
                )
        if services:
            for service in file.service:
                for function, pattern in _SERVICE_NAMES.items():
                    usual = pattern.format(service.name)
                    name = _methods.claim(usual, taken)
                    arguments = (_schema.qualify(file.package, service.name), name)
                    found.append(Symbol(name, usual, file.name, function, arguments))
    return found


def _declared(file: FileDescriptorProto) -> Iterator[Symbol]:
    kinds: dict[str, Iterable[Any]] = {
        "message": file.message_type,
        "enum": file.enum_type,
        "extension": file.extension,
    }
    for function, parts in kinds.items():
        for part in parts:
            full_name = _schema.qualify(file.package, part.name)
            yield Symbol(part.name, part.name, file.name, function, (full_name,))
            if function == "enum":
                for value in part.value:
                    yield Symbol(value.name, value.name, file.name, "member", (full_name, value.number))


def top_level(files: list[FileDescriptorProto]) -> dict[str, str]:
    """Map each name that `tfproto` re-exports to the package that it comes from. Its own names come first."""
    own = {*tfproto._HAND_WRITTEN, *_SUBMODULES}
    exports: dict[str, str] = {}
    for package in _TOP_LEVEL:
        for symbol in symbols([file for file in files if file.package == package]):
            name = symbol.name
            if declarable(name) and name not in own and not name.startswith("_"):
                exports.setdefault(name, package)
    return exports
