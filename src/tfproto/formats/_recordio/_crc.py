"""The masked CRC32C that guards records, table blocks and tensors."""

from __future__ import annotations

from typing import Any

from fastcrc import crc32

from tfproto._facade._other_framings import mask as mask

crc: Any = crc32.iscsi
"""`crc(data)` is the plain CRC32C of a buffer, and `crc(more, so_far)` continues one."""


def masked(data: Any) -> int:
    return mask(crc(data))
