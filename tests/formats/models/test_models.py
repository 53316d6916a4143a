import functools
import http.server
import multiprocessing
import pickle
import shutil
import threading

import pytest
from upath import UPath

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats.checkpoints.unguarded import save_unguarded
from tfproto.formats import checkpoints, models, ops

MODELS = corpus.FIXTURES / "models"
TRAINED = corpus.FIXTURES / "weights"


def described(signature):
    def side(specs):
        return {
            key: {
                "name": s.name,
                "dtype": s.dtype,
                "shape": s.shape and [-1 if n is None else n for n in s.shape],
            }
            for key, s in specs.items()
            if s.kind == "dense"
        }

    return {
        "method_name": signature.method_name,
        "inputs": side(signature.inputs),
        "outputs": side(signature.outputs),
    }


def dense_only(signature):
    sides = {
        side: {
            k: {**v, "shape": v["shape"] or (None if v["shape"] is None else ())}
            for k, v in signature[side].items()
            if v["name"]
        }
        for side in ("inputs", "outputs")
    }
    return signature | sides


@corpus.each("models", lambda entry: entry["kind"] != "OpList")
def test_models_read_as_tensorflow_reads_them(path, expected):
    for graph in expected.get("meta_graphs", [expected]):
        with models.open(path, graph.get("tags")) as model:
            assert type(model.proto).__name__ == expected["kind"]
            assert (model.tags, len(model.graph.node), ops.used(model)) == (
                graph.get("tags", []),
                graph["node_count"],
                graph["ops"],
            )
            assert {key: described(each) for key, each in model.signatures.items()} == {
                key: dense_only(each) for key, each in graph.get("signatures", {}).items()
            }
            assert ops.check(model) == []
            if "variables" in expected:
                assert model.missing_variables() == []
            if "stripped_op_list" in graph:
                assert [op.name for op in ops.stripped_op_list(model).op] == graph["stripped_op_list"]
            if "variables" in expected:
                assert {name: digest(value) for name, value in model.variables.items()} == expected[
                    "variables"
                ]
            if "constants" in expected:
                assert {name: digest(value) for name, value in model.constants().items()} == expected[
                    "constants"
                ]


@pytest.mark.shared
@corpus.needs_shared
@pytest.mark.parametrize(
    ("name", "signature"), [("half_plus_two_tf2", "serving_default"), ("counter", "incr_counter")]
)
def test_public_models(name, signature):
    model = models.open(corpus.SHARED / "public" / name)
    assert signature in model.signatures and model.variables
    assert ops.check(model) == []


def test_a_tag_set_must_be_chosen():
    path = MODELS / "tf1_two_tag_sets"
    for tags in (None, "gpu"):
        with pytest.raises(ValueError, match=r"\['serve'\], \['serve', 'gpu'\]"):
            models.open(path, tags)
    assert models.open(path, "gpu, serve").tags == ["serve", "gpu"]


def test_sparse_and_ragged_inputs_come_by_their_components():
    inputs = models.open(MODELS / "tf1_two_tag_sets", ["serve"]).signatures["serving_default"].inputs
    assert [(s.kind, s.dtype, s.shape) for s in (inputs["s"], inputs["r"])] == [
        ("sparse", "int32", (None, 3)),
        ("ragged", "int64", (None, None)),
    ]
    assert [part.name for part in inputs["s"].components.values()] == [
        "s/indices:0",
        "s/values:0",
        "s/shape:0",
    ]
    assert [part.name for part in inputs["r"].components.values()] == ["r/flat_values:0", "r/row_splits_0:0"]


@pytest.mark.parametrize("name", ["tf2/saved_model.pb", "model.meta", "frozen.pb"])
@pytest.mark.parametrize("format", ["binary", "text", "json"])
def test_a_model_is_told_by_content_not_by_name(tmp_path, name, format):
    original = models.open(MODELS / name).proto
    tfproto.save(original, tmp_path / "download (1)", format=format)
    assert models.open(tmp_path / "download (1)").proto.to_text() == original.to_text()


def test_variables_are_opened_only_when_asked_for(tmp_path):
    shutil.copy(MODELS / "tf2/saved_model.pb", tmp_path)
    model = models.open(tmp_path)
    assert "serving_default" in model.signatures
    with pytest.raises(FileNotFoundError, match="variables"):
        len(model.variables)
    assert models.open(MODELS / "frozen.pb").variables == {}


def test_what_is_no_model_is_named(tmp_path):
    tfproto.save(ops.registry(), tmp_path / "ops.pb")
    with pytest.raises(tfproto.DecodeError, match="not a SavedModel"):
        models.open(tmp_path / "ops.pb")
    shutil.copytree(MODELS / "tf2", tmp_path / "00001")
    with pytest.raises(FileNotFoundError, match="its folders 00001"):
        models.open(tmp_path)
    (tmp_path / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(64))
    with pytest.raises(tfproto.UnsupportedError, match="HDF5"):
        models.open(tmp_path / "model.h5")


@pytest.mark.parametrize("name", ["tf1_frozen.pb", "keras3_frozen.pb"])
def test_a_frozen_graphs_inputs_and_outputs(name):
    model, expected = models.open(TRAINED / name), corpus.expected("weights")[name]
    assert (list(model.inputs), list(model.outputs)) == (expected["inputs"], expected["outputs"])
    assert model.inputs["x"] == models.TensorSpec("x:0", "float32", (None, 4))
    assert [spec.dtype for spec in model.outputs.values()] == ["float32"]


def test_an_outputs_dtype_is_not_guessed_from_its_input():
    graph = tfproto.GraphDef()
    graph.node.add(name="same", op="Equal").attr["T"].type = tfproto.DT_FLOAT
    assert models.Model("graph.pb", graph, None).outputs["same"].dtype is None


@pytest.mark.live
def test_freezing_a_loop_adds_no_inputs(tf):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = tf.function(lambda x: tf.map_fn(tf.sin, x)).get_concrete_function(tf.TensorSpec([None]))
    graph = tfproto.convert(
        convert_variables_to_constants_v2(function).graph.as_graph_def(), tfproto.GraphDef
    )
    assert sum(node.op == "Placeholder" for node in graph.node) > 1
    assert list(models.Model("frozen.pb", graph, None).inputs) == ["x"]


def test_inputs_and_outputs_follow_the_default_signature():
    model = models.open(TRAINED / "keras3_export")
    signature = model.signatures["serving_default"]
    assert (model.inputs, model.outputs) == (signature.inputs, signature.outputs)


@pytest.mark.parametrize("name", ["tf2", "tf1_two_tag_sets"])
def test_variables_that_the_graph_restores_and_the_checkpoint_lacks(tmp_path, name):
    folder = shutil.copytree(MODELS / name, tmp_path / name)
    keys = sorted(checkpoints.open(folder))
    save_unguarded(folder / "variables/variables", checkpoints.open(folder).load(keys[:-1]))
    assert models.open(folder, "serve").missing_variables() == keys[-1:]
    shutil.rmtree(folder / "variables")
    assert models.open(folder, "serve").missing_variables() == keys


@pytest.mark.live
def test_a_warm_start_from_another_checkpoint_is_not_missing(tf, tmp_path):
    v1 = tf.compat.v1
    other = checkpoints.save(tmp_path / "other", {"pretrained": tf.ones(2).numpy()})
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.init_from_checkpoint(other, {"pretrained": v1.get_variable("w", (2,))})
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, str(tmp_path / "model"))
    assert models.open(prefix + ".meta").missing_variables() == []


@pytest.fixture
def server(request):
    """Serves the fixtures by ranges. For a folder it answers with the status given, and lists nothing."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, send_body):
            path, _, query = self.path.partition("?")
            file, status, body = TRAINED / path.lstrip("/"), 404, b"<html>Nothing to see</html>"
            if query != "token=a/b":
                status = 401
            elif file.is_dir():
                status = request.param
            elif file.exists():
                status, body = 200, file.read_bytes()
            size, wanted = len(body), status == 200 and self.headers["Range"]
            self.send_response(206 if wanted else status)
            if wanted:
                first, last = wanted.removeprefix("bytes=").split("-")
                body = body[int(first) : int(last or size) + 1]
                self.send_header("Content-Range", f"bytes {first}-{int(first) + len(body) - 1}/{size}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if send_body:
                self.wfile.write(body)

        do_GET = functools.partialmethod(answer, True)
        do_HEAD = functools.partialmethod(answer, False)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("server", [200, 403, 404], indirect=True)
def test_a_saved_model_opens_on_a_server_with_no_listings(server):
    for name in ("module_saved", "module_saved/", "module_saved/saved_model.pb"):
        assert models.open(f"{server}/{name}?token=a/b").weights()["output_gain"].shape == ()
    assert models.open(f"{server}/estimator/model.ckpt-2.meta?token=a/b").weights().parameter_count == 28
    with pytest.raises(FileNotFoundError):
        models.open(f"{server}/absent?token=a/b")
    with pytest.raises(OSError, match="401") as refusal:
        models.open(f"{server}/module_saved?token=secret")
    assert "secret" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("server", [404], indirect=True)
def test_a_model_in_use_survives_pickling_and_fork(server):
    for path in (TRAINED / "module_saved", f"{server}/module_saved?token=a/b", TRAINED / "tf1_frozen.pb"):
        model = models.open(path)
        values = dict(model.weights())

        def check(model=model, values=values):
            assert checkpoints.diff(model.weights(), values) == []

        check(pickle.loads(pickle.dumps(model)))
        assert checkpoints.diff(pickle.loads(pickle.dumps(model.weights())), values) == []
        child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
        child.start()
        child.join(30)
        assert child.exitcode == 0


def test_a_upath_is_a_path():
    folder = UPath("memory://upath/model")
    for file in ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"):
        (folder / file).write_bytes((TRAINED / "module_saved" / file).read_bytes())
    assert models.open(folder).weights()["tied"].shape == (4, 3)
    assert "gain" not in checkpoints.open(checkpoints.edit(folder, folder / "new", drop="gain")).object_graph
