"""The last accepted state of protos/: where each file came from, its hash, and what it declared."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from tfproto.codegen._protoc import proto_files

NAME = "lock.json"
LOCAL = "local"
"""The source of a file that was written in protos/."""
COPIED = "copied"
"""The source of a file that was taken as it is from a folder."""
_ACCEPTED = "accepted.binpb"

_NOTICE_START = """\
The .proto files in this folder hold the schemas (names, numbers and types) of TensorFlow,
TensorFlow Serving and TensorBoard, including those that TensorFlow takes from XLA and TSL.

Copyright The TensorFlow Authors and The OpenXLA Authors.
Licensed under the Apache License, Version 2.0: http://www.apache.org/licenses/LICENSE-2.0"""
_NOTICE_COPIED = """\
These were copied as they are from a folder of source files. Their text and their comments are
their authors', under the copyright and licence of the project that they came from:"""
_NOTICE_NOT_COPIED = "{} are not the authors' source text, and the comments in them are tfproto's own."
_NOTICE_RELEASES = (
    "tfproto's build_protos.py rendered these from the compiled descriptors in a release's wheel:"
)
_NOTICE_EDITIONS = (
    "Those that use protobuf editions there are rewritten as proto2 or proto3, and marked in lock.json."
)
_NOTICE_REPOSITORIES = """\
These are in no wheel. They were written out with the names, numbers and types that the
files of the same paths have in a project's source:"""
_NOTICE_LOCAL = "These were added to this folder by hand, and are from no release:"
_NOTICE_END = """\
lock.json names the source of each file, and the module or library that it was found in.
tfproto is not affiliated with TensorFlow or Google."""


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass
class Lock:
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each has the `distribution` and `version` of a wheel, or else a `repository`."""
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each file's `sha256` and `source`: a key of `sources`, LOCAL or COPIED. A wheel's files have `found_in`."""
    spare_comments: dict[str, str] = field(default_factory=dict)
    """Comments on what the present releases lack, by full name, kept for a release that has it again."""

    @classmethod
    def read(cls, protos: Path) -> "Lock":
        path = protos / NAME
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls()

    def write(self, protos: Path) -> None:
        """Write the lock, and the NOTICE that follows from it."""
        (protos / NAME).write_bytes(json.dumps(asdict(self), indent=1, sort_keys=True).encode() + b"\n")
        (protos / "NOTICE").write_bytes(self._notice().encode())

    def differences(self, protos: Path) -> list[str]:
        """Describe each way in which a folder departs from this lock."""
        present = proto_files(protos)
        found = [f"protos/{name} is missing" for name in sorted(self.files.keys() - present)]
        for name in present:
            if name not in self.files:
                found.append(f"protos/{name} is not in the lock")
            elif file_hash(protos / name) != self.files[name]["sha256"]:
                found.append(f"protos/{name} differs from the lock")
        return found

    def _files_from(self, source: str) -> list[str]:
        return sorted(name for name, entry in self.files.items() if entry["source"] == source)

    def _notice(self) -> str:
        releases, repositories = [], []
        for key, source in sorted(self.sources.items()):
            names = self._files_from(key)
            if "repository" in source:
                repositories += [source["repository"], *(f"    {name}" for name in names)]
                continue
            terms = ", under its own copyright and licence" if key.startswith("wheel:") else ""
            releases.append(f"{source['distribution']} {source['version']}{terms}")
            places = Counter(
                "Python modules" if self.files[name]["found_in"].endswith(".py") else "C++ libraries"
                for name in names
            )
            releases += [f"    {count} from its {place}" for place, count in places.most_common()]

        copied = self._files_from(COPIED)
        paragraphs = [
            _NOTICE_START,
            *_section(_NOTICE_COPIED, copied),
            _NOTICE_NOT_COPIED.format("The others" if copied else "They"),
            *_section(_NOTICE_RELEASES, releases),
            _NOTICE_EDITIONS,
            *_section(_NOTICE_REPOSITORIES, repositories),
            *_section(_NOTICE_LOCAL, self._files_from(LOCAL)),
            _NOTICE_END,
        ]
        return "\n\n".join(paragraphs) + "\n"


def _section(heading: str, lines: list[str]) -> list[str]:
    """Return the paragraphs of a list in the NOTICE, or none if the list is empty."""
    return [heading, "\n".join(f"    {line}" for line in lines)] if lines else []


def read_accepted(protos: Path) -> list[FileDescriptorProto]:
    """Return the schemas as they were when the lock was written, whatever has been edited since."""
    path = protos / _ACCEPTED
    return list(FileDescriptorSet.FromString(path.read_bytes()).file) if path.exists() else []


def write_accepted(protos: Path, files: list[FileDescriptorProto]) -> None:
    ordered = sorted(files, key=lambda file: file.name)
    (protos / _ACCEPTED).write_bytes(FileDescriptorSet(file=ordered).SerializeToString(deterministic=True))
