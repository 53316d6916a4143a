"""How checkpoints are stored: the files of both versions, their tables and their slices."""
