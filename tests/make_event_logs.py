"""Have each library write a small event log, and record what TensorBoard reads from it.

Run `python -m tests.make_event_logs` with TensorFlow, tensorboard, tensorboardX, torch, Pillow and soundfile.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "fixtures" / "event_logs"
PICTURES = np.arange(2 * 4 * 4 * 3, dtype=np.uint8).reshape(2, 4, 4, 3)
SOUNDS = np.sin(np.arange(2 * 8, dtype=np.float32)).reshape(2, 8, 1)
WEIGHTS = np.array([-1.5, -0.1, 0.3, 0.3, 2.0])
HPARAMS = {"rate": 0.01, "layers": 3, "optimizer": "adam", "shuffle": True}


def tf1(logdir):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), tf.Session() as session, tf.summary.FileWriter(logdir) as writer:
        loss = tf.placeholder(tf.float32, [])
        tf.summary.scalar("loss", loss)
        tf.summary.histogram("weights", WEIGHTS[2:4] * tf.cast(loss, tf.float64) + [0, 0.2])
        tf.summary.histogram("nothing", tf.zeros([0]))
        tf.summary.image("pictures", PICTURES)
        tf.summary.image("first", PICTURES, max_outputs=1)
        tf.summary.audio("sounds", SOUNDS, 8000)
        tf.summary.text("note", tf.constant("café"))
        for step in range(2):
            writer.add_summary(session.run(tf.summary.merge_all(), {loss: 1 / (step + 1)}), step)


def tensorboard_v1(logdir):
    import tensorflow.compat.v1 as tf
    from tensorboard.plugins.hparams import summary as hparams
    from tensorboard.summary import v1

    with tf.Graph().as_default(), tf.Session() as session, tf.summary.FileWriter(logdir) as writer:
        v1.scalar("loss", tf.constant(0.25))
        v1.histogram("weights", tf.constant(WEIGHTS), bucket_count=3)
        v1.image("pictures", tf.constant(PICTURES))
        v1.audio("sounds", tf.constant(SOUNDS), 8000, labels=tf.constant(["one", "two"]))
        v1.text("note", tf.constant("café"))
        v1.pr_curve("curve", tf.constant([True, False]), tf.constant([0.8, 0.3]), num_thresholds=3)
        writer.add_summary(hparams.session_start_pb(HPARAMS).SerializeToString())
        for step in range(2):
            writer.add_summary(session.run(tf.summary.merge_all()), step)


def tf2(logdir):
    import tensorflow as tf
    from tensorboard.plugins.hparams import api as hp

    writer = tf.summary.create_file_writer(logdir)
    with writer.as_default():
        hp.hparams_config([hp.HParam("rate")], [hp.Metric("loss")])
        hp.hparams(HPARAMS)
        hp.hparams({"rate": 1.0})
        for step in range(2):
            tf.summary.scalar("loss", 1 / (step + 1), step, description="Lower is better.")
            tf.summary.histogram("weights", WEIGHTS * step, step, buckets=3)
            tf.summary.image("pictures", PICTURES, step)
            tf.summary.audio("sounds", SOUNDS, 8000, step)
            tf.summary.text("note", "café", step)
        tf.summary.text("table", [["a", "b"], ["c", "d"]], 0)
        tf.summary.image("no pictures", PICTURES[:0], 0)
        tf.summary.audio("no sounds", SOUNDS[:0], 8000, 0)
    writer.close()


def keras(logdir):
    import keras
    from tensorboard.plugins.hparams import api as hp

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2, use_bias=False)])
    model.compile("sgd", "mse")
    data = np.eye(2), np.eye(2)
    callbacks = [
        keras.callbacks.TensorBoard(logdir, histogram_freq=1, write_images=True),
        hp.KerasCallback(logdir, HPARAMS),
    ]
    model.fit(*data, validation_data=data, epochs=2, callbacks=callbacks, verbose=0)


def _pytorch_calls(writer):
    for step in range(2):
        writer.add_scalar("loss", 1 / (step + 1), step)
        writer.add_scalars("both", {"a": step, "b": -step}, step)
        writer.add_histogram("weights", WEIGHTS + step, step, bins=4)
        writer.add_image("train/image", PICTURES[step], step, dataformats="HWC")
        writer.add_images("pictures", PICTURES, step, dataformats="NHWC")
        writer.add_audio("sounds", SOUNDS[step], step, sample_rate=8000)
        writer.add_text("note", "café", step)


def tensorboardx(logdir):
    from tensorboardX import SummaryWriter

    with SummaryWriter(logdir) as writer:
        _pytorch_calls(writer)
        writer.add_hparams(HPARAMS, {"best": 0.5}, name="trial")


def torch(logdir):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(logdir) as writer:
        _pytorch_calls(writer)
        writer.add_hparams(HPARAMS, {"best": 0.5}, run_name="trial")
        writer.add_scalar("tensor", 0.1, 0, new_style=True)
        writer.add_scalar("double", 0.1, 0, new_style=True, double_precision=True)


def comparable(value):
    """Return a value as JSON keeps it."""
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()[:16]
    return value.tolist() if isinstance(value, np.ndarray) else value


def tensorboard_reading(logdir):
    """Return, for each plugin, the rows of run, tag, step, wall time and value that TensorBoard serves."""
    from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
    from tensorboard.context import RequestContext
    from tensorboard.plugins.hparams import metadata

    runs = plugin_event_multiplexer.EventMultiplexer(purge_orphaned_data=False)
    runs.AddRunsFromDirectory(str(logdir)).Reload()
    provider, context = data_provider.MultiplexerDataProvider(runs, str(logdir)), RequestContext()

    def blobs(references):
        return [provider.read_blob(context, blob_key=each.blob_key) for each in references]

    plugins = {
        "scalars": (provider.read_scalars, lambda datum: [datum.value]),
        "histograms": (provider.read_tensors, lambda datum: [datum.numpy]),
        "images": (provider.read_blob_sequences, lambda datum: blobs(datum.values[2:])),
        "audio": (provider.read_blob_sequences, lambda datum: blobs(datum.values)),
        "text": (provider.read_tensors, lambda datum: [text.decode() for text in datum.numpy.flat]),
    }
    reading = {}
    for plugin, (read, values_of) in plugins.items():
        series = read(context, experiment_id="", plugin_name=plugin, downsample=1000)
        reading[plugin] = [
            [run, tag, datum.step, datum.wall_time, comparable(value)]
            for run in sorted(series)
            for tag in sorted(series[run])
            for datum in series[run][tag]
            for value in values_of(datum)
        ]
    reading["hparams"] = {}
    for run, tags in provider.list_tensors(context, experiment_id="", plugin_name="hparams").items():
        if start := tags.get(metadata.SESSION_START_INFO_TAG):
            found = metadata.parse_session_start_info_plugin_data(start.plugin_content).hparams
            reading["hparams"][run] = {
                name: getattr(value, value.WhichOneof("kind")) for name, value in sorted(found.items())
            }
    return reading


WRITERS = [tf1, tensorboard_v1, tf2, keras, tensorboardx, torch]


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    readings = {}
    for write in WRITERS:
        logdir = FOLDER / write.__name__
        write(str(logdir))
        for number, path in enumerate(sorted(logdir.rglob("*tfevents*"))):  # The names hold the host's.
            path.rename(path.with_name(f"events.out.tfevents.{number}.host"))
        readings[write.__name__] = tensorboard_reading(logdir)
    (FOLDER / "expected.json").write_text(json.dumps(readings, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
