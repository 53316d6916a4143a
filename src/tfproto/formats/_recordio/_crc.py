"""The masked CRC32C that guards records, table blocks and tensors."""

from __future__ import annotations

from typing import Any

from fastcrc import crc32

crc: Any = crc32.iscsi
"""`crc(data)` is the plain CRC32C of a buffer, and `crc(more, so_far)` continues one."""


def mask(plain: int) -> int:
    return ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked(data: Any) -> int:
    return mask(crc(data))
