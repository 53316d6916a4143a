"""tfproto beside its peers, in one run: `python -m benchmarks [GROUP ...]`."""
