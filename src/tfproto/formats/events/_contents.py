"""The histograms, images, audio and text of event logs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Literal, NamedTuple

from tfproto._wire import MAX_SIZE
from tfproto.errors import Error
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.events import _summaries
from tfproto.formats.events._reading import Odd, Reading
from tfproto.formats.events._selection import Logdirs, Tags
from tfproto.formats.events._table import Table

# A log does not say how an image is encoded, so the first bytes must tell.
_ENCODINGS = {
    "image/png": (".png", rb"\x89PNG"),
    "image/jpeg": (".jpg", rb"\xff\xd8\xff"),
    "image/gif": (".gif", rb"GIF8"),
    "image/bmp": (".bmp", rb"BM"),
    "image/webp": (".webp", rb"RIFF....WEBP"),
    "image/svg+xml": (".svg", rb"<\?xml |<svg[\s>]"),
    "audio/wav": (".wav", rb"RIFF....WAVE"),
    "audio/flac": (".flac", rb"fLaC"),
    "audio/ogg": (".ogg", rb"OggS"),
    "audio/mpeg": (".mp3", rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
}


class Media(NamedTuple):
    """One image or audio clip of a log.

    Attributes:
        run: The log's folder within the one that was read, or ".".
        tag: The name of the series. Like `run`, it is the writer's text, and not safe as a file name.
        kind: "image" or "audio".
        step: The step of training.
        wall_time: The seconds since 1970.
        index: Its place among the tag's images or clips in one event, from 0.
        content_type: Such as "image/png", told from the data, or else "application/octet-stream".
        data: The encoded file.
    """

    run: str
    tag: str
    kind: Literal["image", "audio"]
    step: int
    wall_time: float
    index: int  # type: ignore[assignment]
    content_type: str
    data: bytes

    @property
    def extension(self) -> str:
        """The usual ending of such a file's name, as ".png", or ".bin" if the encoding is unknown."""
        return _ENCODINGS[self.content_type][0] if self.content_type in _ENCODINGS else ".bin"


def histograms(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every histogram, in the columns of `scalars`.

    Each `value` is a float64 array with a row of `[left, right, count]` for each bucket.
    The arguments and errors are as for `scalars`.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> histogram = {"min": 0.5, "max": 3, "bucket_limit": [1, 4], "bucket": [2, 5]}
        >>> with events.Writer("memory://histograms") as writer:
        ...     writer.write(Event(summary={"value": [{"tag": "weights", "histo": histogram}]}))
        >>> events.histograms("memory://histograms")["value"][0].tolist()
        [[0.5, 1.0, 2.0], [1.0, 3.0, 5.0]]
    """
    return Table(Reading(logdir, max_size, purged, strict, tags), "histogram").columns("histogram")


def images(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every image, in the columns of `scalars`, with a row for each image of a batch.

    Each `value` is the bytes of a file, usually a PNG. `media` gives them one at a time.
    The arguments and errors are as for `scalars`.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://images") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.images("memory://images")["value"].tolist()
        [b'GIF89a...']
    """
    return Table(Reading(logdir, max_size, purged, strict, tags), "image").columns("image")


def audio(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every audio clip, in the columns of `scalars`, with a row for each clip of a batch.

    Each `value` is the bytes of a file, usually a WAV. `media` gives them one at a time.
    The arguments and errors are as for `scalars`.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "speech", "audio": {"encoded_audio_string": b"RIFF....WAVE"}}
        >>> with events.Writer("memory://audio") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.audio("memory://audio")["value"].tolist()
        [b'RIFF....WAVE']
    """
    return Table(Reading(logdir, max_size, purged, strict, tags), "audio").columns("audio")


def texts(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every text, in the columns of `scalars`, with a row for each cell of a table.

    Each `value` is a `str`. Bytes that are not UTF-8 are an error, or with `strict=False`, U+FFFD.
    The arguments and errors are as for `scalars`.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events, tensors
        >>> value = {"tag": "note/text_summary", "tensor": tensors.from_numpy("It works.")}
        >>> value["metadata"] = {"plugin_data": {"plugin_name": "text"}}
        >>> with events.Writer("memory://texts") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> table = events.texts("memory://texts")
        >>> table["tag"][0], table["value"][0]
        ('note', 'It works.')
    """
    return Table(Reading(logdir, max_size, purged, strict, tags), "text").columns("text")


def media(
    logdir: Logdirs, *, tags: Tags = None, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> Iterator[Media]:
    """Iterate over the images and audio clips in the order written, without keeping them in memory.

    Unless `purged` is set, the logs are first searched for restarts, and so read twice.
    The arguments and errors are as for `scalars`.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://media") as writer:
        ...     writer.write(Event(step=3, summary={"value": [value]}))
        >>> [(item.tag, item.step, item.extension) for item in events.media("memory://media")]
        [('input', 3, '.gif')]
    """
    return _media(Reading(logdir, max_size, purged, strict, tags))


def _media(reading: Reading) -> Iterator[Media]:
    for file, position, event, values in reading.entries():
        indices: dict[object, Iterator[int]] = defaultdict(count)  # TF1 gives each image of a batch a value.
        for series, value in values:
            run, tag, kind, _ = series
            if kind not in ("image", "audio"):
                continue
            try:
                files = _summaries.items(kind, value, reading.strict)
            except Error as error:
                reading.refuse(Odd(file, position, series, event.step, error.reason))
                continue
            for data in files:
                content_type, index = _content_type(data), next(indices[tag, kind])
                yield Media(run, tag, kind, event.step, event.wall_time, index, content_type, data)  # type: ignore[arg-type]
    reading.finish()


def _content_type(data: bytes) -> str:
    fitting = (name for name, (_, magic) in _ENCODINGS.items() if re.match(magic, data, re.DOTALL))
    return next(fitting, "application/octet-stream")
