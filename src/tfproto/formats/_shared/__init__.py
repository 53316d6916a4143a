"""What several formats need: dtypes, shapes, raw elements, checksums, compression and the record scanner."""
