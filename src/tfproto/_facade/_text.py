"""The way to the codec. Its parts are imported on first use, so `import tfproto` stays quick."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from tfproto import _pool

if TYPE_CHECKING:
    from tfproto._codec._fit import Fit


@functools.cache
def printing() -> Any:
    return _pool.imported("tfproto._codec._printing")


@functools.cache
def parsing() -> Any:
    return _pool.imported("tfproto._codec._parsing")


@functools.cache
def hashing() -> Any:
    return _pool.imported("tfproto._codec._hashing")


@functools.cache
def _fitting() -> Any:
    return _pool.imported("tfproto._codec._fit")


def fit(cls: type[Any], data: bytes) -> Fit:
    """Tell how well some bytes, which protobuf has parsed as a class, fit that class."""
    return _fitting().Fit(cls, data)  # type: ignore[no-any-return]
