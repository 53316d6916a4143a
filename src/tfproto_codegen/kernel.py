"""Compile the optional kernel."""

from pathlib import Path
from typing import Any


def build(root: Path, build_data: dict[str, Any]) -> None:
    """Add compiled code to a wheel. There is none yet."""
