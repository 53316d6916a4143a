"""What every table has in common, whether it is kept as Examples or as Parquet."""
