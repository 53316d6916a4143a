"""Have TensorFlow train and write tests/fixtures/weights: `python tests/make_weights.py`.

Run it three times: with TensorFlow 2.15, the last release that has Keras 2 and Estimator, with the current
one, and with the current one and Keras 3.6. Nothing here uses tfproto.
expected.json holds each framework's own names, values and parameter count.
"""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

keras, v1 = tf.keras, tf.compat.v1
FOLDER = Path(__file__).resolve().parent / "fixtures/weights"
X = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
Y = np.arange(8) % 2


def described(values, count=None):
    weights = {
        name: [list(np.shape(value)), hashlib.sha256(np.asarray(value).tobytes()).hexdigest()[:12]]
        for name, value in values.items()
    }
    count = sum(np.size(value) for value in values.values()) if count is None else count
    return {"weights": weights, "parameter_count": int(count), "tensorflow": tf.__version__}


def of_keras(model):
    values = {getattr(each, "path", each.name).removesuffix(":0"): each.numpy() for each in model.weights}
    return described(values, model.count_params())


def trained(optimizer):
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    scale = keras.layers.Normalization(name="scale")
    scale.adapt(X)
    layers = [
        keras.Input((4,)),
        scale,
        keras.layers.Dense(3, name="hidden"),
        keras.layers.BatchNormalization(name="norm"),
        keras.layers.Dropout(0.5, seed=1),
        keras.layers.Dense(1, "sigmoid", name="out"),
    ]
    model = keras.Sequential(layers, name="sequential")
    model.compile(optimizer, "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC(5)])
    model.fit(X, Y, verbose=0)
    return model


def training_state(model):
    state = tf.train.Checkpoint(model=model, optimizer=model.optimizer, step=tf.Variable(7))
    state.random = tf.random.Generator.from_seed(1)
    state.loss = keras.metrics.Mean("train_loss")  # Only Keras 2's metrics are saved.
    return state


def keras2():
    model = trained(keras.optimizers.Adam())
    model.save("keras2_saved")
    os.remove("keras2_saved/keras_metadata.pb")
    yield "keras2_saved", of_keras(model)
    yield training_state(model).save("keras2_training/ckpt"), of_keras(model)
    model = trained(keras.optimizers.legacy.Adam())
    model.save_weights("keras2_slots/ckpt")
    yield "keras2_slots/ckpt", of_keras(model)
    model = trained(keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(momentum=0.9)))
    yield training_state(model).save("keras2_loss_scale/ckpt"), of_keras(model)


def keras3():
    model = trained(keras.optimizers.Adam())
    model.export("keras3_export", verbose=False)
    yield "keras3_export", of_keras(model)
    yield training_state(model).save("keras3_training/ckpt"), of_keras(model)
    function = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec((None, 4), name="x"))
    frozen = convert_variables_to_constants_v2(function)
    Path("keras3_frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    # Freezing forgets the names. Normalization keeps its count out of the graph.
    kept = of_keras(model)["weights"]
    del kept["scale/count"]
    yield "keras3_frozen.pb", {"values": kept, "inputs": ["x"], "outputs": ["Identity"]}
    model = trained(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(momentum=0.9, use_ema=True)))
    yield training_state(model).save("keras3_loss_scale/ckpt"), of_keras(model)


def early_keras3():
    """This release stores each weight twice."""
    model = trained(keras.optimizers.Adam())
    model.export("keras3_early_export")
    os.remove("keras3_early_export/saved_model.pb")
    yield "keras3_early_export", of_keras(model)


class Layer(tf.Module):
    def __init__(self, rows, columns):
        self.w = tf.Variable(tf.random.normal((rows, columns)), name="w")
        self.b = tf.Variable(tf.zeros(columns))


class Net(tf.Module):
    def __init__(self):
        self.layers = [Layer(4, 3), Layer(3, 1)]
        self.gain = tf.Variable(2.0, name="output_gain")
        self.tied = self.layers[0].w

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def __call__(self, x):
        for layer in self.layers:
            x = x @ layer.w + layer.b
        return x * self.gain + tf.reduce_sum(x * tf.constant(np.arange(1024, dtype="float32"), name="table"))


def module():
    tf.random.set_seed(0)
    net, optimizer = Net(), v1.train.AdamOptimizer()
    optimizer.minimize(lambda: tf.reduce_sum(net(X)), var_list=net.trainable_variables)
    paths = {f"layers/{n}/{name}": getattr(net.layers[n], name) for n in (0, 1) for name in "wb"}
    paths["tied"] = paths.pop("layers/0/w")  # The shorter path.
    tf.saved_model.save(net, "module_saved")
    yield "module_saved", described({"output_gain": net.gain, **paths})
    words = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    words.insert(["a"], tf.constant([1], tf.int64))
    state = tf.train.Checkpoint(
        net=net,
        trainer=optimizer,
        epoch=tf.Variable(3),
        noise=tf.random.Generator.from_seed(1),
        batches=iter(tf.data.Dataset.range(3)),
        words=words,
    )
    named = {f"net/{path}": value for path, value in paths.items()}
    yield state.save("module_training/ckpt"), described({"output_gain": net.gain, **named})


def network(x):
    with v1.variable_scope("hidden", partitioner=v1.fixed_size_partitioner(2)):
        kernel = v1.get_variable("kernel", (4, 3))
    x = v1.layers.batch_normalization(x @ tf.convert_to_tensor(kernel), training=True, name="norm")
    return v1.layers.dense(tf.reshape(x * 0.5, (-1, 3)), 1, name="out")


def estimator():
    names = ["hidden/kernel", "out/kernel", "out/bias"]
    names += [f"norm/{name}" for name in ("gamma", "beta", "moving_mean", "moving_variance")]

    def model_fn(features, labels, mode):
        logits = network(features["x"])
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, {"logits": logits})
        loss = v1.losses.mean_squared_error(labels, logits)
        step = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        average = tf.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables()[-2:])
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(step, average))

    with tempfile.TemporaryDirectory() as scratch:
        config = tf.estimator.RunConfig(scratch, tf_random_seed=0, save_summary_steps=0)
        model = tf.estimator.Estimator(model_fn, config=config)
        model.train(lambda: ({"x": tf.constant(X)}, tf.constant(Y[:, None])), steps=2)
        expected = described({name: model.get_variable_value(name) for name in names})
        os.mkdir("estimator")
        for file in Path(scratch).glob("model.ckpt-2.*"):
            shutil.copy(file, "estimator")
        yield "estimator/model.ckpt-2", expected


def sessions():
    """Every optimizer of TensorFlow 1, and a graph that is frozen as it was then."""
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        v1.disable_resource_variables()
        logits = tf.identity(network(v1.placeholder(tf.float32, (None, 4), "x")), "logits")
        session.run(v1.global_variables_initializer())
        own = v1.global_variables()
        values = {each.op.name: session.run(each) for each in own}
        graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["logits"])
        Path("tf1_frozen.pb").write_bytes(graph.SerializeToString())
        used = {name: value for name, value in values.items() if "moving" not in name}
        yield "tf1_frozen.pb", described(used) | {"inputs": ["x"], "outputs": ["logits"]}

        step, train = v1.train.get_or_create_global_step(), v1.train
        optimizers = [train.MomentumOptimizer(0.1, 0.9), train.AdagradDAOptimizer(0.1, step)]
        optimizers += [train.RMSPropOptimizer(0.1, centered=True), train.AdamOptimizer()]
        kinds = ("Adam", "Adadelta", "Adagrad", "Ftrl", "ProximalAdagrad")
        optimizers += [getattr(train, f"{kind}Optimizer")(0.1) for kind in kinds]
        with v1.variable_scope("training"):
            for optimizer in optimizers:
                optimizer.minimize(tf.reduce_sum(logits), var_list=[own[0], own[1], own[-1]])
        session.run(v1.variables_initializer(set(v1.global_variables()) - set(own)))
        values["hidden/kernel"] = np.concatenate([values.pop(f"hidden/kernel/part_{n}") for n in (0, 1)])
        prefix = train.Saver().save(
            session, "tf1_optimizers/model", write_meta_graph=False, write_state=False
        )
        yield prefix, described(values)


if __name__ == "__main__":
    if tf.__version__.startswith("2.15."):
        makers = [keras2, estimator, sessions]
    elif keras.__version__.startswith("3.6."):
        makers = [early_keras3]
    else:
        makers = [keras3, module]
    FOLDER.mkdir(exist_ok=True)
    record = FOLDER / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for make in makers:
            expected.update(make())
        shutil.copytree(".", FOLDER, dirs_exist_ok=True, ignore=shutil.ignore_patterns("assets", "finger*"))
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(expected.items()))
    record.write_text("{\n" + ",\n".join(lines) + "\n}\n")
