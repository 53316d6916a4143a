"""The TFRecord container: checksums, compression and the scanner."""
