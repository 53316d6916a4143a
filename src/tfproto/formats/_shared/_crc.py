"""The masked CRC32C that guards records, table blocks and tensors."""

from __future__ import annotations

from typing import Any, TypeVar

from fastcrc import crc32

T = TypeVar("T")

crc: Any = crc32.iscsi
"""`crc(data)` is the plain CRC32C of a buffer, and `crc(more, so_far)` continues one."""


def mask(value: T) -> T:
    """Mask a CRC, or a uint32 array of them."""
    plain: Any = value
    return ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF  # type: ignore[no-any-return]


def masked(data: Any) -> int:
    return mask(int(crc(data)))
