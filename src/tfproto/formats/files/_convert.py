"""Write what one path holds in another format."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from google.protobuf.message import Message

import tfproto
from tfproto._facade import _message_files
from tfproto._io import _files
from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE, _unknown, _varint
from tfproto.errors import UnsupportedError, require_extra
from tfproto.formats import _layout, _recognise, checkpoints, examples, records
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._recordio import _compression, _datasets
from tfproto.formats.files import _checkpoint_files, _npz, _parquet, _record_files, _safetensors
from tfproto.formats.files._found import Found, Kind, LossWarning, UsageError, exists_error, passed_over
from tfproto.formats.files._identify import identify, resolved, spooled
from tfproto.formats.files._kinds import ROWS, TENSOR_FORMATS
from tfproto.formats.files._meter import Meter, Progress
from tfproto.formats.files._tensor_sets import Selection, TensorSet, is_partial

_CHECKPOINTS = ("v1", "v2")
_COMPRESSIONS = {".gz": "GZIP", ".zz": "ZLIB"}
_EXTENSION = re.compile(r"\.[a-z]\w*$")
_DESCRIPTOR = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)|/proc/self/fd/\d+")


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        path: The file, or a checkpoint's prefix.
        format: One of `targets()`.
        count: How many tensors, records, rows or messages it has.
        compression: That of a TFRecord file, or None.
        lost: A sentence about each thing that was left out or changed.
    """

    path: str
    format: str
    count: int
    compression: str | None
    lost: list[str]


class _Losses(list[str]):
    def __init__(self, strict: bool) -> None:
        self._strict = strict

    def add(self, what: str, how: str) -> None:
        if self._strict:
            raise UnsupportedError(f"{what} would be {how}; nothing was written")
        self.append(f"{what} was {how}")


def convert(
    source: AnyPath | Found,
    target: AnyPath,
    *,
    to: str | None = None,
    compression: str | None = None,
    weights: bool = False,
    force: bool = False,
    strict: bool = False,
    tags: str | None = None,
    kind: Kind | str | None = None,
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

    Whatever the target cannot hold is named in a `LossWarning`, and in the result.

    Args:
        source: What `identify` takes or returns.
        target: A file, or a checkpoint's prefix.
        to: One of `targets()`. By default the target's name tells.
        compression: For TFRecord: "none", "gzip", "zlib" or "snappy". By default, .gz and .zz tell.
        weights: Write only a checkpoint's or model's weights, under the model's own names.
        force: Replace or shadow what is at the target.
        strict: Write nothing, and raise, unless everything is carried over.
        tags: The tag set of the graph whose tensors are written. By default it is the first.
        kind: As for `identify`.
        message: As for `identify`.
        ignore_unknown: As for `identify`.
        max_size: As for `identify`.
        progress: Called with the bytes read so far and their total.

    Raises:
        UsageError: The source does not convert to that format.
        FileExistsError: Something is at the target, and `force` is not set.
        UnsupportedError: There is no tensor to write, or `strict` is set and something would be lost.
        DecodeError: The source is damaged.
    """
    if not isinstance(source, Found):
        source = identify(
            source, kind=kind, message=message, ignore_unknown=ignore_unknown, max_size=max_size
        )
    found, path = resolved(source), Location(target).text
    row, format = ROWS[found.kind], _format_for(found, path, to, weights)
    compression = _compression_for(path, format, compression)
    if format in _CHECKPOINTS:
        path = Location(path).with_name(Location(path).name.removesuffix(_layout.INDEX)).text
    _check_target(path, format, force)
    meter, losses, count = Meter(progress, found.files), _Losses(strict), 1
    for file, reason in passed_over(found).items():
        losses.add(file, f"left out ({reason})")
    for column in _partition_columns(found):
        losses.add(f"column {column!r}", "left out, since it is only in the names of folders")
    with meter.section(found.files):
        if row.tensors and format in TENSOR_FORMATS:
            with row.tensors(found, Selection(weights, tags)) as tensors:
                count = _write_tensors(found, tensors, path, format, losses, meter)
        elif row.message:
            _write_message(row.message(found), path, format, losses)
        elif row.table:
            count = _write_examples(found, row.table(found, meter), path, compression, losses)
        elif format == "parquet":
            count = _write_table(found, path, meter)
        elif row.payloads:
            count = _write_stream(row.payloads(found, meter), path, format, compression)
    for loss in losses:
        warnings.warn(loss, LossWarning, stacklevel=2)
    return Conversion(path, format, count, compression, list(losses))


def _format_for(found: Found, path: str, to: str | None, weights: bool) -> str:
    if found.kind is Kind.FOLDER:
        raise UsageError("it holds several things; name one of them to convert", path=found.path)
    possible = [each for each in ROWS[found.kind].targets if each in TENSOR_FORMATS or not weights]
    if weights and not possible:
        raise UsageError(f"it holds {found.kind}, and so has no weights", path=found.path)
    format = to or _format_by_name(path, possible)
    if format is None or format not in possible:
        advice = f"converts to=: {', '.join(possible)}" if possible else "does not convert"
        raise UsageError(f"it holds {found.kind}, which {advice}", path=found.path)
    return format


def _format_by_name(path: str, possible: list[str]) -> str | None:
    """Return the format that a name asks for, or None if its extension means one that we do not write."""
    name, extension = Location(path).name.lower(), _extension(path)
    if extension in (".safetensors", ".npz", ".parquet"):
        return extension[1:]
    if _message_files.format_of(path) != "binary":
        return _message_files.format_of(path)
    may_be_records = "tfrecord" in name or _datasets.is_shard_name(Location(path))
    if _datasets.has_record_name(Location(path)) or (may_be_records and "tfrecord" in possible):
        return "tfrecord"
    if extension in (".ckpt", _layout.INDEX) or re.search(r"\.ckpt-\d+$", name):
        return "v2"
    return (
        next(iter(possible), None)
        if extension in ("", ".pb", ".binpb", ".bin", ".meta", ".delimited")
        else None
    )


def _extension(path: str) -> str:
    match = _EXTENSION.search(Location(path).name.lower())
    return match[0] if match else ""


def _compression_for(path: str, format: str, given: str | None) -> str | None:
    if format != "tfrecord":
        if given:
            raise UsageError("compression= is for TFRecord files")
        return None
    try:
        return _compression.checked_name(given or _COMPRESSIONS.get(_extension(path)))
    except ValueError as error:
        raise UsageError(str(error)) from None


def _check_target(path: str, format: str, force: bool) -> None:
    if Location(path).is_folder() or not Location(path).name:
        raise UsageError("this is a folder; name a file or a prefix within it", path=path)
    if _DESCRIPTOR.fullmatch(path):
        if format in _CHECKPOINTS:
            raise UsageError(
                "a checkpoint needs a prefix, and cannot go to a stream; pass to= another format"
            )
        return
    if format in _CHECKPOINTS and "-?????-of-" in Location(path).name:
        raise UsageError("this is a pattern of V1 shards; name a prefix", path=path)
    if force:
        return
    taken = [path] if Location(path).is_file() else []
    # A reader that is given the prefix would find the new file or index first.
    under_prefix = _checkpoint_files.files_at(path)
    if format in _CHECKPOINTS:
        taken += under_prefix
    elif not _datasets.shard_set(Location(path)):
        taken += [file for file in under_prefix if _recognise.is_table(Location(file))]
    binary, text = _layout.MODEL_FILES
    if Location(path).name == binary and Location(shadowed := Location(path).with_name(text).text).is_file():
        taken.append(shadowed)
    if taken:
        raise exists_error(taken[0])


def _partition_columns(found: Found) -> list[str]:
    """Spark takes a column out of the files when it deals rows among folders such as `year=2020`."""
    if found.kind not in (Kind.RECORDS, Kind.PARQUET):
        return []
    folders = {
        part
        for file in found.files
        for part in Location(file).relative_to(Location(found.path)).split("/")[:-1]
    }
    return sorted({folder.partition("=")[0] for folder in folders if _datasets.is_partition(folder)})


def _write_message(message: Message, path: str, format: Any, losses: _Losses) -> None:
    if format != "binary":
        parts = (message, *_unknown.descendants(message))
        fields = {
            f"{part.DESCRIPTOR.full_name}.{each.field_number}" for part in parts for each in _unknown.of(part)
        }
        for name in sorted(fields):
            losses.add(repr(name), f"left out, since {format} cannot hold a field that the schema lacks")
    tfproto.save(message, path, format=format)


def _write_stream(payloads: Iterable[bytes], path: str, format: str, compression: str | None) -> int:
    if format == "tfrecord":
        return records.write(path, payloads, compression=compression)
    count = 0
    with _files.atomic_write(Location(path)) as file:
        for payload in payloads:
            file.write(_varint.encode(len(payload)) + payload)
            count += 1
    return count


def _write_table(found: Found, path: str, meter: Meter) -> int:
    require_extra("arrow", "pyarrow")
    if found.message is not tfproto.Example:
        raise UsageError(
            "only Examples convert to Parquet; if these are Examples, pass message=Example", path=found.path
        )
    found = replace(
        found, files=tuple(file if Location(file).is_file() else spooled(file) for file in found.files)
    )
    _record_files.require_only_features(found)
    with _files.atomic_write(Location(path)) as file:
        return _parquet.write(file, examples.read_arrow(found.files, max_size=found.max_size), meter)


def _write_examples(
    found: Found, batches: Iterator[Any], path: str, compression: str | None, losses: _Losses
) -> int:
    def watched() -> Iterator[Any]:
        rounded = set()
        for batch in batches:
            for column in batch.schema:
                if re.search(r"(^|: )double", str(column.type)) and column.name not in rounded:
                    rounded.add(column.name)
                    losses.add(
                        f"column {column.name!r}", "rounded to float32, since an Example has no float64"
                    )
            yield batch

    try:
        return examples.write(path, watched(), compression=compression)
    except (TypeError, ValueError) as error:
        if not str(error).startswith("column "):
            raise
        raise UnsupportedError(f"{error}; nothing was written", path=found.path) from None


def _write_tensors(
    found: Found, tensors: TensorSet, path: str, format: str, losses: _Losses, meter: Meter
) -> int:
    for name, why in tensors.left_out.items():
        losses.add(repr(name), f"left out, since {why}")
    names = _carried(tensors, format, losses)
    if not names:
        detail = f" that {format} can hold: {losses[0]}" if losses else ""
        raise UnsupportedError(f"it has no tensors{detail}; nothing was written", path=found.path)
    if tensors.metadata and format != "safetensors":
        losses.add(
            f"the metadata ({', '.join(tensors.metadata)})", f"left out, since {format} has no place for it"
        )
    if format in _CHECKPOINTS:
        checkpoints.save(path, _one_by_one(tensors, names, meter), version=int(format[1]))
    else:
        with _files.atomic_write(Location(path)) as file:
            (_npz if format == "npz" else _safetensors).write(file, tensors, names, meter)
    return len(names)


def _one_by_one(tensors: TensorSet, names: Iterable[str], meter: Meter) -> Iterator[tuple[str, Array]]:
    for name in names:
        yield name, tensors[name]
        meter.add(tensors.info(name).nbytes or 0)


def _carried(tensors: TensorSet, format: str, losses: _Losses) -> dict[str, str]:
    """Return the name that each tensor gets in a format, for those that it can hold, and note all that is lost."""
    names: dict[str, str] = {}
    for name in tensors:
        info, new_name = tensors.info(name), _npz.member_name(name) if format == "npz" else name
        why = _why_not_carried(tensors, name, format)
        if not why and new_name != name and new_name in tensors:
            why = "its name is unsafe"
        if why:
            losses.add(repr(name), f"left out, since {why}")
            continue
        names[name] = new_name
        if new_name != name:
            losses.add(
                repr(name), f"written as {new_name!r}, since its name leads out of the archive's folder"
            )
        if info.slices:
            losses.add(
                repr(name), f"written whole, and is no longer partitioned into {len(info.slices):,} slices"
            )
        if info.dtype.startswith("q") and format not in _CHECKPOINTS:
            losses.add(repr(name), f"written as plain {info.dtype[1:]}, since {format} has no {info.dtype}")
    return names


def _why_not_carried(tensors: TensorSet, name: str, format: str) -> str | None:
    if is_partial(tensors.info(name)):
        return "the checkpoint has only one slice of it"
    dtype = _dtypes.BY_NAME[tensors.info(name).dtype]
    is_unicode = name.encode(errors="ignore").decode() == name
    holds_dtype, holds_name = {
        "v2": (True, name[:1] not in ("", "\0")),
        "v1": (dtype.name in _layout.V1_DTYPES, name[:1] not in ("", "\0") and is_unicode),
        "safetensors": (
            dtype.name.removeprefix("q") in _safetensors.CODES,
            name != _safetensors.METADATA and is_unicode,
        ),
        "npz": (
            dtype is _dtypes.STRING or (dtype.is_numeric and not dtype.is_narrow),
            "\0" not in name and is_unicode,
        ),
    }[format]
    if not (holds_dtype and holds_name):
        return f"{format} cannot hold {'its name' if holds_dtype else dtype.name}"
    return _npz.why_not_strings(tensors[name]) if format == "npz" and dtype is _dtypes.STRING else None
