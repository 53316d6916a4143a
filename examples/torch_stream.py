"""Train from gzip shards, which have no random access, as a stream through PyTorch's DataLoader.

python examples/torch_stream.py 'data/train-*' --rank 0 --world-size 2 --epochs 3

The Examples have an int64 `id` and a list of int64 `tokens`. The model learns the number of tokens.
"""

import argparse
import math
import random
from collections.abc import Iterator
from itertools import cycle, islice

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tfproto.formats import examples, records

FEATURES = {"id": examples.Fixed("int64"), "tokens": examples.Variable("int64")}
BUCKETS = 1024


def shuffled(items: Iterator[bytes], size: int, generator: random.Random) -> Iterator[bytes]:
    """Mix a stream, holding no more than `size` of its items."""
    held = list(islice(items, size))
    for item in items:
        place = generator.randrange(size)
        yield held[place]
        held[place] = item
    generator.shuffle(held)
    yield from held


class Stream(IterableDataset):
    """One rank's batches. Call `set_epoch` before each pass, as for PyTorch's DistributedSampler.

    Each epoch lays the shards end to end in a new order, and gives every rank an equally long stretch of their
    records. A rank with fewer batches would leave the others waiting for its gradients.
    """

    def __init__(
        self, dataset: str, batch_size: int, epoch: int = 0, rank: int = 0, world_size: int = 1
    ) -> None:
        # A compressed file does not say how many records it has. Store these counts if the dataset is large.
        self.shards = [(shard, sum(1 for _ in records.read(shard))) for shard in records.split(dataset)]
        self.share = math.ceil(sum(count for _, count in self.shards) / world_size)
        self.batch_size = batch_size
        self.epoch = epoch
        self.rank = rank

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.share / self.batch_size)

    def stretch(self, start: int, stop: int) -> Iterator[bytes]:
        """Yield a range of this epoch's records. If the ranks do not divide them evenly, the first few recur."""
        shards = random.Random(self.epoch).sample(self.shards, len(self.shards))
        for shard, count in cycle(shards):
            if stop <= max(start, 0):
                return
            if start < count:
                yield from islice(records.read(shard), max(start, 0), stop)
            start, stop = start - count, stop - count

    def __iter__(self) -> Iterator[dict]:
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        # Workers take whole batches, so that only the rank's last batch is short.
        per_worker = math.ceil(len(self) / workers) * self.batch_size
        start = self.rank * self.share + number * per_worker
        stop = min(start + per_worker, (self.rank + 1) * self.share)
        stream = shuffled(self.stretch(start, stop), 10_000, random.Random(f"{self.epoch} {start}"))
        while serialized := list(islice(stream, self.batch_size)):
            batch = examples.parse(serialized, FEATURES)
            yield {"id": batch["id"], "tokens": batch["tokens"].values, "offsets": batch["tokens"].splits[0]}


def train(dataset: str, batch_size: int, epochs: int, rank: int = 0, world_size: int = 1) -> None:
    torch.manual_seed(0)
    model = torch.nn.EmbeddingBag(BUCKETS, 1, mode="sum", include_last_offset=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    stream = Stream(dataset, batch_size, rank=rank, world_size=world_size)
    loader = DataLoader(stream, batch_size=None, num_workers=2)
    for epoch in range(epochs):
        stream.set_epoch(epoch)
        ids, steps, total = set(), 0, 0.0
        for batch in loader:
            errors = model(batch["tokens"] % BUCKETS, batch["offsets"])[:, 0] - batch["offsets"].diff()
            optimizer.zero_grad()
            (loss := errors.square().sum()).backward()
            optimizer.step()
            ids.update(batch["id"].tolist())
            steps += 1
            total += loss.item()
        print(f"epoch {epoch}: {len(ids)} examples in {steps} batches, loss {total:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of shards, or a pattern")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=1)
    train(**vars(parser.parse_args()))
