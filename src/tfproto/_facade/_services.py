"""gRPC clients and servers, made from service descriptors. Only a server's side imports grpc."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from tfproto import _pool
from tfproto._facade import _methods
from tfproto._wire._foreign import as_class
from tfproto.errors import require_extra


@functools.cache
def stub_class(service: ServiceDescriptor, name: str) -> type:
    def __init__(self: object, channel: Any) -> None:
        for method, kind in _kinds(service):
            call = getattr(channel, kind)(
                f"/{service.full_name}/{method.name}",
                request_serializer=_serializer(method.input_type),
                response_deserializer=_pool.class_of(method.output_type).FromString,
            )
            setattr(self, method.name, call)

    cls = type(name, (), {"__init__": __init__, "__class_getitem__": classmethod(GenericAlias)})
    doc = f"A client, over a grpc or grpc.aio channel.\n\n{_describe(service)}"
    return _methods.present_as(cls, _module_of(service), name, doc)


@functools.cache
def servicer_class(service: ServiceDescriptor, name: str) -> type:
    cls = type(name, (), {method.name: _unimplemented(method, name) for method in service.methods})
    summary = "The base of a server's side. Override the calls that it answers, with `def` or `async def`."
    return _methods.present_as(cls, _module_of(service), name, f"{summary}\n\n{_describe(service)}")


@functools.cache
def add_to_server(service: ServiceDescriptor, name: str) -> Callable[[Any, Any], None]:
    def add(servicer: Any, server: Any) -> None:
        require_extra("serving", "grpc")
        import grpc

        handlers = {
            method.name: getattr(grpc, f"{kind}_rpc_method_handler")(
                getattr(servicer, method.name),
                request_deserializer=_pool.class_of(method.input_type).FromString,
                response_serializer=_serializer(method.output_type),
            )
            for method, kind in _kinds(service)
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])

    doc = f"Have a grpc or grpc.aio server answer {service.full_name} with a servicer."
    return _methods.present_as(add, _module_of(service), name, doc)


def _unimplemented(method: MethodDescriptor, owner: str) -> Callable[..., Any]:
    def call(self: object, request: Any, context: Any) -> Any:
        import grpc

        context.set_code(grpc.StatusCode.UNIMPLEMENTED)
        context.set_details(f"{method.full_name} is not implemented")
        raise NotImplementedError(f"{method.full_name} is not implemented")

    doc = _pool.COMMENTS.get(method.full_name, "Answers UNIMPLEMENTED, unless it is overridden.")
    return _methods.present_as(call, _module_of(method.containing_service), f"{owner}.{method.name}", doc)


def _kinds(service: ServiceDescriptor) -> Iterator[tuple[MethodDescriptor, str]]:
    """Yield each method with grpc's name for its kind, such as "unary_stream"."""
    for method, *streams in _methods.calls(service):
        yield method, "_".join("stream" if stream else "unary" for stream in streams)


def _serializer(descriptor: Any) -> Callable[[Any], Any]:
    cls = _pool.class_of(descriptor)
    return lambda message: as_class(message, cls).SerializeToString()


def _describe(service: ServiceDescriptor) -> str:
    calls = [method.name for method in service.methods]
    return _methods.class_docstring("service", service.full_name, "Calls", calls, _pool.COMMENTS)


def _module_of(service: ServiceDescriptor) -> str:
    module = _pool.module_of(service.file)
    return f"{module}_grpc" if service.file.name in _pool.ADDED else module
