"""Convert a sharded dataset of Examples to a folder of Parquet files, on a Dask cluster.

python examples/dask_records.py 'data/train-*' parquet/
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from dask.distributed import Client, LocalCluster

from tfproto.formats import examples, records

DTYPES = {pa.int64(): "int64", pa.float32(): "float32", pa.large_binary(): "string"}


def features_in(part: records.Part) -> dict[str, examples.Variable]:
    """Runs on a worker, which opens the file and reads only its own part."""
    types = {field.name: field.type.value_type for field in examples.read_arrow(part).schema}
    return {name: examples.Variable(DTYPES[each]) for name, each in types.items() if each in DTYPES}


def convert(part: records.Part, target: Path, features: dict[str, examples.Variable]) -> int:
    reader, count = examples.read_arrow(part, features, batch_size=8192), 0
    with pq.ParquetWriter(target, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
            count += len(batch)
    return count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", help="a folder of shards, or a pattern")
    parser.add_argument("folder", type=Path, help="a new folder, which every worker can write to")
    parser.add_argument("--part-size", type=int, default=128 << 20, help="in bytes")
    parser.add_argument(
        "--scheduler", help="the address of a cluster; by default two local processes are started"
    )
    args = parser.parse_args()

    parts = records.split(args.dataset, part_size=args.part_size)
    args.folder.mkdir(parents=True)
    targets = [args.folder.absolute() / f"part-{number:05d}.parquet" for number in range(len(parts))]
    with ExitStack() as stack:
        cluster = args.scheduler or stack.enter_context(
            LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        )
        client = stack.enter_context(Client(cluster))
        # A part may lack a feature that the others have, and all the Parquet files must have one schema.
        found = client.gather(client.map(features_in, parts))
        features = {name: feature for each in found for name, feature in each.items()}
        counts = client.gather(client.map(convert, parts, targets, features=features))
    print(f"{sum(counts)} records with {len(features)} features, in {len(parts)} files")
