"""Requests and responses of TensorFlow Serving as NumPy arrays, and warmup files. Needs the extra `serving`.

>>> import numpy as np
>>> from tfproto import serving
>>> request = serving.predict_request("half_plus_two", {"x": np.float32([1, 2, 5])})
>>> serving.write_warmup("memory://models/half_plus_two/1", [request])
1
"""

from tfproto.errors import require_extra as _require_extra

_require_extra("serving")

# ruff: noqa: E402
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from google.protobuf.message import Message
from numpy.typing import NDArray

from tfproto import Builder
from tfproto._io._location import AnyPath, Location
from tfproto._wire._foreign import as_class, canonical_name, unwrap
from tfproto.errors import DecodeError, UsageError, located
from tfproto.formats import models, records, tensors
from tfproto.formats._arrays._coercion import about
from tfproto.formats._finding._layout import graph_file
from tfproto.formats.models import _warmup
from tfproto.pb.tensorflow import TensorProto
from tfproto.pb.tensorflow.serving import (
    ClassificationRequest,
    ModelSpec,
    MultiInferenceRequest,
    PredictionLog,
    PredictRequest,
    PredictResponse,
    RegressionRequest,
    SessionRunRequest,
)

__all__ = ["outputs", "predict_request", "read_warmup", "write_warmup"]

_Request: TypeAlias = (
    PredictRequest | ClassificationRequest | RegressionRequest | MultiInferenceRequest | SessionRunRequest
)

_LOG_FIELDS = {
    "tensorflow.serving.PredictRequest": "predict_log",
    "tensorflow.serving.ClassificationRequest": "classify_log",
    "tensorflow.serving.RegressionRequest": "regress_log",
    "tensorflow.serving.MultiInferenceRequest": "multi_inference_log",
}


def predict_request(
    model: str,
    inputs: Mapping[str, Any],
    *,
    signature: str | None = None,
    version: int | None = None,
    label: str | None = None,
) -> PredictRequest:
    """Return the request for a Predict call.

    The server does not cast, and Python's numbers have 64 bits, so give arrays of the model's own dtypes.

    Args:
        model: The model's name on the server.
        inputs: For each input of the signature, a TensorProto or anything that `tensors.from_numpy` takes.
        signature: The signature to run. By default the server runs "serving_default".
        version: The version to run. By default the server runs the highest that it has loaded.
        label: A label, such as "stable", that the server has for a version.

    Raises:
        TypeError: An argument has the wrong type, or one of the inputs cannot be a tensor.
        ValueError: Both `version` and `label` are given.

    Example:
        >>> request = predict_request("greeter", {"name": ["Ada"]}, version=3)
        >>> request.model_spec.version.value, list(request.inputs["name"].string_val)
        (3, [b'Ada'])
    """
    if version is not None and label is not None:
        raise ValueError("give a version or a label, not both")
    if not hasattr(inputs, "items"):
        raise TypeError(f"inputs is a mapping of input names to arrays, not {type(inputs).__name__}")
    spec = ModelSpec.new_builder().set_name(model)
    if signature is not None:
        spec.set_signature_name(signature)
    if version is not None:
        spec.set_version(version)
    if label is not None:
        spec.set_version_label(label)
    request = PredictRequest(model_spec=spec.build())
    for name, value in inputs.items():
        with about(f"input {name!r}"):
            is_proto = isinstance(value, (Message, Builder))
            tensor = as_class(value, TensorProto) if is_proto else tensors.from_numpy(value)
            request.inputs[name].CopyFrom(tensor)
    return request


def outputs(response: Message | Builder[Any]) -> dict[str, NDArray[Any]]:
    """Return the outputs of a Predict call as arrays, in the order of their names.

    Args:
        response: A PredictResponse, tfproto's or tensorflow-serving-api's.

    Raises:
        TypeError: It is another message.
        DecodeError: An output's values do not fit its dtype and shape.

    Example:
        >>> outputs(PredictResponse(outputs={"y": tensors.from_numpy([2.5, 3], "float32")}))
        {'y': array([2.5, 3. ], dtype=float32)}
    """
    stored = as_class(response, PredictResponse).outputs
    decoder, arrays = tensors.Decoder(), {}
    for name in sorted(stored):
        with located(subject=f"output {name!r}"):
            arrays[name] = decoder.tensor(stored[name])
    return arrays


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
