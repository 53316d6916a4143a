import io
import os
import tracemalloc

import numpy as np
import pytest

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats.handmade import record, varint
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Variable, from_dict, parse, read_batches, to_dict


def described(value):
    if isinstance(value, dict):
        return {name: described(item) for name, item in value.items()}
    return (
        list(map(described, value)) if isinstance(value, list) else value if value is None else digest(value)
    )


def stream(rows):
    return io.BytesIO(
        b"".join(record(row if isinstance(row, bytes) else from_dict(row).to_bytes()) for row in rows)
    )


def lists(column):
    return column.to_list() if isinstance(column, examples.Ragged) else column.tolist()


@corpus.each("records", lambda entry: entry["parsed"] and not entry.get("unread"))
def test_examples_read_as_tensorflow_reads_them(path, expected):
    messages = list(records.read(path, getattr(tfproto, expected["message"])))
    dicts = list(map(to_dict, messages))
    assert described(dicts) == expected["parsed"]
    assert described([to_dict(from_dict(each)) for each in dicts]) == expected["parsed"]
    if expected["message"] == "Example":
        assert described(list(map(to_dict, records.read(path)))) == expected["parsed"]
        assert [from_dict(each).features for each in dicts] == [message.features for message in messages]
        (batch,) = read_batches([path] * 4)
        assert set(batch) == {name for each in dicts for name in each}
        for name, column in batch.items():
            rows = [np.empty(0) if each.get(name) is None else each[name] for each in dicts * 4]
            assert repr(column.to_list()) == repr([row.tolist() for row in rows])


def test_from_dict_takes_plain_values():
    example = from_dict(
        {"b": True, "f": [[0.5], [1]], "s": "é", "none": None, "empty": [], "typed": np.empty(0, "u1")}
    )
    assert example == tfproto.Example.from_text("""features {
        feature { key: "b" value { int64_list { value: 1 } } }
        feature { key: "f" value { float_list { value: [0.5, 1] } } }
        feature { key: "s" value { bytes_list { value: "é" } } }
        feature { key: "none" value {} }
        feature { key: "empty" value {} }
        feature { key: "typed" value { int64_list {} } }
    }""")


@pytest.mark.parametrize("value", [2**63, 1e39, 1j, {"a": 1}])
def test_from_dict_names_a_value_that_it_cannot_hold(value):
    with pytest.raises((ValueError, TypeError), match="feature 'x'"):
        from_dict({"x": value})


def test_columns_defaults_and_batches_across_files():
    rows = [{"id": i, "xy": [i, 0.5], "tags": ["t"] * (i % 3)} if i % 7 else {"id": i} for i in range(50)]
    features = {
        "id": Fixed(int),
        "xy": Fixed("float32", (2, 1), -1),
        "tags": Variable(bytes),
        "absent": Variable("int64"),
    }
    batches = list(read_batches([stream(rows[:30]), stream(rows[30:])], features, batch_size=24))
    assert [len(batch["id"]) for batch in batches] == [24, 24, 2]
    joined = {name: [row for batch in batches for row in lists(batch[name])] for name in features}
    assert joined["id"] == list(range(50))
    assert joined["xy"] == [[[i], [0.5]] if i % 7 else [[-1], [-1]] for i in range(50)]
    assert joined["tags"] == [[b"t"] * (i % 3 if i % 7 else 0) for i in range(50)]
    assert joined["absent"] == [[]] * 50 and batches[0]["absent"].values.dtype == np.int64
    assert batches[0]["id"].flags.writeable and batches[0]["xy"].dtype == np.float32


@pytest.mark.parametrize(
    ("bad", "features", "words"),
    [
        ({"x": [1, 2]}, {"x": Fixed("int64")}, "'x' has 2 values"),
        ({}, {"x": Fixed("int64")}, "'x' is missing"),
        ({"x": 1.5}, {"x": Variable("int64")}, "'x' holds float32 values, not int64"),
        ({"x": "a"}, None, "'x' holds string values, not int64"),
        (b"\x0a\x05", None, "not a valid tensorflow.Example"),
    ],
)
def test_a_wrong_feature_is_named_after_the_good_records(bad, features, words):
    seen = []
    with pytest.raises(tfproto.DecodeError, match=words) as caught:
        seen.extend(
            read_batches(
                [stream([{"x": 1}] * 5), stream([{"x": 1}] * 40 + [bad, {"x": 1}])], features, batch_size=32
            )
        )
    assert ([len(batch["x"]) for batch in seen], caught.value.index) == ([32, 13], 40)


def test_the_records_before_damage_come_as_a_short_batch():
    batches = read_batches(io.BytesIO(stream([{"x": 1}] * 3).getvalue()[:-1]))
    assert next(batches)["x"].to_list() == [[1], [1]]
    with pytest.raises(tfproto.TruncatedError):
        next(batches)


@pytest.mark.live
@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"x": None},
        {"x": np.empty(0, "i8")},
        {"x": np.empty(0, "f4")},
        {"x": [1]},
        {"x": [-1, 2**62]},
        {"x": [0.5, 1]},
    ],
)
@pytest.mark.parametrize("default", [None, [7, 8], "variable"])
def test_the_rules_are_those_of_parse_example(tf, odd, default):
    rows = [{"x": [1, 300]}] * 20 + [odd]
    ours = Variable("int64") if default == "variable" else Fixed("int64", [2], default)
    theirs = (
        tf.io.RaggedFeature(tf.int64)
        if default == "variable"
        else tf.io.FixedLenFeature([2], tf.int64, default)
    )
    try:
        wanted = tf.io.parse_example([from_dict(row).to_bytes() for row in rows], {"x": theirs})["x"]
    except tf.errors.InvalidArgumentError:
        with pytest.raises(tfproto.DecodeError, match="'x'"):
            list(read_batches(stream(rows), {"x": ours}))
    else:
        (batch,) = read_batches(stream(rows), {"x": ours})
        assert lists(batch["x"]) == (wanted.to_list() if default == "variable" else wanted.numpy().tolist())


def field(number, *parts):
    body = b"".join(parts)
    return bytes([number << 3 | 2]) + varint(len(body)) + body


def test_unusual_encodings_mean_what_they_mean_to_protobuf():
    one, two = (field(2, field(3, field(1, bytes([number])))) for number in (1, 2))
    rows = [
        field(1, field(1, field(1, b"x"), one), field(1, field(1, b"x"), two)),  # The last entry wins.
        field(1, field(1, one, field(1, b"y"), field(1, b"x"))),  # So does the last key.
        field(1, field(1, field(1, b"x"), field(2, field(3, b"\x08\x05\x08\x06")))),  # Unpacked.
        field(1, field(1, field(1, b"x")), field(1, two)),  # No value; no key.
    ]
    (batch,) = read_batches(stream(rows * 5))
    assert batch["x"].to_list() == [[2], [1], [5, 6], []] * 5
    assert batch[""].to_list() == [[], [], [], [2]] * 5


def test_many_keys_of_one_length():
    rows = [{f"f{key:02d}": key * row for key in range(30) if key != row} for row in range(20)]
    (batch,) = read_batches(stream(rows))
    assert {name: column.to_list() for name, column in batch.items()} == {
        f"f{key:02d}": [[key * row] * (key != row) for row in range(20)] for key in range(30)
    }


def test_defaults_take_the_memory_of_one_batch():
    batches = read_batches(stream([{"x": 1}] * 2000), {"mask": Fixed("float32", (100, 100), 0)}, batch_size=2)
    tracemalloc.start()
    assert next(batches)["mask"].shape == (2, 100, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


def entry(key, *numbers):
    """An entry of a Features message. With no numbers, its feature has no kind."""
    return field(1, field(1, key), field(2, field(3, field(1, bytes(numbers))) if numbers else b""))


TWICE = [
    field(1, entry(b"x", 1), entry(b"x")),
    field(1, entry(b"x", 1), entry(b"x", 2), entry(b"x")),
    field(1, entry(b"x", 1)) + field(1, entry(b"x")),
    field(1, entry(b"x"), entry(b"x", 3)),
    field(1, entry(b"x"), entry(b"x")),
]
FIXED_TWICE, VARIABLE_TWICE = [1, 2, 1, 3, 7], [[], [], [], [3], []]


def test_a_last_entry_with_no_kind_hides_the_others_unless_the_shape_is_fixed():
    assert parse(TWICE, {"x": Fixed(int, default=7)})["x"].tolist() == FIXED_TWICE
    assert parse(TWICE[:4], {"x": Fixed(int)})["x"].tolist() == FIXED_TWICE[:4]
    assert parse(TWICE, {"x": Variable(int)})["x"].to_list() == parse(TWICE)["x"].to_list() == VARIABLE_TWICE


@pytest.mark.live
def test_tensorflow_reads_a_key_given_twice_in_that_way(tf):
    fixed = tf.io.parse_example(TWICE, {"x": tf.io.FixedLenFeature([], tf.int64, 7)})["x"]
    variable = tf.io.parse_example(TWICE, {"x": tf.io.RaggedFeature(tf.int64)})["x"]
    assert (fixed.numpy().tolist(), variable.to_list()) == (FIXED_TWICE, VARIABLE_TWICE)


def test_parse_takes_any_iterable_of_buffers_and_names_the_bad_one():
    one = from_dict({"x": 1, "none": None}).to_bytes()
    batch = parse(iter([one, bytearray(one), memoryview(one), np.bytes_(one)]))
    assert {name: column.to_list() for name, column in batch.items()} == {"none": [[]] * 4, "x": [[1]] * 4}
    assert parse([], {"x": Fixed(int, 2)})["x"].shape == (0, 2)
    with pytest.raises(tfproto.DecodeError, match="index 1"):
        parse([one, one[:-1]])
    for wrong in (one, ["text"], [None]):
        with pytest.raises(TypeError, match="serialized"):
            parse(wrong)


def test_to_dict_loses_no_feature_list():
    record = from_dict({"context": {"id": 1}, "feature_lists": {"x": [[1, 2]]}}).to_bytes()
    for given in (memoryview(record), tfproto.Example.FromString(record)):
        assert to_dict(given)["feature_lists"]["x"][0].tolist() == [1, 2]
    with pytest.raises(tfproto.DecodeError, match="Example"):
        to_dict(record[:-1])


LATE = [{"a": 1, "b": None}] * 4 + [{"b": 2, "c": "x"}]


def test_an_inferred_schema_is_the_same_for_every_batch(tmp_path):
    (tmp_path / "a").write_bytes(stream(LATE[:3]).getvalue())
    midway = io.BytesIO(b"skip" + stream(LATE[3:]).getvalue())
    midway.seek(4)
    batches = read_batches([tmp_path / "a", midway], batch_size=2)
    schemas = [[(name, column.values.dtype) for name, column in batch.items()] for batch in batches]
    assert schemas == [[("a", np.int64), ("b", np.int64), ("c", object)]] * 3


def test_from_a_pipe_batches_come_as_they_arrive_and_a_type_never_changes():
    source, sink = os.pipe()
    with open(source, "rb") as reader, open(sink, "wb", buffering=0) as pipe:
        batches, schemas = read_batches(reader, batch_size=1), []
        for row in LATE[3:]:
            pipe.write(stream([row]).getvalue())
            schemas.append({name: column.values.dtype for name, column in next(batches).items()})
    assert schemas == [{"a": np.int64}, {"a": np.int64, "b": np.int64, "c": object}]


def test_features_that_a_batch_lacks_cost_it_no_arrays_of_their_own():
    batches = list(read_batches(stream([{f"name {n:04d}": n} for n in range(1200)]), batch_size=500))
    assert [len(batch) for batch in batches] == [1200] * 3
    assert [len({id(column) for column in batch.values()}) for batch in batches] == [501, 501, 201]
    assert [batch["name 0501"].to_list()[:2] for batch in batches] == [[[], []], [[], [501]], [[], []]]
    assert [len(batch["name 0501"]) for batch in batches] == [500, 500, 200]


SEQUENCES = [
    {"context": {"id": 1}, "feature_lists": {"xy": [[1, 2], [3, 4]], "words": [["a"], None, ["b", "c"]]}},
    {"context": {"id": 2}, "feature_lists": {"xy": []}},
    {"context": {"id": 3}, "feature_lists": {"xy": [[5, 6]], "words": [["d"]], "other": [0.5]}},
]
STEPS = {"xy": Fixed(int, 2), "words": Variable(bytes)}
XY, WORDS = [[[1, 2], [3, 4]], [], [[5, 6]]], [[[b"a"], [], [b"b", b"c"]], [], [[b"d"]]]


def test_sequence_examples_in_batches():
    (batch,) = read_batches(stream(SEQUENCES), {"id": Fixed(int)}, sequence_features=STEPS)
    assert batch["context"]["id"].tolist() == [1, 2, 3]
    assert {name: each.to_list() for name, each in batch["feature_lists"].items()} == {
        "xy": XY,
        "words": WORDS,
    }
    batch = parse(records.read(stream(SEQUENCES)), sequence_features={"other": Fixed(float, default=0)})
    assert batch["context"]["id"].to_list() == [[1], [2], [3]]
    assert batch["feature_lists"]["other"].to_list() == [[], [], [0.5]]


@pytest.mark.parametrize(
    ("lists", "words"),
    [
        ({}, "list 'xy' is missing"),
        ({"xy": [[1, 2], [3]]}, "'xy' has 1 values"),
        ({"xy": ["a"]}, "'xy' holds string"),
    ],
)
def test_a_wrong_feature_list_is_named_after_the_good_records(lists, words):
    rows = [*SEQUENCES, {"context": {"id": 4}, "feature_lists": lists}, {"context": {"id": "wrong too"}}]
    batches = read_batches(stream(rows), sequence_features=STEPS)
    assert next(batches)["feature_lists"]["xy"].to_list() == XY
    with pytest.raises(tfproto.DecodeError, match=f"{words}.*index 3"):
        next(batches)


@pytest.mark.live
def test_tensorflow_reads_those_sequences_in_that_way(tf):
    steps = {"xy": tf.io.FixedLenSequenceFeature([2], tf.int64), "words": tf.io.RaggedFeature(tf.string)}
    _, found, lengths = tf.io.parse_sequence_example(list(records.read(stream(SEQUENCES))), None, steps)
    assert tf.RaggedTensor.from_tensor(found["xy"], lengths["xy"]).to_list() == XY
    assert found["words"].to_list() == WORDS
