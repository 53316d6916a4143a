"""Have TensorFlow Datasets write tests/fixtures/tfds, and say what it reads back: `python -m tests.make_tfds`.

Nothing here uses tfproto.
"""

import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.digests import digest

FOLDER = Path(__file__).resolve().parent / "fixtures/tfds"
SLICES = [
    *("all", "test+train[:2]", "train[:75%]", "train[12.5%:-12.5%]", "train[-5:1_0]", "train[2:50%]"),
    *("train[1shard]", "train[-1shard]", "train[1shard:0shard]", "train[:9shard]", "test[:1] + test[:2]"),
    *("other", "train[3]", "train[:]", "train[::2]", "train[:13]", "train[:101%]", "all[:2]", "train[5:5]"),
]


def offline_tfds():
    """Import TFDS with its look-up of Google's bucket switched off."""
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    return tfds


def prepare(folder, name, features, splits, shards=None, *, in_order=False, **options):
    """Return the builder of a dataset that TFDS has written from lists of examples."""
    tfds = offline_tfds()

    class Written(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            top = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=top, disable_shuffling=in_order)

        def _split_generators(self, manager):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            return enumerate(rows)

    Written.name = name
    builder = Written(data_dir=folder, **options)
    config = tfds.download.DownloadConfig(num_shards=shards, try_download_gcs=False)
    with contextlib.redirect_stdout(sys.stderr):  # It reports on what it prepares.
        builder.download_and_prepare(download_config=config)
    return tfds.builder_from_directory(builder.data_dir)


def datasets(f, random):
    from PIL import Image

    def pixels(*shape, dtype=np.uint8):
        return random.integers(0, np.iinfo(dtype).max, shape, dtype)

    features = {
        "id": np.int64,
        "image": f.Image(shape=(8, 8, 1)),
        "label": f.ClassLabel(names=["even", "odd"]),
    }
    rows = [{"id": n, "image": pixels(8, 8, 1), "label": n % 2} for n in range(16)]
    yield "digits", features, {"train": rows[:12], "test": rows[12:]}, 3

    step = {
        "observation": {"image": f.Image(shape=(4, 6, 3)), "touches": f.Sequence(np.int32)},
        "action": f.Tensor(shape=(2,), dtype=np.float32),
        "is_last": np.bool_,
    }
    rows = [
        {
            "task": f"task {n}",
            "steps": [
                {
                    "observation": {"image": pixels(4, 6, 3), "touches": list(range(t))},
                    "action": np.float32([n, t]),
                    "is_last": t == n - 1,
                }
                for t in range(n)
            ],
        }
        for n in range(6)
    ]
    yield "episodes", {"task": f.Text(), "steps": f.Dataset(step)}, {"train": rows}, 2

    features = {
        "large": np.uint64,
        "rows": f.Tensor(shape=(None, 2), dtype=np.float64),
        "packed": f.Sequence(f.Tensor(shape=(2,), dtype=np.float64, encoding="zlib")),
        "grid": f.Tensor(shape=(None, None), dtype=np.int16, encoding="bytes"),
        "deep": f.Image(shape=(None, None, 3), dtype=np.uint16),
        "depth": f.Image(shape=(2, 2, 1), dtype=np.float32),
        "mask": f.LabeledImage(labels=3, shape=(2, 2, 1)),
        "video": f.Video(shape=(None, 2, 2, 3)),
        "sound": f.Audio(),
        "objects": f.Sequence({"box": f.BBoxFeature(), "a/b": f.ClassLabel(names=["x", "ÿ"])}),
        "ragged": f.Sequence(f.Sequence(f.Sequence(f.Text()))),
        "pair": f.Translation(["de", "en"]),
        "many": f.TranslationVariableLanguages(["de", "en"]),
    }
    rows = [
        {
            "large": np.uint64(2**63 + n),
            "rows": random.random((n, 2)),
            "packed": list(random.random((n + 1, 2))),
            "grid": pixels(n + 1, 2, dtype=np.int16),
            "deep": pixels(2, n + 1, 3, dtype=np.uint16),
            "depth": random.random((2, 2, 1), np.float32),
            "mask": pixels(2, 2, 1) % 3,
            "video": list(pixels(n + 1, 2, 2, 3)),
            "sound": np.arange(n),
            "objects": [{"box": f.BBox(0.0, 0.25, 0.5, 1.0), "a/b": "ÿ"}] * n,
            "ragged": [[["a"] * k for k in range(m)] for m in range(n + 2)],
            "pair": {"de": "ja", "en": "yes"},
            "many": {"de": ["ja", "doch"], "en": "yes"},
        }
        for n in range(3)
    ]
    yield "kinds", features, {"train": rows}, 1

    def file(mode, format):
        stream = io.BytesIO()
        Image.fromarray(pixels(3, 4, 4)).convert(mode).save(stream, format)
        return stream.getvalue()

    import tensorflow as tf

    files = [file(mode, "png") for mode in ("L", "LA", "P", "RGB", "RGBA")]
    files += [tf.io.encode_png(pixels(3, 4, n, dtype=np.uint16)).numpy() for n in (1, 3, 4)]
    features = {
        f"{dtype.__name__}_{n}": f.Image(shape=(None, None, n), dtype=dtype)
        for dtype in (np.uint8, np.uint16)
        for n in (1, 3, 4)
    }
    yield "converted", features, {"train": [dict.fromkeys(features, each) for each in files]}, 1

    features = {f"jpeg_{n}": f.Image(shape=(None, None, n)) for n in (1, 3)}
    features["jpeg_wide"] = f.Image(dtype=np.uint16)
    rows = [dict.fromkeys(features, file(mode, "jpeg")) for mode in ("L", "RGB", "CMYK")]
    rows[2]["jpeg_1"] = rows[0]["jpeg_1"]  # TensorFlow makes no grey of CMYK.
    yield (
        "photos",
        features | {"bmp": f.Image()},
        {"train": [r | {"bmp": file("RGB", "bmp")} for r in rows]},
        1,
    )


def described(value, name=""):
    import tensorflow as tf

    if isinstance(value, dict):
        return {key: described(each, key) for key, each in value.items()}
    if isinstance(value, (tf.data.Dataset, tf.RaggedTensor)):
        return [described(each) for each in value]
    array = np.asarray(value.numpy(), object if value.dtype == tf.string else None)
    if name.startswith("jpeg"):  # Decoders differ a little.
        return {"dtype": array.dtype.name, "shape": array.shape, "mean": array.mean()}
    return digest(array)


def expected(builder):
    tfds = offline_tfds()

    def read(split):
        config = tfds.ReadConfig(interleave_cycle_length=1)
        return [described(each) for each in builder.as_dataset(split=split, read_config=config)]

    def places(spec):
        try:
            return [known[json.dumps(each)] for each in read(spec)]
        except (ValueError, NotImplementedError):
            return None

    def labels(feature, path):
        if isinstance(feature, tfds.features.Sequence):
            yield from labels(feature.feature, path)
        elif isinstance(feature, tfds.features.FeaturesDict):
            yield from (each for key in feature for each in labels(feature[key], [*path, key]))
        elif hasattr(feature, "names"):
            yield "/".join(path), feature.names

    examples = {split: read(split) for split in builder.info.splits}
    known = {json.dumps(each): [split, n] for split in examples for n, each in enumerate(examples[split])}
    return {
        "name": builder.name,
        "version": str(builder.version),
        "splits": {name: split.num_examples for name, split in builder.info.splits.items()},
        "labels": dict(labels(builder.info.features, [])),
        "examples": examples,
        "slices": {spec: places(spec) for spec in SLICES if builder.name == "digits"},
    }


def main():
    answers = {}
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, *contents in datasets(offline_tfds().features, np.random.default_rng(0)):
            answers[f"{name}/1.0.0"] = expected(prepare(scratch, name, *contents))
            shutil.copytree(Path(scratch, name), FOLDER / name)
    (FOLDER / "expected.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main()
