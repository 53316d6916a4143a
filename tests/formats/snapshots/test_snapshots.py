import collections
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tests import corpus, digests
from tests.formats.records.test_records import snappy
from tfproto.formats import records, snapshots
from tfproto.formats.snapshots import Sparse, Spec
from tfproto.formats.tensors import Ragged, from_numpy

FIXTURES = corpus.FIXTURES / "snapshots"
Pair = collections.namedtuple("Pair", "z a")


def flat(value):
    if isinstance(value, (dict, tuple)):
        items = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        return [leaf for item in items for leaf in flat(item)]
    if isinstance(value, Sparse):
        return [{"sparse": list(map(digests.digest, (value.indices, value.values, value.dense_shape)))}]
    return [
        digests.ragged(value.splits, value.values) if isinstance(value, Ragged) else digests.digest(value)
    ]


def spelled(spec):
    if isinstance(spec, dict):
        return {key: spelled(item) for key, item in spec.items()}
    return list(map(spelled, spec)) if isinstance(spec, tuple) else str(spec)


def in_shard_order(expected):
    return [expected["elements"][i] for i in expected.get("shard_order", range(len(expected["elements"])))]


@corpus.each("snapshots")
def test_snapshots_read_as_tensorflow_reads_them(path, expected):
    snapshot = snapshots.open(path)
    assert snapshot.metadata.version == expected["version"]
    assert list(map(flat, snapshot)) == in_shard_order(expected)
    assert [
        flat(each) for shard in pickle.loads(pickle.dumps(snapshot.shards)) for each in shard
    ] == in_shard_order(expected)
    if expected.get("api") == "save":
        assert spelled(snapshot.spec) == expected["structure"]


def test_elements_keep_their_structure():
    snapshot = snapshots.open(FIXTURES / "save_nested")
    assert spelled(snapshot.spec) == {"a": "sparse int64[2,2]", "z": ["string[]", "ragged int64[2,?]"]}
    last = list(snapshot)[-1]
    assert (last["a"].values.tolist(), last["z"][0].item(), last["z"][1].to_list()) == (
        [2],
        b"2",
        [[0, 1], [0]],
    )
    assert type(next(iter(snapshots.open(FIXTURES / "snapshot")))) is tuple


@pytest.mark.live
@pytest.mark.parametrize("compression", [None, "GZIP", "ZLIB", "SNAPPY"])
def test_tensorflow_loads_what_we_save(tf, tmp_path, compression):
    def element(i):
        return {
            "pair": Pair("é" * i, np.zeros((i, 2), "f2")),
            "r": Ragged([[0, i, i]], np.arange(i)),
            "s": Sparse([[i]], [0.5], [9]),
            "none": None,
        }

    assert snapshots.save(tmp_path, map(element, range(3)), compression=compression) == 3
    dataset = tf.data.Dataset.load(str(tmp_path), compression=compression)
    assert dataset.element_spec["pair"].a == tf.TensorSpec([None, 2], tf.float16)
    assert len(dataset) == 3
    for i, loaded in enumerate(dataset):
        assert (loaded["pair"].z.numpy().decode(), loaded["pair"].a.shape, loaded["none"]) == (
            "é" * i,
            (i, 2),
            None,
        )
        assert loaded["r"].to_list() == [list(range(i)), []]
        assert tf.sparse.to_dense(loaded["s"]).numpy().tolist() == [0.5 * (n == i) for n in range(9)]
    dataset.save(str(tmp_path / "again"))
    ours = pickle.loads(pickle.dumps(list(snapshots.open(tmp_path / "again"))))
    assert (ours[1]["pair"].z, ours[1]["none"], ours[2]["r"].to_list()) == ("é".encode(), None, [[0, 1], []])


@pytest.mark.live
def test_empty_datasets_both_ways(tf, tmp_path):
    snapshots.save(tmp_path / "ours", [], spec=Spec("int32", ()))
    assert list(tf.data.Dataset.load(str(tmp_path / "ours"))) == []
    tf.data.Dataset.range(0).save(str(tmp_path / "saved"))
    list(tf.data.Dataset.range(0).snapshot(str(tmp_path / "cached")))
    assert list(snapshots.open(tmp_path / "saved")) == list(snapshots.open(tmp_path / "cached")) == []


@pytest.mark.live
@pytest.mark.parametrize("batch", [False, True])
def test_a_dataset_of_datasets_is_refused_as_tensorflow_refuses_it(tf, tmp_path, batch):
    windows = tf.data.Dataset.range(4).window(2)
    (windows.batch(2) if batch else windows).save(str(tmp_path))
    with pytest.raises(tf.errors.DataLossError):
        list(tf.data.Dataset.load(str(tmp_path)))
    with pytest.raises(tfproto.DecodeError, match="holds a dataset"):
        list(snapshots.open(tmp_path))


@pytest.mark.live
def test_the_index_that_snapshot_prepends_comes_first(tf, tmp_path):
    list(tf.data.Dataset.range(10, 15).snapshot(str(tmp_path)))
    assert sorted((int(index), int(value)) for index, value in snapshots.open(tmp_path)) == list(
        enumerate(range(10, 15))
    )


@pytest.mark.parametrize("wrap", [bytes, lambda data: snappy(data, 20)])
def test_version_0(tmp_path, wrap):
    frame = tfproto.SnapshotRecord(tensor=[from_numpy(7), from_numpy("a")]).to_bytes()
    (tmp_path / "ab").mkdir()
    (tmp_path / "ab/00000000.snapshot").write_bytes(wrap((len(frame).to_bytes(8, "little") + frame) * 2))
    metadata = tfproto.SnapshotMetadataRecord(run_id="ab", finalized=True).to_bytes()
    (tmp_path / "snapshot.metadata").write_bytes(len(metadata).to_bytes(8, "little") + metadata)
    assert list(snapshots.open(tmp_path)) == [(7, b"a")] * 2


def test_shapes_that_change_between_elements_of_one_size(tmp_path):
    elements = [np.arange(6).reshape(shape) for shape in [(2, 3), (2, 3), (3, 2), (6,), (2, 3)]]
    snapshots.save(tmp_path, elements)
    assert snapshots.open(tmp_path).spec == Spec("int64", None)
    assert [each.tolist() for each in snapshots.open(tmp_path)] == [each.tolist() for each in elements]


def edit_metadata(folder, **fields):
    builder = tfproto.load(folder / "snapshot.metadata", tfproto.SnapshotMetadataRecord).to_builder()
    for name, value in fields.items():
        builder.set_field(name, value)
    tfproto.save(builder, folder / "snapshot.metadata")


@pytest.mark.parametrize(
    ("damage", "error", "words"),
    [
        (
            lambda folder, file: edit_metadata(folder, finalized=False),
            tfproto.TruncatedError,
            "not finalized",
        ),
        (lambda folder, file: edit_metadata(folder, version=3), tfproto.UnsupportedError, "version 3"),
        (lambda folder, file: edit_metadata(folder, run_id="../x"), tfproto.DecodeError, "run id"),
        (lambda folder, file: edit_metadata(folder, dtype=[1]), tfproto.DecodeError, "dtypes"),
        (
            lambda folder, file: shutil.rmtree(file.parent),
            tfproto.TruncatedError,
            "incomplete: it has 2 of its 3",
        ),
        (
            lambda folder, file: shutil.rmtree(file.parent.parent),
            tfproto.TruncatedError,
            "incomplete.*run folder",
        ),
        (
            lambda folder, file: file.rename(file.with_name("00000001.snapshot")),
            tfproto.TruncatedError,
            "00000000.snapshot is missing",
        ),
        (
            lambda folder, file: records.write(file, records.open(file)[:-1]),
            tfproto.TruncatedError,
            "2 of 3 components",
        ),
        (
            lambda folder, file: (folder / "snapshot.metadata").write_text('element_spec: "x"\n'),
            tfproto.UnsupportedError,
            "distributed",
        ),
        (lambda folder, file: (folder / "snapshot.metadata").unlink(), FileNotFoundError, "incomplete"),
    ],
)
def test_an_unfinished_or_incomplete_snapshot_says_so(tmp_path, damage, error, words):
    folder = shutil.copytree(FIXTURES / "save_nested", tmp_path / "copy")
    damage(folder, max(folder.rglob("*.snapshot")))
    with pytest.raises(error, match=words):
        list(snapshots.open(folder))


def test_several_snapshots_in_a_folder_are_listed():
    with pytest.raises(ValueError, match="save_gzip, save_nested"):
        snapshots.open(FIXTURES)


@pytest.mark.parametrize(
    "elements", [[1, 1.5], [(1, 2), (1,)], [{"a": 1}, {"b": 1}], [], [{1: 1}], [None, 1]]
)
def test_inconsistent_elements_leave_the_old_dataset(tmp_path, elements):
    snapshots.save(tmp_path, ["old"])
    before = sorted(os.listdir(tmp_path))
    with pytest.raises((ValueError, TypeError), match=r"element|spec"):
        snapshots.save(tmp_path, elements)
    assert sorted(os.listdir(tmp_path)) == before
    assert list(snapshots.open(tmp_path)) == [b"old"]


@pytest.mark.live
@pytest.mark.parametrize("batchings", [1, 2])
def test_batched_ragged_and_sparse_components(tf, tmp_path, batchings):
    rows = tf.ragged.constant([[[1], []], [[2, 3]], [], [[4]]])
    dataset = tf.data.Dataset.from_tensor_slices((rows, rows.merge_dims(1, 2), rows.to_sparse()))
    for _ in range(batchings):
        dataset = dataset.batch(2)
    dataset.save(str(tmp_path))
    for ours, theirs in zip(snapshots.open(tmp_path), tf.data.Dataset.load(str(tmp_path)), strict=True):
        assert [each.to_list() for each in ours[:2]] == [each.to_list() for each in theirs[:2]]
        assert flat(ours[2]) == flat(Sparse(theirs[2].indices, theirs[2].values, theirs[2].dense_shape))


def test_a_given_spec_casts_and_is_held_to(tmp_path):
    snapshots.save(tmp_path, [[1, 2]], spec=Spec("float32", (None,)))
    assert snapshots.open(tmp_path).spec == Spec("float32", (None,))
    with pytest.raises(ValueError, match=r"spec has float32\[3\]"):
        snapshots.save(tmp_path, [[1, 2]], spec=Spec("float32", (3,)))


@given(st.lists(st.tuples(st.integers(0, 3), st.binary(max_size=3), st.booleans()), min_size=1, max_size=20))
def test_elements_of_equal_size_keep_their_own_shapes_and_values(rows):
    shapes = [(2, 3), (3, 2), (6,), (1,)]
    elements = [
        (np.full(shapes[shape], number, "i2"), np.array(text, object), np.array(flag))
        for number, (shape, text, flag) in enumerate(rows)
    ]
    folder = f"memory://{os.urandom(8).hex()}"
    snapshots.save(folder, elements)
    assert repr(list(snapshots.open(folder))) == repr(elements)


@given(st.lists(st.tuples(st.text(max_size=2), st.integers(0, 2), st.floats()), min_size=1, max_size=12))
def test_each_record_is_the_tensor_of_its_component(rows):
    elements = [(text, np.full((size, 2), size, ">i2").T, number) for text, size, number in rows]
    folder = f"memory://{os.urandom(8).hex()}"
    snapshots.save(folder, elements)
    stored = list(records.read(snapshots.open(folder).shards[0].files))
    assert stored == [from_numpy(value).to_bytes() for element in elements for value in element]


def test_a_dict_or_a_table_is_refused_and_its_rows_are_saved(tmp_path):
    import pandas
    import polars
    import pyarrow

    columns = {"x": [1, 2], "y": ["a", "b"]}
    remedies = [
        (
            columns,
            lambda table: (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)),
        ),
        (pandas.DataFrame(columns), lambda table: table.to_dict("records")),
        (polars.DataFrame(columns), lambda table: table.to_dicts()),
        (pyarrow.table(columns), lambda table: table.to_pylist()),
    ]
    for number, (table, rows_of) in enumerate(remedies):
        folder = tmp_path / str(number)
        with pytest.raises(TypeError, match="elements cannot be"):
            snapshots.save(folder, table)
        assert not folder.exists()
        snapshots.save(folder, rows_of(table))
        assert list(snapshots.open(folder)) == [{"x": 1, "y": b"a"}, {"x": 2, "y": b"b"}]


@pytest.mark.parametrize("name", ["train.tfrecord", "train.npz", "train.gz"])
def test_another_formats_name_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="the name means"):
        snapshots.save(tmp_path / name, [1])
    assert not os.listdir(tmp_path)
