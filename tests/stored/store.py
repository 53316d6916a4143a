"""Have the installed release store one of everything: `python -m tests.stored.store FOLDER`.

Run it once for each release, with that release installed. What it wrote is never written again.
"""

import pickle
import sys
from collections import namedtuple
from contextlib import suppress
from pathlib import Path
from unittest import mock

import fsspec
import numpy as np
from upath import UPath

import tfproto
from tests._facade.test_delimited_writing import tear
from tfproto import errors
from tfproto.codegen.__main__ import main as codegen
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

# Pickles hold paths, and this one means the same on every machine.
URL = "memory://stored"
OPS = [tfproto.OpDef(name="Add", input_arg=[{"name": "x", "type": "DT_FLOAT"}]), tfproto.OpDef(name="Abs")]
TENSORS = {"a": np.arange(6, dtype="f4").reshape(2, 3), "b": np.array([b"x", b""], object), "c": np.int64(7)}
TFDS = Path(__file__).parents[1] / "fixtures/tfds"
OBJECT_CHECKPOINT = Path(__file__).parents[1] / "fixtures/models/tf2/variables/variables"
OWN_FEATURES = {"steps": tfds.steps({"x": tfds.class_label(["a", "b"])})}
OWN_PROTOS = Path(__file__).parents[1] / "codegen/own"


def write_files():
    for name in ("op.pb", "op.pbtxt", "op.json"):
        tfproto.save(OPS[0], f"{URL}/{name}")
    tfproto.write_delimited(f"{URL}/ops.bin", OPS)
    checkpoints.save(f"{URL}/v1", TENSORS, version=1)
    checkpoints.save(f"{URL}/v2", TENSORS, max_shard_size=24)
    rows = [examples.from_dict({"n": number}) for number in range(3)]
    for compression in ("none", "gzip", "zlib", "snappy"):
        records.write(f"{URL}/{compression}.tfrecord", rows, compression=compression)
    point = namedtuple("Point", "x y")
    elements = [point(n, tensors.Ragged([[0, 1, 3]], [n, 2, 3])) for n in range(2)]
    snapshots.save(f"{URL}/snapshot", elements, compression="GZIP")
    with events.Writer(f"{URL}/logs") as writer:
        writer.scalar("loss", 0.5, 3, wall_time=1.0)
    fsspec.filesystem("memory").mv(writer.path, f"{URL}/logs/events.out.tfevents.1")
    signature = {
        "inputs": {"x": {"name": "x:0", "dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": -1}]}}}
    }
    meta = {"graph_def": {"node": [{"name": "x", "op": "Custom"}]}, "signature_def": {"run": signature}}
    tfproto.save(tfproto.SavedModel(meta_graphs=[meta]), f"{URL}/model/saved_model.pb")
    examples.write(f"{URL}/table/train", {"n": np.arange(4)}, shards=2)
    for extension in ("safetensors", "npz"):
        files.convert(checkpoints.save(f"{URL}/w", {"a": TENSORS["a"]}), f"{URL}/w.{extension}")
    files.convert(f"{URL}/none.tfrecord", f"{URL}/rows.parquet")
    tfproto.save(OPS[0], f"{URL}/op.pbtxt.gz")
    tfproto.write_delimited(f"{URL}/ops.bin.gz", OPS)
    for name in ("digits", "episodes"):
        fsspec.filesystem("memory").put(f"{TFDS}/{name}/", f"{URL}/tfds/{name}", recursive=True)
    write_interrupted(f"{URL}/interrupted/train", shards=2)
    write_interrupted(f"{URL}/interrupted_one_file/train")
    tfproto.write_jsonl(f"{URL}/ops.jsonl", OPS)
    files.convert(OBJECT_CHECKPOINT, f"{URL}/objects.safetensors")
    examples.write(f"{URL}/partitioned/year=2020/part-0.tfrecord", {"n": np.arange(2)})
    steps = [{"x": label} for label in (1, 0, 1)]
    tfds.write(f"{URL}/tfds/own/1.0.0", {"train": [{"steps": steps}]}, features=OWN_FEATURES)


def write_interrupted(prefix, **options):
    """Replace three shards, and stop once the journal is there, as an outage would."""
    examples.write(prefix, {"n": np.arange(3)}, shards=3)
    memory = type(fsspec.filesystem("memory"))
    remove = memory.rm_file

    def remove_all_but_shards(self, path):
        if "-of-" in path:
            raise OSError("the store is down")
        remove(self, path)

    with mock.patch.object(memory, "rm_file", remove_all_but_shards), suppress(OSError):
        examples.write(prefix, {"n": np.arange(10, 14)}, **options)


def values():
    decoder = tfproto.DelimitedDecoder(tfproto.OpDef)
    decoder.feed(b"\x05\n\x03A")
    model, snapshot = models.open(f"{URL}/model"), snapshots.open(f"{URL}/snapshot")
    digits = tfds.info(f"{URL}/tfds/digits")
    assert digits.labels  # An Info keeps the labels once it has read them.
    kinds = ("Error", "DecodeError", "TruncatedError", "ChecksumError", "LimitError", "UnsupportedError")
    return {
        "message": OPS[0],
        "nested_message": OPS[0].input_arg[0],
        "other_package": tfproto.pb.xla.ShapeProto(dimensions=[2]),
        "builder": OPS[0].to_builder(),
        "classes": [tfproto.OpDef.ArgDef, tfproto.OpDef.Builder, tfproto.PredictionServiceStub],
        "parser": tfproto.OpDef.parser(5),
        "decoder": decoder,
        "unknown_fields": tfproto.OpDef.parse_from(b"\xf8\x07\x05").unknown_fields(),
        "errors": [getattr(tfproto, kind)("why", path="p", index=1, offset=2) for kind in kinds],
        "warning": events.IncompleteLogWarning("cut"),
        "ragged": tensors.Ragged([[0, 2, 3]], [7, 8, 9]),
        "tensor_list": tensors.TensorList([np.ones(2, "f4"), None], "float32", (2,)),
        "optional": tensors.OptionalValue([np.arange(2)]),
        "quantized": tensors.to_numpy(tensors.from_numpy([1], "qint8")),
        "parts": records.split(f"{URL}/none.tfrecord", part_size=1),
        "features": {"n": examples.Fixed("int64", (), default=9), "m": examples.Variable("float32")},
        "tensor_info": checkpoints.open(f"{URL}/v2").info("a"),
        "snapshot": snapshot,
        "shard": snapshot.shards[0],
        "spec": snapshot.spec,
        "element": next(iter(snapshot)),
        "sparse": snapshots.Sparse([[1]], [2.5], [4]),
        "signature": model.signatures["run"],
        "model": model,
        "problem": ops.check(model)[0],
        "compatibility": ops.compatibility(model),
        "enum_member": tfproto.DT_FLOAT,
        "difference": checkpoints.diff({"a": np.float32([1])}, {"a": np.float32([3])})[0],
        "overview": events.overview(f"{URL}/logs"),
        "media": events.Media(".", "x", "image", 1, 2.0, 0, "image/png", b"png"),
        "found": files.identify(f"{URL}/table"),
        "walk": list(files.walk(f"{URL}/model")),
        "verification": files.verify(f"{URL}/table"),
        "conversion": files.convert(f"{URL}/op.pb", "memory://other/op.json", message=tfproto.OpDef),
        "file_errors": [files.UsageError("why", path="p"), files.UnrecognisedError("why", path="p")],
        "more_warnings": [files.LossWarning("lost"), events.OddValueWarning("odd")],
        "part_with_options": records.split(UPath(f"{URL}/none.tfrecord", skip_instance_cache=True)),
        "tfds_info": tfds.info(f"{URL}/tfds/episodes"),
        "tfds_info_with_labels": digits,
        "tfds_features": tfds.info(f"{URL}/tfds/episodes").features,
        "tfds_episode": tfds.open(f"{URL}/tfds/episodes", "train")[0],
        "tfds_found": files.identify(f"{URL}/tfds/digits/1.0.0"),
        "message_differences": tfproto.diff(OPS[0], OPS[1]),
        "error_with_remedy": errors.ExistsError(
            "why", path="p", remedies=[errors.Remedy("force", True, "to go on")]
        ),
        "column_error": errors.ColumnError("why", column="c", is_rounding=True),
        "text_features": {"s": examples.Variable("text"), "n": examples.Fixed("int64", nullable=True)},
        "inferred": examples.infer(f"{URL}/table"),
        "description": files.describe(f"{URL}/model"),
        "failed_verification": files.verify(f"{URL}/op.pb", message=tfproto.TensorShapeProto),
        "comparison": files.diff(f"{URL}/v2", f"{URL}/w.safetensors"),
        "jsonl_found": files.identify(f"{URL}/ops.jsonl", message=tfproto.OpDef),
        "log_value": events.Value("train", "loss", 7, 10.0, "scalar", 0.5),
        "parts_with_columns": records.split(f"{URL}/partitioned"),
        "tfds_own_features": OWN_FEATURES,
        "tfds_chosen_steps": tfds.open(f"{URL}/tfds/own", "train")[0]["steps"][[0, 1]],
        "tfds_columns": tfds.open(f"{URL}/tfds/episodes", "train")[0]["steps"]["observation"],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_files()
    fsspec.filesystem("memory").get(URL + "/", f"{folder}/files/", recursive=True)
    (folder / "torn").mkdir()
    tear(folder / "torn/ops")
    (folder / "pickles").mkdir()
    for name, value in values().items():
        (folder / "pickles" / f"{name}.pickle").write_bytes(pickle.dumps(value))
    codegen([f"{OWN_PROTOS}/acme", "-I", str(OWN_PROTOS), "--out", f"{folder}/generated"])
    for stub in folder.glob("generated/**/*.pyi"):
        stub.unlink()
