"""Read records from shards and streams, for every format that is kept in TFRecord files."""
