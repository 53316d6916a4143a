"""What generated modules call. It is not for hand-written code.

Modules that an earlier tfproto generated are in users' repositories, so whatever is here, and in
`rpc.pyi`, keeps its name, arguments and meaning. A change that cannot do so needs a `runtime_v2`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from google.protobuf.descriptor import FileDescriptor

from tfproto import _pool
from tfproto._facade import _enums, _services
from tfproto._facade._enums import Enum as Enum

_RESTART = "restart Python, or the notebook's kernel: protobuf cannot replace a file that it has loaded"


class _NumPyDType(Protocol):
    def newbyteorder(self) -> Any: ...


class _TensorFlowDType(Protocol):
    @property
    def as_datatype_enum(self) -> Any: ...


DTypeLike: TypeAlias = _NumPyDType | _TensorFlowDType | type
"""For stubs, which cannot count on NumPy being there."""


def define(
    module: str, files: Mapping[str, tuple[str, bytes]], comments: Mapping[str, str]
) -> FileDescriptor:
    """Load the file of a generated module, and return it.

    Args:
        module: The name of the module.
        files: By name, the module that protoc would make of a file, and its serialized descriptor.
            The last is this module's own. The others are imports, for which a file that is already
            there is used instead.
        comments: By full name, the comments of the declarations in its own file.

    Raises:
        ImportError: The file disagrees with one that is already loaded.
    """
    *_, own = files
    for name, comment in comments.items():
        _pool.COMMENTS.setdefault(name, comment)
    for name, (home, serialized) in files.items():
        try:
            loaded = _pool.add(name, _pool.Source(serialized, module if name == own else home, module))
        except (TypeError, KeyError) as error:  # A name is defined twice, or an import lacks one.
            advice = f"If a module was generated again after this process imported it, {_RESTART}"
            raise ImportError(f"{module} cannot load {name}: {error}. {advice}", name=module) from None
        first = _pool.ADDED.get(name)
        if first is None or first.serialized == serialized:
            continue
        if first.added_by == module:
            raise ImportError(
                f"{name} has changed since this process imported {module}. To use it, {_RESTART}", name=module
            )
        if name == own:
            raise ImportError(
                f"{module} and {first.added_by} were generated from different files named {own}."
                f" Generate both again, or move one of the files to a folder of its own. Then {_RESTART}",
                name=module,
            )
    return loaded


def file(name: str) -> FileDescriptor:
    """Return a file by its name."""
    return _pool.load(name)


def message(full_name: str) -> Any:
    """Return the class of a message."""
    return _pool.class_named(full_name)


def enum(full_name: str) -> Any:
    """Return the class of an enum."""
    return _enums.enum_class(_pool.pool().FindEnumTypeByName(full_name))


def member(enum_name: str, number: int) -> Any:
    """Return a member of an enum."""
    return enum(enum_name)(number)


def extension(full_name: str) -> Any:
    """Return the descriptor of an extension."""
    return _pool.pool().FindExtensionByName(full_name)


def extension_number(full_name: str) -> Any:
    """Return the field number of an extension."""
    return extension(full_name).number


def stub(service: str, name: str) -> Any:
    """Return the client class of a service."""
    return _services.stub_class(_pool.pool().FindServiceByName(service), name)


def servicer(service: str, name: str) -> Any:
    """Return the base class for a server of a service."""
    return _services.servicer_class(_pool.pool().FindServiceByName(service), name)


def adder(service: str, name: str) -> Any:
    """Return the function that adds a servicer to a server."""
    return _services.add_to_server(_pool.pool().FindServiceByName(service), name)
