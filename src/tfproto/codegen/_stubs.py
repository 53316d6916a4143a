"""Write the .pyi stub of a proto package."""

import keyword
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor import (
    Descriptor,
    EnumDescriptor,
    FieldDescriptor,
    FileDescriptor,
    ServiceDescriptor,
)

from tfproto.codegen import _schema
from tfproto.codegen._names import Facade

# Every name that a stub relies on has an underscore, since fields are called `str`, `list` and `type`.
_IMPORTS = [
    "import builtins as _b",
    "import typing as _t",
    "from collections import abc as _abc",
    "from google.protobuf.internal import containers as _containers",
    "from google.protobuf.internal import enum_type_wrapper as _enums",
    "from google.protobuf.internal import well_known_types as _well_known",
    "from typing_extensions import Self as _Self",
    "from tfproto._facade import _builder, _message, _rpc",
]
_WELL_KNOWN = {f"google.protobuf.{name}" for name in ("Any", "Duration", "Timestamp")}


def _indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]


def _declarable(names: Iterable[str]) -> Iterator[str]:
    """Leave out Python's keywords, which at run time only getattr() reaches."""
    return (name for name in names if not keyword.iskeyword(name))


class StubWriter:
    def __init__(self, facade: Facade, comments: dict[str, str]) -> None:
        self._facade = facade
        self._table = facade.table
        self._comments = comments
        self._imports: set[str] = set()

    def module(self, package: str, files: list[FileDescriptor], children: list[str]) -> list[str]:
        body = [f"from . import {child} as {child}" for child in children]
        for file in files:
            for enum in sorted(file.enum_types_by_name.values(), key=lambda each: each.name):
                body += self._enum(enum, "{}")
            for message in sorted(file.message_types_by_name.values(), key=lambda each: each.name):
                body += self._message(message)
            for service in sorted(file.services_by_name.values(), key=lambda each: each.name):
                body += self._service(service)
        return [*_IMPORTS, *sorted(self._imports), *body]

    def _docstring(self, full_name: str) -> list[str]:
        """Return a comment as a docstring, escaped so that nothing in it can be read as code."""
        text = textwrap.dedent(self._comments.get(full_name, "")).strip()
        if not text:
            return []
        escaped = ("".join(repr(c)[1:-1] for c in line).replace('"', '\\"') for line in text.splitlines())
        return ('"""' + "\n".join(escaped) + '"""').split("\n")

    def _class(self, message: Descriptor) -> str:
        """Name a class through its module, where no nested name can shadow it."""
        package = message.file.package
        alias = "_pb_" + package.replace(".", "__")
        self._imports.add(f"import {_schema.qualify('tfproto.pb', package).rstrip('.')} as {alias}")
        return f"{alias}.{message.full_name.removeprefix(package + '.')}"

    def _element(self, field: FieldDescriptor) -> str:
        if field.message_type:
            return self._class(field.message_type)
        return f"_b.{self._table.python_type(field).__name__}"

    def _argument(self, field: FieldDescriptor) -> str:
        element = self._element(field)
        if field.message_type:
            return f"{element} | {element}.Builder"
        if field.enum_type:
            return "_b.int | _b.str"
        return "_b.bytes | _b.bytearray | _b.memoryview" if element == "_b.bytes" else element

    def _attribute(self, field: FieldDescriptor) -> str:
        key, item = self._table.parts(field)
        element = self._element(item)
        if key:
            return f"_containers.{'Message' if item.message_type else 'Scalar'}Map[{self._element(key)}, {element}]"
        if self._table.is_repeated(field):
            return f"_containers.Repeated{'Composite' if item.message_type else 'Scalar'}FieldContainer[{element}]"
        return element

    def _keyword_argument(self, field: FieldDescriptor) -> str:
        key, item = self._table.parts(field)
        element = self._element(item)
        if item.message_type and not key:
            element += " | _abc.Mapping[_b.str, _t.Any]"
        elif item.enum_type:
            element += " | _b.str"
        if key:
            return f"_abc.Mapping[{self._element(key)}, {element}]"
        return f"_abc.Iterable[{element}]" if self._table.is_repeated(field) else element

    def _enum(self, enum: EnumDescriptor, annotation: str) -> list[str]:
        values = list(_declarable(value.name for value in enum.values))
        return [
            "@_t.type_check_only",
            f"class _{enum.name}Enum(_enums.EnumTypeWrapper):",
            *_indented([*self._docstring(enum.full_name), *(f"{name}: _b.int" for name in values), "..."]),
            f"{enum.name}: {annotation.format(f'_{enum.name}Enum')}",
            *(f"{name}: {annotation.format('_b.int')}" for name in values),
        ]

    def _property(self, field: FieldDescriptor, annotation: str) -> list[str]:
        body = _indented(self._docstring(field.full_name) or ["..."])
        return ["@_b.property", f"def {field.name}(self) -> {annotation}:", *body]

    def _message(self, message: Descriptor) -> list[str]:
        self._facade.check(message)
        fields = [message.fields_by_name[name] for name in _declarable(f.name for f in message.fields)]
        renamed = self._table.RENAMED.get(message.full_name, {})
        name = self._class(message)
        body = self._docstring(message.full_name)
        for enum in message.enum_types:
            body += self._enum(enum, "_t.ClassVar[{}]")
        for nested in message.nested_types:
            if not nested.GetOptions().map_entry:
                body += self._message(nested)
        body += [f"{field.name.upper()}_FIELD_NUMBER: _t.ClassVar[_b.int]" for field in message.fields]
        for field in fields:
            if field.message_type or self._table.is_repeated(field):
                body += self._property(field, self._attribute(field))
            else:
                ignore = "  # type: ignore[assignment]" * (field.name in renamed)
                body += [f"{field.name}: {self._attribute(field)}{ignore}", *self._docstring(field.full_name)]
        body += [f"{new} = _message.MessageMethods.{old}" for old, new in renamed.items()]
        keywords = [f"{field.name}: {self._keyword_argument(field)} | None = ..." for field in fields]
        body.append(
            f"def __init__({', '.join(['__self', '*', *keywords] if keywords else ['self'])}) -> None: ..."
        )

        builder = [line for field in fields for line in self._property(field, self._attribute(field))]
        for method, row, subject in self._table.methods(message):
            lines = self._method(method, row, subject)
            builder += lines
            if row.on_message:
                body += lines
        body += [f"class Builder(_builder.Builder[{name}]):", *_indented(builder or ["..."])]
        body += [
            "@_b.classmethod",
            f"def new_builder(cls, prototype: {name} | {name}.Builder | None = None) -> {name}.Builder: ...",
            f"def to_builder(self) -> {name}.Builder: ...",
        ]
        bases = "_message.MessageMethods"
        if message.full_name in _WELL_KNOWN:
            bases += f", _well_known.{message.name}"
        return [f"class {message.name}({bases}):", *_indented(body)]

    def _method(self, name: str, row: Any, subject: Any) -> list[str]:
        types = {"Self": "_Self", "Int": "_b.int", "Bool": "_b.bool", "Str": "_b.str"}
        types |= {"Iterable": "_abc.Iterable", "Mapping": "_abc.Mapping"}
        if isinstance(subject, FieldDescriptor):
            key, item = self._table.parts(subject)
            types |= {"Value": self._argument(item), "Builder": f"{self._element(item)}.Builder"}
            types["Key"] = self._element(key) if key else ""
        lines = []
        for parameters in row.parameters:
            lines += ["@_t.overload"] * (len(row.parameters) > 1)
            signature = f"({', '.join(filter(None, ['self', parameters]))}) -> {row.returns}"
            lines += [f"def {name}{signature.format(**types)}:", f'    """{row.doc.format(subject.name)}"""']
        return lines

    def _service(self, service: ServiceDescriptor) -> list[str]:
        name = f"{service.name}Stub"
        body = self._docstring(service.full_name)
        for mode in ("Async", "Sync"):
            signature = f"(self: {name}[_rpc.{mode}], channel: _rpc.{mode}Channel)"
            body += ["@_t.overload", f"def __init__{signature} -> None: ..."]
        for method, many_requests, many_responses in self._table.calls(service):
            request, response = self._class(method.input_type), self._class(method.output_type)
            if many_requests:
                request = f"_rpc.Requests[{request}]"
            call = "StreamingCall" if many_responses else "UnaryCall"
            body.append(f"{method.name}: _rpc.{call}[_rpc.Mode, {request}, {response}]")
            body += self._docstring(method.full_name)
        return [f"class {name}(_t.Generic[_rpc.Mode]):", *_indented(body)]
