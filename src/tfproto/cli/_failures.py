"""The exit status and the one line for each kind of failure."""

from __future__ import annotations

import io
import re
import sys
import traceback

import tfproto
from tfproto.cli._terminal import printable, warn
from tfproto.errors import without_secrets
from tfproto.formats import files

FAULT = 1
USAGE = 2
BUG = 70  # EX_SOFTWARE

_MISUSE = (
    files.UsageError,
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    ImportError,
    io.UnsupportedOperation,  # A URL of an unknown scheme.
)
# The library's advice names its own arguments.
_FLAGS = {
    r"(?<= )(ignore_unknown|force)=True": lambda match: f"--{match[1].replace('_', '-')}",
    r"(?<= )kind='(\w+)'": r"--as \1",
    r"(?<= )message=(?=\w)": "--type ",
    r"(?<= )message=(?=\)?$)": "--type",
    r"(?<![^ ])(to|compression)=(?=[ :])": r"--\1",
    r"(?<= )max_size=": "--max-size",
    r"\(max_size\)": "(--max-size)",
    r"name a tensor to read$": "name a tensor to print; `tfproto show` lists them",
}


def sentence(error: BaseException | str) -> str:
    text = (
        f"{error.strerror}: {error.filename}" if isinstance(error, OSError) and error.filename else str(error)
    )
    for advice, flag in _FLAGS.items():
        text = re.sub(advice, flag, text)  # type: ignore[call-overload]
    return without_secrets(text)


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
