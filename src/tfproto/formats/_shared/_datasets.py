"""Which files make up a dataset of records."""

from __future__ import annotations

from typing import Any

from tfproto._io import _paths


def record_files(sources: object) -> list[Any]:
    """Return the files that a path, a pattern or a list of them names. Streams and parts pass through."""
    return _paths.expand(sources)
