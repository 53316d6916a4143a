"""Bytes and messages, with no I/O. This file parses one message, with the same errors on every back end."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from google.protobuf.internal import api_implementation
from google.protobuf.message import Message

from tfproto import _kernel
from tfproto._wire import _places
from tfproto.errors import DecodeError, LimitError, Remedy

_kernel.prefer_compiled(__path__)

M = TypeVar("M", bound=Message)

MAX_SIZE = 2**31 - 1
"""protobuf's own limit on the size of a message."""

PARSE_ERRORS = _places.PARSE_ERRORS
# The C++ back end only warns of a zero or end-group tag, and returns the fields before it.
_STOPS_AT_STRAY_TAGS = api_implementation.Type() == "cpp"


def parse(cls: type[M], data: bytes | memoryview) -> M:
    try:
        if _STOPS_AT_STRAY_TAGS and _places.has_stray_tag(data):
            raise DecodeError("a zero or end-group tag stands among the fields")
        return cls.FromString(data)  # type: ignore[arg-type]
    except PARSE_ERRORS as error:
        raise parse_error(cls, error, data) from None


def parse_error(cls: type[Message], cause: Exception, data: bytes | memoryview) -> DecodeError:
    """Translate one of PARSE_ERRORS, and add the field and the byte of `data` at which the fault is."""
    name = cls.DESCRIPTOR.full_name
    if isinstance(cause, RecursionError) or any(word in str(cause) for word in ("MaxDepth", "nesting")):
        return LimitError(f"a {name} is nested more deeply than protobuf allows")
    # protobuf's own words may name a private view of the message.
    detail = _places.first_fault(cls.DESCRIPTOR, data) or re.sub(r" with type '[^']*'", "", str(cause))
    return DecodeError(f"not a valid {name}: {detail}")


def too_large(size: int, max_size: int, what: str = "message") -> LimitError:
    bound = "at least " if size == max_size + 1 else ""  # A stream is read no further than that.
    reason = f"a {what} of {bound}{size:,} bytes is over the limit of {max_size:,}"
    return LimitError(reason, remedies=[Remedy("max_size", ..., "to raise it")])


def check_class(cls: Any) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Message)):
        given = cls.__name__ if isinstance(cls, type) else f"an instance of {type(cls).__name__}"
        raise TypeError(f"expected a message class such as tfproto.OpDef, not {given}")


def check_limit(max_size: Any) -> None:
    if isinstance(max_size, bool) or not hasattr(max_size, "__float__"):
        raise TypeError(f"max_size must be a number of bytes, not {type(max_size).__name__}")
    if not max_size >= 0:
        raise ValueError(f"max_size must be 0 or more, not {max_size}")
