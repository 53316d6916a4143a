"""Text and JSON.

With TFPROTO_NO_KERNEL=1 the peer is protobuf's Python modules, since that is what a user with no compiler has.
"""

import ctypes
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import protobuf.wkt
import tensorflow as tf
from google.protobuf import descriptor_pb2, json_format, text_format

import tfproto
from benchmarks import workloads
from benchmarks.timing import Row, race
from tfproto import formats
from tfproto.formats import examples, tensors

Jobs = dict[str, Callable[[], object]]


def training_graph() -> tfproto.GraphDef:
    """One step of training MobileNetV2: the forward pass, the gradients and the optimizer's updates."""
    model = tf.keras.applications.MobileNetV2(weights=None, input_shape=(96, 96, 3))
    optimizer = tf.keras.optimizers.SGD(momentum=0.9)
    optimizer.build(model.trainable_variables)

    @tf.function(input_signature=[tf.TensorSpec((None, 96, 96, 3)), tf.TensorSpec((None,), tf.int32)])
    def step(images: Any, labels: Any) -> None:
        with tf.GradientTape() as tape:
            losses = tf.keras.losses.sparse_categorical_crossentropy(labels, model(images, training=True))
        optimizer.apply(tape.gradient(losses, model.trainable_variables))

    return tfproto.convert(step.get_concrete_function().graph.as_graph_def(), tfproto.GraphDef)


def graph_of_constants(random: np.random.Generator) -> tfproto.GraphDef:
    graph = tfproto.GraphDef()
    for number in range(20):
        value = tensors.from_numpy(random.normal(size=(256, 256)).astype("float32"))
        graph.node.add(name=f"weights_{number}", op="Const", attr={"value": tfproto.AttrValue(tensor=value)})
    return graph


def our_jobs(message: Any) -> Jobs:
    text, json = message.to_text(), message.to_json()
    assert message.from_text(text) == message == message.from_json(json)
    return {
        "to_text": message.to_text,
        "from_text": partial(message.from_text, text),
        "to_json": message.to_json,
        "from_json": partial(message.from_json, json),
    }


def compile_cpp_peer(folder: Path) -> ctypes.CDLL:
    home, output = Path(tf.__file__).parent, folder / "cpp_protobuf.so"
    source = Path(__file__).with_name("cpp_protobuf.cc")
    options = ["-O2", "-DNDEBUG", "-std=c++17", "-shared", "-fPIC", "-w", f"-I{home}/include"]
    libraries = [f"-L{home}", "-l:libtensorflow_framework.so.2", f"-Wl,-rpath,{home}"]
    subprocess.run(["g++", *options, source, "-o", output, *libraries], check=True)
    library = ctypes.CDLL(str(output))
    library.parse_binary.restype = ctypes.c_void_p
    for job in (library.print_text, library.print_json, library.parse_text, library.parse_json):
        job.restype = ctypes.c_bool
    return library


def cpp_jobs(library: ctypes.CDLL, message: Any) -> Jobs:
    """C++ keeps its results to itself, so it does not pay for making Python strings, as we do."""
    data, text, json = message.to_bytes(), message.to_text().encode(), message.to_json().encode()
    name = message.DESCRIPTOR.full_name.encode()
    theirs = ctypes.c_void_p(library.parse_binary(name, data, ctypes.c_size_t(len(data))))
    jobs: Jobs = {
        "to_text": partial(library.print_text, theirs),
        "from_text": partial(library.parse_text, theirs, text, ctypes.c_size_t(len(text))),
        "to_json": partial(library.print_json, theirs),
        "from_json": partial(library.parse_json, theirs, json, ctypes.c_size_t(len(json))),
    }
    assert theirs and all(job() for job in jobs.values())
    return jobs


def python_jobs(message: Any) -> Jobs:
    text, json, cls = message.to_text(), message.to_json(), type(message)
    return {
        "to_text": partial(text_format.MessageToString, message),
        "from_text": lambda: text_format.Parse(text, cls()),
        "to_json": partial(json_format.MessageToJson, message),
        "from_json": lambda: json_format.Parse(json, cls()),
    }


def protobuf_py_jobs(message: Any) -> Jobs:
    files = descriptor_pb2.FileDescriptorSet()
    add_with_imports(message.DESCRIPTOR.file, files)
    registry = protobuf.wkt.FileDescriptorSet.from_binary(files.SerializeToString()).to_registry()
    cls = registry.message(message.DESCRIPTOR.full_name).type
    theirs, json = cls.from_binary(message.to_bytes()), message.to_json()
    assert message.from_json(theirs.to_json()) == message
    return {"to_json": theirs.to_json, "from_json": partial(cls.from_json, json)}


def add_with_imports(file: Any, files: descriptor_pb2.FileDescriptorSet) -> None:
    if all(each.name != file.name for each in files.file):
        for imported in file.dependencies:
            add_with_imports(imported, files)
        added = files.file.add()
        added.ParseFromString(file.serialized_pb)
        for declaration in added.message_type:
            add_json_names(declaration, file.message_types_by_name[declaration.name])


def add_json_names(declaration: descriptor_pb2.DescriptorProto, descriptor: Any) -> None:
    """protobuf-py expects every field's JSON name to be written out, as protoc does for its plugins."""
    for field in declaration.field:
        field.json_name = descriptor.fields_by_name[field.name].json_name
    for nested in declaration.nested_type:
        add_json_names(nested, descriptor.nested_types_by_name[nested.name])


def repeatedly(job: Callable[[], object], times: int) -> None:
    for _ in range(times):
        job()


def rows(subject: str, ours: Jobs, peer_name: str, peers: Jobs, times: int = 1) -> Iterator[Row]:
    for name, peer in peers.items():
        seconds = race(partial(repeatedly, ours[name], times), partial(repeatedly, peer, times), per=times)
        yield Row(f"`{name}`, {subject}", peer_name, *seconds)


def run(folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    graph = training_graph()
    graph_name = f"a training graph of {len(graph.node):,} nodes"
    if not formats.compiled:
        yield from rows(graph_name, our_jobs(graph), "protobuf's Python modules", python_jobs(graph))
        return

    library = compile_cpp_peer(folder)
    floats = tfproto.FloatList(value=random.normal(size=100_000).tolist())
    inputs = [
        (graph_name, graph, 1),
        ("one Example of 40 features", examples.from_dict(workloads.tabular(random, 1)[0]), 500),
        ("100,000 floats", floats, 1),
        ("a graph of 5 MB of constants", graph_of_constants(random), 1),
    ]
    for subject, message, times in inputs:
        yield from rows(subject, our_jobs(message), "C++ protobuf", cpp_jobs(library, message), times)
    yield from rows(graph_name, our_jobs(graph), "protobuf-py", protobuf_py_jobs(graph))
