"""Bytes and messages, with no I/O: varints, framing, parsing, text, unknown fields and foreign messages."""

from tfproto._wire._parsing import (
    MAX_SIZE,
    PARSE_ERRORS,
    M,
    check_class,
    check_limit,
    parse,
    parse_error,
    too_large,
)

__all__ = ["MAX_SIZE", "PARSE_ERRORS", "M", "check_class", "check_limit", "parse", "parse_error", "too_large"]
