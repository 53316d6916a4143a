"""Rewrite a file that uses editions in the oldest syntax that can express it.

Every supported protobuf loads proto3 and proto2. Editions need a newer one.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FeatureSet,
    FieldDescriptorProto,
    FileDescriptorProto,
)

from tfproto.codegen import BuildError, _schema

_EDITIONS = (1000, 1001, 1002)
"""2023, 2024 and 2026, which agree on these defaults. The other features do not bear on a message's bytes."""
_DEFAULTS = FeatureSet(
    field_presence=FeatureSet.EXPLICIT,
    enum_type=FeatureSet.OPEN,
    repeated_field_encoding=FeatureSet.PACKED,
    utf8_validation=FeatureSet.VERIFY,
    message_encoding=FeatureSet.LENGTH_PREFIXED,
)
_FEATURES = {field.name for field, _ in _DEFAULTS.ListFields()} | {"json_format"}
_LANGUAGE_FEATURES = re.compile(r"google/protobuf/\w+_features\.proto")
_Field = FieldDescriptorProto
_NEVER_PACKED = (_Field.TYPE_STRING, _Field.TYPE_BYTES, _Field.TYPE_MESSAGE, _Field.TYPE_GROUP)
_Resolved = tuple[str, Any, Any, FeatureSet]
"""A declaration's full name, its descriptor, its parent's descriptor, and the features that apply to it."""

OLDEST_PROTOBUF = (5, 27)
"""The first release of protobuf that loads edition 2023."""


class NeedsEditions(BuildError):
    """Neither proto2 nor proto3 can express a file. The text names the declarations and their features."""


def closed_enums(files: Iterable[FileDescriptorProto]) -> set[str]:
    """Return the enums that hold only their declared values, named as a field's `type_name` has them."""
    return {
        f".{name}"
        for file in files
        if file.syntax != "proto3"
        for name, part, _, features in _resolved(file, file.package, _DEFAULTS)
        if isinstance(part, EnumDescriptorProto)
        and (file.syntax != "editions" or features.enum_type == FeatureSet.CLOSED)
    }


def lower(file: FileDescriptorProto, closed: set[str]) -> None:
    """Rewrite a file in place as proto3 or proto2, if it uses editions.

    Args:
        file: Any file.
        closed: The closed enums of the file and of its imports.

    Raises:
        NeedsEditions: Neither syntax can express the file, which is left as it was.
    """
    if file.syntax != "editions":
        return
    if file.edition not in _EDITIONS:
        raise BuildError(f"{file.name}: its edition is too new for this tfproto or this protobuf")
    parts = list(_resolved(file, file.package, _DEFAULTS))
    file.syntax = _choose_syntax(file, parts, closed)
    file.ClearField("edition")
    _drop_features(file)
    for _, part, parent, features in parts:
        _drop_features(part)
        _drop_visibility(part)
        if isinstance(part, _Field):
            _lower_field(part, parent, features, proto3=file.syntax == "proto3")
    _lower_imports(file)
    if file.syntax == "proto2":
        file.ClearField("syntax")  # As protoc leaves it.


def restate_as_2023(file: FileDescriptorProto) -> None:
    """Rewrite a file of any edition in place as edition 2023, which the most releases of protobuf can load."""
    file.edition = _EDITIONS[0]  # type: ignore[assignment]
    parts = list(_resolved(file, file.package, _DEFAULTS))
    _keep_only_wire_features(file)
    for _, part, parent, features in parts:
        _keep_only_wire_features(part)
        _drop_visibility(part)
        if isinstance(part, _Field) and _is_delimited(part, parent, features):
            part.options.features.message_encoding = FeatureSet.DELIMITED
    # Each field now has its own setting. protobuf 5.27.0 would apply the file's to maps and scalars too.
    if file.options.features.HasField("message_encoding"):
        file.options.features.ClearField("message_encoding")
    _lower_imports(file)


def _choose_syntax(file: FileDescriptorProto, parts: list[_Resolved], closed: set[str]) -> str:
    first_need: dict[str, str] = {}
    for name, part, parent, features in parts:
        for syntax, feature in _needs(name, part, parent, features, closed):
            first_need.setdefault(syntax, f"{name} has {feature}, which {syntax} can express")
    if "only an edition" in first_need:
        raise NeedsEditions(f"in {file.name}, {first_need['only an edition']}")
    if len(first_need) > 1:
        raise NeedsEditions(f"in {file.name}, {first_need['only proto2']}, and {first_need['only proto3']}")
    return "proto2" if "only proto2" in first_need else "proto3"


def _resolved(parent: Any, scope: str, inherited: FeatureSet) -> Iterator[_Resolved]:
    """Yield each declaration with its features. A oneof can set none that matter."""
    inherited = _merged(inherited, parent)
    for _, name, part in _schema.children(parent, scope):
        yield name, part, parent, _merged(inherited, part)
        yield from _resolved(part, name, inherited)


def _merged(inherited: FeatureSet, part: Any) -> FeatureSet:
    return FeatureSet.FromString(inherited.SerializeToString() + part.options.features.SerializeToString())


def _needs(
    name: str, part: Any, parent: Any, features: FeatureSet, closed: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield each thing in a declaration that not both syntaxes can express, after the one that can."""
    if isinstance(part, EnumDescriptorProto):
        is_closed = f".{name}" in closed
        yield ("only proto2", "enum_type = CLOSED") if is_closed else ("only proto3", "enum_type = OPEN")
    if isinstance(part, DescriptorProto) and part.extension_range:
        yield "only proto2", "a range for extensions"
    if not isinstance(part, _Field):
        return
    if features.field_presence == FeatureSet.IMPLICIT and _chooses_presence(part, parent):
        yield "only proto3", "field_presence = IMPLICIT"
    if features.field_presence == FeatureSet.LEGACY_REQUIRED:
        yield "only proto2", "field_presence = LEGACY_REQUIRED"
    if part.HasField("default_value"):
        yield "only proto2", "a default"
    if part.type_name in closed:
        yield "only proto2", "a type with enum_type = CLOSED"
    if part.extendee and not re.fullmatch(r"\.google\.protobuf\.\w+Options", part.extendee):
        yield "only proto2", "a message to extend"
    # The converse is let through: proto2 reads all that VERIFY does, and writes the same.
    if part.type == part.TYPE_STRING and features.utf8_validation == FeatureSet.NONE:
        yield "only proto2", "utf8_validation = NONE"
    if _is_delimited(part, parent, features):
        # A group's message is declared beside its field, under the same name but for the case.
        scope, _, message = part.type_name[1:].rpartition(".")
        is_group = _schema.qualify(scope, message.lower()) == name
        yield "only proto2" if is_group else "only an edition", "message_encoding = DELIMITED"


def _in_map(parent: Any) -> bool:
    return isinstance(parent, DescriptorProto) and parent.options.map_entry


def _chooses_presence(field: _Field, parent: Any) -> bool:
    """Tell whether `field_presence` counts. Any other field has presence, or lacks it, in every syntax."""
    scalar = field.label == field.LABEL_OPTIONAL and field.type != field.TYPE_MESSAGE
    return scalar and not (field.extendee or field.HasField("oneof_index") or _in_map(parent))


def _is_delimited(field: _Field, parent: Any, features: FeatureSet) -> bool:
    if field.type != field.TYPE_MESSAGE or features.message_encoding != FeatureSet.DELIMITED:
        return False
    return bool(field.extendee) or not (_in_map(parent) or _schema.map_entry(parent, field))


def _lower_field(field: _Field, parent: Any, features: FeatureSet, *, proto3: bool) -> None:
    if _is_delimited(field, parent, features):
        field.type = field.TYPE_GROUP
    if features.field_presence == FeatureSet.LEGACY_REQUIRED:
        field.label = field.LABEL_REQUIRED
    elif field.label == field.LABEL_REPEATED and field.type not in _NEVER_PACKED:
        packed = features.repeated_field_encoding == FeatureSet.PACKED
        if packed != proto3:
            field.options.packed = packed
    elif proto3 and features.field_presence == FeatureSet.EXPLICIT and _chooses_presence(field, parent):
        # `optional` is a oneof of one field, which is named here as protoc names it.
        name = "_" + field.name.removeprefix("_")
        while name in {each.name for each in (*parent.field, *parent.oneof_decl)}:
            name = "X" + name
        field.proto3_optional, field.oneof_index = True, len(parent.oneof_decl)
        parent.oneof_decl.add(name=name)


def _drop_visibility(part: Any) -> None:
    """Remove `export` and `local`, which only protoc heeds."""
    if "visibility" in part.DESCRIPTOR.fields_by_name:
        part.ClearField("visibility")


def _with_features(part: Any) -> list[Any]:
    """Return those of a declaration and its ranges for extensions that set features."""
    candidates = (part, *getattr(part, "extension_range", ()))
    return [each for each in candidates if each.options.HasField("features")]


def _drop_features(part: Any) -> None:
    for each in _with_features(part):
        each.options.ClearField("features")
        if not each.options.ByteSize():
            each.ClearField("options")


def _keep_only_wire_features(part: Any) -> None:
    """Remove the features that are for other languages' compilers, and those that edition 2023 lacks."""
    for each in _with_features(part):
        kept = {
            field.name: value
            for field, value in each.options.features.ListFields()
            if field.name in _FEATURES
        }
        each.options.features.CopyFrom(FeatureSet(**kept))


def _lower_imports(file: FileDescriptorProto) -> None:
    """Make each `import option` a plain import, and drop those that only declare features."""
    public = [file.dependency[i] for i in file.public_dependency]
    weak = [file.dependency[i] for i in file.weak_dependency]
    for_options = getattr(file, "option_dependency", [])
    kept = [name for name in (*file.dependency, *for_options) if not _LANGUAGE_FEATURES.fullmatch(name)]
    del for_options[:]
    file.dependency[:] = kept
    file.public_dependency[:] = [i for i, name in enumerate(kept) if name in public]
    file.weak_dependency[:] = [i for i, name in enumerate(kept) if name in weak]
