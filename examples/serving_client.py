"""Call TensorFlow Serving's Predict with NumPy arrays. Needs the extra `serving`.

python examples/serving_client.py localhost:8500 half_plus_two x='[1, 2, 5]'

Each input is JSON, which is sent as float32, or the path of a .npy file, which keeps its dtype.
"""

import json
import sys

import grpc
import numpy as np

from tfproto import PredictionServiceStub, serving

if len(sys.argv) < 4:
    sys.exit(__doc__)
address, model, *pairs = sys.argv[1:]
inputs = {
    name: np.load(value) if value.endswith(".npy") else np.float32(json.loads(value))
    for name, value in (pair.split("=", 1) for pair in pairs)
}

with grpc.insecure_channel(address) as channel:
    response = PredictionServiceStub(channel).Predict(serving.predict_request(model, inputs), timeout=30)

for name, array in serving.outputs(response).items():
    print(f"{name!r}: {array!r}")
