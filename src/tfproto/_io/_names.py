"""What a file's name says about its format and its compression. Every writer consults this one table.

A writer never puts one format under another's name. It writes the format that the name states if it can, and
otherwise it refuses and names the call that can. A name that states nothing gets the writer's own format.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from tfproto._io._location import AnyPath, Location
from tfproto.errors import Remedy, UsageError


class FileFormat(NamedTuple):
    """A row of the table.

    Attributes:
        description: What an error calls such a file.
        extensions: Those that state the format, in lower case.
        written_by: The call that writes it, or nothing if tfproto has none.
        compressions: The compressions of a whole file that tfproto writes it with.
    """

    description: str
    extensions: tuple[str, ...]
    written_by: str = ""
    compressions: tuple[str, ...] = ()


_GZIP_ONLY = ("GZIP",)
_OF_RECORDS = ("GZIP", "ZLIB", "SNAPPY")
_TEXT_EXTENSIONS = (
    *("pbtxt", "txtpb", "textpb", "textproto", "prototxt", "pbtext", "asciipb"),
    *("config", "conf", "txt"),
)
_CONVERT = "tfproto.formats.files.convert"

FORMATS = {
    "binary": FileFormat("one binary message", ("pb", "binpb", "meta"), "tfproto.save", _GZIP_ONLY),
    "text": FileFormat("one message as text", _TEXT_EXTENSIONS, "tfproto.save", _GZIP_ONLY),
    "json": FileFormat("one message as JSON", ("json",), "tfproto.save", _GZIP_ONLY),
    "jsonl": FileFormat("JSON Lines", ("jsonl", "ndjson"), "tfproto.write_jsonl", _GZIP_ONLY),
    "delimited": FileFormat("a delimited stream", ("delimited",), "tfproto.write_delimited", _GZIP_ONLY),
    "tfrecord": FileFormat(
        "a TFRecord file",
        ("tfrecord", "tfrecords", "tfrec", "tfr", "record"),
        "tfproto.formats.records.write",
        _OF_RECORDS,
    ),
    "events": FileFormat("an event log", (), "tfproto.formats.events.Writer"),
    "checkpoint": FileFormat("a checkpoint", ("ckpt", "index"), "tfproto.formats.checkpoints.save"),
    "snapshot": FileFormat("a tf.data snapshot", (), "tfproto.formats.snapshots.save"),
    "safetensors": FileFormat("a safetensors file", ("safetensors",), _CONVERT),
    "npz": FileFormat("a NumPy archive", ("npz",), _CONVERT),
    "parquet": FileFormat("a Parquet file", ("parquet", "pq"), _CONVERT),
    # tfproto writes none of the rest, but people may expect it to.
    "npy": FileFormat("a NumPy array", ("npy",)),
    "csv": FileFormat("a CSV table", ("csv", "tsv")),
    "arrow": FileFormat("an Arrow file", ("arrow", "feather")),
    "avro": FileFormat("an Avro file", ("avro",)),
    "array_record": FileFormat("an ArrayRecord or Riegeli file", ("array_record", "arrayrecord", "riegeli")),
    "hdf5": FileFormat("an HDF5 file", ("h5", "hdf5")),
    "keras": FileFormat("a Keras model", ("keras",)),
    "tflite": FileFormat("a TFLite model", ("tflite",)),
    "onnx": FileFormat("an ONNX model", ("onnx",)),
    "pytorch": FileFormat("a PyTorch file", ("pt", "pth")),
    "gguf": FileFormat("a GGUF model", ("gguf",)),
    "pickle": FileFormat("a Python pickle", ("pkl", "pickle")),
    "yaml": FileFormat("a YAML file", ("yaml", "yml")),
    "archive": FileFormat("an archive", ("zip", "tar", "tgz")),
}
_BY_EXTENSION = {extension: name for name, row in FORMATS.items() for extension in row.extensions}

_COMPRESSIONS = {
    **{"gz": "GZIP", "gzip": "GZIP", "zz": "ZLIB", "zlib": "ZLIB", "deflate": "ZLIB", "snappy": "SNAPPY"},
    **{"bz2": "BZIP2", "xz": "XZ", "zst": "ZSTD", "zstd": "ZSTD", "lz4": "LZ4"},
}

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
"""The names of the file that makes a folder a SavedModel."""

# A shard's number or a step may follow the extension, as in train.tfrecord-00000-of-00004 and model.ckpt-1000.
_EXTENSION = r"\.([a-z][a-z0-9_]*?)(?:[-_.][0-9]+(?:-of-[0-9]+)?)?$"
_RECORD_SHARD = r"_tfrecords?-[0-9]+(?:-of-[0-9]+)?$"
_CHECKPOINT_DATA = r"\.data-[0-9]{5,}-of-[0-9]{5,}$"
_CHECKPOINT_STATE = "checkpoint"


def _split(path: AnyPath) -> tuple[str, str | None]:
    """Return a file's name, in lower case and without the extension of a compression, and that compression."""
    name = (path if isinstance(path, Location) else Location(path)).name.lower()
    stem, dot, extension = name.rpartition(".")
    if dot and extension in _COMPRESSIONS:
        return stem, _COMPRESSIONS[extension]
    return name, None


def compression_of(path: AnyPath) -> str | None:
    """Return the compression that a name states, such as "GZIP" for `a.pb.gz`, or None."""
    return _split(path)[1]


def format_of(path: AnyPath) -> str | None:
    """Return the key in `FORMATS` of the format that a name states, or None if it states nothing."""
    return _format_named(_split(path)[0])


@functools.lru_cache(256)
def _format_named(name: str) -> str | None:
    if name == _CHECKPOINT_STATE:
        return "text"
    if re.search(_CHECKPOINT_DATA, name):
        return "checkpoint"
    if re.search(_RECORD_SHARD, name):
        return "tfrecord"
    match = re.search(_EXTENSION, name)
    stated = _BY_EXTENSION.get(match[1]) if match else None
    # A log's name ends with a host's, which may look like an extension. Exports of it keep the start of its name.
    if "tfevents" in name and stated not in ("text", "json", "jsonl", "csv", "parquet", "tfrecord"):
        return "events"
    return stated


def suits(path: AnyPath, format: str) -> bool:
    """Tell whether a file of some format may have this name, leaving compression aside."""
    stated, name = format_of(path), _split(path)[0]
    if stated is None or stated == format:
        return True
    if stated == "events":  # A log is a TFRecord file of Events.
        return format == "tfrecord"
    if name == _CHECKPOINT_STATE:  # As a checkpoint's prefix, it is not the name of a file.
        return format == "checkpoint"
    # People use .pb for any file of binary messages, however they are framed.
    return name.endswith(".pb") and name not in MODEL_FILES and format in ("delimited", "tfrecord")


def format_to_write(path: AnyPath, *formats: str, remedies: Iterable[Remedy] = ()) -> str:
    """Check the name that a writer was given, and return the format to write under it.

    A writer that has a `format=` or `to=` argument calls this only when that is not given.

    Args:
        path: The target.
        formats: The keys in `FORMATS` of what the writer can write. The first is its own.
        remedies: The writer's arguments that override the name, for the error.

    Raises:
        UsageError: The name states another format, or a compression that this format is not written with.
    """
    stated = format_of(path)
    if stated in formats:
        chosen: str | None = stated
    else:
        chosen = next((format for format in formats if suits(path, format)), None)
    if chosen is None:
        assert stated is not None  # Every format suits a name that states nothing.
        raise UsageError(_refusal(stated, formats[0]), path=Location(path), remedies=remedies)

    compression, row = compression_of(path), FORMATS[chosen]
    if compression and compression not in row.compressions:
        advice = "end the name in .gz instead" if row.compressions else "leave that ending out"
        reason = (
            f"the name means {compression} compression, which tfproto does not write for {row.description}"
        )
        raise UsageError(f"{reason}; {advice}", path=Location(path))
    return chosen


def _refusal(stated: str, own: str) -> str:
    named, written = FORMATS[stated], FORMATS[own]
    reason = f"the name means {named.description}, but this call writes {written.description}"
    rename = "choose another name"
    if written.extensions:
        rename += f", such as one that ends in .{written.extensions[0]}"
    if named.written_by:
        return f"{reason}; use {named.written_by}, or {rename}"
    return f"{reason}; {rename}"
