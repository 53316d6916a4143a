"""Run a command in this process: its output's encoding, its warnings and its exit status."""

import functools
import io
import sys
import warnings
from collections.abc import Callable

from tfproto.cli import _failures
from tfproto.cli._commands import app
from tfproto.cli._terminal import reader_may_leave, warn
from tfproto.errors import LossWarning


def run(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status.

        >>> from tfproto import cli
        >>> cli.run(["--version"])
        tfproto ...
        0

    Args:
        arguments: What follows `tfproto` on a command line. By default, those of this process.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What is redirected is data, and the text format is UTF-8 whatever the locale.
        sys.stdout.reconfigure(
            encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="backslashreplace"
        )
    status = 0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LossWarning)  # The result lists them.
            warnings.showwarning = _warn_once()
            app(arguments, prog_name="tfproto")
    except SystemExit as exit:
        status = int(exit.code or 0)
    except Exception as error:
        status = _failures.report(error)
    with reader_may_leave():
        sys.stdout.flush()
    return status


def _warn_once() -> Callable[..., None]:
    say_once = functools.cache(warn)

    def show_warning(message: Warning, *place: object) -> None:
        say_once(f"warning: {message}")

    return show_warning
