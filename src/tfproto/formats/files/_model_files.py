"""SavedModels, .meta files and frozen graphs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error, TruncatedError
from tfproto.formats import _layout, _recognise, checkpoints, models, ops
from tfproto.formats._arrays import _shapes
from tfproto.formats.files import _checkpoint_files
from tfproto.formats.files._checking import Checking
from tfproto.formats.files._found import Found, Kind, UsageError
from tfproto.formats.files._meter import Meter
from tfproto.formats.files._probe import Probe
from tfproto.formats.files._tensor_sets import InMemory, Selection, Stored, TensorSet
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, OpList, SavedModel

_FIRST_TAGS = (b"\x08\x01", b"\x0a", b"\x12", b"\x18", b"\x22")


def recognise(probe: Probe) -> Found | None:
    """An OpList is told here too, since it is ruled in or out by the same parsing."""
    given = probe.given.message
    if given not in (None, *_recognise.MODELS) and not probe.is_listed:
        return None
    cls = _recognise.class_by_start(Location(probe.path), probe.head) or _class_by_parsing(probe)
    if given in _recognise.MODELS and cls is not given and not probe.is_listed:
        return None
    return probe.holds(Kind.MESSAGE if cls is OpList else Kind.MODEL, cls) if cls else None


def _class_by_parsing(probe: Probe) -> type[Message] | None:
    classes = [*_recognise.MODELS, OpList]
    if _recognise.format_and_class(Location(probe.path), probe.head, classes)[1] is None and (
        _recognise.is_text(probe.head) or not probe.head.startswith(_FIRST_TAGS)
    ):
        return None
    given = probe.given
    with suppress(DecodeError):
        loaded = _recognise.load_any(
            Location(probe.path), classes, ignore_unknown=given.ignore_unknown, max_size=given.max_size
        )
        if loaded is not None and _recognise.is_plausible(loaded):
            return type(loaded)
    return None


def recognise_damaged(probe: Probe) -> Found | None:
    if probe.name in _layout.MODEL_FILES:
        return probe.holds(Kind.MODEL, SavedModel)
    if probe.given.message is not None and not probe.is_listed:
        return None
    # Other programs keep text in files named .meta.
    if probe.name.lower().endswith(".meta") and not _recognise.is_text(probe.head):
        stem = probe.name[: -len(".meta")]
        if not any(probe.head) or b"\x12\x05Const" in probe.head or stem + _layout.INDEX in probe.neighbours:
            return probe.holds(Kind.MODEL, MetaGraphDef)
    if probe.name.lower().endswith(".pbtxt"):
        cls = _recognise.format_and_class(Location(probe.path), probe.head, _recognise.MODELS)[1]
        if cls and not probe.is_listed:
            return probe.holds(Kind.MODEL, cls)
    return (
        probe.holds(Kind.MODEL)
        if _recognise.is_broken_graph(Location(probe.path), probe.head, probe.given.max_size)
        else None
    )


def place_of(file: str) -> str:
    """Return the path under which a model is listed: a SavedModel's is its folder."""
    is_saved_model = Location(file).name in _layout.MODEL_FILES and _recognise.graph_file(
        Location(Location(file).parent.text)
    ) == Location(file)
    return (Location(file).parent.text or ".") if is_saved_model else file


def graphs(found: Found, tags: str | None = None) -> list[models.Model]:
    """Return the graph that has a tag set, or with none given every graph."""
    if tags is None:
        return models.open_all(found.path, ignore_unknown=found.ignore_unknown, max_size=found.max_size)
    try:
        return [models.open(found.path, tags, ignore_unknown=found.ignore_unknown, max_size=found.max_size)]
    except ValueError as error:
        if "no tag set" not in str(error):
            raise
        raise UsageError(str(error)) from None


def whole_message(found: Found) -> Message:
    return graphs(found)[0].proto


def tensors(found: Found, selection: Selection) -> TensorSet:
    model = graphs(found, selection.tags)[0]
    if any(node.name == selection.name and node.op == "Const" for node in model.graph.node):
        return InMemory(model.constants([selection.name or ""], max_size=found.max_size))
    checkpoint = model.variables if isinstance(model.variables, checkpoints.Checkpoint) else None
    if selection.weights:
        chosen = Stored(model.weights(), checkpoint)
        for name, info in model.constants_left_out().items():
            size = info.dtype + _shapes.spell(info.shape)
            chosen.left_out[name] = f"it is a constant of the graph ({size}), and not a weight"
        return chosen
    return (
        Stored(checkpoint, checkpoint) if checkpoint else InMemory(model.constants(max_size=found.max_size))
    )


def describe(found: Found, meter: Meter, tags: str | None) -> dict[str, Any]:
    every = graphs(found, tags)
    return {"type": type(every[0].proto).__name__, "graphs": list(map(_describe_graph, every))}


def _describe_graph(model: models.Model) -> dict[str, Any]:
    report: dict[str, Any] = {
        "tags": model.tags,
        "tensorflow_version": (model.meta_graph or MetaGraphDef()).meta_info_def.tensorflow_version,
        "producer": model.graph.versions.producer,
        "parameters": None,
        "nodes": len(model.graph.node),
        "functions": len(model.graph.library.function),
        "signatures": {key: asdict(signature) for key, signature in model.signatures.items()},
        "ops": ops.used(model),
    }
    with model, suppress(Error, OSError):  # A graph can be shown without its variables.
        report["parameters"] = model.weights().parameter_count
    if isinstance(model.proto, GraphDef):
        report["inputs"] = {name: asdict(spec) for name, spec in model.inputs.items()}
        report["outputs"] = {name: asdict(spec) for name, spec in model.outputs.items()}
    return report


def verify(found: Found, checking: Checking) -> None:
    if len(found.files) > 1:  # Its variables come first, since they can be read even if its graph cannot.
        with checking.caught(found.path):
            _checkpoint_files.verify(
                replace(found, path=(Location(found.path) / _layout.VARIABLES).text), checking
            )
    every = graphs(found)
    checking.files[every[0].path] = None
    for model in every:
        with checking.caught(model.path), model:
            _verify_graph(model, found, checking)


def _verify_graph(model: models.Model, found: Found, checking: Checking) -> None:
    with checking.caught(model.path):
        constants = model.constants(max_size=found.max_size)
        if isinstance(model.proto, GraphDef):  # Beside variables, an infinite constant is usually a bound.
            checking.read_tensors(InMemory(constants), model.path)
    # Under any other name a graph stands alone, and a .meta file is complete without a checkpoint.
    name = Location(model.path).name
    is_saved_model = name in _layout.MODEL_FILES
    prefix = Location(model.path).with_name(name.removesuffix(".meta")).text
    if not is_saved_model and (prefix == model.path or not _checkpoint_files.files_at(prefix)):
        return
    if is_saved_model and model.meta_graph:
        for asset in model.meta_graph.asset_file_def:
            file = (Location(Location(model.path).parent.text) / "assets" / asset.filename.lstrip("/")).text
            if not Location(file).exists():
                checking.fault(TruncatedError("this asset of the model is missing", path=file))
    if isinstance(model.variables, checkpoints.Checkpoint):
        _checkpoint_files.read_through(model.variables, checking)
    if is_saved_model:
        for key in model.missing_variables():
            checking.fault(
                DecodeError(f"the graph restores {key!r}, which its variables lack", path=model.path)
            )
