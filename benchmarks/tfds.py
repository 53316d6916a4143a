"""Prepared TFDS and RLDS datasets."""

import shutil

import imagecodecs
import numpy as np

from benchmarks.timing import Row, drain, race
from tests.make_tfds import offline_tfds, prepare
from tfproto.formats import tfds

BATCH = 128
STEPS = 100
ROUNDS = 3
AUTOTUNE = -1


def pictures(random, count, side):
    """Shaded pictures with more or less noise, so that they compress unevenly, as photographs do."""
    ramp = np.linspace(0, 1, side)
    for _ in range(count):
        shade = ramp[:, None, None] * random.uniform(0, 120, 3) + ramp[:, None] * random.uniform(0, 120, 3)
        yield (shade + random.normal(0, random.uniform(1, 12), shade.shape)).clip(0, 255).astype(np.uint8)


def prepare_episodes(folder, count, side):
    """Have TFDS write episodes with a JPEG in each step, and return their builder."""
    f, random = offline_tfds().features, np.random.default_rng(side)
    step = {
        "image": f.Image(shape=(side, side, 3), encoding_format="jpeg"),
        "action": f.Tensor(shape=(7,), dtype=np.float32),
        "reward": np.float32,
        "is_last": np.bool_,
    }
    jpegs = [imagecodecs.jpeg8_encode(picture, level=95) for picture in pictures(random, STEPS, side)]
    episodes = []
    for number in range(count):
        steps = {
            "image": jpegs,
            "action": list(random.random((STEPS, 7), np.float32)),
            "reward": [0.5] * STEPS,
            "is_last": [n == STEPS - 1 for n in range(STEPS)],
        }
        episodes.append({"steps": steps, "success": number % 2 == 0})
    features = {"steps": f.Dataset(step), "success": np.bool_}
    return prepare(folder, f"episodes_{side}", features, {"train": episodes}, shards=4)


def their_dataset(builder, **options):
    """The peer's pipelines are built once, and that is not timed."""
    config = offline_tfds().ReadConfig(try_autocache=False)
    return builder.as_dataset(split="train", read_config=config, **options)


def read_images(folder):
    f = offline_tfds().features
    pngs = [imagecodecs.png_encode(picture) for picture in pictures(np.random.default_rng(0), 1000, 32)]
    rows = [{"image": png, "label": n % 10} for n, png in enumerate(pngs * 5)]
    features = {"image": f.Image(shape=(32, 32, 3)), "label": f.ClassLabel(num_classes=10)}
    builder = prepare(folder, "images", features, {"train": rows})
    peer = their_dataset(builder, batch_size=BATCH).as_numpy_iterator

    def ours():
        """The peer gives batches of arrays, so we make them too."""
        dataset = tfds.open(builder.data_dir, "train")
        for start in range(0, len(dataset), BATCH):
            batch = dataset[start : start + BATCH]
            yield {name: np.array([example[name] for example in batch]) for name in features}

    assert sum(batch["image"].sum() for batch in ours()) == sum(batch["image"].sum() for batch in peer())
    times = race(lambda: drain(ours()), lambda: drain(peer()), rounds=ROUNDS)
    return Row("Read 5,000 PNGs of 32 by 32", "as_dataset, batched, with no cache", *times)


def action_statistics(builder, job):
    decode = offline_tfds().decode
    # PartialDecoding cannot choose within steps. With SkipDecoding, an episode's actions come as one tensor.
    decoders = decode.PartialDecoding({"steps"}, decoders={"steps": decode.SkipDecoding()})
    only_actions = their_dataset(builder, decoders=decoders).map(
        lambda episode: {"steps": {"action": episode["steps"]["action"]}}
    )
    their_episodes = only_actions.prefetch(AUTOTUNE).as_numpy_iterator

    def statistics(episodes):
        actions = np.concatenate([episode["steps"]["action"] for episode in episodes], dtype=np.float64)
        return actions.mean(0), actions.std(0)

    def ours():
        return statistics(tfds.open(builder.data_dir, "train", features=["steps/action"]))

    def peer():
        return statistics(their_episodes())

    np.testing.assert_allclose(ours(), peer())
    return Row(job, "PartialDecoding, with SkipDecoding of the steps", *race(ours, peer))


def decode_steps(builder, job):
    batches = their_dataset(builder).interleave(
        lambda episode: episode["steps"].batch(BATCH), num_parallel_calls=AUTOTUNE
    )
    peer = batches.prefetch(AUTOTUNE).as_numpy_iterator

    def ours():
        return (dict(episode["steps"]) for episode in tfds.open(builder.data_dir, "train"))

    def mean_pixel(episodes):
        return np.mean([steps["image"][:, ::8].mean() for steps in episodes])

    assert abs(mean_pixel(ours()) - mean_pixel(peer())) < 2  # JPEG decoders differ a little.
    times = race(lambda: drain(ours()), lambda: drain(peer()), rounds=ROUNDS)
    return Row(job, "as_dataset, with steps batched in parallel", *times)


def copy_filtered(builder, folder, job):
    skip = offline_tfds().decode.SkipDecoding
    encoded = their_dataset(builder, decoders={"steps": skip()})
    their_kept = encoded.filter(lambda episode: episode["success"]).as_numpy_iterator

    def ours():
        kept = (episode for episode in tfds.open(builder.data_dir, "train") if episode["success"])
        tfds.write(folder / "ours/1.0.0", {"train": kept}, like=tfds.info(builder.data_dir))

    def peer():
        prepare(folder, "peer", dict(builder.info.features), {"train": their_kept()}, in_order=True)

    def actions(name):
        return sorted(episode["steps"]["action"].tolist() for episode in tfds.open(folder / name, "train"))

    ours(), peer()
    assert actions("ours") == actions("peer") != []
    shutil.rmtree(folder)
    times = race(ours, peer, rounds=ROUNDS, between=lambda: shutil.rmtree(folder))
    return Row(job, "a builder fed with undecoded images, without shuffling", *times)


def run(folder):
    yield read_images(folder)
    small, large = prepare_episodes(folder, 40, 64), prepare_episodes(folder, 12, 256)
    yield action_statistics(small, "Action statistics of 40 episodes of 100 steps, with JPEGs of 64 by 64")
    yield action_statistics(large, "Action statistics of 12 episodes of 100 steps, with JPEGs of 256 by 256")
    yield decode_steps(small, "Decode every step of the episodes with JPEGs of 64 by 64")
    yield decode_steps(large, "Decode every step of the episodes with JPEGs of 256 by 256")
    yield copy_filtered(large, folder / "copies", "Copy half of the episodes with JPEGs of 256 by 256")
