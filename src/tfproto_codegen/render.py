"""Render a file descriptor as .proto text that compiles back to the same descriptor."""

from collections.abc import Iterable, Iterator

from google.protobuf import text_encoding
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    ServiceDescriptorProto,
)
from google.protobuf.message import Message

from tfproto.codegen import _schema

_HEADER = "// Rendered from a compiled descriptor by build_protos.py. For credit and licence, see NOTICE."


def render(file: FileDescriptorProto) -> str:
    """Return the .proto text of a file."""
    _schema.refuse_unsupported(file)
    proto3 = file.syntax == "proto3"
    modifiers = dict.fromkeys(file.public_dependency, "public ") | dict.fromkeys(
        file.weak_dependency, "weak "
    )
    paragraphs: list[Iterable[str]] = [
        [_HEADER],
        [f'syntax = "{file.syntax or "proto2"}";'],
        [f"package {file.package};"] if file.package else [],
        [f"import {modifiers.get(i, '')}{_quote(name)};" for i, name in enumerate(file.dependency)],
        _option_lines(file.options),
        *(_enum(enum) for enum in file.enum_type),
        *(_message(message, proto3) for message in file.message_type),
        *(_service(service) for service in file.service),
    ]
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in paragraphs))) + "\n"


def _block(opening: str, body: Iterable[str]) -> list[str]:
    return [opening + " {", *("  " + line for line in body), "}"]


def _quote(text: str) -> str:
    return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'


def _options(options: Message) -> Iterator[str]:
    for field, value in options.ListFields():
        if field.enum_type:
            text = field.enum_type.values_by_number[value].name
        else:
            text = _quote(value) if isinstance(value, str) else str(value).lower()
        yield f"{field.name} = {text}"


def _option_lines(options: Message) -> list[str]:
    return [f"option {option};" for option in _options(options)]


def _bracketed(options: Iterable[str]) -> str:
    text = ", ".join(options)
    return f" [{text}]" if text else ""


def _reserved(ranges: Iterable[tuple[int, int]], names: Iterable[str]) -> Iterator[str]:
    for first, last in ranges:
        yield f"reserved {first};" if first == last else f"reserved {first} to {last};"
    for name in names:
        yield f"reserved {_quote(name)};"


def _enum(enum: EnumDescriptorProto) -> list[str]:
    values = (f"{v.name} = {v.number}{_bracketed(_options(v.options))};" for v in enum.value)
    # An enum's reserved range includes its end; a message's does not.
    reserved = _reserved(((r.start, r.end) for r in enum.reserved_range), enum.reserved_name)
    return _block(f"enum {enum.name}", [*_option_lines(enum.options), *values, *reserved])


def _in_oneof(field: FieldDescriptorProto) -> bool:
    return field.HasField("oneof_index") and not field.proto3_optional


def _field(message: DescriptorProto, field: FieldDescriptorProto, proto3: bool) -> str:
    implicit = proto3 and field.label == field.LABEL_OPTIONAL and not field.proto3_optional
    if implicit or _in_oneof(field) or _schema.map_entry(message, field):
        label = ""
    else:
        label = field.Label.Name(field.label).removeprefix("LABEL_").lower() + " "
    options = list(_options(field.options))
    if field.HasField("default_value"):
        default = field.default_value
        if field.type == field.TYPE_STRING:
            default = _quote(default)
        elif field.type == field.TYPE_BYTES:
            default = f'"{default}"'  # Stored with its escapes.
        options.append(f"default = {default}")
    if field.HasField("json_name"):
        options.append(f"json_name = {_quote(field.json_name)}")
    return f"{label}{_schema.type_name(message, field)} {field.name} = {field.number}{_bracketed(options)};"


def _message(message: DescriptorProto, proto3: bool) -> list[str]:
    body = _option_lines(message.options)
    for enum in message.enum_type:
        body += _enum(enum)
    # protoc puts a map's entry type where its field stands, so the nested types that precede
    # an entry must be written before that field, and the others after it.
    nested = list(message.nested_type)

    def write_nested_up_to_entry() -> None:
        while nested and not nested[0].options.map_entry:
            body.extend(_message(nested.pop(0), proto3))

    write_nested_up_to_entry()
    for field in message.field:
        if _in_oneof(field):
            members = [f for f in message.field if _in_oneof(f) and f.oneof_index == field.oneof_index]
            if field.number == members[0].number:
                name = message.oneof_decl[field.oneof_index].name
                body += _block(f"oneof {name}", (_field(message, f, proto3) for f in members))
            continue
        body.append(_field(message, field, proto3))
        if _schema.map_entry(message, field):
            nested.pop(0)
            write_nested_up_to_entry()
    body += _reserved(((r.start, r.end - 1) for r in message.reserved_range), message.reserved_name)
    return _block(f"message {message.name}", body)


def _service(service: ServiceDescriptorProto) -> list[str]:
    body = _option_lines(service.options)
    for method in service.method:
        request = "stream " * method.client_streaming + method.input_type
        response = "stream " * method.server_streaming + method.output_type
        rpc = f"rpc {method.name}({request}) returns ({response})"
        # Braces, even empty ones, give the method an options message.
        body += _block(rpc, _option_lines(method.options)) if method.HasField("options") else [rpc + ";"]
    return _block(f"service {service.name}", body)
