"""`tfproto cat`: print contents."""

from __future__ import annotations

import base64
import csv
import dataclasses
import json
import re
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from google.protobuf.message import Message

import tfproto
from tfproto.cli._kinds import Kind, Source
from tfproto.cli._terminal import csv_text, printable, say, to_json
from tfproto.formats import checkpoints, events, records, snapshots
from tfproto.formats._shared import _dtypes, _shapes
from tfproto.formats._shared._dtypes import Array
from tfproto.formats.tensors import Ragged

_NOT_PLAIN_ASCII = re.compile(r"[^\n -~]")


def messages(source: Source, as_json: bool, limit: int | None) -> None:
    found: Iterable[Any]
    if source.kind is Kind.SNAPSHOT:
        for element in islice(snapshots.open(source.path), limit):
            print(to_json(_plain(element)))
        return
    if source.kind is Kind.RECORDS:
        if source.cls is None and next(records.read(source.path), None) is None:
            return
        found = records.read(source.path, source.known_class())
    elif source.kind is Kind.DELIMITED:
        found = tfproto.read_delimited(source.path, source.known_class())
    elif source.kind is Kind.EVENTS:
        found = events.read(source.path)
    elif source.kind in (Kind.MESSAGE, Kind.MODEL):
        found = [source.message()]
    else:
        raise ValueError(f"{source.path}: name a tensor to print; `tfproto show` lists them")
    for index, message in enumerate(islice(found, limit)):
        if as_json:
            print(message.to_json(indent=None))
        else:
            heading = "" if isinstance(found, list) else f"# {index}\n"
            sys.stdout.write(heading + _NOT_PLAIN_ASCII.sub(_escaped, message.to_text()))


def _escaped(match: re.Match[str]) -> str:
    """Escape a control character the way the text format does, so that the output still parses."""
    return match[0] if match[0].isprintable() else "".join(f"\\{byte:03o}" for byte in match[0].encode())


def scalars(source: Source, limit: int | None) -> None:
    if source.kind is not Kind.EVENTS:
        raise ValueError(f"--csv is for event logs, and {source.path} holds {source.kind.value}")
    columns = events.scalars(source.path)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for run, tag, *numbers in zip(*(column[:limit].tolist() for column in columns.values()), strict=True):
        writer.writerow([csv_text(run), csv_text(tag), *numbers])


def tensor(source: Source, name: str, as_json: bool, limit: int | None, tags: str | None) -> None:
    """Print a checkpoint's tensor, or a model's constant or variable."""
    holder: Any
    if source.kind is Kind.MODEL:
        model = source.models(tags)[0]
        is_constant = any(node.name == name and node.op == "Const" for node in model.graph.node)
        holder = model.constants([name]) if is_constant or not model.variables else model.variables
    elif source.kind is Kind.CHECKPOINT:
        holder = checkpoints.open(source.path)
    else:
        raise ValueError(
            f"a tensor's name is for checkpoints and models, and {source.path} holds {source.kind.value}"
        )
    if isinstance(holder, checkpoints.Checkpoint):
        if name not in holder and holder.object_graph:
            name = holder.object_graph.get(name, name)
        shape = holder.info(name).shape
        array = holder.read(name, slice(limit) if shape else ...)
    else:
        shape = holder[name].shape
        array = holder[name][slice(limit) if shape else ...]
    dtype = _dtypes.of_numpy(array.dtype).name
    if as_json:
        return print(to_json({"name": name, "dtype": dtype, "shape": shape, "values": _plain(array)}))
    say(f"{name}: {dtype}{_shapes.spell(shape)}")
    for line in np.array2string(_widened(array), threshold=sys.maxsize, floatmode="unique").split("\n"):
        print(printable(line))


def _widened(array: Array) -> Array:
    """NumPy prints and lists the types of ml_dtypes poorly."""
    dtype = _dtypes.of_numpy(array.dtype)
    return array.astype(np.int8 if dtype.is_integer else np.float32) if dtype.is_narrow else array


def _plain(value: Any) -> Any:
    """Return a value as JSON's types. Bytes that are not UTF-8 become {"b64": ...}, as in TensorFlow Serving."""
    if isinstance(value, np.ndarray):
        items = _widened(value).tolist()
        return _plain(items) if value.dtype.kind in "Oc" else items
    if isinstance(value, Ragged):
        return _plain(Ragged(value.splits, _widened(value.values)).to_list())
    if isinstance(value, Message):
        return json.loads(value.to_json())  # type: ignore[attr-defined]
    if isinstance(value, dict) or dataclasses.is_dataclass(value):
        return {
            key: _plain(item) for key, item in (value if isinstance(value, dict) else vars(value)).items()
        }
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return text if text.encode() == value else {"b64": base64.b64encode(value).decode()}
    return [value.real, value.imag] if isinstance(value, complex) else value
