"""One summary value, in any writer's layout, as plain Python. Each function raises an Error for an odd one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from tfproto import _wire
from tfproto.errors import DecodeError, Error
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tensors import to_numpy

HParam: TypeAlias = bool | float | str | list[Any] | dict[str, Any] | None

_MOST_FILLED = 1 << 20  # No writer leaves a summary's values to be filled in, so a vast shape is a false one.


def has_one_element(shape: Any) -> bool:
    return not shape.unknown_rank and all(dim.size == 1 for dim in shape.dim)


# For each kind: what its tensor holds, whether that is strings or real numbers, and the test of its shape.
_FORMS: dict[str, tuple[str, bool, Callable[[Any], bool]]] = {
    "scalar": ("one real number", False, has_one_element),
    "histogram": ("rows of left edge, right edge and count", False, lambda s: _shapes.known(s)[1:] == (3,)),
    "image": ("a width, a height and images", True, lambda s: len(s.dim) == 1 and s.dim[0].size >= 2),
    "audio": ("rows of a clip and its label", True, lambda s: len(s.dim) in (1, 2)),
    "text": ("strings", True, lambda s: True),
}


def may_be(kind: str, tensor: Any) -> bool:
    """Tell whether a tensor has a kind's form. A broken one may be anything, so that decoding reports it."""
    with suppress(Error, KeyError):  # Other plugins' kinds have no known form.
        (_, holds_strings, fits), dtype = _FORMS[kind], _dtypes.stored(tensor.dtype)
        is_real = dtype.is_numeric and dtype.numpy.kind != "c"
        return (dtype is _dtypes.STRING if holds_strings else is_real) and fits(tensor.tensor_shape)
    return True


def _array(kind: str, tensor: Any) -> Array:
    if not may_be(kind, tensor):
        shape = _shapes.spell(_shapes.partial(tensor.tensor_shape))
        raise DecodeError(f"it is {_dtypes.stored(tensor.dtype).name}{shape}, not {_FORMS[kind][0]}")
    return to_numpy(tensor, max_size=_MOST_FILLED)


def number(value: Any, exact: bool) -> float:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    stored = _array("scalar", value.tensor).item()
    if exact and isinstance(stored, int) and float(stored) != stored:
        raise DecodeError(f"a float64 cannot hold {stored}")
    return float(stored)


def items(kind: str, value: Any, exact: bool) -> list[Any]:
    """Return a value's histogram, encoded images, encoded clips or texts."""
    if value.HasField("histo"):
        return [_old_buckets(value.histo)]
    if value.WhichOneof("value") == kind:
        return [value.image.encoded_image_string or value.audio.encoded_audio_string]
    array = _array(kind, value.tensor)
    if kind == "histogram":
        return [array.astype(np.float64, copy=False)]
    if kind == "image":
        return list(array[2:])
    if kind == "audio":
        return list(array if array.ndim == 1 else array[:, :1].flat)
    try:
        return [text.decode(errors="strict" if exact else "replace") for text in array.flat]
    except UnicodeDecodeError as error:
        raise DecodeError(f"its byte {error.start} is not UTF-8") from None


def plain_values(kind: str, value: Any, exact: bool) -> list[Any]:
    """Return what a value of any kind holds. One of a kind that has no known form stays as it is."""
    if kind == "scalar":
        return [number(value, exact)]
    if kind == "hparams":
        found = session_hparams(value)
        return [] if found is None else [found]
    return items(kind, value, exact) if kind in _FORMS else [value]


def _old_buckets(histogram: Any) -> Array:
    """A HistogramProto has only right edges, and its outer ones may be the largest doubles.

    So TensorBoard drops the empty buckets at both ends, and lets the least and greatest value bound the rest.
    """
    counts = np.array(histogram.bucket[:], np.float64)
    used = np.flatnonzero(counts > 0).tolist()
    if not used:
        return np.empty((0, 3))
    first, last = used[0], used[-1]
    edges = [histogram.min, *histogram.bucket_limit[first:last], histogram.max]
    if len(edges) != last - first + 2:
        raise DecodeError(f"it has {len(counts):,} buckets, but {len(histogram.bucket_limit):,} limits")
    return np.column_stack([edges[:-1], edges[1:], counts[first : last + 1]])


def session_hparams(value: Any) -> dict[str, HParam] | None:
    """Return the hyperparameters of a value that starts a session. The plugin's other values have none."""
    from tfproto.pb.tensorboard.hparams import HParamsPluginData

    data = _wire.parse(HParamsPluginData, value.metadata.plugin_data.content)
    return _plain_fields(data.session_start_info.hparams) if data.HasField("session_start_info") else None


def _plain_fields(fields: Any) -> dict[str, HParam]:
    return {name: _unwrapped_value(fields[name]) for name in sorted(fields)}


def _unwrapped_value(value: Any) -> HParam:
    """Unwrap a google.protobuf.Value. protobuf's own conversion is for JSON, and refuses infinity."""
    field = value.WhichOneof("kind")
    if field == "list_value":
        return [_unwrapped_value(item) for item in value.list_value.values]
    if field == "struct_value":
        return _plain_fields(value.struct_value.fields)
    return None if field in (None, "null_value") else getattr(value, field)
