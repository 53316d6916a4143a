"""Build the calls for one version of a served model, and read their answers. Nothing here does any I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from google.protobuf.message import Message

from tfproto import Builder, _wire
from tfproto._wire._foreign import as_class, canonical_name, copy, unwrap
from tfproto.errors import DecodeError, Remedy, UsageError
from tfproto.formats import examples
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.models import Signature, TensorSpec, _signatures
from tfproto.formats.ops._names import suggestion
from tfproto.pb.tensorflow import Example, SignatureDef
from tfproto.pb.tensorflow.serving import (
    ClassificationRequest,
    ClassificationResponse,
    GetModelMetadataResponse,
    Input,
    ModelSpec,
    PredictRequest,
    RegressionRequest,
    RegressionResponse,
    SignatureDefMap,
)
from tfproto.serving import _requests

METADATA_FIELD = "signature_def"
_DEFAULT_SIGNATURE = "serving_default"
# Classify and Regress feed serialized Examples to an input named "inputs", and read one of these outputs.
_OUTPUTS_OF = {"Classify": {"classes", "scores"}, "Regress": {"outputs"}}


Result = TypeVar("Result")


@dataclass
class Call(Generic[Result]):
    """A call of the prediction service that is ready to be sent."""

    method: str
    request: Any
    """A message, or for Predict its bytes."""
    read: Callable[[Any], Result]
    """Turns the response into what the caller gets."""


class ServedModel:
    """The signatures of the version that a server said it was running.

    Attributes:
        version: That version, or None if the server did not say.
        definitions: Its signatures by name.
    """

    def __init__(self, spec: ModelSpec, metadata: GetModelMetadataResponse) -> None:
        if METADATA_FIELD not in metadata.metadata:
            raise DecodeError(f"the server's metadata for model {spec.name!r} has no signatures")
        stored = _wire.parse(SignatureDefMap, metadata.metadata[METADATA_FIELD].value).signature_def
        self.definitions: dict[str, SignatureDef] = {
            name: stored[name] for name in sorted(stored) if not name.startswith("__saved_model_")
        }
        for definition in self.definitions.values():
            for info in definition.inputs.values():
                if not info.HasField(
                    "tensor_shape"
                ):  # A signature that was written by hand may state no shape.
                    info.tensor_shape.unknown_rank = True
        self.version = version_in(metadata)
        self._spec = spec
        self._signatures = {name: _signatures.signature(each) for name, each in self.definitions.items()}

    def signature(self) -> Signature:
        return self._signatures[self._choose("Predict")]

    def predict(self, inputs: Any, outputs: list[str]) -> Call[dict[str, Array]]:
        name = self._choose("Predict")
        signature = self._signatures[name]
        if not hasattr(inputs, "items"):
            if len(signature.inputs) != 1:
                raise self._refusal(name, "give the inputs as a dict from their names to their values")
            inputs = dict.fromkeys(signature.inputs, inputs)
        given = dict(inputs.items())
        self._check_names(name, "input", given, signature.inputs)
        self._check_names(name, "output", outputs, signature.outputs)
        for key in signature.inputs:
            if key not in given and key not in self.definitions[name].defaults:
                raise self._refusal(name, f"input {key!r} is missing")

        encoded = {key: self._encode(name, key, value) for key, value in given.items()}
        rest = PredictRequest(model_spec=self._spec, output_filter=outputs)
        rest.model_spec.signature_name = name
        return Call("Predict", b"".join(_requests.request_pieces(rest, encoded)), _requests.outputs)

    def classify(self, rows: list[Any]) -> Call[list[list[tuple[str, float]]]]:
        request = ClassificationRequest(model_spec=self._spec_for("Classify"))
        _add_examples(rows, request.input)
        return Call("Classify", request, _classes)

    def regress(self, rows: list[Any]) -> Call[Array]:
        request = RegressionRequest(model_spec=self._spec_for("Regress"))
        _add_examples(rows, request.input)
        return Call("Regress", request, _regressions)

    def _choose(self, method: str) -> str:
        """Return the signature that the caller named, or else the default or only one that suits a method."""
        name = self._spec.signature_name
        if name:
            if name not in self._signatures:
                advice = suggestion(name, self._signatures) or f"; it has {list(self._signatures)}"
                raise UsageError(f"{self._title()} has no signature {name!r}{advice}")
            return name
        suitable = [name for name, signature in self._signatures.items() if _suits(signature, method)]
        if _DEFAULT_SIGNATURE in suitable:
            return _DEFAULT_SIGNATURE
        if len(suitable) == 1:
            return suitable[0]
        if not suitable:
            raise UsageError(
                f"{self._title()} has no signature for {method}; it has {list(self._signatures)}"
            )
        remedy = Remedy("signature", ..., f"with one of {', '.join(suitable)}")
        raise UsageError(f"{self._title()} has several signatures for {method}", remedies=[remedy])

    def _spec_for(self, method: str) -> ModelSpec:
        spec = copy(self._spec)
        name = spec.signature_name = self._choose(method)
        if not _suits(self._signatures[name], method):
            wanted = " or ".join(map(repr, sorted(_OUTPUTS_OF[method])))
            reason = (
                f"{method} needs one string input named 'inputs' and an output named {wanted}, so use predict"
            )
            raise self._refusal(name, reason)
        return spec

    def _check_names(
        self, name: str, noun: str, given: Iterable[str], known: Mapping[str, TensorSpec]
    ) -> None:
        for key in given:
            if key not in known:
                raise self._refusal(name, f"there is no {noun} {key!r}")

    def _encode(self, name: str, key: str, value: Any) -> _requests.EncodedTensor:
        spec = self._signatures[name].inputs[key]
        try:
            if spec.dtype == "string":
                is_batch_of_one = _is_example(value) and spec.shape != ()
                value = _serialized([value] if is_batch_of_one else value)
            tensor = _requests.encode_tensor(value, spec.dtype)
        except (TypeError, ValueError) as error:
            raise self._refusal(name, f"input {key!r}: {error}") from None
        if tensor.shape is None or not _shapes.fits(tensor.shape, spec.shape):  # type: ignore[arg-type]
            raise self._refusal(name, f"input {key!r} has the shape {_shapes.spell(tensor.shape)}")
        return tensor

    def _title(self) -> str:
        return f"model {self._spec.name!r}" + ("" if self.version is None else f", version {self.version},")

    def _refusal(self, name: str, reason: str) -> UsageError:
        signature = self._signatures[name]
        return UsageError(
            f"{reason}; signature {name!r} of {self._title()} takes {_spell(signature.inputs)} "
            f"and gives {_spell(signature.outputs)}"
        )


def version_in(response: Any) -> int | None:
    """Return the version of the model that answered, if the server says."""
    return response.model_spec.version.value if response.model_spec.HasField("version") else None


def _suits(signature: Signature, method: str) -> bool:
    if method == "Predict":
        return True
    takes_examples = list(signature.inputs) == ["inputs"] and signature.inputs["inputs"].dtype in (
        "string",
        None,
    )
    return takes_examples and not _OUTPUTS_OF[method].isdisjoint(signature.outputs)


def _spell(specs: Mapping[str, TensorSpec]) -> str:
    parts = [f"{key!r}: {spec.dtype or '?'}{_shapes.spell(spec.shape)}" for key, spec in specs.items()]
    return "{" + ", ".join(parts) + "}"


def _is_example(value: Any) -> bool:
    """Tell whether a value is a dict of features, or a message that is sent in serialized form."""
    if isinstance(value, (Message, Builder)):
        return canonical_name(unwrap(value)) != "tensorflow.TensorProto"
    return isinstance(value, Mapping)


def _serialized(value: Any) -> Any:
    """Replace each Example or dict, in nested lists, with its bytes."""
    if isinstance(value, (list, tuple)):
        return value if set(map(type, value)) <= {str, bytes} else [_serialized(item) for item in value]
    if not _is_example(value):
        return value
    return (examples.from_dict(value) if isinstance(value, Mapping) else unwrap(value)).SerializeToString()


def as_rows(value: Any) -> list[Any]:
    """Return one Example, or several, as a list that can be sent a second time."""
    return [value] if _is_example(value) or isinstance(value, bytes) else list(value)


def _add_examples(rows: list[Any], target: Input) -> None:
    if not rows:
        raise UsageError("there are no examples, and the server refuses an empty request")
    for index, row in enumerate(rows):
        try:
            if isinstance(row, Mapping):
                row = examples.from_dict(row)
            example = _wire.parse(Example, row) if isinstance(row, bytes) else as_class(row, Example)
        except (TypeError, ValueError, DecodeError) as error:
            raise UsageError(f"this is not an Example: {error}", index=index) from None
        target.example_list.examples.append(example)


def _classes(response: ClassificationResponse) -> list[list[tuple[str, float]]]:
    return [[(each.label, each.score) for each in row.classes] for row in response.result.classifications]


def _regressions(response: RegressionResponse) -> Array:
    return np.array([each.value for each in response.result.regressions], np.float32)
