"""Call a model on TensorFlow Serving. Needs the extra `serving`.

python examples/serving_client.py localhost:8500 my_model x='[1, 2, 5]'

Each input is JSON, or the path of a .npy file. The client casts it to the dtype that the model takes.
"""

import json
import sys

import numpy as np

from tfproto import serving

if len(sys.argv) < 4:
    sys.exit(__doc__)
address, model, *pairs = sys.argv[1:]

inputs = {}
for pair in pairs:
    name, _, value = pair.partition("=")
    inputs[name] = np.load(value) if value.endswith(".npy") else json.loads(value)

with serving.Client(address, model) as client:
    for name, array in client.predict(inputs).items():
        print(f"{name!r}: {array!r}")
