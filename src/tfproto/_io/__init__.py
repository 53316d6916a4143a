"""Streams and storage. Nothing above this layer knows where a file is kept."""
