"""Image files to arrays, converted as TensorFlow converts them, and arrays to image files."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfproto.errors import DecodeError, LimitError, Remedy, require_extra
from tfproto.formats._arrays import _shapes
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tfds import _image_headers, _layout, _originals
from tfproto.formats.tfds._features import Feature, detail
from tfproto.formats.tfds._image_headers import Header
from tfproto.formats.tfds._threads import run_all

RAISE_MAX_PIXELS = Remedy("max_pixels", ..., "to raise it")

_GREY_SHARES = np.array(
    [9797, 19234, 3737], np.uint32
)  # libpng's shares of red, green and blue, out of 2**15.
_ADOBE_SEGMENT = b"\xff\xee\x00\x0eAdobe"
_JPEG_QUALITY = 95  # TensorFlow's default.


def decode(files: Sequence[bytes], feature: Feature, max_pixels: int) -> list[Array]:
    """Return images of a feature's dtype and channels. Every claim is checked before any image is decoded."""
    headers = _checked_headers(files, feature, max_pixels)
    images = run_all(_decoding_jobs(files, headers, feature), sum(map(len, files)))
    for number, (data, header) in enumerate(zip(files, headers, strict=True)):
        pixels = _converted(images[number], data, header, feature)
        images[number] = _originals.remember(pixels, [data])
    return images


def decode_stacked(files: Sequence[bytes], feature: Feature, max_pixels: int) -> Any:
    """Return what `decode` does as one array, or as a list if the images differ in size."""
    import imagecodecs

    headers = _checked_headers(files, feature, max_pixels)
    shapes = {(header.height, header.width, header.jpeg_channels) for header in set(headers)}
    are_like_jpegs = len(shapes) == 1 and headers[0].jpeg_channels == feature.shape[2] == 3
    if not (are_like_jpegs and feature.dtype == "uint8"):
        return _layout.stack(decode(files, feature, max_pixels), feature)

    # The frames of a colour camera need no conversion, so each can be decoded straight into its place.
    stacked = np.empty((len(files), *shapes.pop()), np.uint8)
    jobs = [
        partial(imagecodecs.jpeg8_decode, data, out=out) for data, out in zip(files, stacked, strict=True)
    ]
    run_all(jobs, sum(map(len, files)))
    return _originals.remember(stacked, list(files))


def _checked_headers(files: Sequence[bytes], feature: Feature, max_pixels: int) -> list[Header]:
    headers = _image_headers.read_headers(files)
    for header in set(headers):
        if header.height * header.width > max_pixels:
            size = f"{header.height:,} by {header.width:,}"
            reason = f"an image of {size} pixels is over the limit of {max_pixels:,}"
            raise LimitError(reason, remedies=[RAISE_MAX_PIXELS])
    _image_headers.check(files, headers, feature)
    return headers


def _decoding_jobs(
    files: Sequence[bytes], headers: list[Header], feature: Feature
) -> list[Callable[[], Array]]:
    import imagecodecs

    jobs: list[Callable[[], Array]] = []
    for data, header in zip(files, headers, strict=True):
        if header.format == "jpeg" and header.jpeg_channels == 3 and feature.shape[2] == 1:
            jobs.append(partial(imagecodecs.jpeg8_decode, data, outcolorspace="GRAYSCALE"))
        elif header.format == "jpeg":
            jobs.append(partial(imagecodecs.jpeg8_decode, data))
        elif header.format == "png":
            jobs.append(partial(imagecodecs.png_decode, data))
        elif header.format == "bmp":
            jobs.append(partial(imagecodecs.bmp_decode, data))
        else:
            jobs.append(
                partial(imagecodecs.gif_decode, _image_headers.first_gif_frame(data, header), index=0)
            )
    return jobs


def _converted(pixels: Array, data: bytes, header: Header, feature: Feature) -> Array:
    """Give an image its feature's dtype and channels, which may differ from those of its file."""
    if pixels.ndim == 2:
        pixels = pixels.reshape(*pixels.shape, 1)
    if feature.dtype == "float32":
        return _as_floats(pixels, feature)
    if header.jpeg_channels == 4:
        pixels = _rgb_from_cmyk(pixels, is_inverted=_ADOBE_SEGMENT in data)
    if feature.shape[2] and feature.shape[2] != pixels.shape[2]:
        pixels = _with_channels(pixels, feature.shape[2])
    if feature.dtype == "uint8":
        return pixels if pixels.itemsize == 1 else (pixels >> 8).astype(np.uint8)
    if feature.dtype != "uint16":
        raise DecodeError(f"an image is uint8, uint16 or float32, and cannot be {feature.dtype}")
    if pixels.itemsize == 1:  # libpng repeats the byte, and TensorFlow only shifts that of other formats.
        return pixels.astype(np.uint16) * np.uint16(257 if header.format == "png" else 256)
    return pixels


def _as_floats(pixels: Array, feature: Feature) -> Array:
    """The four channels of each pixel are the bytes of one float."""
    if pixels.itemsize != 1 or feature.shape[2] != 1:
        raise DecodeError("a float32 image has one channel, and is stored as an 8-bit RGBA PNG")
    return (pixels if pixels.shape[2] == 4 else _with_channels(pixels, 4)).view("<f4")


def _rgb_from_cmyk(pixels: Array, *, is_inverted: bool) -> Array:
    """Adobe's programs store the light that each ink leaves, and others the ink."""
    light = (pixels if is_inverted else ~pixels).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _with_channels(pixels: Array, channels: int) -> Array:
    """Convert among grey, grey with alpha, RGB and RGBA, which have 1 to 4 channels."""
    is_coloured, has_alpha = pixels.shape[2] >= 3, pixels.shape[2] % 2 == 0
    wants_colour, wants_alpha = channels >= 3, channels % 2 == 0

    colours = pixels[..., :3] if is_coloured else pixels[..., :1]
    if is_coloured and not wants_colour:
        rounding = 1 << 14 if pixels.itemsize == 2 else 0  # libpng rounds only at 16 bits.
        colours = ((colours @ _GREY_SHARES + rounding) >> 15)[..., None]

    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    result[..., : 3 if wants_colour else 1] = colours
    if wants_alpha:
        result[..., -1] = pixels[..., -1] if has_alpha else np.iinfo(pixels.dtype).max
    return result


def encode(images: Sequence[Any], feature: Feature) -> list[bytes]:
    """Return a file for each of a caller's images. One that is given as a file is checked, and stays as it is."""
    files, arrays = {}, {}
    for number, image in enumerate(images):
        if isinstance(image, (bytes, bytearray, memoryview)):
            files[number] = bytes(image)
        else:
            arrays[number] = _checked_array(image, feature)
    headers = _image_headers.read_headers(files.values())
    _image_headers.check(files.values(), headers, feature)
    if any(header.format == "gif" for header in headers):
        raise ValueError("TFDS cannot read a GIF as an image; give one frame of it as an array")
    if arrays:
        require_extra("tfds", "imagecodecs")
        files |= _original_files(arrays, feature)
        new = {number: array for number, array in arrays.items() if number not in files}
        jobs = _encoding_jobs(list(new.values()), feature)
        encoded = run_all(jobs, sum(array.nbytes for array in new.values()))
        files |= zip(new, map(bytes, encoded), strict=True)
    return [files[number] for number in range(len(files))]


def _original_files(arrays: dict[int, Array], feature: Feature) -> dict[int, bytes]:
    """Return the files that arrays were decoded from, for those that have the same pixels. GIFs are left out."""
    originals = {number: file for number, array in arrays.items() if (file := _originals.file_of(array))}
    decoded = decode(list(originals.values()), feature, sys.maxsize)
    unchanged = {}
    for (number, file), pixels in zip(originals.items(), decoded, strict=True):
        if pixels.tobytes() == arrays[number].tobytes() and not file.startswith(b"GIF"):
            unchanged[number] = file
    return unchanged


def _checked_array(image: Any, feature: Feature) -> Array:
    if isinstance(image, str) or hasattr(image, "__fspath__"):
        raise TypeError("an image is an array or the bytes of a file, not a path; pass the file's bytes")
    array = as_array(image, feature.dtype)[0]
    if array.ndim == 2:
        array = array[..., None]
    if not _shapes.fits(array.shape, feature.shape) or not array.size or array.shape[2] > 4:
        raise ValueError(f"its shape is {_shapes.spell(array.shape)}, not {_shapes.spell(feature.shape)}")
    return array


def _encoding_jobs(arrays: list[Array], feature: Feature) -> list[Callable[[], Any]]:
    import imagecodecs

    arrays = [
        array.copy() for array in arrays
    ]  # The codecs need the usual strides, even on an axis of size 1.
    if feature.dtype == "float32":
        arrays = [array.astype("<f4", copy=False).view(np.uint8) for array in arrays]
    if detail(feature, "encodingFormat") == "jpeg":
        return [partial(imagecodecs.jpeg8_encode, array, level=_JPEG_QUALITY) for array in arrays]
    return [partial(imagecodecs.png_encode, array) for array in arrays]
