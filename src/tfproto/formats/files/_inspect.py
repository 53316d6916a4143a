"""Summarise what a path holds, and read it whatever its kind."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto.errors import without_secrets
from tfproto.formats import checkpoints
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.checkpoints import TensorInfo
from tfproto.formats.files import _event_files, _model_files, _walk
from tfproto.formats.files._found import Found, Kind, LossWarning, UsageError, passed_over
from tfproto.formats.files._identify import identify, resolved
from tfproto.formats.files._kinds import ROWS
from tfproto.formats.files._meter import Meter, Progress, size_of
from tfproto.formats.files._tensor_sets import Selection, Stored, TensorSet
from tfproto.formats.models import Model


def describe(
    path: AnyPath | Found, *, tags: str | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Summarise what a path holds, as the plain data that `tfproto show --json` prints.

        >>> from tfproto.formats import checkpoints, files
        >>> files.describe(checkpoints.save("memory://describe/model", {"w": [1, 2]}))["tensors"][0]["shape"]
        (2,)

    Every summary has "path" and "kind". That of a folder also lists its "contents", and its "versions" if it
    has numbered SavedModels.

    Args:
        path: What `identify` takes or returns.
        tags: One tag set of a SavedModel, such as "serve,gpu". By default all are described.
        progress: Called with the bytes read so far and their total.

    Raises:
        UnrecognisedError: As for `identify`.
        DecodeError: Something that the summary needs is damaged.
    """
    found = path if isinstance(path, Found) else identify(path)
    is_folder = Location(found.path).is_folder()
    if is_folder and found.faults:  # A listing shows the gap, where a count would be that of a short dataset.
        found = replace(found, kind=Kind.FOLDER)
    found = resolved(replace(found, faults=()) if found.kind else found)
    report: dict[str, Any] = {"path": found.path, "kind": str(found.kind)}
    report |= ROWS[found.kind].describe(found, Meter(progress, found.files), tags)
    report["path"] = without_secrets(report["path"])
    if is_folder or found.kind is Kind.FOLDER:
        contents = found.contents or _walk.under(replace(found, kind=None, message=None))
        report["contents"] = [_entry(each, found.path if is_folder else None) for each in contents]
        models = (each["path"] for each in report["contents"] if each["kind"] == Kind.MODEL)
        report["versions"] = sorted(int(name) for name in models if name.isdecimal())
    return report


def _entry(found: Found, folder: str | None) -> dict[str, Any]:
    return {
        "path": Location(found.path).relative_to(Location(folder)) if folder else without_secrets(found.path),
        "kind": found.kind and str(found.kind),
        "type": found.message and found.message.DESCRIPTOR.full_name,
        "files": len(found.files),
        "bytes": size_of(found.files),
        "note": "; ".join(getattr(fault, "reason", str(fault)) for fault in found.faults) or found.note,
    }


def read(path: AnyPath | Found) -> Iterator[Any]:
    """Iterate over a file's messages, a snapshot's elements, or a Parquet file's rows as dicts.

        >>> from tfproto.formats import examples, files, records
        >>> records.write("memory://read/data", [examples.from_dict({"x": 1})])
        1
        >>> [list(example.features.feature) for example in files.read("memory://read/data")]
        [['x']]

    Args:
        path: What `identify` takes or returns. A model is one message.

    Raises:
        UsageError: It holds tensors or several things, or messages of a class that is not known.
        DecodeError: It is damaged.
    """
    found = resolved(path)
    row = ROWS[found.kind]
    for file, reason in passed_over(found).items():
        warnings.warn(f"{file} was left out ({reason})", LossWarning, stacklevel=2)
    if row.items:
        return row.items(found)
    if row.message:
        return iter([row.message(found)])
    raise UsageError(f"name {'a tensor' if row.tensors else 'one thing in it'} to read", path=found.path)


def open_tensors(path: AnyPath | Found, *, weights: bool = False, tags: str | None = None) -> TensorSet:
    """Open the tensors of a checkpoint, a model, or a safetensors or npz file, without reading them.

        >>> from tfproto.formats import checkpoints, files
        >>> with files.open_tensors(checkpoints.save("memory://open/model", {"w": [1, 2]})) as tensors:
        ...     tensors["w"].tolist()
        [1, 2]

    Args:
        path: What `identify` takes or returns. A model gives its variables, or without any its constants.
        weights: Give only the weights of a checkpoint or model, under the model's own names.
        tags: The tag set of the graph to use. By default it is the first.

    Raises:
        UsageError: It holds something other than tensors.
    """
    return _selected(resolved(path), Selection(weights, tags))


def _selected(found: Found, selection: Selection) -> TensorSet:
    tensors = ROWS[found.kind].tensors
    if tensors is None:
        raise UsageError(f"it holds {found.kind}, and so has no tensors by name", path=found.path)
    return tensors(found, selection)


def read_tensor(
    path: AnyPath | Found, name: str, *, rows: int | None = None, tags: str | None = None
) -> tuple[TensorInfo, Array]:
    """Return one tensor's description and values.

        >>> from tfproto.formats import checkpoints, files
        >>> info, values = files.read_tensor(checkpoints.save("memory://one/model", {"w": [1, 2]}), "w", rows=1)
        >>> info.shape, values.tolist()
        ((2,), [1])

    Args:
        path: As for `open_tensors`.
        name: Its stored name, its path in the object graph, its name as a weight, or a constant of a graph.
        rows: Return only so many rows.
        tags: As for `open_tensors`.

    Raises:
        UsageError: There is no such tensor. The message suggests near names.
    """
    found = resolved(path)
    with _selected(found, Selection(False, tags, name)) as tensors:
        checkpoint = tensors.checkpoint if isinstance(tensors, Stored) else None
        if name not in tensors and checkpoint is not None:
            name = _stored_name(checkpoint, name)
        if name not in tensors:
            why = f": {tensors.left_out[name]}" if name in tensors.left_out else ""
            raise UsageError(f"no tensor {name!r}{why}", path=found.path)
        return tensors.info(name), tensors.rows(name, rows)


def _stored_name(checkpoint: checkpoints.Checkpoint, name: str) -> str:
    graph = checkpoint.object_graph
    if graph is not None and name in graph:
        name = graph[name]
    elif name in (weights := checkpoint.weights()):
        name = weights.info(name).name
    try:
        return checkpoint.info(name).name
    except KeyError as error:
        raise UsageError(error.args[0]) from None


def graphs(path: AnyPath | Found, *, tags: str | None = None) -> list[Model]:
    """Return a Model for each graph of a model, or for the one that has a tag set.

        >>> import tfproto
        >>> from tfproto.formats import files
        >>> tfproto.save(tfproto.GraphDef(node=[{"name": "a", "op": "NoOp"}]), "memory://graphs/frozen")
        >>> [len(model.graph.node) for model in files.graphs("memory://graphs/frozen")]
        [1]

    Args:
        path: What `identify` takes or returns.
        tags: A tag set, such as "serve,gpu".

    Raises:
        UsageError: No graph has that tag set.
        DecodeError: It is not a model, or is damaged.
    """
    return _model_files.graphs(resolved(path), tags)


def write_media(
    logdir: AnyPath | Found, folder: AnyPath, *, limit: int | None = None, force: bool = False
) -> list[str]:
    """Write a log's images and audio as files named RUN_TAG_STEP_INDEX, and return their paths.

        >>> from tfproto import Event
        >>> from tfproto.formats import events, files
        >>> with events.Writer("memory://media/logs") as writer:
        ...     image = {"tag": "../cat", "image": {"encoded_image_string": b"\\x89PNG\\r\\n\\x1a\\n"}}
        ...     writer.write(Event(step=3, summary={"value": [image]}))
        >>> files.write_media("memory://media/logs", "memory://media/out")
        ['memory://media/out/cat_3_0.png']

    Args:
        logdir: What `identify` takes or returns.
        folder: Where to put them. It is made if need be, and no name in the log can lead out of it.
        limit: Stop after this many.
        force: Replace files that are already there.

    Raises:
        FileExistsError: One of the names is taken. The files before it have been written.
    """
    found = resolved(logdir) if isinstance(logdir, Found) else identify(logdir, kind=Kind.EVENTS)
    return _event_files.write_media(found, Location(folder).text, limit, force)
