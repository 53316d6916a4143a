"""Convert a sharded dataset of Examples to a folder of Parquet files, on a Dask cluster.

python examples/dask_records.py 'data/train-*' parquet/ [SCHEDULER_ADDRESS]
"""

import sys

from dask.distributed import Client

from tfproto.formats import examples

if __name__ == "__main__":
    dataset, folder, *scheduler = sys.argv[1:]
    # Without an address, Dask starts workers on this machine.
    with Client(*scheduler) if scheduler else Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        examples.read_dask(dataset).to_parquet(folder, write_index=False)
