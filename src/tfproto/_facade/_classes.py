"""Give each message class the facade as its file is loaded, and find classes by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import Descriptor, FileDescriptor

from tfproto import _pool
from tfproto._facade import _accessors, _enums, _message, _methods, _repr, _values, _views
from tfproto._facade._message import Message
from tfproto._wire._foreign import copy_as

# By full name. This keeps the classes alive: upb would collect them, and make them anew without the facade.
_classes: dict[str, type[Message]] = {}


def prepare(file: FileDescriptor) -> None:
    if file.package != _views.PACKAGE:
        for descriptor in file.message_types_by_name.values():
            _prepare_class(descriptor, _pool.module_of(file), descriptor.name)


def _prepare_class(descriptor: Descriptor, module: str, qualname: str) -> type[Message]:
    cls = _pool.class_of(descriptor)
    # protobuf's classes cannot be subclassed, and parsing makes instances of these very ones. So they gain a base.
    cls.__bases__ = (Message, *(base for base in cls.__bases__ if base is not Message))
    cls.__module__, cls.__qualname__ = module, qualname
    types = {field.name: _methods.type_name(field) for field in descriptor.fields}
    cls.__doc__ = _methods.class_docstring(
        "message", descriptor.full_name, "Fields", types, _pool.COMMENTS, types
    )
    # The pure-Python back end defines these on each class, where they would hide a base's.
    cls.__reduce__, cls.__repr__ = _pool.reduce, _repr.represent
    cls.CopyFrom = _taking_any_class(cls, "CopyFrom", "Replace the contents with those of")
    cls.MergeFrom = _taking_any_class(cls, "MergeFrom", "Merge in")
    if descriptor.full_name == "google.protobuf.Any":
        cls.unpack = _message.unpack
        if _pool.PURE_PYTHON:  # It unpacks an Any to compare it, and looks for the type in the default pool.
            cls.__eq__ = _any_equals

    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _prepare_class(nested, module, f"{qualname}.{nested.name}"))
    for enum in descriptor.enum_types:
        members = _enums.enum_class(enum)
        setattr(cls, enum.name, members)
        for value in _enums.constants(enum):
            setattr(cls, value.name, members(value.number))

    if (form := _values.of(descriptor)) and form.to_python:
        cls.from_python, cls.to_python = classmethod(_message.from_python), form.to_python

    cls._renamed, methods = _methods.layout(descriptor, _message.COMMON, builder=False)
    for old, new in cls._renamed.items():
        setattr(cls, new, _message.COMMON[old])
    for name, row, subject in methods:
        setattr(cls, name, _accessors.make(module, f"{qualname}.{name}", row, subject))
    _classes[descriptor.full_name] = cls
    return cls  # type: ignore[no-any-return]


def _taking_any_class(cls: Any, name: str, verb: str) -> Callable[..., None]:
    native = getattr(cls, name)

    def method(self: Message, other_msg: Any) -> None:
        if type(other_msg) is not cls:
            # protobuf 4's constructors pass a map's values on as they came.
            other_msg = cls(**other_msg) if type(other_msg) is dict else copy_as(other_msg, cls)
        native(self, other_msg)

    doc = f"{verb} a message of this type, from any package, or a Builder."
    return _methods.present_as(method, cls.__module__, f"{cls.__qualname__}.{name}", doc)


def _any_equals(self: Any, other: Any) -> Any:
    if type(other) is not type(self):
        return NotImplemented
    return self.type_url == other.type_url and self.value == other.value


def message_names() -> list[str]:
    """Return the full name of every message, in order, without loading any.

    They are the messages that tfproto ships, and those of the generated modules that have been imported.

    Example:
        >>> from tfproto import message_names
        >>> [name for name in message_names() if name.startswith("tensorflow.OpDef")]
        ['tensorflow.OpDef', 'tensorflow.OpDef.ArgDef', 'tensorflow.OpDef.AttrDef']
    """
    with _pool.LOCK:
        loaded = [name for name, cls in _classes.items() if not cls.DESCRIPTOR.GetOptions().map_entry]
    return sorted({*_pool.shipped().MESSAGES, *loaded})


def find_message(name: str) -> type[Message]:
    """Return the class of a message.

    Args:
        name: A full name, such as "tensorflow.OpDef", or the type URL of an Any. Or a name that
            `tfproto` itself has, such as "OpDef" or "OpDef.ArgDef". Or the end of just one full name.

    Raises:
        ValueError: No message has that name, or several do.

    Example:
        >>> from tfproto import find_message
        >>> find_message("HloModuleProto").DESCRIPTOR.full_name
        'xla.HloModuleProto'
    """
    if not isinstance(name, str):
        raise TypeError(f"expected the name of a message, not {type(name).__name__}")
    wanted = name.rpartition("/")[2].removeprefix(".")
    loaded = _classes.get(wanted)
    if loaded and not loaded.DESCRIPTOR.GetOptions().map_entry:
        return loaded
    names = message_names()
    package = _pool.imported("tfproto.pb._exports").PACKAGES.get(wanted.partition(".")[0])
    matches = (
        [full for full in names if full == wanted]
        or [full for full in names if full == f"{package}.{wanted}"]
        or [full for full in names if full.endswith(f".{wanted}")]
    )
    if not matches:
        raise ValueError(f"no message is named {name!r}")
    if len(matches) > 1:
        raise ValueError(f"{name} could be any of: {', '.join(matches)}")
    return _pool.class_named(matches[0])  # type: ignore[no-any-return]
