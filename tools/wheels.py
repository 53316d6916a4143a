"""Get the descriptors out of a wheel, without importing it."""

import email
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import BuildError
from tfproto.codegen._descriptors import embedded_descriptor
from tools import libraries


@dataclass(frozen=True)
class Project:
    distribution: str
    """What a bare version number is a version of."""
    aliases: str
    """A pattern for every name under which the project is published."""
    folder: str = ""
    """Only the schemas under this are taken."""
    nightly: str = ""
    """The distribution of the project's nightly builds, if it has any."""

    def distribution_of(self, version: str) -> str:
        """A nightly's version ends in its date, as in 2.22.0.dev20260905 and 2.21.0a20251023."""
        is_nightly = re.search(r"(dev|a)\d{8}$", version)
        return self.nightly if is_nightly and self.nightly else self.distribution


PROJECTS = {
    "tensorflow": Project(
        "tensorflow-cpu",
        r"(tensorflow|tf-nightly)(-(cpu|gpu|cpu-aws|aarch64|intel|macos|rocm|tpu))?",
        nightly="tf-nightly-cpu",
    ),
    "serving": Project("tensorflow-serving-api", r"tensorflow-serving-api(-gpu)?"),
    # Most of its other schemas are copies of TensorFlow's, under another package.
    "tensorboard": Project(
        "tensorboard", r"tensorboard|tb-nightly", "tensorboard/plugins/hparams/", nightly="tb-nightly"
    ),
}
_UNWANTED = {
    r"^(?!tensorflow/|tsl/|xla/)": "another project's schema, which TensorFlow only links to",
    r"/testdata/|[/_]test\.proto$": "only TensorFlow's tests use it",
}
"""Patterns for the files in TensorFlow's libraries that are not taken, and why."""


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
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of the wheel's other files is not taken."""

    def add(self, file: FileDescriptorProto, place: str, why_not: str | None) -> None:
        if file.name.startswith("google/protobuf/"):
            self.left_out[file.name] = "protobuf's own files come with protoc"
        elif file.name in self.files:
            if file != self.files[file.name]:
                self.left_out[f"the copy of {file.name} in {place}"] = "another copy was found first"
        elif why_not:
            self.left_out[file.name] = why_not
        elif file.name.startswith("/") or ".." in file.name.split("/") or not file.name.endswith(".proto"):
            raise BuildError(f"{place} describes {file.name!r}, which is not a path within protos/")
        else:
            self.files[file.name], self.found_in[file.name] = file, place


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
    except zipfile.BadZipFile as error:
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
        if module.endswith("_pb2.py") and (file := embedded_descriptor(module, archive.read(module))):
            release.add(file, module, None if file.name.startswith(folder) else f"only {folder} is taken")


def _add_libraries(release: WheelSchemas, archive: zipfile.ZipFile) -> None:
    # TensorFlow's own two lie nearest to the top, and the others repeat much of them.
    for library in sorted(archive.namelist(), key=lambda name: (name.count("/"), name)):
        if not libraries.FILE_NAME.fullmatch(library) or not archive.getinfo(library).file_size:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for file in libraries.scan(Path(archive.extract(library, scratch))):
                reasons = (why for pattern, why in _UNWANTED.items() if re.search(pattern, file.name))
                release.add(file, library, next(reasons, None))
