"""The histograms, images, audio, text and hyperparameters of event logs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tfproto._io._location import AnyPath, Location
from tfproto._wire import MAX_SIZE
from tfproto.errors import Error
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array
from tfproto.formats._recordio import _record_runs
from tfproto.formats.events import _runs, _summaries
from tfproto.formats.events._runs import LeftOut, Run, Series
from tfproto.formats.events._summaries import HParam
from tfproto.pb.tensorflow import Event

_DECODERS: dict[str, Callable[[Any], Sequence[Any]]] = {
    "histogram": lambda value: [_summaries.buckets(value)],
    "image": _summaries.encoded_images,
    "audio": _summaries.encoded_clips,
    "text": _summaries.decoded_texts,
    "hparams": lambda value: [_summaries.session_hparams(value)],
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
    series: Series
    step: int
    wall_time: float
    place: int
    value: Any


def _rows(logs: list[tuple[Run, Location]], *kinds: str) -> Iterator[_Row]:
    left_out = LeftOut()
    for run, file in logs:
        for batch in run.batches(file):
            for event in _record_runs.parsed(batch, Event):
                if values := [(v, kind) for v in event.summary.value if (kind := run.kind_of(v)) in kinds]:
                    yield from _rows_of_event(run, event, values, left_out)
    left_out.warn()


def _rows_of_event(run: Run, event: Event, values: list[Any], left_out: LeftOut) -> Iterator[_Row]:
    places: Counter[tuple[str, str]] = Counter()  # TF1 gives each image of a batch a value of its own.
    for value, kind in values:
        series = run.series_of(value, kind)
        try:
            items = _DECODERS[kind](value)
        except Error as error:
            left_out.add(series, event.step, error)
            continue
        for item in items:
            yield _Row(series, event.step, event.wall_time, places[series.tag, kind], item)
            places[series.tag, kind] += 1


def _columns(logdir: AnyPath, max_size: int, kind: str) -> dict[str, Array]:
    rows = list(_rows(_runs.logs_by_run(logdir, max_size), kind))
    return {
        "run": _raw.objects([row.series.run for row in rows]),
        "tag": _raw.objects([row.series.tag for row in rows]),
        "step": np.array([row.step for row in rows], np.int64),
        "wall_time": np.array([row.wall_time for row in rows], np.float64),
        "value": _raw.objects([row.value for row in rows]),
    }


def histograms(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every histogram, in the columns of `scalars`.

    Each `value` is a float64 array with a row of `[left, right, count]` for each bucket.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> histogram = {"min": 0.5, "max": 3, "bucket_limit": [1, 4], "bucket": [2, 5]}
        >>> with events.Writer("memory://histograms") as writer:
        ...     writer.write(Event(summary={"value": [{"tag": "weights", "histo": histogram}]}))
        >>> events.histograms("memory://histograms")["value"][0].tolist()
        [[0.5, 1.0, 2.0], [1.0, 3.0, 5.0]]
    """
    return _columns(logdir, max_size, "histogram")


def images(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every image, in the columns of `scalars`, with a row for each image of a batch.

    Each `value` is the bytes of a file, usually a PNG. `media` gives them one at a time.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://images") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.images("memory://images")["value"].tolist()
        [b'GIF89a...']
    """
    return _columns(logdir, max_size, "image")


def audio(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every audio clip, in the columns of `scalars`, with a row for each clip of a batch.

    Each `value` is the bytes of a file, usually a WAV. `media` gives them one at a time.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "speech", "audio": {"encoded_audio_string": b"RIFF....WAVE"}}
        >>> with events.Writer("memory://audio") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.audio("memory://audio")["value"].tolist()
        [b'RIFF....WAVE']
    """
    return _columns(logdir, max_size, "audio")


def texts(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, Array]:
    """Return every text, in the columns of `scalars`, with a row for each cell of a table.

    Each `value` is a `str`, in which U+FFFD stands for bytes that are not UTF-8.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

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
    return _columns(logdir, max_size, "text")


def hparams(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> dict[str, dict[str, HParam]]:
    """Return `{run: {name: value}}` for the runs that logged hyperparameters.

    A log stores every number as a float. If a run logged several sets, the first counts, as in TensorBoard.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> from tfproto.pb.tensorboard.hparams import HParamsPluginData
        >>> start = HParamsPluginData()
        >>> start.session_start_info.hparams["rate"].number_value = 0.01
        >>> plugin = {"plugin_name": "hparams", "content": start.to_bytes()}
        >>> value = {"tag": "_hparams_/session_start_info", "metadata": {"plugin_data": plugin}}
        >>> with events.Writer("memory://hparams/trial") as writer:
        ...     writer.write(Event(summary={"value": [value]}))
        >>> events.hparams("memory://hparams")
        {'trial': {'rate': 0.01}}
    """
    found: dict[str, dict[str, HParam]] = {}
    for row in _rows(_runs.logs_by_run(logdir, max_size), "hparams"):
        if row.value is not None:
            found.setdefault(row.series.run, row.value)
    return found


def media(logdir: AnyPath, *, max_size: int = MAX_SIZE) -> Iterator[Media]:
    """Iterate over the images and audio clips in the order written, without keeping them in memory.

    Args:
        logdir: A folder of runs, one log or a glob pattern. It may be a URL.
        max_size: The most bytes that one event may have.

    Raises:
        FileNotFoundError: There is no log there.
        DecodeError: A log is damaged.

    Example:
        >>> from tfproto import Event
        >>> from tfproto.formats import events
        >>> value = {"tag": "input", "image": {"encoded_image_string": b"GIF89a..."}}
        >>> with events.Writer("memory://media") as writer:
        ...     writer.write(Event(step=3, summary={"value": [value]}))
        >>> [(item.tag, item.step, item.extension) for item in events.media("memory://media")]
        [('input', 3, '.gif')]
    """
    return map(_as_media, _rows(_runs.logs_by_run(logdir, max_size), "image", "audio"))


def _as_media(row: _Row) -> Media:
    fitting = (name for name, (_, magic) in _ENCODINGS.items() if re.match(magic, row.value, re.DOTALL))
    content_type = next(fitting, "application/octet-stream")
    run, tag = row.series.run, row.series.tag
    kind: Literal["image", "audio"] = "image" if row.series.kind == "image" else "audio"
    return Media(run, tag, kind, row.step, row.wall_time, row.place, content_type, row.value)
