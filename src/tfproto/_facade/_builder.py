"""Builders: the methods that all of them have, and the making of one class for each message."""

import operator
from collections.abc import Mapping
from typing import Any, ClassVar, Generic

from google.protobuf.descriptor import Descriptor, FieldDescriptor, OneofDescriptor
from google.protobuf.message import Message

from tfproto import _pool, _wire
from tfproto._facade import _accessors, _fields, _methods, _text
from tfproto._facade._parser import Parser
from tfproto._facade._reflection import MessageOrBuilder, Self, find_field, find_oneof, public_names
from tfproto._io import _streams
from tfproto._io._streams import Readable, Socket
from tfproto._wire import M, _unknown
from tfproto._wire._foreign import copy, copy_as
from tfproto._wire._unknown import UnknownFields

_LONGEST_REPR = 1000


class Builder(MessageOrBuilder, Generic[M]):
    """Edits a message through chained calls. This is the base of `OpDef.Builder` and all the others.

    Arguments are copied, and a call that fails changes nothing. Wherever a message is wanted, a
    Builder, a dict or another package's class for the same message will do. So will a plain value
    for a shape, an attr or a dtype.

    Example:
        >>> from tfproto import Builder, OpDef
        >>> builder = OpDef.new_builder().set_name("Abs").add_input_arg({"name": "x", "type": "DT_FLOAT"})
        >>> isinstance(builder, Builder), builder.build()
        (True, OpDef(name='Abs', input_arg=[OpDef.ArgDef(name='x', type='DT_FLOAT')]))
    """

    __slots__ = ("__weakref__", "_is_part", "_message")
    DESCRIPTOR: ClassVar[Descriptor]
    _class: ClassVar[Any]

    def __init__(self) -> None:
        self._message: M = self._class()
        self._is_part = (
            False  # Whether the message is a field of another, which this Builder writes through to.
        )

    @classmethod
    def _of(cls, message: M, is_part: bool = False) -> Self:
        builder = cls.__new__(cls)
        builder._message = message
        builder._is_part = is_part
        return builder

    def build(self) -> M:
        """Return a copy of the message. Raise ValueError if a required field is not set."""
        if not self._message.IsInitialized():
            missing = MessageOrBuilder.initialization_error_string(self)
            raise ValueError(f"{self.DESCRIPTOR.full_name} lacks required fields: {missing}")
        return copy(self._message)

    def build_partial(self) -> M:
        """Return a copy of the message, whether or not its required fields are set."""
        return copy(self._message)

    def clear(self) -> Self:
        """Reset every field."""
        if self._is_part:
            self._message.Clear()
        else:
            self._message = self._class()  # Clear() would keep upb's memory.
        return self

    def clone(self) -> Self:
        """Return an independent Builder with the same contents."""
        return self._of(copy(self._message))

    def merge_from(
        self,
        source: "M | Builder[M] | Mapping[str, Any] | bytes | bytearray | memoryview | Readable | Socket",
    ) -> Self:
        """Merge in a message, a Builder, a dict, a bytes-like object, or the rest of a binary stream."""
        if isinstance(source, (Message, Builder, Mapping)):
            message = _fields.to_message(self._class, source)
        else:
            message = Parser(self._class).parse_from(source)
        self._message.MergeFrom(message)
        return self

    def merge_delimited_from(self, stream: Readable | Socket) -> bool:
        """Merge in one length-prefixed message. Return False at a clean end."""
        message = Parser(self._class).parse_delimited_from(stream)
        if message is not None:
            self._message.MergeFrom(message)
        return message is not None

    @classmethod
    def default_instance(cls) -> M:
        """Return a fresh, empty message."""
        return cls._class()  # type: ignore[no-any-return]

    def default_instance_for_type(self) -> M:
        """Return a fresh, empty message of the type that this builds."""
        return self._class()  # type: ignore[no-any-return]

    def set_unknown_fields(self, fields: UnknownFields | bytes | bytearray | memoryview) -> Self:
        """Replace the unknown fields."""
        checked = self._only_unknown(fields)
        _unknown.discard(self._message)
        self._message.MergeFromString(checked)
        return self

    def merge_unknown_fields(self, fields: UnknownFields | bytes | bytearray | memoryview) -> Self:
        """Add to the unknown fields."""
        self._message.MergeFromString(self._only_unknown(fields))
        return self

    def _only_unknown(self, fields: Any) -> bytes:
        data = _streams.as_bytes(fields)
        data = UnknownFields(fields).to_bytes() if data is None else data
        if known := _wire.parse(self._class, data).ListFields():
            raise ValueError(
                f"{known[0][0].full_name} is a known field, so it cannot be set as an unknown one"
            )
        return data

    def set_field(self, field: str | FieldDescriptor, value: Any) -> Self:
        """Set a field or an extension, by name or descriptor. A list or map is replaced whole."""
        find_field(self, field).replace(self._message, value)
        return self

    def clear_field(self, field: str | FieldDescriptor) -> Self:
        """Reset a field or an extension, by name or descriptor."""
        find_field(self, field).clear(self._message)
        return self

    def add_repeated_field(self, field: str | FieldDescriptor, value: Any) -> Self:
        """Append to a repeated field, by name or descriptor."""
        _accessors.add(find_field(self, field, "repeated"))(self, value)
        return self

    def set_repeated_field(self, field: str | FieldDescriptor, index: int, value: Any) -> Self:
        """Replace an item of a repeated field, by name or descriptor."""
        _accessors.set_items(find_field(self, field, "repeated"))(self, index, value)
        return self

    def field_builder(self, field: str | FieldDescriptor, index: int | None = None) -> Any:
        """Return a Builder that edits a message field, or with an index an item of a repeated one."""
        if index is None:
            return _accessors.child(find_field(self, field, "singular", "message"))(self)
        return _accessors.item_child(find_field(self, field, "repeated", "message"))(self, index)

    def clear_oneof(self, oneof: str | OneofDescriptor) -> Self:
        """Clear whichever field of a oneof is set, by the oneof's name or descriptor."""
        self._message.ClearField(find_oneof(self, oneof).name)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller(_name_on(self._class, "to_builder")), (copy(self._message),)

    def __repr__(self) -> str:
        lines = _text.printing().to_text(self._message, show_unknown=True)[: 100 * _LONGEST_REPR]
        text = " ".join(line.strip(" ") for line in lines.decode(errors="ignore").split("\n")).rstrip(" ")
        if len(text) > _LONGEST_REPR:
            text = text[:_LONGEST_REPR] + "..."
        return f"<{type(self).__qualname__} {text}".rstrip() + ">"


COMMON = public_names(Builder)


def convert(message: Message | Builder[Any], cls: type[M]) -> M:
    """Copy a message into another class for the same message: tfproto's, TensorFlow's or TensorBoard's.

    Fields that the other class lacks are kept as unknown fields.

    Args:
        message: A message of any package, or a Builder.
        cls: The class of the copy.

    Raises:
        TypeError: The two are different messages.

    Example:
        >>> from google.protobuf import wrappers_pb2
        >>> from tfproto import convert, pb
        >>> convert(wrappers_pb2.Int64Value(value=3), pb.google.protobuf.Int64Value)
        Int64Value(value=3)
    """
    _wire.check_class(cls)
    return copy_as(message, cls)


def shows(field: FieldDescriptor) -> bool:
    """Tell whether a Builder has a field as an attribute, as it does unless it needs the name for itself."""
    return field.name not in {"DESCRIPTOR", "_class", *dir(Builder)} - COMMON.keys()


def _name_on(cls: Any, common: str) -> str:
    return str(cls._renamed.get(common, common))


_builder_classes: dict[type, type] = {}


def builder_class(cls: Any) -> type:
    """Return the Builder class of a message class, which is made on the first call."""
    if cls not in _builder_classes:
        with _pool.LOCK:
            if cls not in _builder_classes:
                _builder_classes[cls] = _make_builder_class(cls)
    return _builder_classes[cls]


def _make_builder_class(cls: Any) -> type:
    descriptor, name = cls.DESCRIPTOR, _name_on(cls, "Builder")
    qualname = f"{cls.__qualname__}.{name}"
    summary = f"Builds a {descriptor.full_name}. Get one from `new_builder()` or `to_builder()`."
    namespace: dict[str, Any] = {
        "__slots__": (),
        "__module__": cls.__module__,
        "__qualname__": qualname,
        "__doc__": f"{summary}\n\n{_pool.COMMENTS.get(descriptor.full_name, '')}".strip(),
        "DESCRIPTOR": descriptor,
        "_class": cls,
    }
    for field in descriptor.fields:
        if shows(field):
            namespace[field.name] = property(operator.attrgetter(f"_message.{field.name}"))
            comment = _pool.COMMENTS.get(field.full_name, "")
            namespace[field.name].__doc__ = _methods.field_docstring(field, comment)
    renamed, methods = _methods.layout(descriptor, COMMON, builder=True)
    for old, new in renamed.items():
        namespace[new] = COMMON[old]
    for method, row, subject in methods:
        namespace[method] = _accessors.make(cls.__module__, f"{qualname}.{method}", row, subject)
    return type(name, (Builder,), namespace)
