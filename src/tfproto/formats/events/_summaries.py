"""One summary value, in any writer's layout, as plain Python. Each function raises an Error for an odd one."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from tfproto import _wire
from tfproto.errors import DecodeError
from tfproto.formats._arrays import _dtypes, _shapes
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tensors import to_numpy

HParam: TypeAlias = bool | float | str | list[Any] | dict[str, Any] | None

_MOST_FILLED = 1 << 20  # No writer leaves a summary's values to be filled in, so a vast shape is a false one.


def _misfit(tensor: Any, wanted: str) -> DecodeError:
    shape = _shapes.spell(_shapes.partial(tensor.tensor_shape))
    return DecodeError(f"it is {_dtypes.stored(tensor.dtype).name}{shape}, not {wanted}")


def _is_real(tensor: Any) -> bool:
    dtype = _dtypes.stored(tensor.dtype)
    return dtype.is_numeric and dtype.numpy.kind != "c"


def has_one_element(shape: Any) -> bool:
    return not shape.unknown_rank and all(dim.size == 1 for dim in shape.dim)


def number(value: Any) -> float:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if not _is_real(value.tensor) or not has_one_element(value.tensor.tensor_shape):
        raise _misfit(value.tensor, "one real number")
    return float(to_numpy(value.tensor).item())


def buckets(value: Any) -> Array:
    """Return a histogram's rows of left edge, right edge and count."""
    if value.HasField("histo"):
        return _old_buckets(value.histo)
    if not _is_real(value.tensor) or _shapes.known(value.tensor.tensor_shape)[1:] != (3,):
        raise _misfit(value.tensor, "rows of left edge, right edge and count")
    return to_numpy(value.tensor, max_size=_MOST_FILLED).astype(np.float64, copy=False)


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


def _strings(tensor: Any) -> Array:
    if _dtypes.stored(tensor.dtype) is not _dtypes.STRING:
        raise _misfit(tensor, "strings")
    return to_numpy(tensor, max_size=_MOST_FILLED)


def encoded_images(value: Any) -> list[bytes]:
    if value.HasField("image"):
        return [value.image.encoded_image_string]
    strings = _strings(value.tensor)
    if strings.ndim != 1 or len(strings) < 2:
        raise _misfit(value.tensor, "a width, a height and images")
    return list(strings[2:])


def encoded_clips(value: Any) -> list[bytes]:
    if value.HasField("audio"):
        return [value.audio.encoded_audio_string]
    strings = _strings(value.tensor)
    if strings.ndim not in (1, 2):
        raise _misfit(value.tensor, "rows of a clip and its label")
    return list(strings if strings.ndim == 1 else strings[:, :1].flat)


def decoded_texts(value: Any) -> list[str]:
    return [text.decode(errors="replace") for text in _strings(value.tensor).flat]


def session_hparams(value: Any) -> dict[str, HParam] | None:
    """Return the hyperparameters of a value that starts a session. The plugin's other values have none."""
    from tfproto.pb.tensorboard.hparams import HParamsPluginData

    content = _wire.parse(HParamsPluginData, value.metadata.plugin_data.content)
    return (
        _plain_fields(content.session_start_info.hparams) if content.HasField("session_start_info") else None
    )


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
