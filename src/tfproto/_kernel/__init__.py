"""The optional compiled loops. They import nothing of tfproto's, and NumPy only when one of them needs it.

Each loop has a plain twin in Python, which defines the result. A loop that meets anything unusual, valid or
not, declines, and its caller runs the twin. So errors are only ever worded in Python.
"""

from __future__ import annotations

import importlib
import os
import warnings
from typing import Any

from tfproto._kernel._fingerprint import fingerprint

_LARGE = 8 << 20  # The plain twins take about a second over this many bytes.
_is_wanted = os.environ.get("TFPROTO_NO_KERNEL", "") in ("", "0")


def _import_loops() -> Any:
    try:
        module = importlib.import_module(f"{__name__}._loops")
        # In a checkout, the sources may have changed since they were compiled.
        return module if fingerprint(os.path.dirname(__file__)) == module.FINGERPRINT else None
    except (ImportError, OSError):
        return None


loops: Any = _import_loops() if _is_wanted else None
"""The compiled module, or None if it is missing, out of date or switched off."""

_notice = {"due": _is_wanted and not loops}  # Of several threads, only one can pop it.
_handled = 0


def note_missing(size: int) -> None:
    """Count bytes that a plain twin is about to handle. Once they are many, say that the kernel is missing."""
    global _handled
    _handled += size
    if _handled >= _LARGE and _notice.pop("due", False):
        warnings.warn(
            "tfproto's compiled kernel is missing or out of date, so large data takes several times as long. "
            "Install a C compiler and Python's headers, and then reinstall tfproto with pip's --force-reinstall "
            "and --no-cache-dir. Or set TFPROTO_NO_KERNEL=1 to do without it.",
            RuntimeWarning,
            stacklevel=2,
        )
