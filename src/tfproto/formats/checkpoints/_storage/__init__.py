"""How checkpoints are stored: the files of both versions, their tables and their slices."""

from tfproto import _kernel

_kernel.prefer_compiled(__path__)
