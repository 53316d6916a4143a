"""The files that hold TensorFlow's messages. Needs the extra `formats`.

The modules are `tensors`, `checkpoints`, `records`, `examples`, `events`, `snapshots`, `models` and `ops`.
"""

from tfproto.errors import require_extra as _require_extra

_require_extra("formats", "numpy", "ml_dtypes", "fastcrc", "cramjam")
