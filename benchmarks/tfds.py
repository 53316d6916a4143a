"""Prepared TFDS datasets, read whole with every image decoded."""

import numpy as np

from benchmarks.timing import Row, drain, race
from tests.make_tfds import offline_tfds, prepare
from tfproto.formats import tfds

BATCH = 128
PEER = "as_dataset, batched, with no cache"


def pictures(random, count, side):
    """Shaded pictures with more or less noise, so that they compress unevenly, as photographs do."""
    ramp = np.linspace(0, 1, side)
    for _ in range(count):
        shade = ramp[:, None, None] * random.uniform(0, 120, 3) + ramp[:, None] * random.uniform(0, 120, 3)
        yield (shade + random.normal(0, random.uniform(1, 12), shade.shape)).clip(0, 255).astype(np.uint8)


def run(folder):
    theirs, random = offline_tfds(), np.random.default_rng(0)
    f, config = theirs.features, theirs.ReadConfig(try_autocache=False)

    features = {"image": f.Image(shape=(32, 32, 3)), "label": f.ClassLabel(num_classes=10)}
    rows = [{"image": image, "label": n % 10} for n, image in enumerate(pictures(random, 5000, 32))]
    images = prepare(folder, "images", features, {"train": rows})

    step = {
        "image": f.Image(shape=(64, 64, 3), encoding_format="jpeg"),
        "action": f.Tensor(shape=(7,), dtype=np.float32),
        "reward": np.float32,
        "is_last": np.bool_,
    }
    rows = [
        {
            "steps": [
                {"image": image, "action": random.random(7, np.float32), "reward": 0.5, "is_last": n == 99}
                for n, image in enumerate(pictures(random, 100, 64))
            ]
        }
        for _ in range(40)
    ]
    episodes = prepare(folder, "episodes", {"steps": f.Dataset(step)}, {"train": rows})

    def stacked(rows):
        """The peer gives batches of arrays, so we make them too."""
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}

    def our_images():
        source = tfds.open(images.data_dir, "train")
        return (stacked(source[start : start + BATCH]) for start in range(0, len(source), BATCH))

    def our_steps():
        return (stacked(episode["steps"][:]) for episode in tfds.open(episodes.data_dir, "train"))

    # The peer's pipelines are built once, and that is not timed.
    their_images = images.as_dataset(split="train", batch_size=BATCH, read_config=config)
    their_steps = episodes.as_dataset(split="train", read_config=config)
    their_steps = their_steps.interleave(
        lambda episode: episode["steps"].batch(BATCH), num_parallel_calls=-1
    ).prefetch(-1)
    for job, ours, peer, count in [
        ("Read 5,000 PNGs of 32 by 32", our_images, their_images, 5000),
        ("Read 40 episodes of 100 steps with JPEGs of 64 by 64", our_steps, their_steps, 4000),
    ]:
        for batches in (ours(), peer):
            assert sum(len(batch["image"]) for batch in batches) == count
        yield Row(job, PEER, *race(lambda: drain(ours()), lambda: drain(peer.as_numpy_iterator())), 1.5)  # noqa: B023
