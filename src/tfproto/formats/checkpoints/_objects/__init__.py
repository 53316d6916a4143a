"""What a checkpoint's tensors mean: its object graph, what its model restores, and which are weights."""
