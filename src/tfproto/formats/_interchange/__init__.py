"""Formats of other tools that `convert` reads and writes: safetensors, npz and Parquet."""
