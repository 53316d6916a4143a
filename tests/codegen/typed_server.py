"""A user's program for own/acme/embed.proto. It passes `mypy --strict`, and prints what its servers answer."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from acme.embed_pb2 import MAX, EmbedReply, EmbedRequest, Pooling
from acme.embed_pb2_grpc import EmbedderServicer, EmbedderStub, add_EmbedderServicer_to_server

from tfproto import DT_INT32, TensorProto
from tfproto.compat.google.protobuf import empty_pb2

NO_PROXY = [("grpc.enable_http_proxy", 0)]


class Echo(EmbedderServicer):
    def Embed(self, request: EmbedRequest, context: grpc.ServicerContext) -> EmbedReply:
        return EmbedReply(vectors=request.tokens)

    def Repeat(self, request: EmbedRequest, context: grpc.ServicerContext) -> Iterator[EmbedReply]:
        yield from [EmbedReply(vectors=request.tokens)] * request.limit.value

    def Last(self, requests: Iterator[EmbedRequest], context: grpc.ServicerContext) -> EmbedReply:
        return EmbedReply(vectors=list(requests)[-1].tokens)

    def Each(self, requests: Iterator[EmbedRequest], context: grpc.ServicerContext) -> Iterator[EmbedReply]:
        return (EmbedReply(vectors=request.tokens) for request in requests)


class AsyncEcho(EmbedderServicer):
    async def Embed(self, request: EmbedRequest, context: object) -> EmbedReply:
        return EmbedReply(vectors=request.tokens)

    async def Each(self, requests: AsyncIterator[EmbedRequest], context: object) -> AsyncIterator[EmbedReply]:
        async for request in requests:
            yield EmbedReply(vectors=request.tokens)


def request(token: int, pooling: Pooling = MAX) -> EmbedRequest:
    tokens = TensorProto(dtype=DT_INT32, int_val=[token])
    return EmbedRequest.new_builder().set_tokens(tokens).set_pooling(pooling).set_limit(2).build()


def show(*replies: EmbedReply) -> None:
    print([reply.vectors.int_val[0] for reply in replies])


def with_threads() -> None:
    server = grpc.server(ThreadPoolExecutor(2))
    add_EmbedderServicer_to_server(Echo(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}", NO_PROXY) as channel:
        stub = EmbedderStub(channel)
        show(stub.Embed(request(1)), *stub.Repeat(request(2)), stub.Last(map(request, [0, 3])))
        show(*stub.Each(map(request, [4, 5])))
        print(stub.Ping.future(empty_pb2.Empty()).code().name)
    server.stop(None).wait()


async def with_asyncio() -> None:
    server = grpc.aio.server()
    add_EmbedderServicer_to_server(AsyncEcho(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}", NO_PROXY) as channel:
        stub = EmbedderStub(channel)
        show(await stub.Embed(request(6)), *[reply async for reply in stub.Each(map(request, [7, 8]))])
        try:
            await stub.Ping(empty_pb2.Empty())
        except grpc.aio.AioRpcError as error:
            print(error.code().name)
    await server.stop(None)


if __name__ == "__main__":
    with_threads()
    asyncio.run(with_asyncio())
