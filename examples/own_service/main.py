"""A gRPC service of your own whose messages hold tensors, and a call to it. In this folder:

pip install 'tfproto[serving,codegen]'
python -m tfproto.codegen embed.proto -I . --out .
python main.py
"""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from embed_pb2 import EmbedRequest, EmbedResponse
from embed_pb2_grpc import EmbedderServicer, EmbedderStub, add_EmbedderServicer_to_server

from tfproto.formats.tensors import from_numpy, to_numpy


class VowelCounter(EmbedderServicer):
    def Embed(self, request: EmbedRequest, context: grpc.ServicerContext) -> EmbedResponse:
        counts = [[text.count(vowel) for vowel in "aeiou"] for text in request.texts]
        return EmbedResponse(vectors=from_numpy(counts, np.float32, shape=[len(counts), 5]))


server = grpc.server(ThreadPoolExecutor(4))
add_EmbedderServicer_to_server(VowelCounter(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()

with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
    response = EmbedderStub(channel).Embed(EmbedRequest(texts=["banana", "queue"]), timeout=30)
print(to_numpy(response.vectors))
server.stop(grace=None)
