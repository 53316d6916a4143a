"""Read schemas that are already compiled: descriptor sets, and the modules that protoc writes for Python."""

import ast
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from tfproto.codegen import BuildError

MODULE_SUFFIX = "_pb2.py"


def read(path: Path) -> list[FileDescriptorProto]:
    """Return the files that a `_pb2.py` module describes, or else those of a descriptor set."""
    if path.name.endswith(MODULE_SUFFIX):
        file = embedded_descriptor(str(path), path.read_bytes())
        return [file] if file else []
    try:
        files = list(FileDescriptorSet.FromString(path.read_bytes()).file)
    except DecodeError:
        files = []
    if not files or not all(file.name for file in files):
        raise BuildError(
            f"{path} is not named *.proto or *{MODULE_SUFFIX}, and does not hold a binary descriptor set."
            " protoc writes one with --include_imports --descriptor_set_out=FILE"
        )
    return files


def embedded_descriptor(module: str, source: bytes) -> FileDescriptorProto | None:
    """Return the descriptor in the source of a `_pb2.py` module, or None if it only imports from another.

    The source is parsed and never run. Today's protobuf refuses to import what an old protoc wrote.
    """
    try:
        for node in ast.walk(ast.parse(source, module)):
            if serialized := _serialized_file(node):
                return FileDescriptorProto.FromString(serialized)
    except (SyntaxError, ValueError, DecodeError) as error:
        raise BuildError(f"{module} is damaged, or protoc did not write it: {error}") from None
    return None


def _serialized_file(node: ast.AST) -> bytes | None:
    """Return the descriptor in a node, in any of the forms that releases of protoc have given it."""
    match node:
        case ast.Call(ast.Attribute(attr="AddSerializedFile"), [ast.Constant(bytes(data))]):
            return data  # Since protoc 3.20.
        case ast.keyword("serialized_pb", ast.Constant(bytes(data))):
            return data
        case ast.keyword(
            "serialized_pb", ast.Constant(str(text)) | ast.Call(ast.Name("_b"), [ast.Constant(str(text))])
        ):
            return text.encode("latin-1")  # For Python 2, whose strings were bytes.
        case ast.Assign([ast.Name("_FILES")], ast.Dict(_, [*_, ast.Tuple([_, ast.Constant(bytes(data))])])):
            return data  # tfproto.codegen wrote the module, and put its own file last.
    return None
