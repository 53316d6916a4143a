"""Make one request to a server, and retry it where that is safe."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tfproto._io._address import Address
from tfproto._io.remote._connections import connect
from tfproto._io.remote._errors import as_os_errors, retry_delay

T = TypeVar("T")

# The client libraries of S3, GCS and Azure retry by themselves. A scheme may be anywhere in a chain.
_NEEDS_RETRIES = re.compile(r"\b(https?|webhdfs|hf|sftp|ssh)://")
_WAITS = (0.1, 0.4, 1.6, 6.4)
_LONGEST_WAIT = 300  # The Hub counts requests in windows of five minutes.


@contextmanager
def request(url: Address, name: Address | None = None) -> Iterator[tuple[Any, str]]:
    """Give a URL's file system and its path there. Errors name `name`, by default the URL."""
    with as_os_errors(name or url):
        yield connect(url)


def with_retries(url: Address, send: Callable[[Any, str], T]) -> T:
    """Call `send` with a URL's file system and path, and again after a temporary failure. It must change nothing."""
    waits = _WAITS if _NEEDS_RETRIES.search(url.text) else ()
    with as_os_errors(url):
        for wait in waits:
            try:
                return send(*connect(url))
            except Exception as error:
                delay = retry_delay(error, url)
                if delay is None or delay > _LONGEST_WAIT:
                    raise
            # The jitter keeps workers that failed together from coming back together, even if they share a seed.
            time.sleep(max(delay, wait * random.SystemRandom().uniform(0.75, 1.25)))
        return send(*connect(url))
