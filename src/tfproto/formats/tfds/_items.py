"""Encoded images, sounds and tensors as arrays, converted as TensorFlow converts it."""

from __future__ import annotations

import io
import math
import os
import re
import struct
import wave
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, LimitError, Remedy, UnsupportedError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tfds._features import IMAGES, Feature

_MOST_THREADS = min(os.cpu_count() or 1, 8)
_THREAD_SHARE = 1 << 16  # Fewer stored bytes than this do not repay a thread.
_AS_BYTES = [Remedy("decode", False, "to get its bytes")]
_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_GREY = np.array([9797, 19234, 3737])  # libpng's shares of red, green and blue, out of 2**15.


def decoded(stored: list[Any], feature: Feature, max_pixels: int) -> list[Any]:
    size = sum(map(len, stored))
    if feature.kind in IMAGES:
        headers = list(map(_header, stored))
        jobs = [_codec(*each, feature, max_pixels) for each in zip(stored, headers, strict=True)]
        arrays = list(map(partial(_converted, feature), _run(jobs, size), stored, headers))
    else:
        decode = _audio if feature.encoding == "file" else _tensor
        arrays = _run([partial(decode, each, feature) for each in stored], size)
    for shape in {array.shape for array in arrays}:
        if not _shapes.fits(shape, feature.shape):
            raise DecodeError(f"its shape is {_shapes.spell(shape)}, not {_shapes.spell(feature.shape)}")
    return [array[()] for array in arrays]


def _run(jobs: list[Callable[[], Array]], size: int) -> list[Array]:
    """Share jobs among threads. Any Python in them would have the threads wait for one another."""

    def share(number: int) -> list[Array]:
        return [job() for job in jobs[len(jobs) * number // threads : len(jobs) * (number + 1) // threads]]

    threads = max(min(size // _THREAD_SHARE, len(jobs), _MOST_THREADS), 1)
    if threads == 1:
        return share(0)
    with ThreadPoolExecutor(threads - 1) as pool:  # None outlives the call, so a fork meets none.
        others = pool.map(share, range(1, threads))
        return [*share(0), *chain.from_iterable(others)]


def shaped(flat: Array, shape: tuple[Any, ...]) -> Array:
    unknown = -1 if len(flat) else 0
    return flat.reshape([unknown if size is None else size for size in shape] if None in shape else shape)


def _tensor(stored: Any, feature: Feature) -> Array:
    data, shape = stored if isinstance(stored, tuple) else (stored, feature.shape)
    dtype, shape = _dtypes.BY_NAME[feature.dtype], tuple(shape)
    if feature.encoding == "zlib":
        most = MAX_SIZE if None in shape else abs(math.prod(map(int, shape))) * dtype.numpy.itemsize
        inflater = zlib.decompressobj()
        data = inflater.decompress(data, min(most, MAX_SIZE) + 1)
        if not inflater.eof:
            raise DecodeError(f"its zlib data is cut short, or expands past {min(most, MAX_SIZE):,} bytes")
    return shaped(_raw.settle(np.frombuffer(data, dtype.numpy).copy(), dtype), shape)


def _header(data: bytes) -> tuple[Any, ...]:
    """Return an image's codec, its sides, and for a JPEG its channels. The codecs allocate whatever is claimed."""
    if data.startswith(b"\x89PNG"):
        return "png", *struct.unpack_from(">II", data, 16), 0
    if data.startswith(b"BM"):
        return "bmp", *struct.unpack_from("<ii", data, 18), 0
    if data.startswith(b"GIF8"):
        return "gif", *struct.unpack_from("<HH", data, 6), 0
    if not data.startswith(b"\xff\xd8"):
        raise UnsupportedError("it is no PNG, JPEG, BMP or GIF", remedies=_AS_BYTES)
    at = 2
    while (marker := _JPEG_MARKER.search(data, at)) and (marker[1] > b"\xcf" or marker[1] in b"\xc4\xc8\xcc"):
        at = marker.start(2) + int.from_bytes(marker[2], "big")
    if not marker or data.rfind(b"\xff\xd9") < at:  # libjpeg would fill in the rest with grey.
        raise DecodeError("the JPEG is cut short")
    return "jpeg8", *struct.unpack_from(">xHHB", data, marker.end())


def _codec(data: bytes, header: tuple[Any, ...], feature: Feature, max_pixels: int) -> Callable[[], Array]:
    import imagecodecs

    codec, *sides, stored = header
    if abs(sides[0] * sides[1]) > max_pixels:
        reason = f"an image of {sides[0]:,} by {sides[1]:,} pixels is over the limit of {max_pixels:,}"
        raise LimitError(reason, remedies=[Remedy("max_pixels", ..., "to raise it")])
    options: dict[str, object] = {"index": 0} if codec == "gif" else {}
    if stored == 3 and feature.shape[-1] == 1:
        options = {"outcolorspace": "GRAYSCALE"}
    return partial(getattr(imagecodecs, f"{codec}_decode"), data, **options)


def _converted(feature: Feature, pixels: Array, data: bytes, header: tuple[Any, ...]) -> Array:
    codec, stored, channels = header[0], header[-1], feature.shape[-1]
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if feature.dtype == "float32":
        return _with_channels(pixels, 4).view("<f4")
    if stored == 4:  # Adobe's programs store CMYK inverted.
        light = (pixels if b"\xff\xee\x00\x0eAdobe" in data else ~pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
    pixels = _with_channels(pixels, channels or pixels.shape[2])
    if feature.dtype == "uint16" and pixels.itemsize == 1:
        return pixels.astype(np.uint16) * np.uint16(257 if codec == "png" else 256)
    return (pixels >> 8).astype(np.uint8) if feature.dtype == "uint8" and pixels.itemsize == 2 else pixels


def _with_channels(pixels: Array, channels: int) -> Array:
    """An even number of channels ends in alpha."""
    if (stored := pixels.shape[2]) == channels:
        return pixels
    result = np.full((*pixels.shape[:2], channels), np.iinfo(pixels.dtype).max, pixels.dtype)
    colours = pixels[..., : 3 if stored > 2 else 1]
    if stored > 2 >= channels:  # libpng rounds only at 16 bits.
        colours = (colours @ _GREY + (1 << 14) * (pixels.itemsize - 1) >> 15)[..., None]
    result[..., : 3 if channels > 2 else 1] = colours
    if stored % 2 == channels % 2 == 0:
        result[..., -1] = pixels[..., -1]
    return result


def _audio(data: bytes, feature: Feature) -> Array:
    try:
        with wave.open(io.BytesIO(data)) as file:
            (channels, width, _, count, *_), frames = file.getparams(), file.readframes(len(data))
        samples = np.frombuffer(frames, {2: "<i2", 4: "<i4"}[width])
    except (wave.Error, EOFError, KeyError):
        raise UnsupportedError("only WAV files of 16 or 32 bits are decoded", remedies=_AS_BYTES) from None
    shape = (count, channels) if channels > 1 or len(feature.shape) > 1 else (count,)
    return samples.reshape(shape).astype(feature.dtype)
