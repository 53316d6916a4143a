"""The types of the service stubs. They are structural, so that users need no stubs for grpc."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypedDict, overload

from typing_extensions import TypeVar, Unpack

class Sync: ...
class Async: ...

Mode = TypeVar("Mode", default=Sync)
_Request = TypeVar("_Request", default=Any)
_Response = TypeVar("_Response", default=Any)

Requests: TypeAlias = Iterable[_Request] | AsyncIterable[_Request]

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
