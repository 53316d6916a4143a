"""What the readers make of summary values. Expected values are TensorBoard's."""

import json
import math
import struct
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests import corpus, make_event_logs
from tests.formats.handmade import record
from tfproto import DecodeError, Event, Summary
from tfproto.formats import events, records, tensors

LOGS = corpus.FIXTURES / "event_logs"
READERS = {
    "scalars": events.scalars,
    "histograms": events.histograms,
    "images": events.images,
    "audio": events.audio,
    "text": events.texts,
}
# The names that the programs in make_event_logs.py gave, by the tags that writers made of them.
NAMES = {
    "weights/histogram_summary": "weights",
    "note/text_summary": "note",
    "first/image": "first",
    **dict.fromkeys(["pictures/image_summary", "pictures/image/0", "pictures/image/1"], "pictures"),
    **dict.fromkeys(["sounds/audio_summary", "sounds/audio/0", "sounds/audio/1"], "sounds"),
}
# TensorBoard shows only a run's first set.
LATER_HPARAMS = {"tf2": {"rate": 1.0}}


def rows(table, *names):
    return list(zip(*(table[name].tolist() for name in names or table), strict=True))


def assert_agrees(writer, logdir, reading):
    for plugin, read in READERS.items():
        found = sorted(rows(read(logdir)), key=lambda row: row[:3])
        wanted = [(run, NAMES.get(tag, tag), *rest) for run, tag, *rest in reading[plugin]]
        wanted.sort(key=lambda row: row[:3])
        assert [row[:4] for row in found] == [row[:4] for row in wanted]
        for (*_, ours), (*_, theirs) in zip(found, wanted, strict=True):
            if plugin == "histograms":  # TensorBoard rounds TF1's to float32.
                assert ours.dtype == np.float64
                np.testing.assert_array_equal(ours.astype("f4"), np.array(theirs, "f4").reshape(-1, 3))
            else:
                assert make_event_logs.comparable(ours) == theirs
    wanted = reading["hparams"]
    if writer in LATER_HPARAMS:
        wanted = {".#1": wanted["."], ".": LATER_HPARAMS[writer]}
    assert json.dumps(events.hparams(logdir), sort_keys=True) == json.dumps(wanted, sort_keys=True)


@pytest.mark.parametrize(("writer", "reading"), corpus.expected("event_logs").items())
def test_each_writers_logs_read_as_tensorboard_reads_them(writer, reading):
    assert_agrees(writer, LOGS / writer, reading)


@pytest.mark.live
@pytest.mark.filterwarnings("ignore:Labels on audio")
@pytest.mark.parametrize(
    "write", [make_event_logs.tf1, make_event_logs.tensorboard_v1, make_event_logs.tf2, make_event_logs.keras]
)
def test_fresh_logs_read_as_the_installed_tensorboard_reads_them(tmp_path, write):
    write(str(tmp_path))
    assert_agrees(write.__name__, tmp_path, make_event_logs.tensorboard_reading(tmp_path))


@pytest.mark.live
@pytest.mark.parametrize("writer", ["tensorboardx", "torch"])
def test_pytorchs_logs_read_as_the_installed_tensorboard_reads_them(writer):
    assert_agrees(writer, LOGS / writer, make_event_logs.tensorboard_reading(LOGS / writer))


def test_the_overview_lists_each_tag_with_its_kind():
    assert [tag[1:] for tag in events.overview(LOGS / "tensorboard_v1").tags] == [
        ("_hparams_/session_start_info", "hparams", 1, 0, 0, ("_hparams_/session_start_info",)),
        ("curve/pr_curves", "pr_curves", 2, 0, 1, ("curve/pr_curves",)),
        ("loss/scalar_summary", "scalar", 2, 0, 1, ("loss/scalar_summary",)),
        ("note", "text", 2, 0, 1, ("note/text_summary",)),
        ("pictures", "image", 2, 0, 1, ("pictures/image_summary",)),
        ("sounds", "audio", 2, 0, 1, ("sounds/audio_summary",)),
        ("weights", "histogram", 2, 0, 1, ("weights/histogram_summary",)),
    ]


def test_the_overview_agrees_with_the_other_readers():
    overview = events.overview(LOGS)
    assert rows(overview.scalars) == rows(events.scalars(LOGS))
    assert overview.hparams == events.hparams(LOGS)
    for kind, read in zip(["scalar", "histogram", "image", "audio", "text"], READERS.values(), strict=True):
        listed = {tag[:2] for tag in overview.tags if tag.kind == kind and not tag.tag.startswith("no ")}
        assert listed == set(rows(read(LOGS), "run", "tag"))


@pytest.mark.parametrize("writer", ["tf1", "tensorboard_v1", "tf2"])
def test_media_come_with_their_place_and_type(writer):
    found = [item for item in events.media(LOGS / writer) if item.step == 1 and item.tag != "first"]
    assert sorted((item.tag, item.kind, item.index, item.content_type, item.extension) for item in found) == [
        ("pictures", "image", 0, "image/png", ".png"),
        ("pictures", "image", 1, "image/png", ".png"),
        ("sounds", "audio", 0, "audio/wav", ".wav"),
        ("sounds", "audio", 1, "audio/wav", ".wav"),
    ]


def tensor(tag, value, plugin=None, **options):
    metadata = {"metadata": {"plugin_data": {"plugin_name": plugin}}} if plugin else {}
    return {"tag": tag, "tensor": tensors.from_numpy(value, **options), **metadata}


def logged(path, *values):
    records.write(path / "log", [Event(step=step, summary={"value": [v]}) for step, v in enumerate(values)])
    return path / "log"


def test_a_tags_first_metadata_counts_for_its_later_values(tmp_path):
    log = logged(tmp_path, tensor("t", 7), tensor("t", 1, "scalars"), tensor("t", 2))
    assert events.scalars(log)["value"].tolist() == [1, 2]


def test_a_later_log_may_give_a_tag_another_kind_or_go_on_with_it(tmp_path):
    logs = {
        "1": [tensor("t", "a", "text"), tensor("t", "b")],
        "2": [tensor("t", 1, "scalars"), tensor("t", 2)],
        "3": [tensor("t", 3)],
    }
    for name, values in logs.items():
        records.write(tmp_path / f"tfevents.{name}", [Event(summary={"value": [each]}) for each in values])
    assert events.scalars(tmp_path)["value"].tolist() == [1, 2, 3]
    assert events.texts(tmp_path)["value"].tolist() == ["a", "b"]


def test_an_odd_first_value_still_tells_the_kind_of_the_rest(tmp_path):
    log = logged(tmp_path, tensor("t", 1, "scalars") | {"tensor": {}}, tensor("t", 2))
    with pytest.warns(events.OddValueWarning):
        assert events.scalars(log, strict=False)["value"].tolist() == [2]


def test_a_histogram_may_share_a_scalars_tag(tmp_path):
    log = logged(tmp_path, tensor("w", 3, "scalars"), tensor("w", [[1, 2, 3]], "histograms"))
    assert events.scalars(log)["value"].tolist() == [3]
    assert events.histograms(log)["value"][0].tolist() == [[1, 2, 3]]


VAST = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 10**8}]}}


@pytest.mark.parametrize(
    ("plugin", "good", "odd"),
    [
        ("scalars", 1.5, [[1.0, 2.0], [], "one", 1j, np.zeros(5000)]),
        ("histograms", [[0, 1, 2]], [1.0, [1, 2, 3], [[1, 2]], [["a", "b", "c"]]]),
        ("images", ["1", "1", "png"], [1.0, "png", ["1"]]),
        ("audio", [["wav", ""]], [[1.0], "wav"]),
        ("text", "fine", [1.0]),
    ],
)
def test_odd_values_are_an_error_or_on_request_left_out(tmp_path, plugin, good, odd):
    values = [tensor("t", value, plugin) for value in odd] + [tensor("t", 0, plugin) | {"tensor": VAST}]
    values += [{"tag": "t", "tensor": broken} for broken in ({}, {"dtype": 99}, {"dtype": -2})]
    values += [tensor("t", 0, plugin) | {"tensor": {"dtype": "DT_FLOAT", "tensor_content": b"abc"}}]
    for value in values:
        log = logged(tmp_path, tensor("t", good, plugin), value)
        with pytest.raises(DecodeError, match=r"'t' of run '\.' at step 1.*strict=False.*index 1"):
            READERS[plugin](log)
    log = logged(tmp_path, tensor("t", good, plugin), *values, tensor("t", good))
    with pytest.warns(events.OddValueWarning, match=f"left out {len(values)} values.*'t'.*step 1") as caught:
        assert READERS[plugin](log, strict=False)["step"].tolist() == [0, len(values) + 1]
    assert len(caught) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not any(len(read(log)["step"]) for name, read in READERS.items() if name != plugin)
        # A value that never claimed the kind, and has another form, is simply something else.
        log = logged(tmp_path, tensor("t", good, plugin), *(tensor("t", value) for value in odd))
        assert READERS[plugin](log)["step"].tolist() == [0]
        assert [tag.count for tag in events.overview(log).tags if tag.kind == "tensor"] == [len(odd)]


def test_a_histogram_with_too_few_limits_and_garbled_hparams_are_odd(tmp_path):
    garbled = {"plugin_data": {"plugin_name": "hparams", "content": b"\xff"}}
    log = logged(tmp_path, {"tag": "w", "histo": {"bucket": [1, 1, 1]}}, {"tag": "h", "metadata": garbled})
    with pytest.raises(DecodeError, match="3 buckets, but 0 limits"):
        events.histograms(log)
    with pytest.raises(DecodeError, match="hparams 'h'"):
        events.hparams(log)
    with pytest.warns(events.OddValueWarning, match="hparams 'h'"):
        assert events.hparams(log, strict=False) == {}


@pytest.mark.parametrize(
    ("plugin", "stored", "nearest"), [("text", b"caf\xe9", "caf\ufffd"), ("scalars", 2**53 + 1, 2.0**53)]
)
def test_a_value_is_changed_to_fit_only_on_request(tmp_path, plugin, stored, nearest):
    log = logged(tmp_path, tensor("t", stored, plugin))
    with pytest.raises(DecodeError, match="strict=False"):
        READERS[plugin](log)
    assert READERS[plugin](log, strict=False)["value"].tolist() == [nearest]


def session(**numbers):
    from tfproto.pb.tensorboard.hparams import HParamsPluginData

    content = HParamsPluginData()
    content.session_start_info.SetInParent()
    for name, number in numbers.items():
        content.session_start_info.hparams[name].number_value = number
    plugin = {"plugin_name": "hparams", "content": content.to_bytes()}
    return {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}}


def test_sets_of_hparams_are_never_joined_and_the_last_has_the_runs_name(tmp_path):
    for name, sets in {
        "1": [session(rate=1, seed=7), session(batch=32)],
        "2": [session(rate=2)] * 2 + [session()],
    }.items():
        records.write(tmp_path / f"tfevents.{name}", [Event(summary={"value": [each]}) for each in sets])
    wanted = {".#1": {"rate": 1, "seed": 7}, ".#2": {"batch": 32}, ".": {"rate": 2}}
    assert events.hparams(tmp_path) == events.overview(tmp_path).hparams == wanted


def test_hparams_may_be_infinite_null_or_nested(tmp_path):
    from tfproto.pb.tensorboard.hparams import HParamsPluginData

    content = HParamsPluginData()
    stored = content.session_start_info.hparams
    stored["clip"].number_value = math.inf
    stored["seed"].null_value = 0
    stored["layers"].list_value.values.add().struct_value.fields["bias"].bool_value = True
    plugin = {"plugin_name": "hparams", "content": content.to_bytes()}
    log = logged(tmp_path, {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}})
    assert events.hparams(log) == {".": {"clip": math.inf, "seed": None, "layers": [{"bias": True}]}}


def test_tf1s_suffix_goes_in_a_log_from_before_writers_gave_their_name(tmp_path):
    image = Event(summary={"value": [{"tag": "x/image/0", "image": {}}]})
    records.write(tmp_path / "log", [Event(wall_time=1500000000, file_version="brain.Event:2"), image])
    assert events.images(tmp_path / "log")["tag"].tolist() == ["x"]


@st.composite
def summary_values(draw):
    """Return a value, and the number that it holds if it is a scalar."""
    tag = draw(st.sampled_from(["a", "é" * 70, "\0"]))
    layout = draw(
        st.sampled_from(
            ["simple", "float32", "float64", "float16", "int8", "int64", "bool", "named", "other"]
        )
    )
    if layout == "other":
        big = bytes(draw(st.sampled_from([0, 9000])))
        others = [{"tag": tag, "image": {"encoded_image_string": big}}, tensor(tag, big, "text"), {}]
        return draw(st.sampled_from(others)), None
    number = draw(st.integers(-9, 9) if "int" in layout else st.just(0.0) | st.floats(width=16))
    number = bool(number) if layout == "bool" else number
    if layout in ("simple", "named"):
        return {"tag" if layout == "simple" else "node_name": tag, "simple_value": number}, number
    array = np.full(draw(st.sampled_from([(), (1,), (1, 1)])), number, layout)
    value = tensor(tag, array, "scalars", typed_fields=draw(st.booleans()))
    value["metadata"]["summary_description"] = "d" * draw(st.sampled_from([0, 200, 5000]))
    return value, number


STEPS = st.sampled_from([0, 1, 300, -1, 2**62])


@given(
    st.lists(
        st.tuples(STEPS, st.sampled_from([0.0, 1.5]), st.lists(summary_values(), max_size=3)), max_size=8
    )
)
@settings(max_examples=50)
@example([(0, 0.0, [({"tag": "a" * 999, "simple_value": n}, n) for n in range(20)])] * 30)
def test_scalars_equal_what_was_logged(log):
    written = [
        Event(step=step, wall_time=time, summary={"value": [value for value, _ in values]})
        for step, time, values in log
    ]
    records.write("memory://bulk/log", written)
    wanted = [
        (value.get("tag") or value["node_name"], step, time, float(number))
        for step, time, values in log
        for value, number in values
        if number is not None
    ]
    assert repr(rows(events.scalars("memory://bulk/log"), "tag", "step", "wall_time", "value")) == repr(
        wanted
    )


@pytest.mark.parametrize(("dtype", "name"), [("DT_INT32", "int_val"), ("DT_FLOAT", "float_val")])
def test_a_short_list_and_a_long_one_do_not_shift_their_neighbours(tmp_path, dtype, name):
    lists = [[1], [], [2, 3], [4]]
    values = [tensor("t", 0, "scalars") | {"tensor": {"dtype": dtype, name: each}} for each in lists]
    log = logged(tmp_path, *values)
    with pytest.warns(events.OddValueWarning, match="step 2: the tensor has 2 values"):
        assert events.scalars(log, strict=False)["value"].tolist() == [1, 0, 4]


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def test_unusual_encodings_read_as_protobuf_parses_them(tmp_path):
    def value(**fields):
        return Summary.Value(**fields).to_bytes()

    one, two = value(tag="t", simple_value=1), value(**tensor("t", 2.0, "scalars"))
    unpacked = value(tag="t") + field(8, b"\x08\x01\x2d" + struct.pack("<f", 3))
    unfilled = value(tag="t", tensor={"dtype": "DT_FLOAT"})
    marked = value(tag="t") + b"\x15" + struct.pack("<I", 0xFFC7A5E1)
    summaries = [field(5, field(1, data)) for data in (one + two, two + one, unpacked, unfilled, marked)]
    (tmp_path / "log").write_bytes(record(b"\x10\x01" + b"".join(summaries) + b"\x10\x02"))
    table = events.scalars(tmp_path / "log")
    np.testing.assert_array_equal(table["value"], [2, 1, 3, 0, math.nan])
    assert set(table["step"]) == {2}


@pytest.mark.parametrize(
    "read", [events.scalars, events.overview, events.texts, lambda log: sum(1 for _ in events.media(log))]
)
def test_images_that_were_not_asked_for_are_not_kept(image_log, read):
    tracemalloc.start()
    try:
        read(image_log)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < image_log.stat().st_size / 3


@pytest.fixture(scope="module")
def image_log(tmp_path_factory):
    image = tensor("input", [b"1", b"1", bytes(100_000)], "images")
    return logged(tmp_path_factory.mktemp("images"), *[image, tensor("loss", 1.0, "scalars")] * 600)
