"""What an image file claims about itself. A codec allocates for whatever is claimed, so we look first."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tfproto.errors import DecodeError, Remedy, UnsupportedError
from tfproto.formats._arrays import _shapes
from tfproto.formats.tfds._features import Feature

AS_BYTES = Remedy("decode", False, "to get its bytes")

_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_JPEG_FRAME_MARKERS = b"\xc0\xc1\xc2\xc3\xc5\xc6\xc7\xc9\xca\xcb\xcd\xce\xcf"
_JPEG_END = b"\xff\xd9"
# The most that each format can compress. A JPEG takes at least one bit for a block of 64 pixels, which subsampling
# may halve. A PNG may have one bit for a pixel, and zlib saves a factor of 1,032. A GIF has codes of 12 bits for
# runs of up to 4,096 pixels.
_MAX_PIXELS_PER_BYTE = {"jpeg": 1024, "png": 8 * 1032, "gif": 4096, "bmp": 8}
_PNG_END = b"IEND"
_BMP_HEADER_SIZE = 54
_GIF_EXTENSION, _GIF_FRAME, _GIF_END = b"!", b",", b";"


class Header(NamedTuple):
    """The start of an image file.

    Attributes:
        jpeg_channels: For a JPEG, 1 for grey, 3 for colour and 4 for CMYK.
        prefix: The bytes that say all this.
    """

    format: Literal["png", "jpeg", "bmp", "gif"]
    height: int
    width: int
    prefix: bytes
    jpeg_channels: int = 0


def read_headers(files: Iterable[bytes]) -> list[Header]:
    """Return the header of each file. The frames of one camera start with the same bytes, which are read once."""
    headers = []
    header = None
    for data in files:
        if header is None or not data.startswith(header.prefix):
            try:
                header = _read_header(data)
            except struct.error:
                raise DecodeError("the image is cut short") from None
        headers.append(header)
    return headers


def check(files: Iterable[bytes], headers: list[Header], feature: Feature) -> None:
    """Refuse images that do not have their feature's size, or that cannot have the pixels that they claim."""
    if len(feature.shape) != 3 or (feature.shape[2] or 0) > 4:
        shape = _shapes.spell(feature.shape)
        raise DecodeError(f"its declared shape {shape} is not a height, a width and up to 4 channels")
    for header in set(headers):
        if not _shapes.fits((header.height, header.width), feature.shape[:2]):
            shape = _shapes.spell(feature.shape)
            raise DecodeError(
                f"the image is {header.height:,} by {header.width:,}, and its shape should be {shape}"
            )
        if feature.dtype == "float32" and header.format != "png":
            raise DecodeError(f"a float32 image is stored as a PNG, not as a {header.format.upper()}")
    for data, header in zip(files, headers, strict=True):
        if _is_cut_short(data, header):
            raise DecodeError(f"the image of {header.height:,} by {header.width:,} pixels is cut short")


def _is_cut_short(data: bytes, header: Header) -> bool:
    if header.height * header.width > len(data) * _MAX_PIXELS_PER_BYTE[header.format]:
        return True
    if header.format == "jpeg":  # libjpeg would fill in what is missing with grey.
        return data.rfind(_JPEG_END) < len(header.prefix)
    if header.format == "bmp":  # Its codec would read past the end of the data.
        return len(data) < _BMP_HEADER_SIZE or len(data) < _bmp_size(header)
    return header.format == "png" and data.rfind(_PNG_END) < 0


def _bmp_size(header: Header) -> int:
    """Return how many bytes a BMP needs for the palette and the pixels that its header claims."""
    pixels_start, header_size, bits, colours = struct.unpack_from("<10xII10xH16xI", header.prefix)
    palette_end = 14 + header_size + (4 * (colours or 1 << bits) if bits <= 8 else 0)
    row_size = (header.width * bits + 31) // 32 * 4
    return int(max(palette_end, pixels_start + row_size * header.height))


def _read_header(data: bytes) -> Header:
    if data.startswith(b"\xff\xd8"):
        return _read_jpeg_header(data)
    if data.startswith(b"\x89PNG"):
        width, height = struct.unpack_from(">II", data, 16)
        return Header("png", height, width, data[:26])  # The last two bytes are the depth and colour type.
    if data.startswith(b"BM"):
        width, height = struct.unpack_from("<Ii", data, 18)  # The height's sign gives the order of rows.
        return Header("bmp", abs(height), width, data[:_BMP_HEADER_SIZE])
    if data.startswith(b"GIF8"):
        width, height = struct.unpack_from("<HH", data, 6)
        return Header("gif", height, width, data[:10])
    raise UnsupportedError("it is no PNG, JPEG, BMP or GIF", remedies=[AS_BYTES])


def _read_jpeg_header(data: bytes) -> Header:
    """Skip the segments before the frame's. Each has a marker, and a length that counts itself."""
    position = 2
    while marker := _JPEG_MARKER.search(data, position):
        if marker[1] in _JPEG_FRAME_MARKERS:
            height, width, channels = struct.unpack_from(">xHHB", data, marker.end())
            return Header("jpeg", height, width, data[: marker.end() + 6], channels)
        position = marker.start(2) + int.from_bytes(marker[2], "big")
    raise DecodeError("the JPEG is cut short")


def first_gif_frame(data: bytes, header: Header) -> bytes:
    """Return a GIF with only its first frame. The codec would allocate for every frame, at the size that it claims."""
    position = 13 + _gif_palette_size(data[10])
    while data.startswith(_GIF_EXTENSION, position):
        position = _after_gif_blocks(data, position + 2)
    if not data.startswith(_GIF_FRAME, position):
        raise DecodeError("the GIF has no frame")
    width, height, flags = struct.unpack_from("<HHB", data, position + 5)
    if width > header.width or height > header.height:
        raise DecodeError("the GIF's first frame is larger than the image")
    # The frame's descriptor has 10 bytes, and its palette is followed by one byte for the size of codes.
    return data[: _after_gif_blocks(data, position + 10 + _gif_palette_size(flags) + 1)] + _GIF_END


def _gif_palette_size(flags: int) -> int:
    return 3 * (2 << (flags & 7)) if flags & 0x80 else 0


def _after_gif_blocks(data: bytes, position: int) -> int:
    """Each block starts with its size, and an empty one is the last."""
    while size := data[position]:
        position += 1 + size
    return position + 1
