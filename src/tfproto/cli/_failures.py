"""The exit status and the one line for each kind of failure."""

from __future__ import annotations

import io
import sys
import traceback

import tfproto
from tfproto.cli._terminal import printable, warn
from tfproto.errors import Remedy, UsageError, without_secrets

FAULT = 1
USAGE = 2
BUG = 70  # EX_SOFTWARE

_MISUSE = (
    UsageError,
    tfproto.UnsupportedError,  # The file is sound, as it is when `convert` refuses to lose a part of it.
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    ImportError,
    io.UnsupportedOperation,  # A URL of an unknown scheme.
)
# The flag for each argument that an error may advise, where it is not just the argument's name.
_FLAGS = {"kind": "as", "message": "type"}
_ARGUMENTS = {
    *_FLAGS,
    "to",
    "tags",
    "split",
    "weights",
    "freeze",
    "signature",
    "outputs",
    "compression",
    "force",
    "strict",
    "purged",
    "ignore_unknown",
    "max_size",
}


def _as_flag(remedy: Remedy) -> str | None:
    if remedy.argument not in _ARGUMENTS:
        return None
    flag = _FLAGS.get(remedy.argument, remedy.argument).replace("_", "-")
    if isinstance(remedy.value, bool) or remedy.value is ...:
        return f"--{flag}" if remedy.value else f"--no-{flag}"
    return f"--{flag} {remedy.value}"


def sentence(error: BaseException) -> str:
    if isinstance(error, tfproto.Error):
        return error.sentence(_as_flag)
    is_about_file = isinstance(error, OSError) and error.filename
    return f"{error.strerror}: {error.filename}" if is_about_file else str(error)  # type: ignore[attr-defined]


def report(error: Exception) -> int:
    """Explain a failure on stderr, and return its exit status."""
    if isinstance(error, (tfproto.Error, OSError, ImportError)):
        warn(sentence(error))
        return USAGE if isinstance(error, _MISUSE) else FAULT
    if isinstance(error, MemoryError):
        warn("there is not enough memory; --max-size sets a limit on one message or record")
        return FAULT
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(printable(without_secrets(line)), file=sys.stderr)
    warn("internal error: this is a bug in tfproto, and says nothing about your files or arguments")
    return BUG
