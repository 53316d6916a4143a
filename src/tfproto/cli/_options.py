"""The arguments that several commands share."""

import os
import pkgutil
import re
import sys
from typing import Annotated

import typer
from google.protobuf.message import Message

from tfproto.errors import UsageError

_PREFIXES = "kmgt"
_SIZE = re.compile(rf"(\d+(?:\.\d+)?) ?(?:([{_PREFIXES}])(i?))?b?", re.IGNORECASE)

DEFAULT_MAX_SIZE = 2**31 - 1

# The help lists these without importing the formats. A test holds them equal to `files.Kind` and `files.targets()`.
KINDS = (
    "model",
    "checkpoint",
    "snapshot",
    "tfds",
    "events",
    "records",
    "safetensors",
    "npz",
    "parquet",
    "delimited",
    "jsonl",
    "message",
    "folder",
)
TARGETS = (
    "binary",
    "text",
    "json",
    "v2",
    "v1",
    "safetensors",
    "npz",
    "tfrecord",
    "delimited",
    "jsonl",
    "parquet",
)


def _parse_size(size: object) -> int:
    match = _SIZE.fullmatch(str(size))
    if not match:
        raise typer.BadParameter("give a number of bytes, or a size such as 64MB or 1GiB")
    power = _PREFIXES.index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def message_class(name: str | None) -> type[Message] | str | None:
    """Import the class of `module:Message`. Any other name is one of TensorFlow's, which the library looks up."""
    if name is None or ":" not in name:
        return name
    sys.path.append(os.getcwd())  # As for `python -m tfproto`, but after what is installed.
    try:
        cls = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"cannot import {name}: {error}") from None
    if not (isinstance(cls, type) and issubclass(cls, Message)):
        raise UsageError(f"{name} is not a message class")
    return cls


WHERE = "A file, folder, checkpoint prefix, pattern or URL. - is standard input."

Path = Annotated[str, typer.Argument(help=WHERE)]
Paths = Annotated[list[str], typer.Argument(help=WHERE)]
Type = Annotated[
    str | None,
    typer.Option(
        "--type",
        metavar="MESSAGE",
        help="The message in bare protobuf or JSON Lines: OpDef, or your module:Message.",
    ),
]
As = Annotated[
    str | None, typer.Option("--as", metavar="KIND", help=f"What the path holds: {', '.join(KINDS)}.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Tags = Annotated[str | None, typer.Option(metavar="A,B", help="One tag set of a SavedModel.")]
Split = Annotated[str | None, typer.Option(help="A split of a TFDS folder, or a slice such as train[:10%].")]
Weights = Annotated[
    bool, typer.Option("--weights", help="Take only the weights, under the model's own names.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace what is already there.")]
IgnoreUnknown = Annotated[
    bool, typer.Option("--ignore-unknown", help="Skip fields that the schema lacks, in text and JSON.")
]
MaxSize = Annotated[
    int,
    typer.Option(
        parser=_parse_size,
        metavar="SIZE",
        show_default=False,
        help="The most bytes in one message or record, such as 64MB. By default 2GiB, which is protobuf's limit.",
    ),
]
