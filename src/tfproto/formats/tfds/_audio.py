"""Audio that is stored as a file, which TFDS calls lazily decoded."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np

from tfproto.errors import UnsupportedError
from tfproto.formats._arrays._coercion import as_array
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.tfds._features import Feature, detail
from tfproto.formats.tfds._image_headers import AS_BYTES

_SAMPLE_DTYPES = {2: "<i2", 4: "<i4"}  # By their size.


def decode(data: bytes, feature: Feature) -> Array:
    try:
        with wave.open(io.BytesIO(data)) as file:
            channels, count = file.getnchannels(), file.getnframes()
            samples = np.frombuffer(file.readframes(len(data)), _SAMPLE_DTYPES[file.getsampwidth()])
    except (wave.Error, EOFError, KeyError):
        raise UnsupportedError("only WAV files of 16 or 32 bits are decoded", remedies=[AS_BYTES]) from None
    shape = (count, channels) if channels > 1 or len(feature.shape) > 1 else (count,)
    return as_array(samples.reshape(shape).copy(), feature.dtype)[0]


def encode(samples: Any, feature: Feature) -> bytes:
    """Return a WAV file of whole numbers, of 16 bits if they fit."""
    rate = int(detail(feature, "sampleRate") or 0)
    if not rate or detail(feature, "fileFormat") not in (None, "wav"):
        raise ValueError("it is stored as an audio file; give the file's bytes, as decode=False reads them")
    array = as_array(samples, "int32")[0]
    width = 2 if np.array_equal(array, array.astype(np.int16)) else 4
    stream = io.BytesIO()
    with wave.open(stream, "wb") as file:
        file.setnchannels(array.shape[1] if array.ndim > 1 else 1)
        file.setsampwidth(width)
        file.setframerate(rate)
        file.writeframes(array.astype(f"i{width}").tobytes())
    return stream.getvalue()
