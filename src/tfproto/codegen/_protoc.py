"""Compile .proto files to descriptors, with grpcio-tools."""

import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from tfproto.codegen import BuildError, _editions, _schema

# These come with protoc. tfproto ships them all, so that every module has the same class for each.
_WELL_KNOWN = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
_ROOT = "tfproto.codegen.inputs.proto"
"""A file that is made up to import the descriptors that are to be compiled."""
_WARNING = re.compile(r": warning: |^WARNING: |^W\d{4} ")


@dataclass
class Compiled:
    files: list[FileDescriptorProto]
    """Each after the files that it imports, the well-known types included."""
    comments: dict[str, str]
    """By the full name of a declaration, as they are in the source. An enum's values are named within it."""
    editions: dict[str, str] = field(default_factory=dict)
    """For each file that is still an edition, why it could not become proto3 or proto2."""

    def pool(self) -> DescriptorPool:
        pool = DescriptorPool()
        for file in self.files:
            try:  # protobuf is stricter than protoc, as with two fields of one JSON name.
                pool.AddSerializedFile(file.SerializeToString())
            except TypeError as error:
                raise BuildError(f"{file.name}: {error}") from None
        return pool

    def imports(self, file: FileDescriptorProto, *, public: bool = False) -> list[FileDescriptorProto]:
        """Return what a file imports, directly or not, each after its own imports.

        With `public`, return only the files whose names it passes on.
        """
        wanted, found = {file.name}, []
        for each in reversed(self.files):
            if each.name in wanted:
                found.append(each)
                wanted.update(
                    [each.dependency[i] for i in each.public_dependency] if public else each.dependency
                )
        return list(reversed(found[1:]))  # The first is the file itself.

    def docs(self, files: Sequence[FileDescriptorProto]) -> dict[str, str]:
        """Return the comments of some files, without their margins."""
        names = (name for file in files for _, name, _ in _schema.declarations(file, file.package))
        texts = {name: textwrap.dedent(self.comments.get(name, "")).strip() for name in names}
        return {name: text for name, text in texts.items() if text}


def proto_files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.proto"))


def compile_folder(folder: Path) -> Compiled:
    """Compile every .proto file under a folder, and the well-known types."""
    names = [f"./{name}" for name in proto_files(folder)]
    if not names:
        raise BuildError(f"no .proto files in {folder}")
    names += [f"google/protobuf/{name}.proto" for name in _WELL_KNOWN.split()]
    compiled = compile_files(names, ["."], folder)
    for reason in compiled.editions.values():
        raise BuildError(
            f"tfproto's own schemas are compiled as proto2 or proto3, so that protobuf 4.25 can load them, but"
            f" {reason}. Change the feature, or move a declaration to a file of its own"
        )
    return compiled


def compile_files(
    names: Sequence[str],
    includes: Sequence[str],
    folder: Path | None = None,
    *,
    descriptors: Sequence[FileDescriptorProto] = (),
    descriptor_names: Sequence[str] = (),
) -> Compiled:
    """Run protoc. Its errors, with file and line, become a BuildError.

    Args:
        names: The .proto files to compile.
        includes: The folders that imports are relative to.
        folder: Where to run, by default the current folder.
        descriptors: Compiled files, which protoc uses for a name that it finds in none of the folders.
        descriptor_names: Those of `descriptors` to compile even if nothing imports them.
    """
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out.binpb")
        arguments = [f"--proto_path={include}" for include in includes]
        arguments += ["--include_imports", "--include_source_info", f"--descriptor_set_out={output}"]
        arguments.append("--experimental_editions")  # The protoc of protobuf 4.25 reads them only if asked.
        if descriptors:
            # A name within a descriptor must not reach the command line, where `-x` and `@x` are orders.
            root = FileDescriptorProto(name=_ROOT, dependency=descriptor_names)
            given = Path(scratch, "in.binpb")
            given.write_bytes(FileDescriptorSet(file=[*descriptors, root]).SerializeToString())
            arguments += [f"--descriptor_set_in={given}", _ROOT]
        _run_protoc([*arguments, *names], folder)
        files = [
            file for file in FileDescriptorSet.FromString(output.read_bytes()).file if file.name != _ROOT
        ]

    comments: dict[str, str] = {}
    for file in files:
        comments |= _strip_source_info(file)
    return Compiled(files, comments, _lower_editions(files))


def _run_protoc(arguments: list[str], folder: Path | None) -> None:
    result = subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        lines = result.stderr.splitlines()
        faults = [line for line in lines if not _WARNING.search(line) and not line.startswith(_ROOT)]
        raise BuildError("\n".join(["protoc (from grpcio-tools) failed:", *faults]))


def _strip_source_info(file: FileDescriptorProto) -> dict[str, str]:
    """Remove what protoc's Python modules lack too, and return the comments by full name."""
    comments = {}
    locations = {tuple(location.path): location for location in file.source_code_info.location}
    for path, name, part in _schema.declarations(file, file.package):
        # protoc fills in every json_name. The author wrote those that have a source location or are unusual.
        if isinstance(part, FieldDescriptorProto):
            is_written = (*path, part.JSON_NAME_FIELD_NUMBER) in locations
            if not is_written and part.json_name == _usual_json_name(part.name):
                part.ClearField("json_name")
        location = locations.get(path)
        if location and not file.name.startswith("google/protobuf/"):
            comments[name] = _text(location.leading_comments) + _text(location.trailing_comments)
    file.ClearField("source_code_info")
    return comments


def _usual_json_name(field_name: str) -> str:
    first, *rest = field_name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def _lower_editions(files: list[FileDescriptorProto]) -> dict[str, str]:
    """Rewrite each edition as proto3 or proto2 if possible, and return the reason for each of the others."""
    closed = _editions.closed_enums(files)
    reasons = {}
    for file in files:
        try:
            _editions.lower(file, closed)
        except _editions.NeedsEditions as reason:
            _editions.restate_as_2023(file)
            reasons[file.name] = str(reason)
    return reasons


def _text(comment: str | bytes) -> str:
    """protoc passes a comment on in whatever encoding the file has."""
    return comment.decode(errors="replace") if isinstance(comment, bytes) else comment
