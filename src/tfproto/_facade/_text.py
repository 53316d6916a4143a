"""The way to the text and JSON codec. Its halves are imported on first use, so `import tfproto` stays quick."""

from __future__ import annotations

import functools
from typing import Any

from tfproto import _pool


@functools.cache
def printing() -> Any:
    return _pool.imported("tfproto._codec._printing")


@functools.cache
def parsing() -> Any:
    return _pool.imported("tfproto._codec._parsing")
