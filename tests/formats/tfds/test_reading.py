"""Prepared datasets give the values that TFDS reads from them."""

import json
import multiprocessing
import os
import pickle
import shutil
import struct
import wave
import zlib
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import fsspec
import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import corpus
from tests.digests import digest
from tests.test_extras import without
from tfproto.errors import DecodeError, LimitError, UnsupportedError, UsageError
from tfproto.formats import examples, records, tfds

ROOT = corpus.FIXTURES / "tfds"
DIGITS = ROOT / "digits/1.0.0"


def check(value, expected):
    if expected is None:
        assert value is None
    elif isinstance(expected, list):
        assert not isinstance(value, np.ndarray) and len(value) == len(expected)
        for pair in zip(value, expected, strict=True):
            check(*pair)
    elif isinstance(value, dict):
        assert value.keys() == expected.keys()
        for key in value:
            check(value[key], expected[key])
    elif "mean" in expected:
        assert (value.dtype.name, list(value.shape)) == (expected["dtype"], expected["shape"])
        assert abs(value.mean() - expected["mean"]) < 2 * 256 ** (value.itemsize - 1)
    else:
        assert digest(value) == expected


def node(kind, **content):
    return {"type": f"tensorflow_datasets.{kind}", "content": content}


IMAGE = node("Image", shape=[None, None, 3], dtype="uint8")


def handmade(folder, feature, *shards):
    """Write a dataset of one feature, `x`. Each shard is a list of the Examples' dicts."""
    for n, rows in enumerate(shards):
        records.write(folder / f"d-train.tfrecord-{n:05}-of-{len(shards):05}", map(examples.from_dict, rows))
    splits = [{"name": "train", "shardLengths": [str(len(rows)) for rows in shards]}]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "d", "version": "1.0.0", "splits": splits}))
    (folder / "features.json").write_text(json.dumps(node("FeaturesDict", x=feature)))
    return folder


def edit(file, change):
    stored = json.loads(file.read_text())
    change(stored)
    file.write_text(json.dumps(stored))


def ids(dataset):
    return [int(each["id"]) for each in dataset]


@pytest.fixture
def digits(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "digits/1.0.0")


@corpus.each("tfds")
def test_a_dataset_reads_as_tfds_reads_it(path, expected):
    info = tfds.info(path)
    assert [info.name, info.version, info.splits, info.labels] == [
        expected[key] for key in ("name", "version", "splits", "labels")
    ]
    for split, rows in expected["examples"].items():
        dataset = tfds.open(path, split)
        check(dataset, rows)
        check([dataset[n] for n in range(-len(rows), 0)], rows)
        check(pickle.loads(pickle.dumps(dataset))[::-1], rows[::-1])
        check(pickle.loads(pickle.dumps(dataset[0])), rows[0])


@corpus.each("tfds", lambda entry: entry["slices"])
def test_slices_select_what_tfds_selects(path, expected):
    for spec, places in expected["slices"].items():
        if places is None:
            with pytest.raises(UsageError):
                tfds.open(path, spec)
        else:
            rows = [expected["examples"][split][n] for split, n in places]
            check(tfds.open(path, spec), rows)
            check(tfds.open(path, spec)[:], rows)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(-12, 12), st.integers(-12, 12), st.lists(st.integers(-4, 3)))
def test_a_slice_is_pythons_slice(start, stop, indices):
    train, test = (ids(tfds.open(DIGITS, split)) for split in ("train", "test"))
    dataset, wanted = tfds.open(DIGITS, f"train[{start}:{stop}]+test"), train[start:stop] + test
    assert ids(dataset) == wanted
    assert ids(dataset.__getitems__(np.int64(indices))) == [wanted[n] for n in indices]
    with pytest.raises(IndexError):
        dataset[len(wanted)]


@pytest.mark.parametrize(
    "spec", ["", "train[]", "train[1shard2]", "train[1%]", "train[1.5:]", "train[-:]", "train[1shard1shard]"]
)
def test_a_malformed_slice_is_refused(spec):
    with pytest.raises(UsageError):
        tfds.open(DIGITS, spec)


def test_a_name_leads_to_its_default_config_and_highest_version(tmp_path):
    for place in ("a/1.9.0", "a/1.10.0", "b/2.0.0"):
        copy = shutil.copytree(DIGITS, tmp_path / place)
        edit(copy / "dataset_info.json", lambda stored, place=place: stored.update(version=place))
    (tmp_path / "a/3.0.0").mkdir()
    assert tfds.info(tmp_path / "a").version == "a/1.10.0"
    with pytest.raises(UsageError, match="a, b"):
        tfds.info(tmp_path)
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config/metadata.json").write_text('{"default_config_name": "b"}')
    assert tfds.info(tmp_path).version == "b/2.0.0"
    with pytest.raises(FileNotFoundError):
        tfds.info(tmp_path / "a/3.0.0")


def test_opening_reads_no_shard_and_a_slice_reads_only_its_own(digits):
    for shard in digits.glob("*-0000[12]-of-*"):
        shard.unlink()
    dataset = tfds.open(digits, "train")
    assert len(dataset) == 12 and ids(tfds.open(digits, "train[0shard]"))[0] == dataset[0]["id"]
    with pytest.raises(FileNotFoundError):
        dataset[-1]


def test_a_shard_of_the_wrong_length_is_refused(digits):
    shard = next(digits.glob("*train*"))
    records.write(shard, list(records.read(shard))[1:])
    for read in (list, lambda dataset: dataset[:]):
        with pytest.raises(DecodeError, match="should have") as caught:
            read(tfds.open(digits, "train"))
        assert caught.value.path == str(shard)


def test_a_url_is_read():
    fsspec.filesystem("memory").put(str(DIGITS), "/tfds-url/digits/1.0.0", recursive=True)
    dataset = tfds.open("memory://tfds-url/digits", "all")
    assert ids(dataset) == ids(dataset[:]) == ids(tfds.open(DIGITS, "all"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_large_batches_are_decoded_in_order_by_threads_and_forks(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 255, (300, 32, 32, 3), np.uint8)
    rows = [{"x": imagecodecs.png_encode(each)} for each in pictures]
    dataset = tfds.open(handmade(tmp_path, IMAGE, rows[:290], [], rows[290:]), "train")

    def read(_=None):
        assert np.array_equal([each["x"] for each in dataset], pictures)
        assert np.array_equal([each["x"] for each in dataset[:]], pictures)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(read, range(3)))
    child = multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_steps_are_decoded_only_when_asked_for(tmp_path):
    good = imagecodecs.png_encode(np.ones((2, 2, 3), np.uint8))
    handmade(tmp_path, node("Dataset", feature=IMAGE), [{"x": [good, good[:40]]}])
    steps = tfds.open(tmp_path, "train")[0]["x"]
    assert len(steps) == 2 and steps[0].sum() == 12
    with pytest.raises(DecodeError, match="'x'"):
        steps[-1]
    assert list(tfds.open(tmp_path, "train", decode=False)[0]["x"]) == [good, good[:40]]


def test_datasets_nest_in_datasets_and_sequences(tmp_path):
    inner = node("Dataset", feature=node("Tensor", shape=[], dtype="int8"))
    for outer in ("Dataset", "Sequence"):
        stored = {"x/ragged_flat_values": [1, 2, 3], "x/ragged_row_lengths_0": [2, 0, 1]}
        value = tfds.open(handmade(tmp_path, node(outer, feature=inner), [stored]), "train")[0]["x"]
        assert list(map(list, value)) == [[1, 2], [], [3]]


def test_only_decoding_images_needs_the_extra(tmp_path):
    handmade(tmp_path, node("Text"), [{"x": "a"}])
    program = f"""
from tfproto.formats import files, tfds
print(tfds.open({str(DIGITS)!r}, "test", decode=False)[0]["image"][1:4], tfds.open({str(tmp_path)!r}, "train")[0])
print(files.verify({str(DIGITS)!r}).ok)
tfds.open({str(DIGITS)!r}, "test")
"""
    result = without(["imagecodecs"], program, check=False)
    assert result.stdout == "b'PNG' {'x': b'a'}\nTrue\n" and "install tfproto[tfds]" in result.stderr


def test_an_image_that_is_huge_or_cut_is_refused(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
    png, jpeg = imagecodecs.png_encode(pixels), imagecodecs.jpeg8_encode(pixels)
    sides = jpeg.index(b"\xff\xc0") + 5
    files = [
        (LimitError, png[:16] + struct.pack(">II", 20_000, 20_000) + png[24:]),
        (LimitError, jpeg[:sides] + struct.pack(">HH", 20_000, 20_000) + jpeg[sides + 4 :]),
        (LimitError, b"BM" + bytes(16) + struct.pack("<ii", 20_000, -20_000)),
        (LimitError, b"GIF89a\xff\xff\xff\xff"),
        (DecodeError, png[:-100]),
        (DecodeError, png[:10]),
        (DecodeError, jpeg[:-20]),
        (UnsupportedError, b"no image"),
    ]
    dataset = tfds.open(handmade(tmp_path, IMAGE, [{"x": png}, *({"x": data} for _, data in files)]), "train")
    for position, (error, _) in enumerate(files, 1):
        with pytest.raises(error) as caught:
            dataset.__getitems__([0, position])
        assert caught.value.index == position
    with pytest.raises(LimitError, match="max_pixels"):
        tfds.open(tmp_path, "train", max_pixels=255)[0]


def test_a_gif_gives_its_first_frame(tmp_path):
    frames = np.uint8([[[0, 9], [200, 255]], [[1, 1], [1, 1]]])
    dataset = tfds.open(handmade(tmp_path, IMAGE, [{"x": imagecodecs.gif_encode(frames)}]), "train")
    assert np.array_equal(dataset[0]["x"], frames[0, ..., None].repeat(3, 2))


def test_a_lazy_sound_is_decoded_if_it_is_a_wav_file(tmp_path):
    with wave.open(stream := BytesIO(), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(struct.pack("<4h", 1, -2, 3, -4))
    sound = node("Audio", shape=[None, 2], dtype="int64", lazy_decode=True)
    dataset = tfds.open(handmade(tmp_path, sound, [{"x": stream.getvalue()}, {"x": b"fLaC"}]), "train")
    check(dataset[0]["x"], digest(np.int64([[1, -2], [3, -4]])))
    with pytest.raises(UnsupportedError, match="decode=False"):
        dataset[1]
    assert tfds.open(tmp_path, "train", decode=False)[1] == {"x": b"fLaC"}


INT = node("Tensor", shape=[], dtype="int32")
PACKED = node("Tensor", shape=[2], dtype="uint8", encoding="zlib")


@pytest.mark.parametrize(
    ("feature", "stored"),
    [
        (INT, {"y": 1}),
        (INT, {"x": [1, 2]}),
        (INT, {"x": 1.5}),
        (node("Tensor", shape=[None, 2], dtype="int32"), {"x": [1, 2, 3]}),
        (node("Sequence", feature=INT, length=2), {"x": [1]}),
        (
            node("Sequence", feature=node("Sequence", feature=INT)),
            {"x/ragged_flat_values": [1], "x/ragged_row_lengths_0": [2, -1]},
        ),
        (node("Dataset", feature=node("FeaturesDict", a=INT, b=INT)), {"x/a": [1], "x/b": [1, 2]}),
        (PACKED, {"x": zlib.compress(bytes(1 << 20))}),
        (PACKED, {"x": zlib.compress(bytes(2))[:-1]}),
        (node("Image", shape=[3, 3, 1], dtype="uint8"), {"x": imagecodecs.png_encode(np.uint8([[1]]))}),
    ],
)
def test_a_record_that_disagrees_with_its_features_is_refused(feature, stored, tmp_path):
    with pytest.raises(DecodeError, match="'x'"):
        tfds.open(handmade(tmp_path, feature, [stored]), "train")[0]


def test_an_optional_value_that_is_missing_is_none(tmp_path):
    handmade(tmp_path, node("Tensor", shape=[], dtype="int32", optional=True), [{"x": 0}, {}])
    assert tfds.open(tmp_path, "train")[:] == [{"x": 0}, {"x": None}]


def test_each_spelling_of_features_means_the_same(tmp_path):
    plain = node("Sequence", feature=node("Tensor", shape=[None, 2], dtype="int32"), length=3)
    tensor = {"shape": {"dimensions": ["-1", "2"]}, "dtype": "int32"}
    current = {"feature": {"pythonClassName": "a.Tensor", "tensor": tensor}, "length": "3"}
    spellings = [
        plain,
        {"pythonClassName": "a.Sequence", "description": "d", "sequence": current},
        {"pythonClassName": "a.Sequence", "jsonFeature": {"json": json.dumps(plain["content"])}},
        {"type": "a.Sequence", "content": current, "proto_cls": "a.Sequence"},
        {"type": "a.Sequence", "content": json.dumps(current), "proto_cls": "a.Sequence"},
    ]
    for spelling in spellings:
        features = tfds.info(handmade(tmp_path, spelling)).features
        assert features == {"x": tfds.Feature("Tensor", ("x",), (3,), "int32", (None, 2))}


def test_features_may_be_in_the_description(digits):
    with pytest.raises(UnsupportedError, match=r"no features\.json.*records\.read"):
        features = json.loads((digits / "features.json").read_text())
        (digits / "features.json").unlink()
        tfds.open(digits, "train")
    edit(digits / "dataset_info.json", lambda stored: stored.update(features=features))
    assert ids(tfds.open(digits, "test")) == ids(tfds.open(DIGITS, "test"))


def test_an_unknown_class_is_named_and_never_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnsupportedError, match=r"'x'.*planted\.Mesh.*records\.read"):
        tfds.info(handmade(tmp_path, {"pythonClassName": "planted.Mesh"}))


@pytest.mark.parametrize("format", ["riegeli", "parquet"])
def test_other_shards_are_described_but_not_read(format, digits):
    edit(digits / "dataset_info.json", lambda stored: stored.update(fileFormat=format))
    assert tfds.info(digits).splits["test"] == 4
    with pytest.raises(UnsupportedError, match=rf"{format}.*tfds\.info"):
        tfds.open(digits, "test")


@pytest.mark.parametrize(
    "template",
    ["../{SHARD_INDEX}", "/{SHARD_INDEX}", "a/../../{SHARD_INDEX}", "memory://{SHARD_INDEX}", "one"],
)
def test_a_template_cannot_leave_the_folder_or_repeat_a_file(template, digits):
    edit(digits / "dataset_info.json", lambda stored: stored["splits"][0].update(filepathTemplate=template))
    with pytest.raises(DecodeError, match=r"outside|one name"):
        tfds.open(digits, "all")


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
@pytest.mark.parametrize("text", ["", "[]", '{"type": 1, "content": 2}', "[" * 100_000], ids=len)
def test_damaged_metadata_is_named(name, text, digits):
    (digits / name).write_text(text)
    with pytest.raises(DecodeError) as caught:
        tfds.info(digits)
    assert caught.value.path == str(digits / name)
