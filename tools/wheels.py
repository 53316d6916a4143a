"""Get the descriptors out of a wheel, without importing it."""

import ast
import email
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import BuildError
from tools import libraries


@dataclass(frozen=True)
class Project:
    distribution: str
    """What a bare version number is a version of."""
    aliases: str
    """A pattern for every name under which the project is published."""
    folder: str = ""
    """Only the schemas under this are taken."""


PROJECTS = {
    "tensorflow": Project(
        "tensorflow-cpu", r"(tensorflow|tf-nightly)(-(cpu|gpu|cpu-aws|aarch64|intel|macos|rocm|tpu))?"
    ),
    "serving": Project("tensorflow-serving-api", r"tensorflow-serving-api(-gpu)?"),
    # Most of its other schemas are copies of TensorFlow's, under another package.
    "tensorboard": Project("tensorboard", r"tensorboard|tb-nightly", "tensorboard/plugins/hparams/"),
}


@dataclass
class WheelSchemas:
    source: str
    """Its key in the lock: one of `PROJECTS`, or `wheel:` and the name of another project."""
    distribution: str
    version: str
    files: dict[str, FileDescriptorProto] = field(default_factory=dict)
    """By the name in the descriptor, which for some files is not their path in the wheel."""
    found_in: dict[str, str] = field(default_factory=dict)
    """For each file, the module or library of the wheel that embeds it."""


def download(distribution: str, version: str, folder: Path) -> Path:
    """Fetch a release's wheel with pip, into an empty folder."""
    flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    # One platform and Python for everyone, so that the result does not depend on who vendors.
    flags += [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_27", "2014")]
    flags += ["--python-version=3.11"]
    result = subprocess.run(
        [sys.executable, "-m", "pip", "download", *flags, f"{distribution}=={version}"],
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise BuildError(f"pip could not download {distribution} {version}:\n{result.stderr.strip()}")
    return next(folder.glob("*.whl"))


def read(wheel: Path) -> WheelSchemas:
    """Return the schemas of a wheel. Its metadata says whose they are; its file name has no say."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            release = _identify(wheel, archive)
            _add_modules(release, archive)
            if release.source == "tensorflow":
                _add_libraries(release, archive)
    except (zipfile.BadZipFile, SyntaxError) as error:
        raise BuildError(f"{wheel} is not a sound wheel: {error}") from None
    if not release.files:
        raise BuildError(f"{wheel} has no _pb2.py modules with schemas")
    return release


def _identify(wheel: Path, archive: zipfile.ZipFile) -> WheelSchemas:
    # A wheel may bundle other projects, with their metadata further down.
    found = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
    headers = email.message_from_bytes(archive.read(found[0]) if len(found) == 1 else b"")
    if not headers["Name"] or not headers["Version"]:
        raise BuildError(f"{wheel} is not a wheel: it has no metadata with a name and a version")
    name = re.sub(r"[-_.]+", "-", headers["Name"].strip()).lower()
    known = (source for source, project in PROJECTS.items() if re.fullmatch(project.aliases, name))
    return WheelSchemas(next(known, f"wheel:{name}"), name, headers["Version"].strip())


def _add_modules(release: WheelSchemas, archive: zipfile.ZipFile) -> None:
    folder = PROJECTS[release.source].folder if release.source in PROJECTS else ""
    for module in archive.namelist():
        if not module.endswith("_pb2.py"):
            continue
        file = embedded_descriptor(module, archive.read(module))
        # The well-known types come with protoc.
        if file and file.name.startswith(folder) and not file.name.startswith("google/protobuf/"):
            release.files[file.name], release.found_in[file.name] = file, module


def _add_libraries(release: WheelSchemas, archive: zipfile.ZipFile) -> None:
    added = []
    for library in sorted(archive.namelist()):
        if not libraries.FILE_NAME.fullmatch(PurePosixPath(library).name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for file in libraries.scan(Path(archive.extract(library, scratch))):
                # protobuf 4.25 cannot load a file that uses editions.
                if file.name not in release.files and file.syntax != "editions":
                    release.files[file.name], release.found_in[file.name] = file, library
                    added.append(file.name)
    while lacking := [name for name in added if name in release.files and _lacks_import(name, release)]:
        for name in lacking:
            del release.files[name], release.found_in[name]


def _lacks_import(name: str, release: WheelSchemas) -> bool:
    imports = release.files[name].dependency
    return any(each not in release.files and not each.startswith("google/protobuf/") for each in imports)


def embedded_descriptor(module: str, source: bytes) -> FileDescriptorProto | None:
    """Return the descriptor in the source of a _pb2.py module, or None if it only imports from another."""
    for node in ast.walk(ast.parse(source, module)):
        match node:
            case ast.Call(ast.Attribute(attr="AddSerializedFile"), [ast.Constant(bytes(data))]):
                pass
            case ast.keyword("serialized_pb", ast.Constant(bytes(data))):
                pass
            case ast.keyword("serialized_pb", ast.Call(ast.Name("_b"), [ast.Constant(str(text))])):
                data = text.encode("latin-1")  # As protoc wrote it for Python 2.
            case _:
                continue
        file = FileDescriptorProto.FromString(data)
        path = PurePosixPath(file.name)
        if path.is_absolute() or ".." in path.parts or path.suffix != ".proto":
            raise BuildError(f"{module} describes {file.name!r}, which is not a path within protos/")
        return file
    return None
