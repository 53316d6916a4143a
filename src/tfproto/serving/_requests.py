"""Predict requests from arrays, and arrays from the responses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from tfproto import Builder
from tfproto._wire import MAX_SIZE, _varint
from tfproto._wire._foreign import as_class
from tfproto.errors import LimitError, located
from tfproto.formats import tensors
from tfproto.formats._arrays import _coercion, _dtypes, _raw, _shapes
from tfproto.formats._arrays._coercion import about
from tfproto.pb.tensorflow import TensorProto
from tfproto.pb.tensorflow.serving import ModelSpec, PredictRequest, PredictResponse

_LARGE = 1 << 16  # Bytes. For a smaller array, the copies that `from_numpy` makes cost nothing to speak of.
_HUGE = 1 << 22  # From here on NumPy asks for huge pages, which fill twice as fast as the memory of `bytes`.
_MAP_KEY, _MAP_VALUE = 1, 2  # The fields of a map's entry.
_LENGTH_DELIMITED = 2  # The wire type.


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
    `Client` casts for you.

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
    spec = model_spec(model, signature, version, label)
    if not hasattr(inputs, "items"):
        raise TypeError(f"inputs is a mapping of input names to arrays, not {type(inputs).__name__}")
    encoded = {}
    for name, value in inputs.items():
        with about(f"input {name!r}"):
            encoded[name] = encode_tensor(value)
    pieces = request_pieces(PredictRequest(model_spec=spec), encoded)
    if max(map(len, pieces)) < _HUGE:
        return PredictRequest.FromString(b"".join(pieces))
    joined = np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces])
    return PredictRequest.FromString(joined.data)  # type: ignore[arg-type]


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


def model_spec(model: str, signature: str | None, version: int | None, label: str | None) -> ModelSpec:
    if version is not None and label is not None:
        raise ValueError("give a version or a label, not both")
    spec = ModelSpec.new_builder().set_name(model)
    if signature is not None:
        spec.set_signature_name(signature)
    if version is not None:
        spec.set_version(version)
    if label is not None:
        spec.set_version_label(label)
    return spec.build()


class EncodedTensor(NamedTuple):
    """A serialized TensorProto in two parts, so that a large array is not copied until the request is joined."""

    head: bytes
    content: bytes | memoryview
    shape: _shapes.PartialShape


def encode_tensor(value: Any, dtype: str | None = None) -> EncodedTensor:
    """Encode a TensorProto or an array as `from_numpy` would, cast to a dtype if one is given."""
    if isinstance(value, (Message, Builder)):
        proto = as_class(value, TensorProto)
        if dtype is None or proto.dtype == _dtypes.BY_NAME[dtype].number:
            return EncodedTensor(proto.SerializeToString(), b"", _shapes.partial(proto.tensor_shape))
        value = tensors.to_numpy(proto)

    array = _coercion.uncast(value)
    if not _LARGE <= array.nbytes <= MAX_SIZE or array.dtype.kind in "OSUT":
        return EncodedTensor(tensors.from_numpy(array, dtype).SerializeToString(), b"", array.shape)
    array, found = _coercion.as_array(array, dtype)
    content = _raw.stored_bytes(array).data
    head = TensorProto(dtype=found.number, tensor_shape=_shapes.to_proto(array.shape)).SerializeToString()
    head += _heading(TensorProto.TENSOR_CONTENT_FIELD_NUMBER, len(content))
    return EncodedTensor(head, content, array.shape)


def request_pieces(rest: PredictRequest, inputs: Mapping[str, EncodedTensor]) -> list[bytes | memoryview]:
    """Serialize a request with these inputs added, as pieces to join. No large array has been copied yet."""
    pieces: list[bytes | memoryview] = [rest.SerializeToString()]
    for name, tensor in inputs.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of an input is a string, not {name!r}")
        key, size = name.encode(), len(tensor.head) + len(tensor.content)
        entry = _heading(_MAP_KEY, len(key)) + key + _heading(_MAP_VALUE, size)
        pieces += [
            _heading(PredictRequest.INPUTS_FIELD_NUMBER, len(entry) + size),
            entry,
            tensor.head,
            tensor.content,
        ]
    size = sum(map(len, pieces))
    if size > MAX_SIZE:
        raise LimitError(
            f"a request of {size:,} bytes is past protobuf's limit of 2 GiB; send smaller batches"
        )
    return pieces


def _heading(field: int, length: int) -> bytes:
    """Return what comes before a field of bytes, or a nested message."""
    return _varint.encode(field << 3 | _LENGTH_DELIMITED) + _varint.encode(length)
