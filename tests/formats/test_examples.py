import io
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats.handmade import record, varint
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Variable, _columns, from_dict, read_batches, to_dict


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


NUMBERS = st.lists(st.sampled_from([0, 1, 300, 2**64 - 1]), max_size=3)
USUAL_VALUES = {
    b"i": NUMBERS.map(lambda numbers: field(3, field(1, *map(varint, numbers)) if numbers else b"")),
    b"f": NUMBERS.map(lambda numbers: field(2, field(1, *(struct.pack("<f", number) for number in numbers)))),
    b"s\0": st.lists(st.sampled_from([b"", b"\x0a", b"s" * 200]), max_size=3).map(
        lambda items: field(1, *(field(1, item) for item in items))
    ),
    b"sa": st.just(b""),
}
USUAL_ENTRIES = st.fixed_dictionaries({}, optional=USUAL_VALUES).flatmap(
    lambda values: st.permutations(
        [field(1, field(1, key), field(2, value)) for key, value in values.items()]
    )
)
ODD_VALUES = st.one_of(*USUAL_VALUES.values()) | st.sampled_from(
    [
        field(3, b"\x08\x05\x08\x06"),
        field(2, b"\x0d" + bytes(4)),
        field(3, field(1, b"\1"), field(1, b"\2")),
        field(3) + field(2),
        field(4),
        field(3, field(1, b"\x80")),
    ]
)
ODD_PARTS = st.sampled_from([b"i", b"f", b"", b"\xff"]).map(lambda key: field(1, key)) | ODD_VALUES.map(
    lambda value: field(2, value)
)
ODD_ENTRIES = st.lists(ODD_PARTS, max_size=3).map(lambda parts: field(1, *parts))
USUAL = USUAL_ENTRIES.map(lambda entries: field(1, *entries))
ODD = st.one_of(
    st.tuples(USUAL_ENTRIES, st.lists(ODD_ENTRIES, min_size=1, max_size=2)).map(
        lambda pair: field(1, *pair[0], *pair[1])
    ),
    st.tuples(USUAL, USUAL | st.just(b"\x10\x01")).map(b"".join),
    st.tuples(USUAL, st.integers(0, 40), st.binary(max_size=1)).map(
        lambda t: t[0][: t[1]] + t[2] + t[0][t[1] + 1 :]
    ),
)


def outcome(columns):
    return {
        key: (column.dtype, column.rows.tolist(), column.counts.tolist(), repr(column.values.tolist()))
        for key, column in columns.items()
    }


@given(st.lists(USUAL | st.just(b""), min_size=1, max_size=6))
def test_the_fast_path_takes_the_usual_encoding_and_agrees_with_protobuf(rows):
    columns = _columns.fast(rows, None, {})
    assert outcome(columns) == outcome(_columns.plain(rows, None, {}))
    parsed = [to_dict(tfproto.Example.parse_from(row)) for row in rows]
    for key, column in columns.items():
        assert column.values.tolist() == [
            v for each in parsed if each.get(key.decode()) is not None for v in each[key.decode()]
        ]


@settings(max_examples=1000)
@given(
    st.lists(USUAL, max_size=2),
    st.lists(ODD, min_size=1, max_size=2),
    st.sampled_from([None, [b"i"], [b"f", b"s\0"]]),
)
def test_the_fast_path_declines_or_agrees_on_any_encoding(usual, odd, wanted):
    rows = [*usual[:1], *odd, *usual[1:]]
    try:
        columns = _columns.fast(rows, wanted, {})
    except _columns.UnusualEncoding:
        return
    assert outcome(columns) == outcome(_columns.plain(rows, wanted, {}))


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
