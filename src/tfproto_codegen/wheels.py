"""Get the descriptors out of a TensorFlow or TensorFlow Serving wheel, without importing it."""

import ast
import email
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import BuildError


@dataclass
class Release:
    distribution: str
    version: str
    files: dict[str, FileDescriptorProto]
    """By the name in the descriptor, which for some files is not their path in the wheel."""


def download(distribution: str, version: str, folder: Path) -> Path:
    """Fetch a release's wheel with pip, into an empty folder."""
    flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    # One platform for everyone, so that the result does not depend on who vendors.
    flags += [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_27", "2014")]
    result = subprocess.run(
        [sys.executable, "-m", "pip", "download", *flags, f"{distribution}=={version}"],
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise BuildError(f"pip could not download {distribution} {version}:\n{result.stderr.strip()}")
    return next(folder.glob("*.whl"))


def read(wheel: Path) -> Release:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = archive.namelist()
            modules = {name: archive.read(name) for name in names if name.endswith("_pb2.py")}
            metadata = [archive.read(name) for name in names if name.endswith(".dist-info/METADATA")]
    except zipfile.BadZipFile as error:
        raise BuildError(f"{wheel} is not a wheel: {error}") from None
    if not modules or not metadata:
        raise BuildError(f"{wheel} is not a wheel with _pb2.py modules")
    files = [embedded_descriptor(name, source) for name, source in modules.items()]
    headers = email.message_from_bytes(metadata[0])
    return Release(headers["Name"].replace("_", "-"), headers["Version"], {file.name: file for file in files})


def embedded_descriptor(module: str, source: bytes) -> FileDescriptorProto:
    for node in ast.walk(ast.parse(source, module)):
        match node:
            case ast.Call(ast.Attribute(attr="AddSerializedFile"), [ast.Constant(bytes(data))]) | ast.keyword(
                "serialized_pb", ast.Constant(bytes(data))
            ):
                file = FileDescriptorProto.FromString(data)
                path = PurePosixPath(file.name)
                if path.is_absolute() or ".." in path.parts or path.suffix != ".proto":
                    raise BuildError(f"{module} describes {file.name!r}, which is not a path within protos/")
                return file
    raise BuildError(f"{module} embeds no descriptor")
