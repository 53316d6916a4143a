"""The `tfproto` command. Needs the extra `cli`."""

from tfproto._errors import require_extra as _require_extra

_require_extra("cli", "typer", "rich", "safetensors", "tfproto.formats")

from tfproto.cli._commands import run  # noqa: E402

__all__ = ["run"]
