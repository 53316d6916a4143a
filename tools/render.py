"""Render a file descriptor as .proto text that compiles back to the same descriptor."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from google.protobuf import text_encoding, text_format
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    MethodDescriptorProto,
    ServiceDescriptorProto,
)
from google.protobuf.message import Message

from tfproto.codegen import BuildError, _schema

_HEADER = "// Rendered from a compiled descriptor by build_protos.py. For credit and licence, see NOTICE."


def render(file: FileDescriptorProto, comments: Mapping[str, str]) -> str:
    """Return the .proto text of a file, with the comments that are given for the full names in it."""
    return _Renderer(file, comments).text()


def method_signature(method: MethodDescriptorProto) -> str:
    request = f"stream {method.input_type}" if method.client_streaming else method.input_type
    response = f"stream {method.output_type}" if method.server_streaming else method.output_type
    return f"({request}) returns ({response})"


class _Renderer:
    def __init__(self, file: FileDescriptorProto, comments: Mapping[str, str]) -> None:
        self._file = file
        self._comments = comments

    def text(self) -> str:
        file = self._file
        modifiers = dict.fromkeys(file.public_dependency, "public ")
        modifiers |= dict.fromkeys(file.weak_dependency, "weak ")
        paragraphs: list[Iterable[str]] = [
            [_HEADER],
            [f'syntax = "{file.syntax or "proto2"}";'],
            [f"package {file.package};"] if file.package else [],
            [f"import {modifiers.get(i, '')}{_quote(name)};" for i, name in enumerate(file.dependency)],
            _option_lines(file.options),
            *(self._enum(file.package, enum) for enum in file.enum_type),
            *(self._message(file.package, message) for message in file.message_type),
            self._extensions(file.package, file.extension),
            *(self._service(service) for service in file.service),
        ]
        return "\n\n".join(filter(None, ("\n".join(lines) for lines in paragraphs))) + "\n"

    def _comment(self, scope: str, name: str) -> list[str]:
        text = textwrap.dedent(self._comments.get(_schema.qualify(scope, name), "")).strip("\n")
        return [f"// {line}".rstrip() for line in text.splitlines()]

    def _enum(self, scope: str, enum: EnumDescriptorProto) -> list[str]:
        body = _option_lines(enum.options)
        for value in enum.value:
            body += self._comment(_schema.qualify(scope, enum.name), value.name)
            body.append(f"{value.name} = {value.number}{_bracketed(_options(value.options))};")
        # An enum's reserved range includes its end; a message's does not.
        body += _reserved(((r.start, r.end) for r in enum.reserved_range), enum.reserved_name)
        return self._comment(scope, enum.name) + _block(f"enum {enum.name}", body)

    def _field(self, scope: str, message: DescriptorProto, field: FieldDescriptorProto) -> list[str]:
        if field.type == field.TYPE_GROUP:
            raise BuildError(f"{self._file.name}: groups are not supported ({scope}.{field.name})")
        implicit = self._file.syntax == "proto3" and field.label == field.LABEL_OPTIONAL
        if (implicit and not field.proto3_optional) or _in_oneof(field) or _schema.map_entry(message, field):
            label = ""
        else:
            label = FieldDescriptorProto.Label.Name(field.label).removeprefix("LABEL_").lower() + " "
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
        line = f"{label}{_schema.type_name(message, field)} {field.name} = {field.number}"
        return [*self._comment(scope, field.name), f"{line}{_bracketed(options)};"]

    def _message(self, scope: str, message: DescriptorProto) -> list[str]:
        name = _schema.qualify(scope, message.name)
        body = _option_lines(message.options)
        for enum in message.enum_type:
            body += self._enum(name, enum)
        # protoc puts a map's entry type where its field stands, so the nested types that precede
        # an entry must be written before that field, and the others after it.
        nested = list(message.nested_type)

        def write_nested_up_to_entry() -> None:
            while nested and not nested[0].options.map_entry:
                body.extend(self._message(name, nested.pop(0)))

        write_nested_up_to_entry()
        for field in message.field:
            if _in_oneof(field):
                members = [f for f in message.field if _in_oneof(f) and f.oneof_index == field.oneof_index]
                if field.number == members[0].number:
                    oneof = message.oneof_decl[field.oneof_index]
                    lines = [line for member in members for line in self._field(name, message, member)]
                    body += self._comment(name, oneof.name)
                    body += _block(f"oneof {oneof.name}", _option_lines(oneof.options) + lines)
                continue
            body += self._field(name, message, field)
            if _schema.map_entry(message, field):
                nested.pop(0)
                write_nested_up_to_entry()
        for span in message.extension_range:
            body.append(f"extensions {span.start} to {span.end - 1}{_bracketed(_options(span.options))};")
        body += self._extensions(name, message.extension)
        body += _reserved(((r.start, r.end - 1) for r in message.reserved_range), message.reserved_name)
        return self._comment(scope, message.name) + _block(f"message {message.name}", body)

    def _extensions(self, scope: str, fields: Iterable[FieldDescriptorProto]) -> list[str]:
        lines = []
        for extendee, group in itertools.groupby(fields, lambda field: field.extendee):
            body = [line for field in group for line in self._field(scope, DescriptorProto(), field)]
            lines += _block(f"extend {extendee}", body)
        return lines

    def _service(self, service: ServiceDescriptorProto) -> list[str]:
        body = _option_lines(service.options)
        for method in service.method:
            rpc = f"rpc {method.name}{method_signature(method)}"
            body += self._comment(_schema.qualify(self._file.package, service.name), method.name)
            # Braces, even empty ones, give the method an options message.
            body += _block(rpc, _option_lines(method.options)) if method.HasField("options") else [rpc + ";"]
        return self._comment(self._file.package, service.name) + _block(f"service {service.name}", body)


def _block(opening: str, body: Iterable[str]) -> list[str]:
    return [opening + " {", *("  " + line for line in body), "}"]


def _quote(text: str | bytes) -> str:
    return f'"{text_encoding.CEscape(text.encode() if isinstance(text, str) else text, as_utf8=False)}"'


def _options(options: Message) -> Iterator[str]:
    for field, value in options.ListFields():
        name = f"(.{field.full_name})" if field.is_extension else field.name
        for item in [value] if isinstance(value, (Message, str, bytes, int, float)) else value:
            yield f"{name} = {_option_value(field, item)}"


def _option_value(field: Any, value: Any) -> str:
    if field.enum_type:
        return str(field.enum_type.values_by_number[value].name)
    if field.message_type:
        return f"{{ {text_format.MessageToString(value, as_one_line=True)} }}"
    return _quote(value) if isinstance(value, (str, bytes)) else str(value).lower()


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


def _in_oneof(field: FieldDescriptorProto) -> bool:
    return field.HasField("oneof_index") and not field.proto3_optional
