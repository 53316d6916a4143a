"""Generate tfproto's bindings from protos/. Run with --help for the maintainers' commands.

hatchling also loads this file, as the build hook of the wheel.
"""

import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent
sys.path[:0] = [str(ROOT), str(ROOT / "src")]

from tfproto.codegen import _generate  # noqa: E402
from tools import command, kernel  # noqa: E402


def get_build_hook() -> type:
    """Return the hook class. hatchling is imported here so that the command runs without it."""
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class GenerateBindings(BuildHookInterface):  # type: ignore[type-arg]
        def initialize(self, version: str, build_data: dict[str, Any]) -> None:
            _generate.build(ROOT)
            kernel.compile_kernel(ROOT, build_data)

    return GenerateBindings


if __name__ == "__main__":
    sys.exit(command.main(ROOT))
