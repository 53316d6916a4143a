"""gRPC client stubs, made from service descriptors. The channel is the caller's, so grpc is never imported."""

from __future__ import annotations

from functools import partial
from types import GenericAlias
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from tfproto import _pool
from tfproto._facade import _methods
from tfproto._wire._foreign import as_class


def stub_class(service: ServiceDescriptor) -> type:
    def __init__(self: object, channel: Any) -> None:
        for method, *streams in _methods.calls(service):
            kind = "_".join("stream" if stream else "unary" for stream in streams)
            call = getattr(channel, kind)(
                f"/{service.full_name}/{method.name}",
                request_serializer=partial(_serialize, _pool.CLASSES[method.input_type.full_name]),
                response_deserializer=_pool.CLASSES[method.output_type.full_name].FromString,
            )
            setattr(self, method.name, call)

    calls = ", ".join(method.name for method in service.methods)
    namespace = {
        "__init__": __init__,
        "__module__": _pool.module_name(service.file.package),
        "__doc__": f"A client of {service.full_name}, over a grpc or grpc.aio channel.\n\nCalls: {calls}.",
        "__class_getitem__": classmethod(GenericAlias),
    }
    return type(f"{service.name}Stub", (), namespace)


def _serialize(cls: Any, request: Any) -> Any:
    return as_class(request, cls).SerializeToString()
