"""Saving and editing checkpoints, so that TensorFlow still restores them."""
