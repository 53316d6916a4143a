"""Count the Examples in TFRecord files, and sum a numeric feature, on a Dask cluster.

python examples/dask_records.py 'data/*.tfrecord' label
"""

import argparse

from dask.distributed import Client, LocalCluster

from tfproto.formats import examples, records


def summarise(part: records.Part, feature: str, dtype: str) -> tuple[int, float]:
    """Runs on a worker, which opens the file and reads only its own part."""
    count, total = 0, 0
    for batch in examples.read_batches(part, {feature: examples.Variable(dtype)}):
        count += len(batch[feature])
        total += batch[feature].values.sum().item()
    return count, total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern")
    parser.add_argument("feature")
    parser.add_argument("--dtype", default="int64", choices=["int64", "float32"])
    parser.add_argument("--part-size", type=int, default=128 << 20, help="in bytes")
    parser.add_argument(
        "--scheduler", help="the address of a cluster; by default two local processes are started"
    )
    args = parser.parse_args()

    parts = records.split(args.pattern, part_size=args.part_size)
    cluster = args.scheduler or LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with Client(cluster) as client:
        results = client.gather(client.map(summarise, parts, feature=args.feature, dtype=args.dtype))
    if not args.scheduler:
        cluster.close()
    counts, totals = zip(*results, strict=True)
    print(f"{sum(counts)} records in {len(parts)} parts; the sum of {args.feature!r} is {sum(totals)}")
