"""The programs in examples/ that feed Dask, PyTorch and Grain."""

import json

import pyarrow.parquet as pq
import pytest

from tests.corpus import FIXTURES, ROOT
from tests.programs import run
from tfproto.formats import examples

pytestmark = pytest.mark.live

COUNT = 60


@pytest.fixture
def dataset(tmp_path):
    ids = range(COUNT)
    columns = {"id": ids, "tokens": [[n] * (n % 3) for n in ids], "rare": [None] * (COUNT - 1) + ["x"]}
    examples.write(tmp_path / "train", columns, shards=3)
    return f"{tmp_path}/train-*"


def check_epoch(first, second):
    """Two ranks' batches of ids must hold each record once, in a new order."""
    ids = [each for batch in first + second for each in batch]
    assert sorted(ids) == list(range(COUNT))
    assert [len(batch) for batch in first] == [len(batch) for batch in second] == [8, 8, 8, 6]
    assert len({each % 3 for each in first[0]}) > 1  # In stored order they would all be from one shard.


def test_dask_converts_shards_to_parquet_of_one_schema(dataset, tmp_path):
    run(ROOT / "examples/dask_records.py", dataset, tmp_path / "out")
    files = sorted((tmp_path / "out").iterdir())
    assert len(files) == 3
    assert len({pq.read_schema(file) for file in files}) == 1
    assert sorted(pq.read_table(tmp_path / "out").to_pylist(), key=lambda row: row["id"]) == [
        {"id": [n], "tokens": [n] * (n % 3), "rare": [b"x"] if n == COUNT - 1 else None} for n in range(COUNT)
    ]


def test_pytorch_is_shuffled_sharded_and_resumed(dataset):
    program = """
import sys
from torch_loader import loader
for rank, epoch, start in [(0, 0, 0), (1, 0, 0), (0, 0, 3), (0, 1, 0)]:
    batches = list(loader(sys.argv[1], rank, 2, 8, epoch, start))
    print([batch["id"].tolist() for batch in batches])
    assert all(batch["offsets"].diff().equal(batch["id"] % 3) for batch in batches)
"""
    program = f"import sys; sys.path.append({str(ROOT / 'examples')!r})" + program
    first, second, resumed, next_epoch = map(json.loads, run("-c", program, dataset).stdout.splitlines())
    check_epoch(first, second)
    assert resumed == first[3:] and next_epoch != first
    options = ["--world-size=2", "--batch-size=8", "--start=3"]
    printed = run(ROOT / "examples/torch_loader.py", dataset, *options, "--epochs=2").stdout
    assert list(map(json.loads, printed.splitlines())) == [first[3], *next_epoch]


def test_grain_is_shuffled_sharded_and_resumed(dataset, tmp_path):
    def batches(rank, *options):
        state, options = (
            tmp_path / f"{rank}.json",
            [f"--rank={rank}", "--world-size=2", "--batch-size=8", *options],
        )
        result = run(ROOT / "examples/grain_loader.py", dataset, state, *options)
        assert not result.stderr
        return list(map(json.loads, result.stdout.splitlines()))

    before, after = batches(0, "--steps=3"), batches(0)
    assert len(before) == 3
    other = batches(1, "--epochs=2")
    check_epoch(before + after, other[:4])
    second_epoch = batches(0, "--epochs=2")
    check_epoch(second_epoch, other[4:])
    assert second_epoch != before + after


def test_every_rank_streams_equally_many_batches_from_uneven_shards(tmp_path):
    for number, ids in enumerate([range(3), range(3, 3), range(3, 50)]):
        columns = {"id": ids, "tokens": [[1]] * len(ids)}
        examples.write(tmp_path / f"train-0000{number}-of-00003", columns, compression="GZIP")
    program = f"""
import sys
sys.path.append({str(ROOT / "examples")!r})
from torch_stream import DataLoader, Stream
for epoch in range(2):
    for rank in range(4):
        loader = DataLoader(Stream(sys.argv[1], 4, epoch, rank, 4), batch_size=None, num_workers=rank % 3)
        print([batch["id"].tolist() for batch in loader])
"""
    printed = list(map(json.loads, run("-c", program, tmp_path).stdout.splitlines()))
    for ranks in (printed[:4], printed[4:]):
        assert [sorted(map(len, batches)) for batches in ranks] == [[1, 4, 4, 4]] * 4
        assert {each for batches in ranks for batch in batches for each in batch} == set(range(50))
    assert printed[:4] != printed[4:]


def test_gzip_shards_are_streamed_whole_and_train_a_model(tmp_path):
    columns = {"id": range(COUNT), "tokens": [[n % 5] * (1 + n % 3) for n in range(COUNT)]}
    examples.write(tmp_path / "train", columns, shards=3, compression="GZIP")
    lines = run(
        ROOT / "examples/torch_stream.py", tmp_path, "--epochs=4", "--batch-size=8"
    ).stdout.splitlines()
    assert [line.split()[2] for line in lines] == [str(COUNT)] * 4
    assert float(lines[-1].split()[-1]) < float(lines[0].split()[-1]) / 2


def test_episodes_give_windows_of_consecutive_steps():
    options = [FIXTURES / "tfds/episodes", "--window=3", "--batch-size=2"]
    batches = list(map(json.loads, run(ROOT / "examples/rlds_loader.py", *options).stdout.splitlines()))
    assert all(shape[1:] == [3, 4, 6, 3] for shape, _ in batches)
    # Episode n has n steps, and the action of its step t is [n, t].
    windows = sorted(window for _, actions in batches for window in actions)
    assert [window[0][0] for window in windows] == [1, 2, 3, 4, 5]
    for window in windows:
        length, start = window[0]
        assert window == [[length, min(start + t, length - 1)] for t in range(3)]
