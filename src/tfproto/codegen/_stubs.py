"""Write the .pyi stub of a generated module."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.internal.well_known_types import WKTBASES
from google.protobuf.message import Message

from tfproto._facade import _builder, _enums, _message, _methods, _values
from tfproto._facade._reflection import Self
from tfproto._wire._descriptors import is_repeated, parts
from tfproto.codegen._names import Symbol, declarable

_PREAMBLE = [
    # A field may take the name of a method that its class inherits.
    '# mypy: disable-error-code="assignment, override"',
    "# pyright: reportIncompatibleMethodOverride=false, reportIncompatibleVariableOverride=false",
    # Every name that a stub relies on has an underscore, since fields are called `str`, `list` and `type`.
    "import builtins as _b",
    "import datetime as _datetime",
    "import typing as _t",
    "from collections import abc as _abc",
    "from google.protobuf import descriptor as _descriptor",
    "from google.protobuf.internal import containers as _containers",
    "from google.protobuf.internal import well_known_types as _well_known",
    "from typing_extensions import Self as _Self",
    "import tfproto as _tfproto",
    "from tfproto import runtime_v1 as _runtime",
    "from tfproto.runtime_v1 import rpc as _rpc",
]
# A field with one of these names is left out of a stub, which needs the name for protobuf or for itself.
_NEEDED = {*dir(Message), *(line.split()[-1] for line in _PREAMBLE if " as " in line)}
_ANY = "_t.Any"
_DICT = "_abc.Mapping[_b.str, _t.Any]"


def _indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines] or ["    ..."]


def _docstring(text: str) -> list[str]:
    """Return the lines of a docstring, escaped so that nothing in it can be read as code."""
    if not text:
        return []
    escaped = ("".join(repr(c)[1:-1] for c in line).replace('"', '\\"') for line in text.splitlines())
    return ('"""' + "\n".join(escaped) + '"""').split("\n")


def _alias(name: str, target: str, method: Any) -> list[str]:
    """Declare a common method under another name. In an assignment, `Self` would come to mean the base."""
    if getattr(method, "__func__", method).__annotations__["return"] is not Self:
        return [f"{name} = {target}"]
    rest = f"*arguments: {_ANY}, **options: {_ANY}) -> _Self: ..."
    if isinstance(method, classmethod):
        return ["@_b.classmethod", f"def {name}(cls, {rest}"]
    return [f"def {name}(self, {rest}"]


def _builder_name(message: Descriptor) -> str:
    return _methods.layout(message, _message.COMMON, builder=False).renamed.get("Builder", "Builder")


def _literal(members: Iterable[Any]) -> str:
    names = ", ".join(repr(member.name) for member in members)
    return f"_t.Literal[{names}]" if names else "_t.NoReturn"


def _presence(message: Descriptor) -> list[str]:
    """Declare protobuf's methods that take a name, with the names that they take."""
    oneofs = _methods.oneofs(message)
    optional = [field for field in message.fields if field.has_presence]
    lines = [
        f"def HasField(self, field_name: {_literal([*optional, *oneofs])}) -> _b.bool: ...",
        f"def ClearField(self, field_name: {_literal([*message.fields, *oneofs])}) -> None: ...",
    ]
    for names, fields in [([oneof], oneof.fields) for oneof in oneofs] or [([], [])]:
        lines += ["@_t.overload"] * (len(oneofs) > 1)
        lines.append(
            f"def WhichOneof(self, oneof_group: {_literal(names)}) -> {_literal(fields)} | None: ..."
        )
    return lines


class StubWriter:
    """Writes one stub.

    Args:
        pool: The files.
        comments: By full name.
        module_of: Gives the module that has the classes of a file, or None if there is none.
    """

    def __init__(
        self, pool: DescriptorPool, comments: dict[str, str], module_of: Callable[[str], str | None]
    ) -> None:
        self._pool = pool
        self._comments = comments
        self._module_of = module_of
        self._aliases: dict[str, str] = {}

    def module(self, symbols: list[Symbol], more: Iterable[str]) -> list[str]:
        body = [
            line for symbol in symbols if declarable(symbol.name) for line in self._symbol(symbol, symbols)
        ]
        imports = [f"import {module} as {alias}" for module, alias in self._aliases.items()]
        return [*_PREAMBLE, *imports, *more, *body]

    def _symbol(self, symbol: Symbol, symbols: list[Symbol]) -> list[str]:
        name, full_name, pool = symbol.name, symbol.arguments[0], self._pool
        match symbol.function:
            case "message":
                return self._message(pool.FindMessageTypeByName(full_name))
            case "enum":
                return self._enum(pool.FindEnumTypeByName(full_name))
            case "member":
                annotation = self._class(pool.FindEnumTypeByName(full_name))
                return [f"{name}: {annotation}", *self._doc(f"{full_name}.{name}")]
            case "extension":
                return [f"{name}: {_ANY}", *self._doc(full_name)]
            case "extension_number":
                return [f"{name}: _b.int"]
            case "stub":
                return self._stub(name, pool.FindServiceByName(full_name))
            case "servicer":
                return self._servicer(name, pool.FindServiceByName(full_name))
        (servicer,) = (s.name for s in symbols if s.function == "servicer" and s.arguments[0] == full_name)
        return [f"def {name}(servicer: {servicer}, server: _rpc.Server) -> None: ..."]

    def _doc(self, full_name: str) -> list[str]:
        return _docstring(self._comments.get(full_name, ""))

    def _field_doc(self, field: FieldDescriptor) -> list[str]:
        return _docstring(_methods.field_docstring(field, self._comments.get(field.full_name, "")))

    def _class(self, declared: Descriptor | EnumDescriptor) -> str:
        """Name a class through its module, where no nested name can shadow it."""
        module = self._module_of(declared.file.name)
        qualname = declared.full_name.removeprefix(f"{declared.file.package}.")
        if module is None or not declarable(module, qualname):
            return _ANY
        stem = "_" + module.removeprefix("tfproto.").replace(".", "_")
        if module not in self._aliases:
            self._aliases[module] = _methods.claim(stem, set(self._aliases.values()))
        return f"{self._aliases[module]}.{qualname}"

    def _builder_class(self, message: Descriptor) -> str:
        name = self._class(message)
        return _ANY if name == _ANY else f"{name}.{_builder_name(message)}"

    def _element(self, field: FieldDescriptor) -> str:
        if field.message_type:
            return self._class(field.message_type)
        return f"_b.{_methods.python_type(field).__name__}"

    def _message_argument(self, message: Descriptor) -> str:
        return f"{self._class(message)} | {self._builder_class(message)} | {_DICT}"

    def _plain(self, declared: Any) -> str:
        """Return the rest of a union: the plain values that stand for a message, or for a field's items."""
        form = _values.of(declared)
        if form is None:
            return ""
        if form is _values.WRAPPER:
            return f" | {self._argument(getattr(declared, 'message_type', declared).fields[0])}"

        def spell(match: re.Match[str]) -> str:
            message = self._pool.FindMessageTypeByName(match[1])
            return f"{self._class(message)} | {self._builder_class(message)}"

        return " | " + re.sub(r"\{(.*?)\}", spell, form.takes)

    def _argument(self, field: FieldDescriptor) -> str:
        element = self._element(field)
        if field.message_type:
            element = self._message_argument(field.message_type)
        elif field.enum_type:
            element = f"{self._class(field.enum_type)} | _b.int | _b.str"
        elif element == "_b.bytes":
            element += " | _b.bytearray | _b.memoryview"
        return element + self._plain(field)

    def _attribute(self, field: FieldDescriptor) -> str:
        key, item = parts(field)
        element = self._element(item)
        if key:
            return f"_containers.{'Message' if item.message_type else 'Scalar'}Map[{self._element(key)}, {element}]"
        if is_repeated(field):
            return f"_containers.Repeated{'Composite' if item.message_type else 'Scalar'}FieldContainer[{element}]"
        return element

    def _keyword_argument(self, field: FieldDescriptor) -> str:
        key, item = parts(field)
        element = self._element(item)
        if item.message_type and not key:
            element += f" | {_DICT}"
        elif item.enum_type:
            element += " | _b.str"
        if key:
            return f"_abc.Mapping[{self._element(key)}, {element}]"
        return f"_abc.Iterable[{element}]" if is_repeated(field) else element

    def _enum(self, enum: EnumDescriptor) -> list[str]:
        body, names = self._doc(enum.full_name), _enums.member_names(enum)
        for value in enum.values:
            if declarable(value.name):
                body += [
                    f"{names[value.name]} = {value.number}",
                    *self._doc(f"{enum.full_name}.{value.name}"),
                ]
        return [f"class {enum.name}(_runtime.Enum):", *_indented(body)]

    def _property(self, field: FieldDescriptor) -> list[str]:
        body = _indented(self._field_doc(field))
        return ["@_b.property", f"def {field.name}(self) -> {self._attribute(field)}:", *body]

    def _message(self, message: Descriptor) -> list[str]:
        fields = [field for field in message.fields if declarable(field.name) and field.name not in _NEEDED]
        body = [*self._doc(message.full_name), *self._nested(message)]
        numbers = dict.fromkeys(field.name.upper() for field in [*message.fields, *message.extensions])
        body += [f"{name}_FIELD_NUMBER: _t.ClassVar[_b.int]" for name in numbers]
        for field in fields:
            if field.message_type or is_repeated(field):
                body += self._property(field)
            else:
                body += [f"{field.name}: {self._attribute(field)}", *self._field_doc(field)]
        keywords = [f"{field.name}: {self._keyword_argument(field)} | None = ..." for field in fields]
        parameters = ["__self", "*", *keywords] if keywords else ["self"]
        body.append(f"def __init__({', '.join(parameters)}) -> None: ...")

        renamed, methods = _methods.layout(message, _message.COMMON, builder=False)
        body += [line for method in methods for line in self._method(*method)]
        body += [*_presence(message), *self._builder(message, fields)]
        argument, form = self._message_argument(message) + self._plain(message), _values.of(message)
        if form and form.to_python:
            body += ["@_b.classmethod", f"def from_python(cls, value: {argument}) -> _Self:"]
            body += _indented(_docstring(inspect.getdoc(_message.from_python) or ""))
            body += [f"def to_python(self) -> {form.gives}:"]
            body += _indented(_docstring(inspect.getdoc(form.to_python) or ""))
        if message.full_name == "google.protobuf.Any":
            body += ["def unpack(self) -> _tfproto.Message:"]
            body += _indented(_docstring(inspect.getdoc(_message.unpack) or ""))
        builder = self._builder_class(message)
        narrowed = {
            "new_builder": f"(cls, prototype: {argument} | None = None)",
            "new_builder_for_type": "(self)",
            "to_builder": "(self)",
        }
        for name, signature in narrowed.items():
            if signature.startswith("(cls"):
                body.append("@_b.classmethod")
            body.append(f"def {renamed.get(name, name)}{signature} -> {builder}: ...")
        for old, new in renamed.items():
            if old not in {*narrowed, "Builder"}:
                body += _alias(new, f"_tfproto.Message.{old}", _message.COMMON[old])
        bases = "_tfproto.Message"
        if message.full_name in WKTBASES:
            bases += f", _well_known.{message.name}"
        return [f"class {message.name}({bases}):", *_indented(body)]

    def _nested(self, message: Descriptor) -> list[str]:
        lines = []
        for enum in message.enum_types:
            if declarable(enum.name):
                lines += self._enum(enum)
            for name in filter(declarable, (value.name for value in _enums.constants(enum))):
                lines += [f"{name}: _t.ClassVar[{self._class(enum)}]", *self._doc(f"{enum.full_name}.{name}")]
        for nested in message.nested_types:
            if declarable(nested.name) and not nested.GetOptions().map_entry:
                lines += self._message(nested)
        return lines + [
            f"{each.name}: _t.ClassVar[{_ANY}]" for each in message.extensions if declarable(each.name)
        ]

    def _builder(self, message: Descriptor, fields: list[FieldDescriptor]) -> list[str]:
        renamed, methods = _methods.layout(message, _builder.COMMON, builder=True)
        base = f"_tfproto.Builder[{self._class(message)}]"
        body = self._doc(message.full_name)
        body += [line for field in fields if _builder.shows(field) for line in self._property(field)]
        for old, new in renamed.items():
            body += _alias(new, f"{base}.{old}", _builder.COMMON[old])
        body += [line for method in methods for line in self._method(*method)]
        return [f"class {_builder_name(message)}({base}):", *_indented(body)]

    def _method(self, name: str, row: _methods.Method, subject: Any) -> list[str]:
        types = {"Self": "_Self", "Int": "_b.int", "Bool": "_b.bool", "Str": "_b.str", "List": "_b.list"}
        types |= {"Iterable": "_abc.Iterable", "Mapping": "_abc.Mapping"}
        if isinstance(subject, FieldDescriptor):
            key, item = parts(subject)
            types |= {"Value": self._argument(item), "Item": self._element(item)}
            if key:
                types["Key"] = self._element(key)
            if item.message_type:
                types["Builder"] = self._builder_class(item.message_type)
        doc = _docstring(row.docstring(subject.name, self._comments.get(subject.full_name, "")))
        lines = []
        for parameters in row.parameters:
            if len(row.parameters) > 1:
                lines.append("@_t.overload")
            signature = f"({', '.join(filter(None, ['self', parameters]))}) -> {row.returns}"
            lines += [f"def {name}{signature.format(**types)}:", *_indented(doc)]
        return lines

    def _stub(self, name: str, service: ServiceDescriptor) -> list[str]:
        body = self._doc(service.full_name)
        for mode in ("Async", "Sync"):
            signature = f"(self: {name}[_rpc.{mode}], channel: _rpc.{mode}Channel)"
            body += ["@_t.overload", f"def __init__{signature} -> None: ..."]
        for method, many_requests, many_responses in _methods.calls(service):
            request, response = self._class(method.input_type), self._class(method.output_type)
            if many_requests:
                request = f"_rpc.Requests[{request}]"
            call = "StreamingCall" if many_responses else "UnaryCall"
            if declarable(method.name):
                body += [
                    f"{method.name}: _rpc.{call}[_rpc.Mode, {request}, {response}]",
                    *self._doc(method.full_name),
                ]
        return [f"class {name}(_t.Generic[_rpc.Mode]):", *_indented(body)]

    def _servicer(self, name: str, service: ServiceDescriptor) -> list[str]:
        body = self._doc(service.full_name)
        for method, many_requests, many_responses in _methods.calls(service):
            request = self._class(method.input_type)
            if many_requests:
                request = f"_rpc.RequestStream[{request}]"
            returns = f"_rpc.{'Replies' if many_responses else 'Reply'}[{self._class(method.output_type)}]"
            if declarable(method.name):
                # The context is grpc's or grpc.aio's, and an override names the one that it gets.
                body.append(f"def {method.name}(self, request: {request}, context: {_ANY}, /) -> {returns}:")
                body += _indented(self._doc(method.full_name))
        return [f"class {name}:", *_indented(body)]
