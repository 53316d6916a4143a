"""Compile a folder of .proto files to descriptors, with grpcio-tools."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet

from tfproto.codegen import BuildError, _schema


@dataclass
class Compiled:
    files: list[FileDescriptorProto]
    """Each after the files that it imports, the well-known types included."""
    comments: dict[str, str]
    """By the full name of a message, field, enum, service or method."""


def proto_files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.proto"))


def compile_folder(folder: Path) -> Compiled:
    """Compile every .proto file under a folder. protoc's errors, with file and line, become a BuildError."""
    names = proto_files(folder)
    if not names:
        raise BuildError(f"no .proto files in {folder}")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "set.binpb")
        flags = ["-I.", "--include_imports", "--include_source_info", f"--descriptor_set_out={output}"]
        result = subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *flags, *(f"./{name}" for name in names)],
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode:
            faults = [line for line in result.stderr.splitlines() if "warning:" not in line]
            raise BuildError("\n".join(["protoc (from grpcio-tools) failed:", *faults]))
        files = list(FileDescriptorSet.FromString(output.read_bytes()).file)

    comments = {}
    for file in files:
        _schema.refuse_unsupported(file)
        locations = {tuple(location.path): location for location in file.source_code_info.location}
        for path, name, part in _declarations(file, (), file.package):
            # protoc fills in every json_name; only one with a source location was written by the author.
            if (
                isinstance(part, FieldDescriptorProto)
                and (*path, part.JSON_NAME_FIELD_NUMBER) not in locations
            ):
                part.ClearField("json_name")
            location = locations.get(path)
            if location and name and not file.name.startswith("google/protobuf/"):
                comments[name] = location.leading_comments or location.trailing_comments
        file.ClearField("source_code_info")
    return Compiled(files, comments)


def _declarations(
    parent: Any, path: tuple[int, ...], scope: str
) -> Iterator[tuple[tuple[int, ...], str, Any]]:
    """Yield the source path, full name and descriptor of everything declared within a descriptor."""
    for field, parts in parent.ListFields():
        if field.name in ("message_type", "nested_type", "enum_type", "field", "service", "method"):
            for index, part in enumerate(parts):
                place, name = (*path, field.number, index), _schema.qualify(scope, part.name)
                yield place, name, part
                yield from _declarations(part, place, name)
