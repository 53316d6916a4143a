"""The `tfproto` command. Needs the extra `cli`."""

from tfproto.errors import require_extra as _require_extra

_require_extra("cli")

from tfproto.cli._run import run  # noqa: E402

__all__ = ["run"]
