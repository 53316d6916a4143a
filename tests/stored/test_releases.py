"""What an earlier release stored opens whole. `store.py` shows what each file and pickle was made from."""

import dataclasses
import io
import pickle
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

import tfproto
from tests._facade.test_delimited_writing import OLD as BEFORE_THE_KILL
from tests.codegen.test_own_protos import ANSWERS, HERE, run_with
from tests.programs import run
from tests.stored import numpy_names, store
from tests.stored.store import OPS, TENSORS, URL
from tfproto import errors
from tfproto.formats import (
    checkpoints,
    events,
    examples,
    files,
    models,
    ops,
    records,
    snapshots,
    tensors,
    tfds,
)

RELEASES = sorted(Path(__file__).parent.glob("release_*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release):
    """Return a function that loads a pickle, with the files that pickles name in their place."""
    numpy_names.allow_numpy_2_pickles()
    memory = fsspec.filesystem("memory")
    memory.put(f"{release}/files/", URL, recursive=True)
    yield lambda name: pickle.loads((release / "pickles" / f"{name}.pickle").read_bytes())
    memory.rm(URL, recursive=True)


def numbers(rows):
    return [row.features.feature["n"].int64_list.value[0] for row in rows]


def of_the_copy(parts):
    """Since release 3 a part is tied to one version of its file, and the tests read a copy of that file."""
    return [dataclasses.replace(part, _listed=None) for part in parts]


def points(elements):
    return [(int(each.x), each.y.to_list()) for each in elements]


POINTS = [(0, [[0], [2, 3]]), (1, [[1], [2, 3]])]


def test_files(release):
    files = release / "files"
    for name in ("op.pb", "op.pbtxt", "op.json"):
        assert tfproto.load(files / name, tfproto.OpDef) == OPS[0]
    assert list(tfproto.read_delimited(files / "ops.bin", tfproto.OpDef)) == OPS
    for prefix in ("v1", "v2"):
        np.testing.assert_equal(checkpoints.open(files / prefix).load(), TENSORS)
    assert numbers(records.read(files / "*.tfrecord", tfproto.Example)) == [0, 1, 2] * 4
    assert points(snapshots.open(files / "snapshot")) == POINTS
    columns = events.scalars(files / "logs")
    assert [column.tolist() for column in columns.values()] == [["."], ["loss"], [3], [1.0], [0.5]]
    assert list(models.open(files / "model").signatures) == ["run"]


def test_each_pickle_loads_before_anything_of_ours_is_imported(release, tmp_path):
    # A fork for each is a fresh process that need not import NumPy again.
    program = tmp_path / "load.py"
    program.write_text(f"""
import multiprocessing, pathlib, pickle, runpy, numpy
runpy.run_path({numpy_names.__file__!r})["allow_numpy_2_pickles"]()
def load(path):
    return type(pickle.loads(path.read_bytes())).__name__
if __name__ == "__main__":
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        print(len(pool.map(load, pathlib.Path({str(release)!r}).glob("pickles/*"), chunksize=1)))
""")
    assert int(run(program).stdout) == len(list(release.glob("pickles/*"))) > 20


def test_messages_and_their_tools(stored):
    assert stored("message") == OPS[0]
    assert stored("nested_message") == OPS[0].input_arg[0]
    assert stored("other_package") == tfproto.pb.xla.ShapeProto(dimensions=[2])
    assert stored("builder").set_name("Sub").build() == tfproto.OpDef(name="Sub", input_arg=OPS[0].input_arg)
    assert stored("classes") == [tfproto.OpDef.ArgDef, tfproto.OpDef.Builder, tfproto.PredictionServiceStub]
    assert stored("parser").parse_from(b"\n\x03Abs") == OPS[1]
    with pytest.raises(tfproto.LimitError):
        stored("parser").parse_from(b"\n\x04Abss")
    assert stored("decoder").feed(b"bs") == [OPS[1]]
    assert stored("unknown_fields").to_bytes() == b"\xf8\x07\x05"


def test_errors(stored):
    kinds = ["Error", "DecodeError", "TruncatedError", "ChecksumError", "LimitError", "UnsupportedError"]
    assert [type(error) for error in stored("errors")] == [getattr(tfproto, kind) for kind in kinds]
    assert {str(error) for error in stored("errors")} == {"p: why (index 1, offset 2)"}
    assert isinstance(stored("warning"), events.IncompleteLogWarning)


def test_values(stored):
    assert stored("ragged").to_list() == [[7, 8], [9]]
    assert stored("tensor_list") == tensors.TensorList([np.ones(2, "f4"), None], "float32", (2,))
    assert stored("optional") == tensors.OptionalValue([np.arange(2)])
    assert tensors.from_numpy(stored("quantized")).dtype == tfproto.DT_QINT8
    assert stored("tensor_info") == checkpoints.TensorInfo("a", "float32", (2, 3), 24, ())
    assert stored("sparse").values.tolist() == [2.5]


def test_record_sources(stored):
    parts = of_the_copy(stored("parts"))
    assert numbers(records.read(parts[1:], tfproto.Example)) == [1, 2]
    (batch,) = examples.read_batches(parts, stored("features"))
    assert (batch["n"].tolist(), batch["m"].to_list()) == ([0, 1, 2], [[], [], []])


def test_snapshots(stored):
    assert points(stored("snapshot")) == points(stored("shard")) == POINTS
    assert points([stored("element")]) == POINTS[:1]
    assert stored("spec").x == snapshots.Spec("int64", ())


def test_models(stored):
    signature = models.Signature("", {"x": models.TensorSpec("x:0", "float32", (None,))}, {})
    assert stored("signature") == stored("model").signatures["run"] == signature
    assert [stored("problem")] == ops.check(stored("model"))


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
class TestFromRelease2On:
    def test_files(self, release):
        folder = release / "files"
        assert numbers(records.read(folder / "table", tfproto.Example)) == [0, 2, 1, 3]
        for name in ("w.safetensors", "w.npz"):
            np.testing.assert_equal(files.read_tensor(folder / name, "a")[1], TENSORS["a"])
        assert list(files.read(folder / "rows.parquet")) == [{"n": [0]}, {"n": [1]}, {"n": [2]}]

    def test_results_of_files(self, stored):
        shards = [f"{URL}/table/train-0000{number}-of-00002" for number in range(2)]
        found, verification = stored("found"), stored("verification")
        assert (found.kind, found.message, list(found.files)) == ("records", tfproto.Example, shards)
        assert numbers(files.read(found)) == [0, 2, 1, 3]
        assert files.verify(stored("walk")[0]).checked == [f"{URL}/model/saved_model.pb"]
        assert (verification.faults, verification.checked) == ([], shards)
        assert stored("conversion") == files.Conversion("memory://other/op.json", "json", 1, None, [])
        assert [type(error) for error in stored("file_errors")] == [files.UsageError, files.UnrecognisedError]
        assert {str(error) for error in stored("file_errors")} == {"p: why"}

    def test_other_values(self, stored):
        assert stored("enum_member") is tfproto.DT_FLOAT
        assert (stored("difference").name, stored("difference").max_abs) == ("a", 2.0)
        assert "2.22 lacks Custom" in str(stored("compatibility"))
        assert stored("overview").tags == [events.Tag(".", "loss", "scalar", 1, 3, 3, ("loss",))]
        assert stored("media").extension == ".png"
        assert [type(each) for each in stored("more_warnings")] == [files.LossWarning, events.OddValueWarning]
        assert numbers(records.read(of_the_copy(stored("part_with_options")), tfproto.Example)) == [0, 1, 2]


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)
class TestFromRelease3On:
    def test_compressed_files(self, release):
        assert tfproto.load(release / "files/op.pbtxt.gz", tfproto.OpDef) == OPS[0]
        assert list(tfproto.read_delimited(release / "files/ops.bin.gz", tfproto.OpDef)) == OPS

    def test_a_journal_gives_the_new_shards_and_the_next_save_clears_it(self, release, tmp_path):
        folder = shutil.copytree(release / "files/interrupted", tmp_path / "interrupted")
        assert numbers(records.read(folder, tfproto.Example)) == [10, 12, 11, 13]
        examples.write(folder / "train", {"n": np.arange(2)}, shards=1)
        assert [file.name for file in folder.iterdir()] == ["train-00000-of-00001"]

    def test_generated_modules(self, release):
        assert run_with([release / "generated"], HERE / "typed_server.py").stdout == ANSWERS

    def test_tfds_descriptions(self, stored):
        episodes, digits = stored("tfds_info"), stored("tfds_info_with_labels")
        assert (episodes.name, episodes.version, episodes.splits) == ("episodes", "1.0.0", {"train": 6})
        assert episodes.features == stored("tfds_features") == tfds.info(store.TFDS / "episodes").features
        assert (episodes.labels, digits.splits) == ({}, {"train": 12, "test": 4})
        assert digits.labels == {"label": (store.TFDS / "digits/1.0.0/label.labels.txt").read_text().split()}
        assert files.verify(stored("tfds_found")).ok

    def test_an_episode_keeps_its_steps(self, stored):
        episode, expected = stored("tfds_episode"), tfds.open(store.TFDS / "episodes", "train")[0]
        assert episode["task"] == b"task 5"
        assert len(episode["steps"]) > 0
        np.testing.assert_equal(list(episode["steps"]), list(expected["steps"]))
        assert type(episode["steps"]) is tfds.Steps
        np.testing.assert_equal(episode["steps"][1:]["action"], expected["steps"][1:]["action"])

    def test_a_stored_episode_and_description_can_be_written(self, stored, tmp_path):
        episode = stored("tfds_episode")
        tfds.write(tmp_path / "a/1.0.0", {"train": [episode]}, like=stored("tfds_info"))
        tfds.write(tmp_path / "b/1.0.0", {"train": [episode]}, features=stored("tfds_features"))
        for name in "ab":
            np.testing.assert_equal(
                list(tfds.open(tmp_path / name, "train")[0]["steps"]), list(episode["steps"])
            )
        digits = stored("tfds_info_with_labels")
        assert tfds.write(tmp_path / "c/1.0.0", {"train": []}, like=digits).labels == digits.labels

    def test_other_values(self, stored):
        assert stored("message_differences")[0] == tfproto.Difference("name", "Add", "Abs")
        assert str(stored("error_with_remedy")) == "p: why; pass force=True to go on"
        assert isinstance(stored("error_with_remedy"), errors.ExistsError)
        assert (stored("column_error").column, stored("column_error").is_rounding) == ("c", True)
        expected = {"s": examples.Variable("text"), "n": examples.Fixed("int64", nullable=True)}
        assert repr(stored("text_features")) == repr(expected)
        assert repr(stored("inferred")) == repr({"n": examples.Fixed("int64")})
        assert stored("description")["graphs"][0]["nodes"] == 1
        assert not stored("failed_verification").ok


@pytest.mark.parametrize("release", RELEASES[3:], ids=lambda folder: folder.name)
class TestFromRelease4On:
    def test_files(self, release):
        folder = release / "files"
        assert list(tfproto.read_jsonl(folder / "ops.jsonl", tfproto.OpDef)) == OPS
        assert numbers(records.read(folder / "interrupted_one_file", tfproto.Example)) == [10, 11, 12, 13]
        assert tfds.open(folder / "tfds/own", "train")[0]["steps"]["x"].tolist() == [1, 0, 1]

    def test_safetensors_gives_back_the_object_graph(self, release, tmp_path):
        files.convert(release / "files/objects.safetensors", tmp_path / "again.ckpt")
        original = checkpoints.open(store.OBJECT_CHECKPOINT).load()
        assert "_CHECKPOINTABLE_OBJECT_GRAPH" in original
        np.testing.assert_equal(checkpoints.open(tmp_path / "again.ckpt").load(), original)

    def test_the_journal_of_a_killed_append_lets_the_next_go_on(self, release, tmp_path):
        path = shutil.copytree(release / "torn", tmp_path / "torn") / "ops"
        tfproto.write_delimited(path, OPS, append=True)
        assert list(tfproto.read_delimited(path, tfproto.OpDef)) == BEFORE_THE_KILL + OPS

    def test_values(self, stored):
        assert [each.name for each in stored("comparison").tensors] == ["b", "c"]
        assert list(files.read(stored("jsonl_found"))) == OPS
        assert stored("log_value") == events.Value("train", "loss", 7, 10.0, "scalar", 0.5)
        assert stored("tfds_own_features") == store.OWN_FEATURES
        assert stored("tfds_chosen_steps")["x"].tolist() == [1, 0]
        expected = tfds.open(store.TFDS / "episodes", "train")[0]["steps"]["observation"]["image"]
        np.testing.assert_equal(stored("tfds_columns")["image"], expected)

    def test_a_part_keeps_its_partition_columns(self, stored):
        (batch,) = examples.read_batches(of_the_copy(stored("parts_with_columns")))
        assert (batch["n"].to_list(), batch["year"].to_list()) == ([[0], [1]], [[2020], [2020]])


def test_new_pickles_name_only_public_modules():
    store.write_files()
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    for value in store.values().values():
        Recorder(io.BytesIO(pickle.dumps(value))).load()
    for folder in (URL, "memory://other"):
        fsspec.filesystem("memory").rm(folder, recursive=True)
    assert {name for name in named if name.startswith("tfproto.") and "._" in name} <= {
        "tfproto._pool.unpickle",
    }
