"""Update protos/ from wheels or folders, all or nothing."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import BuildError, _generate, _protoc
from tfproto_codegen import changes, wheels
from tfproto_codegen.lock import Lock, file_hash
from tfproto_codegen.render import render

_NOTICE = """\
The .proto files in this folder hold the schemas (names, numbers and types) of TensorFlow
and TensorFlow Serving, including those that TensorFlow takes from XLA and TSL.

Copyright The TensorFlow Authors and The OpenXLA Authors.
Licensed under the Apache License, Version 2.0: http://www.apache.org/licenses/LICENSE-2.0

They are not the authors' source text. tfproto's build_protos.py rendered them from the
compiled descriptors in these releases:

{releases}

lock.json names the source of each file. tfproto is not affiliated with TensorFlow or Google.
"""


def vendor(root: Path, sources: Iterable[tuple[str, str]]) -> list[str]:
    """Update protos/, and return a line for each change to the schemas.

    Args:
        root: The checkout.
        sources: Pairs of a distribution and a version of it, or of anything and the path of a
            wheel or folder. A wheel replaces the files of its project; a folder is laid over them.
    """
    protos = root / "protos"
    # Beside protos/, so that the result can be renamed into place.
    with tempfile.TemporaryDirectory(prefix=".protos-", dir=root) as scratch:
        staged = Path(scratch, "new")
        if protos.exists():
            shutil.copytree(protos, staged)
        staged.mkdir(exist_ok=True)
        old = _protoc.compile_folder(protos).files if _protoc.proto_files(staged) else []
        lock = Lock.read(staged)
        expected: dict[str, FileDescriptorProto] = {}
        for distribution, source in sources:
            if Path(source).is_dir():
                for name in _add_folder(Path(source), staged, lock):
                    expected.pop(name, None)
            else:
                release = _release(distribution, source)
                _add_release(release, staged, lock)
                expected |= release.files

        compiled = _protoc.compile_folder(staged)
        for file in compiled.files:
            if file != expected.get(file.name, file):
                raise BuildError(
                    f"{file.name} does not compile back to the descriptor that it was rendered from"
                )
        _generate.sources(root, compiled)  # A name clash stops the update here.

        lock.files = {name: entry for name, entry in lock.files.items() if (staged / name).exists()}
        lock.write(staged)
        releases = sorted(f"    {s['distribution']} {s['version']}" for s in lock.sources.values())
        (staged / "NOTICE").write_bytes(_NOTICE.format(releases="\n".join(releases)).encode())
        _swap(staged, protos, Path(scratch, "old"))
    return changes.describe(old, compiled.files)


def _release(distribution: str, source: str) -> wheels.Release:
    if Path(source).is_file():
        return wheels.read(Path(source))
    if not re.fullmatch(r"\d+(\.\w+)+", source) or source.endswith(".whl"):
        raise BuildError(f"{source} is not a version, a wheel or a folder")
    with tempfile.TemporaryDirectory() as folder:
        return wheels.read(wheels.download(distribution, source, Path(folder)))


def _add_release(release: wheels.Release, staged: Path, lock: Lock) -> None:
    source = "serving" if "serving" in release.distribution else "tensorflow"
    for name, entry in lock.files.items():
        if entry["source"] == source:
            (staged / name).unlink(missing_ok=True)
    lock.sources[source] = {"distribution": release.distribution, "version": release.version}
    for name, file in release.files.items():
        _write(staged / name, render(file).encode())
        lock.files[name] = {"source": source, "sha256": file_hash(staged / name)}


def _add_folder(folder: Path, staged: Path, lock: Lock) -> list[str]:
    found = _protoc.proto_files(folder)
    if not found:
        raise BuildError(f"no .proto files in {folder}")
    for name in found:
        _write(staged / name, (folder / name).read_bytes())
        sha256 = file_hash(staged / name)
        if lock.files.get(name, {}).get("sha256") != sha256:
            lock.files[name] = {"source": "local", "sha256": sha256}
    return found


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _swap(new: Path, target: Path, old: Path) -> None:
    try:
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
