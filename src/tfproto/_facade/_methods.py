"""The table of the methods that each field gives rise to, and the rule for their names.

Both the run-time classes and the stubs are made from it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from google.protobuf.descriptor import (
    Descriptor,
    FieldDescriptor,
    MethodDescriptor,
    OneofDescriptor,
    ServiceDescriptor,
)

from tfproto._wire._descriptors import is_repeated, parts

_Made = TypeVar("_Made", bound=Callable[..., Any])


class Method(NamedTuple):
    needs: str
    """The traits that a field must have, all of them."""
    name: str
    factory: str
    """The function in `_accessors` that makes the method."""
    parameters: tuple[str, ...]
    """One entry for each overload."""
    doc: str
    returns: str = "{Self}"
    on_message: bool = False
    """Whether messages have the method too. Builders always do."""

    def docstring(self, name: str, comment: str) -> str:
        return f"{self.doc.format(name)}\n\n{comment}".strip()


_INDEX = "index: {Int}"
_NONE = ("",)
_KEY = ("key: {Key}",)

_ROWS = (
    Method("field", "clear_{}", "clear", _NONE, "Reset `{}` to its default."),
    Method("presence", "has_{}", "has", _NONE, "Tell whether `{}` is set.", "{Bool}", on_message=True),
    Method("oneof", "clear_{}", "clear", _NONE, "Clear whichever field of `{}` is set."),
    Method("oneof", "{}_case", "case", _NONE, "Name the field of `{}` that is set.", "{Str} | None", True),
    Method("singular", "set_{}", "set_one", ("value: {Value}",), "Set `{}`."),
    Method("singular message", "merge_{}", "merge", ("value: {Value}",), "Merge a message into `{}`."),
    Method(
        "singular message", "{}_builder", "child", _NONE, "Return a Builder that edits `{}`.", "{Builder}"
    ),
    Method(
        "repeated",
        "add_{}",
        "add",
        ("value: {Value}, /", _INDEX + ", value: {Value}, /"),
        "Append a value to `{}`, or insert it before an index.",
    ),
    Method("repeated", "add_all_{}", "add_all", ("values: {Iterable}[{Value}]",), "Append values to `{}`."),
    Method(
        "repeated",
        "set_{}",
        "set_items",
        ("values: {Iterable}[{Value}], /", _INDEX + ", value: {Value}"),
        "Replace all of `{}`, or the item at an index.",
    ),
    Method("repeated", "remove_{}", "remove_item", (_INDEX,), "Remove an item of `{}`."),
    Method(
        "repeated message",
        "add_{}_builder",
        "add_child",
        (_INDEX + " | None = None",),
        "Append or insert an empty item in `{}`, and return a Builder that edits it.",
        "{Builder}",
    ),
    Method(
        "repeated message",
        "{}_builder",
        "item_child",
        (_INDEX,),
        "Return a Builder that edits an item of `{}`.",
        "{Builder}",
    ),
    Method(
        "repeated message",
        "{}_builder_list",
        "item_children",
        _NONE,
        "Return a Builder for each item of `{}`, which edits that item.",
        "{List}[{Builder}]",
    ),
    Method(
        "map",
        "{}_or_throw",
        "lookup",
        _KEY,
        "Return an entry of `{}`. For a missing key, raise KeyError and add no entry.",
        "{Item}",
        on_message=True,
    ),
    Method("map", "set_{}", "set_entries", ("entries: {Mapping}[{Key}, {Value}]",), "Replace all of `{}`."),
    Method("map", "put_{}", "put", ("key: {Key}, value: {Value}",), "Set an entry of `{}`."),
    Method("map", "put_all_{}", "put_all", ("entries: {Mapping}[{Key}, {Value}]",), "Set entries of `{}`."),
    Method("map", "remove_{}", "remove_key", _KEY, "Remove an entry of `{}`, if it is there."),
    Method("map", "contains_{}", "contains", _KEY, "Tell whether `{}` has a key.", "{Bool}"),
    Method(
        "map message",
        "put_{}_builder_if_absent",
        "key_child",
        _KEY,
        "Return a Builder that edits an entry of `{}`, which is added if need be.",
        "{Builder}",
    ),
)


def _for_any_number(row: Method) -> Method:
    """Return the twin that a method which takes values has for an open enum, as in Java."""
    parameters = tuple(each.replace("{Value}", "{Int}") for each in row.parameters)
    doc = f"{row.doc} It takes any number, even one that the enum lacks."
    return row._replace(needs=f"{row.needs} open", name=f"{row.name}_value", parameters=parameters, doc=doc)


_TAKING_VALUES = [row for row in _ROWS if "{Value}" in row.parameters[0] and "message" not in row.needs]
TABLE = (*_ROWS, *map(_for_any_number, _TAKING_VALUES))

# Of two methods with one name, the one with the shorter pattern is for the field with the longer name, and keeps it.
_BY_PRECEDENCE = [(row, frozenset(row.needs.split())) for row in sorted(TABLE, key=lambda row: len(row.name))]

_PYTHON_TYPES: dict[int, type] = {
    FieldDescriptor.TYPE_DOUBLE: float,
    FieldDescriptor.TYPE_FLOAT: float,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BYTES: bytes,
}
_NUMBER_TYPES = {
    FieldDescriptor.CPPTYPE_INT32: "int32",
    FieldDescriptor.CPPTYPE_INT64: "int64",
    FieldDescriptor.CPPTYPE_UINT32: "uint32",
    FieldDescriptor.CPPTYPE_UINT64: "uint64",
    FieldDescriptor.CPPTYPE_FLOAT: "float32",
    FieldDescriptor.CPPTYPE_DOUBLE: "float64",
}


def python_type(field: FieldDescriptor) -> type:
    """Return the type of the values of a field that does not hold messages."""
    return _PYTHON_TYPES.get(field.type, int)


def oneofs(message: Descriptor) -> list[OneofDescriptor]:
    """Return the oneofs of a message, without those that protoc makes up for `optional` fields."""
    return [oneof for oneof in message.oneofs if not (len(oneof.fields) == 1 and oneof.name.startswith("_"))]


def traits(field: FieldDescriptor) -> set[str]:
    key, item = parts(field)
    found = {"field", "map" if key else "repeated" if is_repeated(field) else "singular"}
    if field.has_presence:
        found.add("presence")
    if item.message_type:
        found.add("message")
    elif item.enum_type and not item.enum_type.is_closed:
        found.add("open")
    return found


def claim(name: str, taken: set[str]) -> str:
    """Settle a clash: add underscores to a name until it is free, and mark it as taken."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class Layout(NamedTuple):
    """The names that the facade adds to one message class, or to its Builder."""

    renamed: dict[str, str]
    """The new name of each common method whose own name the schema uses."""
    methods: list[tuple[str, Method, FieldDescriptor | OneofDescriptor]]
    """The name and row of each generated method, with its field or oneof."""


def layout(message: Descriptor, common: Collection[str], *, builder: bool) -> Layout:
    """Name the methods. The schema's own names come first, then the `common` ones, then the generated ones."""
    declared = set(message.fields_by_name)
    if not builder:
        declared.update(message.nested_types_by_name, message.enum_types_by_name)
        declared.update(message.enum_values_by_name, message.extensions_by_name)
    taken = declared.union(common)
    renamed = {name: claim(name, taken) for name in sorted(declared.intersection(common))}
    subjects: list[tuple[Any, set[str]]] = [(field, traits(field)) for field in message.fields]
    subjects += [(oneof, {"oneof"}) for oneof in oneofs(message)]
    methods = [
        (claim(row.name.format(subject.name), taken), row, subject)
        for row, needs in _BY_PRECEDENCE
        if builder or row.on_message
        for subject, has in subjects
        if needs <= has
    ]
    return Layout(renamed, methods)


def type_name(field: FieldDescriptor) -> str:
    """Name a field's type for its documentation, as in `int64`, `list[OpDef.ArgDef]` or `dict[str, AttrValue]`."""
    key, item = parts(field)
    name = _item_type_name(item)
    if key:
        return f"dict[{_item_type_name(key)}, {name}]"
    return f"list[{name}]" if is_repeated(field) else name


def _item_type_name(field: Any) -> str:
    if declared := field.message_type or field.enum_type:
        return str(declared.full_name.removeprefix(f"{field.file.package}."))
    return _NUMBER_TYPES.get(field.cpp_type) or python_type(field).__name__


def field_docstring(field: FieldDescriptor, comment: str) -> str:
    return f"{comment}\n\nField {field.number}, of type `{type_name(field)}`.".strip()


def class_docstring(
    kind: str,
    full_name: str,
    title: str,
    members: Collection[str],
    comments: Mapping[str, str],
    types: Mapping[str, str] | None = None,
) -> str:
    """Return the docstring of a message, enum or service: its comment, then each member with its type and comment."""
    paragraphs = [comments.get(full_name), f"The {kind} {full_name}."]
    if members:
        lines = [f"{title}:"]
        for name in members:
            heading = f"{name} ({types[name]})" if types else name
            comment = comments.get(f"{full_name}.{name}", "").replace("\n", "\n        ")
            lines.append(f"    {heading}: {comment}" if comment else f"    {heading}")
        paragraphs.append("\n".join(lines))
    return "\n\n".join(filter(None, paragraphs))


def present_as(made: _Made, module: str, qualname: str, doc: str) -> _Made:
    """Give a function or class that was made at run time the name by which help() and pickle know it."""
    made.__module__, made.__qualname__, made.__name__ = module, qualname, qualname.rpartition(".")[2]
    made.__doc__, made.__annotations__ = doc, {}
    return made


def calls(service: ServiceDescriptor) -> Iterator[tuple[MethodDescriptor, bool, bool]]:
    """Yield each method of a service, with whether its requests and its responses are streams."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    # Not every back end has those flags on a method, nor can the pure-Python one copy out a service.
    declared = FileDescriptorProto.FromString(service.file.serialized_pb).service[service.index]
    for method, flags in zip(service.methods, declared.method, strict=True):
        yield method, flags.client_streaming, flags.server_streaming
