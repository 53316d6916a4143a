"""Accept a message from another package's class, or a Builder, where one of ours is wanted."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._wire import M
from tfproto.errors import DecodeError

# Projects that ship TensorFlow's schemas under a proto package of their own.
_RENAMED_COPIES = ("tensorboard", "tensorboardX", "tfrecord")


def _inside(value: object) -> object:
    """Builders are of a higher layer, so they are known here by the attribute that holds their message."""
    return value if isinstance(value, Message) else getattr(value, "_message", None)


def unwrap(value: object) -> Message:
    """Return a message itself, or the live message of a Builder."""
    message = _inside(value)
    if not isinstance(message, Message):
        raise TypeError(f"expected a protobuf message or a Builder, not {type(value).__name__}")
    return message


def canonical_name(message: Message | type[Message]) -> str:
    """Return the full name that TensorFlow gives to a message's type."""
    package, dot, rest = message.DESCRIPTOR.full_name.partition(".")
    return str(("tensorflow" if package in _RENAMED_COPIES else package) + dot + rest)


def copy_as(value: object, cls: type[M]) -> M:
    """Copy a message, or a Builder's, into any class for the same message."""
    source = _inside(value)
    if type(source) is cls:
        return copy(source)
    if not isinstance(source, Message) or canonical_name(source) != canonical_name(cls):
        given = source.DESCRIPTOR.full_name if isinstance(source, Message) else type(value).__name__
        raise TypeError(f"expected {cls.DESCRIPTOR.full_name}, not {given}")
    return _wire.parse(cls, source.SerializePartialToString())


def as_class(value: object, cls: type[M]) -> M:
    """Like `copy_as`, for an argument that is only read: one of the right class is not copied."""
    return value if type(value) is cls else copy_as(value, cls)


def copy(message: M) -> M:
    duplicate = type(message)()
    duplicate.CopyFrom(message)
    return duplicate


def class_in(packed: Any, pool: Any) -> Any:
    """Return the class of what an Any holds, or None if the pool lacks it."""
    from google.protobuf.message_factory import GetMessageClass

    with suppress(KeyError):
        return GetMessageClass(pool.FindMessageTypeByName(packed.TypeName()))
    return None


def contents_of(packed: Any, pool: Any) -> Message | None:
    with suppress(DecodeError):
        return _wire.parse(cls, packed.value) if (cls := class_in(packed, pool)) else None
    return None
