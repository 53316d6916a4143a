"""The two clients. They only send and receive; `_served_model.py` builds the calls for both."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from numpy.typing import NDArray

from tfproto.errors import UsageError, require_extra
from tfproto.formats.models import Signature
from tfproto.pb.tensorflow.serving import (
    GetModelMetadataRequest,
    GetModelStatusRequest,
    ModelServiceStub,
    ModelVersionStatus,
    PredictionServiceStub,
    PredictResponse,
)
from tfproto.serving._requests import model_spec
from tfproto.serving._served_model import METADATA_FIELD, Call, Result, ServedModel, as_rows, version_in

# By default gRPC refuses to receive more than 4 MB.
_NO_SIZE_LIMITS = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]
_PREDICT = "/tensorflow.serving.PredictionService/Predict"
# How the server refuses a wrong input or output, and an unknown signature.
_MISMATCH_CODES = ("INVALID_ARGUMENT", "FAILED_PRECONDITION")


class _BaseClient:
    _is_async: bool

    def __init__(
        self,
        address_or_channel: Any,
        model: str,
        *,
        signature: str | None = None,
        version: int | None = None,
        label: str | None = None,
        timeout: float | None = 30,
        credentials: Any = None,
    ) -> None:
        require_extra("serving", "grpc")
        import grpc.aio

        self._grpc: Any = grpc.aio if self._is_async else grpc
        self._errors = (UsageError, grpc.RpcError)
        self._spec = model_spec(model, signature, version, label)
        self._timeout = timeout
        self._credentials = credentials
        self._address = self._channel = None
        if isinstance(address_or_channel, str):
            self._address = _checked_address(address_or_channel)
        elif not isinstance(address_or_channel, self._grpc.Channel):
            wanted = f"an address such as 'localhost:8500', or a {self._grpc.__name__}.Channel"
            given = type(address_or_channel)
            raise TypeError(f"{type(self).__name__} takes {wanted}, not {given.__module__}.{given.__name__}")
        elif credentials is not None:
            raise UsageError("credentials are for an address; a channel already has its own")
        else:
            self._channel = address_or_channel

        self._methods: dict[str, Any] = {}
        self._connecting = threading.Lock()
        self._is_closed = False
        self._served: ServedModel | None = None
        self._fetching: Any = _new_lock(self._is_async)

    def _send(self, method: str, request: Any) -> Any:
        """Start a call. The channel is made only now, because one for asyncio belongs to the running loop."""
        with self._connecting:
            if self._is_closed:
                raise UsageError("the client is closed")
            if not self._methods:
                self._connect()
        return self._methods[method](request, timeout=self._timeout)

    def _connect(self) -> None:
        if self._channel is None and self._credentials is None:
            self._channel = self._grpc.insecure_channel(self._address, _NO_SIZE_LIMITS)
        elif self._channel is None:
            self._channel = self._grpc.secure_channel(self._address, self._credentials, _NO_SIZE_LIMITS)
        channel: Any = self._channel
        self._methods = vars(PredictionServiceStub(channel)) | vars(ModelServiceStub(channel))
        # A Predict request is already serialized.
        self._methods["Predict"] = channel.unary_unary(
            _PREDICT, response_deserializer=PredictResponse.FromString
        )

    def _own_channel_to_close(self) -> Any:
        with self._connecting:
            self._is_closed = True
            return self._channel if self._address else None

    def _ask_for_metadata(self) -> Any:
        request = GetModelMetadataRequest(model_spec=self._spec, metadata_field=[METADATA_FIELD])
        return self._send("GetModelMetadata", request)

    def _ask_for_status(self) -> Any:
        return self._send("GetModelStatus", GetModelStatusRequest(model_spec=self._spec))

    def _read(self, call: Call[Result], response: Any, served: ServedModel) -> Result:
        if version_in(response) not in (None, served.version) and served.version is not None:
            self._forget(served)
        return call.read(response)

    def _forget(self, served: ServedModel) -> None:
        if self._served is served:
            self._served = None

    def _may_be_outdated(self, error: Any) -> bool:
        """Tell whether an error could come of a signature that the server has since replaced."""
        if self._spec.HasField("version"):
            return False
        return isinstance(error, UsageError) or error.code().name in _MISMATCH_CODES

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of model {self._spec.name!r} at {self._address or 'a given channel'}>"


class Client(_BaseClient):
    """Calls one model on TensorFlow Serving, over gRPC. Threads may share it.

    It fetches the model's signature once, and again when the server moves to another version. Inputs are cast
    to the signature's dtypes, and checked against it before they are sent. An error of the server or the network
    is raised as gRPC's own `grpc.RpcError`, whose `code()` is the status code.

    Args:
        address_or_channel: The server's gRPC port, such as "localhost:8500", or a `grpc.Channel`. For an address
            the client makes its own channel, without gRPC's limit of 4 MB, and closes it in the end.
        model: The model's name on the server.
        signature: The signature to run. By default "serving_default", or the only one that suits the call.
        version: The version to run. By default the server runs the highest that it has loaded.
        label: A label, such as "stable", that the server has for a version.
        timeout: The most seconds to wait for each request, or None for no limit.
        credentials: A `grpc.ChannelCredentials`, for TLS. Without it the connection is not encrypted.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: The address is a URL, or both `version` and `label` are given.

    Example:
        >>> with Client("localhost:8500", "my_model") as client:  # doctest: +SKIP
        ...     client.predict({"x": [1, 2, 5]})
        {'y': array([2.5, 3. , 4.5], dtype=float32)}
    """

    _is_async = False

    @property
    def signature(self) -> Signature:
        """The inputs and outputs of the signature that `predict` runs."""
        return self._served_model().signature()

    def predict(self, inputs: Any, *, outputs: str | Iterable[str] | None = None) -> dict[str, NDArray[Any]]:
        """Run the signature, and return its outputs as arrays, in the order of their names.

        Args:
            inputs: A dict from the input names to values, or just the value if there is one input. A value is
                a TensorProto or anything that `tensors.from_numpy` takes. For an input of strings, it may also
                be Examples or dicts of features, which are serialized.
            outputs: The outputs to compute and send back. By default all.

        Raises:
            UsageError: A name or a shape is not the signature's, or a value does not fit its dtype. The message
                shows the signature, and the inputs have not been sent.
            grpc.RpcError: The call failed.
        """
        names = _output_names(outputs)
        return self._run(lambda served: served.predict(inputs, names))

    def classify(self, examples: Any) -> list[list[tuple[str, float]]]:
        """Run a classification signature, and return a list of `(label, score)` pairs for each example.

        Args:
            examples: Examples, their bytes or dicts of features. A single one counts as a list of one.

        Raises:
            UsageError: The signature is not one for classification, or an example is not valid.
            grpc.RpcError: The call failed.
        """
        rows = as_rows(examples)
        return self._run(lambda served: served.classify(rows))

    def regress(self, examples: Any) -> NDArray[Any]:
        """Run a regression signature, and return one float32 for each example.

        The argument and the errors are as for `classify`.
        """
        rows = as_rows(examples)
        return self._run(lambda served: served.regress(rows))

    def status(self) -> list[ModelVersionStatus]:
        """Return the state of each version of the model, or only of the client's `version` if it has one.

        Raises:
            grpc.RpcError: The call failed. The code is NOT_FOUND if the server knows of no such version.
        """
        return list(self._ask_for_status().model_version_status)

    def close(self) -> None:
        """Close the channel, unless it was given by the caller."""
        if channel := self._own_channel_to_close():
            channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _served_model(self) -> ServedModel:
        with self._fetching:
            served = self._served = self._served or ServedModel(self._spec, self._ask_for_metadata())
        return served

    def _run(self, job: Callable[[ServedModel], Call[Result]]) -> Result:
        remembered = self._served
        served = remembered or self._served_model()
        try:
            return self._attempt(job, served)
        except self._errors as error:
            if not (remembered and self._may_be_outdated(error)):
                raise
            self._forget(remembered)
            served = self._served_model()
            if served.definitions == remembered.definitions:
                raise
        return self._attempt(job, served)

    def _attempt(self, job: Callable[[ServedModel], Call[Result]], served: ServedModel) -> Result:
        call = job(served)
        return self._read(call, self._send(call.method, call.request), served)


class AsyncClient(_BaseClient):
    """`Client` for asyncio. The tasks of one event loop may share it.

    The arguments, results and errors are those of `Client`, but a given channel is a `grpc.aio.Channel`.

    Example:
        >>> async def main():
        ...     async with AsyncClient("localhost:8500", "my_model") as client:
        ...         print(await client.signature)
        ...         return await client.predict({"x": [1, 2, 5]})
    """

    _is_async = True

    @property
    def signature(self) -> Awaitable[Signature]:
        """Await this for the inputs and outputs of the signature that `predict` runs."""
        return self._signature()

    async def predict(
        self, inputs: Any, *, outputs: str | Iterable[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        """As `Client.predict`."""
        names = _output_names(outputs)
        return await self._run(lambda served: served.predict(inputs, names))

    async def classify(self, examples: Any) -> list[list[tuple[str, float]]]:
        """As `Client.classify`."""
        rows = as_rows(examples)
        return await self._run(lambda served: served.classify(rows))

    async def regress(self, examples: Any) -> NDArray[Any]:
        """As `Client.regress`."""
        rows = as_rows(examples)
        return await self._run(lambda served: served.regress(rows))

    async def status(self) -> list[ModelVersionStatus]:
        """As `Client.status`."""
        return list((await self._ask_for_status()).model_version_status)

    async def close(self) -> None:
        """Close the channel, unless it was given by the caller."""
        if channel := self._own_channel_to_close():
            await channel.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _signature(self) -> Signature:
        return (await self._served_model()).signature()

    async def _served_model(self) -> ServedModel:
        async with self._fetching:
            served = self._served = self._served or ServedModel(self._spec, await self._ask_for_metadata())
        return served

    async def _run(self, job: Callable[[ServedModel], Call[Result]]) -> Result:
        remembered = self._served
        served = remembered or await self._served_model()
        try:
            return await self._attempt(job, served)
        except self._errors as error:
            if not (remembered and self._may_be_outdated(error)):
                raise
            self._forget(remembered)
            served = await self._served_model()
            if served.definitions == remembered.definitions:
                raise
        return await self._attempt(job, served)

    async def _attempt(self, job: Callable[[ServedModel], Call[Result]], served: ServedModel) -> Result:
        call = job(served)
        return self._read(call, await self._send(call.method, call.request), served)


def _new_lock(is_async: bool) -> Any:
    import asyncio  # It is slow to import, and by now gRPC has done that.

    return asyncio.Lock() if is_async else threading.Lock()


def _checked_address(address: str) -> str:
    if address.startswith(("http://", "https://", "grpc://", "grpcs://")):
        raise UsageError(
            f"{address} is a URL; give the host and the gRPC port, such as 'localhost:8500'. "
            "Port 8501 is usually the server's REST API, and TLS needs credentials"
        )
    if not address:
        raise UsageError("the address is empty; give one such as 'localhost:8500'")
    return address


def _output_names(outputs: str | Iterable[str] | None) -> list[str]:
    if outputs is None:
        return []  # To the server, no filter means all outputs.
    names = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
    if not names:
        raise UsageError("outputs is empty; name at least one, or leave it out to get all")
    return names
