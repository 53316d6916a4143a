import gzip
import os
import pickle
import random
import re
import tracemalloc
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
from upath import UPath

import tfproto
from tests import corpus
from tests.formats.checkpoints.unguarded import save_unguarded
from tfproto.formats import checkpoints, files, records

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


@pytest.mark.parametrize(
    "folder", [corpus.FIXTURES, pytest.param(corpus.SHARED, marks=[pytest.mark.shared, corpus.needs_shared])]
)
def test_what_tensorflow_wrote_is_sound(folder):
    result = files.verify(folder)
    assert result.faults == []
    # Only bare protobuf, which nothing marks, and text go unread.
    unread = [path for path in result.skipped if result.reasons[path] != "text"]
    assert {Path(path).parent.name for path in unread} <= {"tensors", "variants", "streams", "__pycache__"}


def flipped(data, place):
    changed = bytearray(data)
    changed[place] ^= 0x40
    return bytes(changed)


def test_each_damaged_file_of_a_mixed_folder_is_found(take):
    """The files have neutral names, except where the format itself finds them by name."""
    take("records/examples.tfrecord", "a")
    take("records/examples.tfrecord.gz", "b")
    take("records/examples.tfrecord.zz", "c")
    records.write("d", [b"one", b"two" * 50], compression="SNAPPY")
    records.write("e", [b"a single record"])
    records.write("f", [random.Random(0).randbytes(70_000)] * 2)
    take("events/tf2/events.out.tfevents.1.host", "g")
    take("checkpoints/v1_dtypes/model", "h")
    np.savez_compressed("i.npz", x=np.random.default_rng(0).random(100))
    os.rename("i.npz", "i")
    checkpoints.save("j", {"x": np.arange(9), "y": np.arange(9)}, max_shard_size=80)
    take("models/frozen.pb", "k")
    take("models/model.meta", "l")
    take("models/tf2/saved_model.pb", "m")
    take("models/tf2/variables", "variables")
    safetensors.numpy.save_file({"x": np.arange(9)}, "n")
    pyarrow.parquet.write_table(pyarrow.table({"x": range(500)}), "o", write_page_checksum=True)
    take("snapshots/save_none", "p")
    Path("notes").write_text("Nothing to check.\n")
    sound = files.verify(".")
    assert (sound.faults, sound.skipped) == ([], ["./notes"])

    missed = []
    for path in map(Path, sound.checked):
        data = path.read_bytes()
        damage = {"cut": data[:-3]}
        if path.name in "klmn":  # These have no checksums, so only their framing can show damage.
            damage |= {"halved": data[: len(data) // 2 + 1], "start": b"\x07" + data[1:]}
        elif path.name not in ("snapshot.metadata", "dataset_spec.pb"):
            places = [0, 1, 11, len(data) // 3] + ([] if path.name == "i" else [-1])
            damage |= {place: flipped(data, place) for place in places if (path.name, place) != ("i", 11)}
        for how, damaged in damage.items():
            path.write_bytes(damaged)
            if (
                not files.verify(path.parent if path.parent.name != "variables" else ".").faults
                and not files.verify(".").faults
            ):
                missed.append((str(path), how))
        path.write_bytes(data)
    assert missed == []


def test_an_object_graph_that_names_a_missing_tensor_is_a_fault():
    tensors = checkpoints.open(corpus.FIXTURES / "checkpoints/v2_object").load()
    del tensors["model/dense/bias/.ATTRIBUTES/VARIABLE_VALUE"]
    save_unguarded("model", tensors)
    (fault,) = files.verify(".").faults
    assert "missing: 'model/dense/bias" in fault.reason


def test_variables_that_lack_what_the_graph_restores_are_a_fault(take):
    take("models/tf1_two_tag_sets", "model")
    save_unguarded("model/variables/variables", {"other": 1})
    assert all("the graph restores" in fault.reason for fault in files.verify("model").faults or [None])


def test_a_damaged_graph_does_not_hide_damaged_variables(take):
    take("models/tf2", "model")
    for name in ("saved_model.pb", "variables/variables.data-00000-of-00001"):
        os.truncate(f"model/{name}", 10)
    assert len({fault.path for fault in files.verify("model").faults}) == 2


def test_data_files_of_an_earlier_save_are_not_counted_as_checked():
    checkpoints.save("model", {"x": 1})
    Path("model.data-00001-of-00002").write_bytes(b"left over")
    result = files.verify(".")
    assert (result.faults, len(result.checked), result.skipped) == ([], 2, ["./model.data-00001-of-00002"])


def test_finite_names_the_tensors():
    tensors = {
        "a": np.array([np.nan, np.inf], ml_dtypes.bfloat16),
        "b": np.array([1j * np.nan]),
        "c": 1.0,
        "d": b"x",
    }
    checkpoints.save("model", tensors)
    assert files.verify("model").faults == []
    assert [fault.reason for fault in files.verify("model", finite=True).faults] == [
        "tensor 'a' is not finite: 1 NaN and 1 infinite",
        "tensor 'b' is not finite: 1 NaN and 0 infinite",
    ]


def test_a_large_tensor_is_never_held_whole():
    checkpoints.save("model", {"w": np.broadcast_to(np.ones(1 << 16, "f4"), (256, 1 << 16))})
    tracemalloc.start()
    try:
        files.convert("model", "w.safetensors")
        files.convert("w.safetensors", "w.npz")
        result = files.verify(".", finite=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.faults, len(result.checked)) == ([], 4)
    assert peak < 32 << 20


def test_progress_counts_stored_bytes(take):
    take("checkpoints/v2_dtypes", "a")
    records.write("b", [random.Random(0).randbytes(100_000)] * 40, compression="GZIP")
    calls = []
    result = files.verify(".", progress=lambda *call: calls.append(call))
    total = sum(map(os.path.getsize, result.checked))
    assert calls == sorted(calls) and calls[-1] == (total, total)
    assert any(total // 5 < done < total * 4 // 5 for done, _ in calls)


def test_max_size_is_a_fault_and_the_next_file_is_read():
    records.write("a", [bytes(100)])
    records.write("b", [bytes(10)])
    result = files.verify(".", max_size=50)
    assert ([type(fault) for fault in result.faults], len(result.checked)) == ([tfproto.LimitError], 2)


def test_damage_of_any_kind_is_a_fault_or_a_refusal_and_never_a_crash(take):
    np.savez_compressed("a.npz", x=np.arange(9), y=np.array(["é"]))
    safetensors.numpy.save_file({"x": np.arange(9)}, "b")
    pyarrow.parquet.write_table(pyarrow.table({"x": ["a", "b"]}), "c")
    for fixture in ("models/frozen.pb", "models/tf2/fingerprint.pb", "records/examples.tfrecord.gz"):
        take(fixture, Path(fixture).name)
    chance = random.Random(0)
    for path in sorted(Path().iterdir()):
        data = path.read_bytes()
        for _ in range(int(os.environ.get("TFPROTO_MUTATIONS", 20))):
            changed = bytearray(data)
            changed[chance.randrange(len(data))] = chance.randrange(256)
            path.write_bytes(changed[: chance.choice([None, None, chance.randrange(len(data))])])
            result = files.verify(path)
            assert [*result.checked, *result.skipped] == [str(path)]
            with suppress(tfproto.Error):
                files.describe(path)


@pytest.mark.parametrize("name", ["frozen.pb", "model.meta"])
@pytest.mark.parametrize("size", [9, 30, 100])
def test_a_graph_that_was_cut_early_is_found(take, name, size):
    os.truncate(take(f"models/{name}", name), size)
    assert files.verify(".").faults


def test_damage_to_any_byte_of_a_zlib_file_is_found_beside_a_sound_one():
    records.write("sound", [b"abc"] * 5, compression="ZLIB")
    data = Path("sound").read_bytes()
    for place in range(len(data)):
        Path("a").write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        assert files.verify(".").faults and not files.verify("a").ok, place


@pytest.mark.parametrize(
    ("spoil", "most"),
    [
        (lambda data: f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n".encode(), 1),
        (lambda data: data[:256], 1),
        (lambda data: bytes(len(data)), 10),
    ],
    ids=["pointer", "cut", "zeros"],
)
def test_one_fault_of_a_data_file_is_not_repeated_for_each_tensor(spoil, most):
    checkpoints.save("run/model", {f"layer_{n}": [1.0] * 32 for n in range(200)})
    data = Path("run/model.data-00000-of-00001")
    data.write_bytes(spoil(data.read_bytes()))
    faults = files.verify("run").faults
    assert len(faults) == most
    assert re.search(r"the same goes for 1\d\d more tensors", faults[-1].reason)


@pytest.mark.parametrize("name", ["frozen.pb", "graph", "frozen.pb.gz"])
@pytest.mark.parametrize("node", [0, 40])
@pytest.mark.parametrize("is_wrapped", [False, True], ids=["GraphDef", "MetaGraphDef"])
def test_a_graph_that_is_damaged_inside_one_node_is_a_fault(name, node, is_wrapped):
    nodes = [{"name": f"input_{n}_", "op": "Placeholder", "attr": {"dtype": {"type": 1}}} for n in range(50)]
    graph = tfproto.GraphDef(node=nodes)
    data = (tfproto.MetaGraphDef(graph_def=graph) if is_wrapped else graph).SerializeToString()
    data = data.replace(b"input_%d_" % node, b"inp\xf5t_%d_" % node)
    records.write("export/sound.tfrecord", [b"x"])
    Path("export", name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert [fault.path for fault in files.verify("export").faults] == [f"export/{name}"]


def test_pickled_results_and_errors_hold_no_keys(tmp_path):
    folder = UPath(f"memory://{tmp_path.name}", secret="DUMMY-SECRET")
    checkpoints.save(folder / "run/model", {"w": [1.0]})
    records.write(folder / "run/a-00000-of-00002", [b"x"])
    with pytest.raises(FileNotFoundError) as missing:
        records.read(folder / "absent")
    found = files.identify(folder / "run")
    results = [found, files.describe(found), files.verify(folder), files.convert(found, folder / "w.npz")]
    assert not [each for each in (*results, missing.value) if b"DUMMY-SECRET" in pickle.dumps(each)]
    assert found.path.options == {"secret": "DUMMY-SECRET"}
    assert b"DUMMY-SECRET" in pickle.dumps(records.split(folder / "run/a-00000-of-00002"))


@pytest.mark.parametrize("name", ["frozen.pb", "graph.pbtxt", "model.meta"])
@pytest.mark.parametrize("content", [bytes(5000), b"<html>Not found</html>"], ids=["zeros", "page"])
def test_what_a_failed_download_left_under_a_messages_name_is_a_fault(tmp_path, name, content):
    records.write(tmp_path / "a.tfrecord", [b"x"])
    (tmp_path / name).write_bytes(content)
    (tmp_path / "index.html").write_bytes(content)
    (fault,) = files.verify(tmp_path).faults
    assert fault.path == str(tmp_path / name)


def test_the_missing_last_file_of_a_model_in_safetensors_is_named(tmp_path):
    checkpoints.save(tmp_path / "model-00001-of-00002.safetensors", {"w": 1.0})
    (fault,) = files.verify(tmp_path).faults
    assert fault.reason.endswith("missing: model-00002-of-00002.safetensors")


def test_records_that_fail_alike_are_counted_after_the_first_ten(tmp_path):
    records.write(tmp_path / "a.tfrecord", [b"\xff\xff"] * 3000)
    faults = files.verify(tmp_path / "a.tfrecord", message="Example").faults
    assert [fault.index for fault in faults] == list(range(10))
    assert faults[-1].reason.endswith("; the same goes for 2,990 more records")
