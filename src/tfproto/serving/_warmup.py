"""Write and read the requests that a server runs when it loads a model."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from google.protobuf.message import Message

from tfproto import Builder
from tfproto._io._location import AnyPath, Location
from tfproto._wire._foreign import as_class, canonical_name, unwrap
from tfproto.errors import DecodeError, UsageError
from tfproto.formats import models, records
from tfproto.formats._finding._layout import graph_file
from tfproto.formats.models import _warmup
from tfproto.pb.tensorflow.serving import (
    ClassificationRequest,
    MultiInferenceRequest,
    PredictionLog,
    PredictRequest,
    RegressionRequest,
    SessionRunRequest,
)

_Request: TypeAlias = (
    PredictRequest | ClassificationRequest | RegressionRequest | MultiInferenceRequest | SessionRunRequest
)

_LOG_FIELDS = {
    "tensorflow.serving.PredictRequest": "predict_log",
    "tensorflow.serving.ClassificationRequest": "classify_log",
    "tensorflow.serving.RegressionRequest": "regress_log",
    "tensorflow.serving.MultiInferenceRequest": "multi_inference_log",
}


def write_warmup(model_folder: AnyPath, requests: Iterable[Message | Builder[Any]]) -> int:
    """Write the requests that a server runs when it loads a model, and return how many there were.

    The file is `assets.extra/tf_serving_warmup_requests`. After an error, an earlier one is as it was.

    Args:
        model_folder: The path or URL of one version of a model, where `saved_model.pb` is or will be.
        requests: Predict, Classification, Regression or MultiInference requests, or PredictionLogs.

    Raises:
        TypeError: One of the requests is something else.
        UsageError: The server would refuse one of them, as far as the request and the model's signatures
            tell; there are more than its limit of 1,000; or the folder is the one above the versions.

    Example:
        >>> from tfproto.serving import predict_request
        >>> write_warmup("memory://models/greeter/1", [predict_request("greeter", {"name": ["Ada"]})])
        1
    """
    folder = _version_folder(model_folder)
    if isinstance(requests, (Message, Builder)):
        raise TypeError("requests is a list of requests; put a single one in a list")
    found = models.open_all(folder, ignore_unknown=True) if graph_file(folder) else []
    meta_graphs = [model.meta_graph for model in found if model.meta_graph]
    logs: list[bytes] = []
    for request in requests:
        log = _as_log(unwrap(request))
        if reason := _warmup.refusal(len(logs), log, meta_graphs):
            raise UsageError(reason, path=folder, index=len(logs))
        logs.append(log.SerializeToString())
    return records.write(folder / _warmup.FILE, logs)


def read_warmup(model_folder: AnyPath) -> list[_Request]:
    """Return the requests in a model's warmup file, in order.

    Args:
        model_folder: The path or URL of one version of a model.

    Raises:
        FileNotFoundError: The model has no warmup file.
        UsageError: The folder is the one above the versions.
        DecodeError: The file is damaged, or a record of it is not a PredictionLog with a request.

    Example:
        >>> from tfproto.serving import predict_request
        >>> count = write_warmup("memory://models/greeter/2", [predict_request("greeter", {"name": ["Ada"]})])
        >>> [request.model_spec.name for request in read_warmup("memory://models/greeter/2")]
        ['greeter']
    """
    path = _version_folder(model_folder) / _warmup.FILE
    requests: list[_Request] = []
    for index, log in enumerate(records.read(path, PredictionLog)):
        kind = log.WhichOneof("log_type")
        if kind == "predict_streamed_log":
            requests += getattr(log, kind).request
        elif kind and getattr(log, kind).HasField("request"):
            requests.append(getattr(log, kind).request)
        else:
            raise DecodeError("a warmup record is not a PredictionLog with a request", path=path, index=index)
    return requests


def _as_log(request: Message) -> PredictionLog:
    name = canonical_name(request)
    if name == PredictionLog.DESCRIPTOR.full_name:
        return as_class(request, PredictionLog)
    if name not in _LOG_FIELDS:
        raise TypeError(f"a model cannot be warmed up with {name}; give a request such as a PredictRequest")
    log = PredictionLog()
    getattr(log, _LOG_FIELDS[name]).request.ParseFromString(request.SerializeToString())
    return log


def _version_folder(model_folder: AnyPath) -> Location:
    """Refuse a model's base path, where the server would never look for the file."""
    folder = Location(model_folder)
    for name in folder.names():
        if name.isdigit() and graph_file(folder / name):
            raise UsageError(f"{folder} holds the versions of a model; name one, such as {folder / name}")
    return folder
