"""Summarise what a path holds, and read it whatever its kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from tfproto._io._location import AnyPath, Location
from tfproto.errors import Error, UsageError
from tfproto.formats import events
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._arrays._info import TensorInfo
from tfproto.formats._finding._datasets import some_of
from tfproto.formats._finding._found import Found, places
from tfproto.formats._protocol._format import Format, Job
from tfproto.formats._protocol._progress import Meter, Progress, size_of
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.events import _format as logs
from tfproto.formats.events import _media_files
from tfproto.formats.files import _contents
from tfproto.formats.files._formats import BY_KIND, FOLDER
from tfproto.formats.files._identify import identify, resolved
from tfproto.formats.models import Model
from tfproto.formats.models import _format as models


def format_of(found: Found) -> Format:
    if found.kind == FOLDER:
        for each in found.contents:
            if each.faults and not each.kind:  # It may be the one thing that the caller meant.
                raise each.faults[0]
        things = some_of(str(Location(each.path)) for each in found.contents if each.kind)
        raise UsageError(f"it holds several things; name one thing in it: {things}", path=found.path)
    return BY_KIND[found.kind or ""]


def describe(
    path: AnyPath | Found, *, tags: str | None = None, weights: bool = False, progress: Progress | None = None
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
        weights: Add "weights": for each tensor of a checkpoint or model, what it is taken for, and why.
        progress: Called with the bytes read so far and their total.

    Raises:
        UnrecognisedError: As for `identify`.
        DecodeError: Something that the summary needs is damaged.
    """
    found = path if isinstance(path, Found) else identify(path)
    is_folder = Location(found.path).is_folder()
    if found.faults and (is_folder or found.contents):
        # A listing shows the gap, where a count would be that of a short dataset.
        found = replace(found, kind=FOLDER)
    found = resolved(replace(found, faults=()) if found.kind else found)
    report: dict[str, Any] = {"path": found.path, "kind": str(found.kind)}
    if found.kind != FOLDER:
        report |= format_of(found).describe(
            found, Job(Meter(progress, places(found)), tags=tags, weights=weights)
        )
    if weights and "weights" not in report:
        raise UsageError("only a checkpoint or a model tells its weights from the rest", path=found.path)
    report["path"] = str(Location(report["path"]))
    if is_folder or found.kind == FOLDER:
        contents = found.contents or _contents.Contents(replace(found, kind=None, message=None)).all
        report["contents"] = [_entry(each, found.path if is_folder else None) for each in contents]
        saved = (each["path"] for each in report["contents"] if each["type"] == "tensorflow.SavedModel")
        report["versions"] = sorted(int(name) for name in saved if name.isdecimal())
    return report


def _entry(found: Found, folder: str | None) -> dict[str, Any]:
    return {
        "path": Location(found.path).relative_to(Location(folder)) if folder else str(Location(found.path)),
        "kind": found.kind and str(found.kind),
        "type": found.message and found.message.DESCRIPTOR.full_name,
        "files": len(found.files),
        "bytes": size_of(places(found)),
        "note": "; ".join(each.reason if isinstance(each, Error) else str(each) for each in found.faults)
        or found.note,
    }


def read(path: AnyPath | Found, *, split: str | None = None) -> Iterator[Any]:
    """Iterate over a file's messages, a snapshot's elements, or a Parquet file's rows as dicts.

        >>> from tfproto.formats import examples, files, records
        >>> records.write("memory://read/data", [examples.from_dict({"x": 1})])
        1
        >>> [list(example.features.feature) for example in files.read("memory://read/data")]
        [['x']]

    Args:
        path: What `identify` takes or returns. A model is one message.
        split: The split or slice of a TFDS folder, whose stored Examples are given.

    Raises:
        UsageError: It holds tensors or several things, or messages of a class that is not known.
        DecodeError: It is damaged.
    """
    found = resolved(path)
    if split is not None and "split" not in format_of(found).options:
        raise UsageError(f"it holds {found.kind}, and so has no splits", path=found.path)
    return format_of(found).items(found, Job(options={"split": split}))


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
    found = resolved(path)
    return format_of(found).tensors(found, Job(tags=tags, weights=weights))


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
    with format_of(found).tensors(found, Job(tags=tags, tensor=name)) as tensors:
        name = tensors.stored_name(name)
        if name not in tensors:
            why = f": {tensors.left_out[name]}" if name in tensors.left_out else ""
            raise UsageError(f"no tensor {name!r}{why}", path=found.path)
        return tensors.info(name), tensors.rows(name, rows)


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
    return models.graphs(resolved(path), tags)


def write_media(
    logdir: AnyPath | Found,
    folder: AnyPath,
    *,
    limit: int | None = None,
    force: bool = False,
    purged: bool = False,
    strict: bool = True,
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
        purged: As for `events.media`.
        strict: Likewise.

    Raises:
        FileExistsError: One of the names is taken. After this or any other error, nothing has been written.
    """
    found = resolved(logdir) if isinstance(logdir, Found) else identify(logdir, kind=logs.EventFormat.kind)
    media = events.media(found.path, purged=purged, strict=strict, max_size=found.max_size)
    return _media_files.write(islice(media, limit), Location(folder), force)
