"""Let a decoded image lead back to its file, so that writing it again loses nothing.

Encoding a JPEG a second time would change its pixels. So a decoded array is a view of an owner, its `base`, that
also holds the file. This is only a hint: the caller may have changed the pixels, and whoever uses it must check.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfproto.formats._arrays._dtypes import Array


class _Owner:
    """The pixels of one image, or of several that are stacked, with the file of each."""

    def __init__(self, pixels: Array, files: list[bytes | None]) -> None:
        self.pixels, self.files = pixels, files

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self.pixels.__array_interface__


def remember(pixels: Array, files: list[bytes | None]) -> Array:
    """Return a plain array of the same pixels, from which `file_of` finds their files."""
    return np.asarray(_Owner(pixels, files))


def file_of(image: Array) -> bytes | None:
    """Return the file that an image of a height, a width and channels was decoded from, if that is known."""
    owner: Any = image.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, _Owner) or owner.pixels.shape[-3:] != image.shape or not image.size:
        return None
    if len(owner.files) == 1:
        return owner.files[0]
    offset = image.ctypes.data - owner.pixels.ctypes.data
    return owner.files[offset // owner.pixels.strides[0]]
