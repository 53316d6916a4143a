"""Which files a path means: listing, patterns, shard names, partitions and recognition."""
