"""The TFRecord container: checksums, compression, the scanner, read-ahead and sets of shards."""
