"""The base class that gives every message the facade's methods."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from google.protobuf import message

from tfproto import _pool, _wire
from tfproto._facade import _builder, _dicts, _fields, _text
from tfproto._facade._parser import Parser, parse_delimited
from tfproto._facade._reflection import MessageOrBuilder, Self, public_names
from tfproto._io import _streams
from tfproto._io._streams import AsyncReadable, Readable, Socket, Writable
from tfproto._wire import MAX_SIZE, _varint
from tfproto._wire._foreign import class_in, copy
from tfproto.errors import DecodeError, UnsupportedError, UsageError


class _BuilderOnFirstUse:
    """The class of this message's Builders."""

    def __get__(self, instance: object, owner: type["Message"]) -> Any:
        return _builder.Builder if owner is Message else _builder.builder_class(owner)


class Message(MessageOrBuilder, message.Message):
    """The base of all of tfproto's messages: protobuf's own `Message`, with the methods below.

    Example:
        >>> from tfproto import Message, OpDef
        >>> op = OpDef.from_text('name: "Add"')
        >>> isinstance(op, Message), op.to_bytes(), op.to_dict()
        (True, b'\\n\\x03Add', {'name': 'Add'})
    """

    # A field may have the name of any of these methods, so none of them calls another through `self`.
    __slots__ = ()
    _builder_class = _BuilderOnFirstUse()
    _renamed: ClassVar[dict[str, str]] = {}

    if TYPE_CHECKING:  # Each class has its own: see `_classes`.

        def CopyFrom(self, other_msg: message.Message | _builder.Builder[Any]) -> None: ...
        def MergeFrom(self, other_msg: message.Message | _builder.Builder[Any]) -> None: ...

    else:
        Builder = _builder_class

    @classmethod
    def new_builder(cls, prototype: Any = None) -> _builder.Builder[Any]:
        """Return a Builder, empty or holding a copy of `prototype`: a message, a Builder or a dict."""
        contents = cls() if prototype is None else _fields.to_message(cls, prototype)
        return cls._builder_class._of(contents)  # type: ignore[no-any-return]

    def new_builder_for_type(self) -> _builder.Builder[Any]:
        """Return an empty Builder for this type of message."""
        return self._builder_class()  # type: ignore[no-any-return]

    def to_builder(self) -> _builder.Builder[Any]:
        """Return a Builder that holds a copy of this message."""
        return self._builder_class._of(copy(self))  # type: ignore[no-any-return]

    @classmethod
    def default_instance(cls) -> Self:
        """Return an empty message. It is a fresh one, because messages are mutable."""
        return cls()

    def default_instance_for_type(self) -> Self:
        """Return a fresh, empty message of this type."""
        return type(self)()

    @classmethod
    def parser(cls, max_size: int = MAX_SIZE) -> Parser[Self]:
        """Return a parser that refuses messages of more than `max_size` bytes."""
        return Parser(cls, max_size)

    def parser_for_type(self) -> Parser[Self]:
        """Return a parser for this type of message."""
        return Parser(type(self))

    @classmethod
    def parse_from(cls, source: bytes | bytearray | memoryview | Readable | Socket) -> Self:
        """Parse a bytes-like object, or the rest of a binary stream. Bad input is a DecodeError."""
        if type(source) is bytes and len(source) <= MAX_SIZE:
            return _wire.parse(cls, source)
        return Parser(cls).parse_from(source)

    @classmethod
    def parse_delimited_from(cls, stream: Readable | Socket) -> Self | None:
        """Read one length-prefixed message and no byte past it. Return None at a clean end."""
        return parse_delimited(cls, stream, MAX_SIZE)

    @classmethod
    async def aparse_delimited_from(cls, reader: AsyncReadable) -> Self | None:
        """Like `parse_delimited_from`, for an `asyncio.StreamReader`."""
        return await Parser(cls).aparse_delimited_from(reader)

    def to_bytes(self, deterministic: bool = False) -> bytes:
        """Serialize. With `deterministic`, map entries are written in a fixed order."""
        # The keyword costs as much as serializing a small message.
        return self.SerializeToString(deterministic=True) if deterministic else self.SerializeToString()

    def write_to(self, stream: Writable | Socket) -> None:
        """Write this message's bytes to a binary stream."""
        _streams.write_all(stream, self.SerializeToString())

    def write_delimited_to(self, stream: Writable | Socket) -> None:
        """Write this message's length, then its bytes, to a binary stream."""
        data = self.SerializeToString()
        _streams.write_all(stream, _varint.encode(len(data)) + data)

    def serialized_size(self) -> int:
        """Return the length of `to_bytes()`."""
        return self.ByteSize()

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set, as plain dicts, lists and scalars, with enums by name.

        The keys are the schema's field names. Unknown fields are left out.

        Example:
            >>> from tfproto import DT_INT64, TensorProto
            >>> TensorProto(dtype=DT_INT64, int64_val=[7], tensor_shape={}).to_dict()
            {'dtype': 'DT_INT64', 'tensor_shape': {}, 'int64_val': [7]}
        """
        try:
            return _dicts.to_dict(self)
        except (TypeError, UnicodeDecodeError):  # In proto2, upb parses such a key, but cannot look it up.
            raise DecodeError("a map has a key that is not UTF-8") from None

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Make a message from what `to_dict` returns.

        Args:
            fields: By field name, any value that a Builder takes for the field. None leaves it unset,
                but for a shape or one of its sizes it means unknown.

        Raises:
            TypeError: A value has the wrong type for its field.
            ValueError: A key is not a field, a value is out of range, or two fields of a oneof are given.

        Example:
            >>> from tfproto import NodeDef
            >>> NodeDef.from_dict({"name": "x", "attr": {"T": {"type": "float32"}, "N": 2}})
            NodeDef(name='x', attr={'N': AttrValue(i=2), 'T': AttrValue(type='DT_FLOAT')})
        """
        if type(fields) is not dict and not isinstance(fields, Mapping):
            raise TypeError(f"expected a dict, not {type(fields).__name__}")
        return _fields.to_message(cls, fields)

    def replace(self, /, **fields: Any) -> Self:
        """Return a copy with some fields changed. `copy.replace` does the same.

        Args:
            fields: Values as for `from_dict`. Each takes the place of the field's whole value, so a list, a map
                or a message is not merged. None clears a field.

        Raises:
            TypeError: A value has the wrong type for its field.
            ValueError: A name is not a field, a value is out of range, or two fields of a oneof are given.

        Example:
            >>> from tfproto import NodeDef
            >>> NodeDef(name="a", op="Neg", input=["x"]).replace(name="b", input=["y"])
            NodeDef(name='b', op='Neg', input=['y'])
        """
        return _fields.with_fields(self, fields)

    __replace__ = replace

    def to_text(self, *, ignore_unknown: bool = False, show_unknown: bool = False) -> str:
        """Return this message in protobuf's text format.

        Args:
            ignore_unknown: Leave out the fields that the schema lacks.
            show_unknown: Print those fields by number. That is for people to read, and does not parse again.

        Raises:
            UsageError: The message has unknown fields, and neither option is set.
        """
        text = _text.printing().to_text(self, ignore_unknown=ignore_unknown, show_unknown=show_unknown)
        return str(text, "utf-8")

    @classmethod
    def from_text(cls, text: str | bytes | bytearray | memoryview, *, ignore_unknown: bool = False) -> Self:
        """Parse protobuf's text format, by the rules of its C++ parser.

        Args:
            text: A string, or bytes in UTF-8.
            ignore_unknown: Skip the fields that the schema lacks.

        Raises:
            DecodeError: The text is not valid. The error gives the line, the column and the field's path.
        """
        parsed: Self = _text.parsing().parse(cls, text, "text", ignore_unknown=ignore_unknown)
        return parsed

    def to_json(
        self,
        *,
        indent: int | None = 2,
        ignore_unknown: bool = False,
        proto_names: bool = False,
        defaults: bool = False,
        enums_as_ints: bool = False,
    ) -> str:
        """Return this message in protobuf's JSON form.

        Args:
            indent: The spaces for each level, or None for one line.
            ignore_unknown: Leave out the fields that the schema lacks.
            proto_names: Use the schema's own names for fields, and not their camelCase forms.
            defaults: Also write the fields that have no presence and hold their defaults, such as empty lists.
            enums_as_ints: Write the values of enums as numbers.

        Raises:
            UsageError: JSON cannot hold all of the message, which has unknown fields or an Any of an unknown type.

        Example:
            >>> from tfproto import OpDef
            >>> OpDef.ArgDef(type="DT_FLOAT", is_ref=True).to_json(indent=None, proto_names=True)
            '{"type": "DT_FLOAT", "is_ref": true}'
        """
        text = _text.printing().to_json(
            self,
            indent=indent,
            ignore_unknown=ignore_unknown,
            proto_names=proto_names,
            defaults=defaults,
            enums_as_ints=enums_as_ints,
        )
        return str(text, "ascii")

    @classmethod
    def from_json(cls, text: str | bytes | bytearray | memoryview, *, ignore_unknown: bool = False) -> Self:
        """Parse protobuf's JSON form, which here may have comments.

        Args:
            text: A string, or bytes in UTF-8.
            ignore_unknown: Skip the fields that the schema lacks.

        Raises:
            DecodeError: The text is not valid. The error gives the line, the column and the field's path.
        """
        parsed: Self = _text.parsing().parse(cls, text, "json", ignore_unknown=ignore_unknown)
        return parsed

    def hash_code(self) -> int:
        """Return a hash of the known fields. Equal messages agree, in every process and on every back end."""
        return _text.hashing().hash_code(self)  # type: ignore[no-any-return]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from_json = vars(Message)["from_json"].__func__
        return _pool.imported("tfproto._facade._pydantic").validator(cls, from_json, Message.to_json)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        return _pool.imported("tfproto._facade._pydantic").json_schema(cls, handler)

    def __dir__(self) -> list[str]:
        # upb serves fields and their numbers dynamically, where dir() does not see them.
        fields = list(self.DESCRIPTOR.fields_by_name)
        return sorted({*dir(type(self)), *fields, *(f"{name.upper()}_FIELD_NUMBER" for name in fields)})


COMMON = public_names(Message)


def from_python(cls: type[Message], value: Any) -> Message:
    """Make a shape or an attr from a plain value. Raise TypeError or ValueError if it cannot hold that.

    A shape takes sizes, with None for an unknown one, or None for an unknown rank. An attr takes what
    its `to_python` gives, and also str, tuples, and NumPy's scalars and dtypes.

    Example:
        >>> from tfproto import AttrValue, TensorShapeProto
        >>> TensorShapeProto.from_python([None, 3]).to_python(), AttrValue.from_python("SAME").to_python()
        ((None, 3), b'SAME')
    """
    return _fields.to_message(cls, value)


def unpack(packed: Any) -> Message:
    """Return the message inside this Any.

    Raises:
        UsageError: The Any is empty.
        UnsupportedError: Its type is neither one of tfproto's, nor that of a generated module that has been imported.
        DecodeError: Its bytes are not a valid message of that type.

    Example:
        >>> from tfproto import OpDef, pb
        >>> packed = pb.google.protobuf.Any()
        >>> packed.Pack(OpDef(name="Add"))
        >>> packed.unpack()
        OpDef(name='Add')
    """
    if not packed.type_url:
        raise UsageError("this Any names no type, so there is nothing to unpack")
    cls = class_in(packed, _pool.pool())
    if cls is None:
        raise UnsupportedError(
            f"this Any holds a {packed.TypeName()!r}, which tfproto does not know; generate a module for its"
            " .proto file with `python -m tfproto.codegen`, and import that first"
        )
    return _wire.parse(cls, packed.value)  # type: ignore[no-any-return]
