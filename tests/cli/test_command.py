import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats import handmade
from tfproto.formats import checkpoints, events, examples, files, ops, records, tensors

NASTY = "\x1b[31m\x9b[bold]\n\u202e"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "show checkpoints/v2_object",
            "model/dense/kernel/.ATTRIBUTES/VARIABLE_VALUE float32 [2,3] 24 bytes",
        ),
        ("show checkpoints/v1_sharded/model", "V1 checkpoint, 2 tensors"),
        ("show models/tf2", "in x float32[?,2] serving_default_x:0"),
        ("show models/tf1_two_tag_sets", "tags serve,gpu"),
        ("show models/tf2 --weights", "weight scale float32[2] the graph marks it trainable object graph"),
        ("show records/examples.*", "9 records of tensorflow.Example"),
        ("show records/examples.tfrecord", "scores float32 0 to 2 3"),
        ("show snapshots/save_nested", "element['z'][1] ragged int64[2,?]"),
        ("show events", "tf1: accuracy scalar 0 to 2 0.5 ▁▅█"),
        ("show streams/OpDef.bin --type OpDef", "3 messages of tensorflow.OpDef"),
        ("cat streams/OpDef.bin --type tensorflow.OpDef --limit 1", '# 0 name: "Abs"'),
        ("cat tensors/bool_values.pb --type TensorProto", "dtype: DT_BOOL"),
        ("cat checkpoints/v2_object model/dense/bias", "float32[3] [0.5 0.25 0. ]"),
        ("cat checkpoints/v2_dtypes bfloat16 --json -n 1", '"values": [[0.0, 1.0]]'),
        ("cat checkpoints/v2_dtypes variant --json", '"values": [[1], [2, 3]]'),
        ("cat models/frozen.pb weights --json", '"values": [[1, 2], [3, 4]]'),
        ("cat snapshots/save_gzip -n 2", '[0, [0.0, 0.0], "0"] [1, [1.0, 1.0], "1"]'),
        ("cat events/tf1 -n 1", "brain.Event:2"),
        ("check models/tf2", "models/tf2: ok"),
        ("check models/tf2", "its ops are in TensorFlow 2."),
        ("check models/tf2", "not checked: kernels"),
        ("show models/frozen.pb", "producer"),
        ("show models/frozen.pb", "in x float32[2] x:0 out y"),
        ("show weights/keras3_export", " parameters"),
        ("show models", "tf1_two_tag_sets model SavedModel 3 files"),
        ("show checkpoints/v2_object", "in this folder: ckpt-1 checkpoint 2 files"),
        ("show event_logs/torch", "histogram"),
        ("show event_logs/torch", "hyperparameters of trial: "),
        ("diff checkpoints/v2_dtypes checkpoints/v2_dtypes", "0 of"),
        ("--version", f"tfproto {tfproto.__version__} ("),
    ],
)
def test_output(command, line, words):
    assert words in " ".join(command(line).split())


def test_json_lines_and_csv(command):
    lines = command("cat records/examples.tfrecord.gz --json --limit 2").splitlines()
    assert [json.loads(line)["features"]["feature"]["label"] for line in lines] == [
        {"int64List": {"value": [n]}} for n in ("-1", "0")
    ]
    rows = list(csv.DictReader(io.StringIO(command("cat events/tf1 --csv"))))
    assert [(row["step"], row["value"]) for row in rows] == [("0", "0.0"), ("1", "0.25"), ("2", "0.5")]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("show absent", 2, "No such file"),
        ("show nope://a", 2, "nope"),
        ("verify streams/OpDef.bin", 2, "--type"),
        ("show records/examples.tfrecord --max-size 10", 1, "--max-size"),
        ("cat models/frozen.pb --max-size 0.01kB", 1, "limit of 10;"),
        ("cat models", 2, "name one thing"),
        ("cat records/examples.tfrecord label", 2, "a tensor's name"),
        ("cat records/examples.tfrecord --csv", 2, "for event logs"),
        ("check models/tf2 --tensorflow 0.1", 2, "1.15"),
        ("diff models/tf2 records/examples.tfrecord", 2, "no tensors"),
        ("convert checkpoints/v2_dtypes -", 2, "needs a prefix"),
        ("convert records/examples.tfrecord a.tfrecord --weights", 2, "no weights"),
        ("convert records/examples.tfrecord a.tfrecord --compression rar", 2, "GZIP"),
        ("verify absent", 2, "No such file"),
        ("show streams/OpDef.bin", 2, "--type"),
        ("show streams/OpDef.bin --type Nope", 2, "no message"),
        ("convert records/examples.tfrecord a.csv", 2, "--to"),
        ("convert records/examples.tfrecord a.tfrecord.json", 2, "--to"),
        ("convert checkpoints/v2_dtypes a.h5", 2, "--to"),
        ("convert checkpoints/v2_dtypes models", 2, "is a folder"),
        ("show tensors", 2, "no model"),
        ("show models/tf2 --tags train", 2, "['serve']"),
        ("cat checkpoints/v2_dtypes", 2, "name a tensor"),
        ("cat checkpoints/v2_dtypes flaot32", 2, "did you mean 'float32'"),
        ("cat models/frozen.pbtxt --type OpDef", 1, "another type"),
        ("check records/examples.tfrecord", 1, "TFRecord data, not a model"),
        ("convert records/examples.tfrecord a.npz", 2, "pass --to with one of: tfrecord, delimited"),
        ("convert models/frozen.pb models/frozen.pbtxt", 2, "--force"),
        ("convert checkpoints/v1_dtypes checkpoints/v2_dtypes/model", 2, "--force"),
    ],
)
def test_bad_input_is_one_line(command, line, status, words):
    assert words in command(line, status=status)
    assert (command.out, command.err.count("\n")) == ("", 1)


def test_verify_passes_every_fixture(command):
    paths = [
        f"{kind}/{name}"
        for kind in ("checkpoints", "models", "records", "events", "snapshots")
        for name in corpus.expected(kind)
    ]
    assert [line.partition(",")[0] for line in command("verify", *paths).splitlines()] == [
        f"{path}: ok" for path in paths
    ]


def flip(path, *positions):
    with open(path, "r+b") as file:
        data = bytearray(file.read())
        for position in positions:
            data[position] ^= 0x10
        file.seek(0)
        file.write(data)


def test_verify_lists_each_fault(command):
    flip("records/examples.tfrecord", 1, -9)
    os.rename("records/examples.tfrecord", "a.tfrecord")
    flip("checkpoints/v2_dtypes/model.data-00000-of-00001", 0, 20)
    flip("checkpoints/v2_object/ckpt-1.index", 20)
    flip("models/tf2/variables/variables.data-00000-of-00001", 0)
    os.truncate("checkpoints/v1_dtypes/model", 500)
    paths = (
        "a.tfrecord checkpoints/v2_dtypes checkpoints/v2_object models/tf2 checkpoints/v1_dtypes/model events"
    )
    reports = json.loads(command(f"verify --json {paths}", status=1))
    damaged = ["ChecksumError"]
    assert [[fault["error"] for fault in report["faults"]] for report in reports] == [
        damaged * 2,
        damaged * 2,
        damaged,
        damaged,
        ["TruncatedError"],
        [],
    ]


def test_check_finds_an_op_that_the_runtime_lacks(command):
    tfproto.save(tfproto.OpList(op=[op for op in ops.registry().op if op.name != "Erf"]), "runtime.pb")
    assert "op 'Erf' is not registered" in command("check models/tf2 --ops runtime.pb", status=1)
    (problem,) = json.loads(command("check models/tf2 --ops runtime.pb --json", status=1))["problems"]
    assert problem["op"] == "Erf" and problem["function"]


def test_convert_messages_and_streams(command):
    for line in ("models/frozen.pb a.JSON", "a.JSON b.pbtxt", "b.pbtxt c.pb", "b.pbtxt c.pb --force"):
        command(f"convert {line}")
    assert tfproto.load("c.pb", tfproto.GraphDef) == tfproto.load("models/frozen.pbtxt", tfproto.GraphDef)
    command("convert streams/OpDef.bin ops.tfrecord.gz --type OpDef")
    assert list(records.read("ops.tfrecord.gz", tfproto.OpDef, compression="GZIP")) == list(
        tfproto.read_delimited("streams/OpDef.bin", tfproto.OpDef)
    )
    command("convert ops.tfrecord.gz again.bin --to delimited")
    with open("again.bin", "rb") as ours:
        assert ours.read() == (corpus.FIXTURES / "streams/OpDef.bin").read_bytes()


def test_convert_names_a_field_that_text_cannot_hold(command):
    tfproto.save(tfproto.VersionDef.parse_from(b"\x08\x01\x48\x05"), "newer.pb")
    assert "tensorflow.VersionDef.9" in command(
        "convert newer.pb a.pbtxt --type VersionDef --strict", status=2
    )
    assert not os.path.exists("a.pbtxt")


@pytest.mark.parametrize(
    ("target", "left_out"), [("a.npz", "bfloat16"), ("a.safetensors", "string"), ("a --to v1", "uint32")]
)
def test_convert_tensors_there_and_back(command, target, left_out):
    notes = command(f"convert checkpoints/v2_dtypes {target} --no-strict")
    notes += command(f"convert {target.split()[0]} back")
    assert f"'{left_out}' was left out" in notes
    back = checkpoints.open("back")
    for name, wanted in corpus.expected("checkpoints")["v2_dtypes/model"]["tensors"].items():
        assert f"'{name}' was" in notes or digest(back[name]) == wanted
    assert len(back) >= 15


def test_other_programs_read_and_write_the_exchange_formats(command):
    values = {"a/b": np.arange(6, dtype=np.float32).reshape(2, 3).T, "scalar": np.array(3)}
    np.savez("in.npz", **values, pickled=np.array([{}]))
    assert "'pickled' was left out" in command("convert in.npz model --no-strict")
    command("convert model out.npz")
    command("convert model out.safetensors")
    for loaded in (np.load("out.npz"), safetensors.numpy.load_file("out.safetensors")):
        assert {name: digest(loaded[name]) for name in loaded} == {
            name: digest(value) for name, value in values.items()
        }
    safetensors.numpy.save_file({"h": np.ones(2, ml_dtypes.bfloat16)}, "in.safetensors")
    command("convert in.safetensors half")
    assert checkpoints.open("half").info("h").dtype == "bfloat16"


def test_names_from_files_stay_text(command):
    checkpoints.save("model", {NASTY: NASTY, "w": 1})
    records.write("data", [examples.from_dict({NASTY: NASTY})])
    tfproto.save(
        tfproto.GraphDef(node=[{"name": "ok", "op": "NoOp"}] * 20 + [{"name": NASTY, "op": NASTY}]), "graph"
    )
    with events.Writer("log") as writer:
        writer.scalar("=1+1" + NASTY, float("nan"), 0)
    outputs = [command(f"{verb} {path}") for verb in ("show", "cat") for path in ("data", "graph", "log")]
    outputs += [command("show model"), command("cat model", NASTY), command("cat model x", status=2)]
    outputs += [
        command("check graph", status=1),
        command("convert model a.safetensors --no-strict"),
        command("cat log --csv"),
    ]
    assert all(output.replace("\n", "").isprintable() for output in outputs)
    assert "[bold]" in outputs[0] and ",'=1+1" in outputs[-1]
    assert tfproto.GraphDef.from_text(outputs[4]) == tfproto.load("graph", tfproto.GraphDef)
    assert (
        json.loads(command("show log --json"), parse_constant=pytest.fail)["scalars"][0]["last_value"]
        == "NaN"
    )


def test_it_is_quiet_under_head(tmp_path):
    records.write(tmp_path / "data", [examples.from_dict({"x": list(range(100))})] * 1000)
    line = [sys.executable, "-m", "tfproto", "cat", tmp_path / "data"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_goes_only_to_a_terminals_stderr(terminal):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    line = [sys.executable, "-m", "tfproto", "verify", "checkpoints/v2_dtypes"]
    result = subprocess.run(
        line, stdout=subprocess.PIPE, stderr=theirs, cwd=corpus.FIXTURES, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as screen, suppress(OSError):
        while data := screen.read(4096):
            shown += data
    assert result.stdout == b"checkpoints/v2_dtypes: ok, 2 files checked\n"
    assert (b"Verifying" in shown, b"100%" in shown) == (terminal, terminal)


def test_verify_reads_all_that_is_under_a_folder(command):
    assert "skipped ./models/expected.json (text)" in command("verify .")
    os.unlink("checkpoints/v2_object/ckpt-1.index")
    os.truncate("models/tf2/saved_model.pb", 0)
    flip("checkpoints/v1_dtypes/model", 20)
    (report,) = json.loads(command("verify . --json", status=1))
    assert sorted(fault["error"] for fault in report["faults"]) == [
        "ChecksumError",
        "DecodeError",
        "FileNotFoundError",
    ]
    assert {each["kind"] for each in report["checked"]} == {
        "checkpoint",
        "model",
        "records",
        "events",
        "snapshot",
        "tfds",
        "message",
    }


@pytest.mark.parametrize(
    ("name", "status"),
    [("saved_model.pb", 1), ("a.safetensors", 1), ("a.index", 1), ("a.pb", 2), ("a.tfrecord", 0)],
)
def test_an_empty_file_is_sound_only_as_records(command, name, status):
    with open(name, "wb"):
        assert name in command(f"verify {name}", status=status)


def test_content_counts_before_the_name(command):
    shutil.copy("models/frozen.pb", "my.record.graph.pb")
    shutil.copy("records/examples.tfrecord", "data.index")
    os.rename(shutil.make_archive("archive", "zip", "models"), "model.keras")
    assert "GraphDef" in command("show my.record.graph.pb") and "3 records" in command("show data.index")
    assert "not an npz" in command("show model.keras", status=2)


def test_awkward_tensors_survive_the_exchange_formats(command):
    values = {"x": np.array([1]), "x.npy": np.array([2]), "text": np.array(["é".encode()], object)}
    checkpoints.save("model", values | {"narrow": np.ones(2, ml_dtypes.float8_e4m3fn)})
    for middle, kept in (("a.npz", values), ("a.safetensors", ["narrow"])):
        command(f"convert model {middle} --no-strict")
        command(f"convert {middle} back --force")
        assert all(
            digest(checkpoints.open("back")[name]) == digest(checkpoints.open("model")[name]) for name in kept
        )
    command("convert models/tf2 weights.ckpt")
    assert checkpoints.open("weights.ckpt").object_graph


@pytest.mark.parametrize(
    ("name", "options"), [("records/examples.tfrecord.gz", []), ("streams/OpDef.bin", ["--type=OpDef"])]
)
def test_standard_input_is_recognised_like_a_file(command, name, options):
    line = [sys.executable, "-m", "tfproto", "cat", "-", *options]
    piped = subprocess.run(line, input=(corpus.FIXTURES / name).read_bytes(), capture_output=True)
    assert piped.stdout.decode() == command(f"cat {name}", *options)


def test_a_fault_is_still_the_exit_status_under_head(tmp_path):
    (tmp_path / "a.tfrecord").write_bytes((handmade.record(b"x")[:-1] + b"?") * 5000)
    line = [sys.executable, "-m", "tfproto", "verify", tmp_path / "a.tfrecord"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"5,000 faults" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_diff_compares_a_slot_of_which_one_slice_is_stored(command):
    assert command("diff weights/tf1_optimizers weights/tf1_optimizers") == "0 of 60 tensors differ\n"
    command("convert weights/tf1_optimizers copy.safetensors")
    assert command("diff weights/tf1_optimizers copy.safetensors") == "0 of 60 tensors differ\n"


def test_feature_lists_that_start_late_are_not_hidden(command):
    late = tfproto.SequenceExample.from_dict({"feature_lists": {"feature_list": {"steps": {}}}})
    records.write("late", [examples.from_dict({"x": 1})] * 40 + [late] * 2)
    assert "42 records of tensorflow.SequenceExample" in command("show late")
    command("cat late --json", status=2)
    assert "pass --type SequenceExample (index 40)" in command.err
    assert len(command("cat late --json --type SequenceExample").splitlines()) == 42


def test_an_empty_marker_among_a_shells_matches_is_passed_over(command):
    Path("DONE").touch()
    for name in ("show", "cat", "verify"):
        command(f"{name} records/examples.tfrecord DONE")
        assert "the file is empty" in command.out + command.err
        assert "message=" not in command.out + command.err


def test_a_checkpoint_is_read_once_however_many_of_its_files_are_named(command):
    paths = sorted(map(str, Path("checkpoints/v2_sharded").glob("model.*")))
    assert command("verify", *paths).count(": ok, 3 files checked") == 3
    results = files.verify_all(paths)
    assert next(results).ok
    for path in paths:
        Path(path).write_bytes(b"")
    assert [(result.path, result.ok) for result in results] == [(path, True) for path in paths[1:]]


def test_records_of_another_class_beside_examples_are_not_damage(command):
    os.mkdir("two")
    records.write("two/a.tfrecord", [examples.from_dict({"x": 1})])
    records.write("two/b.tfrecord", [b"\xff\xfe"])
    assert command("show two").startswith("two: 2 records,")


def test_a_folder_that_is_taken_for_its_logs_names_its_records(command):
    shutil.copy("records/examples.tfrecord", "events/data")
    assert "events/data would be left out" in command("convert events a.tfrecord", status=2)
    assert "pass --as records" in command.err
    assert "wrote 3 records" in command("convert events b.tfrecord --as records")


def test_cat_refuses_to_drop_a_field_that_text_cannot_hold(command):
    Path("newer.pb").write_bytes(b"\x08\x01\x48\x05")
    for flag in ("", "--json"):
        assert "pass --ignore-unknown" in command(f"cat newer.pb --type VersionDef {flag}", status=2)
        assert "producer" in command(f"cat newer.pb --type VersionDef {flag} --ignore-unknown")


@pytest.mark.parametrize("name", ["message=error", "force=True", "to= kind='x'"])
def test_a_files_name_is_never_taken_for_advice(command, name):
    assert name in command("show", name, status=2)


def test_a_type_may_be_the_users_own(command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("shop_pb2.py").write_text("from google.protobuf.duration_pb2 import Duration as Wait\nother = 1\n")
    Path("wait.pb").write_bytes(b"\x08\x07")
    assert command("cat wait.pb --type shop_pb2:Wait") == "seconds: 7\n"
    assert "google.protobuf.Duration" in command("show wait.pb --type shop_pb2:Wait")
    command("convert wait.pb wait.json --type shop_pb2:Wait")
    assert json.loads(Path("wait.json").read_text()) == "7s"
    for wrong, words in {
        "shop_pb2:Nope": "Nope",
        "nope:Wait": "nope",
        "shop_pb2:other": "not a message",
    }.items():
        assert words in command(f"cat wait.pb --type {wrong}", status=2)


def test_diff_takes_two_message_files(command):
    tfproto.save(tfproto.OpDef(name="Add", is_stateful=True), "a.pb")
    tfproto.save(tfproto.OpDef(name="Sub", is_stateful=True), "b.pbtxt")
    assert command("diff a.pb b.pbtxt --type OpDef", status=1) == "1 field differs\n  name: 'Add' -> 'Sub'\n"
    assert json.loads(command("diff a.pb b.pbtxt --type OpDef --json", status=1))["differences"] == [
        {"path": "name", "kind": "changed", "before": "Add", "after": "Sub"}
    ]
    assert command("diff a.pb a.pb --type OpDef") == "0 fields differ\n"


def test_diff_of_two_graphs_lists_each_difference_once(command):
    graph = tfproto.load("models/frozen.pb", tfproto.GraphDef)
    (weights,) = (node for node in graph.node if node.name == "weights")
    weights.attr["value"].tensor.CopyFrom(tensors.from_numpy(np.zeros((2, 2), "i4")))
    graph.node[0].attr["dtype"].type = tfproto.DT_HALF
    tfproto.save(graph, "other.pb")
    tensor, field = json.loads(command("diff models/frozen.pb other.pb --json", status=1))["differences"]
    assert (tensor["name"], field["path"], field["after"]) == (
        "weights",
        "node[0].attr['dtype'].type",
        "DT_HALF",
    )
    assert "cannot be compared" in command("diff other.pb models/model.meta", status=2)


def test_verify_is_not_ok_where_nothing_was_checked(command):
    os.mkdir("notes")
    Path("notes/a.txt").write_text("text")
    assert [each["ok"] for each in json.loads(command("verify notes --json", status=2))] == [False]
