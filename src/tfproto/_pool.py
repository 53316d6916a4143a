"""The private descriptor pool, which loads each .proto file when something in it is first asked for.

The pool is private so that tfproto imports beside TensorFlow, TensorBoard and others, which put
the same names in protobuf's default pool.
"""

from __future__ import annotations

import functools
import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.internal import api_implementation

PURE_PYTHON = api_implementation.Type() == "python"
_CPP = api_implementation.Type() == "cpp"


class Source(NamedTuple):
    """A file that tfproto does not ship."""

    serialized: bytes
    module: str
    """The module that has the file's classes by name."""
    added_by: str | None
    """The module that a process must import to have the file."""


LOCK = threading.RLock()
"""Held for all that is done on first use, imports too. A fork waits for it, so no child has half of it."""
ADDED: dict[str, Source] = {}
COMMENTS: dict[str, str] = {}
"""What the .proto files say of each declaration, by its full name."""
ON_LOAD: list[Callable[[FileDescriptor], None]] = []
"""Each is called with every file as it is loaded, before any other thread can have the file."""

_pool: Any = None
_loaded: dict[str, FileDescriptor] = {}
_loading: dict[str, Any] = {}

if hasattr(os, "register_at_fork"):  # A child forked during another thread's load would wait for ever.
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def imported(module: str) -> Any:
    with LOCK:
        return importlib.import_module(module)


@functools.cache
def shipped() -> Any:
    """Return the generated module that holds and indexes the shipped files."""
    index = imported("tfproto.pb._descriptors")
    COMMENTS.update(index.COMMENTS)
    return index


def _declaration(name: str) -> Any:
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    serialized = ADDED[name].serialized if name in ADDED else shipped().FILES[shipped().POSITIONS[name]]
    return FileDescriptorProto.FromString(serialized)


class _Database:
    """What protobuf asks when the pool lacks a name, as when text or JSON names the type of an Any."""

    def FindFileByName(self, name: str) -> Any:
        with LOCK:
            if name in _loading:
                return _loading[name]
            load(name)
        # The pure-Python pool must be given the file, though it has it now. upb would add it a second time.
        return _declaration(name) if PURE_PYTHON else None

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        return self.FindFileByName(_file_of(symbol))


def pool() -> Any:
    """Return the pool. Making it imports most of protobuf, so that waits for the first message."""
    global _pool
    with LOCK:
        if _pool is None:
            _pool = _new_pool()
            for name in shipped().POSITIONS if _CPP else ():
                load(name)
        return _pool


def _new_pool() -> Any:
    from google.protobuf.descriptor_pool import DescriptorPool

    # The C++ pool asks a database while it holds a mutex, for which a load or another thread waits for ever.
    # So it has none, and is given every file at once.
    made: Any = DescriptorPool(None if _CPP else _Database())
    if PURE_PYTHON:  # Its lookups would find a message that another thread has only begun to load.
        find = made.FindMessageTypeByName

        def find_when_loaded(full_name: str) -> Any:
            with LOCK:
                return find(full_name)

        made.FindMessageTypeByName = find_when_loaded
    return made


def _file_of(symbol: str) -> str:
    scope = symbol
    while scope:
        if name := shipped().MESSAGES.get(scope) or shipped().OTHER_SYMBOLS.get(scope):
            return str(name)
        scope = scope.rpartition(".")[0]
    raise KeyError(symbol)


def top_level_names(file: Any) -> list[str]:
    """Return the full names of what a FileDescriptorProto declares outside any message."""
    parts = [*file.message_type, *file.enum_type, *file.service, *file.extension]
    parts += [value for enum in file.enum_type for value in enum.value]
    return [f"{file.package}.{part.name}".lstrip(".") for part in parts]


def shipped_twins(file: Any) -> dict[str, str]:
    """Map each name that both a FileDescriptorProto and a shipped file declare to that shipped file."""
    index = shipped().MESSAGES | shipped().OTHER_SYMBOLS
    return {name: index[name] for name in top_level_names(file) if name in index}


def load(name: str) -> FileDescriptor:
    """Return a file, after loading it and its imports if need be. Raise KeyError for an unknown name."""
    with LOCK:
        files = pool()
        if name not in _loaded:
            _loading[name] = _declaration(name)
            try:
                for dependency in _loading[name].dependency:
                    load(dependency)
                if _CPP:
                    files.Add(_loading[name])
                file = files.FindFileByName(name)
            finally:
                del _loading[name]
            for prepare in ON_LOAD:
                prepare(file)
            _loaded[name] = file
        return _loaded[name]


def add(name: str, source: Source) -> FileDescriptor:
    """Load a file that tfproto does not ship. If there is already one of that name, return that."""
    with LOCK:
        if name not in shipped().POSITIONS:
            ADDED.setdefault(name, source)
        try:
            if name in ADDED:
                # The pool refuses a name only if it already has it, and the file to be refused is the new one.
                for twin in shipped_twins(_declaration(name)).values():
                    load(twin)
            return load(name)
        except BaseException:
            ADDED.pop(name, None)
            raise


@functools.cache
def class_of(descriptor: Descriptor) -> Any:
    from google.protobuf.message_factory import GetMessageClass

    return GetMessageClass(descriptor)


@functools.cache
def class_named(full_name: str) -> Any:
    """Return the class of a message. Raise KeyError for an unknown name."""
    with LOCK:
        return class_of(pool().FindMessageTypeByName(full_name))


def module_of(file: FileDescriptor) -> str:
    source = ADDED.get(file.name)
    return source.module if source else package_module(file.package)


def package_module(package: str) -> str:
    return f"tfproto.pb.{package}".rstrip(".")


def reduce(message: Any) -> tuple[Any, ...]:
    """Pickle a message by its full name, so that the pickle does not depend on where its class is."""
    arguments = message.DESCRIPTOR.full_name, message.SerializePartialToString()
    source = ADDED.get(message.DESCRIPTOR.file.name)
    return unpickle, (*arguments, source.added_by) if source else arguments


def unpickle(full_name: str, data: bytes, module: str | None = None) -> Any:
    """Restore a pickled message. Users' stored pickles name this function, so it cannot move."""
    if module:
        importlib.import_module(module)
    return class_named(full_name).FromString(data)
