"""Cut each small file at every offset, and flip each of its bytes. Run with -s to see the counts.

The result must be a tfproto error or the intact data. `blind` marks what a format cannot reveal, as
docs/damage.md lists it; even then no other exception may escape.
"""

import shutil
import warnings
from collections import Counter

import pytest

import tfproto
from tests import corpus
from tests.formats import describe
from tests.formats.snapshots.test_snapshots import flat
from tfproto.formats import checkpoints, events, examples, models, ops, records, snapshots, tensors

FLIPS = (0x01, 0x80, 0xFF)


def read_records(path):
    return list(records.read(path))


def index_records(path):
    return records.open(path)[:]


def salvage_records(path):
    errors = []
    found = list(records.read(path, on_error=errors.append))
    assert set(found) <= set(records.read(corpus.FIXTURES / "records/examples.tfrecord"))
    if errors:
        raise errors[0]
    return found


def read_columns(path):
    return [
        {name: column.to_list() for name, column in batch.items()}
        for batch in examples.read_batches(path, batch_size=1)
    ]


def read_scalars(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", events.IncompleteLogWarning)
        columns = events.scalars(path)
    if any(each.category is events.IncompleteLogWarning for each in caught):
        raise tfproto.TruncatedError("reported by a warning")
    return list(zip(*columns.values(), strict=True))


def read_checkpoint(path):
    return {name: describe.tensor(value) for name, value in checkpoints.open(path).load().items()}


def read_snapshot(path):
    return list(map(flat, snapshots.open(path)))


def read_stream(path):
    return list(tfproto.read_delimited(path, tfproto.OpDef))


def read_stream_batches(path):
    return [op for batch in tfproto.read_delimited_batches(path, tfproto.OpDef) for op in batch]


def read_tensor(path):
    return repr(tensors.to_numpy(tfproto.load(path, tfproto.TensorProto), max_size=1 << 20))


def read_model(path):
    model = models.open(path)
    return repr((model.signatures, model.constants(max_size=1 << 20), ops.check(model, SOME_OPS)))


SOME_OPS = ops.stripped_op_list(models.open(corpus.FIXTURES / "models/frozen.pb"))
BETWEEN = "a cut between records"
NO_CHECKSUM = "no checksum"

# The reader, what it is given, the files that are damaged within that, and what cannot be revealed.
SWEEPS = [
    *(
        (read, "records/examples.tfrecord", "", BETWEEN)
        for read in (read_records, index_records, salvage_records, read_columns)
    ),
    *(
        (read, f"records/examples.tfrecord.{end}", "", BETWEEN)
        for end in ("gz", "zz")
        for read in (read_records, salvage_records)
    ),
    *((read_scalars, f"events/{run}", "*", BETWEEN) for run in ("tf1", "tf2")),
    *(
        (read_checkpoint, f"checkpoints/{name}", "model*", None)
        for name in ("v1_sharded", "v2_sharded", "v2_dtypes")
    ),
    *(
        (read_snapshot, f"snapshots/save_{name}", "**/*.snapshot", None)
        for name in ("none", "gzip", "snappy")
    ),
    (read_snapshot, "snapshots/snapshot", "**/*.snapshot", BETWEEN),
    (read_snapshot, "snapshots/save_nested", "*.*", NO_CHECKSUM),
    *((read_snapshot, f"snapshots/legacy_{name}", "**/*.*", NO_CHECKSUM) for name in ("none", "snappy")),
    *((read, "streams/OpDef.bin", "", NO_CHECKSUM) for read in (read_stream, read_stream_batches)),
    *(
        (read_tensor, f"{name}.pb", "", NO_CHECKSUM)
        for name in (
            "tensors/string_content",
            "tensors/float32_repeat",
            "variants/optional_nested",
            "variants/ragged",
        )
    ),
    *((read_model, f"models/frozen.{end}", "", NO_CHECKSUM) for end in ("pb", "pbtxt")),
]


def damaged(data):
    for size in range(len(data)):
        yield "cut", size, data[:size]
    for position, byte in enumerate(data):
        for mask in FLIPS:
            yield "flip", position, data[:position] + bytes([byte ^ mask]) + data[position + 1 :]


def is_within(part, whole):
    remaining = iter(whole)
    return all(item in remaining for item in part)


@pytest.mark.parametrize(
    ("read", "name", "pattern", "blind"), SWEEPS, ids=[f"{each[0].__name__}-{each[1]}" for each in SWEEPS]
)
def test_damage_is_an_error_or_changes_nothing(tmp_path, read, name, pattern, blind):
    source = corpus.FIXTURES / name
    path = (shutil.copytree if pattern else shutil.copyfile)(source, tmp_path / source.name)
    intact, counts = read(path), Counter()
    for file in sorted(path.glob(pattern)) if pattern else [path]:
        original = file.read_bytes()
        with open(file, "r+b", 0) as stream:
            for how, position, data in [*damaged(original), (None, 0, original)]:
                stream.seek(0)
                stream.truncate(stream.write(data))
                if how is None:
                    break
                try:
                    found = read(path)
                except tfproto.Error:
                    counts["error"] += 1
                    continue
                counts["intact" if found == intact else "unrevealed"] += 1
                excused = blind == NO_CHECKSUM or (
                    blind == BETWEEN and how == "cut" and is_within(found, intact)
                )
                assert found == intact or excused, (file.name, how, position)
    assert counts["error"]
    if blind == BETWEEN:  # No more than one for each record boundary.
        assert counts["unrevealed"] <= 5
    print(f"\nsweep {read.__name__} {name} ({blind}): {dict(counts)}")
