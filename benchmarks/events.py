"""Event logs."""

import os
import random
import re
import subprocess
from functools import partial

import numpy as np
import tensorboard_data_server
import tensorboardX
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import (
    STORE_EVERYTHING_SIZE_GUIDANCE,
    EventAccumulator,
)

from benchmarks.timing import RUNS, Row, race, seconds
from tfproto.formats import events

COUNT = 40_000
RANDOM = random.Random(0)
TAGS = {
    f"{'layer/' * RANDOM.randrange(5)}metric_{number}": "How it went. " * RANDOM.randrange(40)
    for number in range(60)
}


def draws(count, among=60):
    """Yield steps, tags and values, with some tags far more frequent than others."""
    tags = RANDOM.choices(list(TAGS)[:among], [1 / rank for rank in range(1, among + 1)], k=count)
    return ((number // 7, tag, RANDOM.random()) for number, tag in enumerate(tags))


def tf2(logdir):
    writer = tf.summary.create_file_writer(logdir, max_queue=1000)
    with writer.as_default():
        for step, tag, value in draws(COUNT):
            tf.summary.scalar(tag, value, step, description=TAGS[tag])
    writer.close()


def tf1_merged(logdir):
    with tf.Graph().as_default(), tf.compat.v1.summary.FileWriter(logdir) as writer:
        for step in range(COUNT // 30):
            summary = tf.compat.v1.Summary()
            for tag in RANDOM.sample(list(TAGS), RANDOM.randrange(10, 51)):
                summary.value.add(tag=tag, simple_value=RANDOM.random())
            writer.add_summary(summary, step)


def tensorboardx(logdir):
    with tensorboardX.SummaryWriter(logdir, max_queue=1000) as writer:
        for step, tag, value in draws(COUNT):
            writer.add_scalar(tag, value, step)


def mixed(logdir):
    numbers = np.random.default_rng(0)
    writer = tf.summary.create_file_writer(logdir, max_queue=1000)
    with writer.as_default():
        for number, (step, tag, value) in enumerate(draws(COUNT // 2)):
            tf.summary.scalar(tag, value, step)
            if number % 5 == 0:
                tf.summary.text("sample", TAGS[tag], step)
            if number % 20 == 0:
                tf.summary.histogram("weights", numbers.normal(size=100), step)
            if number % 200 == 0:
                tf.summary.image("input", numbers.random((1, 64, 64, 3)), step)
    writer.close()


def mostly_images(logdir):
    numbers = np.random.default_rng(0)
    writer = tf.summary.create_file_writer(logdir)
    with writer.as_default():
        for step, tag, value in draws(1000):
            side = RANDOM.randrange(32, 256)
            tf.summary.scalar(tag, value, step)
            tf.summary.image("input", numbers.integers(256, size=(1, side, side, 3), dtype="u1"), step)
    writer.close()


def sweep(logdir):
    for run in range(200):
        with events.Writer(f"{logdir}/trial_{run}") as writer:
            for step, tag, value in draws(RANDOM.randrange(5, 40)):
                writer.scalar(tag, value, step)


def long_sweep(logdir):
    for run in range(200):
        with events.Writer(f"{logdir}/trial_{run}") as writer:
            for step, tag, value in draws(480, among=RANDOM.randrange(4, 21)):
                writer.scalar(tag, value, step)


LOGS = {
    "TF2, 40,000 with uneven descriptions": tf2,
    "TF1, 40,000 in merged summaries": tf1_merged,
    "tensorboardX, 40,000": tensorboardx,
    "TF2, 20,000 among text, histograms and images": mixed,
    "TF2, 1,000 among 70 MB of images": mostly_images,
    "200 runs of about 20 each": sweep,
}
# The peer keeps every scalar, as we do, and as little else as it can. TF2's scalars are tensors to it.
KEEP = dict.fromkeys(STORE_EVERYTHING_SIZE_GUIDANCE, 1) | {"scalars": 0, "tensors": 0}


def accumulate(logdir):
    runs = [folder for folder, _, files in os.walk(logdir) if files]
    return [EventAccumulator(run, KEEP, purge_orphaned_data=False).Reload() for run in runs]


def rust_seconds(logdir):
    """Return the time that TensorBoard's Rust loader reports for reading every scalar, with checksums."""
    options = "--checksum --reload once --die-after-stdin -v --samples-per-plugin scalars=all --host 127.0.0.1 --port 0"
    command = [tensorboard_data_server.server_binary(), "--logdir", logdir, *options.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as server:
        line = next(line for line in server.stderr if "Finished load cycle" in line)
        server.communicate()
    number, unit = re.search(r"\(([\d.]+)(\w+)\)", line).groups()
    return float(number) * {"s": 1, "ms": 1e-3, "µs": 1e-6}[unit]


def against_rust(job, logdir):
    ours = partial(events.scalars, str(logdir))
    times = [(seconds(ours), rust_seconds(str(logdir))) for _ in range(1 + RUNS)][1:]
    return Row(f"`scalars`, {job}", "TensorBoard's Rust loader", *zip(*times, strict=True))


def run(folder):
    for name, write in LOGS.items():
        logdir = str(folder / write.__name__)
        write(logdir)
        times = race(partial(events.scalars, logdir), partial(accumulate, logdir))
        yield Row(f"`scalars`, {name}", "`EventAccumulator`", *times)
    yield against_rust("one run of TF2, 40,000", folder / "tf2")
    yield against_rust("one run of tensorboardX, 40,000", folder / "tensorboardx")
    long_sweep(folder / "long_sweep")
    yield against_rust("200 runs of 480 each", folder / "long_sweep")
