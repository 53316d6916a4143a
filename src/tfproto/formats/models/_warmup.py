"""The warmup requests with which TensorFlow Serving refuses to load a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tfproto.errors import DecodeError
from tfproto.formats._arrays import _dtypes
from tfproto.formats.tensors import to_numpy
from tfproto.pb.tensorflow import MetaGraphDef, SignatureDef

if TYPE_CHECKING:  # Their schemas are loaded only for a model that has warmup requests.
    from tfproto.pb.tensorflow.serving import InferenceTask, ModelSpec, PredictionLog, PredictRequest

FILE = "assets.extra/tf_serving_warmup_requests"
_MOST = 1000
_CLASSIFY, _REGRESS = "tensorflow/serving/classify", "tensorflow/serving/regress"
_METHODS = {"classify_log": _CLASSIFY, "regress_log": _REGRESS}
_OUTPUTS = {_CLASSIFY: {"classes", "scores"}, _REGRESS: {"outputs"}}


def refusal(index: int, log: PredictionLog, meta_graphs: Sequence[MetaGraphDef]) -> str | None:
    """Return why the server would refuse a record, whichever of the graphs it loads. There may be none yet."""
    if index >= _MOST:
        return f"TensorFlow Serving refuses more than {_MOST:,} warmup requests"
    graphs: Sequence[MetaGraphDef | None] = meta_graphs or [None]
    reasons = [next(_problems(log, meta_graph), None) for meta_graph in graphs]
    return f"TensorFlow Serving would not load the model, because {reasons[0]}" if all(reasons) else None


def _problems(log: PredictionLog, meta_graph: MetaGraphDef | None) -> Iterator[str]:
    """Only the first is asked for, so each check can rely on those before it."""
    kind = log.WhichOneof("log_type")
    if kind in (None, "session_run_log"):
        yield f"it cannot warm up with {kind or 'a log that has no request'}"
    request: Any = getattr(log, str(kind)).request
    if kind == "predict_streamed_log":
        if len(request) != 1:
            yield f"a predict_streamed_log has {len(request)} requests, and not one"
        request = request[0]

    # Each call is a ModelSpec and a method, which is None for Predict.
    if kind == "multi_inference_log":
        yield from _of_tasks(request.tasks)
        calls = [(task.model_spec, task.method_name) for task in request.tasks]
    else:
        calls = [(request.model_spec, _METHODS.get(str(kind)))]

    for spec, method in calls:
        name, signature = _signature_name(spec), None
        if meta_graph is not None:
            if name not in meta_graph.signature_def:
                yield f"the model has no signature {name!r}"
            signature = meta_graph.signature_def[name]
        if method is None:
            yield from _of_predict(request, signature)
        elif not (request.input.example_list.examples or request.input.example_list_with_context.examples):
            yield "a request has no examples"
        elif signature is not None and not _suits_method(signature, method):
            yield f"the signature {name!r} is not one for {method}"


def _signature_name(spec: ModelSpec) -> str:
    return spec.signature_name or "serving_default"


def _of_tasks(tasks: Sequence[InferenceTask]) -> Iterator[str]:
    models = {task.model_spec.name for task in tasks}
    if len(models) != 1 or "" in models or not all(task.method_name in _OUTPUTS for task in tasks):
        yield f"the tasks of a MultiInferenceRequest must name one model, and {_CLASSIFY} or {_REGRESS}"
    if len({_signature_name(task.model_spec) for task in tasks}) < len(tasks):
        yield "two tasks have the same signature"


def _suits_method(signature: SignatureDef, method: str) -> bool:
    """Classify and Regress need one input named `inputs`, and one of their own outputs."""
    outputs, own_outputs = set(signature.outputs), _OUTPUTS[method]
    has_own_output = not outputs.isdisjoint(own_outputs)
    return set(signature.inputs) == {"inputs"} and has_own_output and len(outputs) <= len(own_outputs)


def _of_predict(request: PredictRequest, signature: SignatureDef | None) -> Iterator[str]:
    for name, tensor in request.inputs.items():
        try:
            to_numpy(tensor)
        except DecodeError as error:
            yield f"the input {name!r} is no valid tensor: {error.reason}"
    if len(set(request.output_filter)) < len(request.output_filter):
        yield "the output_filter names an output twice"
    if signature is None:
        return
    required = set(signature.inputs) - set(signature.defaults)
    if not required <= set(request.inputs) <= set(signature.inputs):
        yield f"the signature has the inputs {sorted(signature.inputs)}, and the request {sorted(request.inputs)}"
    for name, tensor in request.inputs.items():
        given = _dtypes.stored(tensor.dtype)
        wanted = _dtypes.stored(signature.inputs[name].dtype or tensor.dtype)
        if given is not wanted:
            yield f"the input {name!r} is {given.name}, and the signature takes {wanted.name}"
    for name in set(request.output_filter) - set(signature.outputs):
        yield f"the signature has no output {name!r}"
