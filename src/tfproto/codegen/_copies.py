"""Compare a user's copies of tfproto's files, which are never compiled, with tfproto's own."""

from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import (
    EnumValueDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    MethodDescriptorProto,
)

import tfproto
from tfproto import _pool
from tfproto.codegen import BuildError, _protoc, _schema
from tfproto.codegen._inputs import Inputs, is_shipped

_NAMES_SHOWN = 3


def notes(inputs: Inputs, compiled: _protoc.Compiled) -> list[str]:
    """Return a line for each copy that was given or imported, and that declares something else than ours."""
    copies = {}
    for name, file in inputs.descriptors.items():
        if not _is_well_known(name) and (is_shipped(name) or _pool.shipped_twins(file)):
            copies[f"{name} in {inputs.origins[name]}"] = file

    lines = []
    sources = _source_copies(inputs, compiled)
    if sources:
        try:
            theirs = _protoc.compile_files(list(sources), [*map(str, inputs.folders), tfproto.get_include()])
        except BuildError as error:
            places = _some([str(path) for path in sources.values()])
            lines.append(
                f"used tfproto's version of {places}. Your copy could not be compared, since {error}"
            )
        else:
            copies |= {str(sources[file.name]): file for file in theirs.files if file.name in sources}

    for place, file in copies.items():
        if differences := _differences(file):
            lines.append(f"skipped {place} and used tfproto's version, which {' and '.join(differences)}")
    return lines


def _is_well_known(name: str) -> bool:
    """Tell whether a file is protobuf's own. Those differ with each release of protoc, which harms nobody."""
    return name.startswith("google/protobuf/")


def _source_copies(inputs: Inputs, compiled: _protoc.Compiled) -> dict[str, Path]:
    """Return the user's .proto files that have the name of one of ours but other text, by name."""
    copies = {}
    for name in sorted({*inputs.sources.values(), *(file.name for file in compiled.files)}):
        if not is_shipped(name) or _is_well_known(name):
            continue
        path = next((folder / name for folder in inputs.folders if (folder / name).is_file()), None)
        if path and path.read_bytes() != Path(tfproto.get_include(), name).read_bytes():
            copies[name] = path
    return copies


def _differences(copy: FileDescriptorProto) -> list[str]:
    """Say how tfproto's version differs from a copy. A declaration that only moved to another file is the same."""
    shipped = _pool.shipped()
    same_name = [copy.name] if is_shipped(copy.name) else []
    ours_by_file = {
        name: _outline(FileDescriptorProto.FromString(shipped.FILES[shipped.POSITIONS[name]]))
        for name in [*same_name, *_pool.shipped_twins(copy).values()]
    }
    ours = {name: meaning for outline in ours_by_file.values() for name, meaning in outline.items()}
    theirs = _outline(copy)

    names_by_verb = {
        "lacks": [name for name in theirs if name not in ours],
        "has a different": [name for name in theirs if ours.get(name, theirs[name]) != theirs[name]],
        "adds": [name for name in ours_by_file.get(copy.name, ours) if name not in theirs],
    }
    return [f"{verb} {_some(names)}" for verb, names in names_by_verb.items() if names]


def _outline(file: FileDescriptorProto) -> dict[str, Any]:
    """Map the full name of each declaration to what it means on the wire."""
    outline: dict[str, Any] = {}
    for _, name, part in _schema.declarations(file, file.package):
        match part:
            case FieldDescriptorProto():
                outline[name] = part.number, part.label, part.type, part.type_name, part.default_value
            case EnumValueDescriptorProto():
                outline[name] = part.number
            case MethodDescriptorProto():
                outline[name] = (
                    part.input_type,
                    part.output_type,
                    part.client_streaming,
                    part.server_streaming,
                )
            case _:
                outline[name] = type(part)
    return outline


def _some(names: list[str]) -> str:
    shown = ", ".join(names[:_NAMES_SHOWN])
    return f"{shown} (and {len(names) - _NAMES_SHOWN} more)" if len(names) > _NAMES_SHOWN else shown
