"""The stored rows of one feature to values, and what that would cost."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tfproto._wire import MAX_SIZE
from tfproto.errors import DecodeError, Error, LimitError
from tfproto.formats._arrays import _dtypes, _raw, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tfds import _audio, _image_headers, _images, _layout
from tfproto.formats.tfds._features import Feature, is_image
from tfproto.formats.tfds._threads import run_all

_MAX_ZLIB_RATIO = 1032


def decode_rows(feature: Feature, rows: Any, depth: int, max_pixels: int) -> list[Any]:
    """Return the value of each row of an encoded feature. Its items lie `depth` Sequences deep in a row."""
    if depth:
        entries = decode_rows(feature, _layout.concatenate(rows), depth - 1, max_pixels)
        values = _layout.split(entries, map(len, rows))
        return values if depth > 1 else [_layout.stack(items, feature) for items in values]
    items = [item for item in rows if item is not None]  # An optional value may be missing.
    with _about(feature):
        arrays = _images.decode(items, feature, max_pixels) if is_image(feature) else _decode(items, feature)
    if len(arrays) == len(rows):
        return arrays
    remaining = iter(arrays)
    return [None if item is None else next(remaining) for item in rows]


def decode_stacked(feature: Feature, items: Any, max_pixels: int) -> Any:
    """Return the items of an encoded feature as one array, or as a list if their shapes differ."""
    with _about(feature):
        if is_image(feature):
            return _images.decode_stacked(list(items), feature, max_pixels)
        return _layout.stack(_decode(list(items), feature), feature)


def check_rows(feature: Feature, rows: Any, depth: int) -> None:
    """Check encoded rows against their feature. Of an image only the header is read, which needs no codec."""
    for _ in range(depth):
        rows = _layout.concatenate(rows)
    with _about(feature):
        if is_image(feature):
            _image_headers.check(rows, _image_headers.read_headers(rows), feature)
        elif feature.encoding != "file":
            for item in rows:
                if item is not None:
                    _decode([item], feature)


@contextmanager
def _about(feature: Feature) -> Iterator[None]:
    """Name a feature in the errors of a block. The codecs have errors of many types."""
    try:
        yield
    except Error as error:
        error.reason = f"feature {feature.key!r}: {error.reason}"
        raise
    except (RuntimeError, ValueError, IndexError, OverflowError, struct.error, zlib.error) as error:
        raise DecodeError(f"feature {feature.key!r} cannot be decoded: {error}") from None


def _decode(items: list[Any], feature: Feature) -> list[Any]:
    """Decode tensors or sounds."""
    decode = _audio.decode if feature.encoding == "file" else _decode_tensor
    zlib_size = (
        sum(stored_sizes(feature, items)) if feature.encoding == "zlib" else 0
    )  # Only zlib frees the GIL.
    arrays = run_all([partial(decode, item, feature) for item in items], zlib_size)
    for shape in {array.shape for array in arrays}:
        if not _shapes.fits(shape, feature.shape):
            raise DecodeError(f"its shape is {_shapes.spell(shape)}, not {_shapes.spell(feature.shape)}")
    return [array[()] for array in arrays]


def _bytes_and_shape(item: Any, feature: Feature) -> tuple[bytes, Sequence[int | None]]:
    return (item[0], item[1].tolist()) if isinstance(item, tuple) else (item, feature.shape)


def _tensor_size(shape: Sequence[int | None], feature: Feature) -> int | None:
    """Return the bytes that a tensor of some shape takes, if the shape is known."""
    sizes = [size for size in shape if size is not None]
    if len(sizes) < len(shape):
        return None
    return abs(math.prod(sizes)) * _dtypes.BY_NAME[feature.dtype].numpy.itemsize


def _decode_tensor(item: Any, feature: Feature) -> Array:
    data, shape = _bytes_and_shape(item, feature)
    if feature.encoding == "zlib":
        data = _inflate(data, _tensor_size(shape, feature))
    dtype = _dtypes.BY_NAME[feature.dtype]
    return _layout.reshape(_raw.settle(np.frombuffer(data, dtype.numpy).copy(), dtype), shape)


def _inflate(data: bytes, expected_size: int | None) -> bytes:
    if expected_size is not None and expected_size > MAX_SIZE:
        raise LimitError(f"a tensor of {expected_size:,} bytes is over the limit of {MAX_SIZE:,}")
    limit = MAX_SIZE if expected_size is None else expected_size
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, limit + 1)
    if not inflater.eof:
        raise DecodeError(f"its zlib data is cut short, or expands past {limit:,} bytes")
    return inflated


def totals(
    measure: Callable[[Feature, Any], list[int]], feature: Feature, rows: Any, depth: int
) -> list[int]:
    """Add up some measure of the items in each row."""
    if not depth:
        return measure(feature, rows)
    return [sum(totals(measure, feature, row, depth - 1)) for row in rows]


def stored_sizes(feature: Feature, items: Any) -> list[int]:
    return [0 if item is None else len(_bytes_and_shape(item, feature)[0]) for item in items]


def pixel_counts(feature: Feature, files: Any) -> list[int]:
    """Return the pixels that each image would have. One of another size than declared is never decoded."""
    if len(feature.shape) == 3 and feature.shape[0] and feature.shape[1]:
        return [feature.shape[0] * feature.shape[1]] * len(files)
    try:
        return [header.height * header.width for header in _image_headers.read_headers(files)]
    except Error:  # Decoding these will say what is wrong.
        return [0] * len(files) if len(files) == 1 else [pixel_counts(feature, [data])[0] for data in files]


def decoded_sizes(feature: Feature, items: Any) -> list[int]:
    """Return about how many bytes each item may take once it is decoded."""
    if is_image(feature):
        return [4 * pixels for pixels in pixel_counts(feature, items)]
    sizes = stored_sizes(feature, items)
    if feature.encoding != "zlib":
        return sizes
    if declared_size := _tensor_size(feature.shape, feature):
        return [declared_size] * len(items)
    return [size * _MAX_ZLIB_RATIO for size in sizes]
