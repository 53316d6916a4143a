"""What `write` makes is read back the same, by tfproto and by TFDS."""

import json
import os
import pickle
import shutil
import wave
from dataclasses import replace
from io import BytesIO
from itertools import count

import fsspec
import imagecodecs
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import corpus
from tests.formats.tfds.test_reading import DIGITS, IMAGE, check, handmade, ids, node
from tests.formats.tfds.test_selecting import EPISODES
from tests.make_tfds import described, offline_tfds
from tfproto.errors import ExistsError, UsageError
from tfproto.formats import examples, files, records, tfds
from tfproto.formats.tfds._encoding import Encoder

FEATURES = {
    "task": tfds.text(),
    "outcome": tfds.class_label(["failure", "succès"]),
    "objects": tfds.sequence({"name": tfds.text(), "size": tfds.tensor("uint8")}),
    "grid": tfds.tensor("int16", [None, None]),
    "steps": tfds.steps(
        {
            "observation": {
                "image": tfds.image([4, 6, 3]),
                "depth": tfds.image([2, 2, 1], "float32"),
                "deep": tfds.image([2, 2, 3], "uint16"),
                "cloud": tfds.tensor("float32", [None, 3]),
                "mask": tfds.tensor("bool", [2, 2], compress=True),
                "touches": tfds.sequence(tfds.tensor("int32")),
            },
            "action": tfds.tensor("float32", [2]),
            "time": tfds.tensor("float64"),
            "weight": tfds.tensor("bfloat16"),
            "id": tfds.tensor("uint64"),
            "gripper": tfds.class_label(2),
            "is_last": tfds.tensor(bool),
        }
    ),
}


def episode(length):
    """Return an episode with the dtypes that are read back."""
    random = np.random.default_rng(length)
    steps = [
        {
            "observation": {
                "image": random.integers(0, 256, (4, 6, 3), np.uint8),
                "depth": random.random((2, 2, 1), np.float32),
                "deep": random.integers(0, 1 << 16, (2, 2, 3), np.uint16),
                "cloud": random.random((t + 1, 3), np.float32),
                "mask": random.random((2, 2)) > 0.5,
                "touches": np.arange(t, dtype=np.int32),
            },
            "action": np.float32([length, t]),
            "time": np.float64(1.7e9 + t / 10),
            "weight": ml_dtypes.bfloat16(1.5),
            "id": np.uint64(2**63 + t),
            "gripper": np.int64(t % 2),
            "is_last": np.bool_(t == length - 1),
        }
        for t in range(length)
    ]
    objects = {"name": np.array([b"cup\0"] * length, object), "size": np.arange(length, dtype=np.uint8)}
    grid = np.ones((length + 1, 2), np.int16)
    return {"task": b"lift", "outcome": np.int64(1), "objects": objects, "grid": grid, "steps": steps}


def assert_same(value, expected):
    if isinstance(expected, dict):
        assert value.keys() == expected.keys()
        for name in expected:
            assert_same(value[name], expected[name])
    elif isinstance(expected, list):
        for pair in zip(value, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, bytes):
        assert value == expected
    else:
        assert (value.dtype, value.shape, value.tolist()) == (
            expected.dtype,
            expected.shape,
            expected.tolist(),
        )


def copy(path, target, *, decode=False, like=True):
    info = tfds.info(path)
    splits = {split: tfds.open(path, split, decode=decode) for split in info.splits}
    return tfds.write(target, splits, **{"like": info} if like else {"features": info.features})


def stored(folder):
    return [examples.to_dict(example) for example in files.read(folder, split="all")]


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "arm/1.0.0"


@corpus.each("tfds")
@pytest.mark.parametrize("like", [True, False])
def test_a_copy_has_the_same_values(path, expected, like, folder):
    info = copy(path, folder, like=like)
    assert (info.splits, info.labels, info.features) == (
        expected["splits"],
        expected["labels"],
        tfds.info(path).features,
    )
    for split, rows in expected["examples"].items():
        check(tfds.open(folder, split), rows)
    assert files.verify(folder).ok


@corpus.each("tfds")
def test_a_copy_of_decoded_examples_has_the_original_files(path, expected, tmp_path):
    copy(path, tmp_path / "stored/1.0.0")
    copy(path, tmp_path / "decoded/1.0.0", decode=True)
    np.testing.assert_equal(stored(tmp_path / "decoded"), stored(tmp_path / "stored"))


@pytest.mark.parametrize("name", ["digits", "kinds", "converted"])
def test_arrays_of_each_dtype_and_shape_are_encoded_exactly(name, folder):
    source = corpus.FIXTURES / "tfds" / name
    arrays = pickle.loads(pickle.dumps(tfds.open(source, "train")[:]))  # These do not know their files.
    tfds.write(folder, {"train": arrays}, like=tfds.info(source))
    check(tfds.open(folder, "train"), corpus.expected("tfds")[f"{name}/1.0.0"]["examples"]["train"])


def test_a_decoded_jpeg_keeps_its_file_unless_its_pixels_have_changed(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    features = {"steps": tfds.steps({"image": tfds.image(format="jpeg")})}
    info = tfds.write(tmp_path / "a/1.0.0", {"train": [{"steps": {"image": pixels}}]}, features=features)
    jpegs = stored(tmp_path / "a")[0]["steps/image"].tolist()
    steps = tfds.open(tmp_path / "a", "train")[0]["steps"]
    dicts, column = list(steps), steps["image"]
    dicts[0]["image"][:] = column[0] = 0
    flipped = {"image": steps["image"][:, ::-1]}
    episodes = [{"steps": each} for each in (dicts, {"image": column}, {"image": column[:0:-1]}, flipped)]
    tfds.write(tmp_path / "b/1.0.0", {"train": episodes}, like=info)

    copies = [each["steps/image"].tolist() for each in stored(tmp_path / "b")]
    assert copies[0][1:] == copies[1][1:] == copies[2][::-1] == jpegs[1:] and not set(copies[3]) & set(jpegs)
    assert not any(episode["steps"][0]["image"].any() for episode in tfds.open(tmp_path / "b", "train[:2]"))


def read_by_tfds(folder):
    theirs = offline_tfds()
    builder = theirs.builder_from_directory(str(folder))
    config = theirs.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    splits = [name for name, split in builder.info.splits.items() if split.num_examples]
    return builder, {split: builder.as_dataset(split=split, read_config=config) for split in splits}


@pytest.mark.live
@corpus.each("tfds", lambda entry: entry["name"] != "unstackable")  # TFDS cannot read that one's original.
def test_tfds_reads_the_same_from_a_copy(path, expected, tmp_path):
    def contents(folder):
        builder, splits = read_by_tfds(folder)
        return repr(builder.info.features), {
            name: list(map(described, rows)) for name, rows in splits.items()
        }

    features, values = contents(path)
    copy(path, tmp_path / "like/1.0.0", decode=True)
    np.testing.assert_equal(contents(tmp_path / "like/1.0.0"), (features, values))
    copy(path, tmp_path / "described/1.0.0", like=False)
    np.testing.assert_equal(contents(tmp_path / "described/1.0.0")[1], values)


def test_a_new_dataset_is_read_back(folder):
    episodes = [episode(length) for length in (3, 0, 1, 2)]
    info = tfds.write(folder, {"train": iter(episodes), "test": []}, features=FEATURES, shard_size=1500)
    assert (info.name, info.version, info.splits) == ("arm", "1.0.0", {"train": 4, "test": 0})
    assert info.labels == {"outcome": ["failure", "succès"], "steps/gripper": ["0", "1"]}
    assert_same(tfds.open(folder, "train"), episodes)
    shards = [f"1.0.0/arm-train.tfrecord-0000{n}-of-00002" for n in range(2)]
    metadata = ["1.0.0/dataset_info.json", "1.0.0/features.json", "1.0.0/outcome.labels.txt"]
    assert listing(folder.parent) == ["1.0.0", *shards, *metadata]


@pytest.mark.live
def test_tfds_reads_a_new_dataset_and_loads_it_by_name(tmp_path):
    def as_numpy(value):
        if isinstance(value, dict):
            return {name: as_numpy(each) for name, each in value.items()}
        return value.numpy() if hasattr(value, "numpy") else [as_numpy(step) for step in value]

    episodes, folder = [episode(length) for length in (3, 1, 2)], tmp_path / "arm/left-hand/1.0.0"
    for force in (False, True):
        splits = {"train": episodes, "test": []}
        tfds.write(folder, splits, features=FEATURES, name="arm", shard_size=1500, force=force)
    builder, splits = read_by_tfds(folder)
    assert_same(list(map(as_numpy, splits["train"])), episodes)
    assert builder.info.features["outcome"].names == ["failure", "succès"]
    assert (
        len(list(offline_tfds().load("arm/left-hand", data_dir=tmp_path, split="train", download=False))) == 3
    )


def test_values_may_be_given_in_several_forms(folder):
    features = {
        "label": tfds.class_label(["a", "b"]),
        "steps": tfds.steps({"x": {"n": tfds.tensor("float32")}, "name": tfds.text()}),
    }
    forms = [
        {"label": "b", "steps": [{"x": {"n": 1}, "name": "é"}, {"x": {"n": 2.5}, "name": b"z"}]},
        {"label": 1, "steps": {"x": {"n": np.float64([1, 2.5])}, "name": np.array(["é", "z"])}},
        {"label": b"b", "steps": ({"x": {"n": n}, "name": name} for n, name in [(1, "é"), (2.5, "z")])},
    ]
    forms.append({"label": 1, "steps": {"x": pd.DataFrame({"n": [1, 2.5]}), "name": pd.Series(["é", "z"])}})
    tfds.write(folder, {"train": forms}, features=features)
    for example in stored(folder):
        values = {key: array.tolist() for key, array in example.items()}
        assert values == {"label": [1], "steps/x/n": [1, 2.5], "steps/name": ["é".encode(), b"z"]}


VALUES = st.sampled_from([st.integers(-300, 2**33), st.floats(), st.booleans(), st.text(max_size=2)])


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    st.sampled_from(["uint8", "int32", "int64", "float32", "bool", "string"]),
    VALUES.flatmap(lambda kind: st.lists(kind, min_size=1, max_size=3)),
)
def test_a_list_is_stored_as_a_tuple_is(dtype, values):
    """Lists of Python values take a shorter way than anything else."""

    def outcome(value):
        try:
            record = Encoder({"x": tfds.Feature("Tensor", ("x",), (), dtype, (None,))}).encode({"x": value})
        except (TypeError, ValueError) as error:
            return str(error)
        return repr(examples.to_dict(record))

    assert outcome(values) == outcome(tuple(values))


def test_the_images_of_steps_are_copied_without_being_decoded(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)
    features = {"steps": tfds.steps({"seen": {"image": tfds.image(format="jpeg")}, "n": tfds.tensor("int8")})}
    original = [{"steps": {"seen": {"image": pixels}, "n": range(4)}}]
    info = tfds.write(tmp_path / "a/1.0.0", {"train": original}, features=features)
    jpegs = stored(tmp_path / "a")[0]["steps/seen/image"].tolist()
    assert all(data.startswith(b"\xff\xd8") for data in jpegs)

    monkeypatch.setattr(imagecodecs, "jpeg8_decode", None)
    steps = tfds.open(tmp_path / "a", "train")[0]["steps"]
    edited = [steps, steps[steps["n"] % 2 == 1], {**steps[:2], "n": [7, 8]}]
    tfds.write(tmp_path / "b/1.0.0", {"train": [{"steps": each} for each in edited]}, like=info)
    assert [each["steps/seen/image"].tolist() for each in stored(tmp_path / "b")] == [
        jpegs,
        jpegs[1::2],
        jpegs[:2],
    ]


def test_features_of_a_dataset_can_be_chosen_added_and_changed(tmp_path):
    info = tfds.info(EPISODES)
    chosen = tfds.open(EPISODES, "train", features=["steps/action"])
    with pytest.raises(ValueError, match=r"is missing; pass features="):
        tfds.write(tmp_path / "a/1.0.0", {"train": chosen}, like=info)
    tfds.write(tmp_path / "a/1.0.0", {"train": chosen}, like=info, features=["steps/action"])
    assert list(stored(tmp_path / "a")[0]) == ["steps/action"]

    step = info.features["steps"].step
    small = replace(step["observation"]["image"], shape=(2, 3, 3))
    features = {
        "first": step["action"],
        "steps": tfds.steps({"small": small, "touches": step["observation"]["touches"], "n": tfds.text()}),
    }
    steps = tfds.open(EPISODES, "train")[0]["steps"]
    columns = {"small": steps["observation/image"][:, ::2, ::2], "touches": steps["observation/touches"]}
    example = {"first": steps[0]["action"], "steps": columns | {"n": np.array([b"a"] * 5, object)}}
    tfds.write(tmp_path / "b/1.0.0", {"train": [example]}, features=features)
    copied = tfds.open(tmp_path / "b", "train")[0]
    assert_same({"first": copied["first"], "steps": dict(copied["steps"])}, example)


def test_nested_datasets_are_copied(tmp_path, folder):
    inner = node("Dataset", feature=node("FeaturesDict", n=node("Tensor", shape=[], dtype="int8")))
    values = {"x/in/n/ragged_flat_values": [1, 2, 3], "x/in/n/ragged_row_lengths_0": [2, 0, 1]}
    for outer in ("Dataset", "Sequence"):
        handmade(tmp_path, node(outer, feature=node("FeaturesDict", **{"in": inner})), [values])
        copy(tmp_path, tmp_path / outer / "1.0.0")
        assert {key: array.tolist() for key, array in stored(tmp_path / outer)[0].items()} == values


def test_a_lazy_sound_is_copied_as_a_file_or_as_samples(tmp_path):
    with wave.open(stream := BytesIO(), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.int16([1, -2, 3, -4]).tobytes())
    sound = node("Audio", shape=[None, 2], dtype="int64", lazy_decode=True, sample_rate=8000)
    handmade(tmp_path, sound, [{"x": stream.getvalue()}])
    for decode in (False, True):
        copy(tmp_path, tmp_path / f"{decode}/1.0.0", decode=decode)
        assert stored(tmp_path / str(decode))[0]["x"].tolist() == [stream.getvalue()]


PAIR = {"a": tfds.tensor("int8"), "b": tfds.tensor("int8")}
PNG = imagecodecs.png_encode(np.ones((2, 2, 3), np.uint8))


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (tfds.tensor("int8"), 128, "out of range"),
        (tfds.tensor("int8"), 1.5, "whole number"),
        (tfds.tensor("bool"), "False", "bool"),
        (tfds.tensor("float32"), 1e300, "out of range"),
        (tfds.tensor("float32"), None, "NoneType"),
        (tfds.tensor("float32", [2]), [1, 2, 3], r"\[3\], not \[2\]"),
        (tfds.tensor("float32", [2, 3]), np.ones((3, 2)), r"not \[2,3\]"),
        (tfds.tensor("float32", [None, 3]), np.ones((0, 2, 2)), r"not \[\?,3\]"),
        (tfds.tensor("float64", [2]), [1.0], r"not \[2\]"),
        (tfds.text(), 5, "string"),
        (tfds.text(), ["a"], "shape"),
        (tfds.class_label(["a"]), "b", "no class named 'b'"),
        (tfds.class_label(2), 2, "number 2"),
        (tfds.class_label(2), -2, "number -2"),
        (tfds.image([3, 3, 3]), PNG, "2 by 2"),
        (tfds.image(), b"no image", "no PNG"),
        (tfds.image(), PNG[:40], "cut short"),
        (tfds.image([2, 2, 1], "float32"), imagecodecs.jpeg8_encode(np.ones((2, 2), np.uint8)), "as a PNG"),
        (tfds.Feature("Tensor", (), (), "float64"), 1.7e9 + 0.5, "float32 would turn"),
        (tfds.image(), "picture.png", "not a path"),
        (tfds.image(), np.full((2, 2, 3), 0.5), "whole number"),
        (tfds.image(), np.ones((2, 2, 4), np.uint8), "shape"),
        (PAIR, {"a": 1}, "'x/b' is missing"),
        (PAIR, {"a": 1, "b": 1, "c": 1}, "'x/c' is none of"),
        (PAIR, [{"a": 1, "b": 1}], "is a dict"),
        (tfds.steps(PAIR), [{"a": 1, "b": 1}, {"a": 1}], "'x/b' is missing"),
        (tfds.steps(PAIR), {"a": [1], "b": [1, 2]}, "lengths"),
        (tfds.sequence(PAIR), {"a": [1], "b": []}, "lengths"),
        (tfds.steps(PAIR), {"a": 1, "b": 1}, "is a list"),
        (tfds.sequence(tfds.text()), "abc", "is a list"),
    ],
)
def test_an_example_that_does_not_fit_is_refused_and_nothing_is_left(feature, value, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        tfds.write(tmp_path / "a/1.0.0", {"train": [{"x": value}]}, features={"x": feature})
    assert "example 0 of split 'train'" in str(caught.value) and "'x" in str(caught.value)
    assert listing(tmp_path) == []


@pytest.mark.parametrize(
    "describe",
    [
        lambda: tfds.tensor("complex64"),
        lambda: tfds.tensor("int8", [-1]),
        lambda: tfds.tensor("string", compress=True),
        lambda: tfds.image([4, 4]),
        lambda: tfds.image([4, 4, 4], format="jpeg"),
        lambda: tfds.image(dtype="float32"),
        lambda: tfds.class_label(["a", "a"]),
        lambda: tfds.class_label(["a\nb"]),
        lambda: tfds.class_label([" a"]),
        lambda: tfds.class_label(0),
    ],
)
def test_a_feature_that_tfds_could_not_read_back_is_refused(describe):
    with pytest.raises(ValueError):
        describe()


@pytest.mark.parametrize(
    ("place", "split", "features"),
    [
        ("arm", "train", PAIR),
        ("arm/1.0.0", "all", PAIR),
        ("arm/1.0.0", "../up", PAIR),
        ("arm/1.0.0", "train", None),
        ("arm/1.0.0", "train", tfds.text()),
        ("arm/1.0.0", "train", {"x": PAIR, "x/a": tfds.text()}),
        ("arm/1.0.0", "train", {"a-b": tfds.class_label(["x"]), "a": {"b": tfds.class_label(1)}}),
    ],
)
def test_a_request_that_makes_no_dataset_is_refused(place, split, features, tmp_path):
    with pytest.raises(UsageError):
        tfds.write(tmp_path / place, {split: []}, features=features)
    assert listing(tmp_path) == []


@pytest.mark.parametrize(
    ("place", "name", "wanted"),
    [
        ("kept/2.0.0/", None, ("kept", None)),
        ("3 best-ones/2.0.0", None, ("dataset_3_best_ones", None)),
        ("digits/kept/2.0.0", None, ("digits", "kept")),
        ("mine/kept/2.0.0", "mine", ("mine", "kept")),
    ],
)
def test_the_folder_gives_the_name_config_and_version(place, name, wanted, tmp_path):
    tfds.write(f"{tmp_path}/{place}", {"train": []}, like=tfds.info(DIGITS), name=name)
    description = json.loads((tmp_path / place / "dataset_info.json").read_text())
    assert (description["name"], description.get("configName"), description["version"]) == (*wanted, "2.0.0")


@pytest.mark.parametrize("where", ["disk", "memory"])
def test_a_version_is_replaced_only_when_asked_and_even_from_itself(where, folder):
    folder = str(folder) if where == "disk" else f"memory://{folder}"
    info = copy(DIGITS, folder)
    with pytest.raises(ExistsError, match="force=True"):
        tfds.write(folder, {"train": map(pytest.fail, ["an example was taken"])}, like=info)
    wanted = ids(tfds.open(DIGITS, "train"))
    for _ in range(2):
        tfds.write(folder, {"train": tfds.open(folder, "train[1:]")}, like=info, force=True)
        wanted = wanted[1:]
        assert ids(tfds.open(folder, "all")) == wanted
        names = sorted(map(os.path.basename, fsspec.url_to_fs(folder)[0].find(os.path.dirname(folder))))
        assert names[1:] == ["dataset_info.json", "features.json", "label.labels.txt"]
        assert where == "memory" or names[0] == "arm-train.tfrecord-00000-of-00001"


@pytest.mark.live
def test_tfds_reads_a_version_whose_shards_could_not_take_the_usual_names(folder, monkeypatch):
    def no_links(*paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", no_links)
    tfds.write(folder, {"train": tfds.open(DIGITS, "test")}, like=copy(DIGITS, folder), force=True)
    assert ids(read_by_tfds(folder)[1]["train"]) == ids(tfds.open(DIGITS, "test"))


def state_of(folder):
    if not (folder / "dataset_info.json").exists():
        return None
    return tfds.info(folder).labels["n"], [int(example["n"]) for example in tfds.open(folder, "train")]


@pytest.mark.parametrize("old_names", [None, ["a", "b"], ["x", "y"]])
def test_a_write_that_fails_or_is_killed_at_any_step_leaves_no_half_dataset(old_names, tmp_path, monkeypatch):
    def write(folder, names, numbers):
        splits, features = {"train": [{"n": n} for n in numbers]}, {"n": tfds.class_label(names)}
        tfds.write(folder, splits, features=features, shard_size=1, force=True)

    def failing(function):
        def step(*arguments, **options):
            if next(steps) == failing_step:
                shutil.copytree(folder.parent, killed.parent)  # What a kill would leave.
                raise OSError("the disk failed")
            return function(*arguments, **options)

        return step

    old, new = old_names and (old_names, [0, 0]), (["a", "b"], [1, 1])
    for failing_step in count():
        folder, killed = (tmp_path / f"{kind}{failing_step}/arm/1.0.0" for kind in ("failed", "killed"))
        if old:
            write(folder, *old)
        before, steps = listing(folder.parent), count()
        with monkeypatch.context() as patch:
            for name in ("replace", "link", "unlink", "remove"):
                patch.setattr(os, name, failing(getattr(os, name)))
            try:
                write(folder, *new)
                wanted = new
            except OSError:
                wanted = old
        assert state_of(folder) == wanted and (wanted == new or listing(folder.parent) == before)
        if not killed.parent.exists():
            break
        # While the labels or features change, there is no dataset.
        assert state_of(killed) in ([old, new] if old_names == new[0] else [old, None, new])
        write(killed, *new)
        assert state_of(killed) == new and os.listdir(killed.parent) == ["1.0.0"]
    assert failing_step >= 5


def test_until_the_end_there_is_no_folder_for_the_version(folder):
    def rows():
        for n in range(3):
            yield {"a": n, "b": n}
            assert not folder.exists()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfds.write(folder, {"train": rows()}, features=PAIR, shard_size=1)
    assert not folder.parent.exists()


def test_a_gif_which_tfds_cannot_read_is_taken_only_as_an_array(tmp_path, folder):
    gif = bytes(imagecodecs.gif_encode(np.uint8([[[0, 9], [200, 255]]])))
    features = {"x": tfds.image()}
    with pytest.raises(ValueError, match=r"GIF.*as an array"):
        tfds.write(folder, {"train": [{"x": gif}]}, features=features)
    source = tfds.open(handmade(tmp_path, IMAGE, [{"x": gif}]), "train")
    tfds.write(folder, {"train": source}, features=features)
    assert tfds.open(folder, "train", decode=False)[0]["x"].startswith(b"\x89PNG")
    assert np.array_equal(tfds.open(folder, "train")[0]["x"], source[0]["x"])


@pytest.mark.live
def test_a_copy_with_all_the_features_can_be_read_as_supervised(tmp_path):
    source = shutil.copytree(DIGITS, tmp_path / "source")
    description = json.loads((source / "dataset_info.json").read_text())
    keys = {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}}
    (source / "dataset_info.json").write_text(json.dumps(description | {"supervisedKeys": keys}))
    for name, paths in (("all", None), ("some", ["id"])):
        splits = {"train": tfds.open(source, "train", features=paths)}
        tfds.write(tmp_path / name / "1.0.0", splits, like=tfds.info(source), features=paths)

    builder, _ = read_by_tfds(tmp_path / "all/1.0.0")
    image, label = next(iter(builder.as_dataset(split="train", as_supervised=True)))
    assert (image.shape, label.shape) == ((8, 8, 1), ())
    assert read_by_tfds(tmp_path / "some/1.0.0")[0].info.supervised_keys is None


def test_the_description_counts_the_bytes_and_keeps_the_citation(tmp_path, folder):
    source = shutil.copytree(DIGITS, tmp_path / "source")
    description = json.loads((source / "dataset_info.json").read_text())
    extra = {"citation": "a paper", "alternativeFileFormats": ["parquet"]}
    (source / "dataset_info.json").write_text(json.dumps(description | extra))
    copy(source, folder)
    written = json.loads((folder / "dataset_info.json").read_text())
    assert written["citation"] == "a paper" and "alternativeFileFormats" not in written
    assert written["splits"][0]["numBytes"] == str(sum(map(len, records.read(folder / "*-train.*"))))
