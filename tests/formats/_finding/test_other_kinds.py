"""A reader that is given a sound file of another kind says what it is, and which call opens it."""

import pytest

import tfproto
from tests.corpus import FIXTURES
from tfproto.formats import checkpoints, events, examples, files, models, records, snapshots, tfds

READERS = {
    "records.read": lambda path: list(records.read(path)),
    "records.open": records.open,
    "checkpoints.open": checkpoints.open,
    "models.open": models.open,
    "events.scalars": events.scalars,
    "snapshots.open": snapshots.open,
    "tfds.open": lambda path: tfds.open(path, "train"),
}
# Each path, the call that the error is to name, and the other readers that can read it too.
PATHS = [
    ("checkpoints/v2_sharded", "checkpoints.open", []),
    ("checkpoints/v2_sharded/model", "checkpoints.open", []),
    ("checkpoints/v2_sharded/model.index", "checkpoints.open", []),
    ("models/frozen.pb", "models.open", []),
    ("models/frozen.pbtxt", "models.open", []),
    ("models/tf2", "models.open", ["checkpoints.open"]),
    ("records/examples.tfrecord", "records.read", ["records.open"]),
    ("events/tf2", "events.scalars", ["records.read", "records.open"]),
    ("snapshots/save_none", "snapshots.open", []),
    ("tfds/photos/1.0.0", "tfds.open", ["records.read", "records.open"]),
]


@pytest.mark.parametrize(("path", "call", "others"), PATHS)
def test_every_other_reader_names_the_right_call(path, call, others):
    for name in READERS.keys() - {call, *others}:
        with pytest.raises((tfproto.Error, FileNotFoundError), match=f"open it with {call}"):
            READERS[name](FIXTURES / path)


@pytest.mark.parametrize("name", ["a.safetensors", "a.npz", "a.parquet"])
def test_files_for_exchange_are_named_too(name):
    examples.write("rows", {"x": [1]})
    files.convert("rows" if name == "a.parquet" else checkpoints.save("model", {"x": [1]}), name)
    for read in READERS.values():
        with pytest.raises((tfproto.Error, FileNotFoundError), match=r"open it with files\."):
            read(name)


def test_a_damaged_file_of_the_readers_own_kind_is_still_damaged(tmp_path):
    records.write("a", [b"record"])
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1])
    with pytest.raises(tfproto.TruncatedError):
        list(records.read("a"))
