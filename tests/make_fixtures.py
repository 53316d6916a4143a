"""Have TensorFlow write tests/fixtures, and record what it reads back: `python -m tests.make_fixtures`.

Nothing here uses tfproto. Each folder gets an expected.json, keyed by path within the folder.
"""

import hashlib
import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import proto as protobuf_streams
from tensorflow.core.framework import op_def_pb2, tensor_pb2
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2, trackable_object_graph_pb2
from tensorflow.python.data.experimental.ops import snapshot as legacy
from tensorflow.python.framework import op_def_registry

from tests.digests import digest, ragged, stored

ops, v1 = tf.raw_ops, tf.compat.v1
V1_DTYPES = "float16 float32 float64 complex64 complex128"
V1_DTYPES += " int8 int16 int32 int64 uint8 uint16 qint8 quint8 qint32 bool string"
V2_DTYPES = f"{V1_DTYPES} bfloat16 uint32 uint64 qint16 quint16 float8_e5m2 float8_e4m3fn"
DTYPES = f"{V2_DTYPES} float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn int4 uint4 int2 uint2"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def sample(name):
    if name == "string":
        return tf.constant([[b"", b"a\0"], [b"\xff" * 130, "é"]])
    values = np.array([[0, 1], [3, 2] if "uint" in name else [-2, 1]])
    dtype = tf.as_dtype(name)
    if dtype.is_quantized:
        return tf.bitcast(values.astype(name[1:]), dtype)
    return tf.constant((values * (1 + 0.5j) if dtype.is_complex else values).astype(dtype.as_numpy_dtype))


def parsed(proto):
    return tf.io.parse_tensor(proto.SerializeToString(), tf.as_dtype(proto.dtype))


def described(tensor):
    if isinstance(tensor, tf.RaggedTensor):
        return ragged(tensor.nested_row_splits, tensor.flat_values)
    if isinstance(tensor, tf.SparseTensor):
        return {
            "sparse": [digest(part.numpy()) for part in (tensor.indices, tensor.values, tensor.dense_shape)]
        }
    if tensor.dtype != tf.variant:
        return digest(tensor.numpy(), tensor.dtype.name)
    return stored(variant_fields(tensor), lambda inner: parsed(inner).numpy())


def variant_fields(tensor):
    """Return a variant tensor's proto with its elements in variant_val, where an Optional puts them."""
    wrapped = tensor_pb2.TensorProto.FromString(
        tf.io.serialize_tensor(ops.OptionalFromValue(components=[tensor])).numpy()
    )
    content = wrapped.tensor_content
    start = next(i for i, byte in enumerate(content) if byte < 0x80) + 1
    return tensor_pb2.VariantTensorDataProto.FromString(content[start:]).tensors[0]


def streams():
    messages = [op_def_registry.get("Abs"), op_def_pb2.OpDef(), op_def_registry.get("Conv2D")]
    with open("OpDef.bin", "wb") as file:
        for message in messages:
            protobuf_streams.serialize_length_prefixed(message, file)
    hashes = [sha256(message.SerializeToString()) for message in messages]
    yield "OpDef.bin", {"message": "tensorflow.OpDef", "count": len(messages), "sha256": hashes}


def tensors():
    for name in DTYPES.split():
        protos = {
            "values": variant_fields(ops.OptionalFromValue(components=[sample(name)]))
            .variant_val[0]
            .tensors[0]
        }
        if name in ("float32", "string", "bool", "complex64"):
            protos["content"] = tensor_pb2.TensorProto.FromString(
                tf.io.serialize_tensor(sample(name)).numpy()
            )
            protos["repeat"] = tensor_pb2.TensorProto.FromString(protos["values"].SerializeToString())
            protos["repeat"].tensor_shape.dim[0].size = 3
        for kind, proto in protos.items():
            Path(f"{name}_{kind}.pb").write_bytes(proto.SerializeToString())
            yield f"{name}_{kind}.pb", {"tensor": described(parsed(proto))}


def variants():
    row, rows = tf.constant([1.5, 2]), tf.ragged.constant([[[1], []], [[2, 3]]])
    gaps = ops.TensorListSetItem(
        input_handle=ops.TensorListReserve(element_shape=[2], num_elements=2, element_dtype=tf.float32),
        index=1,
        item=row,
    )
    items = ops.TensorListStack(input_handle=gaps, element_shape=[2], element_dtype=tf.float32)
    as_list = {
        "list": {"element_dtype": "float32", "element_shape": [2], "items": list(map(described, items))}
    }
    cases = {
        "list": (gaps, [as_list]),
        "optional_none": (ops.OptionalNone(), [{"optional": None}]),
        "optional_nested": (
            ops.OptionalFromValue(components=[row, gaps]),
            [{"optional": [described(row), as_list]}],
        ),
        "ragged": (rows._to_variant(), [described(rows)]),
        "ragged_batched": (rows._to_variant(batched_input=True), list(map(described, rows))),
    }
    for name, (tensor, decoded) in cases.items():
        Path(f"{name}.pb").write_bytes(tf.io.serialize_tensor(tensor).numpy())
        yield f"{name}.pb", {"tensor": described(tensor), "decoded": decoded}


def restored(prefix, dtypes=None):
    dtypes = dtypes or tf.train.load_checkpoint(prefix).get_variable_to_dtype_map()
    values = ops.RestoreV2(
        prefix=prefix,
        tensor_names=list(dtypes),
        shape_and_slices=[""] * len(dtypes),
        dtypes=list(dtypes.values()),
    )
    return dict(zip(dtypes, map(described, values), strict=True))


def save(version, prefix, names, specs, values):
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    if version == 1:
        ops.SaveSlices(filename=prefix, tensor_names=names, shapes_and_slices=specs, data=values)
    else:
        ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=values)


def checkpoints():
    grid = np.arange(24, dtype=np.float32).reshape(6, 4)
    for version, names in ((1, V1_DTYPES), (2, V2_DTYPES)):
        values = {name: sample(name) for name in names.split()} | {
            "empty": tf.zeros([0, 2]),
            "scalar": tf.constant(7),
        }
        if version == 2:
            values["variant"] = tf.ragged.constant([[1], [2, 3]])._to_variant(batched_input=True)
        prefix, values = f"v{version}_dtypes/model", dict(sorted(values.items()))
        save(version, prefix, list(values), [""] * len(values), list(values.values()))
        yield (
            prefix,
            {"version": version, "tensors": restored(prefix, {n: v.dtype for n, v in values.items()})},
        )

        prefix = f"v{version}_sharded/model"
        shards = [f"{prefix}-0000{n}-of-00002" for n in range(2)]
        save(version, shards[0], ["grid", "words"], ["6 4 0,2:-", ""], [grid[:2], ["a", "bc"]])
        save(
            version, shards[1], ["grid", "grid"], ["6 4 2,4:0,1", "6 4 2,4:1,3"], [grid[2:, :1], grid[2:, 1:]]
        )
        if version == 2:
            ops.MergeV2Checkpoints(
                checkpoint_prefixes=shards, destination_prefix=prefix, delete_old_dirs=False
            )
        else:
            prefix += "-?????-of-00002"
        yield (
            prefix,
            {"version": version, "tensors": restored(prefix, {"grid": tf.float32, "words": tf.string})},
        )

    model = tf.Module()
    model.dense = tf.Module()
    model.dense.kernel, model.dense.bias = tf.Variable(grid[:2, :3]), tf.Variable([0.5, 0.25, 0])
    optimizer = v1.train.MomentumOptimizer(0.1, 0.9)
    root = tf.train.Checkpoint(model=model, optimizer=optimizer, iterator=iter(tf.data.Dataset.range(3)))
    manager = tf.train.CheckpointManager(root, "v2_object", 2)
    for latest in (False, True):
        optimizer.apply_gradients([(tf.ones([2, 3]), model.dense.kernel)])
        prefix = manager.save()
        data = tf.train.load_variable(prefix, "_CHECKPOINTABLE_OBJECT_GRAPH")
        nodes = trackable_object_graph_pb2.TrackableObjectGraph.FromString(data).nodes
        graph = [
            {"attributes": {each.name: each.checkpoint_key for each in node.attributes}} for node in nodes
        ]
        yield prefix, {"version": 2, "tensors": restored(prefix), "object_graph": graph, "latest": latest}


def feature_digest(feature):
    kind = feature.WhichOneof("kind")
    dtype = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}.get(kind)
    return kind and digest(np.array(list(getattr(feature, kind).value), dtype))


def records():
    def features(number):
        lists = {
            "label": {"int64_list": {"value": [number - 1]}},
            "name": {"bytes_list": {"value": [b"n%d" % number]}},
        }
        return {"feature": lists | {"scores": {"float_list": {"value": [0.5] * number}}, "nothing": {}}}

    def context(proto):
        return {name: feature_digest(feature) for name, feature in proto.feature.items()}

    examples = [tf.train.Example(features=features(number)) for number in range(3)]
    steps = {"feature_list": {"steps": {"feature": [{"int64_list": {"value": [1, 2]}}, {"int64_list": {}}]}}}
    sequence = tf.train.SequenceExample(context=features(1), feature_lists=steps)
    lists = {"steps": list(map(feature_digest, sequence.feature_lists.feature_list["steps"].feature))}
    as_examples = ("Example", examples, [context(example.features) for example in examples])
    for name, compression, (message, items, values) in [
        ("examples.tfrecord", "", as_examples),
        ("examples.tfrecord.gz", "GZIP", as_examples),
        ("examples.tfrecord.zz", "ZLIB", as_examples),
        (
            "sequences.tfrecord",
            "",
            ("SequenceExample", [sequence], [{"context": context(sequence.context), "feature_lists": lists}]),
        ),
    ]:
        with tf.io.TFRecordWriter(name, compression) as writer:
            for item in items:
                writer.write(item.SerializeToString(deterministic=True))
        hashes = [sha256(record.numpy()) for record in tf.data.TFRecordDataset(name, compression)]
        yield (
            name,
            {"compression": compression or None, "message": message, "records": hashes, "parsed": values},
        )


def events():
    with tf.summary.create_file_writer("tf2").as_default():
        for step in range(3):
            tf.summary.scalar("loss", 1 / (step + 1), step)
        tf.summary.text("note", "not a scalar", 0)
    with tf.Graph().as_default(), v1.summary.FileWriter("tf1") as writer:
        for step in range(3):
            writer.add_summary(v1.Summary(value=[{"tag": "accuracy", "simple_value": step / 4}]), step)
    for run in ("tf1", "tf2"):
        (written,) = Path(run).iterdir()
        assert socket.gethostname().encode() not in written.read_bytes()
        path = str(written.rename(f"{run}/events.out.tfevents.1.host"))
        found = []
        for event in v1.train.summary_iterator(path):
            values = [
                {
                    "tag": value.tag,
                    "plugin": value.metadata.plugin_data.plugin_name,
                    "kind": (kind := value.WhichOneof("value")),
                    "value": value.simple_value
                    if kind == "simple_value"
                    else described(parsed(value.tensor)),
                }
                for value in event.summary.value
            ]
            found.append(
                {
                    "wall_time": event.wall_time,
                    "step": event.step,
                    "kind": event.WhichOneof("what"),
                    "values": values,
                }
            )
        yield path, found


def snapshots():
    def nested(i):
        sparse = tf.SparseTensor([[0, 1]], [i], [2, 2])
        return {"z": (tf.strings.as_string(i), tf.ragged.range([i, 1])), "a": sparse}

    def flat(i):
        return i, tf.fill([2], tf.cast(i, tf.float32)), tf.strings.as_string(i)

    def entry(dataset, version, compression):
        elements = [list(map(described, tf.nest.flatten(element))) for element in dataset]
        return {"version": version, "compression": compression, "elements": elements}

    numbers = tf.data.Dataset.range(3)
    for compression in (None, "GZIP", "SNAPPY"):
        name = f"save_{compression or 'none'}".lower()
        numbers.map(flat).save(name, compression)
        yield name, entry(tf.data.Dataset.load(name, compression=compression), 2, compression)
    numbers.map(nested).save("save_nested", shard_func=lambda element: element["a"].values[0] // 2 * 5)
    in_turn = tf.data.Dataset.load(
        "save_nested", reader_func=lambda shards: shards.flat_map(lambda shard: shard)
    )
    yield "save_nested", entry(in_turn, 2, None)
    cached = numbers.map(flat).snapshot("snapshot", shard_func=lambda i, *rest: i // 2)
    yield "snapshot", entry(cached, 2, "SNAPPY")
    for compression in (None, "SNAPPY"):
        name = f"legacy_{compression or 'none'}".lower()
        yield name, entry(numbers.map(flat).apply(legacy.legacy_snapshot(name, compression)), 1, compression)
    for graph in Path().glob("*/*-graph.pbtxt"):
        graph.unlink()


def graph_summary(graph):
    functions = {function.signature.name for function in graph.library.function}
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    return {"node_count": len(graph.node), "ops": sorted({node.op for node in nodes} - functions)}


def meta_summary(meta):
    def info(tensor):
        shape = None if tensor.tensor_shape.unknown_rank else [dim.size for dim in tensor.tensor_shape.dim]
        return {
            "name": tensor.name,
            "dtype": tf.as_dtype(tensor.dtype).name if tensor.dtype else None,
            "shape": shape,
        }

    signatures = {
        key: {"method_name": signature.method_name}
        | {
            side: {name: info(tensor) for name, tensor in getattr(signature, side).items()}
            for side in ("inputs", "outputs")
        }
        for key, signature in meta.signature_def.items()
    }
    stripped = [op.name for op in meta.meta_info_def.stripped_op_list.op]
    return {
        "tags": list(meta.meta_info_def.tags),
        "signatures": signatures,
        "stripped_op_list": stripped,
    } | graph_summary(meta.graph_def)


def models():
    module = tf.Module()
    module.scale = tf.Variable([2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")], autograph=False)
    def serve(x):
        return {"y": tf.cond(tf.reduce_any(x > 0), lambda: tf.math.erf(x * module.scale), lambda: x)}

    tf.saved_model.save(module, "tf2", serve)
    builder = v1.saved_model.Builder("tf1_two_tag_sets")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None], "x")
        y = tf.multiply(x, v1.Variable(0.5, name="half"), "y")
        sparse = v1.sparse_placeholder(tf.int32, [None, 3], "s")
        inputs = {"x": x, "s": sparse, "r": v1.ragged.placeholder(tf.int64, 1, [], "r")}
        infos = [
            {name: v1.saved_model.build_tensor_info(t) for name, t in side.items()}
            for side in (inputs, {"y": y})
        ]
        session.run(v1.global_variables_initializer())
        signatures = {
            "serving_default": v1.saved_model.build_signature_def(*infos, "tensorflow/serving/predict")
        }
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.add_meta_graph(["serve", "gpu"], signatures)
        builder.save()
        v1.train.export_meta_graph("model.meta")
    for name in ("tf2", "tf1_two_tag_sets"):
        saved = saved_model_pb2.SavedModel.FromString(Path(name, "saved_model.pb").read_bytes())
        metas = list(map(meta_summary, saved.meta_graphs))
        yield (
            name,
            {
                "kind": "SavedModel",
                "meta_graphs": metas,
                "variables": restored(f"{name}/variables/variables"),
            },
        )
    meta = meta_graph_pb2.MetaGraphDef.FromString(Path("model.meta").read_bytes())
    yield "model.meta", {"kind": "MetaGraphDef", "meta_graphs": [meta_summary(meta)]}

    with tf.Graph().as_default() as graph, v1.Session() as session:
        weights = tf.constant([[1, 2], [3, 4]], name="weights")
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), tf.cast(weights, tf.float32, "cast"), "y")
        constants = {"weights": digest(session.run(weights))}
    for name in ("frozen.pb", "frozen.pbtxt"):
        tf.io.write_graph(graph, ".", name, as_text=name.endswith("txt"))
        yield name, {"kind": "GraphDef", "constants": constants} | graph_summary(graph.as_graph_def())


def main():
    target = Path(__file__).resolve().parent / "fixtures"
    with tempfile.TemporaryDirectory() as scratch:
        for kind in (streams, tensors, variants, checkpoints, records, events, snapshots, models):
            # Relative paths keep the writer's folders out of the files.
            os.makedirs(folder := Path(scratch, kind.__name__))
            os.chdir(folder)
            Path("expected.json").write_text(json.dumps(dict(kind()), sort_keys=True) + "\n")
        os.chdir(target.parent)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(scratch, target)


if __name__ == "__main__":
    main()
