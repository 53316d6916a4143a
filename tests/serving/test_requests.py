"""Requests, responses and warmup files."""

import itertools
import shutil
import typing

import numpy as np
import pytest

import tfproto
from tests import corpus
from tfproto import serving
from tfproto.formats import records, tensors

WARMUP = "assets.extra/tf_serving_warmup_requests"
INPUT = {"example_list": {"examples": [{}]}}
TASK = {"model_spec": {"name": "m"}, "method_name": "tensorflow/serving/regress"}
REQUESTS = [
    serving.predict_request("m", {"x": np.float32([[1, 2]])}),
    tfproto.ClassificationRequest(model_spec={"name": "c"}, input=INPUT),
    tfproto.RegressionRequest(input=INPUT),
    tfproto.MultiInferenceRequest(tasks=[TASK], input=INPUT),
]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({}, ""),
        ({"signature": "s", "version": 3}, 'signature_name: "s" version { value: 3 }'),
        ({"version": 0}, "version {}"),
        ({"label": "stable"}, 'version_label: "stable"'),
    ],
)
def test_a_request_names_its_model(options, text):
    spec = serving.predict_request("m", {}, **options).model_spec
    assert spec == tfproto.ModelSpec.from_text(f'name: "m" {text}')


def test_an_input_is_an_array_a_tensor_or_a_builder():
    tensor = tfproto.TensorProto.from_text(r'dtype: DT_UINT8 tensor_shape {} tensor_content: "\7"')
    request = serving.predict_request("m", {"a": np.uint8(7), "b": tensor, "c": tensor.to_builder()})
    assert dict(request.inputs) == dict.fromkeys("abc", tensor)


@pytest.mark.parametrize("dtype", ["float32", ">i4", "bool", "complex64", "U2", object])
@pytest.mark.parametrize("size", [0, 6, 90_000])
def test_an_array_of_any_size_is_encoded_as_from_numpy_does(dtype, size):
    array = np.random.default_rng(0).integers(0, 9, (size // 3, 3)).astype(dtype).T
    expected = tfproto.PredictRequest(model_spec={"name": "m"}, inputs={"é": tensors.from_numpy(array)})
    assert serving.predict_request("m", {"é": array}) == expected


def test_an_array_of_many_megabytes_is_encoded_beside_small_ones():
    inputs = {"a": np.arange(1 << 20), "b": ["text"], "c": np.zeros(0)}
    protos = {name: tensors.from_numpy(value) for name, value in inputs.items()}
    assert dict(serving.predict_request("m", inputs).inputs) == protos


def test_a_bad_request_names_its_cause():
    with pytest.raises(ValueError, match="not both"):
        serving.predict_request("m", {}, version=1, label="stable")
    with pytest.raises(TypeError, match="mapping of input names"):
        serving.predict_request("m", np.zeros(3))
    with pytest.raises(TypeError, match="input 'x'"):
        serving.predict_request("m", {"x": None})


def test_outputs_are_decoded_from_either_encoding():
    response = tfproto.PredictResponse.from_text(r"""
        outputs { key: "b" value { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: 1.5 } }
        outputs { key: "a" value { dtype: DT_INT8 tensor_content: "\377" } }""")
    arrays = serving.outputs(response)
    assert [(name, array.tolist()) for name, array in arrays.items()] == [("a", -1), ("b", [1.5, 1.5])]
    response.outputs["typo"]
    with pytest.raises(tfproto.DecodeError, match=r"output 'typo'.*mistyped"):
        serving.outputs(response)
    with pytest.raises(TypeError, match="PredictResponse"):
        serving.outputs(REQUESTS[0])


@pytest.mark.parametrize("folder", ["model [1]/1", "memory://warmup/1"])
def test_each_kind_of_request_goes_in_its_own_field(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole_log = tfproto.PredictionLog(predict_log={"request": REQUESTS[0]})
    assert serving.write_warmup(folder, iter([*REQUESTS, whole_log])) == 5
    kinds = [log.WhichOneof("log_type") for log in records.read(f"{folder}/{WARMUP}", tfproto.PredictionLog)]
    assert kinds == ["predict_log", "classify_log", "regress_log", "multi_inference_log", "predict_log"]
    assert serving.read_warmup(folder) == [*REQUESTS, REQUESTS[0]]


def test_a_refused_warmup_leaves_the_earlier_file(tmp_path):
    serving.write_warmup(tmp_path, REQUESTS[:1] * 1000)
    with pytest.raises(ValueError, match="1,000"):
        serving.write_warmup(tmp_path, itertools.repeat(REQUESTS[1]))
    with pytest.raises(TypeError, match=r"tensorflow\.Example"):
        serving.write_warmup(tmp_path, [REQUESTS[1], tfproto.Example()])
    with pytest.raises(TypeError, match="in a list"):
        serving.write_warmup(tmp_path, REQUESTS[1])
    assert serving.read_warmup(tmp_path) == REQUESTS[:1] * 1000


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (tfproto.PredictionLog(), "no request"),
        (tfproto.PredictionLog(session_run_log={"request": {}}), "session_run_log"),
        (tfproto.PredictionLog(predict_streamed_log={}), "0 requests"),
        (tfproto.PredictionLog(predict_streamed_log={"request": [{}, {}]}), "2 requests"),
        (tfproto.ClassificationRequest(), "no examples"),
        (tfproto.MultiInferenceRequest(input=INPUT), "must name one model"),
        (tfproto.MultiInferenceRequest(tasks=[TASK | {"method_name": "x"}], input=INPUT), "must name"),
        (tfproto.MultiInferenceRequest(tasks=[TASK, TASK], input=INPUT), "same signature"),
        (tfproto.PredictRequest(inputs={"x": {"dtype": 1, "tensor_content": b"abc"}}), "no valid tensor"),
        (tfproto.PredictRequest(output_filter=["y", "y"]), "twice"),
    ],
)
def test_what_the_server_refuses_for_any_model_is_refused(tmp_path, refused, words):
    with pytest.raises(tfproto.errors.UsageError, match=f"{words}.*index 1"):
        serving.write_warmup(tmp_path, [REQUESTS[0], refused])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (serving.predict_request("m", {"x": [[1.0, 2.0]]}), "is float64, and the signature takes float32"),
        (serving.predict_request("m", {}), r"inputs \['x'\], and the request \[\]"),
        (serving.predict_request("m", {"x": np.float32([[1, 2]]), "z": 1}), "and the request"),
        (serving.predict_request("m", {}, signature="other"), "no signature 'other'"),
        (tfproto.PredictRequest(inputs=REQUESTS[0].inputs, output_filter=["no"]), "no output 'no'"),
        (REQUESTS[1], "not one for tensorflow/serving/classify"),
    ],
)
def test_a_request_that_does_not_fit_the_model_is_refused(tmp_path, refused, words):
    folder = shutil.copytree(corpus.FIXTURES / "models/tf2", tmp_path / "1")
    assert serving.write_warmup(
        folder, [tfproto.PredictionLog(predict_streamed_log={"request": REQUESTS[:1]})]
    )
    with pytest.raises(tfproto.errors.UsageError, match=words):
        serving.write_warmup(folder, [refused])


@pytest.mark.shared
@corpus.needs_shared
def test_servings_own_test_model_takes_each_kind_of_request(tmp_path):
    folder = shutil.copytree(corpus.SHARED / "public/half_plus_two_tf2", tmp_path / "1")
    requests = [
        serving.predict_request("m", {"x": np.float32([1])}),
        tfproto.ClassificationRequest(model_spec={"signature_name": "classify_x_to_y"}, input=INPUT),
        tfproto.RegressionRequest(model_spec={"signature_name": "regress_x_to_y"}, input=INPUT),
    ]
    assert serving.write_warmup(folder, requests) == 3


def test_the_folder_above_the_versions_is_refused(tmp_path):
    shutil.copytree(corpus.FIXTURES / "models/tf2", tmp_path / "00123")
    with pytest.raises(ValueError, match="00123"):
        serving.write_warmup(tmp_path, REQUESTS)
    with pytest.raises(FileNotFoundError, match="tf_serving_warmup_requests"):
        serving.read_warmup(tmp_path / "00123")


def test_a_record_that_is_not_a_log_is_named(tmp_path):
    serving.write_warmup(tmp_path, [])
    records.write(tmp_path / WARMUP, [tfproto.PredictRequest(model_spec={})])
    with pytest.raises(tfproto.DecodeError, match=r"not a PredictionLog.*index 0"):
        serving.read_warmup(tmp_path)


@pytest.mark.parametrize("module", [serving, tensors])
def test_the_annotations_can_be_evaluated(module):
    for name in module.__all__:
        public = getattr(module, name)
        assert typing.get_type_hints(public.__init__ if isinstance(public, type) else public)


@pytest.mark.live
def test_warmup_files_go_both_ways_with_the_official_classes(tf, tmp_path):
    from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

    theirs = predict_pb2.PredictRequest(
        model_spec={"name": "m"}, inputs={"x": tf.make_tensor_proto([[1.0, 2.0]])}
    )
    assert serving.predict_request("m", theirs.inputs) == REQUESTS[0]
    serving.write_warmup(tmp_path, [REQUESTS[0], theirs, REQUESTS[1]])
    stored = tf.data.TFRecordDataset(str(tmp_path / WARMUP)).as_numpy_iterator()
    first, second, third = map(prediction_log_pb2.PredictionLog.FromString, stored)
    assert first.predict_log.request == second.predict_log.request == theirs
    assert third.classify_log.request.model_spec.name == "c"

    with tf.io.TFRecordWriter(str(tmp_path / WARMUP)) as writer:
        writer.write(prediction_log_pb2.PredictionLog(predict_log={"request": theirs}).SerializeToString())
    assert serving.read_warmup(tmp_path) == REQUESTS[:1]
    response = predict_pb2.PredictResponse(outputs={"y": tf.make_tensor_proto(["a"])})
    assert serving.outputs(response)["y"].tolist() == [b"a"]


@pytest.mark.parametrize(
    ("model", "options", "field"),
    [(None, {}, "name"), ("m", {"version": "3"}, "version"), ("m", {"label": 3}, "version_label")],
)
def test_an_argument_of_the_wrong_type_is_named(model, options, field):
    with pytest.raises(TypeError, match=f"ModelSpec.{field}[.:]"):
        serving.predict_request(model, {}, **options)
