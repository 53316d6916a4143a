"""Builders: the methods that all of them have, and the making of one class for each message."""

from __future__ import annotations

import operator
import threading
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from google.protobuf.descriptor import Descriptor, FieldDescriptor, OneofDescriptor
from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _accessors, _delimited, _methods
from tfproto._facade._parser import Parser
from tfproto._io import _streams
from tfproto._io._streams import BytesLike, Input
from tfproto._wire import M, _unknown
from tfproto._wire._foreign import Wrapper, convert, copy
from tfproto._wire._unknown import UnknownFields

if TYPE_CHECKING:
    from typing_extensions import Self


class Builder(Wrapper, Generic[M]):
    """Edits a message through chained calls. Arguments are copied, and a call that fails changes nothing."""

    __slots__ = ("_root",)
    DESCRIPTOR: ClassVar[Descriptor]
    _class: ClassVar[Any]
    _message: M

    def __init__(self) -> None:
        self._message = self._class()
        self._root = True

    @classmethod
    def _of(cls, message: M, *, root: bool = True) -> Self:
        builder = cls.__new__(cls)
        builder._message = message
        builder._root = root
        return builder

    def build(self) -> M:
        """Return a copy of the message. Raise ValueError if a required field is not set."""
        if not self._message.IsInitialized():
            missing = ", ".join(self._message.FindInitializationErrors())  # type: ignore[attr-defined]
            raise ValueError(f"{self.DESCRIPTOR.full_name} lacks required fields: {missing}")
        return copy(self._message)

    def build_partial(self) -> M:
        """Return a copy of the message, whether or not its required fields are set."""
        return copy(self._message)

    def clear(self) -> Self:
        """Reset every field."""
        if self._root:
            self._message = self._class()  # Clear() would keep upb's memory.
        else:
            self._message.Clear()
        return self

    def clone(self) -> Self:
        """Return an independent Builder with the same contents."""
        return self._of(copy(self._message))

    def merge_from(self, source: M | Builder[M] | BytesLike | Input) -> Self:
        """Merge in a message, a Builder, a bytes-like object, or the rest of a binary stream."""
        if isinstance(source, (Message, Wrapper)):
            self._message.MergeFrom(convert(source, self._class))
        else:
            self._message.MergeFrom(Parser(self._class).parse_from(source))
        return self

    def merge_delimited_from(self, stream: Input) -> bool:
        """Merge in one length-prefixed message. Return False at a clean end."""
        message = _delimited.read_one(stream, self._class, _wire.MAX_SIZE)
        if message is not None:
            self._message.MergeFrom(message)
        return message is not None

    def is_initialized(self) -> bool:
        """Tell whether every required field is set."""
        return self._message.IsInitialized()

    @classmethod
    def default_instance(cls) -> M:
        """Return a fresh, empty message."""
        return cls._class()  # type: ignore[no-any-return]

    def unknown_fields(self) -> UnknownFields:
        """Return the fields that were parsed but are not in the schema."""
        return _unknown.of(self._message)

    def set_unknown_fields(self, fields: UnknownFields | BytesLike) -> Self:
        """Replace the unknown fields."""
        checked = self._only_unknown(fields)
        _unknown.discard(self._message)
        self._message.MergeFromString(checked)
        return self

    def merge_unknown_fields(self, fields: UnknownFields | BytesLike) -> Self:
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

    def field(self, field: str | FieldDescriptor) -> Any:
        """Return a field's value, by name or descriptor."""
        return getattr(self._message, self._find(field).name)

    def all_fields(self) -> dict[FieldDescriptor, Any]:
        """Return the fields that are set, in order of number."""
        return dict(self._message.ListFields())

    def has_field(self, field: str | FieldDescriptor) -> bool:
        """Tell whether a field is set: for one without presence, whether it is not empty or zero."""
        return self._find(field) in self.all_fields()

    def set_field(self, field: str | FieldDescriptor, value: Any) -> Self:
        """Set a field by name or descriptor. A list or map is replaced whole."""
        field = self._find(field)
        if not _methods.is_repeated(field):
            return self._call("set_{}", field, value)  # type: ignore[no-any-return]
        fill = "put_all_{}" if _methods.parts(field)[0] else "add_all_{}"
        replacement = type(self)()._call(fill, field, value)
        self.clear_field(field)._message.MergeFrom(replacement._message)
        return self

    def clear_field(self, field: str | FieldDescriptor) -> Self:
        """Reset a field, by name or descriptor."""
        self._message.ClearField(self._find(field).name)
        return self

    def add_repeated_field(self, field: str | FieldDescriptor, value: Any) -> Self:
        """Append to a repeated field, by name or descriptor."""
        self._call("add_{}", self._find(field, "repeated"), value)
        return self

    def set_repeated_field(self, field: str | FieldDescriptor, index: int, value: Any) -> Self:
        """Replace an item of a repeated field, by name or descriptor."""
        self._call("set_{}", self._find(field, "repeated"), index, value)
        return self

    def field_builder(self, field: str | FieldDescriptor, index: int | None = None) -> Any:
        """Return a Builder that edits a message field, or with an index an item of a repeated one."""
        if index is None:
            return self._call("{}_builder", self._find(field, "singular", "message"))
        return self._call("{}_builder", self._find(field, "repeated", "message"), index)

    def clear_oneof(self, oneof: str | OneofDescriptor) -> Self:
        """Clear whichever field of a oneof is set, by the oneof's name or descriptor."""
        self._message.ClearField(self._member(oneof, self.DESCRIPTOR.oneofs_by_name, "oneof").name)
        return self

    def _call(self, template: str, field: FieldDescriptor, *arguments: Any) -> Any:
        return getattr(self, template.format(field.name))(*arguments)

    def _find(self, field: str | FieldDescriptor, *traits: str) -> FieldDescriptor:
        found: FieldDescriptor = self._member(field, self.DESCRIPTOR.fields_by_name, "field")
        if traits and not _methods.traits(found).issuperset(traits):
            raise TypeError(f"{found.full_name} is not a {' '.join(traits)} field")
        return found

    def _member(self, given: Any, members: Any, kind: str) -> Any:
        """Look up a field or oneof. A descriptor may come from another pool."""
        if isinstance(given, str):
            found = members.get(given)
        elif hasattr(given, "containing_type"):
            found = members.get(given.name)
            found, given = found if found and found.full_name == given.full_name else None, given.full_name
        else:
            raise TypeError(f"expected the name or descriptor of a {kind}, not {type(given).__name__}")
        if found is None:
            raise ValueError(f"{self.DESCRIPTOR.full_name} has no {kind} {given!r}")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("to_builder"), (self.build_partial(),)

    def __repr__(self) -> str:
        return f"<{type(self).__qualname__} {' '.join(str(self._message).split())}".rstrip() + ">"


_lock = threading.Lock()


def builder_class(cls: Any) -> type:
    """Make the Builder class of a message class, and set it there as `Builder`."""
    with _lock:
        if not isinstance(vars(cls)["Builder"], type):
            cls.Builder = type("Builder", (Builder,), _namespace(cls))
        return vars(cls)["Builder"]  # type: ignore[no-any-return]


def _namespace(cls: Any) -> dict[str, Any]:
    descriptor, qualname = cls.DESCRIPTOR, f"{cls.__qualname__}.Builder"
    namespace = {
        "__slots__": (),
        "__module__": cls.__module__,
        "__qualname__": qualname,
        "__doc__": f"Builds a {descriptor.full_name}. Get one from `new_builder()` or `to_builder()`.",
        "DESCRIPTOR": descriptor,
        "_class": cls,
    }
    for field in descriptor.fields:
        namespace[field.name] = property(operator.attrgetter(f"_message.{field.name}"))
        namespace[field.name].__doc__ = f"Field {field.number}, for reading."
    for name, row, subject in _methods.methods(descriptor):
        target: object = subject
        if isinstance(subject, FieldDescriptor):
            target = _accessors.Field(subject, any_number="open" in row.needs)
        method = namespace[name] = getattr(_accessors, row.factory)(target)
        method.__name__, method.__qualname__ = name, f"{qualname}.{name}"
        method.__doc__ = row.doc.format(subject.name)
        method.__annotations__ = {}
    return namespace
