"""The lock of protos/: which release each file came from, and its hash."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfproto.codegen._protoc import proto_files

NAME = "lock.json"


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@dataclass
class Lock:
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """`tensorflow` and `serving`, each with its `distribution` and `version`."""
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each file's `sha256` and `source`, which is a key of `sources` or `local`."""

    @classmethod
    def read(cls, protos: Path) -> "Lock":
        path = protos / NAME
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls()

    def write(self, protos: Path) -> None:
        (protos / NAME).write_bytes(json.dumps(asdict(self), indent=1, sort_keys=True).encode() + b"\n")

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
