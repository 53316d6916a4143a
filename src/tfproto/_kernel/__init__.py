"""The optional compiled code, which is of two kinds.

Code that is written once is ordinary Python, with a `.pxd` file beside it that gives Cython the C types. To add
some, list its package in `_fingerprint.PACKAGES`, and call `prefer_compiled(__path__)` first thing in that
package's `__init__.py`. A `.pxd` file may `cimport` only from its own package. `python -m tools.kernel` compiles.

`loops` are written in Cython, for the jobs that are several times slower in that style. They import nothing of
tfproto's, and NumPy only when one of them needs it. Each has a plain twin in Python, which defines the result.
A loop that meets anything unusual, valid or not, declines, and its caller runs the twin. So errors are only ever
worded in Python.
"""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import MutableSequence
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from tfproto._kernel._fingerprint import PACKAGES, compiled_folder, fingerprint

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


def _compiled_modules_of(package: str) -> str | None:
    """Return the folder of a package's compiled modules, if they are wanted, current and for this Python."""
    if _is_wanted:
        with suppress(OSError):
            folder = compiled_folder(package)
            if any(name.endswith(EXTENSION_SUFFIXES[0]) for name in os.listdir(folder)):
                return folder
    return None


def prefer_compiled(package_path: MutableSequence[str]) -> None:
    """Given a package's `__path__`, have Python find its compiled modules before their `.py` files."""
    if folder := _compiled_modules_of(package_path[0]):
        package_path.insert(0, folder)


def is_all_compiled() -> bool:
    root = os.path.dirname(os.path.dirname(__file__))
    return loops is not None and all(_compiled_modules_of(os.path.join(root, name)) for name in PACKAGES)


_notice = {"due": _is_wanted and not loops}  # Of several threads, only one can pop it.
_handled = 0


def note_missing(size: int) -> None:
    """Count bytes that uncompiled code is about to handle. Once they are many, say that the kernel is missing."""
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
