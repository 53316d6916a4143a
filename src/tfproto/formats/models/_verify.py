"""Check that TensorFlow would load a model."""

from __future__ import annotations

from collections.abc import Iterator

import tfproto
from tfproto import _wire
from tfproto._facade import _message_files
from tfproto._io._location import Location
from tfproto.errors import DecodeError, Error, TruncatedError
from tfproto.formats import checkpoints, ops, records
from tfproto.formats._finding import _listing, _message_classes
from tfproto.formats._finding._found import Found
from tfproto.formats._finding._layout import FINGERPRINT, INDEX, MODEL_FILES, node_name
from tfproto.formats._protocol._checking import Checking
from tfproto.formats._protocol._tensor_sets import TensorSet
from tfproto.formats.checkpoints._format import read_through
from tfproto.formats.models import _warmup
from tfproto.formats.models._model import Model
from tfproto.pb.tensorflow import AssetFileDef, CollectionDef, FingerprintDef, GraphDef, MetaGraphDef

FORMS = dict(zip(MODEL_FILES, ("binary", "text"), strict=True))
_IN_ANY_RELEASE = (
    "node_name",
    "edge",
    "inputs",
    "dtype",
    "unknown_function",
)  # A runtime may have ops of its own.


def verify(every: list[Model], found: Found, checking: Checking) -> None:
    for model in every:
        with checking.caught(model.path), model:
            _verify_graph(model, found, checking)
    if Location(every[0].path).name in MODEL_FILES:
        for fault in _faults_of_saved_model(every):
            checking.fault(fault)
        _verify_extras(every, found, checking)


def _verify_graph(model: Model, found: Found, checking: Checking) -> None:
    with checking.caught(model.path):
        constants = model.constants(max_size=found.max_size)
        if isinstance(model.proto, GraphDef):  # Beside variables, an infinite constant is usually a bound.
            checking.read_tensors(TensorSet(constants), model.path)
    # Under any other name a graph stands alone, and a .meta file is complete without a checkpoint.
    place = Location(model.path)
    is_saved_model = place.name in MODEL_FILES
    prefix = place.with_name(place.name.removesuffix(".meta"))
    if not is_saved_model and (
        prefix == place or not (prefix.with_ending(INDEX).is_file() or prefix.is_file())
    ):
        return
    if isinstance(model.variables, checkpoints.Checkpoint):
        read_through(model.variables, checking, [model.meta_graph] if model.meta_graph else [])
    elif missing := model.missing_variables():
        raise DecodeError(f"the graph restores {missing[0]!r}, and the model has no variables")


def _faults_of_saved_model(every: list[Model]) -> Iterator[Error]:
    """Yield what keeps any TensorFlow from loading a model that tfproto can read, its variables aside."""
    file = _listing.named_file(Location(every[0].path))
    form: str = _message_classes.format_and_class(file.place, file.head, _message_classes.MODELS)[0]
    form = "gzip" if file.head.startswith(b"\x1f\x8b") else form
    found, wanted = type(every[0].proto).__name__, FORMS[file.name]
    if (found, form) != ("SavedModel", wanted):
        reason = f"this is a {found} in {form}, and TensorFlow takes this name for a SavedModel in {wanted}"
        yield DecodeError(reason, path=file.place)
    for model in every:
        for reason in _reasons_not_to_load(model):
            yield DecodeError(reason, path=file.place)
        for name in _assets(model.meta_graph or MetaGraphDef()):
            asset = file.place.parent / "assets" / name.lstrip("/")
            if not asset.exists():
                yield TruncatedError("this asset of the model is missing", path=asset)


def _reasons_not_to_load(model: Model) -> Iterator[str]:
    for problem in ops.check(model):
        if problem.kind in _IN_ANY_RELEASE:
            yield f"{problem.node}: {problem.message}"

    nodes = {node.name for node in model.graph.node}
    for key, signature in model.signatures.items():
        for spec in (*signature.inputs.values(), *signature.outputs.values()):
            if node_name(spec.name) and node_name(spec.name) not in nodes:
                yield f"signature {key!r} names no node: {spec.name!r}"

    called: set[str] = set()
    for saved_object in (model.meta_graph or MetaGraphDef()).object_graph_def.nodes:
        called.update(saved_object.function.concrete_functions)
    defined = {function.signature.name for function in model.graph.library.function}
    for name in sorted(called - defined):
        yield f"an object has the function {name!r}, which the library lacks"


def _assets(meta_graph: MetaGraphDef) -> list[str]:
    if meta_graph.asset_file_def:
        return [asset.filename for asset in meta_graph.asset_file_def]
    # TensorFlow 1 lists them in a collection.
    packed = meta_graph.collection_def.get("saved_model_assets", CollectionDef()).any_list.value
    return [_wire.parse(AssetFileDef, each.value).filename for each in packed]


def _verify_extras(every: list[Model], found: Found, checking: Checking) -> None:
    folder = Location(every[0].path).parent
    if (fingerprint := folder / FINGERPRINT).is_file():
        checking.files[fingerprint.text] = None
        with checking.caught(fingerprint.text):
            if not _message_files.load(fingerprint, FingerprintDef).ListFields():
                raise DecodeError("this is not a model's fingerprint")
    if (warmup := folder / _warmup.FILE).is_file():
        checking.files[warmup.text] = None
        meta_graphs = [model.meta_graph for model in every if model.meta_graph]
        with checking.caught(warmup.text):  # Serving reads no compressed file.
            logs = records.read(warmup, tfproto.PredictionLog, compression=None, max_size=found.max_size)
            for index, log in enumerate(logs):
                if reason := _warmup.refusal(index, log, meta_graphs):
                    raise DecodeError(reason, index=index)
