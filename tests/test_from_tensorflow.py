"""Both sides of each row in docs/from-tensorflow.md give the same result."""

import json
import re

import numpy as np
import pytest
from google.protobuf.message import Message

from tests import corpus

pytestmark = pytest.mark.live

PAGE = (corpus.ROOT / "docs/from-tensorflow.md").read_text()
ROWS = re.findall(r"^\| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)
IMPORTS = "\n".join(re.findall(r"^(?:from|import) .*", PAGE, re.MULTILINE))
GIVEN = """
import tensorflow as tf
from google.protobuf import json_format, text_format
from tensorflow_serving.apis import predict_pb2

text = 'node { name: "a" op: "NoOp" }'
graph = tfproto.GraphDef.from_text(text)
data = graph.to_bytes()
array = np.float32([[1, 2], [3, 4]])
tensor = tf.make_tensor_proto(array)
serialized = tensor.SerializeToString()
response = predict_pb2.PredictResponse(outputs={"y": tensor})
batch = list(records.read("records/examples.tfrecord"))
prefix, name = "checkpoints/v2_object/ckpt-2", "model/dense/bias/.ATTRIBUTES/VARIABLE_VALUE"
checkpoint = checkpoints.open(prefix)
log_file = "events/tf2/events.out.tfevents.1.host"
"""


def plain(value):
    """Return a value of either library as Python's own types."""
    if isinstance(value, Message):
        return value.DESCRIPTOR.full_name, value.SerializeToString(deterministic=True)
    if isinstance(value, str) and value.startswith("{"):
        return json.loads(value)
    if isinstance(value, (str, bytes, int)):
        return value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "to_list"):
        return value.to_list()
    if hasattr(value, "numpy"):
        return plain(value.numpy())
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    return [plain(item) for item in value]


@pytest.mark.parametrize(("theirs", "ours"), ROWS, ids=[ours for _, ours in ROWS])
def test_a_replacement_gives_the_same_result(tf, theirs, ours, monkeypatch):
    monkeypatch.chdir(corpus.FIXTURES)
    names = {}
    exec(IMPORTS + GIVEN, names)
    assert plain(eval(ours, names)) == plain(eval(theirs, names))
