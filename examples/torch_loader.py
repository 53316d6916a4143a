"""Feed PyTorch's DataLoader from TFRecord files: shuffled, sharded by rank, and resumable in mid-epoch.

python examples/torch_loader.py 'data/train-*' --rank 0 --world-size 2 --start 100

The Examples have an int64 `id` and a list of int64 `tokens`.
"""

import argparse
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


def loader(dataset: str, rank: int, world_size: int, batch_size: int, epoch: int, start: int) -> DataLoader:
    """Return one rank's batches for an epoch, from batch number `start` on."""
    source = records.open(dataset)
    # The ranks must take equally many steps, so the sampler repeats a few records if they do not divide evenly.
    sampler = DistributedSampler(source, num_replicas=world_size, rank=rank, shuffle=True, seed=0)
    sampler.set_epoch(epoch)
    # The order follows from the seed and the epoch, so resuming skips positions and reads no record twice.
    batches = islice(BatchSampler(sampler, batch_size, drop_last=False), start, None)
    return DataLoader(source, batch_sampler=batches, collate_fn=collate, num_workers=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of uncompressed shards, or a pattern")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epoch", type=int, default=0)
    parser.add_argument(
        "--start", type=int, default=0, help="the number of batches already done in this epoch"
    )
    for batch in loader(**vars(parser.parse_args())):
        print(batch["id"].tolist())  # A training step goes here.
