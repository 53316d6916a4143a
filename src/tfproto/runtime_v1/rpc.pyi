"""The types that the stubs of services use. They are structural, so that users need no stubs for grpc."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypedDict, overload

from typing_extensions import TypeVar, Unpack

class Sync: ...
class Async: ...

Mode = TypeVar("Mode", default=Sync)
_Request = TypeVar("_Request", default=Any)
_Response = TypeVar("_Response", default=Any)
_Item = TypeVar("_Item", covariant=True)

Requests: TypeAlias = Iterable[_Request] | AsyncIterable[_Request]

class RequestStream(Iterator[_Item], AsyncIterator[_Item], Protocol[_Item]):
    """What a Servicer is given. A method declares the one of the two that its kind of server gives."""

Reply: TypeAlias = _Response | Awaitable[_Response]
# An asyncio method may instead call `context.write`, and return nothing.
Replies: TypeAlias = Iterable[_Response] | AsyncIterable[_Response] | Awaitable[None]

class Server(Protocol):
    def add_generic_rpc_handlers(self, handlers: Any, /) -> None: ...

class SyncChannel(Protocol):
    def subscribe(self, callback: Any, /) -> Any: ...

class AsyncChannel(Protocol):
    def channel_ready(self) -> Any: ...

class _Options(TypedDict, total=False):
    metadata: Sequence[tuple[str, str | bytes]] | None
    credentials: Any
    wait_for_ready: bool | None
    compression: Any

class UnaryCall(Generic[Mode, _Request, _Response]):
    @overload
    def __call__(
        self: UnaryCall[Sync, _Request, _Response],
        request: _Request,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> _Response: ...
    @overload
    def __call__(
        self: UnaryCall[Async, _Request, _Response],
        request: _Request,
        *,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> Awaitable[_Response]: ...
    def with_call(
        self: UnaryCall[Sync, _Request, _Response],
        request: _Request,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> tuple[_Response, Any]: ...
    def future(
        self: UnaryCall[Sync, _Request, _Response],
        request: _Request,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> Any: ...

class StreamingCall(Generic[Mode, _Request, _Response]):
    @overload
    def __call__(
        self: StreamingCall[Sync, _Request, _Response],
        request: _Request,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> Iterator[_Response]: ...
    @overload
    def __call__(
        self: StreamingCall[Async, _Request, _Response],
        request: _Request,
        *,
        timeout: float | None = None,
        **options: Unpack[_Options],
    ) -> AsyncIterator[_Response]: ...
