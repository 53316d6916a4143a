"""Update protos/ from wheels or folders, all or nothing."""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from tfproto.codegen import BuildError, _editions, _generate, _protoc, _schema
from tools import changes, wheels
from tools.lock import COPIED, LOCAL, Lock, file_hash, read_accepted, write_accepted
from tools.options import CustomOptions
from tools.render import render


def vendor(root: Path, sources: Iterable[tuple[str | None, str]]) -> list[str]:
    """Update protos/, and return a line for each change since the last accepted state, and for what is left out.

    Args:
        root: The checkout.
        sources: Pairs of a key of `wheels.PROJECTS`, or None for any project, and a version or
            the path of a wheel or folder. A wheel replaces the files of its own project, and
            a folder is laid over whatever is there.
    """
    protos = root / "protos"
    # Beside protos/, so that the result can be renamed into place.
    with tempfile.TemporaryDirectory(prefix=".protos-", dir=root) as scratch:
        staged = Path(scratch, "new")
        shutil.copytree(protos, staged)
        accepted = read_accepted(staged)
        update = _Update(staged)
        for project, source in sources:
            if not Path(source).is_dir():
                update.add_release(_schemas_from(project, source))
            elif not Path(source).samefile(protos):
                update.add_folder(Path(source))
        compiled = update.finish()
        _generate.sources(staged, compiled)  # What the generator cannot bind stops the update here.
        _swap(staged, protos, Path(scratch, "old"))
    left_out = [f"left out {', '.join(sorted(names))}: {why}" for why, names in update.left_out.items()]
    return changes.report(accepted, read_accepted(protos)) + update.notes + left_out


class _Update:
    """A copy of protos/ that is being changed."""

    def __init__(self, folder: Path) -> None:
        self.notes: list[str] = []
        self.left_out: defaultdict[str, list[str]] = defaultdict(list)
        self._folder = folder
        self._lock = Lock.read(folder)
        is_empty = not _protoc.proto_files(folder)
        self._before = _protoc.Compiled([], {}) if is_empty else _protoc.compile_folder(folder)
        self._comments = self._lock.spare_comments | self._our_comments(self._before)
        self._to_render: dict[str, FileDescriptorProto] = {}
        accepted = {file.name: file for file in read_accepted(folder)}
        self._edited = {file.name for file in self._before.files if file != accepted.get(file.name, file)}

    def add_release(self, release: wheels.WheelSchemas) -> None:
        files = self._lock.files
        for name in [name for name, entry in files.items() if entry["source"] == release.source]:
            self._remove(name)
        self._lock.sources[release.source] = {
            "distribution": release.distribution,
            "version": release.version,
        }
        for name, why in release.left_out.items():
            self.left_out[why].append(name)
        for name, file in release.files.items():
            # Many projects bundle their own copies of TensorFlow's schemas.
            if (name in files or (self._folder / name).exists()) and release.source not in wheels.PROJECTS:
                self.notes.append(f"kept protos/{name}, and left out the copy in {release.distribution}")
                continue
            self._remove(name)
            self._to_render[name] = file
            files[name] = {"source": release.source, "found_in": release.found_in[name]}
            if file.syntax == "editions":
                files[name]["lowered"] = "from an edition"

    def add_folder(self, folder: Path) -> None:
        names = _protoc.proto_files(folder)
        if not names:
            raise BuildError(f"no .proto files in {folder}")
        for name in names:
            if self._lock.files.get(name, {}).get("sha256") != file_hash(folder / name):
                self._remove(name)
                self._lock.files[name] = {"source": COPIED}
            self._write(name, (folder / name).read_bytes())

    def finish(self) -> _protoc.Compiled:
        """Write the wheels' files, check the whole, and accept it."""
        self._lower()
        self._keep_used_messages()
        options = CustomOptions([*self._before.files, *self._to_render.values()])
        for name, file in self._to_render.items():
            self._write(name, render(options.resolved(file), self._comments).encode())
        compiled = _protoc.compile_folder(self._folder)
        ours = [file for file in compiled.files if (self._folder / file.name).exists()]
        for file in ours:
            original = self._to_render.get(file.name)
            if original and options.resolved(file) != options.resolved(original):
                raise BuildError(f"{file.name} does not compile back to the descriptor in its wheel")

        lock = self._lock
        lock.files = {
            file.name: lock.files.get(file.name, {"source": LOCAL})
            | {"sha256": file_hash(self._folder / file.name)}
            for file in ours
        }
        for name in self._edited:
            if name in lock.files:
                lock.files[name]["edited"] = "by hand, so it differs from its source"
        in_use = {entry["source"] for entry in lock.files.values()}
        lock.sources = {key: source for key, source in lock.sources.items() if key in in_use}
        in_place = self._our_comments(compiled)
        lock.spare_comments = {name: text for name, text in self._comments.items() if name not in in_place}
        lock.write(self._folder)
        write_accepted(self._folder, ours)
        return compiled

    def _our_comments(self, compiled: _protoc.Compiled) -> dict[str, str]:
        """Return the comments by full name, but not those of a copied file, which are its authors' and stay in it."""
        comments = {}
        for file in compiled.files:
            if self._lock.files.get(file.name, {}).get("source") == COPIED:
                continue
            for _, name, _ in _schema.declarations(file, file.package):
                if compiled.comments.get(name, "").strip():
                    comments[name] = compiled.comments[name]
        return comments

    def _lower(self) -> None:
        """Rewrite the files that use editions, and leave out those that cannot be had."""
        closed = _editions.closed_enums(({f.name: f for f in self._before.files} | self._to_render).values())
        for file in list(self._to_render.values()):
            try:
                _editions.lower(file, closed)
            except _editions.NeedsEditions as reason:
                self._leave_out(file.name, f"protobuf 4.25 could not load it, because {reason}")
            except BuildError as error:
                self._leave_out(file.name, str(error))
        while lacking := next(self._missing_imports(), None):
            name, imported = lacking
            why = f"{name} imports {imported}, which is not in protos/; add the wheel or folder that has it"
            self._leave_out(name, why)

    def _keep_used_messages(self) -> None:
        """Carry over each message that a release lacks and a file that stays has a field of."""
        used = {
            field.type_name: file.name
            for file in self._before.files
            if file.name not in self._to_render and (self._folder / file.name).exists()
            for _, message in _schema.messages(file)
            for field in message.field
        }
        present = {name for file in self._to_render.values() for name, _ in _schema.messages(file)}
        for old in (file for file in self._before.files if file.name in self._to_render):
            for message in old.message_type:
                name = _schema.qualify(old.package, message.name)
                if f".{name}" in used and name not in present:
                    self._to_render[old.name].message_type.append(message)
                    self.notes.append(f"kept message {name}, which the release lacks, for {used[f'.{name}']}")

    def _missing_imports(self) -> Iterator[tuple[str, str]]:
        for file in self._to_render.values():
            for name in file.dependency:
                present = name in self._to_render or (self._folder / name).exists()
                if not present and not name.startswith("google/protobuf/"):
                    yield file.name, name

    def _leave_out(self, name: str, why: str) -> None:
        """Do without a file that only C++ has. One that the wheel offers to Python stops the update."""
        if self._lock.files[name]["found_in"].endswith(".py"):
            raise BuildError(why)
        self.left_out[why].append(name)
        self._remove(name)

    def _remove(self, name: str) -> None:
        if name in self._edited or "edited" in self._lock.files.get(name, {}):
            self.notes.append(f"discarded the edits to protos/{name}")
        self._edited.discard(name)
        self._lock.files.pop(name, None)
        self._to_render.pop(name, None)
        (self._folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # It stops at the first folder that is not empty.
            os.removedirs((self._folder / name).parent)

    def _write(self, name: str, data: bytes) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(data)


def _schemas_from(project: str | None, source: str) -> wheels.WheelSchemas:
    if Path(source).is_file():
        release = wheels.read(Path(source))
        if project not in (None, release.source):
            raise BuildError(f"{source} is a wheel of {release.distribution}; give it without --{project}")
        return release
    if not re.fullmatch(r"\d+(\.\w+)+", source) or source.endswith(".whl"):
        raise BuildError(f"{source} is not a version, a wheel or a folder")
    if project is None:
        raise BuildError(f"say what {source} is a version of, as in --tensorflow {source}")
    distribution = wheels.PROJECTS[project].distribution_of(source)
    with tempfile.TemporaryDirectory() as folder:
        return wheels.read(wheels.download(distribution, source, Path(folder)))


def _swap(new: Path, target: Path, old: Path) -> None:
    try:
        target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
