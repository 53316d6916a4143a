"""Read the errors of each store's client library: what went wrong, and whether it may pass.

The libraries are optional, so their errors are known by attributes, class names and text, and not by importing them.
"""

from __future__ import annotations

import errno
import io
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from tfproto._io._address import Address
from tfproto._io._storage import CHANGED
from tfproto.errors import Error, without_secrets

# How gcsfs words a 403, and how ftplib and paramiko word a refused login or request.
_REFUSAL = re.compile(r"Forbidden: |530 |550 .*(Permission denied|privileges)|Authentication failed")
_CONNECTION_ERRORS = {
    *("ClientPayloadError", "ServerDisconnectedError"),  # aiohttp
    *("ChunkedEncodingError", "ConnectionError"),  # requests
    *("ConnectError", "ReadError", "WriteError", "RemoteProtocolError"),  # httpx
    *("ConnectTimeout", "ReadTimeout"),  # requests and httpx
}
_CLOSED_SSH = re.compile("Server connection dropped|Socket is closed")


class _Response(NamedTuple):
    status: int | None
    message: str
    headers: Mapping[str, str]


@contextmanager
def as_os_errors(url: Address) -> Iterator[None]:
    """Turn a client library's errors into OSErrors that name the URL and the cause, and no secret."""
    try:
        yield
    except (Error, ImportError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename == str(url):  # It has been converted already.
            raise
        if isinstance(error, ValueError) and "Protocol not known" in str(error):
            raise io.UnsupportedOperation(f"{error}, in {url!s}") from None
        number, reason = _errno_and_reason(_true_cause(error, url))
        raise OSError(number, reason, str(url)) from None


def retry_delay(error: BaseException, url: Address) -> float | None:
    """Return the least number of seconds to wait before trying again, or None if that would not help."""
    error = _true_cause(error, url)
    status, _, headers = _response_in(error)
    if status is None:
        return 0 if _is_lost_connection(error) else None
    is_temporary = status == 429 or (status >= 500 and status != 501)  # 501 is "not implemented".
    if not is_temporary:
        return None
    # The Hub says when its window of requests ends, as in `RateLimit: "api";r=0;t=55`.
    if status == 429 and (window := re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))):
        return int(window[1])
    retry_after = headers.get("Retry-After", "0")
    if retry_after.isdecimal():
        return int(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _is_lost_connection(error: BaseException) -> bool:
    """A server that restarts first resets its connections, and then for a while refuses new ones."""
    return (
        isinstance(error, ConnectionError)
        or getattr(error, "errno", None) in (errno.ECONNRESET, errno.ECONNREFUSED)
        or type(error).__name__ in _CONNECTION_ERRORS
        or _CLOSED_SSH.match(str(error)) is not None
    )


def _true_cause(error: BaseException, url: Address) -> BaseException:
    """fsspec reports every failure of a web server as a missing file, with the real error as its cause."""
    if isinstance(error, FileNotFoundError) and error.__cause__ and re.search("https?://", url.text):
        return error.__cause__
    return error


def _response_in(error: BaseException) -> _Response:
    """Return the server's response that an error holds. s3fs and adlfs keep it in the error's cause."""
    for holder in (error, error.__cause__):
        response: Any = getattr(holder, "response", None)
        if isinstance(response, dict):  # botocore
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return _Response(status, response.get("Error", {}).get("Message", ""), {})
        if hasattr(response, "status_code"):  # requests, httpx and Azure's library
            reason = getattr(response, "reason", None) or getattr(response, "reason_phrase", "")
            return _Response(response.status_code, reason, response.headers)
    # aiohttp calls it `status`, and gcsfs calls it `code`.
    status = getattr(error, "status", None) or getattr(error, "code", None)
    if isinstance(status, int):
        return _Response(status, getattr(error, "message", ""), getattr(error, "headers", None) or {})
    return _Response(None, "", {})


def _errno_and_reason(error: BaseException) -> tuple[int, str]:
    status, message, _ = _response_in(error)
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        has_no_bucket = "specified bucket does not exist" in str(error)
        return errno.ENOENT, "No such bucket" if has_no_bucket else os.strerror(errno.ENOENT)
    if status == 416:  # The range lay within the file when its size was taken.
        return errno.ESTALE, CHANGED
    reason = f"The server answered {status} {message}" if status else f"{type(error).__name__}: {error}"
    reason = re.sub(r"\?\S+", "", without_secrets(reason.rstrip(": ")))
    if isinstance(error, PermissionError) or status in (401, 403) or _REFUSAL.match(str(error)):
        return errno.EACCES, reason
    if isinstance(error, FileExistsError) or status == 412:
        return errno.EEXIST, reason
    if isinstance(error, IsADirectoryError):
        return errno.EISDIR, reason
    if status == 501:
        return errno.ENOSYS, reason
    return errno.EIO, reason
