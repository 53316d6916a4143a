"""SavedModels, .meta files and frozen graphs, as a format."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from google.protobuf.message import Message

from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error, ExistsError, Remedy, UnsupportedError
from tfproto.formats import checkpoints, ops
from tfproto.formats._finding import _listing, _message_classes
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._layout import FINGERPRINT, INDEX, MODEL_FILES, VARIABLES, model_around
from tfproto.formats._finding._listing import File
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._format import Format, Job, Summary, Writer, is_descriptor
from tfproto.formats._protocol._tensor_sets import OBJECT_GRAPH, TensorSet
from tfproto.formats.checkpoints._format import CheckpointFormat, decisions
from tfproto.formats.models import _open, _verify, _warmup
from tfproto.formats.models._exported_weights import ExportedWeights
from tfproto.formats.models._model import Model
from tfproto.pb.tensorflow import GraphDef, MetaGraphDef, SavedModel


class ModelFormat(Format):
    kind = "model"
    reads = ("message", "tensors")

    def locate(self, file: File) -> Found | None:
        asked = file.given.message if file.is_named else None
        if file.name in MODEL_FILES and not file.is_named:
            return self._claim_saved_model(file)
        if not asked and file.name.endswith(".meta") and file.name[:-5] + INDEX in file.listing.files:
            return file.claim(self.kind, MetaGraphDef)
        cls = _message_classes.class_of(file) if asked in (None, *_message_classes.MODELS) else None
        if cls in _message_classes.MODELS and asked in (None, cls):
            return file.claim(self.kind, cls)
        is_reserved = file.name in MODEL_FILES and asked in (None, SavedModel)
        return file.claim(self.kind, SavedModel) if is_reserved else None

    def _claim_saved_model(self, file: File) -> Found:
        listing, (folder, prefix) = file.listing, VARIABLES.split("/")
        if file.name != next(name for name in MODEL_FILES if name in listing.files):
            return file.claim(self.kind, SavedModel)
        beside = listing.folders[folder].wanted if folder in listing.folders else []
        variables = [each for each in beside if each.name.startswith((prefix + INDEX, prefix + ".data-"))]
        own = [each for each in variables if not _listing.is_companion(each.name)]
        return file.claim(self.kind, SavedModel, [file, *own], listing.folder)

    def locate_damaged(self, file: File) -> Found | None:
        """Claim what is named as a model's file and is no protobuf, or what starts as a graph does."""
        if file.is_named and file.given.message:
            return None
        # Other programs keep text in files named .meta.
        is_meta = file.name.lower().endswith(".meta") and not _listing.is_text(file.head)
        if (is_meta and not any(file.head)) or _message_classes.is_broken_model(file, is_named_so=is_meta):
            return file.claim(self.kind, MetaGraphDef if is_meta else None)
        return file.claim(self.kind) if _message_classes.has_graph_nodes(file) else None

    def protect(self, target: Location, writer: Writer, source: Found) -> None:
        """Keep a SavedModel's graph and variables together. A checkpoint's writer has a guard of its own."""
        model, inside = model_around(target)
        if model is None or writer in CheckpointFormat.writers:
            return
        if _message_classes.class_of(_listing.named_file(model)) is not SavedModel:
            return
        if inside in MODEL_FILES and source.message is SavedModel and writer.name == _verify.FORMS[inside]:
            origin = Location(source.path)
            is_own = model.parent.resolved() in (origin.resolved(), origin.parent.resolved())
            if is_own or not (model.parent / VARIABLES).parent.exists():
                return
        is_asset = inside.startswith("assets/") and target.exists()
        if is_asset or inside.startswith((*MODEL_FILES, VARIABLES, FINGERPRINT, _warmup.FILE)):
            raise ExistsError("this file belongs to a SavedModel, which might no longer load", path=target)

    def shadowed(self, target: Location, writer: Writer, job: Job) -> list[Location]:
        binary, text = MODEL_FILES
        return [file for file in [target.with_name(text)] if target.name == binary and file.is_file()]

    def items(self, found: Found, job: Job) -> Iterator[Any]:
        return iter([self.message(found, job)])

    def message(self, found: Found, job: Job) -> Message:
        return graphs(found)[0].proto

    def check_conversion(self, found: Found, target: Location, writer: Writer, job: Job) -> None:
        """A model's message is only its graph, so writing that to one file leaves its variables behind."""
        if (
            writer.takes != "message"
            or found.message is GraphDef
            or not _is_meant_whole(found, target, writer)
        ):
            return
        with (
            graphs(found)[0] as model,
            suppress(FileNotFoundError),
        ):  # A graph may come without its checkpoint.
            if not _has_variables(model):
                return
            remedies = [Remedy("freeze", True, "for one self-contained graph")]
            advice = f"to read the graph alone, convert {Location(model.path)} to text"
            job.lose(
                "every variable of the model", f"left out, since none is in its graph ({advice})", *remedies
            )

    def tensors(self, found: Found, job: Job) -> TensorSet:
        model = graphs(found, job.tags)[0]
        if job.tensor and any(node.name == job.tensor and node.op == "Const" for node in model.graph.node):
            return TensorSet(model.constants([job.tensor], max_size=found.max_size))
        if job.weights:
            exported = ExportedWeights(model, found.max_size)
            for info in exported.string_constants:
                # The caller asked for weights, so this is no loss. But another runtime may need the vocabulary.
                job.notes.append(
                    f"{info.name!r} has {math.prod(info.shape):,} strings, which are no weights and stay in the graph"
                )
            return exported
        if isinstance(model.variables, checkpoints.Checkpoint) and (job.tensor or _has_variables(model)):
            return model.variables
        return TensorSet(model.constants(max_size=found.max_size))

    def describe(self, found: Found, job: Job) -> Summary:
        every = graphs(found, job.tags)
        report = {"type": type(every[0].proto).__name__, "graphs": list(map(_describe_graph, every))}
        with every[0] as model:
            return report | (decisions(model.weights()) if job.weights else {})

    def verify(self, found: Found, checking: Checking) -> None:
        if len(found.files) > 1:  # Its variables come first, since they can be read even if its graph cannot.
            with checking.caught(found.path):
                CheckpointFormat().verify(
                    replace(found, path=(Location(found.path) / VARIABLES).text), checking
                )
        is_reserved = Location(found.files[0] if found.files else found.path).name in MODEL_FILES
        try:
            every = graphs(found)
        except UnsupportedError as error:
            raise (DecodeError(error.reason, path=error.path) if is_reserved else error) from None
        checking.files[every[0].path] = None
        _verify.verify(every, found, checking)


def _has_variables(model: Model) -> bool:
    return any(key != OBJECT_GRAPH for key in model.variables)


def _is_meant_whole(found: Found, target: Location, writer: Writer) -> bool:
    """Tell whether a caller who converts a model's message would expect the result to be the whole model."""
    source = Location(found.path)
    if found.path in found.files:
        # The graph's own file was named. As text or JSON, or under a name of its own kind, it is still that file.
        keeps_its_kind = target.name in MODEL_FILES or ".meta" in target.name
        return writer.name == "binary" and not keeps_its_kind
    is_beside_variables = target.name in MODEL_FILES and target.parent.resolved() == source.resolved()
    is_for_reading = is_descriptor(target) and writer.name != "binary"
    return not (is_beside_variables or is_for_reading)


def graphs(found: Found, tags: str | None = None) -> list[Model]:
    """Return the graph that has a tag set, or with none given every graph."""
    if tags is None:
        return _open.open_all(found.path, ignore_unknown=found.ignore_unknown, max_size=found.max_size)
    return [_open.open(found.path, tags, ignore_unknown=found.ignore_unknown, max_size=found.max_size)]


def _describe_graph(model: Model) -> Summary:
    report: Summary = {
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
