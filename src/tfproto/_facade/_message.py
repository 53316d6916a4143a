"""The methods that the facade sets on every message class. protobuf's classes cannot be subclassed."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tfproto import _pool
from tfproto._facade import _delimited, _methods
from tfproto._facade._parser import Parser
from tfproto._io import _streams
from tfproto._io._streams import BytesLike, Input, Output
from tfproto._wire import MAX_SIZE, _unknown
from tfproto._wire._foreign import convert

if TYPE_CHECKING:
    from typing_extensions import Self


class MessageMethods(Message):
    """The base of every message in the stubs. At run time its methods are copied to each class."""

    @classmethod
    def new_builder(cls, prototype: Any = None) -> Any:
        """Return a Builder, empty or holding a copy of `prototype`."""
        return cls.Builder._of(cls() if prototype is None else convert(prototype, cls))  # type: ignore[attr-defined]

    def to_builder(self) -> Any:
        """Return a Builder that holds a copy of this message."""
        return self.new_builder(self)

    @classmethod
    def default_instance(cls) -> Self:
        """Return an empty message. It is a fresh one, because messages are mutable."""
        return cls()

    @classmethod
    def parser(cls, max_size: int = MAX_SIZE) -> Parser[Self]:
        """Return a parser that refuses messages of more than `max_size` bytes."""
        return Parser(cls, max_size)

    @classmethod
    def parse_from(cls, source: BytesLike | Input) -> Self:
        """Parse a bytes-like object, or the rest of a binary stream."""
        return Parser(cls).parse_from(source)

    @classmethod
    def parse_delimited_from(cls, stream: Input) -> Self | None:
        """Read one length-prefixed message and no byte past it. Return None at a clean end."""
        return _delimited.read_one(stream, cls, MAX_SIZE)

    def to_bytes(self, deterministic: bool = False) -> bytes:
        """Serialize. With `deterministic`, map entries are written in a fixed order."""
        return self.SerializeToString(deterministic=deterministic)

    def write_to(self, stream: Output) -> None:
        """Write this message's bytes to a binary stream."""
        _streams.write_all(stream, self.SerializeToString())

    def write_delimited_to(self, stream: Output) -> None:
        """Write this message's length, then its bytes, to a binary stream."""
        _streams.write_method(stream)  # Refuses a path, which would be overwritten by each message.
        _delimited.write_delimited(stream, [self])

    def serialized_size(self) -> int:
        """Return the length of `to_bytes()`."""
        return self.ByteSize()

    def to_text(self) -> str:
        """Return this message in protobuf's text format."""
        from tfproto._wire import _text

        return _text.to_text(self)

    @classmethod
    def from_text(cls, text: str, *, ignore_unknown: bool = False) -> Self:
        """Parse protobuf's text format. A field that the schema lacks is an error, unless ignored."""
        from tfproto._wire import _text

        return _text.from_text(cls, text, ignore_unknown)

    def to_json(self, *, indent: int | None = 2) -> str:
        """Return this message as JSON, on one line if `indent` is None."""
        from tfproto._wire import _text

        return _text.to_json(self, indent)

    @classmethod
    def from_json(cls, text: str, *, ignore_unknown: bool = False) -> Self:
        """Parse JSON. A field that the schema lacks is an error, unless ignored."""
        from tfproto._wire import _text

        return _text.from_json(cls, text, ignore_unknown)

    def unknown_fields(self) -> _unknown.UnknownFields:
        """Return the fields that were parsed but are not in the schema."""
        return _unknown.of(self)

    def hash_code(self) -> int:
        """Return a hash of the contents. Equal messages agree, in every process."""
        return _hash(self)

    def is_initialized(self) -> bool:
        """Tell whether every required field is set."""
        return self.IsInitialized()

    def __dir__(self) -> list[str]:
        # upb serves fields and their numbers dynamically, where dir() does not see them.
        fields = list(self.DESCRIPTOR.fields_by_name)
        return sorted({*dir(type(self)), *fields, *(f"{name.upper()}_FIELD_NUMBER" for name in fields)})


def _hash(value: Any) -> int:
    """Hash by value, not by bytes: equality ignores the order of maps, and may ignore the sign of zero."""
    if isinstance(value, Message):
        parts = ((field.number, _hash(item)) for field, item in value.ListFields())
        return hash(tuple(part for part in parts if part[1]))
    if isinstance(value, (str, bytes)):
        return zlib.crc32(value.encode() if isinstance(value, str) else value)
    if isinstance(value, (int, float)):
        return hash(value) if value == value else 0
    if hasattr(value, "items"):
        return hash(frozenset((_hash(key), _hash(item)) for key, item in value.items()))
    return hash(tuple(map(_hash, value)))


class _BuilderOnFirstUse:
    def __get__(self, instance: object, owner: type[Message]) -> type:
        from tfproto._facade._builder import builder_class

        return builder_class(owner)


@functools.cache
def _has(name: str) -> Callable[[Message], bool]:
    def has(self: Message) -> bool:
        """Tell whether the field is set."""
        return self.HasField(name)

    has.__name__ = has.__qualname__ = f"has_{name}"
    return has


@functools.cache
def _case(name: str) -> Callable[[Message], str | None]:
    def case(self: Message) -> str | None:
        """Name the field of the oneof that is set."""
        member: str | None = self.WhichOneof(name)
        return member

    case.__name__ = case.__qualname__ = f"{name}_case"
    return case


def install() -> None:
    """Set the facade on every class in the pool."""
    shared = {
        name: item for name, item in vars(MessageMethods).items() if name[0] != "_" and name != "DESCRIPTOR"
    }
    shared |= {"Builder": _BuilderOnFirstUse(), "__dir__": MessageMethods.__dir__}
    for full_name, cls in _pool.CLASSES.items():
        descriptor = cls.DESCRIPTOR
        renamed = _methods.RENAMED.get(full_name, {})
        for name, item in shared.items():
            setattr(cls, renamed.get(name, name), item)
        # These are the table's `on_message` rows. Walking the whole table would triple the import time.
        for field in descriptor.fields:
            if field.has_presence:
                setattr(cls, f"has_{field.name}", _has(field.name))
        for oneof in _methods.oneofs(descriptor):
            setattr(cls, f"{oneof.name}_case", _case(oneof.name))
        cls.__doc__ = f"The message {full_name}.\n\nFields: {', '.join(descriptor.fields_by_name) or 'none'}."
