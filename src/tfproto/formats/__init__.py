"""The files that hold TensorFlow's messages. Needs the extra `formats`.

The modules are `tensors`, `checkpoints`, `records`, `examples`, `events`, `snapshots`, `tfds`, `models`, `ops`,
`graphs` and `files`.

Attributes:
    compiled: Whether the compiled kernel is in use. It is built at install time where there is a C compiler.
        Without it the results are the same, but slower. Set `TFPROTO_NO_KERNEL=1` to switch it off.
"""

from tfproto.errors import require_extra as _require_extra

_require_extra("formats")

from tfproto import _kernel, _moved  # noqa: E402
from tfproto._io._urls import Url  # noqa: E402

__all__ = ["Url", "compiled"]

compiled: bool = _kernel.is_all_compiled()
_moved.publish(globals())
