"""The kernel gives what the plain path gives, errors included, and does not decline what is usual."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests._kernel.both_paths import agree
from tests.formats import handmade
from tests.formats.examples.test_examples import field, stream
from tests.formats.handmade import record, varint
from tfproto import Error, _kernel, formats
from tfproto.formats import examples, records
from tfproto.formats.checkpoints._storage import _table
from tfproto.formats.examples import Fixed, Variable, _census, _columns

pytestmark = pytest.mark.skipif(not formats.compiled, reason="the kernel is not in use")

EDGES = [0, 1, 2**64 - 1, *(2 ** (7 * size) + step for size in range(1, 10) for step in (-1, 0))]
NUMBERS = st.lists(st.sampled_from(EDGES), max_size=4) | st.lists(
    st.integers(0, 130), min_size=7, max_size=18
)
LONG = b"a key that is too long for two words"
VALUES = {
    b"i": NUMBERS.map(lambda numbers: field(3, field(1, *map(varint, numbers)) if numbers else b"")),
    b"f": NUMBERS.map(lambda numbers: field(2, field(1, *(struct.pack("<f", number) for number in numbers)))),
    b"s\0": st.lists(st.sampled_from([b"", b"\x0a", b"five.", b"eleven byte", b"s" * 200]), max_size=3).map(
        lambda items: field(1, *(field(1, item) for item in items))
    ),
    LONG: st.sampled_from([b"", field(3, b"\x08\x05", field(1, b"\1"), b"\x08\xac\x02")]),
    LONG.replace(b"long", b"wide"): st.just(field(2, b"\x0d" + struct.pack("<f", 0.5))),
}
ODD_VALUES = st.one_of(*VALUES.values()) | st.sampled_from(
    [
        field(3) + field(2),
        field(4),
        field(3, b"\x10\x01"),
        field(3, field(1, b"\x80")),
        field(3, field(1, b"\xff" * 9 + b"\x7f")),
        field(3, field(1, b"\x80" * 10 + b"\0")),
        field(2, field(1, bytes(5))),
        field(1, b"\x08\x01"),
    ]
)
ODD_PARTS = st.sampled_from([b"i", b"f", b"", b"\xff"]).map(lambda key: field(1, key)) | ODD_VALUES.map(
    lambda value: field(2, value)
)


def entry(key, value):
    return field(1, field(1, key), field(2, value))


def entries(values):
    return st.fixed_dictionaries({}, optional=values).flatmap(
        lambda chosen: st.permutations([entry(*item) for item in chosen.items()])
    )


def steps(values):
    return st.lists(values, max_size=3).map(lambda features: b"".join(field(1, each) for each in features))


def spoiled(data):
    """One byte of the data replaced, or removed."""
    changes = st.tuples(data, st.integers(0, 60), st.binary(max_size=1))
    return changes.map(lambda each: each[0][: each[1]] + each[2] + each[0][each[1] + 1 :])


USUAL = entries(VALUES).map(lambda found: field(1, *found))
LISTS = entries({key: steps(VALUES[key]) for key in (b"i", b"f", b"s\0")}).map(lambda found: field(2, *found))
ODD_ENTRY = st.builds(
    entry, st.sampled_from([b"i", b"f", b"new"]), ODD_VALUES | steps(ODD_VALUES)
) | st.lists(ODD_PARTS, max_size=3).map(lambda parts: field(1, *parts))
ODD = st.one_of(
    st.builds(lambda usual, number, odd: usual + field(number, odd), USUAL, st.integers(1, 3), ODD_ENTRY),
    st.tuples(USUAL | LISTS, USUAL | LISTS).map(b"".join),
    spoiled(USUAL | LISTS),
)
FEATURES = st.sampled_from(
    [
        None,
        {"i": Variable(int), "s\0": Variable(bytes)},
        {"f": Variable(float), "i": Fixed(int, 1, -7), "absent": Fixed(bytes, (2, 2), "x")},
        {
            "i": Fixed(int, nullable=True),
            "s\0": Fixed("text", nullable=True),
            "f": Fixed(float, 0, nullable=True),
        },
        {"i": Fixed(int), LONG.decode(): Fixed(int, 3, 0)},
    ]
)


def agree_on_reading(rows, features):
    def batches(reader, convert):
        found = []
        try:
            found.extend(map(convert, reader(stream(rows), features, batch_size=2)))
        except Error as error:
            found.append(error)
        return found

    def tallies():
        census = _census.Census()
        try:
            census.add(rows)
        except _columns.RowError as fault:
            return fault.row
        return sorted(census.items())

    agree(tallies)
    agree(lambda: examples.parse(rows, features))
    agree(lambda: examples.parse(rows, {}, sequence_features=features or {"s\0": Variable(bytes)}))
    agree(lambda: batches(examples.read_batches, dict))
    agree(lambda: batches(examples.read_arrow, lambda batch: (str(batch.schema), repr(batch.to_pydict()))))
    for row in rows:
        agree(lambda row=row: examples.to_dict(row))


@settings(max_examples=60)
@given(st.lists(USUAL | LISTS | st.just(b""), min_size=1, max_size=4), FEATURES)
def test_the_usual_encodings_are_taken(rows, features):
    assert _kernel.loops.locate(rows, None, _columns.FEATURES, False).result() is not None
    assert _kernel.loops.locate(rows, None, _columns.FEATURE_LISTS, False).result() is not None
    assert None not in [_kernel.loops.tallies(rows, layout) for layout in (1, 2)]
    agree_on_reading(rows, features)


@settings(max_examples=250)
@given(st.lists(USUAL, max_size=2), ODD, FEATURES)
def test_any_encoding_reads_the_same(usual, odd, features):
    agree_on_reading([*usual[:1], odd, *usual[1:]], features)


def test_many_names_and_large_records_read_the_same():
    rows = [
        {f"{n} " + "x" * (n % 30): n for n in range(row, 400, 3)} | {"big": bytes(9000 + row)}
        for row in range(5)
    ]
    agree_on_reading([examples.from_dict(row).to_bytes() for row in rows], None)


INTS = st.sampled_from([sign * each for each in EDGES for sign in (1, -1)]) | st.booleans()
SCALARS = [
    INTS,
    st.floats(),
    st.text(st.characters(), max_size=3) | st.binary(max_size=20) | st.just("\ud800"),
]
ANY_VALUE = st.one_of(
    st.none(),
    *SCALARS,
    *(st.lists(each, max_size=9) for each in SCALARS),
    st.tuples(st.one_of(*SCALARS), st.one_of(*SCALARS)),
    st.builds(
        np.arange, st.integers(0, 2), dtype=st.sampled_from(["u1", ">i4", "f2", "f8", "c8", "O", "m8[ns]"])
    ),
    st.sampled_from(
        [np.uint64(2**63), np.float32(0.1), np.True_, np.array(1), np.eye(2)[::-1], np.array([None])]
    ),
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(["", "a", "é" * 70]), ANY_VALUE))
def test_from_dict_is_the_same(mapping):
    agree(lambda: examples.from_dict(mapping), (TypeError, ValueError))


STEPS = (
    ANY_VALUE | st.lists(ANY_VALUE, max_size=3) | st.one_of(*(st.lists(each, max_size=3) for each in SCALARS))
)


@settings(max_examples=200)
@given(st.dictionaries(st.just("a"), ANY_VALUE), st.dictionaries(st.sampled_from(["a", "é" * 70]), STEPS))
def test_from_dict_of_a_sequence_is_the_same(context, lists):
    agree(
        lambda: str(examples.from_dict({"context": context, "feature_lists": lists})), (TypeError, ValueError)
    )


def test_the_usual_dict_and_columns_are_taken():
    assert _kernel.loops.sequence_example(
        {"id": 1}, {"a": [[1], [], 2], "b": np.ones((2, 2)), "c": [np.ones(2)]}
    )
    assert _kernel.loops.example(
        {"i": [1, -1], "f": 0.5, "s": ("a", b"b"), "array": np.ones(2), "none": None}
    )
    columns = _columns.Decoder(None, arrow=True).decode(
        [field(1, entry(b"i", field(3)), entry(b"none", b""))]
    )
    assert _kernel.loops.examples({name.encode(): each for name, each in columns.items()}, 0, 1)


@settings(max_examples=60)
@given(st.lists(USUAL, min_size=1, max_size=10))
def test_columns_are_written_as_the_same_bytes(rows):
    def copy():
        examples.write(file := io.BytesIO(), examples.read_arrow(stream(rows)))
        return file.getvalue()

    assert len(list(records.read(io.BytesIO(agree(copy))))) == len(rows)


@given(
    spoiled(st.lists(st.binary(max_size=9)).map(lambda items: b"".join(map(record, items)))),
    st.integers(0, 12),
)
def test_records_and_their_damage_are_the_same(stored, max_size):
    def read():
        errors = []
        return list(records.read(io.BytesIO(stored), on_error=errors.append, max_size=max_size)), errors

    agree(read)


TABLE_ENTRY = st.builds(
    lambda shared, key, value: varint(shared) + varint(len(key)) + varint(len(value)) + key + value,
    st.integers(0, 2),
    st.sampled_from([b"", b"a", b"b", b"ab", b"c" * 130]),
    st.sampled_from([b"", b"v" * 200]),
)
BLOCK = st.lists(TABLE_ENTRY, max_size=4).map(lambda found: b"".join(found) + struct.pack("<II", 0, 1))


@settings(max_examples=300)
@given(BLOCK | spoiled(BLOCK))
def test_table_blocks_are_the_same(block):
    agree(lambda: _table.parse_block(block, len(block)))


def test_the_usual_table_block_is_taken():
    block = handmade.block([(b"", b"header"), (b"key", b"v" * 200)])[:-8] + b"\2\1\0z"
    assert _kernel.loops.table_entries(block, len(block), 2) == {
        b"": b"header",
        b"key": b"v" * 200,
        b"kez": b"",
    }
    assert _kernel.loops.table_entries(block, len(block), 1) is None
