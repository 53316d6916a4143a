"""Train from gzip shards, which have no random access, as a stream through PyTorch's DataLoader.

python examples/torch_stream.py 'data/train-*' --epochs 3

The Examples have an int64 `id` and a list of int64 `tokens`. The model learns the number of tokens.
"""

import argparse
import random
from collections.abc import Iterator
from itertools import islice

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
    """One epoch's batches. Each worker reads shards of its own, so there should be more shards than workers."""

    def __init__(self, dataset: str, batch_size: int, epoch: int) -> None:
        self.shards, self.batch_size, self.epoch = records.split(dataset), batch_size, epoch
        random.Random(epoch).shuffle(self.shards)

    def __iter__(self) -> Iterator[dict]:
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        generator = random.Random(self.epoch * workers + number)
        stream = shuffled(records.read(self.shards[number::workers]), 10_000, generator)
        while serialized := list(islice(stream, self.batch_size)):
            batch = examples.parse(serialized, FEATURES)
            yield {"id": batch["id"], "tokens": batch["tokens"].values, "offsets": batch["tokens"].splits[0]}


def train(dataset: str, batch_size: int, epochs: int) -> None:
    torch.manual_seed(0)
    model = torch.nn.EmbeddingBag(BUCKETS, 1, mode="sum", include_last_offset=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for epoch in range(epochs):
        ids, total = set(), 0.0
        for batch in DataLoader(Stream(dataset, batch_size, epoch), batch_size=None, num_workers=2):
            errors = model(batch["tokens"] % BUCKETS, batch["offsets"])[:, 0] - batch["offsets"].diff()
            optimizer.zero_grad()
            (loss := errors.square().sum()).backward()
            optimizer.step()
            ids.update(batch["id"].tolist())
            total += loss.item()
        print(f"epoch {epoch}: {len(ids)} examples, loss {total:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of shards, or a pattern")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=1)
    train(**vars(parser.parse_args()))
