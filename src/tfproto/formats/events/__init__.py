"""Read and write the event logs that TensorBoard shows.

>>> from tfproto.formats import events
>>> with events.Writer("memory://demo/logs/train") as writer:
...     writer.scalar("loss", 0.5, step=1)
>>> events.scalars("memory://demo/logs")["value"].tolist()
[0.5]
"""

from tfproto.formats.events._logs import IncompleteLogWarning, Writer, read
from tfproto.formats.events._scalars import scalars

__all__ = ["IncompleteLogWarning", "Writer", "read", "scalars"]
