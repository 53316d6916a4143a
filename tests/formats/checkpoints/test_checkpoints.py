import os
import shutil
import subprocess
import sys
import tracemalloc
import weakref

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats import describe
from tfproto.formats import checkpoints, tensors

FIXTURES = corpus.FIXTURES / "checkpoints"
KERNEL = "model/dense/kernel/.ATTRIBUTES/VARIABLE_VALUE"


def described(checkpoint):
    return {name: describe.tensor(array) for name, array in checkpoint.load().items()}


def index_of(spec, rank):
    parts = spec.split()[rank].split(":") if rank else []
    return tuple(
        slice(None) if p == "-" else slice(int(p.split(",")[0]), sum(map(int, p.split(",")))) for p in parts
    )


@corpus.each("checkpoints")
def test_checkpoints_read_as_tensorflow_reads_them(path, expected):
    with checkpoints.open(path) as checkpoint:
        assert checkpoint.version == expected["version"]
        assert described(checkpoint) == expected["tensors"]
        for name, wanted in expected["tensors"].items():
            info = checkpoint.info(name)
            assert (info.dtype, list(info.shape)) == (wanted["dtype"], wanted["shape"])
            for spec, part in expected.get("slices", {}).get(name, {}).items():
                assert digest(checkpoint.read(name, index_of(spec, len(info.shape)))) == part
        graph = checkpoint.object_graph
        keys = {key for node in expected.get("object_graph", []) for key in node["attributes"].values()}
        assert set(graph.values() if graph else ()) == {
            name for name in checkpoint if name.startswith(tuple(keys))
        }
    if "latest" in expected:
        assert (checkpoints.latest(path.parent) == str(path)) == expected["latest"]


@pytest.mark.shared
@corpus.needs_shared
def test_public_checkpoints():
    old = checkpoints.open(corpus.SHARED / "public/session_bundle")
    assert (old.version, old["a"], old["b"]) == (1, 0.5, 2.0)
    new = checkpoints.open(corpus.SHARED / "public/half_plus_two_tf2")
    assert (new[new.object_graph["a"]], new[new.object_graph["b"]]) == (0.5, 2.0)
    assert checkpoints.open(corpus.SHARED / "public/counter").load() == {"counter": 0}


@pytest.mark.parametrize(("name", "version"), [("v2_dtypes", 2), ("v1_dtypes", 1)])
def test_we_write_the_same_bytes_as_tensorflow(tmp_path, name, version):
    checkpoints.save(tmp_path / "model", checkpoints.open(FIXTURES / name), version=version)
    ours, theirs = (
        {file.name: file.read_bytes() for file in folder.iterdir()} for folder in (tmp_path, FIXTURES / name)
    )
    assert ours == theirs


@pytest.mark.live
@pytest.mark.parametrize("version", [1, 2])
def test_a_table_of_many_blocks_has_the_same_bytes_as_tensorflows(tf, tmp_path, version):
    values = {f"{i * 7919 % 9973:04d}/{'x' * 90}": np.float32(i) for i in range(4000)}
    values = dict(sorted({**values, "5large": np.arange(200_000, dtype="f"), "6after": np.int8(-1)}.items()))
    theirs, ours = str(tmp_path / "a"), checkpoints.save(tmp_path / "b", values, version=version)
    if version == 1:
        tf.raw_ops.Save(filename=theirs, tensor_names=list(values), data=list(values.values()))
    else:
        tf.raw_ops.SaveV2(
            prefix=theirs,
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            tensors=list(values.values()),
        )
    suffix = ".index" * (version == 2)
    assert (tmp_path / f"b{suffix}").read_bytes() == (tmp_path / f"a{suffix}").read_bytes()
    assert checkpoints.open(theirs).load().keys() == checkpoints.open(ours).keys() == values.keys()


@pytest.mark.live
@corpus.each("checkpoints", lambda entry: len(entry["tensors"]) < 1000)
def test_tensorflow_restores_our_copy(tf, tmp_path, path, expected):
    options = {"version": 1} if expected["version"] == 1 else {"max_shard_size": 500}
    prefix = checkpoints.save(tmp_path / "copy", checkpoints.open(path).load(), **options)
    for name, wanted in expected["tensors"].items():
        dtype = tf.as_dtype(wanted["dtype"])
        if expected["version"] == 1:
            value = tf.raw_ops.Restore(file_pattern=prefix, tensor_name=name, dt=dtype)
        else:
            (value,) = tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[dtype]
            )
        if dtype == tf.variant:
            written = tfproto.TensorProto.parse_from(tf.io.serialize_tensor(value).numpy())
            assert describe.tensor(tensors.to_numpy(written)) == wanted
        else:
            assert digest(value.numpy(), dtype.name) == wanted


@pytest.mark.live
def test_an_edited_checkpoint_restores_into_objects(tf, tmp_path):
    def objects():
        iterator = iter(tf.data.Dataset.range(9).shuffle(9, seed=1))
        return tf.train.Checkpoint(w=tf.Variable([1.0, 2.0]), dropped=tf.Variable(1), iterator=iterator)

    saved, restored = objects(), objects()
    next(saved.iterator)
    prefix = saved.write(str(tmp_path / "model"))
    checkpoints.edit(prefix, prefix, values={"w": [2, 4]}, drop="dropped")
    del restored.dropped
    restored.read(prefix).assert_consumed()
    assert restored.w.numpy().tolist() == [2, 4]
    assert list(map(int, restored.iterator)) == list(map(int, saved.iterator))


@pytest.mark.live
def test_tensorflow_restores_a_tensor_over_2_gib(tf, tmp_path):
    rows = np.arange(2049, dtype=np.uint8)[:, None]
    prefix = checkpoints.save(tmp_path / "big", {"big": np.broadcast_to(rows, (2049, 1 << 20)), "after": 7})
    assert checkpoints.open(prefix).read("big", np.s_[-3:, -1]).tolist() == [254, 255, 0]
    big, after = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=["big", "after"], shape_and_slices=["", ""], dtypes=[tf.uint8, tf.int64]
    )
    assert (big[-3:, -1].numpy().tolist(), int(after)) == ([254, 255, 0], 7)
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    ("pointer", "found"),
    [
        ("v2_object/ckpt-2", "v2_object/ckpt-2"),
        ("v2_object/ckpt-1.index", "v2_object/ckpt-1"),
        ("v2_object/ckpt-1.data-00000-of-00001", "v2_object/ckpt-1"),
        ("v2_object/ckpt-1.meta", "v2_object/ckpt-1"),
        ("v2_object/ckpt-1*", "v2_object/ckpt-1"),
        ("v2_object/checkpoint", "v2_object/ckpt-2"),
        ("v2_object", "v2_object/ckpt-2"),
        ("v2_dtypes/", "v2_dtypes/model"),
        ("v1_dtypes", "v1_dtypes/model"),
        *(
            (f"v1_sharded/{name}", "v1_sharded/model-?????-of-00002")
            for name in ("", "model", "model.meta", "model-*", "model-00001-of-00002")
        ),
    ],
)
def test_open_takes_whatever_people_point_at(tmp_path, pointer, found):
    folder = shutil.copytree(FIXTURES, tmp_path / "run [1] 模型")
    assert checkpoints.open(f"{folder}/{pointer}").prefix == f"{folder}/{found}"


def test_a_saved_model_opens_as_its_variables():
    model = corpus.FIXTURES / "models/tf2"
    assert (
        checkpoints.open(model).prefix
        == checkpoints.open(model / "saved_model.pb").prefix
        == f"{model}/variables/variables"
    )


@pytest.mark.parametrize(
    "stale",
    [
        "/moved/away/ckpt-1",
        r"C:\\runs\\ckpt-1",
        "old/ckpt-1",
        f"{FIXTURES}/v2_object/ckpt-1",
        "memory://gone/ckpt-1",
    ],
)
def test_a_moved_or_copied_folder_opens_its_own_files(tmp_path, stale):
    folder = shutil.copytree(FIXTURES / "v2_object", tmp_path / "run")
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{stale}"\r\n')
    assert checkpoints.latest(folder) == checkpoints.open(folder).prefix == f"{folder}/ckpt-1"


def test_folders_that_name_no_single_checkpoint(tmp_path):
    assert checkpoints.latest(tmp_path) is None
    with pytest.raises(FileNotFoundError):
        checkpoints.open(tmp_path)
    folder = shutil.copytree(FIXTURES / "v2_object", tmp_path / "run")
    (folder / "checkpoint").write_text('model_checkpoint_path: "ckpt-9"')
    with pytest.raises(FileNotFoundError, match="ckpt-9"):
        checkpoints.open(folder)
    (folder / "checkpoint").unlink()
    with pytest.raises(ValueError, match="ckpt-1, ckpt-2"):
        checkpoints.open(folder)
    (folder / "ckpt-1.index").unlink()
    with pytest.raises(FileNotFoundError, match=r"ckpt-1\.index"):
        checkpoints.open(folder / "ckpt-1")
    assert checkpoints.latest(folder) == f"{folder}/ckpt-2"


def test_readable_paths_and_suggestions():
    checkpoint = checkpoints.open(FIXTURES / "v2_object")
    assert checkpoint.object_graph["model/dense/kernel"] == KERNEL
    assert ".OPTIMIZER_SLOT" in checkpoint.object_graph["optimizer/momentum/model/dense/kernel"]
    for wrong in ("model/dense/kernel", "model/dense/kernal"):
        with pytest.raises(KeyError, match=f"did you mean '{KERNEL}'"):
            checkpoint[wrong]
    assert checkpoint.get("absent") is None and 3 not in checkpoint


@pytest.mark.parametrize("name", ["v2_sharded", "v1_sharded"])
@given(
    index=arrays.basic_indices((6, 4), allow_newaxis=True)
    | st.sampled_from([[4, -6], np.s_[[1, 5], [3, 0]], np.s_[1:, [True, False] * 2], []])
)
def test_a_part_equals_the_same_part_of_the_whole(name, index):
    part = checkpoints.open(FIXTURES / name).read("grid", index)
    assert digest(part) == digest(np.arange(24, dtype=np.float32).reshape(6, 4)[index])


@pytest.mark.parametrize("index", [6, -7, (0, 0, 0), "a", 1.5, [True]])
def test_a_bad_index_is_an_index_error(index):
    with pytest.raises(IndexError):
        checkpoints.open(FIXTURES / "v2_sharded").read("grid", index)


def test_listing_and_partial_reads_touch_only_what_they_need(tmp_path):
    folder = shutil.copytree(FIXTURES / "v2_sharded", tmp_path / "run")
    (folder / "model.data-00001-of-00002").unlink()
    checkpoint = checkpoints.open(folder)
    assert checkpoint.info("grid").slices[0] == np.s_[0:2, 0:4]
    assert checkpoint.read("grid", 1).tolist() == [4, 5, 6, 7]
    with pytest.raises(FileNotFoundError, match="00001-of-00002"):
        checkpoint["grid"]


def test_part_of_a_large_tensor_takes_little_memory(tmp_path):
    whole = np.arange(6_000_000, dtype=np.int32).reshape(2, 3, -1)
    checkpoint = checkpoints.open(checkpoints.save(tmp_path / "model", {"w": whole}))
    tracemalloc.start()
    part = checkpoint.read("w", np.s_[::-1, 1:, 5::1001])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(part, whole[::-1, 1:, 5::1001])
    assert peak < 4_000_000


def test_urls_are_read_by_ranges(monkeypatch):
    prefix = checkpoints.save("memory://ranges [1]/model", {"a": np.zeros(100_000), "b": [1, 2]})
    system, sizes = type(fsspec.filesystem("memory")), []
    original = system.cat_file
    monkeypatch.setattr(
        system,
        "cat_file",
        lambda self, path, start, end: sizes.append(end - start) or original(self, path, start, end),
    )
    assert checkpoints.open(os.path.dirname(prefix))["b"].tolist() == [1, 2]
    assert 0 < sum(sizes) < 1000


@pytest.mark.parametrize("version", [1, 2])
def test_saving_holds_one_tensor_at_a_time(tmp_path, version):
    alive = []

    def made():
        assert not any(reference() is not None for reference in alive)
        array = np.zeros(100)
        alive.append(weakref.ref(array))
        return array

    checkpoints.save(tmp_path / "model", ((name, made()) for name in "cab"), version=version)
    assert list(checkpoints.open(tmp_path)) == ["a", "b", "c"]


def test_saving_again_leaves_no_stale_files(tmp_path):
    values = {"a": np.zeros(10, "u1"), "b": np.zeros(10, "u1"), "c": np.zeros(99, "u1"), "d": "text"}
    checkpoints.save(tmp_path / "m", values, max_shard_size=20)
    assert [path.stat().st_size for path in sorted(tmp_path.glob("m.data*"))] == [20, 99, 9]
    checkpoints.save(tmp_path / "m", values)
    assert sorted(os.listdir(tmp_path)) == ["m.data-00000-of-00001", "m.index"]
    checkpoints.save(tmp_path / "m", values, version=1)
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize(
    ("values", "options", "error", "words"),
    [
        ({"w": np.uint32(1)}, {"version": 1}, tfproto.UnsupportedError, "'w'.*uint32"),
        ({"w": tensors.OptionalValue()}, {"version": 1}, tfproto.UnsupportedError, "'w'.*variant"),
        ([("w", 1), ("w", 2)], {}, ValueError, "twice"),
        ({"": 1}, {}, ValueError, "cannot name"),
        ({1: 1}, {}, TypeError, "str"),
        ({"w": None}, {}, TypeError, "'w'"),
        ({}, {"version": 3}, ValueError, "version"),
    ],
)
def test_what_cannot_be_saved_is_named_and_leaves_nothing(tmp_path, values, options, error, words):
    with pytest.raises(error, match=words):
        checkpoints.save(tmp_path / "model", values, **options)
    assert not os.listdir(tmp_path)


def test_saving_to_a_name_that_open_returned_or_took(tmp_path):
    checkpoints.save(tmp_path / "m.index", {"w": 1})
    assert list(checkpoints.open(tmp_path / "m")) == ["w"]
    sharded = checkpoints.open(shutil.copytree(FIXTURES / "v1_sharded", tmp_path / "v1"))
    with pytest.raises(ValueError, match="new prefix"):
        checkpoints.save(sharded.prefix, sharded, version=1)


@pytest.mark.live
def test_a_table_has_a_path_for_each_of_its_tensors(tf, tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    table.insert(tf.constant([1], tf.int64), tf.constant([2], tf.int64))
    checkpoint = checkpoints.open(tf.train.Checkpoint(t=table).write(str(tmp_path / "m")))
    assert {path: checkpoint[name].tolist() for path, name in checkpoint.object_graph.items()} == {
        "t/table-keys": [1],
        "t/table-values": [2],
    }


@corpus.each("checkpoints")
def test_scan_and_info_agree_with_the_whole_tensor(path, expected):
    checkpoint = checkpoints.open(path)
    for name in checkpoint:
        whole, runs = checkpoint[name], list(checkpoint.scan(name))
        assert checkpoint.info(name).shape == whole.shape == tuple(expected["tensors"][name]["shape"])
        assert sum(run.size for run in runs) == whole.size
        if not whole.dtype.hasobject:
            assert b"".join(run.tobytes() for run in runs) == whole.tobytes()


def test_scan_holds_little_and_finds_damage(tmp_path):
    checkpoint = checkpoints.open(checkpoints.save(tmp_path / "m", {"w": np.ones((3, 2_000_000), "f4")}))
    tracemalloc.start()
    assert sum(run.sum() for run in checkpoint.scan("w")) == 6_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000
    with open(tmp_path / "m.data-00000-of-00001", "r+b") as file:
        file.write(b"!")
    with pytest.raises(tfproto.ChecksumError, match="tensor 'w'"):
        list(checkpoint.scan("w"))


def test_a_large_tensor_is_saved_while_python_exits(tmp_path):
    program = (
        "import atexit, sys, numpy; from tfproto.formats import checkpoints;"
        "atexit.register(checkpoints.save, sys.argv[1], {'w': numpy.arange(1 << 20)})"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "model"], check=True)
    assert np.array_equal(checkpoints.open(tmp_path / "model")["w"], np.arange(1 << 20))
