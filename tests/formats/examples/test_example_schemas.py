"""Text, nullable features, `infer`, and what a table of every feature must not leave out."""

import io
import pickle

import numpy as np
import pyarrow as pa
import pytest

import tfproto
from tests.formats.examples.test_examples import SEQUENCES, stream
from tfproto import errors
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Variable, infer, read_arrow, read_batches

ROWS = [
    {"id": 1, "name": "é", "xy": [1.0, 2.0], "tags": ["a", "b"], "raw": b"\xff", "never": None},
    {"id": 2, "tags": ["c"], "raw": "fine"},
    {"id": 3, "name": "", "xy": None, "raw": ""},
]


def test_infer_gives_the_plainest_features_that_fit():
    assert repr(infer(stream(ROWS))) == repr(
        {
            "id": Fixed("int64"),
            "name": Fixed("text", nullable=True),
            "never": Variable("float32"),
            "raw": Fixed("string"),
            "tags": Variable("text"),
            "xy": Fixed("float32", 2, nullable=True),
        }
    )
    assert infer(stream([])) == {}


def test_infer_goes_by_every_record():
    rows = [{"a": "x", "b": 1, "c": 1}] * 3000 + [{"a": b"\xc3", "b": [1, 2], "d": np.empty(0, int)}]
    wanted = {
        "a": Fixed(bytes),
        "b": Variable(int),
        "c": Fixed(int, nullable=True),
        "d": Fixed(int, 0, nullable=True),
    }
    file = stream(rows)
    assert repr(infer(file)) == repr(wanted)
    assert read_arrow(file, wanted).read_all()[-2:].to_pydict()["d"] == [None, []]
    with pytest.raises(tfproto.DecodeError, match=r"'c' holds string.*index 3001"):
        infer(stream([*rows, {"c": "x"}]))
    with pytest.raises(tfproto.TruncatedError):
        infer(io.BytesIO(file.getvalue()[:-1]))


def test_unknown_records_become_a_plain_table():
    features = pickle.loads(pickle.dumps(infer(stream(ROWS))))
    wanted = {
        "id": [1, 2, 3],
        "name": ["é", None, ""],
        "never": [None] * 3,
        "raw": [b"\xff", b"fine", b""],
        "tags": [["a", "b"], ["c"], None],
        "xy": [[1, 2], None, None],
    }
    table = read_arrow(stream(ROWS), features, batch_size=2).read_all()
    table.validate(full=True)
    assert table.to_pydict() == wanted and table["name"].type == pa.large_string()
    (batch,) = read_batches(stream(ROWS), features)
    assert batch["name"].tolist() == wanted["name"] and batch["tags"].to_list() == [["a", "b"], ["c"], []]
    assert batch["xy"].tolist() == [[1, 2], [None, None], [None, None]] and batch["xy"].dtype == np.float32
    assert type(batch["id"]) is np.ndarray
    for data in (table, batch):
        examples.write("memory://plain/again", data)
        assert read_arrow("memory://plain/again", features).read_all()["xy"] == table["xy"]


@pytest.mark.parametrize("reader", [read_arrow, read_batches])
@pytest.mark.parametrize("spec", [Variable("text"), Fixed("text", 2, "-"), Fixed("text", 2, nullable=True)])
@pytest.mark.parametrize("strings", [[b"", b"\xff"], [b"\xc3", b"\xa9"], [b"\xed\xa0\x80", b""]])
def test_text_that_is_not_utf8_is_named_after_the_good_records(reader, spec, strings):
    batches = reader(stream([{"s": ["é", "b"]}, {}, {"s": strings}, {}]), {"s": spec})
    assert len(next(batches)["s"]) == 2
    with pytest.raises(tfproto.DecodeError, match=r"'s' is not UTF-8.*index 2"):
        next(batches)


def test_the_steps_of_a_feature_list_may_be_text_or_nullable():
    steps = {"words": Variable("text"), "xy": Fixed(int, 2, nullable=True)}
    rows = [*SEQUENCES, {"feature_lists": {"xy": [None, [7, 8]]}}, {}]
    lists = next(read_batches(stream(rows), {}, sequence_features=steps))["feature_lists"]
    assert lists["words"][0].to_list() == [["a"], [], ["b", "c"]]
    assert lists["xy"].to_list()[-2:] == [[[None, None], [7, 8]], []]


def test_a_nullable_feature_has_no_default_and_still_has_its_shape():
    with pytest.raises(ValueError, match="nullable"):
        Fixed(int, default=0, nullable=True)
    with pytest.raises(tfproto.DecodeError, match="has 0 values"):
        next(read_batches(stream([{"x": np.empty(0, int)}]), {"x": Fixed(int, nullable=True)}))


@pytest.mark.parametrize(
    "read",
    [
        infer,
        lambda file: read_arrow(file).read_all(),
        lambda file: list(read_batches(file)),
        lambda file: examples.parse(records.read(file)),
    ],
)
def test_feature_lists_are_not_left_out_of_every_feature(read):
    without = [{"id": 0}] * 40 + [b"\x12\x00"]
    read(stream(without))
    with pytest.raises(errors.UsageError, match="feature lists") as caught:
        read(stream(without + SEQUENCES))
    assert caught.value.index == 41


def test_the_context_alone_can_be_asked_for():
    assert read_arrow(stream(SEQUENCES), {"id": Fixed(int)}).read_all().to_pydict() == {"id": [1, 2, 3]}
    assert next(read_batches(stream(SEQUENCES), sequence_features={}))["context"]["id"].to_list() == [
        [1],
        [2],
        [3],
    ]


def test_partition_folders_are_columns(tmp_path):
    folders = ["year=2020/zip=007", "year=2021/zip=a%2Fb", "year=__HIVE_DEFAULT_PARTITION__/zip=1"]
    root = tmp_path / "run=1"
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        examples.write(root / folder / "part-00000.tfrecord", {"x": [number]})
    wanted = {"x": [0, 1, 2], "year": [2020, 2021, None], "zip": ["007", "a/b", "1"]}
    for paths in (root, [root], f"{root}/*/*/part-*"):
        assert read_arrow(paths, infer(paths)).read_all().to_pydict() == wanted
    assert read_arrow(root / "year=2020").read_all().to_pydict() == {"x": [[0]], "zip": [[b"007"]]}
    assert next(read_batches(root))["year"].to_list() == [[2020], [2021], []]
    assert next(read_batches(root, {"year": Fixed("text", default="")}))["year"].tolist() == [
        "2020",
        "2021",
        "",
    ]
    with pytest.raises(tfproto.DecodeError, match=r"'zip' holds string.*index 0, offset 0"):
        list(read_batches(root, {"zip": Fixed(int)}))
