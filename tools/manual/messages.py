"""The message reference: a page for each .proto file, and one for each package that lists what it declares."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import (
    Descriptor,
    EnumDescriptor,
    FieldDescriptor,
    FileDescriptor,
    ServiceDescriptor,
)
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

import tfproto
from tfproto import _pool
from tfproto._facade import _builder, _methods
from tfproto._wire._descriptors import is_repeated, parts
from tools.manual.pages import link

INDEX = "reference/messages.md"
Declaration = Descriptor | EnumDescriptor | ServiceDescriptor
Users = dict[str, list[tuple[str, Declaration]]]
"""For each message and enum, the fields and calls of that type: each one's name, and its message or service."""

_CODE_SPAN = re.compile(r"(`[^`\n]+`)")
_SCALARS: dict[int, str] = {
    number: name.removeprefix("TYPE_").lower() for name, number in FieldDescriptorProto.Type.items()
}
_KINDS = {Descriptor: "Message", EnumDescriptor: "Enum", ServiceDescriptor: "Service"}


def index() -> str:
    """Return the end of the reference's first page: the packages, and what each kind of method does."""
    lines = ["", "## Packages", "", "| Package | Messages |", "|---|--:|"]
    for package, declared in sorted(_by_package().items()):
        count = sum(isinstance(each, Descriptor) for each in declared)
        lines.append(f"| [`{_package_title(package)}`]({link(INDEX, _package_page(package))}) | {count} |")
    lines += [
        "",
        "## The methods of a field",
        "",
        "Here `x` stands for the name of a field, or of a oneof.",
        "",
    ]
    lines += ["| Kind of field | Method | What it does |", "|---|---|---|"]
    for row in _methods.TABLE:
        kind = (
            row.needs.replace("field", "any")
            .replace("presence", "with presence")
            .replace("open", "open enum")
        )
        also = " Messages have it too." if row.on_message else ""
        lines.append(f"| {kind} | {_signatures(row.name.format('x'), row)} | {row.doc.format('x')}{also} |")
    return "\n".join([*lines, ""])


def pages() -> dict[str, str]:
    """Return the text of each generated page, by its path in the site."""
    users = _users()
    texts = {_file_page(file): _FilePage(file, users).text() for file in _files() if any(_declarations(file))}
    for package, declared in _by_package().items():
        texts[_package_page(package)] = _package_text(package, declared)
    return texts


def _files() -> list[FileDescriptor]:
    return [_pool.load(name) for name in sorted(_pool.shipped().POSITIONS)]


def _declarations(file: FileDescriptor) -> Iterator[Declaration]:
    for message in file.message_types_by_name.values():
        yield from _with_nested(message)
    yield from file.enum_types_by_name.values()
    yield from file.services_by_name.values()


def _with_nested(message: Descriptor) -> Iterator[Declaration]:
    if not message.GetOptions().map_entry:
        yield message
        yield from message.enum_types
        for nested in message.nested_types:
            yield from _with_nested(nested)


def _by_package() -> dict[str, list[Declaration]]:
    packages = defaultdict(list)
    for file in _files():
        for declared in _declarations(file):
            packages[file.package].append(declared)
    return packages


def _users() -> Users:
    users: Users = defaultdict(list)
    for file in _files():
        for declared in _declarations(file):
            for field in getattr(declared, "fields", ()):
                _, item = parts(field)
                if used := item.message_type or item.enum_type:
                    users[used.full_name].append((field.name, declared))
            for method in getattr(declared, "methods", ()):
                for name in {method.input_type.full_name, method.output_type.full_name}:
                    users[name].append((method.name, declared))
    return users


def _file_page(file: FileDescriptor) -> str:
    return f"reference/messages/{file.name.removesuffix('.proto')}.md"


def _package_page(package: str) -> str:
    return f"reference/packages/{package or 'none'}.md"


def _package_title(package: str) -> str:
    return package or "(no package)"


def _short_name(declared: Declaration) -> str:
    return declared.full_name.removeprefix(f"{declared.file.package}.")


def _link_to(page: str, declared: Declaration, text: str) -> str:
    return f"[`{text}`]({link(page, _file_page(declared.file))}#{declared.full_name})"


def _comment(full_name: str) -> list[str]:
    """Return the paragraphs of a declaration's comment, in which only `code` is read as Markdown."""
    paragraphs = []
    for paragraph in _pool.COMMENTS.get(full_name, "").split("\n\n"):
        pieces = _CODE_SPAN.split(" ".join(paragraph.split()))
        for position in range(0, len(pieces), 2):  # The odd pieces are the code spans.
            pieces[position] = re.sub(
                r"[\\`*_{}\[\]<>&#|]", lambda match: f"&#{ord(match[0])};", pieces[position]
            )
        if text := "".join(pieces):
            paragraphs.append(text)
    return paragraphs


def _signatures(name: str, row: _methods.Method) -> str:
    """Spell each overload of a method with the names of its parameters, since the field gives their types."""
    overloads = []
    for parameters in row.parameters:
        names = ", ".join(re.findall(r"(\w+):", parameters))
        default = "=None" if parameters.endswith("= None") else ""
        overloads.append(f"`{name}({names}{default})`")
    return ", ".join(overloads)


def _definition(term: str, paragraphs: list[str]) -> list[str]:
    """Return an entry of a definition list. Unlike a table, such a list fits a narrow screen."""
    return [term, *(f":   {paragraph}" for paragraph in paragraphs), ""]


def _package_text(package: str, declared: list[Declaration]) -> str:
    page = _package_page(package)
    lines = ["---", "search: {exclude: true}", "---", f"# `{_package_title(package)}`", ""]
    lines += [
        f"[All packages]({link(page, INDEX)}#packages) · In Python, `{_pool.package_module(package)}`",
        "",
    ]
    for kind, title in _KINDS.items():
        members = sorted((each for each in declared if isinstance(each, kind)), key=_short_name)
        if members:
            lines += [f"## {title}s", ""]
            for member in members:
                summary = "".join(f": {text}" for text in _comment(member.full_name)[:1])
                lines.append(f"- {_link_to(page, member, _short_name(member))}{summary}")
            lines.append("")
    return "\n".join(lines)


class _FilePage:
    """Writes the page of one .proto file."""

    def __init__(self, file: FileDescriptor, users: Users) -> None:
        self._file = file
        self._users = users
        self._page = _file_page(file)

    def text(self) -> str:
        package = self._file.package
        package_link = f"[`{_package_title(package)}`]({link(self._page, _package_page(package))})"
        lines = [f"# {self._file.name.rpartition('/')[2]}", ""]
        lines += [f"[Messages]({link(self._page, INDEX)}) · {package_link} · `{self._file.name}`", ""]
        for declared in _declarations(self._file):
            lines += [
                f"## `{_short_name(declared)}` {{#{declared.full_name}}}",
                "",
                self._origin(declared),
                "",
            ]
            for paragraph in _comment(declared.full_name):
                lines += [paragraph, ""]
            if isinstance(declared, Descriptor):
                lines += self._fields(declared)
            elif isinstance(declared, EnumDescriptor):
                lines += self._values(declared)
            else:
                lines += self._calls(declared)
            lines += self._used_by(declared)
        return "\n".join(lines)

    def _link(self, declared: Declaration, suffix: str = "") -> str:
        is_near = declared.file.package == self._file.package
        return _link_to(
            self._page, declared, (_short_name(declared) if is_near else declared.full_name) + suffix
        )

    def _origin(self, declared: Declaration) -> str:
        """Say what a declaration is, and give the shortest import that reaches it."""
        kind = next(title for each, title in _KINDS.items() if isinstance(declared, each))
        name = _short_name(declared).partition(".")[0] + ("Stub" if kind == "Service" else "")
        module = _pool.package_module(self._file.package)
        if getattr(tfproto, name, None) is getattr(_pool.imported(module), name):
            module = "tfproto"
        return f"{kind} `{declared.full_name}` · `from {module} import {name}`"

    def _fields(self, message: Descriptor) -> list[str]:
        methods = defaultdict(list)
        for name, row, subject in _methods.layout(message, _builder.COMMON, builder=True).methods:
            methods[subject.full_name].append((_methods.TABLE.index(row), _signatures(name, row)))

        def builder_line(subject: Any) -> str:
            return "Builder: " + ", ".join(text for _, text in sorted(methods[subject.full_name]))

        oneofs = _methods.oneofs(message)
        lines = []
        for field in message.fields:
            notes = [self._type(field), f"field {field.number}"]
            if field.containing_oneof in oneofs:
                notes.append(f"in the oneof `{field.containing_oneof.name}`")
            if field.has_default_value:
                default = (
                    field.enum_type.values_by_number[field.default_value].name
                    if field.enum_type
                    else field.default_value
                )
                notes.append(f"default `{default!r}`")
            if field.GetOptions().deprecated:
                notes.append("deprecated")
            lines += _definition(
                f"**`{field.name}`**: {', '.join(notes)}", [*_comment(field.full_name), builder_line(field)]
            )
        for oneof in oneofs:
            choices = ", ".join(f"`{field.name}`" for field in oneof.fields)
            lines += _definition(
                f"**`{oneof.name}`**: one of {choices}", [*_comment(oneof.full_name), builder_line(oneof)]
            )
        return lines or ["It has no fields.", ""]

    def _type(self, field: FieldDescriptor) -> str:
        key, item = parts(field)
        declared = item.message_type or item.enum_type
        name = self._link(declared) if declared else f"`{_SCALARS[item.type]}`"
        if key:
            return f"map from {self._type(key)} to {name}"
        return f"repeated {name}" if is_repeated(field) else name

    def _values(self, enum: EnumDescriptor) -> list[str]:
        lines = []
        for value in enum.values:
            comment = "".join(f" {text}" for text in _comment(f"{enum.full_name}.{value.name}"))
            lines.append(f"- **`{value.name}`** = {value.number}{':' if comment else ''}{comment}")
        return [*lines, ""]

    def _calls(self, service: ServiceDescriptor) -> list[str]:
        lines = []
        for method, many_requests, many_responses in _methods.calls(service):
            request = ("a stream of " if many_requests else "") + self._link(method.input_type)
            response = ("a stream of " if many_responses else "") + self._link(method.output_type)
            lines += _definition(
                f"**`{method.name}`**",
                [f"Takes {request}, and returns {response}.", *_comment(method.full_name)],
            )
        return lines

    def _used_by(self, declared: Declaration) -> list[str]:
        links = [self._link(user, f".{name}") for name, user in self._users.get(declared.full_name, [])]
        # In the search index, these links would make this message a match for every one that uses it.
        return [f"Used by: {', '.join(links)}", "{: data-search-exclude }", ""] if links else []
