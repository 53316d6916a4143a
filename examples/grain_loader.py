"""Feed Grain from TFRecord files: shuffled, sharded by rank, and resumable in mid-epoch.

python examples/grain_loader.py 'data/train-*' state.json --rank 0 --world-size 2 --epochs 3 --steps 100

The Examples have an int64 `id` and a list of int64 `tokens`. Run it again to go on from where it stopped.
"""

import argparse
import json
import math
from functools import partial
from itertools import islice
from pathlib import Path

import grain
from absl import flags

from tfproto.formats import examples, records

FEATURES = {"id": examples.Fixed("int64"), "tokens": examples.Variable("int64")}


def batches(
    dataset: str, rank: int, world_size: int, batch_size: int, epochs: int = 1, done: int = 0
) -> grain.IterDataset:
    """Return one rank's batches after the first `done`, in a new order for each epoch."""
    source = grain.MapDataset.source(records.open(dataset))
    # The ranks must take equally many steps, so a few records are repeated if they do not divide evenly.
    padded_length = math.ceil(len(source) / world_size) * world_size
    parse = partial(examples.parse, features=FEATURES)
    each_epoch = []
    for epoch in range(epochs):
        share = source.shuffle(seed=epoch).repeat(world_size)[rank:padded_length:world_size]
        each_epoch.append(share.batch(batch_size, batch_fn=parse))
    parsed = grain.MapDataset.concatenate(each_epoch)[done:]
    stream = parsed.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=4))
    # Batches come back by pipe. Shared memory would leak those under way when a run stops in mid-epoch.
    stream = grain.experimental.WithOptionsIterDataset(
        stream, grain.experimental.DatasetOptions(min_shm_size=1 << 30)
    )
    return stream.mp_prefetch(grain.MultiprocessingOptions(num_workers=2))


def main() -> None:
    """Grain frees threads and shared memory with its objects, so none may be a global that outlives it."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of uncompressed shards, or a pattern")
    parser.add_argument("state", type=Path, help="the file that keeps this rank's place")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--world-size", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=1, help="the epochs in all, with those already done")
    parser.add_argument("--steps", type=int, help="stop after this many batches")
    args = parser.parse_args()
    flags.FLAGS.mark_as_parsed()  # Grain has flags of its own, which it reads only once they count as parsed.

    # The order follows from the seeds, so the number of batches done is all that resuming needs.
    done = json.loads(args.state.read_text())["batches"] if args.state.exists() else 0
    iterator = iter(batches(args.dataset, args.rank, args.world_size, args.batch_size, args.epochs, done))
    for batch in islice(iterator, args.steps):
        print(batch["id"].tolist())  # A training step goes here.
        done += 1
    args.state.write_text(json.dumps({"batches": done}))
    iterator.close()


if __name__ == "__main__":
    main()
