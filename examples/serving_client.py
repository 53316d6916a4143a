"""Call TensorFlow Serving's Predict with NumPy arrays. Needs the extra `serving`.

python examples/serving_client.py localhost:8500 half_plus_two x='[1, 2, 5]'
"""

import argparse
import json

import grpc
import numpy as np

from tfproto import PredictionServiceStub, PredictRequest
from tfproto.formats.tensors import from_numpy, to_numpy

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("address", help="HOST:PORT of the server's gRPC interface")
parser.add_argument("model")
parser.add_argument(
    "inputs", nargs="+", metavar="NAME=VALUE", help="a JSON value, or the path of a .npy file"
)
parser.add_argument("--signature", default="serving_default")
parser.add_argument("--dtype", default="float32", help="of the JSON values (default: %(default)s)")
args = parser.parse_args()

request = PredictRequest.new_builder()
request.model_spec_builder().set_name(args.model).set_signature_name(args.signature)
for name, _, value in (each.partition("=") for each in args.inputs):
    tensor = (
        from_numpy(np.load(value)) if value.endswith(".npy") else from_numpy(json.loads(value), args.dtype)
    )
    request.put_inputs(name, tensor)

with grpc.insecure_channel(args.address) as channel:
    try:
        response = PredictionServiceStub(channel).Predict(request.build(), timeout=30)
    except grpc.RpcError as error:
        raise SystemExit(f"{error.code().name}: {error.details()!r}") from None

for name, tensor in sorted(response.outputs.items()):
    print(f"{name!r}: {to_numpy(tensor)!r}")
