"""Models of many kinds, which TensorFlow builds and saves. Each maker takes TensorFlow and a folder."""

import itertools

import numpy as np

from tests.formats.graphs.building import dense_parts
from tfproto.formats import models

MAKERS = {}


def maker(function):
    MAKERS[function.__name__] = function
    return function


def floats(*shape):
    return np.asarray(np.random.default_rng(sum(shape)).normal(size=shape), np.float32)


def export_keras(model, folder):
    """Give every weight a value of its own, so that mixing up two of them changes the result."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if "float" in weight.dtype:
            low = 0.5 if "variance" in weight.name else -0.5
            weight.assign(random.uniform(low, low + 1, weight.shape))
    model.export(str(folder), verbose=False)


def export_layers(tf, folder, shape, layers, dtype="float32"):
    model = tf.keras.Sequential([tf.keras.Input(shape, dtype=dtype, name="x"), *layers])
    export_keras(model, folder)


@maker
def keras_cnn(tf, folder):
    layers = tf.keras.layers
    stack = [
        layers.Conv2D(4, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(6, 3, activation="swish"),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.Dropout(0.5),
        layers.Flatten(),
        layers.Dense(5, activation="softmax"),
    ]
    export_layers(tf, folder, (12, 12, 3), stack)
    return {"x": floats(2, 12, 12, 3)}


@maker
def keras_residual_cnn(tf, folder):
    layers = tf.keras.layers
    image = tf.keras.Input((12, 12, 3), name="x")
    stem = layers.Conv2D(4, 3, strides=2)(layers.ZeroPadding2D()(layers.Rescaling(0.5, 0.1)(image)))
    branch = layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same", use_bias=False)(stem))
    branch = layers.SeparableConv2D(4, 3, padding="same")(layers.ReLU(6.0)(branch))
    joined = layers.Concatenate()([layers.Add()([stem, branch]), stem])
    export_keras(tf.keras.Model(image, layers.Dense(3)(layers.GlobalAveragePooling2D()(joined))), folder)
    return {"x": floats(2, 12, 12, 3)}


@maker
def keras_lstm(tf, folder):
    layers = tf.keras.layers
    stack = [
        layers.Embedding(20, 4, mask_zero=True),
        layers.LSTM(3, return_sequences=True, dropout=0.2),
        layers.GRU(3, go_backwards=True),
        layers.Dense(2),
    ]
    export_layers(tf, folder, (None,), stack, "int32")
    return {"x": np.int32([[3, 7, 19, 0], [1, 2, 3, 4]])}


@maker
def keras_attention(tf, folder):
    layers = tf.keras.layers
    tokens, extra = tf.keras.Input((5, 8), name="tokens"), tf.keras.Input((3,), name="extra")
    attended = layers.LayerNormalization()(layers.MultiHeadAttention(2, 4)(tokens, tokens))
    scaled = layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(extra)
    shared = layers.Dense(2, dtype="mixed_float16")
    outputs = {"first": shared(attended[:, 0]), "last": shared(attended[:, -1]), "scaled": scaled}
    export_keras(tf.keras.Model([tokens, extra], outputs), folder)
    return {"tokens": floats(2, 5, 8), "extra": floats(2, 3)}


def export_module(tf, folder, variables, function, **specs):
    module = tf.Module()
    module.held = variables
    signature = tf.function(function).get_concrete_function(**specs)
    tf.saved_model.save(module, str(folder), signatures=signature)


@maker
def module_with_nested_control_flow(tf, folder):
    matrix, step, limit = tf.Variable(floats(3, 3)), tf.Variable(floats(3)), tf.Variable(4)

    @tf.function
    def project(x):
        return tf.tanh(x @ matrix)

    def serve(x):
        for index in tf.range(limit):
            if index % 2 == 0:  # noqa: SIM108
                x = project(x)
            else:
                x = x + tf.gather(step, index % 3)
        cases = [lambda: x * step, lambda: project(x), lambda: x]
        mapped = tf.map_fn(lambda row: row * step, x)
        return {"y": tf.switch_case(limit - 3, cases), "mapped": mapped, "again": project(project(x))}

    export_module(tf, folder, [matrix, step, limit], serve, x=tf.TensorSpec([None, 3]))
    return {"x": floats(2, 3)}


@maker
def module_with_every_kind_of_read(tf, folder):
    table, words = tf.Variable(floats(4, 5, 2)), tf.Variable(["a", "bc", ""])
    unshaped = tf.Variable(floats(2, 2), shape=tf.TensorShape(None))
    narrow, flag = tf.Variable(tf.cast(floats(3), tf.bfloat16)), tf.Variable(True)
    captured = tf.constant(floats(4))

    @tf.custom_gradient
    def doubled(x):
        return x * 2 * unshaped[0, 0], lambda dy, variables: (dy, [None])

    def serve(ids, unused):
        tf.debugging.assert_non_negative(ids)
        return {
            "rows": tf.nn.embedding_lookup(table, ids),
            "batched": tf.gather(table, ids, batch_dims=1),
            "cells": table.gather_nd([[0, 1], [3, 4]]),
            "shape": tf.raw_ops.VariableShape(input=unshaped.handle),
            "ready": table.is_initialized() & flag,
            "words": tf.gather(words, ids % 3),
            "narrow": tf.cast(narrow, tf.float32),
            "captured": doubled(captured),
            "top": tf.math.top_k(table, 2).indices,
            "same": ids,
        }

    specs = {"ids": tf.TensorSpec([4], tf.int32), "unused": tf.TensorSpec([])}
    export_module(tf, folder, [table, words, unshaped, narrow, flag], serve, **specs)
    return {"ids": np.int32([3, 0, 1, 1]), "unused": np.float32(0)}


@maker
def module_that_takes_a_gradient(tf, folder):
    weight = tf.Variable(floats(3))

    @tf.function(jit_compile=True)
    def compiled(x):
        return x * weight

    def serve(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.cond(tf.reduce_sum(x) > 0, lambda: x * x * weight, lambda: x * weight)
            _, y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.sin(y) * weight), (0, y))
        return {"slope": tape.gradient(y, x), "compiled": compiled(x)}

    export_module(tf, folder, [weight], serve, x=tf.TensorSpec([3]))
    return {"x": floats(3)}


def export_session(tf, folder, build, old_control_flow=True):
    v1 = tf.compat.v1
    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            inputs, outputs = build(v1)
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, str(folder), inputs, outputs)
    finally:
        v1.enable_control_flow_v2()


def session_cnn(tf, folder, use_resource):
    offsets = itertools.count(0.1, 0.1)

    def build(v1):
        def variable(*shape):
            return v1.Variable(abs(floats(*shape)) + next(offsets), use_resource=use_resource)

        image = v1.placeholder(tf.float32, [None, 8, 8, 3], name="y")  # The name of the output's key.
        hidden = tf.nn.bias_add(tf.nn.conv2d(image, variable(3, 3, 3, 4), 1, "SAME"), variable(4))
        statistics = [variable(4) for _ in range(4)]
        hidden, _, _ = v1.nn.fused_batch_norm(hidden, *statistics, is_training=False)
        hidden = tf.nn.max_pool2d(tf.nn.relu(hidden), 2, 2, "VALID")
        logits = tf.reshape(hidden, [-1, 64]) @ variable(64, 3)
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(logits))
        return {"x": image}, {"y": logits}

    export_session(tf, folder, build)
    return {"x": floats(2, 8, 8, 3)}


def session_control_flow(tf, folder, use_resource, old_control_flow=True):
    def build(v1):
        x = v1.placeholder(tf.float32, [None, 3])
        training = v1.placeholder_with_default(False, [])
        matrix = v1.Variable(floats(3, 3), use_resource=use_resource)
        shift = tf.function(lambda value: value + tf.constant([1.0, 2.0, 3.0]))

        def body(index, value):
            return index + 1, shift(tf.tanh(value @ matrix)) + tf.gather(matrix, index)

        _, looped = tf.while_loop(lambda index, _: index < 3, body, (0, x))
        chosen = tf.cond(training, lambda: shift(x), lambda: shift(looped) * tf.gather(matrix, 1))
        return {"x": x}, {"y": chosen, "scanned": tf.scan(lambda total, row: total + row * matrix[0], x)}

    export_session(tf, folder, build, old_control_flow)
    return {"x": floats(2, 3)}


def session_partitioned(tf, folder, use_resource):
    def build(v1):
        ids = v1.placeholder(tf.int32, [None])
        rows, columns = v1.fixed_size_partitioner(3), v1.fixed_size_partitioner(2, axis=1)
        table = v1.get_variable("table", [10, 4], partitioner=rows, use_resource=use_resource)
        matrix = v1.get_variable("matrix", [4, 6], partitioner=columns, use_resource=use_resource)
        unshaped = v1.Variable(floats(6), validate_shape=False, use_resource=use_resource)
        _, inner = tf.split(ids, 2)  # The signature feeds an output in the middle of the graph.
        left, right = tf.split(tf.matmul(v1.nn.embedding_lookup(table, inner), matrix) + unshaped, 2, axis=1)
        return {"ids": inner}, {"left": left, "right": right, "right_again": right}

    export_session(tf, folder, build)
    return {"ids": np.int32([9, 0, 4])}


def _for_both_kinds_of_variable(make):
    MAKERS[f"{make.__name__}_reference"] = lambda tf, folder: make(tf, folder, use_resource=False)
    MAKERS[f"{make.__name__}_resource"] = lambda tf, folder: make(tf, folder, use_resource=True)


for each in (session_cnn, session_control_flow, session_partitioned):
    _for_both_kinds_of_variable(each)


@maker
def session_with_functional_control_flow(tf, folder):
    return session_control_flow(tf, folder, use_resource=True, old_control_flow=False)


@maker
def session_model_saved_again_as_a_module(tf, folder):
    """Its functions hold Switch, Merge and Enter nodes, as those of many published models do."""
    inputs = session_control_flow(tf, folder / "inner", use_resource=True)
    loaded = tf.saved_model.load(str(folder / "inner"))
    signature = loaded.signatures["serving_default"]
    export_module(tf, folder, [loaded], lambda x: signature(x=x), x=tf.TensorSpec([None, 3]))
    return inputs


def run_signature(tf, folder, inputs, signature="serving_default", tags=("serve",)):
    """Run a SavedModel in a session, as TensorFlow Serving does."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.saved_model.load(session, tags, str(folder))
        stored = models.open(folder, tags).signatures[signature]
        feeds = {spec.name: inputs[key] for key, spec in dense_parts(stored.inputs).items()}
        return session.run({key: spec.name for key, spec in dense_parts(stored.outputs).items()}, feeds)


def run_graph(tf, graph, inputs, outputs):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(graph.to_bytes()), name="")
        feeds = {f"{name}:0": value for name, value in inputs.items()}
        return session.run({name: name if ":" in name else f"{name}:0" for name in outputs}, feeds)
