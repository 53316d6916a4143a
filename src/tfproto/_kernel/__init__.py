"""The optional compiled loops.

Each loop has a plain twin in Python, which defines the result. A loop that meets anything unusual, valid or
not, declines, and its caller runs the twin. So errors are only ever worded in Python.
"""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import Any

from tfproto._kernel._fingerprint import fingerprint


def _import_loops() -> Any:
    if os.environ.get("TFPROTO_NO_KERNEL", "") not in ("", "0"):
        return None
    try:
        module = importlib.import_module(f"{__name__}._loops")
    except ImportError:
        return None
    # In a checkout, the sources may have changed since they were compiled.
    return module if fingerprint(Path(__file__).parent) == module.FINGERPRINT else None


loops: Any = _import_loops()
"""The compiled module, or None if it is missing, out of date or switched off."""
