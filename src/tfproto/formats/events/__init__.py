"""Read and write the event logs that TensorBoard shows.

>>> from tfproto.formats import events
>>> with events.Writer("memory://demo/logs/train") as writer:
...     writer.scalar("loss", 0.5, step=1)
>>> events.scalars("memory://demo/logs")["value"].tolist()
[0.5]
"""

from tfproto import _moved
from tfproto.errors import IncompleteLogWarning, OddValueWarning
from tfproto.formats.events._contents import Media, audio, histograms, images, media, texts
from tfproto.formats.events._logs import log_files
from tfproto.formats.events._read import Value, follow, read
from tfproto.formats.events._scalars import Overview, Tag, hparams, overview, scalars
from tfproto.formats.events._writer import Writer

__all__ = [
    "IncompleteLogWarning",
    "Media",
    "OddValueWarning",
    "Overview",
    "Tag",
    "Value",
    "Writer",
    "audio",
    "follow",
    "histograms",
    "hparams",
    "images",
    "log_files",
    "media",
    "overview",
    "read",
    "scalars",
    "texts",
]
_moved.publish(globals())
