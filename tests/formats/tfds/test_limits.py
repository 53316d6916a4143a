"""Claims are checked before memory is taken for them, and metadata is read as people save it."""

import json
import re
import shutil
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest

from tests.formats.tfds.test_reading import DIGITS, IMAGE, INT, ROOT, edit, handmade, ids, node
from tfproto.errors import DecodeError, LimitError
from tfproto.formats import files, tfds

BLACK = imagecodecs.png_encode(np.zeros((1000, 1000, 3), np.uint8))
JPEG = imagecodecs.jpeg8_encode(np.zeros((8, 8, 3), np.uint8))
SIDES = JPEG.index(b"\xff\xc0") + 5
HUGE_JPEG = JPEG[:SIDES] + struct.pack(">HH", 11_000, 11_000) + JPEG[SIDES + 4 :]
BMP = bytes(imagecodecs.bmp_encode(np.zeros((8, 8, 3), np.uint8)))
GIF = bytes(imagecodecs.gif_encode(np.uint8([[[0, 9], [200, 255]]])))
HUGE_FRAME = b"," + struct.pack("<HHHHB", 0, 0, 40_000, 40_000, 0) + b"\x08\x01\x00\x00"


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def image(*shape):
    return node("Image", shape=shape, dtype="uint8")


@pytest.mark.parametrize(
    ("feature", "stored", "error"),
    [
        (image(32, 32, 3), BLACK, DecodeError),
        (IMAGE, HUGE_JPEG, DecodeError),
        (IMAGE, BMP[:18] + struct.pack("<ii", 11_000, 11_000) + BMP[26:], DecodeError),
        (IMAGE, BMP[:-1], DecodeError),
        (IMAGE, GIF[:6] + struct.pack("<HH", 11_000, 11_000) + GIF[10:], DecodeError),
        (image(None, None, 100_000), BLACK, DecodeError),
        (IMAGE, GIF[: GIF.rindex(b",\0\0\0\0")] + HUGE_FRAME + b";", DecodeError),
        (node("Video", shape=[None, None, None, 3]), [BLACK] * 200, LimitError),
        (node("Sequence", feature=image(1000, 1000, 3)), [BLACK] * 200, LimitError),
        (
            node("Tensor", shape=[1 << 40], dtype="uint8", encoding="zlib"),
            zlib.compress(bytes(1 << 23)),
            LimitError,
        ),
    ],
    ids=["size", "jpeg", "bmp", "cut bmp", "gif screen", "channels", "gif", "video", "sequence", "zlib"],
)
def test_a_tiny_file_is_refused_before_it_is_decoded(feature, stored, error, tmp_path):
    dataset = tfds.open(handmade(tmp_path, feature, [{"x": stored}]), "train")

    def read():
        with pytest.raises(error, match="'x'"):
            dataset[0]

    assert peak_of(read) < 2_900_000  # Less than one decoded image.


def test_the_later_frames_of_a_gif_are_not_read(tmp_path):
    dataset = tfds.open(handmade(tmp_path, IMAGE, [{"x": GIF[:-1] + HUGE_FRAME * 5 + b";"}]), "train")
    assert dataset[0]["x"][..., 0].tolist() == [[0, 9], [200, 255]]


def test_the_limit_is_for_all_the_images_of_an_example_or_a_step(tmp_path):
    pair = node("FeaturesDict", a=IMAGE, b=IMAGE)
    handmade(tmp_path, pair, [{"x/a": JPEG, "x/b": JPEG}] * 3)
    assert len(tfds.open(tmp_path, "train", max_pixels=128)[:]) == 3
    with pytest.raises(LimitError, match=r"128 pixels.*max_pixels"):
        tfds.open(tmp_path, "train", max_pixels=127)[0]

    handmade(tmp_path, node("Dataset", feature=pair), [{"x/a": [JPEG] * 3, "x/b": [JPEG] * 3}])
    steps = tfds.open(tmp_path, "train", max_pixels=128)[0]["x"]
    assert len(list(steps)) == 3 and len(steps[:2]["a"]) == 2
    with pytest.raises(LimitError, match="max_pixels"):
        steps["a"]


def test_the_limit_grows_with_the_files_of_a_long_video(tmp_path):
    noise = imagecodecs.png_encode(
        np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8), level=0
    )
    handmade(tmp_path, node("Sequence", feature=IMAGE), [{"x": [noise] * 4}])
    assert tfds.open(tmp_path, "train", max_pixels=2 * 600 * 600)[0]["x"].shape == (4, 600, 600, 3)


def test_iteration_holds_few_decoded_images(tmp_path):
    handmade(tmp_path, IMAGE, [{"x": BLACK}] * 30)
    assert peak_of(lambda: sum(1 for _ in tfds.open(tmp_path, "train"))) < 10 * 3_000_000
    handmade(tmp_path, node("Dataset", feature=IMAGE), [{"x": [BLACK] * 30}])
    assert peak_of(lambda: sum(1 for _ in tfds.open(tmp_path, "train")[0]["x"])) < 10 * 3_000_000


def test_a_huge_count_of_classes_is_not_listed(tmp_path):
    handmade(tmp_path, node("ClassLabel", num_classes=10**7), [{"x": 5}])
    with pytest.raises(LimitError, match="num_classes"):
        _ = tfds.info(tmp_path).labels
    assert "too many" in files.describe(tmp_path)["note"]
    assert files.verify(tmp_path).ok and tfds.open(tmp_path, "train")[0] == {"x": 5}


def test_a_huge_count_of_empty_rows_is_refused(tmp_path):
    assert tfds.open(handmade(tmp_path, node("Tensor", shape=[3, 0], dtype="int8"), [{}]), "train")[0][
        "x"
    ].shape == (3, 0)
    handmade(tmp_path, node("Dataset", feature=node("Tensor", shape=[0], dtype="int8"), length=10**9), [{}])
    with pytest.raises(DecodeError, match="empty rows"):
        tfds.read_arrow(tmp_path, "train").read_all()


def test_a_huge_count_of_examples_takes_no_memory(tmp_path):
    handmade(tmp_path, INT, [{"x": 1}])
    edit(tmp_path / "dataset_info.json", lambda stored: stored["splits"][0].update(shardLengths=[10**15]))
    with pytest.raises(DecodeError, match="should have"):
        tfds.open(tmp_path, "train")[:]


@pytest.mark.parametrize(
    ("dtype", "value"), [("uint8", 256), ("int32", 1 << 31), ("uint32", -1), ("bool", 2), ("float16", 1e6)]
)
def test_a_stored_value_outside_its_dtype_is_refused(dtype, value, tmp_path):
    handmade(tmp_path, node("Tensor", shape=[], dtype=dtype), [{"x": type(value)(1)}, {"x": value}])
    examples = iter(tfds.open(tmp_path, "train"))
    assert next(examples)["x"] == 1
    with pytest.raises(DecodeError, match=r"'x'.*out of range.*index 1"):
        next(examples)
    assert not files.verify(tmp_path).ok


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["digits", "episodes", "kinds"])
def test_metadata_may_have_a_byte_order_mark_any_line_ending_and_either_spelling(name, ending, tmp_path):
    original = ROOT / name / "1.0.0"
    folder = shutil.copytree(original, tmp_path / "copy")
    for file in [*folder.glob("*.json"), *folder.glob("*.txt")]:
        text = file.read_text(encoding="utf-8")
        text = re.sub(
            r'"\w+":', lambda key: re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), key[0]), text
        )
        file.write_bytes(text.replace("\n", ending).encode("utf-8-sig"))
    assert "shard_lengths" in json.loads((folder / "dataset_info.json").read_bytes())["splits"][0]
    info, wanted = tfds.info(folder), tfds.info(original)
    assert (info.splits, info.features, info.labels) == (wanted.splits, wanted.features, wanted.labels)
    assert files.verify(folder).ok


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"odd\n", "1 names"), (b"", "0 names"), (b"a\nb\nc", "3 names"), ("a\nb".encode("utf-16"), "UTF-8")],
)
def test_a_label_file_that_does_not_fit_is_refused(data, message, tmp_path):
    folder = shutil.copytree(DIGITS, tmp_path / "copy")
    (folder / "label.labels.txt").write_bytes(data)
    with pytest.raises(DecodeError, match=rf"label\.labels\.txt.*{message}"):
        tfds.info(folder)
    assert not files.verify(folder).ok
    assert ids(tfds.open(folder, "test")) == ids(tfds.open(DIGITS, "test"))
