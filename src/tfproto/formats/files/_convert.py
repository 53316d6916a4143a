"""Write what one path holds in another format."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from google.protobuf.message import Message

from tfproto._io import _names
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error, ExistsError, LossWarning, Remedy, UsageError
from tfproto.formats._finding._found import Found, places
from tfproto.formats._protocol._format import Format, Job, Writer, is_descriptor
from tfproto.formats._protocol._progress import Meter, Progress
from tfproto.formats.files._formats import FORMATS, writers_for
from tfproto.formats.files._freezing import Frozen
from tfproto.formats.files._identify import identify, resolved
from tfproto.formats.files._inspect import format_of


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        path: The file, or a checkpoint's prefix.
        format: One of `targets()`.
        count: How many tensors, records, rows or messages it has.
        compression: That of a TFRecord file, or None.
        lost: A sentence about each thing that was left out, or that has another form with every value kept.
        unit: What `count` counts, such as "tensor".
    """

    path: str
    format: str
    count: int
    compression: str | None
    lost: list[str]
    unit: str = field(default="", repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"path": str(Location(self.path))}  # A pickle holds no keys to the storage.


def convert(
    source: AnyPath | Found,
    target: AnyPath,
    *,
    to: str | None = None,
    compression: str | None = None,
    flat: bool = False,
    split: str | None = None,
    shards: int | None = None,
    weights: bool = False,
    freeze: bool = False,
    signature: str | None = None,
    outputs: Iterable[str] | Mapping[str, str] | None = None,
    force: bool = False,
    strict: bool = True,
    tags: str | None = None,
    kind: str | None = None,
    message: type[Message] | str | None = None,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
    progress: Progress | None = None,
) -> Conversion:
    """Convert a message, records or tensors to another format. A failure leaves the target as it was.

        >>> from tfproto.formats import checkpoints, files
        >>> prefix = checkpoints.save("memory://convert/model", {"w": [1.0, 2.0]})
        >>> written = files.convert(prefix, "memory://convert/w.safetensors")
        >>> written.format, written.count
        ('safetensors', 1)

    Args:
        source: What `identify` takes or returns.
        target: A file, or a checkpoint's prefix.
        to: One of `targets()`. By default the target's name tells.
        compression: For TFRecord: "none", "gzip", "zlib" or "snappy". By default, .gz and .zz tell.
        flat: Write Examples to Parquet as a plain table, with the features that `examples.infer` finds.
        shards: For TFRecord: write this many files, named like `target-00000-of-00004`.
        split: The split or slice of a TFDS folder.
        weights: Write only a checkpoint's or model's weights, under the model's own names. Large constants of
            a model's graph are written too, under their nodes' names.
        freeze: Write a model as one self-contained GraphDef, as `graphs.freeze` makes it.
        signature: With `freeze`, as for `graphs.freeze`.
        outputs: Likewise.
        force: Replace or shadow what is at the target.
        strict: Write nothing, and raise, unless every value is carried over. Without it, what the target
            cannot hold is named in a `LossWarning`, and in the result.
        tags: The tag set of the graph to use. By default it is the first, and for `freeze` it is "serve".
        kind: As for `identify`.
        message: As for `identify`.
        ignore_unknown: As for `identify`.
        max_size: As for `identify`.
        progress: Called with the bytes read so far and their total.

    Raises:
        UsageError: The source does not convert to that format.
        FileExistsError: Something is at the target, and `force` is not set.
        UnsupportedError: There is no tensor to write, or something would be lost.
        DecodeError: The source is damaged.
    """
    if not isinstance(source, Found):
        source = identify(
            source, kind=kind, message=message, ignore_unknown=ignore_unknown, max_size=max_size
        )
    found, place = resolved(source), Location(target)
    format = format_of(found)
    if freeze and weights:
        raise UsageError("freezing and writing only the weights do not go together")
    if freeze:
        format = Frozen(found, signature, outputs)
    elif signature is not None or outputs is not None:
        raise UsageError("a signature or outputs are only for freezing", remedies=[Remedy("freeze", True)])
    writer = _writer_for(found, format, place, to, weights)
    chosen = {"flat": flat or None, "compression": compression or None, "shards": shards, "split": split}
    options = {name: value for name, value in chosen.items() if value is not None}
    for name in options.keys() - {*format.options, *writer.options}:
        raise UsageError(f"{name} does not apply when {found.kind} are written as {writer.name}")
    job = Job(Meter(progress, places(found)), strict, tags, weights, options=options, source=found)
    place = _checked_target(place, writer, job, force)
    for each in FORMATS:
        each.protect(place, writer, found)
    try:
        format.check_conversion(found, place, writer, job)
        with job.meter.section(places(found)):
            data = getattr(format, writer.takes)(found, job)
            with closing(data) if hasattr(data, "close") else nullcontext():
                count = writer.write(data, place, job)
    except Error as error:
        raise error.at(found.path) from error.__cause__
    for loss in job.lost:
        warnings.warn(loss, LossWarning, stacklevel=2)
    lost = job.notes + job.lost
    return Conversion(place.text, writer.name, count, job.options.get("compression"), lost, writer.unit)


def _writer_for(found: Found, format: Format, target: Location, to: str | None, weights: bool) -> Writer:
    """Return the writer that `to` names, or else the one that the target's name states, or else the usual one."""
    possible = [writer for writer in writers_for(format) if writer.takes == "tensors" or not weights]
    if not possible:
        consequence = "has no weights" if weights else "does not convert"
        raise UsageError(f"it holds {found.kind}, and so {consequence}", path=found.path)

    def cannot_become(wanted: str) -> UsageError:
        remedy = Remedy("to", purpose=f"with one of: {', '.join(writer.name for writer in possible)}")
        reason = f"it holds {found.kind}, which cannot become {wanted}"
        return UsageError(reason, path=found.path, remedies=[remedy])

    if to:
        for writer in possible:
            if writer.name == to:
                return writer
        raise cannot_become(to)

    by_format: dict[str, Writer] = {}
    for writer in possible:
        by_format.setdefault(writer.named_as or writer.name, writer)
    stated = _names.format_of(target)
    if stated and not any(_names.suits(target, each) for each in by_format):
        raise cannot_become(f"{_names.FORMATS[stated].description}, as the name {target.name!r} means")
    return by_format[_names.format_to_write(target, *by_format)]


def _checked_target(target: Location, writer: Writer, job: Job, force: bool) -> Location:
    if target.is_folder() or not target.name:
        raise UsageError("this is a folder; name a file or a prefix within it", path=target)
    target = writer.place(target)
    if not (force or is_descriptor(target)):
        hidden = (file for format in FORMATS for file in format.shadowed(target, writer, job))
        if taken := target if target.is_file() else next(hidden, None):
            raise ExistsError("it exists", path=taken, remedies=[Remedy("force", True, "to replace it")])
    return target
