"""The histograms, images, audio, text and hyperparameters of event logs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tfproto._io._location import AnyPath
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats.events import _run, _summaries
from tfproto.formats.events._reading import Log, Odd, Reading, is_purged
from tfproto.formats.events._run import Series

# Each takes a value, and whether to refuse one that it would have to change.
_DECODERS: dict[str, Callable[[Any, bool], Sequence[Any]]] = {
    "histogram": lambda value, exact: [_summaries.buckets(value)],
    "image": lambda value, exact: _summaries.encoded_images(value),
    "audio": lambda value, exact: _summaries.encoded_clips(value),
    "text": _summaries.decoded_texts,
}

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


class _Row(NamedTuple):
    log: Log
    position: int
    series: Series
    step: int
    wall_time: float
    place: int
    value: Any


def _rows(reading: Reading, *kinds: str, ahead: bool) -> Iterator[_Row | Odd]:
    for log, position, event in reading.events(ahead=ahead):
        places: dict[tuple[str, str], int] = {}  # TF1 gives each image of a batch a value of its own.
        for value in event.summary.value:
            series = log.run.series(_run.label_of(value), value)
            if series.kind not in kinds:
                continue
            try:
                items = _DECODERS[series.kind](value, reading.strict)
            except Error as error:
                yield Odd(log, position, series, event.step, error.reason)
                continue
            for item in items:
                place = places[series.tag, series.kind] = places.get((series.tag, series.kind), -1) + 1
                yield _Row(log, position, series, event.step, event.wall_time, place, item)


def _kept(reading: Reading, rows: Iterable[_Row | Odd]) -> Iterator[_Row]:
    for row in rows:
        if isinstance(row, Odd):
            reading.refuse(row)
        elif not is_purged(row.log, row.position, row.step):
            yield row
    reading.finish()


def _columns(reading: Reading, kind: str) -> dict[str, Array]:
    # Once all the rows are there, so are all the restarts, and the logs need not be read twice.
    rows = list(_kept(reading, list(_rows(reading, kind, ahead=False))))
    return {
        "run": _raw.objects([row.series.run for row in rows]),
        "tag": _raw.objects([row.series.tag for row in rows]),
        "step": np.array([row.step for row in rows], np.int64),
        "wall_time": np.array([row.wall_time for row in rows], np.float64),
        "value": _raw.objects([row.value for row in rows]),
    }


def histograms(
    logdir: AnyPath, *, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every histogram, in the columns of `scalars`.

    Each `value` is a float64 array with a row of `[left, right, count]` for each bucket.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> histogram = {"min": 0.5, "max": 3, "bucket_limit": [1, 4], "bucket": [2, 5]}
        >>> with events.Writer("memory://histograms") as writer:
        ...     writer.write(Event(summary={"value": [{"tag": "weights", "histo": histogram}]}))
        >>> events.histograms("memory://histograms")["value"][0].tolist()
        [[0.5, 1.0, 2.0], [1.0, 3.0, 5.0]]
    """
    return _columns(Reading(logdir, max_size, purged, strict), "histogram")


def images(
    logdir: AnyPath, *, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every image, in the columns of `scalars`, with a row for each image of a batch.

    Each `value` is the bytes of a file, usually a PNG. `media` gives them one at a time.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://images") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.images("memory://images")["value"].tolist()
        [b'GIF89a...']
    """
    return _columns(Reading(logdir, max_size, purged, strict), "image")


def audio(
    logdir: AnyPath, *, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every audio clip, in the columns of `scalars`, with a row for each clip of a batch.

    Each `value` is the bytes of a file, usually a WAV. `media` gives them one at a time.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "speech", "audio": {"encoded_audio_string": b"RIFF....WAVE"}}
        >>> with events.Writer("memory://audio") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.audio("memory://audio")["value"].tolist()
        [b'RIFF....WAVE']
    """
    return _columns(Reading(logdir, max_size, purged, strict), "audio")


def texts(
    logdir: AnyPath, *, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> dict[str, Array]:
    """Return every text, in the columns of `scalars`, with a row for each cell of a table.

    Each `value` is a `str`. Bytes that are not UTF-8 are an error, or with `strict=False`, U+FFFD.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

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
    return _columns(Reading(logdir, max_size, purged, strict), "text")


def media(
    logdir: AnyPath, *, purged: bool = False, strict: bool = True, max_size: int = MAX_SIZE
) -> Iterator[Media]:
    """Iterate over the images and audio clips in the order written, without keeping them in memory.

    Unless `purged` is set, the logs are first searched for restarts, and so read twice.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        purged: Keep the steps that a restart of the run has purged.
        strict: If false, leave out a value that is not of its kind, with an `OddValueWarning`.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged, or a value is not of the kind that it claims.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://media") as writer:
        ...     writer.write(Event(step=3, summary={"value": [value]}))
        >>> [(item.tag, item.step, item.extension) for item in events.media("memory://media")]
        [('input', 3, '.gif')]
    """
    reading = Reading(logdir, max_size, purged, strict)
    return map(_as_media, _kept(reading, _rows(reading, "image", "audio", ahead=True)))


def _as_media(row: _Row) -> Media:
    fitting = (name for name, (_, magic) in _ENCODINGS.items() if re.match(magic, row.value, re.DOTALL))
    content_type = next(fitting, "application/octet-stream")
    run, tag = row.series.run, row.series.tag
    kind: Literal["image", "audio"] = "image" if row.series.kind == "image" else "audio"
    return Media(run, tag, kind, row.step, row.wall_time, row.place, content_type, row.value)
