"""Checkpoints of both versions, and their state files, as a format."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error, Remedy, UsageError
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding import _listing, _shard_names
from tfproto.formats._finding._found import Found, places, with_files
from tfproto.formats._finding._layout import DATA_SUFFIX, INDEX, STATE, V1_DTYPES, V1_SHARD
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Contents, Format, Job, Summary, Writer, is_descriptor
from tfproto.formats._protocol._tensor_formats import is_unicode, listing, writable_tensors
from tfproto.formats._protocol._tensor_sets import TensorSet, read_each
from tfproto.formats.checkpoints._checkpoint import Checkpoint
from tfproto.formats.checkpoints._editing._save import write_checkpoint
from tfproto.formats.checkpoints._objects import _model_graphs
from tfproto.formats.checkpoints._objects._recorded_roles import WEIGHT
from tfproto.formats.checkpoints._objects._weights import Weights
from tfproto.formats.checkpoints._storage import _locate
from tfproto.pb.tensorflow import MetaGraphDef

_PREFIX = re.compile(r"\.ckpt(?:-\d+)*(?:-of-\d+)?$")
# A table that has lost its footer still starts with the empty key, under which lies its header.
_TABLE_START = re.compile(
    rb"\0\0[\x80-\xff]{0,4}[\x01-\x7f](?:\x08.{1,5}\x1a|\x0a.{1,5}[\x0a\x12])", re.DOTALL
)


def _write(version: int, tensors: TensorSet, prefix: Location, job: Job) -> int:
    def cannot_hold(name: str, info: TensorInfo) -> str | None:
        if version == 1 and info.dtype not in V1_DTYPES:
            return info.dtype
        if name[:1] in ("", "\0") or (version == 1 and not is_unicode(name)):
            return "its name"
        return None

    has_slices = version == 2
    infos = writable_tensors(
        tensors, job, f"v{version}", cannot_hold, has_quantized=True, has_slices=has_slices
    )

    def one_by_one() -> Iterator[tuple[str, Array]]:
        for name, array in read_each(tensors, infos):
            yield name, array
            del array  # Before the next one is read.
            job.meter.add(infos[name].nbytes or 0)

    partitions = {name: info for name, info in infos.items() if info.slices and has_slices}
    write_checkpoint(prefix, one_by_one(), version, None, partitions, strict=job.strict)
    return len(infos)


def _prefix(target: Location) -> Location:
    if is_descriptor(target):
        remedy = Remedy("to", purpose="for another format")
        raise UsageError("a checkpoint needs a prefix, and cannot go to a stream", remedies=[remedy])
    return _locate.prefix_to_write(target)


class CheckpointFormat(Format):
    kind = _locate.KIND
    reads = ("tensors",)
    writers = tuple(
        Writer(
            f"v{version}",
            "tensors",
            functools.partial(_write, version),
            "tensor",
            place=_prefix,
            named_as="checkpoint",
        )
        for version in (2, 1)
    )

    def locate(self, file: File) -> Found | None:
        if file.name != STATE or b"model_checkpoint_path" not in file.head:
            return _locate.claim(file)
        if file.is_named and file.given.message:
            return None
        with suppress(Error, OSError):  # It is listed with the checkpoint that it names.
            prefix = _locate.from_state(file.place)
            if prefix and prefix.parent.relative_to(file.place.parent) == ".":
                named = file.listing.grouped(_locate.prefix_name)[prefix.name]
                return file.claim(self.kind, None, [*named, file], file.place.with_name(prefix.name))
        return file.claim(self.kind)

    def locate_damaged(self, file: File) -> Found | None:
        if file.name == STATE:
            fits = not file.head or any(map(DATA_SUFFIX.search, file.listing.files))
        elif file.name.endswith(INDEX):
            # Other tools keep an index beside each record file, under that file's name.
            is_alone = not any(file.head) and file.name.removesuffix(INDEX) not in file.listing.files
            fits = is_alone or bool(_TABLE_START.match(file.head))
        else:
            fits = bool(
                DATA_SUFFIX.search(file.name) or _PREFIX.search(file.name) or _TABLE_START.match(file.head)
            )
            fits = fits and not (file.is_named and file.given.message)
        return _locate.claim_all(file) if fits else None

    def choose(self, contents: Contents) -> Found | None:
        saved = self.among(contents.near)
        current = [found for found in saved if any(file.name == STATE for file in places(found))]
        # A checkpoint's pattern, such as model.ckpt-9*, also matches its .meta file.
        others = [found for found in contents.near if found.kind and not found.path.endswith(".meta")]
        if contents.is_folder and (current or len(saved) == 1):
            return replace((current or saved)[0], path=contents.given.path)
        if not contents.is_folder and len(saved) == 1 == len(others):
            return saved[0]
        return None

    def named(self, file: File) -> Found:
        return _locate.claim_all(file)

    def at_prefix(self, given: Found) -> Found | None:
        if not (files := files_at(Location(given.path))):  # It may be on a server that lists no folders.
            try:
                _locate.locate(Location(given.path))
            except FileNotFoundError:
                return None
        return with_files(given, files, kind=self.kind, message=None)

    def shadowed(self, target: Location, writer: Writer, job: Job) -> list[Location]:
        """A reader that is given the prefix would find the new file or index first."""
        if writer in self.writers:
            return files_at(target)
        under_prefix = [] if _shard_names.pattern_of(target.name) else files_at(target)
        return [file for file in under_prefix if _locate.is_table(_listing.named_file(file))]

    def tensors(self, found: Found, job: Job) -> TensorSet:
        checkpoint = Checkpoint(found.path, max_size=found.max_size)
        return checkpoint.weights() if job.weights else checkpoint

    def describe(self, found: Found, job: Job) -> Summary:
        with Checkpoint(found.path, max_size=found.max_size) as checkpoint:
            report = {
                "path": checkpoint.prefix,
                "version": checkpoint.version,
                "tensors": listing(checkpoint),
                "parameters": None,
            }
            # The index can be listed without the object graph, which is in a data file.
            with suppress(Error, OSError):
                report["parameters"] = checkpoint.weights().parameter_count
            return report | (decisions(checkpoint.weights()) if job.weights else {})

    def verify(self, found: Found, checking: Checking) -> None:
        with Checkpoint(found.path, max_size=found.max_size) as checkpoint:
            read_through(checkpoint, checking)
            own = {file.name for file in _files_of(checkpoint)}
        stale = (file for file in places(found) if DATA_SUFFIX.search(file.name) and file.name not in own)
        checking.skipped |= {file.text: "no index names it" for file in stale}


def decisions(weights: Weights) -> Summary:
    """List every tensor with its role and the reason for that. The weights come first, under their own names."""
    rows = []
    names_and_keys = [*weights._keys.items(), *((key, key) for key in weights.left_out)]
    for name, key in names_and_keys:
        described = ""
        if key in weights._tensors:  # A bare graph's variables are listed too, and have no values.
            info = weights._tensors.info(key)
            described = info.dtype + _shapes.spell(info.shape)
        role = weights.left_out.get(key, WEIGHT)
        rows.append(
            {"name": name, "key": key, "type": described, "role": role, "reason": weights.reasons[key]}
        )
    return {"weights": rows, "parameters": weights.parameter_count}


def files_at(prefix: Location) -> list[Location]:
    """Return the files of any checkpoint that has a prefix, whether or not they make up a whole one."""
    own = re.compile(re.escape(V1_SHARD.sub("", prefix.name)) + r"(\.index|(\.data)?-\d{5,}-of-\d{5,})?")
    return [file for file in prefix.parent.children() if own.fullmatch(file.name) and file.is_file()]


def read_through(
    checkpoint: Checkpoint, checking: Checking, meta_graphs: Sequence[MetaGraphDef] = ()
) -> None:
    """Read every tensor, unless that was done, and check that TensorFlow can restore them into the graphs."""
    prefix = checkpoint.prefix
    if Location(prefix).absolute() not in checking.prefixes:
        checking.prefixes.add(Location(prefix).absolute())
        checking.files |= dict.fromkeys(file.text for file in _files_of(checkpoint) if file.is_file())
        checking.read_tensors(checkpoint, prefix)
    with checking.caught(prefix):
        stored = {key: checkpoint.info(key) for key in checkpoint}
        for problem in _model_graphs.restore_problems(meta_graphs, stored, checkpoint.object_graph):
            checking.fault(DecodeError(problem, path=prefix))


def _files_of(checkpoint: Checkpoint) -> list[Location]:
    """Return the files that a checkpoint reads. An earlier save may have left others under its prefix."""
    return [checkpoint._place.with_name(path.name) for path in checkpoint._store.paths()]
