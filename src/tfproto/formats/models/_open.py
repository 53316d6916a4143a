"""Find a model's file, and choose one of its graphs."""

from __future__ import annotations

from collections.abc import Iterable

from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, Error, Remedy, UnsupportedError, UsageError
from tfproto.formats._finding import _listing, _message_classes, _other_kinds
from tfproto.formats._finding._layout import graph_file
from tfproto.formats._recordio import _other_formats
from tfproto.formats.models._model import Model
from tfproto.pb.tensorflow import MetaGraphDef, SavedModel


def open(
    path: AnyPath,
    tags: str | Iterable[str] | None = None,
    *,
    ignore_unknown: bool = False,
    max_size: int = MAX_SIZE,
) -> Model:
    """Open a model, in binary, text or JSON form. Its content tells what it is.

    >>> import tfproto
    >>> from tfproto.formats import models
    >>> graph = tfproto.GraphDef(node=[{"name": "x", "op": "Placeholder"}])
    >>> tfproto.save(graph, "memory://open/graph.pb")
    >>> list(models.open("memory://open/graph.pb").inputs)
    ['x']

    Args:
        path: A SavedModel's folder or file, a MetaGraphDef, or a GraphDef. It may be a URL.
        tags: The exact tag set of the graph to use, as a list or "serve,gpu". Needed if there are several.
        ignore_unknown: Skip fields in text that the schema lacks.
        max_size: The most bytes that the file may have.

    Raises:
        FileNotFoundError: There is no such file, or the folder has no SavedModel.
        DecodeError: The file is not a model, or is damaged.
        UnsupportedError: The file is in another format, such as TFLite or HDF5.
        UsageError: `tags` does not choose one graph. The error lists the tag sets.
    """
    found = open_all(path, ignore_unknown=ignore_unknown, max_size=max_size)
    if tags is None:
        if len(found) == 1:
            return found[0]
        problem = "has several tag sets"
    else:
        wanted = {tag.strip() for tag in tags.split(",")} - {""} if isinstance(tags, str) else set(tags)
        for model in found:
            if set(model.tags) == wanted:
                return model
        problem = f"has no tag set {sorted(wanted)}"
    choices = ", ".join(str(model.tags) for model in found)
    raise UsageError(
        f"it {problem}", path=found[0].path, remedies=[Remedy("tags", ..., f"with one of {choices}")]
    )


def open_all(path: AnyPath, *, ignore_unknown: bool = False, max_size: int = MAX_SIZE) -> list[Model]:
    """Return a Model for each tag set.

    >>> import tfproto
    >>> from tfproto.formats import models
    >>> graphs = [{"meta_info_def": {"tags": [tag]}, "graph_def": {}} for tag in ("serve", "train")]
    >>> tfproto.save(tfproto.SavedModel(meta_graphs=graphs), "memory://open/two/saved_model.pb")
    >>> [model.tags for model in models.open_all("memory://open/two")]
    [['serve'], ['train']]

    Args:
        path: Anything that `open` takes.
        ignore_unknown: Skip fields in text that the schema lacks.
        max_size: The most bytes that the file may have.

    Raises:
        FileNotFoundError: There is no such file, or the folder has no SavedModel.
        DecodeError: The file is not a model, or is damaged.
        UnsupportedError: The file is in another format, such as TFLite or HDF5.
    """
    place = Location(path)
    with _other_kinds.explained(place, _other_kinds.MODEL):
        try:
            return _load(place, ignore_unknown, max_size)
        except (OSError, Error) as error:
            # A web server cannot be asked what is a folder. For one it gives a page, a refusal or nothing.
            file = _file_within(place, error)
    return _load(file, ignore_unknown, max_size)


def _load(path: Location, ignore_unknown: bool, max_size: int) -> list[Model]:
    proto = _message_classes.load_any(
        path, _message_classes.MODELS, ignore_unknown=ignore_unknown, max_size=max_size
    )
    if isinstance(proto, SavedModel):
        if proto.meta_graphs:
            return [Model(path.text, proto, meta_graph) for meta_graph in proto.meta_graphs]
    elif proto is not None:
        return [Model(path.text, proto, proto if isinstance(proto, MetaGraphDef) else None)]
    if other := _other_formats.of_file(_listing.named_file(path).head):
        raise UnsupportedError(f"this is {other}, not a SavedModel, MetaGraphDef or GraphDef", path=path)
    raise DecodeError("not a SavedModel, MetaGraphDef or GraphDef, or else one that is damaged", path=path)


def _file_within(path: Location, error: Exception) -> Location:
    """Return the file of the SavedModel at a path that gave an error as a file, or raise what says most."""
    try:
        if file := graph_file(path):
            return file
    except OSError as refusal:
        raise (refusal if isinstance(error, FileNotFoundError) else error) from None
    if not path.is_folder():
        raise error
    versions = [name for name in path.names() if graph_file(path / name)]
    hint = f" (there are models in its folders {', '.join(versions)})" if versions else ""
    raise path.not_found(f"No saved_model.pb or saved_model.pbtxt{hint} in") from None
