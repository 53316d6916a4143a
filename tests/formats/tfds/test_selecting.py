"""Choosing features, and the columns and slices of steps."""

import pickle

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.tfds.test_reading import IMAGE, INT, ROOT, handmade, node
from tfproto.errors import DecodeError, UnsupportedError, UsageError
from tfproto.formats import tfds

EPISODES = ROOT / "episodes/1.0.0"
PNG = imagecodecs.png_encode(np.ones((2, 2, 3), np.uint8))


@pytest.fixture(scope="module")
def steps():
    """Those of the episode "task 5". The action of its step t is [5, t], and it has t touches."""
    return tfds.open(EPISODES, "train")[0]["steps"]


def test_only_the_chosen_features_are_read():
    episode = tfds.open(EPISODES, "train", features=["steps/action", "steps/observation"])[0]
    assert list(episode) == ["steps"] and sorted(episode["steps"][0]) == ["action", "observation"]
    assert sorted(episode["steps"][0]["observation"]) == ["image", "touches"]
    assert tfds.open(EPISODES, "train", features="task")[0] == {"task": b"task 5"}


@pytest.mark.parametrize("paths", [["action"], ["steps/act"], ["task", "steps/action/x"], []])
def test_a_wrong_path_is_refused_with_the_right_ones(paths):
    with pytest.raises(UsageError, match="steps/action, steps/is_last"):
        tfds.open(EPISODES, "train", features=paths)


@pytest.mark.parametrize(
    "bad",
    [node("Mesh"), node("Tensor", shape=[], dtype="float7"), node("Tensor", shape=[3], dtype="int32"), IMAGE],
)
def test_one_bad_feature_does_not_block_the_rest(bad, tmp_path):
    handmade(tmp_path, node("FeaturesDict", good=INT, bad=bad), [{"x/good": 7, "x/bad": 1}])
    with pytest.raises((UnsupportedError, DecodeError), match="x/bad"):
        tfds.open(tmp_path, "train")[0]
    assert list(tfds.open(tmp_path, "train", features=["x/good"])) == [{"x": {"good": 7}}]


def test_a_name_gives_a_column(steps):
    np.testing.assert_array_equal(steps["action"], np.float32([[5, t] for t in range(5)]), strict=True)
    np.testing.assert_array_equal(steps[3:]["is_last"], np.array([False, True]), strict=True)
    assert [row.tolist() for row in steps[:3]["observation"]["touches"]] == [[], [0], [0, 1]]
    images = [step["observation"]["image"] for step in steps]
    np.testing.assert_array_equal(steps["observation/image"], np.array(images), strict=True)
    assert steps[2:2]["action"].shape == (0, 2) and steps[2:2]["observation/image"].shape == (0, 4, 6, 3)
    assert "action" in steps and "image" in steps["observation"] and "image" not in steps
    assert sorted(dict(steps)) == ["action", "is_last", "observation"]
    with pytest.raises(KeyError, match=r"'act'.*'action'"):
        steps["act"]


@settings(deadline=None, derandomize=True, max_examples=25)
@given(
    st.lists(st.sampled_from([(9, 7, 3), (9, 7, 3), (9, 7, 1), (3, 3, 3)]), max_size=3),
    st.sampled_from([1, 3]),
)
def test_a_column_of_jpegs_has_the_images_of_its_steps(tmp_path_factory, shapes, channels):
    random = np.random.default_rng(0)
    jpegs = [imagecodecs.jpeg8_encode(random.integers(0, 256, shape, np.uint8)) for shape in shapes]
    step = node("FeaturesDict", image=node("Image", shape=[None, None, channels], dtype="uint8"))
    folder = handmade(tmp_path_factory.mktemp("jpegs"), node("Dataset", feature=step), [{"x/image": jpegs}])
    steps = tfds.open(folder, "train")[0]["x"]
    assert [image.tolist() for image in steps["image"]] == [step["image"].tolist() for step in steps]
    assert isinstance(steps["image"], list) == (len({shape[:2] for shape in shapes}) > 1)


def test_neither_a_slice_nor_a_column_decodes_another_feature(tmp_path):
    step = node("FeaturesDict", seen=node("FeaturesDict", image=IMAGE, count=INT))
    stored = {"x/seen/image": [PNG, PNG[:40]], "x/seen/count": [1, 2]}
    handmade(tmp_path, node("Dataset", feature=step), [{"x/seen/image": [], "x/seen/count": []}, stored])
    steps = tfds.open(tmp_path, "train")[1]["x"]
    assert steps[1:]["seen"]["count"].tolist() == [2]
    assert "Image(uint8[?,?,3])" in repr(steps) and "Image" in repr(steps["seen"])
    iterator = iter(steps)
    assert next(iterator)["seen"]["count"] == 1
    for read in (lambda: next(iterator), lambda: steps["seen"]["image"]):
        with pytest.raises(DecodeError, match="x/seen/image") as caught:
            read()
        assert caught.value.index == 1


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.slices(5), st.slices(5))
def test_slices_of_steps_are_pythons_slices(steps, first, second):
    wanted = list(range(5))[first][second]
    chosen = pickle.loads(pickle.dumps(steps[first][second]))
    assert chosen["action"][:, 1].tolist() == [step["action"][1] for step in chosen] == wanted
    assert list(map(len, chosen["observation/touches"])) == wanted


def test_steps_are_chosen_by_a_list_or_a_mask(steps):
    assert steps[[4, 0, -1]]["action"][:, 1].tolist() == [4, 0, 4]
    assert steps[1:][~steps[1:]["is_last"]]["action"][:, 1].tolist() == [1, 2, 3]
    assert len(steps[[]]) == 0 and steps[np.int64(2)]["action"][1] == 2
    for index in (5, [5], [True, False]):
        with pytest.raises(IndexError):
            steps[index]


def test_slices_join_and_repeat_as_lists_do(steps):
    window = steps[3:]
    assert [step["action"][1] for step in window + window[-1:] * 2] == [3, 4, 4, 4]


def test_changing_a_value_does_not_change_the_episode(steps):
    for value in (steps["action"], steps[1]["action"], steps["observation/touches"][2]):
        value += 100
    assert steps["action"].max() == 5 and steps[2]["observation"]["touches"].tolist() == [0, 1]


def test_reprs_say_what_is_inside():
    info = repr(tfds.info(EPISODES))
    assert "episodes:1.0.0, splits={'train': 6}" in info and "'action': Tensor(float32[2])" in info
    assert "'touches': Sequence(Tensor(int32[]))" in info
    assert repr(tfds.open(EPISODES, "train")) == "Dataset(episodes:1.0.0 train, 6 examples)"
