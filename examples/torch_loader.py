"""Feed PyTorch's DataLoader from TFRecord files: shuffled, sharded by rank, and resumable in mid-epoch.

python examples/torch_loader.py 'data/train-*' --rank 0 --world-size 2 --epochs 3

The Examples have an int64 `id` and a list of int64 `tokens`.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from tfproto.formats import examples, records

FEATURES = {"id": examples.Fixed("int64"), "tokens": examples.Variable("int64")}


def collate(serialized: list[bytes]) -> dict[str, torch.Tensor]:
    """Runs in a worker, which parses a whole batch in one call."""
    batch = examples.parse(serialized, FEATURES)
    tokens = batch["tokens"]
    # EmbeddingBag takes the tokens flat, with the offset of each row.
    arrays = {"id": batch["id"], "tokens": tokens.values, "offsets": tokens.splits[0]}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


class Batches:
    """The positions of one rank's records, a batch at a time. Each pass is the next epoch, in a new order."""

    def __init__(self, sampler: DistributedSampler, batch_size: int, epoch: int, start: int) -> None:
        self.sampler = sampler
        self.batches = BatchSampler(sampler, batch_size, drop_last=False)
        self.epoch = epoch
        self.start = start

    def __len__(self) -> int:
        return len(self.batches) - self.start

    def __iter__(self) -> Iterator[list[int]]:
        self.sampler.set_epoch(self.epoch)
        start = self.start
        self.epoch, self.start = self.epoch + 1, 0
        # The order follows from the seed and the epoch, so resuming skips positions and reads no record twice.
        yield from islice(self.batches, start, None)


def loader(dataset: str, rank: int, world_size: int, batch_size: int, epoch: int, start: int) -> DataLoader:
    """Return one rank's loader. Its first pass is the rest of `epoch`, from batch number `start` on."""
    source = records.open(dataset)
    # The ranks must take equally many steps, so the sampler repeats a few records if they do not divide evenly.
    sampler = DistributedSampler(source, num_replicas=world_size, rank=rank, shuffle=True, seed=0)
    batches = Batches(sampler, batch_size, epoch, start)
    return DataLoader(source, batch_sampler=batches, collate_fn=collate, num_workers=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of uncompressed shards, or a pattern")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=1, help="how many epochs to run")
    parser.add_argument("--epoch", type=int, default=0, help="the epoch to start in")
    parser.add_argument(
        "--start", type=int, default=0, help="the number of batches already done in this epoch"
    )
    args = parser.parse_args()
    batches = loader(args.dataset, args.rank, args.world_size, args.batch_size, args.epoch, args.start)
    for _ in range(args.epochs):
        for batch in batches:
            print(batch["id"].tolist())  # A training step goes here.
